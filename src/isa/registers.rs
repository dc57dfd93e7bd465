//! Sets of registers.

use super::Register;

const SCALARS: u16 = 128;
const VECTORS: u16 = 256;

/// A set of registers. It has no room for special ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers([u64; Registers::COUNT / 64]);

impl Registers {
    /// How many there is room for.
    pub const COUNT: usize = (SCALARS + 2 * VECTORS) as usize;
    pub const NONE: Self = Self([0; _]);
    pub const ALL: Self = Self([u64::MAX; _]);

    pub fn each() -> impl Iterator<Item = Register> {
        let vectors = |file: fn(u16) -> Register| (0..VECTORS).map(file);
        let scalars = (0..SCALARS).map(Register::Scalar);
        scalars.chain(vectors(Register::Vector)).chain(vectors(Register::Accumulator))
    }

    pub fn contains(&self, register: Register) -> bool {
        Self::bit(register).is_some_and(|(word, bit)| self.0[word] & bit != 0)
    }

    pub fn set(&mut self, register: Register, is_member: bool) {
        if let Some((word, bit)) = Self::bit(register) {
            self.0[word] = if is_member { self.0[word] | bit } else { self.0[word] & !bit };
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn others(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    /// A register's place among those that there is room for.
    pub fn index(register: Register) -> Option<usize> {
        let index = match register {
            Register::Scalar(n) if n < SCALARS => n,
            Register::Vector(n) if n < VECTORS => SCALARS + n,
            Register::Accumulator(n) if n < VECTORS => SCALARS + VECTORS + n,
            _ => return None,
        };
        Some(index.into())
    }

    fn bit(register: Register) -> Option<(usize, u64)> {
        Self::index(register).map(|index| (index / 64, 1 << (index % 64)))
    }
}

impl FromIterator<Register> for Registers {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::NONE;
        for register in registers {
            set.set(register, true);
        }
        set
    }
}
