//! One code object, as its ISA understands it.

use std::ops::Range;

use super::call::{Call, Caller};
use super::expression::{List, Location, Op, Subject, Variable};
use super::image::{self, Function, Layout};
use super::shape::{DeclaredResult, ResultPart, ResultPlace};
use super::{Error, Frame, Lane, LaneMask, Register, Result, Space, WaveState};

/// How much a code object's debug information tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    None,
    Lines,
    /// Variables too, where the optimizer has kept them.
    Optimized,
    Full,
}

/// What a debugger needs to know of an instruction, whatever the ISA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    pub role: Role,
}

impl Outline {
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length)
    }
}

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// Goes to this address, or to the next instruction.
    Branch(u64),
    Call,
    /// Out of the function: a return, a tail call or the wave's end.
    Leave,
}

impl Flow {
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Jump(target) | Self::Branch(target) => Some(target),
            _ => None,
        }
    }

    /// Whether the next instruction may follow.
    pub fn goes_on(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Leave)
    }
}

/// What an instruction is for, which decides whether a source line may begin at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Calls, waits for other waves, or touches memory that the source can name.
    Effect,
    /// Computes something for each lane.
    Work,
    /// Keeps masks, spills registers, waits or branches.
    Bookkeeping,
    /// Brings back lanes that sat out, or swaps them for those that ran.
    Rejoin,
}

/// Lanes, each with the bytes that it writes.
pub type Written = Vec<(Lane, Range<u64>)>;

/// Where an inactive lane will go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitingPlace {
    /// How many of the wave's innermost calls the lane has no part in.
    pub returns: usize,
    /// A loaded address.
    pub pc: u64,
}

/// A variable in shared memory. Its place may differ from kernel to kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedVariable {
    pub symbol: String,
    /// The variable's offset, if the debug information tells it.
    pub offset: Option<u64>,
    /// Failing an offset, any that the debug information tells from the start of a group that has
    /// the variable.
    pub hints: Vec<u64>,
    pub size: u64,
    /// The alignment that the variable's members need.
    pub natural_alignment: u64,
    /// At least the natural alignment; more if the source asks for more.
    pub alignment: u64,
    /// The symbol of the function that declares it, if one does.
    pub owner: Option<String>,
    /// The entry of each function that is the owner or has it inlined.
    pub holders: Vec<u64>,
    /// False if the variable may as well be some other variable that is optimized out.
    pub is_certain: bool,
}

/// Where one kernel has its shared variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedLayout {
    pub kernel: u64,
    /// An index into the variables and an offset, for each whose place is confirmed.
    pub offsets: Vec<(usize, u64)>,
    /// Where the part that a launch sizes begins.
    pub dynamic: Option<u64>,
    /// Why some variables are missing.
    pub problem: Option<String>,
}

/// What a made-up name stands for, where a compiler describes C++ as C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lowered<'a> {
    /// A member that is a base class, with that class's name mangled as a type.
    Base {
        mangled: &'a str,
        is_virtual: bool,
    },
    /// A class as it lies in a derived one, without its virtual bases and its padding.
    Part,
    VtablePointer,
    /// A namespace that only keeps the names of one file apart from those of others.
    PrivateScope,
}

/// Holds interpreted locations against the code. It decodes a function again only when it has been
/// asked about another in between.
pub trait LocationValidator {
    /// Makes a variable's location list agree with the code.
    fn correct(&mut self, list: List, variable: &Variable) -> List;

    /// Where a location begins to hold that the compiler gives for all of a scope. `start` is the
    /// first address of its function's body.
    fn holds_from(&mut self, start: u64, _ops: &[Op]) -> u64 {
        start
    }
}

/// One code object. Addresses are the image's own, but a [`Frame`] has a loaded one and a bias.
/// Several threads read it while a large shadow is made.
pub trait Code: Sync {
    /// The GPU that the code was built for.
    fn target(&self) -> &str;

    /// Where the code object's parts lie, unless the file tells that as a shared library does.
    fn layout(&self) -> Option<&Layout> {
        None
    }

    /// What of the code object had to be left out, and why.
    fn problems(&self) -> &[String] {
        &[]
    }

    /// The functions in address order, without overlaps.
    fn functions(&self) -> &[Function];

    fn function_at(&self, address: u64) -> Option<&Function> {
        image::function_at(self.functions(), address).map(|index| &self.functions()[index])
    }

    /// Whether a data symbol serves the runtime, and names no variable of the source.
    fn is_internal(&self, symbol: &str) -> bool;

    /// A symbol's qualified name in the source, if demangling gives something else.
    fn source_name(&self, _symbol: &str) -> Option<String> {
        None
    }

    /// Whether [`Code::source_name`] ever gives a name.
    fn decorates_symbols(&self) -> bool {
        false
    }

    /// Whether the code's blocks can be launched in clusters.
    fn has_clusters(&self) -> bool {
        false
    }

    /// Whether this compiler describes C++ as C, with no scopes and no inheritance.
    fn lowers_to_c(&self, _producer: &str) -> bool {
        false
    }

