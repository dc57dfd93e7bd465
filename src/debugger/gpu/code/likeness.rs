//! Tells which image in the program's files a device has loaded. Most drivers do not say.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, Hasher};

use object::elf::{SHF_EXECINSTR, SHT_NOTE, SHT_PROGBITS, SHT_REL, SHT_RELA};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object, ObjectSection};

use crate::isa::{Isa, image};

/// The evidence that a loaded code object is from some bundle, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The bundle has the kernels that are loaded so far. That is all that can be told of code
    /// which a driver compiles as it loads it.
    Kernels,
    /// They have one [`Isa::identity`], as two files do whose kernels are all from one header.
    Identity,
    /// They also agree in all that a loader leaves alone.
    Contents,
    /// The device says so.
    Origin,
}

/// What an image has in common with the code object that a device makes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    identity: u64,
    contents: u64,
}

impl Signature {
    pub fn of(isa: &dyn Isa, image: &[u8]) -> Self {
        Self { identity: isa.identity(image), contents: fixed_contents(image).unwrap_or(0) }
    }

    pub fn likeness(&self, other: &Self) -> Option<Likeness> {
        let likeness = if self == other { Likeness::Contents } else { Likeness::Identity };
        (self.identity == other.identity).then_some(likeness)
    }
}

/// A hash of the notes, and of the data that has no relocations.
fn fixed_contents(image: &[u8]) -> Option<u64> {
    let file = image::parse(image).ok()?;
    image::admit(&file).ok()?;
    let headers = file.elf_section_table().iter();
    let tables = headers.filter(|header| matches!(header.sh_type(LE), SHT_REL | SHT_RELA));
    let patched: HashSet<_> = tables.map(|header| header.sh_info(LE) as usize).collect();
    let (mut hasher, mut left) =
        (foldhash::quality::FixedState::default().build_hasher(), image.len());
    for section in file.sections().filter(|section| !patched.contains(&section.index().0)) {
        let header = section.elf_section_header();
        let is_code = header.sh_flags(LE).0 & SHF_EXECINSTR.0 != 0;
        if matches!(header.sh_type(LE), SHT_PROGBITS | SHT_NOTE) && !is_code {
            let bytes = section.data().ok()?;
            left = left.checked_sub(bytes.len())?;
            bytes.hash(&mut hasher);
        }
    }
    Some(hasher.finish())
}
