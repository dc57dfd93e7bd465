//! What a breakpoint's condition sees of a lane, and what its place in the grid alone decides.

use super::catalog::Catalog;
use super::registers;
use crate::bytes::little_endian;
use crate::debugger::agent::{Context, Expression};
use crate::debugger::{Breakpoint, Description};
use crate::host::{Host, Pid};
use crate::isa::{Lane, LaneMask, Space, WaveInfo, WaveState};
use crate::shadow::{CodeMap, LaneView, Scope, read_builtin};

/// Those of these lanes that a breakpoint may stop, for all that their coordinates say.
pub fn candidates(breakpoint: &Breakpoint, info: &WaveInfo, lanes: LaneMask) -> LaneMask {
    if breakpoint.conditions.is_empty() {
        return lanes;
    }
    let mut left = lanes;
    for lane in lanes.iter() {
        let mut place = Coordinates { info, lane, has_told_lane: false };
        let fails = |test: &Expression| test.evaluate(&mut place, &mut Vec::new()) == Some(0);
        let is_out = breakpoint.conditions.iter().all(fails);
        // Whatever the evaluation came to, it would come to the same in every other lane.
        if !place.has_told_lane {
            return if is_out { LaneMask(0) } else { lanes };
        } else if is_out {
            left = left.without(lane);
        }
    }
    left
}

/// A lane of which nothing is known but `threadIdx` and its kin.
struct Coordinates<'a> {
    info: &'a WaveInfo,
    lane: Lane,
    has_told_lane: bool,
}

impl Context for Coordinates<'_> {
    fn register(&mut self, _number: usize) -> Option<u64> {
        None
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.has_told_lane |= read_builtin(self.info, self.lane, address, buffer)? == Scope::Lane;
        Some(())
    }
}

/// One lane, as a condition sees it.
pub struct LaneContext<'a> {
    pub view: LaneView,
    pub code: &'a CodeMap,
    pub catalog: &'a Catalog,
    pub wave: &'a mut dyn WaveState,
    pub description: &'a Description,
    pub host: &'a dyn Host,
    pub pid: Pid,
}

impl Context for LaneContext<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        let register = self.description.registers.get(number)?;
        Some(little_endian(&registers::read(register, &mut self.view, self.code, self.wave)?))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        if let Some(count) = self.view.read(self.code, self.wave, address, buffer) {
            return (count.ok()? == buffer.len()).then_some(());
        }
        let storage = self.catalog.storage(address, &mut |at| {
            let mut word = [0; 8];
            self.read_global(at, &mut word).map(|()| u64::from_le_bytes(word))
        });
        self.read_global(storage.ok()?.map_or(address, |storage| storage.address), buffer)
    }
}

impl LaneContext<'_> {
    fn read_global(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.wave.read(Space::Global, self.view.lane(), address, buffer).ok().or_else(|| {
            let is_host = self.host.can_access(self.pid, address);
            is_host.then(|| self.host.read_exact(self.pid, address, buffer).ok())?
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::{Dim3, WaveId};
    use crate::shadow::window;

    /// The second wave of block 9.
    fn left_by(conditions: &[&[u8]]) -> u64 {
        let info = WaveInfo {
            grid_dim: Dim3::new(16, 1, 1),
            block_dim: Dim3::new(64, 1, 1),
            block: Dim3::new(9, 0, 0),
            index: 1,
            ..WaveInfo::unplaced(WaveId(1), 32)
        };
        let compile = |code: &&[u8]| Expression([code, &b"\x27"[..]].concat().into());
        let conditions = conditions.iter().map(compile).collect();
        candidates(&Breakpoint { conditions, ..Breakpoint::default() }, &info, info.lanes).0
    }

    fn equals(offset: u64, value: u8) -> Vec<u8> {
        [&[0x25][..], &(window::BUILTINS + offset).to_be_bytes(), &[0x19, 0x22, value, 0x13]]
            .concat()
    }

    #[test]
    fn coordinates_rule_out_only_what_they_decide() {
        let (thread, block) = (|value| equals(0, value), |value| equals(12, value));
        let (all, register) = (0xffff_ffff, &b"\x26\x00\x03"[..]);
        assert_eq!(left_by(&[]), all);
        assert_eq!(left_by(&[&block(8)]), 0);
        assert_eq!(left_by(&[&block(9)]), all);
        assert_eq!(left_by(&[&thread(37)]), 1 << 5);
        assert_eq!(left_by(&[&block(8), &thread(37), &thread(32)]), 1 << 5 | 1);
        assert_eq!(left_by(&[&thread(37), register]), all);
    }
}
