//! One AMD code object. Each analysis of a function is made when it is first needed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::{Object, ObjectSection};

use super::convention::{self, Convention, FRAME_POINTER};
use super::dataflow::{Analysis, Context, State};
use super::decode::{self, ControlFlow};
use super::listing::{self, Item};
use super::masks::Masks;
use super::result::{self, Destination};
use super::target::Target;
use super::validate_locations::Validation;
use super::{call, cfi, dialect, heterogeneous, lds, metadata, numbering, unwind, waiting};
use crate::isa::cache::{Cache, Latest};
use crate::isa::call::{Call, Caller};
use crate::isa::cfi::Index;
use crate::isa::expression::{List, Location, Op, Piece, Subject, Variable};
use crate::isa::image::{self, Section};
use crate::isa::packing::section_data;
use crate::isa::shape::{DeclaredResult, ResultPlace};
use crate::isa::{
    Code, Error, FastMap, FastSet, Flow, Frame, Function, Lane, LaneMask, LocationValidator,
    Outline, Register, Registers, Result, SharedLayout, SharedVariable, Space, WaitingPlace,
    WaveState,
};

/// Calls nested more deeply than this are taken to overwrite all that they may.
const MAX_NESTED_ANALYSES: usize = 64;
/// The address of a result is followed through no more callers that have handed it on.
const MAX_INHERITED_RESULTS: usize = 1000;
/// How `s_setpc_b64` is encoded since gfx11, but for its operand in the low byte.
const SET_PC: u32 = 0xbe80_4800;
/// A function has given up its frame for no more bytes of code than this before it jumps away.
const FRAMELESS_BYTES: usize = 24;

pub struct CodeObject {
    image: Arc<[u8]>,
    target: Target,
    convention: Convention,
    /// The major version of the compiler.
    clang: Option<u32>,
    sections: Vec<Section>,
    functions: Vec<Function>,
    /// Each kernel's entry, and how many bytes of shared memory its variables take.
    shared_sizes: Vec<(u64, u64)>,
    /// By a kernel's entry, the bytes of the argument block that each of its arguments takes.
    arguments: FastMap<u64, Vec<Range<u64>>>,
    /// Whether the code object's data holds addresses, as tables of virtual functions do.
    has_pointers: bool,
    /// What has been worked out about each function.
    analyses: Vec<Analyses>,
    /// The states of the data flow, by a frame's address and whether that frame is a caller.
    states: Cache<(u64, bool), Option<Arc<State>>>,
    /// The contents of `.debug_frame`.
    call_frames: OnceLock<(Vec<u8>, Index)>,
    /// The rules of the call frame information, by a frame's address.
    rules: Cache<u64, Option<Arc<cfi::Rules>>>,
}

