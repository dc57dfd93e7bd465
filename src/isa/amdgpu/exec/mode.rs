//! The fields of the `MODE` register. f16 and f64 share theirs.

use crate::isa::amdgpu::decode::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

#[derive(Clone, Copy, Debug)]
pub struct Mode(pub u32);

impl Mode {
    /// `m0` offsets vector operands.
    pub const INDEXING: u32 = 1 << 27;

    /// Rounds to nearest and keeps denormals, as compilers ask unless they are told otherwise.
    pub const USUAL: u32 = 0xf0;

    /// The bits that say how values of a type are rounded and flushed.
    pub fn bits_of(of: Type) -> u32 {
        match of.element() {
            Type::F32 => 0x33,
            of if of.is_float() => 0xcc,
            _ => 0,
        }
    }

    fn pair(self, low: u32, of: Type) -> u32 {
        self.0 >> if of == Type::F32 { low } else { low + 2 } & 3
    }

    pub fn rounding(self, of: Type) -> Rounding {
        use Rounding::*;
        [Nearest, Up, Down, TowardZero][self.pair(0, of) as usize]
    }

    pub fn flushes_sources(self, of: Type) -> bool {
        self.pair(4, of) & 1 == 0
    }

    pub fn flushes_results(self, of: Type) -> bool {
        self.pair(4, of) & 2 == 0
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        self.0 & 1 << 8 != 0
    }

    /// Whether `mul:2` and its like take effect, which IEEE mode and denormal results rule out.
    pub fn scales_results(self, of: Type) -> bool {
        self.0 & 1 << 9 == 0 && self.flushes_results(of)
    }
}
