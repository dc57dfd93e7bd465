//! One lane of a stopped wave, dressed as an x86-64 thread.

use gimli::X86_64;

use super::address_map::{Content, MAX_VALUE};
use super::calls::Calls;
use super::dwarf::{self, Formula};
use super::naming::{Naming, content_at, memory_at};
use super::result::{self, Callees};
use super::window::{self, RECORD_SIZE, Window};
use super::{CodeMap, small_floats, x86};

use crate::isa::expression::Location;
use crate::isa::{Error, Evaluator, FastSet, Lane, Result, Space, WaveState, memory};

const ABSENT: &str = "the lane is not in this frame";
const READ_ONLY: &str = "an optimized kernel's argument cannot be set";

/// A register of a wave that has ended, given the loaded address of a tombstone.
pub fn ended_register(tombstone: u64, number: u16) -> Option<u64> {
    match gimli::Register(number) {
        X86_64::RA => Some(tombstone),
        X86_64::RSP => Some(Window::Stack { depth: 0 }.address()),
        _ => None,
    }
}

/// Everything is found on demand and then kept, so a view must be dropped when its wave resumes
/// or anything is written.
pub struct LaneView {
    lane: Lane,
    naming: Naming,
    calls: Calls,
    /// The innermost frame's base, which a condition reads for every variable.
    innermost_base: Option<Option<u64>>,
    /// An address in the function that has just returned, if one has.
    returned: Option<u64>,
    /// The generic addresses at which the variables of all frames have pointers.
    pointers: Option<FastSet<u64>>,
}

