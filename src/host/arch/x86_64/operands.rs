//! A thread's general registers, by the names that decoded instructions have for them.

use std::mem::offset_of;

use iced_x86::Register;
use libc::user_regs_struct as Regs;

use super::general::{self, THREAD_POINTER};

pub struct Registers(pub [u8; general::SIZE]);

impl Registers {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn word(&self, offset: usize) -> u64 {
        crate::bytes::little_endian(&self.0[offset..offset + 8])
    }

    pub fn set_word(&mut self, offset: usize, value: u64) {
        self.0[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
    }

    fn offset(register: Register) -> Option<usize> {
        macro_rules! offsets {
            ($($name:ident)*) => { [$(offset_of!(Regs, $name)),*] };
        }
        let offsets = offsets!(rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15);
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        (register.is_gpr() && !is_high_byte).then(|| offsets[register.full_register().number()])
    }

    /// A register's value, or a segment's base.
    pub fn get(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS => Some(self.word(THREAD_POINTER)),
            Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
            _ => Some(self.word(Self::offset(register)?) & mask(register.size())),
        }
    }

    pub fn set(&mut self, register: Register, value: u64) -> Option<()> {
        let (offset, mask) = (Self::offset(register)?, mask(register.size()));
        let kept = if register.size() < 4 { self.word(offset) & !mask } else { 0 };
        self.set_word(offset, kept | value & mask);
        Some(())
    }
}

fn mask(size: usize) -> u64 {
    u64::MAX >> (64 - 8 * size)
}
