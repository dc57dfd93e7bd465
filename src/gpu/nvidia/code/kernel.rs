//! What a cubin says of a kernel, for the drivers that cannot.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};

use crate::gpu::nvidia::types::Fields;

/// The form of an attribute whose last two bytes are the size of what follows.
const SIZED: u32 = 4;
const PARAMETER_BANK: u32 = 0x0a;
const REGISTER_COUNT: u32 = 0x2f;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub registers: u32,
    /// The offsets of its arguments in the first constant bank.
    pub arguments: Range<u64>,
}

impl Kernel {
    /// The kernel that begins at an address of a relocated image.
    pub fn at(image: &[u8], entry: u64) -> Option<Self> {
        let file = object::File::parse(image).ok()?;
        let values = |section: &str, wanted: u32| {
            let bytes = file.section_by_name(section).and_then(|it| it.data().ok());
            attributes(Fields(bytes.unwrap_or_default())).filter(move |(kind, _)| *kind == wanted)
        };
        let (name, registers) = values(".nv.info", REGISTER_COUNT).find_map(|(_, mut value)| {
            let symbol = file.symbol_by_index(SymbolIndex(value.u32() as usize)).ok()?;
            Some((symbol.name().ok().filter(|_| symbol.address() == entry)?, value.u32()))
        })?;
        let bank = values(&format!(".nv.info.{name}"), PARAMETER_BANK).next();
        let place = bank.map_or(0, |(_, mut value)| value.u64() >> 32);
        let (start, size) = (place & 0xffff, place >> 16);
        Some(Self { registers, arguments: start..start + size })
    }
}

/// The kinds and values of the attributes in a section, but for those that have no size.
fn attributes(mut rest: Fields<'_>) -> impl Iterator<Item = (u32, Fields<'_>)> {
    let next = move || {
        let head = (!rest.0.is_empty()).then(|| rest.u32())?;
        let size = if head & 0xff == SIZED { head >> 16 } else { 0 };
        Some((head >> 8 & 0xff, rest.take(size as usize)))
    };
    std::iter::from_fn(next).filter(|(_, value)| !value.0.is_empty())
}
