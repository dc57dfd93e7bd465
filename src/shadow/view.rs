//! One lane of a stopped wave, dressed as an x86-64 thread.

use std::rc::Rc;

use gimli::X86_64;

use super::dwarf::{self, Slot};
use super::window::{self, MAX_FRAMES, MAX_VALUE, RECORD_SIZE, Window};
use super::{CodeMap, Shadow, x86};
use crate::isa::expression::{Evaluator, Location};
use crate::isa::{Error, Frame, Lane, LaneMask, Result, Space, WaveState, memory};

/// The work-items that are really at this wave's place in the source.
pub fn active_lanes(code: &CodeMap, wave: &mut dyn WaveState) -> Result<LaneMask> {
    let pc = wave.pc()?;
    match code.find(pc) {
        Some(placed) => placed.shadow.code.active_lanes(pc.wrapping_sub(placed.bias), wave),
        None => wave.exec(),
    }
}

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
    /// The frames found so far, innermost first.
    calls: Vec<Call>,
    /// False if the frames are only the wave's, because the lane's own place cannot be known.
    is_present: bool,
    /// Once there are no more frames to find, whether the last is truly the outermost.
    end: Option<Result<()>>,
    /// The innermost frame's base, which a condition reads for every variable.
    innermost_base: Option<Option<u64>>,
}

struct Call {
    frame: Frame,
    shadow: Option<Rc<Shadow>>,
}

impl Call {
    fn new(code: &CodeMap, mut frame: Frame) -> Self {
        let placed = code.find(frame.site());
        frame.bias = placed.map_or(0, |placed| placed.bias);
        Self { frame, shadow: placed.map(|placed| placed.shadow.clone()) }
    }

    fn shadow(&self) -> Result<&Shadow> {
        let unknown = || Error::Refused(format!("no code is known at {:#x}", self.frame.pc));
        self.shadow.as_deref().ok_or_else(unknown)
    }

    fn evaluator<'a>(&'a self, wave: &'a mut dyn WaveState) -> Result<Evaluator<'a>> {
        let (shadow, address) = (self.shadow()?, self.frame.address());
        let frame_base = shadow.tables.frame_base(address).filter(|_| {
            !self.frame.is_innermost
                || shadow.code.has_frame(address) && !shadow.is_in_prologue(address)
        });
        Ok(Evaluator { code: &*shadow.code, frame: &self.frame, frame_base, caller: None, wave })
    }

    /// gdb may keep the address of a value until the frame is somewhere else.
    fn slot(&self, index: usize) -> Result<&Slot> {
        let slot = self.shadow()?.tables.slots.get(index);
        let later = self.frame.later.map(|later| later.wrapping_sub(self.frame.bias));
        let has_lasted = |slot: &&Slot| {
            later.is_none_or(|later| slot.range.contains(&later))
                || slot.ops.iter().all(|op| op.register().is_none())
        };
        slot.filter(|slot| slot.range.contains(&self.frame.address()))
            .filter(has_lasted)
            .ok_or_else(|| Error::Refused("the variable is not here any more".into()))
    }
}

