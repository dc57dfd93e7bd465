//! DWARF location expressions, in a form that every vendor's dialect can be put into.

use std::ops::Range;

use gimli::DwOp;

use super::{Register, Space};

/// One step of a machine whose stack holds numbers and [`Location`]s. A number serves as a
/// location in generic memory, and the reverse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Constant(u64),
    /// An address of the image, to which the bias is added.
    Address(u64),
    /// The location of the register with this DWARF number.
    Register(u64),
    /// A register of the compiler's own, which [`super::Code::correct`] has to replace.
    Virtual(u64),
    /// The contents of that register, plus an offset.
    RegisterValue(u64, i64),
    /// The function's frame base, plus an offset.
    FrameBase(i64),
    /// `DW_OP_call_frame_cfa`, which only an ISA can turn into an address.
    CallFrame,
    /// The number of the lane in focus.
    Lane,
    /// Turns an offset in this space into a generic address.
    InSpace(Space),
    /// Reads this many bytes from a location.
    Deref(u8),
    /// `DW_OP_xderef`, which means something else in each dialect and cannot be evaluated.
    DerefInSpace,
    Pick(u8),
    Drop,
    Swap,
    Rotate,
    Unary(DwOp),
    Binary(DwOp),
    /// Cuts a number to this many bits and extends it again.
    Convert {
        bits: u8,
        signed: bool,
    },
    /// Goes to the operation with this index if the number popped is not zero.
    Branch(usize),
    Skip(usize),
    /// Turns a number into a location that holds it.
    StackValue,
    Implicit(Box<[u8]>),
    /// Joins two locations into a [`Location::Mirrored`], of which the one on top is the copy.
    Mirror,
    /// Adds `bits` bits, from bit `offset` of the location popped, to the composite result.
    Piece {
        bits: u64,
        offset: u64,
    },
    /// The variable is in shared memory, at an offset that the compiler does not tell.
    SomewhereShared,
}

/// Expressions, each with the addresses at which it holds.
pub type List = Vec<(Range<u64>, Vec<Op>)>;

impl Op {
    /// The DWARF number of the register that it names.
    pub fn register(&self) -> Option<u64> {
        match self {
            Self::Register(number) | Self::RegisterValue(number, _) => Some(*number),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Undefined,
    /// At a generic address.
    Memory(u64),
    /// In the register as the frame in question has it.
    Register(Register),
    /// Nowhere, but with this value.
    Bytes(Vec<u8>),
    Composite(Vec<Piece>),
    /// In the first. If the second has the same bytes, it has to be written too.
    Mirrored(Box<[Location; 2]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub location: Location,
    pub bits: u64,
    /// The bit of the location at which the piece starts.
    pub offset: u64,
}

/// What an expression gives the location of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    FrameBase,
    Variable(Variable),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Variable {
    pub size: Option<u64>,
    pub kind: Kind,
    pub is_parameter: bool,
    /// Whether it has the type of its function's result, and so may be built in the caller's frame.
    pub may_be_result: bool,
    /// Its `DW_AT_address_class`.
    pub address_class: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    #[default]
    Integer,
    Float,
    /// Or a structure around one.
    Vector,
    Aggregate,
    /// An object that cannot be copied as bytes, and so is never passed in registers.
    Pinned,
}

impl Kind {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Boolean | Self::Integer | Self::Float)
    }
}
