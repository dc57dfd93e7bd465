//! One lane of a stopped wave, dressed as an x86-64 thread.

use gimli::X86_64;

use super::calls::Calls;
use super::dwarf::{self, Formula};
use super::result::{self, Callees};
use super::window::{self, MAX_VALUE, RECORD_SIZE, Window};
use super::{CodeMap, small_floats, x86};
use crate::isa::expression::Location;
use crate::isa::{Error, Evaluator, Lane, Result, Space, WaveState, memory};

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
    calls: Calls,
    /// The innermost frame's base, which a condition reads for every variable.
    innermost_base: Option<Option<u64>>,
    /// An address in the function that has just returned, if one has.
    returned: Option<u64>,
}

impl LaneView {
    pub fn new(lane: Lane) -> Self {
        Self { lane, calls: Calls::new(lane), innermost_base: None, returned: None }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Where the lane itself is, if that is known.
    pub fn own_pc(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Option<u64> {
        self.calls.own(code, wave, 0).ok().map(|call| call.frame.pc)
    }

    /// Adds the lane's calls to those that the client has seen, and finds the one that has just
    /// returned. Until then the registers for results are unavailable.
    pub fn track_calls(&mut self, code: &CodeMap, wave: &mut dyn WaveState, callees: &mut Callees) {
        let calls = self.calls.all(code, wave);
        callees.note(self.lane, calls);
        self.returned = callees.returned(self.lane, calls);
    }

    /// The x86-64 register with this DWARF number, or for xmm0 and xmm1 the low half. `None`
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
            register @ (X86_64::RAX | X86_64::RDX | X86_64::XMM0 | X86_64::XMM1) => {
                self.result(code, wave, register)
            }
            x86::FRAME_BASE => {
                let known = self.innermost_base;
                let base = known.unwrap_or_else(|| self.base(code, wave, 0).ok());
                *self.innermost_base.insert(base)
            }
            register => self.frame_register(code, wave, 0, register),
        }
    }

    /// Innermost first.
    pub fn return_addresses(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Vec<u64> {
        self.calls.all(code, wave).iter().skip(1).map(|call| call.frame.pc).collect()
    }

    /// Returns how many leading bytes it read, or `None` for an ordinary global address.
    pub fn read(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        buffer: &mut [u8],
    ) -> Option<Result<usize>> {
        match memory::resolve(wave, address) {
            Ok((Space::Global, _)) | Err(_) if !window::contains(address) => None,
            Ok((Space::Global, _)) | Err(_) => Some(self.read_window(code, wave, address, buffer)),
            Ok((space, offset)) => Some(read_leading(wave, space, self.lane, offset, buffer)),
        }
    }

    /// Returns `None` for an ordinary global address.
    pub fn write(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        data: &[u8],
    ) -> Option<Result<()>> {
        match memory::resolve(wave, address) {
            Ok((Space::Global, _)) | Err(_) if !window::contains(address) => None,
            Ok((Space::Global, _)) | Err(_) => Some(self.write_window(code, wave, address, data)),
            Ok(_) if memory::is_read_only(address) => {
                Some(Err(Error::Refused("an optimized kernel's argument cannot be set".into())))
            }
            Ok((space, offset)) => Some(wave.write(space, self.lane, offset, data)),
        }
    }

    /// The memory that holds a small float, if this is the address of the `float` shown for it.
    pub fn storage(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
    ) -> Option<std::ops::Range<u64>> {
        let (Window::Value { frame, slot }, 0) = Window::find(address)? else { return None };
        let call = self.calls.own(code, wave, frame).ok()?;
        let formula = call.formula(slot).ok().filter(|formula| formula.widened.is_some())?;
        match call.evaluator(wave).ok()?.locate(&formula.ops).ok()? {
            Location::Memory(start) => Some(start..start.checked_add(formula.size)?),
            _ => None,
        }
    }

    fn read_window(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let nothing = || Error::Refused(format!("there is nothing at {address:#x}"));
        let (window, offset) = Window::find(address).ok_or_else(nothing)?;
        let word = |word: u64| word.to_le_bytes().to_vec();
        let contents = match window {
            Window::Stack { depth } => self.record(code, wave, depth, offset)?,
            Window::Builtins if !wave.info().is_placed() => {
                return Err(Error::Refused(
                    "the device has not kept this wave's place in the grid".into(),
                ));
            }
            Window::Builtins => dwarf::builtin_values(&wave.info(), self.lane),
            Window::Constant => return Err(nothing()),
            Window::SharedSlot { slot, .. } => word(shared_address(code, wave, window, slot)?),
            Window::FrameSlot { frame, slot } => {
                word(self.variable_address(code, wave, frame, slot).unwrap_or_else(|error| {
                    log::debug!("a variable in frame {frame} is unavailable: {error}");
                    0
                }))
            }
            Window::Result { index } => {
                result::contents(index, self.calls.own(code, wave, 0)?, wave)?
            }
            Window::Value { frame, slot } => {
                let call = self.calls.own(code, wave, frame)?;
                let (formula, mut evaluator) = (call.formula(slot)?, call.evaluator(wave)?);
                let location = evaluator.locate(&formula.ops)?;
                if formula.widened.is_some() {
                    small_floats::check_whole(offset, buffer.len())?;
                }
                value(&mut evaluator, &location, formula)?
            }
        };
        let rest = contents.get(offset as usize..).filter(|rest| !rest.is_empty());
        let rest = rest.ok_or_else(nothing)?;
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    fn write_window(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        address: u64,
        data: &[u8],
    ) -> Result<()> {
        let refusal = match Window::find(address) {
            Some((Window::Value { frame, slot }, offset)) => {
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
            Some((Window::Builtins, _)) => "a work-item's coordinates cannot be changed",
            _ => "gdb cannot call functions in a wave or change its stack",
        };
        Err(Error::Refused(refusal.into()))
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
        self.calls.own(code, wave, frame)?.evaluator(wave)?.base()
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
        result::register(register, shadow.tables.result_index(function.range.start)?, caller, wave)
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
        match evaluator.locate(&formula.ops)? {
            Location::Memory(address) if formula.widened.is_none() => Ok(address),
            location => {
                value(&mut evaluator, &location, formula)?;
                Ok(Window::Value { frame, slot: index }.address())
            }
        }
    }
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
            placed.shadow.tables.shared.get(&(entry.wrapping_sub(placed.bias), slot))
        })
        .ok_or_else(|| Error::Refused("the variable has no known place in this kernel".into()))?;
    memory::generic(wave, Space::Shared, *offset)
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
