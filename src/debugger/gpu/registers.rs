//! A lane's registers: the x86-64 disguise and the ISA's own.

use super::inspector::Inspector;
use crate::debugger::Result;
use crate::debugger::description::{InWave, RegisterInfo};
use crate::isa::{Lane, Register, WaveId, WaveState, memory};
use crate::shadow::{CodeMap, LaneView, active_lanes};

/// `None` if the value cannot be known.
pub(super) fn read(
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
        InWave::Base(space) => {
            let generic = memory::generic(wave, space, 0).ok()?;
            view.shown_address(wave, generic).ok()?
        }
    };
    Some(register.bytes_of(value))
}

/// A register is whole or missing, so the words beyond those that the kernel was given are zero.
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

impl Inspector {
    /// `None` if the value cannot be known.
    pub fn read_register(
        &mut self,
        wave: WaveId,
        lane: Lane,
        register: &RegisterInfo,
    ) -> Result<Option<Vec<u8>>> {
        self.with_lane(wave, lane, |view, code, state| read(register, view, code, state))
    }

    /// Sets the registers of one of the ISA's files, from `first` on, that differ from these bytes.
    pub fn write_registers(
        &mut self,
        wave: WaveId,
        lane: Lane,
        file: fn(u16) -> Register,
        first: u16,
        bytes: &[u8],
    ) -> Result<()> {
        self.invalidate_view();
        let mut state = self.device.wave(wave)?;
        for (number, word) in (first..).zip(bytes.as_chunks().0) {
            let word = u32::from_le_bytes(*word);
            if state.register(file(number), lane).unwrap_or(0) != word {
                state.set_register(file(number), lane, word)?;
            }
        }
        Ok(())
    }
}
