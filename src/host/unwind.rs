//! Unwinds a stopped thread by the call frame information of its process's files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult,
    LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use object::{Object, ObjectSection, ObjectSegment};

use super::arch::dwarf::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use super::elf::Elf;
use super::files::Root;
use super::maps::{self, Mapping};
use super::symbols::Site;
use super::{Host, Pid, ThreadId};
use crate::bytes::little_endian;
use crate::isa::packing::section_data;

const MAX_FRAMES: usize = 256;
const MAX_OPERATIONS: u32 = 1000;
const VDSO: &str = "[vdso]";

type Reader<'a> = EndianSlice<'a, LittleEndian>;
/// A frame's registers, by their DWARF numbers. The last is the PC.
type Registers = [Option<u64>; RETURN_ADDRESS + 1];

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The frames' places, innermost first.
    pub sites: Vec<Site>,
    /// Each frame's PC and stack pointer, as they are or will be on the return to it.
    pub returns: Vec<(u64, u64)>,
    /// Whether the stack reaches the thread's first function.
    pub is_whole: bool,
}

enum Image {
    File(Elf),
    Memory(Vec<u8>),
}

/// Fills a buffer from the process's memory, or else returns false.
type ReadMemory<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

/// Knows the files that a process had when this was made.
pub struct Unwinder {
    pid: Pid,
    root: Root,
    mappings: Vec<Mapping>,
    images: HashMap<PathBuf, Option<Image>>,
}

/// What a frame's rules come to.
struct Caller {
    registers: Registers,
    /// The caller's PC is that of an interrupted instruction, and no return address.
    was_interrupted: bool,
}

impl Unwinder {
    /// `thread` is any that is alive.
    pub fn new(host: &dyn Host, thread: ThreadId) -> Self {
        let (pid, mappings) = (thread.pid, maps::read(thread.tid));
        Self { pid, root: host.root(pid), mappings, images: HashMap::new() }
    }

    /// For a process that need not be traced.
    pub fn of(pid: Pid) -> Self {
        let root = Root::of(Path::new(&format!("/proc/{pid}")));
        Self { pid, root, mappings: maps::read(pid), images: HashMap::new() }
    }

    pub fn unwind(&mut self, host: &mut dyn Host, thread: ThreadId) -> Stack {
        let registers = registers_of(host, thread);
        self.walk(registers, &|at, buffer| host.read_exact(thread.pid, at, buffer).is_ok())
    }

    /// Unwinds from a PC, a stack pointer and a frame pointer.
    pub fn unwind_from(&mut self, place: [u64; 3], read: ReadMemory<'_>) -> Stack {
        let mut registers = Registers::default();
        for (number, value) in [RETURN_ADDRESS, STACK_POINTER, FRAME_POINTER].into_iter().zip(place)
        {
            registers[number] = Some(value);
        }
        self.walk(registers, read)
    }

    fn walk(&mut self, mut registers: Registers, read: ReadMemory<'_>) -> Stack {
        let (mut stack, mut is_exact) = (Stack::default(), true);
        while let Some(pc) = registers[RETURN_ADDRESS].filter(|_| stack.sites.len() < MAX_FRAMES) {
            let (site, caller) = self.step(pc.wrapping_sub(u64::from(!is_exact)), &registers, read);
            stack.sites.push(site);
            stack.returns.push((pc, registers[STACK_POINTER].unwrap_or(0)));
            let Some(caller) = caller.or_else(|| self.by_frame_pointer(&registers, read)) else {
                break;
            };
            stack.is_whole = caller.registers[RETURN_ADDRESS].is_none_or(|pc| pc == 0);
            // A signal handler may have a stack of its own, anywhere.
            let is_sound = caller.was_interrupted
                || caller.registers[STACK_POINTER] > registers[STACK_POINTER];
            if stack.is_whole || !is_sound {
                break;
            }
            registers = caller.registers;
            is_exact = caller.was_interrupted;
        }
        stack
    }

    fn code_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings
            .get(index)
            .filter(|mapping| mapping.is_executable && mapping.range.contains(&address))
    }

    fn step(
        &mut self,
        address: u64,
        registers: &Registers,
        read: ReadMemory<'_>,
    ) -> (Site, Option<Caller>) {
        let nowhere = (Site { address, ..Site::default() }, None);
        let Some(mapping) = self.code_at(address).cloned() else { return nowhere };
        if !self.images.contains_key(&mapping.name) {
            self.images.insert(mapping.name.clone(), self.open(&mapping, read));
        }
        let bytes = match &self.images[&mapping.name] {
            Some(Image::File(file)) => file.bytes(),
            Some(Image::Memory(bytes)) => bytes,
            None => return nowhere,
        };
        let Ok(file) = object::File::parse(bytes) else { return nowhere };
        let offset = address - mapping.range.start + mapping.offset;
        let own = file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            offset
                .checked_sub(start)
                .filter(|within| *within < size)
                .map(|within| segment.address().wrapping_add(within))
        });
        let Some(address) = own else { return nowhere };
        (
            Site { file: mapping.name, address, frame: None },
            Context { registers, read }.by_tables(&file, address),
        )
    }

    fn open(&self, mapping: &Mapping, read: ReadMemory<'_>) -> Option<Image> {
        if mapping.name != Path::new(VDSO) {
            let file = maps::open(self.pid, &self.root, &mapping.name)?;
            return Elf::map(&file).map(Image::File);
        }
        let mut bytes = vec![0; (mapping.range.end - mapping.range.start) as usize];
        read(mapping.range.start, &mut bytes).then_some(Image::Memory(bytes))
    }

    /// Finds the caller of code with no tables, as made at run time. It counts only if it leads to
    /// more code.
    fn by_frame_pointer(&self, registers: &Registers, read: ReadMemory<'_>) -> Option<Caller> {
        let (frame, mut caller) = (registers[FRAME_POINTER]?, Registers::default());
        let pc = word(read, frame.wrapping_add(8)).filter(|pc| self.code_at(*pc).is_some())?;
        caller[RETURN_ADDRESS] = Some(pc);
        caller[STACK_POINTER] = Some(frame.wrapping_add(16));
        caller[FRAME_POINTER] = word(read, frame);
        Some(Caller { registers: caller, was_interrupted: false })
    }
}