#[derive(Default)]
struct Analyses {
    scan: OnceLock<Scan>,
    analysis: OnceLock<Analysis>,
    /// Kept only for a function in which lanes have been looked for.
    items: OnceLock<Vec<Item>>,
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
        let comment = file.section_by_name(".comment").and_then(|section| section.data().ok());
        let compiler = String::from_utf8_lossy(comment.unwrap_or_default());
        let kernels = metadata::kernels(&image)?;
        let target = Target::with_kernels(&file, &kernels)?;
        let entries: FastSet<_> = kernels.iter().map(|kernel| kernel.entry).collect();
        let sections = image::sections(&file)?;
        let functions = image::functions(&file, &sections, |entry| entries.contains(&entry));
        Ok(Self {
            image: image.clone(),
            target,
            convention: Convention::new(target, &compiler),
            clang: convention::clang_version(&compiler),
            shared_sizes: kernels.iter().map(|one| (one.entry, one.shared_size.into())).collect(),
            arguments: kernels.iter().map(|one| (one.entry, one.explicit_arguments())).collect(),
            has_pointers: file.dynamic_relocations().is_some_and(|mut all| all.next().is_some()),
            analyses: functions.iter().map(|_| Analyses::default()).collect(),
            sections,
            functions,
            states: Cache::default(),
            call_frames: OnceLock::new(),
            rules: Cache::default(),
        })
    }

    fn list(&self, function: &Function) -> Vec<Item> {
        let bytes = image::code_of(&self.image, &self.sections, function);
        listing::list(self.target, function.range.start, bytes)
    }

    /// What is known in a frame: in a caller, as the call will leave things.
    fn state(&self, frame: &Frame) -> Result<Arc<State>> {
        let (address, is_caller) = (frame.address(), !frame.is_innermost);
        let find = || {
            let index = image::function_at(&self.functions, address)?;
            let analysis = self.analysis(&[index]);
            let state = |context: &Context<'_>| analysis.state(address, is_caller, context);
            self.in_context(&[index], state).map(Arc::new)
        };
        let unknown = || Error::Refused(format!("no known path leads to {:#x}", frame.pc));
        self.states.get((address, is_caller), find).ok_or_else(unknown)
    }

    /// What the compiler says of the way from this address to the caller, if it can be read.
    fn rules(&self, address: u64) -> Option<Arc<cfi::Rules>> {
        let (section, index) = self.call_frames.get_or_init(|| {
            let read = |file: image::Elf<'_>| {
                Some(section_data(&file.section_by_name(".debug_frame")?).ok()?.into_owned())
            };
            let section = image::parse(&self.image).ok().and_then(read).unwrap_or_default();
            let index = Index::new(&section);
            (section, index)
        });
        let read = || cfi::Rules::new(self, index.row(section, address).ok()?).ok()?.map(Arc::new);
        self.rules.get(address, read)
    }

    /// Errs on the safe side, for code that cannot be decoded.
    fn may_be_leaving(&self, address: u64) -> bool {
        let bytes = self.bytes_from(address);
        let (words, _) = bytes[..bytes.len().min(FRAMELESS_BYTES)].as_chunks();
        words.iter().any(|word| u32::from_le_bytes(*word) & !0xff == SET_PC)
            || self.rules(address).is_some_and(|rules| rules.may_be_leaving)
    }

    fn follows_call(&self, address: u64) -> bool {
        let call = address.wrapping_sub(4);
        decode::known(self.target, self.bytes_from(call))
            .is_some_and(|one| matches!(one.control_flow(call), ControlFlow::Call(_)))
    }

    fn bytes_from(&self, address: u64) -> &[u8] {
        image::code_from(&self.image, &self.sections, address)
    }

    fn scan(&self, index: usize) -> &Scan {
        self.analyses[index].scan.get_or_init(|| {
            let function = &self.functions[index];
            let items = self.list(function);
            let epilogues = if function.is_kernel { Vec::new() } else { epilogues(&items) };
            Scan { masks: Masks::new(&items), epilogues }
        })
    }

    /// The analysis of the last of these functions. The analysis of each waits for that of the
    /// next.
    fn analysis(&self, calls: &[usize]) -> &Analysis {
        let index = calls[calls.len() - 1];
        self.analyses[index].analysis.get_or_init(|| {
            let items = self.list(&self.functions[index]);
            self.in_context(calls, |context| Analysis::new(items, context))
        })
    }

    fn in_context<T>(&self, calls: &[usize], work: impl FnOnce(&Context<'_>) -> T) -> T {
        let index = calls[calls.len() - 1];
        work(&Context {
            convention: self.convention,
            is_kernel: self.functions[index].is_kernel,
            masks: &self.scan(index).masks,
            spared_by: &|callee| self.spared_by(callee, calls),
        })
    }

    /// A caller that knows its callee may keep values in any register that the callee spares.
    fn spared_by(&self, callee: Option<u64>, calls: &[usize]) -> Registers {
        let index = callee.and_then(|entry| image::function_at(&self.functions, entry));
        match index.filter(|index| !calls.contains(index) && calls.len() < MAX_NESTED_ANALYSES) {
            Some(index) => self.analysis(&[calls, &[index]].concat()).spared,
            None => self.convention.callee_saved(),
        }
    }
}

struct FunctionValidator<'a> {
    code: &'a CodeObject,
    latest: Latest<Validation>,
}

impl FunctionValidator<'_> {
    fn validation(&mut self, address: u64) -> Option<&Validation> {
        let (code, function) = (self.code, self.code.function_at(address)?);
        let begin = || Validation::new(code.list(function), code.convention);
        Some(self.latest.get(function.range.start, begin))
    }
}

impl LocationValidator for FunctionValidator<'_> {
    fn correct(&mut self, list: List, variable: &Variable) -> List {
        match list.first().and_then(|(range, _)| self.validation(range.start)) {
            Some(validation) => validation.correct(list, variable),
            None => list,
        }
    }

    fn holds_from(&mut self, start: u64, ops: &[Op]) -> u64 {
        let registers: Vec<_> = numbering::registers(ops).filter(|one| one.is_per_lane()).collect();
        let filled =
            registers.first().and_then(|_| self.validation(start)?.filled_from(&registers));
        filled.map_or(start, |filled| filled.max(start))
    }
}

