//! One AMD code object. Each analysis of a function is made when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::audit::{self, Audit};
use super::convention::{self, Convention, FRAME_POINTER};
use super::dataflow::{Analysis, Context, State};
use super::decode::{self, ControlFlow};
use super::listing::{self, Item};
use super::masks::Masks;
use super::target::Target;
use super::{cfi, dialect, heterogeneous, lds, metadata, numbering, unwind};
use crate::isa::cfi::Index;
use crate::isa::expression::{List, Location, Op, Piece, Subject, Variable};
use crate::isa::image::{self, Section};
use crate::isa::{
    Code, Error, Flow, Frame, Function, LaneMask, Outline, Register, Registers, Result, Shape,
    SharedLayout, SharedVariable, Space, WaveState,
};

/// Calls nested more deeply than this are taken to overwrite all that they may.
const MAX_NESTED_ANALYSES: usize = 64;
/// How `s_setpc_b64` is encoded since gfx11, but for its operand in the low byte.
const SET_PC: u32 = 0xbe80_4800;
/// A function has given up its frame for no more bytes of code than this before it jumps away.
const FRAMELESS_BYTES: usize = 24;

pub struct CodeObject {
    image: Arc<[u8]>,
    target: Target,
    pub convention: Convention,
    sections: Vec<Section>,
    functions: Vec<Function>,
    /// Each kernel's entry, and how many bytes of shared memory its variables take.
    pub shared_sizes: Vec<(u64, u64)>,
    /// Whether its data holds addresses, as tables of virtual functions do.
    pub has_pointers: bool,
    /// For each function.
    findings: Vec<Findings>,
    /// The functions whose data flow is being followed, outermost first.
    analysing: RefCell<Vec<usize>>,
    /// By a frame's address, and whether it is a caller's.
    states: RefCell<HashMap<(u64, bool), Rc<State>>>,
    /// The contents of `.debug_frame`.
    call_frames: OnceCell<(Vec<u8>, Index)>,
    /// By a frame's address.
    rules: RefCell<HashMap<u64, Option<Rc<cfi::Rules>>>>,
    /// That of the function whose variables were translated last.
    audit: RefCell<Option<(usize, Audit)>>,
}

#[derive(Default)]
struct Findings {
    scan: OnceCell<Scan>,
    analysis: OnceCell<Analysis>,
}

/// What one pass over a function tells, which is all that its innermost frame needs.
struct Scan {
    masks: Masks,
    /// Where the frame pointer is the caller's again.
    epilogues: Vec<Range<u64>>,
}

impl CodeObject {
    pub fn new(image: Arc<[u8]>) -> Result<Self> {
        let file = image::parse(&image)?;
        let target = Target::of(&image)?;
        let comment = file.section_by_name(".comment").and_then(|section| section.data().ok());
        let compiler = String::from_utf8_lossy(comment.unwrap_or_default());
        let kernels = metadata::kernels(&image)?;
        let entries: HashSet<_> = kernels.iter().map(|kernel| kernel.entry).collect();
        let sections = image::sections(&file)?;
        let functions = image::functions(&file, &sections, |entry| entries.contains(&entry));
        Ok(Self {
            image: image.clone(),
            target,
            convention: Convention::new(target, &compiler),
            shared_sizes: kernels.iter().map(|one| (one.entry, one.shared_size.into())).collect(),
            has_pointers: file.dynamic_relocations().is_some_and(|mut all| all.next().is_some()),
            findings: functions.iter().map(|_| Findings::default()).collect(),
            sections,
            functions,
            analysing: RefCell::default(),
            states: RefCell::default(),
            call_frames: OnceCell::new(),
            rules: RefCell::default(),
            audit: RefCell::default(),
        })
    }

    pub fn list(&self, function: &Function) -> Vec<Item> {
        let bytes = image::code_of(&self.image, &self.sections, function);
        listing::list(self.target, function.range.start, bytes)
    }

