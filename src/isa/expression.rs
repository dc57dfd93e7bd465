//! DWARF location expressions, in a form that every vendor's dialect can be put into.

use std::ops::Range;

use gimli::DwOp;

use super::{Register, Space};

/// One step of a machine whose stack holds numbers and [`Location`]s. A number serves as a
/// location in generic memory, and the reverse.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u64),
    /// An address of the image, to which the bias is added.
    Address(u64),
    /// The location of the register with this DWARF number, as the lane in focus sees it.
    Register(u64),
    /// The location of a register that each lane has, with the parts of all lanes in a row.
    Lanes(u64),
    /// Pops a count of bits, the offset of the first and a register's DWARF number, and gives the
    /// location of that part of it.
    RegisterPart,
    /// Reads all of a location, which has at most 8 bytes.
    Contents,
    /// The value that a register had when the function was called.
    EntryRegister(u64),
    /// A register of the compiler's own, which [`super::LocationValidator::correct`] has to replace.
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
    /// Pops the ISA's DWARF number for a space and then an address in it, and gives the location.
    InNumberedSpace,
    /// Pops a number, and moves the location below it by that many bytes.
    Offset,
    BitOffset,
    Undefined,
    /// Keeps the indices of other operations as they are.
    Nothing,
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
    /// Adds `bits` bits, from bit `offset` of the location popped, to the open composite below
    /// it, or else to a new one.
    Piece {
        bits: u64,
        offset: u64,
    },
    /// Closes the composite on top of the stack, if there is one, which is then like any location.
    PieceEnd,
    /// Repeats the first `bits` bits of a location.
    Extend {
        bits: u64,
        count: u64,
    },
    /// Pops a mask and two locations. Each element is from the upper one if its bit is set.
    Select {
        bits: u64,
        count: u64,
    },
    /// The variable is in shared memory, at an offset that the compiler does not tell. Any
    /// constants before this are its [`super::SharedVariable::hints`].
    SomewhereShared,
    /// The variable is in global memory, and only its symbol tells where.
    AtSymbol,
}

/// Expressions, each with the addresses at which it holds.
pub type List = Vec<(Range<u64>, Vec<Op>)>;

impl Op {
    pub fn jumps(&self) -> bool {
        matches!(self, Self::Branch(_) | Self::Skip(_))
    }

    /// The DWARF number of the register that the operation names.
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
    /// In memory, at a generic address.
    Memory(u64),
    /// In a register, as the frame in question has it.
    Register(Register),
    /// In all lanes of a vector register, four bytes each.
    Lanes(Register),
    /// At an offset in the private memory of all lanes, which take turns every four bytes.
    Interleaved(u64),
    /// Nowhere, but with this value.
    Bytes(Vec<u8>),
    Composite(Vec<Piece>),
    /// In the first of two locations. If the second has the same bytes, it has to be written too.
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
    /// Whether the variable has the type of its function's result, and so may be built in the
    /// caller's frame.
    pub may_be_result: bool,
    /// The variable's `DW_AT_address_class`.
    pub address_class: Option<u64>,
    /// The DWARF number of the register that its function's frame base is made from.
    pub frame_register: Option<u64>,
    /// Where the variable's function's prologue ends, if it is in one.
    pub body: Option<u64>,
    /// Whether the variable is a pointer that holds a 32-bit offset.
    pub is_narrow: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    #[default]
    Integer,
    Float,
    /// A generic pointer or reference.
    Pointer,
    /// A vector, or a structure around one.
    Vector,
    Aggregate,
    /// An object that cannot be copied as bytes, and so is never passed in registers.
    Pinned,
}

impl Kind {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Boolean | Self::Integer | Self::Float | Self::Pointer)
    }
}