    /// What such a compiler means by a name, if it has made that up.
    fn lowered_name<'a>(&self, _name: &'a str) -> Option<Lowered<'a>> {
        None
    }

    /// Whether the code is known to be optimized, whatever its DWARF says.
    fn is_optimized(&self) -> bool {
        false
    }

    /// The first of a function's instructions that no wave skips.
    fn sure_start(&self, function: &Function) -> u64 {
        function.range.start
    }

    /// Where a function's body starts, if the line table does not mark that.
    fn prologue_end(&self, _function: &Function) -> Option<u64> {
        None
    }

    /// Every instruction of a function, in order and without gaps, or none if they cannot be decoded.
    fn outline(&self, function: &Function) -> Vec<Outline>;

    /// The instructions of a function that may write global memory, for a GPU that cannot watch it.
    fn stores(&self, _function: &Function) -> Vec<u64> {
        Vec::new()
    }

    /// What each lane is about to write, in a wave that stands at one of [`Code::stores`].
    fn written(&self, _address: u64, _wave: &mut dyn WaveState) -> Result<Written> {
        Ok(Vec::new())
    }

    /// The length and text of an instruction. Addresses in the text have `bias` added.
    fn disassemble(&self, address: u64, bias: u64) -> Result<(usize, String)>;

    /// The work-items that are at this place in the source, for a wave stopped at `address`.
    fn active_lanes(&self, address: u64, wave: &mut dyn WaveState) -> Result<LaneMask>;

    /// The innermost frame of a lane, or `None` if the device cannot know where the lane is.
    /// `bias` is that of this code, which holds the wave's PC.
    fn innermost(&self, bias: u64, lane: Lane, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        let pc = wave.pc()?;
        let active = self.active_lanes(pc.wrapping_sub(bias), wave)?;
        Ok(active.contains(lane).then(|| Frame::innermost(pc, bias, lane, active)))
    }

    /// Where an inactive lane of unoptimized code will go on, on a device that does not know.
    /// `is_statement` tells whether one starts at an address.
    fn waiting_place(
        &self,
        _bias: u64,
        _lane: Lane,
        _wave: &mut dyn WaveState,
        _is_statement: &dyn Fn(u64) -> bool,
    ) -> Option<WaitingPlace> {
        None
    }

    /// Interprets a call of one of this code's functions, and returns the bytes of its result.
    fn call(&self, _call: &Call<'_>, _caller: &mut dyn Caller) -> Result<Vec<u8>> {
        Err(Error::Unsupported(format!("the server does not interpret code for {}", self.target())))
    }

    /// The frame that called one in this code, or `None` in a kernel. Its bias is left for the
    /// caller to correct.
    fn caller(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<Option<Frame>>;

    /// Whether a function's frame base is still its own at this address, and not its caller's.
    fn has_frame(&self, _address: u64) -> bool {
        true
    }

    /// Where the kernel with this entry has each argument of its source in [`Space::Constant`], if
    /// its debug information does not say.
    fn arguments(&self, _entry: u64) -> &[Range<u64>] {
        &[]
    }

    /// The frame base of the function with this entry, if its debug information gives none.
    fn default_frame_base(&self, _entry: u64) -> Option<Vec<Op>> {
        None
    }

    /// Where a function leaves its result, if that can be known.
    fn result_place(&self, function: &Function, result: DeclaredResult<'_>) -> Option<ResultPlace>;

    /// Reads a part of a result, in the frame to which its function has just returned.
    fn read_result(
        &self,
        part: &ResultPart,
        frame: &Frame,
        wave: &mut dyn WaveState,
    ) -> Result<u64> {
        frame.read(Register::Vector(part.register), wave).map(u64::from)
    }

    /// The offset in private memory of a result that is there, in the same frame.
    fn result_offset(&self, _frame: &Frame, _wave: &mut dyn WaveState) -> Result<u64> {
        Err(Error::Unsupported("results in memory cannot be found".into()))
    }

    /// Reads the operands of an operator that DWARF leaves to vendors, and gives its meaning.
    fn vendor_operator(&self, opcode: u8, _operands: &mut &[u8]) -> Result<Vec<Op>> {
        Err(Error::Unsupported(format!("unknown DWARF operator {opcode:#x}")))
    }

    /// Rewrites an expression from what this ISA's compilers say into what they mean.
    fn interpret(&self, ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>>;

    /// Whether a location that is given for all of a scope has to go through [`LocationValidator::correct`].
    fn must_correct(&self, ops: &[Op]) -> bool {
        ops.iter().any(|op| matches!(op, Op::Virtual(_)))
    }

    fn validator(&self) -> Box<dyn LocationValidator + '_>;

    /// Where a frame has the register with this DWARF number.
    fn locate(&self, number: u64, frame: &Frame, wave: &mut dyn WaveState) -> Result<Location>;

    /// The location of an address in the space with this DWARF number.
    fn in_space(&self, number: u64, _address: u64, _wave: &mut dyn WaveState) -> Result<Location> {
        Err(Error::Unsupported(format!("DWARF address space {number} is not known")))
    }

    /// The space that a pointer type with these attributes holds 32-bit offsets in, if it does.
    fn narrow_pointer<'a>(
        &self,
        _attribute: &dyn Fn(gimli::DwAt) -> Option<u64>,
        _producer: &dyn Fn() -> &'a str,
    ) -> Option<Space> {
        None
    }

    /// Turns the value of such a pointer into that of the generic one.
    fn widen_pointer(&self, space: Space) -> Vec<Op> {
        vec![Op::InSpace(space)]
    }

    /// Whether this compiler describes shared variables as though they were optimized out.
    fn hides_shared_variables(&self, _producer: &str) -> bool {
        false
    }

    /// Works out which kernel has which shared variable where, given in the order of their
    /// declarations.
    fn shared_layouts(&self, _producer: &str, _variables: &[SharedVariable]) -> Vec<SharedLayout> {
        Vec::new()
    }
}