    /// What is known in a frame: in a caller, as the call will leave things.
    pub fn state(&self, frame: &Frame) -> Result<Rc<State>> {
        let (address, is_caller) = (frame.address(), !frame.is_innermost);
        if let Some(state) = self.states.borrow().get(&(address, is_caller)) {
            return Ok(state.clone());
        }
        let unknown = || Error::Refused(format!("no known path leads to {:#x}", frame.pc));
        let index = image::function_at(&self.functions, address).ok_or_else(unknown)?;
        let analysis = self.analysis(index);
        let state = self.in_context(index, |context| analysis.state(address, is_caller, context));
        let state = Rc::new(state.ok_or_else(unknown)?);
        self.states.borrow_mut().insert((address, is_caller), state.clone());
        Ok(state)
    }

    /// What the compiler says of the way from this address to the caller, if it can be read.
    fn rules(&self, address: u64) -> Option<Rc<cfi::Rules>> {
        let (section, index) = self.call_frames.get_or_init(|| {
            let read = |file: image::Elf<'_>| {
                Some(file.section_by_name(".debug_frame")?.uncompressed_data().ok()?.into_owned())
            };
            let section = image::parse(&self.image).ok().and_then(read).unwrap_or_default();
            let index = Index::new(&section);
            (section, index)
        });
        let read = || cfi::Rules::new(self, index.row(section, address).ok()?).ok()?.map(Rc::new);
        self.rules.borrow_mut().entry(address).or_insert_with(read).clone()
    }

    /// Errs on the safe side, for code that cannot be decoded.
    fn may_be_leaving(&self, address: u64) -> bool {
        let bytes = self.bytes_from(address);
        let (words, _) = bytes[..bytes.len().min(FRAMELESS_BYTES)].as_chunks();
        words.iter().any(|word| u32::from_le_bytes(*word) & !0xff == SET_PC)
            || self.rules(address).is_some_and(|rules| rules.may_be_leaving)
    }

    pub fn follows_call(&self, address: u64) -> bool {
        let call = address.wrapping_sub(4);
        decode::decode(self.target, self.bytes_from(call))
            .is_ok_and(|one| matches!(one.control_flow(call), ControlFlow::Call(_)))
    }

    fn bytes_from(&self, address: u64) -> &[u8] {
        image::code_from(&self.image, &self.sections, address)
    }

    fn scan(&self, index: usize) -> &Scan {
        self.findings[index].scan.get_or_init(|| {
            let function = &self.functions[index];
            let items = self.list(function);
            let epilogues = if function.is_kernel { Vec::new() } else { epilogues(&items) };
            Scan { masks: Masks::new(&items), epilogues }
        })
    }

    fn analysis(&self, index: usize) -> &Analysis {
        if let Some(analysis) = self.findings[index].analysis.get() {
            return analysis;
        }
        self.analysing.borrow_mut().push(index);
        let items = self.list(&self.functions[index]);
        let analysis = self.in_context(index, |context| Analysis::new(items, context));
        self.analysing.borrow_mut().pop();
        self.findings[index].analysis.get_or_init(|| analysis)
    }

    fn audit<T>(&self, index: usize, work: impl FnOnce(&Audit) -> T) -> T {
        let mut latest = self.audit.borrow_mut();
        latest.take_if(|(function, _)| *function != index);
        let begin = || (index, Audit::new(self.list(&self.functions[index]), self.convention));
        work(&latest.get_or_insert_with(begin).1)
    }

    fn in_context<T>(&self, index: usize, work: impl FnOnce(&Context<'_>) -> T) -> T {
        work(&Context {
            convention: self.convention,
            is_kernel: self.functions[index].is_kernel,
            masks: &self.scan(index).masks,
            spared_by: &|callee| self.spared_by(callee),
        })
    }

    /// A caller that knows its callee may keep values in any register that the callee spares.
    fn spared_by(&self, callee: Option<u64>) -> Registers {
        let index = callee.and_then(|entry| image::function_at(&self.functions, entry));
        let can_analyse = |index: &usize| {
            let analysing = self.analysing.borrow();
            !analysing.contains(index) && analysing.len() < MAX_NESTED_ANALYSES
        };
        match index.filter(can_analyse) {
            Some(index) => self.analysis(index).spared,
            None => self.convention.callee_saved(),
        }
    }
}

