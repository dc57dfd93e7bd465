//! Which GPU a module was built for.

use object::read::elf::NoteIterator;
use object::{LittleEndian, Object, ObjectSection, elf};

use crate::bytes::little_endian;
use crate::isa::image::Elf;
use crate::isa::{Error, Result};

const NOTE_PRODUCT: u32 = 1;
const NOTE_CORE: u32 = 2;

/// Numbered as Intel's disassembler does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Generation {
    Xe = 1 << 24,
    XeHp = 1 << 24 | 1,
    XeHpg = 1 << 24 | 2,
    XeHpc = 1 << 24 | 4,
    Xe2 = 2 << 24,
    Xe3 = 3 << 24,
}

#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The product's name, as `ocloc -device` takes it.
    pub name: &'static str,
    pub generation: Generation,
}

impl Product {
    pub fn of(file: &Elf<'_>) -> Result<Self> {
        use Generation::*;
        let (product, core) = (note(file, NOTE_PRODUCT), note(file, NOTE_CORE));
        let (name, generation) = match (product, core) {
            (Some(1210), _) => ("dg1", Xe),
            (Some(1250), _) => ("xe-hp", XeHp),
            (Some(1270), _) => ("dg2", XeHpg),
            (Some(1271), _) => ("pvc", XeHpc),
            (Some(1272), _) => ("mtl", XeHpg),
            (Some(1273), _) => ("arl", XeHpg),
            (Some(1274), _) => ("bmg", Xe2),
            (Some(1275), _) => ("lnl", Xe2),
            (Some(1300), _) => ("ptl", Xe3),
            (Some(29..=33), _) | (_, Some(18)) => ("xe-lp", Xe),
            (_, Some(0x0c07)) => ("xe-hpg", XeHpg),
            (_, Some(0x0c09)) => ("xe2", Xe2),
            (_, Some(0x1e00)) => ("xe3", Xe3),
            _ => {
                return Err(Error::Unsupported(format!(
                    "it is for Intel product {}, which is not one from Xe to Xe3",
                    product.unwrap_or(0)
                )));
            }
        };
        Ok(Self { name, generation })
    }

    /// The bytes in a general register.
    pub fn register_size(self) -> u64 {
        if self.generation >= Generation::XeHpc { 64 } else { 32 }
    }
}

/// The driver's copy of a module misstates how these notes are aligned.
fn note(file: &Elf<'_>, kind: u32) -> Option<u64> {
    let bytes = file.section_by_name(".note.intelgt.compat")?.data().ok()?;
    let notes =
        NoteIterator::<elf::FileHeader64<LittleEndian>>::new(LittleEndian, 4, bytes).ok()?;
    let found = notes.map_while(|note| note.ok()).find(|note| note.n_type(LittleEndian).0 == kind);
    Some(little_endian(found?.desc()))
}
