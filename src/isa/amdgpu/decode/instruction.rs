//! A decoded instruction and its operands.

use super::encoding::Encoding;
use super::op::{Op, Select, Type, Vector};
use super::table::{Form, Row};
use crate::isa::Register;
use crate::isa::amdgpu::target::{Generation, Target};

/// Scalar operand numbers, as [`Register::Scalar`] has them.
pub mod scalar {
    /// Only on gfx9.
    pub const FLAT_SCRATCH: u16 = 102;
    pub const VCC: u16 = 106;
    pub const TRAP_TEMPORARIES: u16 = 108;
    pub const M0: u16 = 124;
    /// Reads as zero and ignores writes, from gfx10. It is [`super::Operand::Computed`].
    pub const NULL: u16 = 125;
    pub const EXEC: u16 = 126;
    /// The numbers below this one are storage; the rest are computed.
    pub const COUNT: u16 = 128;
    pub const SHARED_BASE: u16 = 235;
    pub const SHARED_LIMIT: u16 = 236;
    pub const PRIVATE_BASE: u16 = 237;
    pub const PRIVATE_LIMIT: u16 = 238;
    pub const VCC_ZERO: u16 = 251;
    pub const EXEC_ZERO: u16 = 252;
    pub const SCC: u16 = 253;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operand {
    #[default]
    None,
    /// `count` registers from this scalar operand number, which is below [`scalar::COUNT`].
    Scalar {
        first: u16,
        count: u8,
    },
    Vector {
        first: u16,
        count: u8,
    },
    Accumulator {
        first: u16,
        count: u8,
    },
    /// A value that the hardware computes, such as [`scalar::SCC`].
    Computed(u16),
    /// An inline constant or a literal, as the bits of the operand's type.
    Constant(u64),
}

impl Operand {
    pub fn is_some(self) -> bool {
        self != Self::None
    }

    /// How many registers the operand names.
    pub fn count(self) -> u8 {
        match self {
            Self::Scalar { count, .. }
            | Self::Vector { count, .. }
            | Self::Accumulator { count, .. } => count,
            _ => 0,
        }
    }

    /// The `index`th of the operand's registers.
    pub fn register(self, index: u8) -> Option<Register> {
        let step = u16::from(index);
        match self {
            _ if index >= self.count() => None,
            Self::Scalar { first, .. } => Some(Register::Scalar(first + step)),
            Self::Vector { first, .. } => Some(Register::Vector(first + step)),
            Self::Accumulator { first, .. } => Some(Register::Accumulator(first + step)),
            _ => None,
        }
    }

    pub fn contains(self, register: Register) -> bool {
        match (self, register) {
            (Self::Scalar { first, count }, Register::Scalar(number))
            | (Self::Vector { first, count }, Register::Vector(number))
            | (Self::Accumulator { first, count }, Register::Accumulator(number)) => {
                number.wrapping_sub(first) < count.into()
            }
            _ => false,
        }
    }

    pub fn registers(self) -> impl Iterator<Item = Register> {
        (0..self.count()).filter_map(move |index| self.register(index))
    }
}

/// What is done to a vector instruction's source before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceModifiers {
    pub select: Select,
    pub sign_extend: bool,
    pub abs: bool,
    pub neg: bool,
    /// For the high half of a packed operation, what `select` and `neg` are for the low half.
    /// The halves of an `F32x2` are its two registers.
    pub select_high: Select,
    pub neg_high: bool,
}

/// What becomes of the bits of a destination that lie outside the selected part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Unused {
    #[default]
    Zero,
    SignExtend,
    Preserve,
}

/// What is done to a vector instruction's result before it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResultModifiers {
    /// The result is multiplied by two to this power: -1, 0, 1 or 2.
    pub scale: i8,
    pub clamp: bool,
    pub select: Select,
    pub unused: Unused,
}

/// Makes each lane take `src[0]` from another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    pub control: DppControl,
    /// The rows of 16 lanes that are written.
    pub row_mask: u8,
    /// The groups of 4 lanes in each row that are written.
    pub bank_mask: u8,
    /// A lane with no source takes zero, where it would otherwise sit out.
    pub zero_fill: bool,
    /// An inactive lane counts as a source.
    pub reads_inactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DppControl {
    QuadPermute(u8),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    Broadcast15,
    Broadcast31,
    RowBroadcast(u8),
    RowXor(u8),
    /// Three bits for each lane of eight.
    Eight([u8; 3]),
    /// `src[1]` and `src[2]` have four bits for each lane of a row.
    WithinRows,
    /// As [`Self::WithinRows`], from the other row of each two.
    AcrossRows,
    /// Each lane reads from the other 32 lanes.
    AcrossHalves,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryFlags {
    /// gfx940 calls these three `sc0`, `nt` and `sc1`.
    pub glc: bool,
    pub slc: bool,
    pub dlc: bool,
    /// The vector address holds an index.
    pub indexed: bool,
    /// The vector address holds an offset, after the index if there is one. For a scalar access,
    /// there is an immediate offset.
    pub offset: bool,
    /// The load goes to shared memory and not to a register.
    pub lds: bool,
    pub gds: bool,
    /// A typed buffer's data and number formats.
    pub format: u8,
}

/// How a matrix instruction shares its sources among blocks and lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Broadcast {
    pub cbsz: u8,
    pub abid: u8,
    pub blgp: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    pub src: [SourceModifiers; 3],
    pub result: ResultModifiers,
    pub dpp: Option<Dpp>,
    pub memory: MemoryFlags,
    pub broadcast: Broadcast,
}