/// From the last write to the frame pointer in each block that returns.
fn epilogues(items: &[Item]) -> Vec<Range<u64>> {
    let restores = |item: &&Item| {
        let mut written = item.instruction.iter().flat_map(|instruction| instruction.writes());
        written.any(|register| register == Register::Scalar(FRAME_POINTER))
    };
    items
        .split_inclusive(|item| item.flow != Flow::Next)
        .filter_map(|block| {
            let exit = block.last().filter(|item| item.flow == Flow::Leave)?;
            Some(block.iter().rfind(restores)?.end()..exit.end())
        })
        .collect()
}

impl Code for CodeObject {
    fn target(&self) -> &str {
        self.target.name()
    }

    fn functions(&self) -> &[Function] {
        &self.functions
    }

    fn is_internal(&self, symbol: &str) -> bool {
        symbol.ends_with(".kd") || ["__hip_cuid_", "__oclc_"].iter().any(|p| symbol.starts_with(p))
    }

    fn outline(&self, function: &Function) -> Vec<Outline> {
        if !self.target.can_decode() {
            return Vec::new();
        }
        let bytes = image::code_of(&self.image, &self.sections, function);
        listing::outline(self.target, function.range.start, bytes)
    }

    fn disassemble(&self, address: u64, bias: u64) -> Result<(usize, String)> {
        let bytes = self.bytes_from(address);
        let Some(word) = bytes.first_chunk().map(|word| u32::from_le_bytes(*word)) else {
            return Err(Error::Refused(format!("no code at {:#x}", address.wrapping_add(bias))));
        };
        let Ok(instruction) = decode::decode(self.target, bytes) else {
            return Ok((decode::length(self.target, bytes), format!(".long {word:#010x}")));
        };
        let text = match instruction.control_flow(address.wrapping_add(bias)) {
            ControlFlow::Jump(to) | ControlFlow::Branch(to) | ControlFlow::Call(Some(to)) => {
                format!("{instruction}  ; {to:#x}")
            }
            _ => instruction.to_string(),
        };
        Ok((instruction.length.into(), text))
    }

    fn active_lanes(&self, address: u64, wave: &mut dyn WaveState) -> Result<LaneMask> {
        match image::function_at(&self.functions, address) {
            Some(index) => self.scan(index).masks.active_lanes(address, wave),
            None => wave.exec(),
        }
    }

    fn caller(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        let function = image::function_at(&self.functions, frame.address());
        if function.is_some_and(|index| self.functions[index].is_kernel) {
            return Ok(None);
        }
        let rules = self.rules(frame.address());
        let stated = rules.map(|rules| cfi::caller(self, self.convention, &rules, frame, wave));
        match stated {
            Some(Ok(caller)) => Ok(Some(caller)),
            _ if self.target.can_decode() => unwind::caller(self, frame, wave).map(Some),
            Some(Err(error)) => Err(error),
            None => Err(Error::Unsupported(format!(
                "callers in code for {} are found only by call frame information; \
                 compile with AMD's clang and -g",
                self.target
            ))),
        }
    }

    fn has_frame(&self, address: u64) -> bool {
        image::function_at(&self.functions, address).is_some_and(|index| {
            if !self.target.can_decode() {
                return self.functions[index].is_kernel || !self.may_be_leaving(address);
            }
            !self.scan(index).epilogues.iter().any(|epilogue| epilogue.contains(&address))
        })
    }

