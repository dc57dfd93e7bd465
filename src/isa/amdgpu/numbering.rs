//! The numbers by which DWARF names AMD's registers and address spaces.

use std::ops::Range;

use gimli::DwAt;

use super::convention;
use super::decode::scalar::{EXEC, VCC};
use crate::isa::expression::Op;
use crate::isa::{Error, Register, Result, Space};

/// The column for the return address in call frame information.
pub const PC: u64 = 16;
pub const EXEC_32: u64 = 1;
pub const EXEC_64: u64 = 17;
const VCC_32: u64 = 512;
const VCC_64: u64 = 768;
const VECTORS_64: u64 = 2560;

pub const GLOBAL: u64 = 0;
pub const GENERIC: u64 = 1;
pub const SHARED: u64 = 3;
pub const PRIVATE: u64 = 5;
/// The private memory of all lanes, interleaved.
pub const WAVE_PRIVATE: u64 = 6;

/// `DW_AT_LLVM_address_space` and `DW_AT_LLVM_memory_space` in ROCm 7 and in ROCm 6. No release
/// puts another attribute with one of these numbers on a pointer.
const ADDRESS_SPACE: [DwAt; 2] = [DwAt(0x3e10), DwAt(0x3e0e)];
const MEMORY_SPACE: [DwAt; 2] = [DwAt(0x3e0f), DwAt(0x3e0d)];
const MEMORY_GROUP: u64 = 3;
const MEMORY_PRIVATE: u64 = 4;

/// The register with a DWARF number, for either size of wave. Of `exec` and `vcc` it is the low
/// half. The PC is no [`Register`].
pub fn register(number: u64) -> Result<Register> {
    let from = |first: u64| (number - first) as u16;
    Ok(match number {
        EXEC_32 | EXEC_64 => Register::Scalar(EXEC),
        32..=95 => Register::Scalar(from(32)),
        VCC_32 | VCC_64 => Register::Scalar(VCC),
        1088..=1129 => Register::Scalar(from(1088) + 64),
        1536..=1791 => Register::Vector(from(1536)),
        2048..=2303 => Register::Accumulator(from(2048)),
        VECTORS_64..=2815 => Register::Vector(from(VECTORS_64)),
        3072..=3327 => Register::Accumulator(from(3072)),
        _ => return Err(Error::Unsupported(format!("DWARF register {number} is not known"))),
    })
}

/// The scalar registers that a number stands for, if it is that of a pair.
pub fn pair(number: u64) -> Option<Range<u16>> {
    match number {
        EXEC_64 => Some(EXEC..EXEC + 2),
        VCC_64 => Some(VCC..VCC + 2),
        _ => None,
    }
}

pub fn is_per_lane(number: u64) -> bool {
    register(number).is_ok_and(Register::is_per_lane)
}

pub fn vector_number(register: Register) -> Option<u64> {
    let Register::Vector(index) = register else { return None };
    Some(VECTORS_64 + u64::from(index))
}

/// The space that an address space's offsets of 32 bits are in, if it has such.
pub fn narrow_space(number: u64) -> Option<Space> {
    match number {
        SHARED => Some(Space::Shared),
        PRIVATE => Some(Space::Private),
        _ => None,
    }
}

/// See [`crate::isa::Code::narrow_pointer`].
pub fn narrow_pointer<'a>(
    attribute: &dyn Fn(DwAt) -> Option<u64>,
    producer: &dyn Fn() -> &'a str,
) -> Option<Space> {
    if let Some(number) = ADDRESS_SPACE.into_iter().find_map(attribute) {
        return narrow_space(number);
    }
    let class = attribute(gimli::DW_AT_address_class);
    // Before version 20 clang had address classes of its own, and so had that of ROCm 5.4.
    let has_own_classes = || convention::clang_version(producer()).is_some_and(|major| major < 20);
    match (MEMORY_SPACE.into_iter().find_map(attribute), class) {
        (None, Some(1)) if has_own_classes() => Some(Space::Private),
        (None, Some(2)) if has_own_classes() => Some(Space::Shared),
        (Some(MEMORY_GROUP), _) | (None, Some(SHARED)) => Some(Space::Shared),
        (Some(MEMORY_PRIVATE), _) | (None, Some(PRIVATE)) => Some(Space::Private),
        _ => None,
    }
}

/// The registers that an expression names.
pub fn registers(ops: &[Op]) -> impl Iterator<Item = Register> {
    ops.iter().filter_map(|op| register(op.register()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointers_are_told_apart_in_every_numbering() {
        let (shared, private, class) = (Some(Space::Shared), Some(Space::Private), 0x33);
        let cases: [(&str, &[(u16, u64)], _); 10] = [
            ("AMD clang version 22.0.0", &[(class, 3), (0x3e10, 3)], shared),
            ("AMD clang version 22.0.0", &[(class, 1), (0x3e10, 1)], None),
            ("AMD clang version 22.0.0", &[(0x3e0f, 4)], private),
            ("AMD clang version 19.0.0git", &[(0x3e0e, 5)], private),
            ("AMD clang version 19.0.0git", &[(0x3e0d, 2)], None),
            ("AMD clang version 15.0.0", &[(class, 2)], shared),
            ("Debian clang version 22.1.0", &[(class, 5)], private),
            ("Debian clang version 19.1.7", &[(class, 1)], private),
            ("Debian clang version 19.1.7", &[(class, 2)], shared),
            ("Debian clang version 22.1.0", &[(class, 1)], None),
        ];
        for (producer, attributes, space) in cases {
            let attribute = |name: DwAt| Some(attributes.iter().find(|one| one.0 == name.0)?.1);
            assert_eq!(
                narrow_pointer(&attribute, &|| producer),
                space,
                "{producer} {attributes:?}"
            );
        }
    }
}
