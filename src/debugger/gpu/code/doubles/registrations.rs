//! What a host file tells the GPU's runtime of its device code.
//!
//! The file's constructors hand over each bundle, get a handle for it, and with that name the host's
//! double of each variable and kernel. A dry run of them needs no symbols and no process, so it
//! serves for a stripped file, before the program starts, after attaching and in a snapshot. The
//! runtime may be linked in with no names either, so its calls are known by their arguments:
//!
//! | Registers a | Arguments after the handle |
//! |---|---|
//! | Kernel | double, name, name, -1 |
//! | Variable | double, name, name, whether it is external, size |
//! | Managed variable | pointer, name, name, whether it is external, size |
//! | Managed variable, by clang | pointer, double, name, size, alignment |

use std::ops::Range;

use crate::host::arch::{DryRun, Outcome};
use crate::host::image::Image;
use crate::isa::image::MANAGED_SUFFIX;
use crate::isa::{Embedding, WorkBudget};

/// A handle is the address of its bundle, with these upper bits.
const HANDLE: u64 = 0x5a5a << 48;
const LONGEST_NAME: usize = 1 << 16;
const NO_THREAD_LIMIT: u32 = u32::MAX;

/// All addresses are the file's own.
#[derive(Debug, Default)]
pub struct Registrations {
    pub variables: Vec<Double>,
    pub kernels: Vec<Stub>,
}

/// What the host has of a variable of the device's.
#[derive(Debug)]
pub struct Double {
    /// The address of the bundle that defines the variable.
    pub bundle: u64,
    /// The variable's symbol there.
    pub symbol: String,
    pub size: u64,
    /// The host's copy, which never has the variable's value. Empty if there is only a pointer.
    pub copy: Range<u64>,
    /// For a managed variable, where the runtime stores its true address.
    pub pointer: Option<u64>,
}

/// What the host has of a kernel.
#[derive(Debug)]
pub struct Stub {
    pub bundle: u64,
    pub symbol: String,
    /// A function that launches the kernel, or only a word of data.
    pub address: u64,
}

impl Registrations {
    pub fn find(image: &Image<'_>, embedding: &Embedding) -> Self {
        let mut reader = Reader {
            image,
            magic: embedding.wrapper_magic,
            bundles: image.section(embedding.section),
            pointers: embedding.managed_pointers.map_or(0..0, |name| image.section(name)),
            budget: WorkBudget::new(image.size()),
            found: Self::default(),
        };
        let mut run = DryRun::new(image);
        for constructor in image.constructors() {
            run.run(constructor, &mut |arguments| reader.call(arguments));
        }
        reader.found.variables.sort_by_key(|double| double.copy.end);
        reader.found
    }
}

struct Reader<'a> {
    image: &'a Image<'a>,
    magic: u32,
    bundles: Range<u64>,
    pointers: Range<u64>,
    /// For the names, since a damaged file could register a long one without end.
    budget: WorkBudget,
    found: Registrations,
}

impl Reader<'_> {
    fn call(&mut self, arguments: [u64; 6]) -> Outcome {
        let [first, second, ..] = arguments;
        let is_wrapper = |address| self.image.word(address) as u32 == self.magic;
        if self.bundles.contains(&(first ^ HANDLE)) {
            return self.register(arguments).map_or(Outcome::Entered, |()| Outcome::Returns(0));
        }
        let bundle = self.image.word(first.wrapping_add(8));
        if is_wrapper(first) && self.bundles.contains(&bundle) {
            return Outcome::Returns(bundle ^ HANDLE);
        }
        // Separately compiled files pass theirs to a function that registers the linked bundle.
        if is_wrapper(first) || is_wrapper(second) { Outcome::Entered } else { Outcome::Skipped }
    }

    /// `None` if the arguments are not those of a registration.
    fn register(&mut self, [handle, address, third, name, fifth, sixth]: [u64; 6]) -> Option<()> {
        let is_symbol = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte > b' ');
        let symbol = self.image.text(name, LONGEST_NAME).filter(|_| name != 0).filter(is_symbol)?;
        self.budget.spend(symbol.len() + size_of::<Double>()).ok()?;
        let (bundle, mut symbol) = (handle ^ HANDLE, symbol.to_owned());
        let bytes = |start: u64, size: u64| Some(start..start.checked_add(size)?);
        let (size, copy, pointer) = if third != name {
            symbol += MANAGED_SUFFIX;
            let is_sound = fifth > 0 && (sixth as u32).is_power_of_two();
            (fifth, bytes(third, fifth).filter(|_| is_sound)?, Some(address))
        } else if fifth as u32 == NO_THREAD_LIMIT {
            self.found.kernels.push(Stub { bundle, symbol, address });
            return Some(());
        } else if fifth as u32 > 1 || sixth == 0 {
            // A texture or a surface, which the host really uses.
            return Some(());
        } else if self.pointers.contains(&address) {
            (sixth, 0..0, Some(address))
        } else {
            (sixth, bytes(address, sixth)?, None)
        };
        self.found.variables.push(Double { bundle, symbol, size, copy, pointer });
        Some(())
    }
}