/// What a frame's rules are applied to.
struct Context<'a> {
    registers: &'a Registers,
    read: ReadMemory<'a>,
}

impl Context<'_> {
    fn by_tables(&self, file: &object::File<'_>, address: u64) -> Option<Caller> {
        let section =
            |name| file.section_by_name(name).and_then(|s| Some((s.address(), s.data().ok()?)));
        let (frames, index) = (
            section(".eh_frame").unwrap_or_default(),
            section(".eh_frame_hdr").unwrap_or_default(),
        );
        let bases = BaseAddresses::default().set_eh_frame(frames.0).set_eh_frame_hdr(index.0);
        let (frames, index) =
            (EhFrame::new(frames.1, LittleEndian), EhFrameHdr::new(index.1, LittleEndian));
        let index = index.parse(&bases, 8).ok();
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => {
                table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
            }
            None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
        };
        if let Ok(entry) = entry {
            return self.apply(&frames, &bases, &entry, address);
        }
        let data = section_data(&file.section_by_name(".debug_frame")?).ok()?;
        let frames = DebugFrame::new(&data, LittleEndian);
        let entry = frames.fde_for_address(&bases, address, DebugFrame::cie_from_offset).ok()?;
        self.apply(&frames, &bases, &entry, address)
    }

    fn apply<'d>(
        &self,
        section: &impl UnwindSection<Reader<'d>>,
        bases: &BaseAddresses,
        entry: &gimli::FrameDescriptionEntry<Reader<'d>>,
        address: u64,
    ) -> Option<Caller> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let evaluate = |expression: &UnwindExpression<usize>, start| {
            self.evaluate(expression.get(section).ok()?.evaluation(entry.cie().encoding()), start)
        };
        let value = |register: &gimli::Register| *self.registers.get(usize::from(register.0))?;
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = *self.registers;
        caller[STACK_POINTER] = Some(base);
        caller[RETURN_ADDRESS] = None;
        for (register, rule) in
            row.registers().filter(|(register, _)| usize::from(register.0) <= RETURN_ADDRESS)
        {
            caller[usize::from(register.0)] = match rule {
                RegisterRule::Undefined => None,
                RegisterRule::SameValue => value(register),
                RegisterRule::Register(other) => value(other),
                RegisterRule::Offset(offset) => {
                    Some(word(self.read, base.wrapping_add_signed(*offset))?)
                }
                RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
                RegisterRule::Expression(expression) => {
                    Some(word(self.read, evaluate(expression, Some(base))?)?)
                }
                RegisterRule::ValExpression(expression) => Some(evaluate(expression, Some(base))?),
                _ => return None,
            };
        }
        Some(Caller { registers: caller, was_interrupted: entry.is_signal_trampoline() })
    }

    fn evaluate(
        &self,
        mut machine: gimli::Evaluation<Reader<'_>>,
        start: Option<u64>,
    ) -> Option<u64> {
        machine.set_max_iterations(MAX_OPERATIONS);
        if let Some(value) = start {
            machine.set_initial_value(value);
        }
        let mut state = machine.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    machine.resume_with_memory(Value::Generic(word(self.read, address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => machine
                    .resume_with_register(Value::Generic(
                        (*self.registers.get(usize::from(register.0))?)?,
                    )),
                _ => return None,
            };
        }
        match machine.result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

fn registers_of(host: &mut dyn Host, thread: ThreadId) -> Registers {
    let specs = host.features().iter().flat_map(|feature| &feature.registers);
    let numbers: Vec<_> =
        specs.map(|spec| spec.number("dwarf").filter(|_| spec.size == 8)).collect();
    let mut registers = Registers::default();
    for (index, number) in numbers.into_iter().enumerate() {
        let mut bytes = [0; 8];
        if let Some(slot) = number.and_then(|number| registers.get_mut(number)) {
            *slot =
                host.read_register(thread, index, &mut bytes).ok().map(|()| little_endian(&bytes));
        }
    }
    registers
}

fn word(read: ReadMemory<'_>, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    read(address, &mut bytes).then(|| little_endian(&bytes))
}
