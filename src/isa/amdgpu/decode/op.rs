//! What instructions do, apart from how any generation encodes them.
//!
//! An operation is named once for all its types: `s_and_b32` and `s_and_b64` are both
//! `Scalar::Logic(Logic::And)`, and the instruction's `types` tell them apart.

pub use super::types::{Element, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Scalar(Scalar),
    Program(Program),
    /// Each active lane computes `dst` from its own sources.
    Vector(Vector),
    /// A vector operation on both halves of each operand.
    Packed(Vector),
    /// `v_dual_*`, with the first of its two operations: see [`super::Instruction::halves`].
    Dual(Vector),
    /// `v_movrel*`: a move in which `m0` offsets these registers.
    MoveIndexed {
        source: bool,
        destination: bool,
    },
    /// `v_cmp_*`: `mask_dst` takes a bit from each active lane, and zero from the others.
    Compare(Predicate),
    /// `v_cmpx_*`: the same, and `exec` takes the result. From gfx10 only `exec` does.
    CompareExec(Predicate),
    /// `v_readlane_b32`: scalar `dst` takes lane `src[1]` of `src[0]`, whatever `exec` is.
    ReadLane,
    /// `v_writelane_b32`: lane `src[1]` of `dst` takes `src[0]`, whatever `exec` is.
    WriteLane,
    ReadFirstLane,
    /// `v_swap_b32`: writes `src[0]` as well as `dst`.
    Swap,
    /// `ds_swizzle_b32`, `ds_permute_b32` and `ds_bpermute_b32`, which touch no memory.
    Shuffle(Shuffle),
    /// See [`super::Instruction::address`] for the operands.
    Memory(Segment, Transfer),
    Matrix(Matrix),
    /// `v_wmma_*`: a product of 16 × 16 matrices, with the types of its sums and of its factors.
    WaveMatrix(Type, Element),
    /// Serves graphics, the trap handler or hand-written code; only its operands are decoded.
    Exotic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Logic {
    And,
    Or,
    Xor,
    /// `!a & b`
    AndNot1,
    /// `a & !b`
    AndNot2,
    OrNot1,
    OrNot2,
    Nand,
    Nor,
    Xnor,
}

/// The scalar unit's arithmetic. The `k` forms have their immediate as a constant source, and
/// `s_addk_i32` and `s_mulk_i32` have their destination as `src[0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Move,
    /// `s_cmov_*`: moves if `scc` is set.
    MoveIf,
    /// `s_cselect_*`
    Select,
    /// `scc` takes the carry if the type is unsigned, and the overflow if it is signed.
    Add,
    Sub,
    AddCarry,
    SubBorrow,
    Mul,
    MulHigh,
    Min,
    Max,
    Abs,
    AbsDiff,
    Not,
    Logic(Logic),
    /// `s_*_saveexec_*`: `dst = exec`, then `exec = src[0] OP exec`.
    SaveExec(Logic),
    /// `s_*_wrexec_*`: `dst = exec = src[0] OP exec`.
    WriteExec(Logic),
    ShiftLeft,
    /// Arithmetic if the type is signed.
    ShiftRight,
    /// `(src[0] << N) + src[1]`
    ShiftAdd(u8),
    FieldMask,
    FieldExtract,
    /// Whether the high half is taken, for each source.
    Pack(bool, bool),
    /// Sign-extends from this many bits.
    Extend(u8),
    Reverse,
    Replicate,
    WholeQuads,
    QuadMask,
    /// Counts the bits that have this value.
    Count(bool),
    FindFirst(bool),
    /// Counts leading zeros, or if the type is signed, leading copies of the sign.
    Leading,
    SetBit(bool),
    TestBit(bool),
    Compare(Predicate),
    /// `s_movrels_*`: the source register is offset by `m0`.
    MoveFromIndexed,
    /// `s_movreld_*`: the destination register is offset by `m0`.
    MoveToIndexed,
}

/// Control of the wave itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// Hints and cache maintenance, which change no value.
    Nop,
    Wait,
    End,
    Branch(Condition),
    /// `s_getpc_b64`: `dst` takes the address of the next instruction.
    GetPc,
    /// `s_setpc_b64`: a return, a tail call or a long branch, to `src[0]`.
    SetPc,
    /// `s_swappc_b64`: calls `src[0]`, with the return address in `dst`.
    SwapPc,
    /// `s_call_b64`: calls a relative address, with the return address in `dst`.
    Call,
    /// Forks, joins and returns from the trap handler, which compilers do not emit.
    ExoticJump,
    Barrier,
    /// `ds_gws_barrier`: waits for as many other waves of the launch as `src[0]` says.
    GridBarrier,
    Sleep,
    Halt,
    Trap,
    SendMessage,
    /// `s_sendmsg_rtn_*`: `dst` takes the answer to a message.
    Ask,
    GetRegister,
    SetRegister,
    /// `s_round_mode`, which like `s_denorm_mode` sets its four bits of the mode register.
    RoundMode,
    DenormalMode,
    Clock,
    /// `s_set_gpr_idx_*`, which make `m0` an offset to vector operands.
    IndexOn,
    IndexOff,
    IndexMode,
    IndexValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Always,
    SccClear,
    SccSet,
    VccZero,
    VccNonZero,
    ExecZero,
    ExecNonZero,
    /// Tests flags that only a hardware debugger sets.
    Debugger,
}

/// The outcomes for which a comparison holds, or a test of a float's class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Order { less: bool, equal: bool, greater: bool, unordered: bool },
    Class,
}

