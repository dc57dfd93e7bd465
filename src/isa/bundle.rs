//! Code objects as a host file carries them.

use std::fmt;
use std::sync::Arc;

use memchr::memmem;
use object::{Object, ObjectSection};

use super::{Error, Result};

/// The number of damaged bundles after which the rest of a section is given up.
const MAX_DAMAGED_BUNDLES: usize = 16;

/// The bundles of a file. Each is read when its turn comes, and one that is damaged costs only
/// itself.
pub type Bundles<'a> = Box<dyn Iterator<Item = Result<Bundle<'a>>> + 'a>;

/// Reads the bundle that some bytes start with, and returns what follows it too.
type Parser = fn(&[u8]) -> Result<(Bundle<'_>, &[u8])>;

/// How a host file holds a family's bundles, and hands them to the runtime.
pub struct Embedding {
    /// The section that has the bundles.
    pub section: &'static str,
    pub parse: Parser,
    /// The first word of the record that points the runtime to a bundle.
    pub wrapper_magic: u32,
    /// The section of the pointers that host code has in place of managed variables, if any.
    pub managed_pointers: Option<&'static str>,
}

/// The bundles in a section of a host file, where each begins with one of `magics`.
pub(super) fn in_section<'a>(
    host_elf: &'a [u8],
    name: &str,
    magics: &'static [&[u8]],
    parse: Parser,
) -> Bundles<'a> {
    let contents = object::File::parse(host_elf)
        .and_then(|file| file.section_by_name(name).map_or(Ok(&[][..]), |section| section.data()))
        .map_err(|error| Error::Malformed(format!("cannot look for GPU code: {error}")));
    let (mut rest, mut damaged) = (contents.clone().unwrap_or_default(), 0);
    let next = move || {
        let start =
            rest.iter().position(|&byte| byte != 0).filter(|_| damaged < MAX_DAMAGED_BUNDLES)?;
        let result = parse(&rest[start..]);
        damaged += usize::from(result.is_err());
        rest = result.as_ref().map(|(_, after)| *after).unwrap_or_else(|_| {
            let after = &rest[start + 1..];
            let starts = magics.iter().filter_map(|magic| memmem::find(after, magic));
            &after[starts.min().unwrap_or(after.len())..]
        });
        Some(result.map(|(bundle, _)| bundle))
    };
    Box::new(contents.err().map(Err).into_iter().chain(std::iter::from_fn(next)))
}

/// The same code built for several GPUs, of which a device loads one.
#[derive(Debug, Default)]
pub struct Bundle<'a> {
    pub images: Vec<Image<'a>>,
    /// The targets of the code in it that a driver compiles as it loads it.
    pub portable: Vec<String>,
}

/// One code object, as a compiler made it for one GPU.
pub struct Image<'a> {
    /// The GPU that the image was built for, without feature flags: `gfx90a`, `sm_90`, `sm_90a`.
    pub target: String,
    /// False if the image's container says that it has no debug information.
    pub may_have_debug_information: bool,
    unpack: Box<dyn Fn() -> Result<Arc<[u8]>> + 'a>,
}

impl<'a> Image<'a> {
    /// An image that costs nothing until its bytes are wanted.
    pub fn packed(target: String, unpack: impl Fn() -> Result<Arc<[u8]>> + 'a) -> Self {
        Self { target, may_have_debug_information: true, unpack: Box::new(unpack) }
    }

    pub fn without_debug_information(self) -> Self {
        Self { may_have_debug_information: false, ..self }
    }

    /// The ELF file.
    pub fn bytes(&self) -> Result<Arc<[u8]>> {
        (self.unpack)()
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("target", &self.target).finish_non_exhaustive()
    }
}