impl LaneView {
    pub fn new(lane: Lane) -> Self {
        Self { lane, calls: Vec::new(), is_present: false, end: None, innermost_base: None }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Where the lane itself is, if that is known.
    pub fn own_pc(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Option<u64> {
        self.own_call(code, wave, 0).ok().map(|call| call.frame.pc)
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
                let depth = self.frame_count(code, wave).saturating_sub(1);
                Some(Window::Stack { depth }.address())
            }
            X86_64::RAX | X86_64::XMM0 => self.result(code, wave, 0),
            X86_64::RDX | X86_64::XMM1 => self.result(code, wave, 2),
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
        self.frame_count(code, wave);
        self.calls.iter().skip(1).map(|call| call.frame.pc).collect()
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
            Ok((space, offset)) => Some(wave.write(space, self.lane, offset, data)),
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
            Window::Value { frame, slot } => {
                let call = self.own_call(code, wave, frame)?;
                let (slot, mut evaluator) = (call.slot(slot)?, call.evaluator(wave)?);
                let location = evaluator.locate(&slot.ops)?;
                value(&mut evaluator, &location, slot)?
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
                let call = self.own_call(code, wave, frame)?;
                let (slot, mut evaluator) = (call.slot(slot)?, call.evaluator(wave)?);
                if offset + data.len() as u64 <= slot.size {
                    let location = evaluator.locate(&slot.ops)?;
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
        let caller = self.frame_count(code, wave).checked_sub(depth).filter(|index| *index > 0);
        let caller = caller.ok_or_else(beyond)?;
        if depth == 0 {
            self.end.clone().unwrap_or(Ok(()))?;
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
            X86_64::RA => self.call(code, wave, frame).map(|call| call.frame.pc),
            x86::FRAME_BASE => self.base(code, wave, frame).ok(),
            x86::FRAME_SLOTS => {
                self.own_call(code, wave, frame).ok()?;
                Some(Window::FrameSlot { frame, slot: 0 }.address())
            }
            _ => None,
        }
    }

    fn base(&mut self, code: &CodeMap, wave: &mut dyn WaveState, frame: usize) -> Result<u64> {
        self.own_call(code, wave, frame)?.evaluator(wave)?.base()
    }

    /// 64 bits of what a function has just returned, from the 32-bit word with this index.
    fn result(&mut self, code: &CodeMap, wave: &mut dyn WaveState, first: u16) -> Option<u64> {
        let call = self.own_call(code, wave, 0).ok()?;
        let code = &call.shadow().ok()?.code;
        let mut word = |index| call.frame.read(code.result_register(index), wave).ok();
        Some(u64::from(word(first)?) | u64::from(word(first + 1)?) << 32)
    }

    /// Where gdb can find a variable whose value is known.
    fn variable_address(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        frame: usize,
        index: usize,
    ) -> Result<u64> {
        let call = self.own_call(code, wave, frame)?;
        let (slot, mut evaluator) = (call.slot(index)?, call.evaluator(wave)?);
        match evaluator.locate(&slot.ops)? {
            Location::Memory(address) => Ok(address),
            location => {
                value(&mut evaluator, &location, slot)?;
                Ok(Window::Value { frame, slot: index }.address())
            }
        }
    }

    fn frame_count(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> usize {
        self.call(code, wave, MAX_FRAMES);
        self.calls.len()
    }

    /// A frame that is known to be this lane's.
    fn own_call(
        &mut self,
        code: &CodeMap,
        wave: &mut dyn WaveState,
        index: usize,
    ) -> Result<&Call> {
        self.call(code, wave, index);
        let call = self.calls.get(index).filter(|_| self.is_present);
        call.ok_or_else(|| Error::Refused(format!("lane {} is not in this frame", self.lane)))
    }

    fn call(&mut self, code: &CodeMap, wave: &mut dyn WaveState, index: usize) -> Option<&Call> {
        while self.calls.len() <= index && self.end.is_none() {
            match self.next_frame(code, wave) {
                Ok(Some(frame)) => self.calls.push(Call::new(code, frame)),
                Ok(None) => self.end = Some(Ok(())),
                Err(error) => self.end = Some(Err(error)),
            }
        }
        self.calls.get(index)
    }

    fn next_frame(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Result<Option<Frame>> {
        if self.calls.len() == MAX_FRAMES {
            return Err(Error::Unsupported(format!("more than {MAX_FRAMES} frames")));
        }
        if let Some(call) = self.calls.last() {
            return match &call.shadow {
                Some(shadow) => shadow.code.caller(&call.frame, wave),
                None => call.frame.blind_caller(wave).map(Some),
            };
        }
        let pc = wave.pc()?;
        let own = match wave.lane_pc(self.lane).unwrap_or(None) {
            Some(own) if !wave.exec()?.contains(self.lane) => Some(own),
            own => own.and(Some(pc)),
        };
        let frame = match (code.find(own.unwrap_or(pc)), own) {
            (Some(placed), _) => placed.shadow.code.innermost(placed.bias, self.lane, wave)?,
            (None, Some(own)) => Some(Frame::innermost(own, 0, self.lane, wave.exec()?)),
            (None, None) => None,
        };
        if frame.is_some() {
            self.is_present = true;
            return Ok(frame);
        }
        let active = active_lanes(code, wave)?;
        Ok(Some(Frame::innermost(pc, 0, active.first().unwrap_or(self.lane), active)))
    }
}

/// A variable that is not in memory, with zeros for the bytes that have no place.
fn value(evaluator: &mut Evaluator<'_>, location: &Location, slot: &Slot) -> Result<Vec<u8>> {
    if slot.size > MAX_VALUE {
        return Err(Error::Unsupported("the value is too big".into()));
    }
    let mut bytes = vec![0; slot.size as usize];
    for run in &slot.known {
        evaluator.read(location, run.start, &mut bytes[run.start as usize..run.end as usize])?;
    }
    Ok(bytes)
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
