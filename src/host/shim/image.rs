//! The shim's code and data, as `build.rs` has made them.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol};

use crate::host::arch::PAGE;

static FILE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libwavestub-shim.so"));

/// Addresses are from the image's start.
pub struct Image {
    bytes: Vec<u8>,
    /// The words to which the image's own address must be added, each with its addend.
    relocations: Vec<(usize, i64)>,
    /// Where the pages that are written begin.
    pub data: u64,
    pub enter: u64,
    pub control: u64,
    pub settings: u64,
}

impl Image {
    pub fn new() -> Self {
        Self::parse().expect("the build has made the shim")
    }

    fn parse() -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(FILE).ok()?;
        let (mut bytes, mut data) = (Vec::new(), u64::MAX);
        for segment in file.segments() {
            let (start, contents) = (segment.address() as usize, segment.data().ok()?);
            bytes.resize(start + segment.size() as usize, 0);
            bytes[start..][..contents.len()].copy_from_slice(contents);
            if segment.permissions().writable() {
                data = data.min(segment.address() / PAGE * PAGE);
            }
        }
        let relocations = file.dynamic_relocations()?.map(|(at, it)| (at as usize, it.addend()));
        let symbol =
            |name| Some(file.dynamic_symbols().find(|it| it.name() == Ok(name))?.address());
        Some(Self {
            bytes,
            relocations: relocations.collect(),
            data,
            enter: symbol("wavestub_enter")?,
            control: symbol("wavestub_control")?,
            settings: symbol("wavestub_settings")?,
        })
    }

    pub fn size(&self) -> u64 {
        (self.bytes.len() as u64).next_multiple_of(PAGE)
    }

    /// The bytes for this address.
    pub fn placed_at(&self, start: u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(at, addend) in &self.relocations {
            bytes[at..][..8].copy_from_slice(&start.wrapping_add_signed(addend).to_le_bytes());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use object::RelocationTarget;

    use super::*;

    #[test]
    fn the_shim_needs_nothing_from_outside_and_keeps_its_data_apart() {
        let file = ElfFile64::<LittleEndian>::parse(FILE).unwrap();
        assert!(
            file.dynamic_relocations()
                .unwrap()
                .all(|(_, it)| it.target() == RelocationTarget::Absolute)
        );
        let image = Image::new();
        let read_only = file.segments().filter(|segment| !segment.permissions().writable());
        assert!(read_only.map(|it| it.address() + it.size()).all(|end| end <= image.data));
    }
}
