//! The library's registers, which go by name, as the ISA's words.

use std::collections::HashMap;

use super::abi::{self, RegisterId, WaveId};
use super::library::{Library, Outcome};
use crate::isa::Register;
use crate::isa::amdgpu::decode::scalar;
use crate::isa::amdgpu::target::{Generation, Target, special};

/// Where one of our registers is in one of the library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub register: Register,
    /// The offset in bytes. Each lane of a vector register is four further on.
    pub offset: u64,
    /// The number of the bit, for a register that is a single bit of the word there.
    pub bit: Option<u32>,
}

/// What the library's register of this name and size holds.
pub fn slots(target: Target, name: &str, size: u64) -> Vec<Slot> {
    let words = |registers: &[Register]| {
        let offsets = (0..size).step_by(4);
        offsets
            .zip(registers)
            .map(|(offset, &register)| Slot { register, offset, bit: None })
            .collect()
    };
    let pair = |first| words(&[Register::Scalar(first), Register::Scalar(first + 1)]);
    let scc = |bit| vec![Slot { register: special::SCC, offset: 0, bit: Some(bit) }];
    let (stem, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    match (stem, number.parse()) {
        ("s", Ok(number)) if number < target.scalar_registers() => {
            words(&[Register::Scalar(number)])
        }
        ("v", Ok(number)) => words(&[Register::Vector(number)]),
        ("a", Ok(number)) => words(&[Register::Accumulator(number)]),
        ("ttmp", Ok(number)) => words(&[Register::Scalar(scalar::TRAP_TEMPORARIES + number)]),
        ("m", Ok(0)) => words(&[Register::Scalar(scalar::M0)]),
        ("vcc", _) => pair(scalar::VCC),
        ("exec", _) => pair(scalar::EXEC),
        ("vcc_hi", _) => words(&[Register::Scalar(scalar::VCC + 1)]),
        ("exec_hi", _) => words(&[Register::Scalar(scalar::EXEC + 1)]),
        ("flat_scratch" | "scratch_base", _) => {
            words(&[special::FLAT_SCRATCH_LO, special::FLAT_SCRATCH_HI])
        }
        ("mode", _) => words(&[special::MODE]),
        ("status", _) if target.generation() < Generation::Gfx12 => scc(0),
        ("state_priv", _) => scc(9),
        _ => Vec::new(),
    }
}

/// The registers that the waves of one launch were given.
pub struct Table(HashMap<Register, (RegisterId, Slot)>);

impl Table {
    /// Reads a wave's own list of registers, since that of an architecture repeats names.
    pub fn of(library: &Library, wave: WaveId, target: Target) -> Outcome<Self> {
        let mut table = HashMap::new();
        for id in library.registers(wave)? {
            let name = library.text(id, abi::REGISTER_INFO_NAME)?;
            let size = library.info(id, abi::REGISTER_INFO_SIZE)?;
            for slot in slots(target, &String::from_utf8_lossy(&name), size) {
                table.entry(slot.register).or_insert((id, slot));
            }
        }
        Ok(Self(table))
    }

    pub fn find(&self, register: Register) -> Option<(RegisterId, Slot)> {
        self.0.get(&register).copied()
    }
}