    /// An optimized kernel needs no frame pointer, since its frame is the first.
    fn default_frame_base(&self, entry: u64) -> Option<Vec<Op>> {
        let function = &self.functions[image::function_at(&self.functions, entry)?];
        function.is_kernel.then(|| vec![Op::Constant(0), Op::InSpace(Space::Private)])
    }

    /// Up to 8 bytes are packed. Beyond that each scalar gets registers of its own.
    fn returns_in_registers(&self, shape: &Shape) -> bool {
        let is_words = |bytes: &Range<u64>| (bytes.start | bytes.end).is_multiple_of(4);
        let is_covered = |byte| shape.scalars.iter().any(|bytes| bytes.contains(&byte));
        shape.size <= 8 || shape.scalars.iter().all(is_words) && (0..shape.size).all(is_covered)
    }

    fn result_register(&self, index: u16) -> Register {
        Register::Vector(index)
    }

    fn vendor_operator(&self, opcode: u8, operands: &mut &[u8]) -> Result<Vec<Op>> {
        heterogeneous::operator(opcode, operands)
    }

    fn interpret(&self, ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>> {
        if !heterogeneous::is_used_by(&ops) {
            return dialect::interpret(ops, subject, self.convention);
        }
        let variable =
            if let Subject::Variable(one) = subject { *one } else { Variable::default() };
        Ok(heterogeneous::interpret(ops, &variable, self.convention))
    }

    fn correct(&self, list: List, variable: &Variable) -> List {
        let function =
            |(range, _): &(Range<u64>, _)| image::function_at(&self.functions, range.start);
        let Some(index) = list.first().and_then(function) else { return list };
        self.audit(index, |audit| audit.correct(list, variable))
    }

    fn holds_from(&self, start: u64, ops: &[Op]) -> u64 {
        let mut registers = audit::registers(ops);
        registers.retain(|register| register.is_per_lane());
        let index = image::function_at(&self.functions, start).filter(|_| !registers.is_empty());
        let filled = index.and_then(|index| self.audit(index, |it| it.filled_from(&registers)));
        filled.map_or(start, |filled| filled.max(start))
    }

    fn locate(&self, number: u64, frame: &Frame, wave: &mut dyn WaveState) -> Result<Location> {
        if let Some(halves) = numbering::pair(number) {
            let location = |half| Location::Register(Register::Scalar(half));
            let piece = |half| Piece { location: location(half), bits: 32, offset: 0 };
            return Ok(Location::Composite(halves.map(piece).collect()));
        }
        let register = numbering::register(number)?;
        if !frame.is_innermost
            && register == Register::Scalar(FRAME_POINTER)
            && frame.read(register, wave).is_err()
            && let Some(value) = unwind::stack_register(self, frame, FRAME_POINTER, wave)
        {
            return Ok(Location::Bytes(value.to_le_bytes().into()));
        }
        Ok(Location::Register(register))
    }

    fn in_space(&self, number: u64, address: u64, wave: &mut dyn WaveState) -> Result<Location> {
        heterogeneous::in_space(number, address, wave)
    }

    fn narrow_pointer<'a>(
        &self,
        attribute: &dyn Fn(gimli::DwAt) -> Option<u64>,
        producer: &dyn Fn() -> &'a str,
    ) -> Option<Space> {
        numbering::narrow_pointer(attribute, producer)
    }

    fn widen_pointer(&self, space: Space) -> Vec<Op> {
        const NULL: u64 = 0xffff_ffff;
        let is_set = [Op::Pick(0), Op::Constant(NULL), Op::Binary(gimli::DW_OP_ne)];
        [is_set, [Op::Swap, Op::InSpace(space), Op::Binary(gimli::DW_OP_mul)]].concat()
    }

    fn hides_shared_variables(&self, producer: &str) -> bool {
        convention::clang_version(producer).is_some_and(|major| major >= 20)
    }

    fn shared_layouts(&self, producer: &str, variables: &[SharedVariable]) -> Vec<SharedLayout> {
        lds::layouts(self, convention::clang_version(producer), variables)
    }
}