/// The fields of a dual instruction's second operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Partner {
    pub row: &'static Row<String>,
    pub dst: u8,
    pub sources: [u16; 2],
    pub literal: u32,
}

/// What an instruction tells before its operands are decoded, which takes much longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glance {
    /// The operation; for a dual instruction, that of its first half.
    pub op: Op,
    pub length: u8,
    /// For an access to a buffer or to scratch memory, whether [`Instruction::address`] is some.
    pub has_address: bool,
}

/// One instruction, with its implicit operands made explicit. It displays in LLVM's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub op: Op,
    pub dst: Operand,
    /// Takes one bit from each lane: a comparison's result, or a carry.
    pub mask_dst: Operand,
    pub src: [Operand; 4],
    pub dst_type: Type,
    pub src_types: [Type; 3],
    /// A memory offset in bytes, a branch distance in words, or the 16 bits of a program
    /// instruction. A pair of transfers has one offset in each of the two low bytes.
    pub immediate: i32,
    pub modifiers: Modifiers,
    /// The length in bytes.
    pub length: u8,
    pub encoding: Encoding,
    /// The name, without the suffix that tells the encoding.
    pub mnemonic: &'static str,
    pub target: Target,
    pub(super) partner: Option<Partner>,
    pub(super) form: Form,
    /// The instruction has a short encoding and a long one, so its text must tell which this is.
    pub(super) has_both_lengths: bool,
}

impl Instruction {
    /// Whether this sets up a barrier for the whole grid, or waits at one.
    pub(super) fn is_grid_sync(&self) -> bool {
        self.mnemonic.starts_with("ds_gws_")
    }

    /// An instruction that has no operands as yet.
    pub(super) fn bare(
        target: Target,
        encoding: Encoding,
        row: &'static Row<String>,
        length: u8,
    ) -> Self {
        let [dst_type, mut src_types @ ..] = row.types;
        if matches!(row.form, Form::MaskIn | Form::MaskInOut) {
            src_types[2] = mask_type(target);
        }
        Self {
            op: row.op,
            dst: Operand::None,
            mask_dst: Operand::None,
            src: [Operand::None; 4],
            dst_type,
            src_types,
            immediate: 0,
            modifiers: Modifiers::default(),
            length,
            encoding,
            mnemonic: &row.name,
            target,
            partner: None,
            form: row.form,
            has_both_lengths: false,
        }
    }

    /// As much of `exec` as the wave has lanes for.
    #[inline]
    pub fn exec(&self) -> Operand {
        Operand::Scalar { first: scalar::EXEC, count: self.target.wave_size() / 32 }
    }

    pub(super) fn is_comparison(&self) -> bool {
        matches!(self.op, Op::Compare(_) | Op::CompareExec(_))
    }

    /// Whether each source is f16 or f32, as a bit of the instruction says.
    pub(super) fn is_mixed(&self) -> bool {
        self.encoding == Encoding::Vop3p
            && matches!(self.op, Op::Vector(Vector::FmaMixed | Vector::Mad))
    }

    /// Whether the instruction has a `mask_dst`.
    pub(super) fn writes_mask(&self) -> bool {
        match self.op {
            Op::Compare(_) => true,
            Op::CompareExec(_) => self.target.generation() == Generation::Gfx9,
            _ => matches!(self.form, Form::MaskOut | Form::MaskInOut),
        }
    }

    /// How many sources a vector instruction has in its text.
    pub(super) fn written_sources(&self) -> usize {
        let count = self.src_types.iter().filter(|&&of| of != Type::Void).count();
        count - usize::from(self.form == Form::Accumulate)
    }
}

/// The operands of memory instructions. A load's or an atomic's result goes to `dst`.
impl Instruction {
    /// The vector registers that take part in the address, if any do.
    pub fn address(&self) -> Operand {
        self.src[0]
    }

    /// What is stored, or an atomic's argument.
    pub fn data(&self) -> Operand {
        self.src[1]
    }

    /// The second value of an access to [`super::Segment::Shared`].
    pub fn second_data(&self) -> Operand {
        self.src[2]
    }

    /// The scalar base address or buffer resource of an access to any segment but the shared one,
    /// if there is one.
    pub fn base(&self) -> Operand {
        self.src[2]
    }

    /// The scalar that a buffer or scalar access adds to its address.
    pub fn scalar_offset(&self) -> Operand {
        self.src[3]
    }
}

/// The type of a value that has a bit for each lane.
pub fn mask_type(target: Target) -> Type {
    if target.wave_size() == 32 { Type::U32 } else { Type::U64 }
}
