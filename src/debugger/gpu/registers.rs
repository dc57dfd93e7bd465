//! A wave's registers: the x86-64 disguise, the lane in focus and the ISA's own.

use super::Gpu;
use super::roster::{Life, Listed};
use crate::bytes::little_endian;
use crate::debugger::description::{InWave, RegisterInfo};
use crate::debugger::{Result, refuse};
use crate::host::ThreadId;
use crate::isa::{Lane, Register, Space, WaveId, WaveState};
use crate::shadow::{self, CodeMap, LaneView, active_lanes, window};

/// The DWARF number of `rip`.
pub const PC: u16 = 16;
/// That of `r15`, which stands in for `$lane` in a gdb without XML.
const LANE: u16 = 15;
/// Those of `rax` and `rsp`.
const FIRST_RESULT: u16 = 0;
const STACK_POINTER: u16 = 7;

/// In non-stop mode gdb passes a breakpoint by copying the instruction elsewhere and stepping it
/// there. The wave steps in place, and its PC is shown as gdb expects to find it.
#[derive(Clone, Copy, Debug)]
pub struct Displaced {
    offset: u64,
    /// gdb takes the PC after a jump as it is, and moves any other back.
    pub is_jump: bool,
}

/// `None` if the value cannot be known.
pub fn read(
    register: &RegisterInfo,
    view: &mut LaneView,
    code: &CodeMap,
    wave: &mut dyn WaveState,
) -> Option<Vec<u8>> {
    let value = match register.in_wave {
        InWave::Nothing => return None,
        InWave::Words(file, first) => return words(file, first, register.size, view.lane(), wave),
        InWave::Disguise(number) => view.register(code, wave, number)?,
        InWave::Lane => view.lane().0.into(),
        InWave::ActiveLanes => active_lanes(code, wave).ok()?.0,
        InWave::Base(Space::Global) => 0,
        InWave::Base(Space::Shared) => wave.apertures().ok()?.shared.start,
        InWave::Base(Space::Private) => wave.apertures().ok()?.private.start,
        InWave::Base(Space::Constant) => window::CONSTANT,
    };
    Some(sized(value, register))
}

fn sized(value: u64, register: &RegisterInfo) -> Vec<u8> {
    let mut bytes = value.to_le_bytes().to_vec();
    bytes.resize(register.size, 0);
    bytes
}

/// gdb has no way to hear that part of a register is missing, so the words beyond those that the
/// kernel was given are zero.
fn words(
    file: fn(u16) -> Register,
    first: u16,
    size: usize,
    lane: Lane,
    wave: &mut dyn WaveState,
) -> Option<Vec<u8>> {
    let values =
        (first..).take(size / 4).map_while(|number| wave.register(file(number), lane).ok());
    let mut bytes: Vec<_> = values.flat_map(u32::to_le_bytes).collect();
    let is_known = !bytes.is_empty();
    bytes.resize(size, 0);
    is_known.then_some(bytes)
}

impl Gpu {
    fn stopped(&mut self, thread: ThreadId) -> Result<&mut Listed> {
        let listed = self.roster.find(thread)?;
        if listed.goal.is_some() {
            return refuse("the wave is running");
        }
        Ok(listed)
    }

    pub fn read_register(
        &mut self,
        thread: ThreadId,
        register: &RegisterInfo,
    ) -> Result<Option<Vec<u8>>> {
        let listed = self.stopped(thread)?;
        let Listed { info, life, displaced, .. } = *listed;
        let lane = listed.lane_of(thread);
        if let (InWave::Disguise(PC), Some(stub)) = (register.in_wave, listed.reentry.stub) {
            return Ok(Some(sized(stub, register)));
        }
        if let (InWave::Disguise(PC), Some(displaced)) = (register.in_wave, displaced) {
            self.hold();
            return Ok(Some(sized(self.pc(info.id)?.wrapping_add(displaced.offset), register)));
        }
        if life == Life::Alive {
            if matches!(register.in_wave, InWave::Disguise(FIRST_RESULT | STACK_POINTER)) {
                self.track_calls(info.id, lane)?;
            }
            return self.look(info.id, lane, |view, code, wave| read(register, view, code, wave));
        }
        let InWave::Disguise(number) = register.in_wave else { return Ok(None) };
        let value = shadow::ended_register(self.catalog.tombstone(info.entry), number);
        Ok(value.map(|value| sized(value, register)))
    }

    fn track_calls(&mut self, wave: WaveId, lane: Lane) -> Result<()> {
        let Some(listed) = self.roster.get_mut(wave) else { return Ok(()) };
        let mut callees = std::mem::take(&mut listed.callees);
        let result =
            self.look(wave, lane, |view, code, state| view.track_calls(code, state, &mut callees));
        if let Some(listed) = self.roster.get_mut(wave) {
            listed.callees = callees;
        }
        result
    }

    pub fn write_register(
        &mut self,
        thread: ThreadId,
        register: &RegisterInfo,
        value: &[u8],
    ) -> Result<()> {
        self.hold();
        self.view = None;
        let non_stop = self.control.non_stop;
        let listed = self.stopped(thread)?;
        let (info, lane) = (listed.info, listed.lane_of(thread));
        let number = little_endian(value);
        match register.in_wave {
            InWave::Lane | InWave::Disguise(LANE) => {
                let lane = u8::try_from(number).ok().map(Lane).filter(|l| info.lanes.contains(*l));
                let Some(lane) = lane else {
                    let count = info.lanes.iter().count();
                    return refuse(format!("this wave has lanes 0 to {}", count.saturating_sub(1)));
                };
                listed.set_lane(thread, lane);
                Ok(())
            }
            InWave::Words(file, first) => self.write_words(info.id, lane, file, first, value),
            InWave::Disguise(PC) if non_stop => self.displace(info.id, number),
            // With each write of the PC gdb sets `orig_rax` to -1.
            InWave::Nothing if non_stop && number == u64::MAX => Ok(()),
            InWave::Disguise(_) | InWave::Nothing => refuse(
                "a wave's x86 registers are made up, so it cannot jump, return early or call a function",
            ),
            InWave::ActiveLanes | InWave::Base(_) => refuse("this register is read-only"),
        }
    }

    fn write_words(
        &mut self,
        wave: WaveId,
        lane: Lane,
        file: fn(u16) -> Register,
        first: u16,
        value: &[u8],
    ) -> Result<()> {
        let mut wave = self.device.wave(wave)?;
        for (number, word) in (first..).zip(value.as_chunks().0) {
            let word = u32::from_le_bytes(*word);
            if wave.register(file(number), lane).unwrap_or(0) != word {
                wave.set_register(file(number), lane, word)?;
            }
        }
        Ok(())
    }

    fn displace(&mut self, wave: WaveId, to: u64) -> Result<()> {
        let pc = self.pc(wave)?;
        if to != pc && (self.owns_code(to) || !self.breakpoints.set.contains_key(&pc)) {
            return refuse("a wave cannot jump");
        }
        let placed = self.catalog.map.find(pc);
        let is_jump = placed.is_some_and(|p| p.shadow.looks_like_jump(pc.wrapping_sub(p.bias)));
        if let Some(listed) = self.roster.get_mut(wave) {
            listed.displaced =
                (to != pc).then_some(Displaced { offset: to.wrapping_sub(pc), is_jump });
        }
        Ok(())
    }
}