/// A function's epilogues, which run from the last write to the frame pointer in each block that
/// returns.
fn epilogues(items: &[Item]) -> Vec<Range<u64>> {
    let restores = |item: &&Item| {
        item.instruction.as_ref().is_some_and(|one| one.writes_to(Register::Scalar(FRAME_POINTER)))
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
        let Some(instruction) = decode::known(self.target, bytes) else {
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

    fn waiting_place(
        &self,
        bias: u64,
        lane: Lane,
        wave: &mut dyn WaveState,
        is_statement: &dyn Fn(u64) -> bool,
    ) -> Option<WaitingPlace> {
        let item_at = &mut |address| {
            let index = image::function_at(&self.functions, address)?;
            let items =
                self.analyses[index].items.get_or_init(|| self.list(&self.functions[index]));
            let item = items.get(items.binary_search_by_key(&address, |it| it.address).ok()?)?;
            Some((*item, self.scan(index).masks.loan(address).is_some()))
        };
        let source = waiting::Source { target: self.target, bias, item_at, is_statement };
        waiting::place(source, lane, wave)
    }

    fn call(&self, call: &Call<'_>, caller: &mut dyn Caller) -> Result<Vec<u8>> {
        let entry = caller.wave().info().entry.wrapping_sub(call.bias);
        let source = call::Source {
            target: self.target,
            clang: self.clang,
            bytes_from: &|address| self.bytes_from(address),
            kernel: self.function_at(entry).map(|kernel| self.list(kernel)).unwrap_or_default(),
            arguments_end: self.arguments(entry).last().map_or(0, |last| last.end),
        };
        call::interpret(&source, call, caller)
    }

    fn caller(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        if self.function_at(frame.address()).is_some_and(|function| function.is_kernel) {
            return Ok(None);
        }
        let rules = self.rules(frame.address());
        let stated = rules.map(|rules| cfi::caller(self, self.convention, &rules, frame, wave));
        match stated {
            Some(Ok(caller)) => Ok(Some(caller)),
            _ if self.target.can_decode() => {
                let (state, follows_call) = (self.state(frame)?, |at| self.follows_call(at));
                unwind::caller(&state, self.convention, &follows_call, frame, wave).map(Some)
            }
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

    fn arguments(&self, entry: u64) -> &[Range<u64>] {
        self.arguments.get(&entry).map_or(&[], Vec::as_slice)
    }

    /// An optimized kernel needs no frame pointer, since its frame is the first.
    fn default_frame_base(&self, entry: u64) -> Option<Vec<Op>> {
        self.function_at(entry)?
            .is_kernel
            .then(|| vec![Op::Constant(0), Op::InSpace(Space::Private)])
    }

    fn result_place(&self, function: &Function, result: DeclaredResult<'_>) -> Option<ResultPlace> {
        let decode = || if self.target.can_decode() { self.list(function) } else { Vec::new() };
        let place = result::place(result, &decode)?;
        (place != ResultPlace::Memory || self.target.can_decode()).then_some(place)
    }

    fn result_offset(&self, frame: &Frame, wave: &mut dyn WaveState) -> Result<u64> {
        let unknown = || Error::Refused("the address of the result is not known".into());
        let mut frame = Frame { is_innermost: false, ..frame.clone() };
        for _ in 0..MAX_INHERITED_RESULTS {
            let function = self.function_at(frame.address()).ok_or_else(unknown)?;
            let pointer = Register::Scalar(FRAME_POINTER);
            let pointer = (!function.is_kernel).then(|| frame.read(pointer, wave)).transpose()?;
            let address = frame.pc.wrapping_sub(frame.bias);
            match result::destination(&self.list(function), address, pointer).ok_or_else(unknown)? {
                Destination::At(offset) => return Ok(offset.into()),
                Destination::Shared => break,
                Destination::Inherited => frame = self.caller(&frame, wave)?.ok_or_else(unknown)?,
            }
        }
        Err(unknown())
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

    fn validator(&self) -> Box<dyn LocationValidator + '_> {
        Box::new(FunctionValidator { code: self, latest: Latest::default() })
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
            && let Ok(state) = self.state(frame)
            && let Some(value) = unwind::frame_pointer(&state, frame, wave)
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
        // clang 19 loses their locations only in linking files, which such a symbol betrays.
        let is_linked =
            || self.functions.iter().any(|it| image::plain_symbol(&it.symbol) != it.symbol);
        convention::clang_version(producer)
            .is_some_and(|major| major >= 20 || (major == 19 && is_linked()))
    }

    fn shared_layouts(&self, producer: &str, variables: &[SharedVariable]) -> Vec<SharedLayout> {
        let code = lds::Source {
            functions: &self.functions,
            list: &|function| self.list(function),
            has_pointers: self.has_pointers,
            clang: convention::clang_version(producer),
        };
        lds::layouts(code, &self.shared_sizes, variables)
    }
}
