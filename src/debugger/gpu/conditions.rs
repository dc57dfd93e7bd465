//! Tests a breakpoint on the lanes of a wave, first by their place in the grid alone.

use super::code::CodeObjects;
use super::inspector::Inspector;
use super::registers;
use super::router::{self, Location, Viewpoint};
use crate::bytes::little_endian;
use crate::debugger::agent::{Context, Expression};
use crate::debugger::{Breakpoint, Description, Result};
use crate::host::{Host, Pid};
use crate::isa::{Lane, LaneMask, Space, WaveId, WaveInfo, WaveState};
use crate::shadow::address_map::{self, AddressMap, Content};
use crate::shadow::{self, LaneView, Naming, Scope, read_builtin};

/// The lanes that a breakpoint may stop, for all that their coordinates say.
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

/// Tests these lanes in turn, beginning with `first`. Returns the first that the breakpoint stops,
/// and those that are still to be tested.
pub fn find_lane(
    inspector: &mut Inspector,
    host: &dyn Host,
    wave: WaveId,
    breakpoint: &Breakpoint,
    mut lanes: LaneMask,
    first: Option<Lane>,
) -> Result<Option<(Lane, LaneMask)>> {
    with_context(inspector, host, wave, |context| {
        let open = candidates(breakpoint, &context.lane.wave.info(), lanes);
        // A lane is tested with the hardware's addresses, which never equal a made-up one.
        let names_region = |test: &Expression| test.constants().any(address_map::is_issued);
        let is_for_client = breakpoint.conditions.iter().any(names_region);
        while let Some(lane) = first.filter(|lane| lanes.contains(*lane)).or(lanes.first()) {
            lanes = lanes.without(lane);
            if open.contains(lane) && (is_for_client || breakpoint.hit(context.in_lane(lane))) {
                return Some((lane, lanes));
            }
        }
        None
    })
}

/// The conditions of a breakpoint that hold in one lane, or cannot be tested there.
pub fn holding_in(
    inspector: &mut Inspector,
    host: &dyn Host,
    (wave, lane): (WaveId, Lane),
    breakpoint: &Breakpoint,
) -> Result<Vec<Expression>> {
    with_context(inspector, host, wave, |context| {
        let context = context.in_lane(lane);
        let holds = |test: &&Expression| test.evaluate(context, &mut Vec::new()) != Some(0);
        breakpoint.conditions.iter().filter(holds).cloned().collect()
    })
}

fn with_context<T>(
    inspector: &mut Inspector,
    host: &dyn Host,
    wave: WaveId,
    work: impl FnOnce(&mut LaneContext<'_>) -> T,
) -> Result<T> {
    let mut state = inspector.device.wave(wave)?;
    let view = LaneView::new(Lane(0), Naming::Relative);
    Ok(work(&mut LaneContext {
        code: &inspector.code,
        addresses: &inspector.addresses.borrow(),
        description: &inspector.description,
        lane: LaneViewpoint { view, wave: state.as_mut(), host, pid: inspector.pid },
    }))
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
struct LaneContext<'a> {
    code: &'a CodeObjects,
    addresses: &'a AddressMap,
    description: &'a Description,
    lane: LaneViewpoint<'a>,
}

impl LaneContext<'_> {
    fn in_lane(&mut self, lane: Lane) -> &mut Self {
        self.lane.view = LaneView::new(lane, Naming::Relative);
        self
    }
}

impl Context for LaneContext<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        let (register, lane) = (self.description.registers.get(number)?, &mut self.lane);
        Some(little_endian(&registers::read(register, &mut lane.view, self.code.map(), lane.wave)?))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let (code, lane) = (self.code.map(), &mut self.lane);
        let count = match router::locate(self.code, self.addresses, lane, address).ok()? {
            Location::Relative(content, offset) => {
                lane.view.read_content(code, lane.wave, content, offset, buffer)
            }
            Location::Window => lane.view.read_window(code, lane.wave, address, buffer),
            Location::Global { address, .. } => return lane.read_global(address, buffer),
            // The client tests a condition itself if it cannot be tested here.
            Location::Region(..)
            | Location::Expired
            | Location::Code
            | Location::Placeholder(_) => {
                return None;
            }
        };
        (count.ok()? == buffer.len()).then_some(())
    }
}

struct LaneViewpoint<'a> {
    view: LaneView,
    wave: &'a mut dyn WaveState,
    host: &'a dyn Host,
    pid: Pid,
}

impl LaneViewpoint<'_> {
    fn read_global(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.wave.read(Space::Global, self.view.lane(), address, buffer).ok().or_else(|| {
            let is_host = self.host.can_access(self.pid, address);
            is_host.then(|| self.host.read_exact(self.pid, address, buffer).ok())?
        })
    }
}

impl Viewpoint for LaneViewpoint<'_> {
    fn content_at(&mut self, address: u64) -> Option<(Content, u64)> {
        shadow::content_at(self.wave, address)
    }

    fn read_pointer(&mut self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read_global(address, &mut word).map(|()| u64::from_le_bytes(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::Dim3;
    use crate::shadow::window::Window;

    /// The lanes that may stop in the second wave of block 9.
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

    /// Compares the word at this offset among the built-in variables.
    fn equals(offset: u8, value: u8) -> Vec<u8> {
        let slot = Window::BuiltinsSlot.address().to_be_bytes();
        [&[0x25][..], &slot, &[0x1a, 0x22, offset, 0x02, 0x19, 0x22, value, 0x13]].concat()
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