impl Predicate {
    /// Bits 0 to 3 stand for less, equal, greater and unordered, as they do in opcodes.
    pub const fn from_bits(bits: u8) -> Self {
        Self::Order {
            less: bits & 1 != 0,
            equal: bits & 2 != 0,
            greater: bits & 4 != 0,
            unordered: bits & 8 != 0,
        }
    }
}

/// The vector unit's arithmetic. Forms that accumulate (`v_fmac_*`, `v_dot2c_*`) have their
/// destination as `src[2]`, and forms with a carry have it as `src[2]` and `mask_dst`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vector {
    /// A move; also `v_accvgpr_read_b32`, `v_accvgpr_write_b32` and `v_accvgpr_mov_b32`.
    Move,
    /// `v_cndmask_b32`: `src[1]` where the mask `src[2]` is set, and `src[0]` elsewhere.
    Select,
    Add,
    Sub,
    SubReversed,
    Mul,
    /// A product that is rounded before it is added.
    Mad,
    Min,
    Max,
    Min3,
    Max3,
    Median,
    /// `min(max(a, b), c)`
    MaxMin,
    MinMax,

    MulHigh,
    Mul24,
    MulHigh24,
    Mad24,
    /// `v_mad_u64_u32` and `v_mad_i64_i32`
    MadWide,
    Add3,
    XorAdd,
    ShiftAdd,
    AddShift,
    ShiftOr,
    AndOr,
    Or3,
    Xor3,
    Not,
    And,
    Or,
    Xor,
    Xnor,
    /// Shifts `src[1]` by `src[0]`.
    ShiftLeft,
    ShiftRight,
    FieldMask,
    FieldExtract,
    FieldInsert,
    AlignBit,
    AlignByte,
    Permute,
    Reverse,
    Leading,
    Trailing,
    CountBits,
    CountBelowLow,
    CountBelowHigh,
    Lerp,
    /// Sums the absolute differences of fields of this many bits.
    Sad(u8),
    SadHigh,
    SadMasked,
    QuadSad,
    QuadSadMasked,
    /// Sums the products of fields of this many bits.
    Dot(u8),
    /// A dot product of integer fields, where `neg` says that a source's fields are signed.
    DotMixed(u8),

    Fma,
    /// `v_fma_mix*`: each source is f16 or f32.
    FmaMixed,
    /// A product in which zero times anything is zero.
    MulLegacy,
    MadLegacy,
    FmaLegacy,
    Trunc,
    Ceil,
    Floor,
    RoundEven,
    Fract,
    Exp2,
    Log2,
    Reciprocal,
    ReciprocalSqrt,
    Sqrt,
    /// The angle is in turns.
    Sin,
    Cos,
    Ldexp,
    Mantissa,
    Exponent,
    DivScale,
    DivFmas,
    DivFixup,
    TrigPreop,
    CubeFace,
    CubeS,
    CubeT,
    CubeMajor,

    Convert,
    ConvertFloor,
    ConvertHalfUp,
    ConvertByte(u8),
    ConvertNibble,
    /// Scales to the whole range of the destination's type, from one source or two.
    Normalize,
    PackHalves,
    PackTowardZero,
    PackSaturated,
    PackTruncated,
    /// A conversion from one 8-bit float, or two.
    FromByte(Element),
    /// A conversion to two 8-bit floats.
    ToBytes(Element),
    SaturateBytes,
    InsertByte,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    Swizzle,
    /// Each lane sends to the lane that it addresses.
    Push,
    /// Each lane takes from the lane that it addresses.
    Pull,
}

/// How a memory instruction forms its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    /// `s_load_*` and the like: one global address for the wave.
    Scalar,
    /// `s_buffer_*`
    ScalarBuffer,
    /// `buffer_*`: through a resource descriptor. Compilers reach the stack this way.
    Buffer,
    /// `flat_*`: generic addresses.
    Flat,
    Global,
    Scratch,
    /// `ds_*`
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Load(Width),
    Store(Width),
    /// `ds_read2*`: two elements, each at its own offset, counted in units of this many elements.
    LoadPair(u8),
    StorePair(u8),
    ExchangePair(u8),
    /// Returns the old value if the instruction has a `dst`.
    Atomic(Atomic, Type),
}

/// What a load or store moves for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Words(u8),
    /// One or two bytes, to or from this part of a register.
    Narrow {
        bytes: u8,
        signed: bool,
        part: Select,
    },
}

impl Width {
    pub fn registers(self) -> u8 {
        match self {
            Self::Words(count) => count,
            Self::Narrow { .. } => 1,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Words(count) => 4 * usize::from(count),
            Self::Narrow { bytes, .. } => bytes.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Swap,
    /// The data is the new value, then the expected one.
    CompareSwap,
    /// `ds_cmpst_*`: the data is the expected value, then the new one.
    CompareStore,
    Add,
    Sub,
    SubReversed,
    /// Stops at zero.
    SubSaturated,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    MaskOr,
    Wrap,
}

/// A part of a 32-bit register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Select {
    #[default]
    Whole,
    Byte(u8),
    Half(u8),
}

impl Select {
    /// The part's lowest bit and its size in bits.
    pub fn field(self) -> (u32, u32) {
        match self {
            Self::Whole => (0, 32),
            Self::Byte(index) => (8 * u32::from(index), 8),
            Self::Half(index) => (16 * u32::from(index), 16),
        }
    }
}

/// `v_mfma_*`: for each of `blocks`, a `size` × `depth` matrix times a `depth` × `size` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub size: u8,
    pub depth: u8,
    pub blocks: u8,
    pub element: Element,
    /// The element type of the second matrix, which differs only among 8-bit floats.
    pub right: Element,
}