impl LaneView {
    pub fn new(lane: Lane, naming: Naming) -> Self {
        Self {
            lane,
            naming,
            calls: Calls::new(lane),
            innermost_base: None,
            returned: None,
            pointers: None,
        }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Where the lane itself is, if that is known.
    pub fn own_pc(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Option<u64> {
        self.calls.own(code, wave, 0).ok().map(|call| call.frame.pc)
    }

    /// An address within the instruction that one of the lane's own frames is at.
    pub fn site(&mut self, code: &CodeMap, wave: &mut dyn WaveState, frame: usize) -> Option<u64> {
        self.calls.own(code, wave, frame).ok().map(|call| call.frame.site())
    }

    /// As [`Self::register`], in any frame.
    pub fn register_in(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        frame: usize,
        number: u16,
    ) -> Option<u64> {
        match frame {
            0 => self.register(code, wave, number),
            _ => self.frame_register(code, wave, frame, gimli::Register(number)),
        }
    }

    /// Adds the lane's calls to those that the client has seen, and finds the one that has just
    /// returned. Until then the registers for results are unavailable.
    pub fn track_calls(&mut self, code: &CodeMap, wave: &mut dyn WaveState, callees: &mut Callees) {
        let calls = self.calls.all(code, wave);
        callees.note(self.lane, calls);
        self.returned = callees.returned(self.lane, calls);
    }

    /// The x86-64 register with this DWARF number, or for an SSE register the low half. `None`
    /// means that it is unavailable.
    pub fn register(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        number: u16,
    ) -> Option<u64> {
        match gimli::Register(number) {
            x86::LANE => Some(self.lane.0.into()),
            X86_64::RSP => {
                let depth = self.calls.all(code, wave).len().saturating_sub(1);
                Some(Window::Stack { depth }.address())
            }
            register if x86::FLOAT_ARGUMENTS.contains(&register) => {
                let is_result = x86::RESULTS.contains(&register);
                is_result.then(|| self.result(code, wave, register)).flatten().or(Some(0))
            }
            register if x86::RESULTS.contains(&register) => self.result(code, wave, register),
            x86::FRAME_BASE => {
                let known = self.innermost_base;
                let base = known.unwrap_or_else(|| self.base(code, wave, 0).ok());
                *self.innermost_base.insert(base)
            }
            register => self.frame_register(code, wave, 0, register),
        }
    }

    /// A frame's register that leads to unreadable variables, for a lane that is not in the frame.
    pub fn absent_register(&self, wave: &dyn WaveState, number: u16) -> Option<u64> {
        match gimli::Register(number) {
            x86::FRAME_BASE => self.naming.content(wave, self.lane, Content::Absent).ok(),
            x86::FRAME_SLOTS => Some(Window::FrameSlot { frame: 0, slot: 0 }.address()),
            _ => None,
        }
    }

    /// Innermost first.
    pub fn return_addresses(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Vec<u64> {
        self.calls.all(code, wave).iter().skip(1).map(|call| call.frame.pc).collect()
    }

    /// The address to show for a generic one of this lane's.
    pub fn shown_address(&self, wave: &mut dyn WaveState, generic: u64) -> Result<u64> {
        self.naming.memory(wave, self.lane, generic)
    }

    /// Reads at an address that names no lane. Returns how many leading bytes it read, or `None`
    /// for an ordinary global address.
    pub fn read(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        buffer: &mut [u8],
    ) -> Option<Result<usize>> {
        match content_at(wave, address) {
            Some((content, offset)) => Some(self.read_content(code, wave, content, offset, buffer)),
            None => {
                window::contains(address).then(|| self.read_window(code, wave, address, buffer))
            }
        }
    }

    /// Returns how many leading bytes it read.
    pub fn read_content(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        content: Content,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let bytes = match content {
            Content::Memory(Space::Private) if matches!(self.naming, Naming::Lasting(_)) => {
                let count = read_leading(wave, Space::Private, self.lane, offset, buffer)?;
                self.show_stored_pointers(code, wave, offset, &mut buffer[..count])?;
                return Ok(count);
            }
            Content::Memory(space) => return read_leading(wave, space, self.lane, offset, buffer),
            Content::Arguments => {
                return read_leading(wave, Space::Constant, self.lane, offset, buffer);
            }
            Content::Absent => return Err(Error::Refused(ABSENT.into())),
            Content::Builtins if !wave.info().is_placed() => {
                return Err(Error::Refused(
                    "the device has not kept this wave's place in the grid".into(),
                ));
            }
            Content::Builtins => dwarf::builtin_values(&wave.info(), self.lane),
            Content::Result { index } => {
                result::contents(index, self.calls.own(code, wave, 0)?, wave)?
            }
            Content::Float { format, address } => {
                small_floats::check_whole(offset, buffer.len())?;
                let (space, start) = memory::resolve(wave, address)?;
                let mut stored = vec![0; format.size().into()];
                wave.read(space, self.lane, start, &mut stored)?;
                format.widen(&stored)
            }
            Content::Value { frame, slot } => {
                let call = self.calls.own(code, wave, frame)?;
                let (formula, mut evaluator) = (call.formula(slot)?, call.evaluator(wave)?);
                let location = evaluator.locate(&formula.ops)?;
                if formula.widened.is_some() {
                    small_floats::check_whole(offset, buffer.len())?;
                }
                let mut bytes = value(&mut evaluator, &location, formula)?;
                for start in formula.pointers.clone().iter().flat_map(|all| all.iter()) {
                    if let Some(word) =
                        bytes.get_mut(*start as usize..).and_then(|it| it.first_chunk_mut())
                    {
                        *word = self.shown_address(wave, u64::from_le_bytes(*word))?.to_le_bytes();
                    }
                }
                bytes
            }
        };
        copy_from(&bytes, offset, buffer)
    }

    pub fn write_content(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        content: Content,
        offset: u64,
        data: &[u8],
    ) -> Result<()> {
        let refusal = match content {
            Content::Memory(space) => return wave.write(space, self.lane, offset, data),

            Content::Float { address, .. } if memory::is_read_only(address) => READ_ONLY,
            Content::Float { format, address } => {
                let (space, start) = memory::resolve(wave, address)?;
                return wave.write(space, self.lane, start, &format.narrow(offset, data)?);
            }
            Content::Value { frame, slot } => {
                let call = self.calls.own(code, wave, frame)?;
                let (formula, mut evaluator) = (call.formula(slot)?, call.evaluator(wave)?);
                if let Some(format) = formula.widened {
                    let location = evaluator.locate(&formula.ops)?;
                    return evaluator.write(&location, 0, &format.narrow(offset, data)?);
                }
                if offset + data.len() as u64 <= formula.size {
                    let location = evaluator.locate(&formula.ops)?;
                    return evaluator.write(&location, offset, data);
                }
                "the write runs past the end of a variable that is not in memory"
            }
            Content::Absent => ABSENT,
            Content::Arguments => READ_ONLY,
            Content::Builtins => "a work-item's coordinates cannot be changed",
            Content::Result { .. } => "this copy of a function's result cannot be changed",
        };
        Err(Error::Refused(refusal.into()))
    }

    /// Gives the pointers among some bytes of private memory the form that other addresses are shown
    /// in, so that they can be compared with those. Only variables' types tell what is a pointer.
    fn show_stored_pointers(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        let first = offset.next_multiple_of(8);
        let (words, _) =
            bytes.get_mut((first - offset) as usize..).unwrap_or_default().as_chunks_mut();
        for (word, offset) in words.iter_mut().zip((first..).step_by(8)) {
            let generic = u64::from_le_bytes(*word);
            if memory_at(wave, generic).is_none() {
                continue;
            }
            let place = memory::generic(wave, Space::Private, offset)?;
            if self
                .pointers
                .get_or_insert_with(|| self.calls.pointer_places(code, wave))
                .contains(&place)
            {
                *word = self.shown_address(wave, generic)?.to_le_bytes();
            }
        }
        Ok(())
    }

    /// Reads in a window that leads to variables. Returns how many leading bytes it read.
    pub fn read_window(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let (window, offset) = Window::find(address).ok_or_else(nothing_there)?;
        let target = match window {
            Window::Stack { depth } => {
                return copy_from(&self.record(code, wave, depth, offset)?, offset, buffer);
            }
            Window::BuiltinsSlot => self.naming.content(wave, self.lane, Content::Builtins)?,
            Window::SharedSlot { slot, .. } => {
                let generic = shared_address(code, wave, window, slot)?;
                self.shown_address(wave, generic)?
            }
            Window::FrameSlot { frame, slot } => {
                self.variable_address(code, wave, frame, slot).unwrap_or_else(|error| {
                    log::debug!("a variable in frame {frame} is unavailable: {error}");
                    0
                })
            }
        };
        copy_from(&target.to_le_bytes(), offset, buffer)
    }

    /// The stack record of the frame at this depth. Only the word at `offset` and those after it
    /// are filled in.
    fn record(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        depth: usize,
        offset: u64,
    ) -> Result<Vec<u8>> {
        let beyond = || Error::Refused("the stack does not reach so far".into());
        let caller = self.calls.all(code, wave).len().checked_sub(depth).filter(|index| *index > 0);
        let caller = caller.ok_or_else(beyond)?;
        if depth == 0 {
            self.calls.end()?;
        }
        let mut record = vec![0; RECORD_SIZE as usize];
        let words = record.chunks_mut(8).zip(x86::RECORD).skip(offset as usize / 8);
        for (word, register) in words {
            let value = self.frame_register(code, wave, caller, register);
            word.copy_from_slice(&value.unwrap_or(0).to_le_bytes());
        }
        Ok(record)
    }

    /// One of the registers that each frame has its own value of.
    fn frame_register(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        frame: usize,
        register: gimli::Register,
    ) -> Option<u64> {
        match register {
            X86_64::RA => self.calls.get(code, wave, frame).map(|call| call.frame.pc),
            x86::FRAME_BASE => self.base(code, wave, frame).ok(),

            x86::FRAME_SLOTS => {
                self.calls.own(code, wave, frame).ok()?;
                Some(Window::FrameSlot { frame, slot: 0 }.address())
            }
            _ => None,
        }
    }

    fn base(&mut self, code: &CodeMap, wave: &mut dyn WaveState, frame: usize) -> Result<u64> {
        let generic = self.calls.own(code, wave, frame)?.evaluator(wave)?.base()?;
        self.naming.local(wave, self.lane, generic)
    }

    /// One of the registers that hold what a function has just returned.
    fn result(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        register: gimli::Register,
    ) -> Option<u64> {
        let callee = self.returned?;
        let caller = self.calls.own(code, wave, 0).ok()?;
        let shadow = caller.shadow().ok()?;
        let function = shadow.function_at(callee.wrapping_sub(caller.frame.bias))?;
        let index = shadow.tables.result_index(function.range.start)?;
        result::register(register, index, caller, wave, &self.naming)
    }

    /// Where gdb can find a variable whose value is known.
    fn variable_address(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        frame: usize,
        index: usize,
    ) -> Result<u64> {
        let call = self.calls.own(code, wave, frame)?;
        let (formula, mut evaluator) = (call.formula(index)?, call.evaluator(wave)?);
        let location = evaluator.locate(&formula.ops)?;
        if let (Location::Memory(address), None) = (&location, formula.widened) {
            return self.naming.local(wave, self.lane, *address);
        }
        value(&mut evaluator, &location, formula)?;
        let content = match (location, formula.widened, &self.naming) {
            (Location::Memory(address), Some(format), Naming::Lasting(_)) => {
                Content::Float { format, address }
            }
            _ => Content::Value { frame, slot: index },
        };
        self.naming.content(wave, self.lane, content)
    }
}

fn nothing_there() -> Error {
    Error::Refused("there is nothing at this address".into())
}

/// Fills the buffer from this offset on, as far as the bytes go, and returns how far that is.
fn copy_from(bytes: &[u8], offset: u64, buffer: &mut [u8]) -> Result<usize> {
    let rest = bytes.get(offset as usize..).filter(|rest| !rest.is_empty());
    let rest = rest.ok_or_else(nothing_there)?;
    let count = rest.len().min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    Ok(count)
}

/// A variable that is not in memory, with zeros for the bytes that have no place.
fn value(evaluator: &mut Evaluator<'_>, location: &Location, formula: &Formula) -> Result<Vec<u8>> {
    if formula.size > MAX_VALUE {
        return Err(Error::Unsupported("the value is too big".into()));
    }
    let mut bytes = vec![0; formula.size as usize];
    for run in &formula.known {
        evaluator.read(location, run.start, &mut bytes[run.start as usize..run.end as usize])?;
    }
    Ok(formula.widened.map(|format| format.widen(&bytes)).unwrap_or(bytes))
}

fn shared_address(
    code: &CodeMap,
    wave: &mut dyn WaveState,
    window: Window,
    slot: usize,
) -> Result<u64> {
    let entry = wave.info().entry;
    let offset = code
        .find(entry)
        .filter(|placed| Window::shared_slot(placed.shadow.stamp, slot) == window)
        .and_then(|placed| {
            let known = if slot == dwarf::END_SLOT { dwarf::DYNAMIC_SLOT } else { slot };
            placed.shadow.tables.shared.get(&(entry.wrapping_sub(placed.bias), known))
        })
        .ok_or_else(|| Error::Refused("the variable has no known place in this kernel".into()))?;
    let end = (slot == dwarf::END_SLOT).then(|| wave.shared_size()).flatten();
    memory::generic(wave, Space::Shared, end.unwrap_or(0).max(*offset))
}

/// gdb reads ahead, for instance in strings, so a read that runs off the end gives what there is.
fn read_leading(
    wave: &mut dyn WaveState,
    space: Space,
    lane: Lane,
    offset: u64,
    buffer: &mut [u8],
) -> Result<usize> {
    let mut count = buffer.len();
    loop {
        match wave.read(space, lane, offset, &mut buffer[..count]) {
            Ok(()) => return Ok(count),
            Err(error) if count <= 1 => return Err(error),
            Err(_) => count /= 2,
        }
    }
}
