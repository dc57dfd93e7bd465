//! How LLVM's functions call each other.

use super::target::Target;
use crate::isa::{Register, Registers};

/// Holds the low half, and the next register the high half.
pub const RETURN_ADDRESS: u16 = 30;
pub const STACK_POINTER: u16 = 32;
pub const FRAME_POINTER: u16 = 33;
/// Keeps the stack pointer's first value in a frame that is realigned.
pub const BASE_POINTER: u16 = 34;

#[derive(Clone, Copy, Debug)]
pub struct Convention {
    /// See [`Target::stack_scale`].
    pub stack_scale: u32,
    /// From LLVM 21, only every other run of eight scalar registers is callee-saved.
    has_striped_scalars: bool,
    /// Whether some accumulators survive a call. On gfx908 a function may overwrite them all.
    saves_accumulators: bool,
}

impl Convention {
    /// `compiler` is any text that says which clang made the code.
    pub fn new(target: Target, compiler: &str) -> Self {
        let has_striped_scalars = clang_version(compiler).is_some_and(|major| major >= 21);
        let saves_accumulators = target.has_unified_registers();
        Self { stack_scale: target.stack_scale(), has_striped_scalars, saves_accumulators }
    }

    pub fn callee_saved(self) -> Registers {
        Registers::each().filter(|register| self.is_callee_saved(*register)).collect()
    }

    pub fn is_callee_saved(self, register: Register) -> bool {
        match register {
            Register::Scalar(n @ 40..=105) => !self.has_striped_scalars || n % 16 < 8 || n >= 96,
            Register::Scalar(n) => (RETURN_ADDRESS..40).contains(&n),
            Register::Vector(n) => n >= 40 && n % 16 >= 8,
            Register::Accumulator(n) => self.saves_accumulators && n >= 32,
            Register::Special(_) => false,
        }
    }
}

/// The newest major version that the text names.
pub fn clang_version(text: &str) -> Option<u32> {
    text.split("clang version ")
        .skip(1)
        .filter_map(|rest| rest.split('.').next()?.parse().ok())
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As clang 19 treats a function whose inline assembly overwrites `a40`.
    #[test]
    fn accumulators_survive_a_call_only_from_gfx90a_on() {
        for (name, survives) in [("gfx908", false), ("gfx90a", true), ("gfx942", true)] {
            let saved = Convention::new(Target::from_name(name).unwrap(), "").callee_saved();
            assert_eq!(saved.contains(Register::Accumulator(40)), survives, "{name}");
            assert!(!saved.contains(Register::Accumulator(31)), "{name}");
        }
    }
}
