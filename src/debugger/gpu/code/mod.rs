//! The code objects of a process, loaded or not, and the host files that they come from.

mod doubles;
mod likeness;
mod loading;
mod object;

use std::collections::HashSet;
use std::path::Path;

pub use doubles::{Doubles, Storage, StorageKind};
pub use loading::Changes;
pub use object::{CodeObject, LoadState, Source};

use crate::host::Pid;
use crate::isa::image::demangle;
use crate::isa::{Isa, WaveInfo, shortened};
use crate::shadow::{CodeMap, Kernel, Place, Placed, address_map};
use doubles::HostFile;

pub struct CodeObjects {
    pid: Pid,
    isa: &'static dyn Isa,
    objects: Vec<CodeObject>,
    map: CodeMap,
    scanned: HashSet<Source>,
    /// The scanned files that have GPU code.
    files: Vec<HostFile>,
    /// How many objects there have been, which numbers their names.
    serial: u64,
    next_placeholder: u64,
}

impl CodeObjects {
    pub fn new(pid: Pid, isa: &'static dyn Isa) -> Self {
        Self {
            pid,
            isa,
            objects: Vec::new(),
            map: CodeMap::default(),
            scanned: HashSet::new(),
            files: Vec::new(),
            serial: 0,
            next_placeholder: address_map::PLACEHOLDERS.start,
        }
    }

    pub fn isa(&self) -> &'static dyn Isa {
        self.isa
    }

    pub fn all(&self) -> &[CodeObject] {
        &self.objects
    }

    pub fn map(&self) -> &CodeMap {
        &self.map
    }

    pub fn at(&self, address: u64) -> Option<&CodeObject> {
        object::object_at(&self.objects, &self.map, address)
    }

    /// Whether an address is among the instructions of a code object.
    pub fn is_code(&self, address: u64) -> bool {
        self.map.find(address).is_some_and(|it| it.shadow.is_code(address.wrapping_sub(it.bias)))
    }

    pub fn doubles(&self) -> Doubles<'_> {
        Doubles { objects: &self.objects, map: &self.map, files: &self.files }
    }

    /// Whether the device has this placeholder's variables, with whatever values they have now.
    pub fn is_partly_loaded(&self, placeholder: &CodeObject) -> bool {
        self.objects.iter().any(|object| {
            object.is_on_device()
                && object.signature.likeness(&placeholder.signature).is_some()
                && object.source == placeholder.source
        })
    }

    pub fn place(&self, address: u64) -> Place {
        let place = |placed: &Placed| placed.shadow.place(address.wrapping_sub(placed.bias));
        self.map.find(address).map(place).unwrap_or_default()
    }

    /// A kernel's name for people to read.
    pub fn kernel_name(&self, entry: u64) -> String {
        shortened(&self.full_kernel_name(entry))
    }

    /// The same for a kernel's symbol.
    pub fn name_of_kernel(&self, symbol: &str) -> String {
        let known = self.kernels().find(|(kernel, _)| kernel.symbol == symbol);
        shortened(&known.map_or_else(|| demangle(symbol), |(kernel, _)| kernel.name.clone()))
    }

    /// Each kernel, with the bias of its code.
    pub fn kernels(&self) -> impl Iterator<Item = (&Kernel, u64)> {
        let all = self.objects.iter().map(|object| &object.placed);
        all.flat_map(|placed| placed.shadow.kernels().iter().map(|kernel| (kernel, placed.bias)))
    }

    pub fn full_kernel_name(&self, entry: u64) -> String {
        self.place(entry).function.unwrap_or_else(|| format!("{entry:#x}"))
    }

    pub fn wave_name(&self, info: &WaveInfo) -> String {
        let kernel = self.kernel_name(info.entry);
        if !info.is_placed() {
            return format!("{kernel} block unknown");
        }
        format!("{kernel} block {} wave {}", info.block, info.index)
    }

    /// Where to show a wave of this kernel that has ended.
    pub fn tombstone(&self, entry: u64) -> u64 {
        let placed = self.map.find(entry).or_else(|| self.map.iter().next());
        placed.map_or(0, |placed| placed.shadow.tombstone().wrapping_add(placed.bias))
    }

    /// The symbols that `wavestub gdbinit` loads in place of the program's own, if it needs any.
    pub fn program_symbols(&self, program: &Path) -> Option<Vec<u8>> {
        self.files.iter().find(|file| file.source.0 == program)?.retyped()
    }
}
