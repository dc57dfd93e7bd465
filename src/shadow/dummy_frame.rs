//! The registers and the stack with which gdb calls a function in a wave, as though on x86-64.

use std::collections::BTreeMap;

use gimli::X86_64;

use super::address_map;
use crate::bytes::little_endian;

/// gdb puts this instruction on the stack, and has the function return to it.
const BREAKPOINT: u8 = 0xcc;

/// What gdb has written. None of it reaches the wave.
#[derive(Debug, Default)]
pub struct DummyFrame {
    /// By their DWARF numbers. Of an SSE register, the low half.
    pub registers: BTreeMap<u16, u64>,
    stack: BTreeMap<u64, u8>,
}

impl DummyFrame {
    /// gdb leaves out the writes that would change nothing, such as zero to an SSE register.
    pub fn register(&self, register: gimli::Register) -> u64 {
        self.registers.get(&register.0).copied().unwrap_or(0)
    }

    pub fn write(&mut self, address: u64, data: &[u8]) {
        self.stack.extend((address..).zip(data.iter().copied()));
    }

    /// Returns how many leading bytes have been written.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes = (address..=u64::MAX).map_while(|at| self.stack.get(&at));
        buffer.iter_mut().zip(bytes).map(|(to, byte)| *to = *byte).count()
    }

    /// Whether an address is in the part of the stack that gdb has taken.
    pub fn has(&self, address: u64) -> bool {
        let ends = self.stack.first_key_value().zip(self.stack.last_key_value());
        ends.is_some_and(|((first, _), (last, _))| (first..=last).contains(&&address))
    }

    /// Where the function is to return to, once gdb has set all up but the PC.
    pub fn return_address(&self) -> Option<u64> {
        let mut word = [0; 8];
        self.read(*self.registers.get(&X86_64::RSP.0)?, &mut word);
        Some(little_endian(&word)).filter(|at| self.stack.get(at) == Some(&BREAKPOINT))
    }

    /// Replaces each address that the server has issued, in the registers and on the stack.
    pub fn convert_pointers(&mut self, mut convert: impl FnMut(u64) -> u64) {
        for value in self.registers.values_mut().filter(|it| address_map::is_issued(**it)) {
            *value = convert(*value);
        }
        for address in Vec::from_iter(self.stack.keys().copied().filter(|at| at % 8 == 0)) {
            let mut word = [0; 8];
            if self.read(address, &mut word) == 8 && address_map::is_issued(little_endian(&word)) {
                self.write(address, &convert(little_endian(&word)).to_le_bytes());
            }
        }
    }
}
