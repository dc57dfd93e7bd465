//! Tests a breakpoint on the lanes of a wave, first by their place in the grid alone.

use super::filter::Filter;
use super::inspector::Inspector;
use super::lane_context::{Coordinates, with_context};
use crate::debugger::agent::Expression;
use crate::debugger::{Breakpoint, Result};
use crate::host::Host;
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};
use crate::shadow::address_map;

/// The lanes that a breakpoint may stop, for all that their coordinates say.
pub fn candidates(breakpoint: &Breakpoint, info: &WaveInfo, lanes: LaneMask) -> LaneMask {
    if breakpoint.conditions.is_empty() {
        return lanes;
    }
    Coordinates::sift(info, lanes, |place| {
        breakpoint.conditions.iter().all(|test| test.evaluate(place, &mut Vec::new()) == Some(0))
    })
}

/// What the lanes of a wave are tested against.
pub struct Test<'a> {
    pub breakpoint: &'a Breakpoint,
    pub filter: Option<&'a Filter>,
    /// The lanes that the client must see, whatever the filter says.
    pub unfiltered: LaneMask,
}

/// Tests these lanes in turn, beginning with `first`. Returns the first that the breakpoint stops,
/// and those that are still to be tested.
pub fn find_lane(
    inspector: &mut Inspector,
    host: &dyn Host,
    wave: WaveId,
    Test { breakpoint, filter, unfiltered }: Test<'_>,
    mut lanes: LaneMask,
    first: Option<Lane>,
) -> Result<Option<(Lane, LaneMask)>> {
    let filter = filter.and_then(|it| it.compiled_for(breakpoint, inspector.code.map()));
    with_context(inspector, host, wave, |context| {
        let info = context.info();
        let mut open = candidates(breakpoint, &info, lanes);
        if let Some(filter) = &filter {
            open.0 &= filter.candidates(&info, open).0 | unfiltered.0;
        }
        // A lane is tested with the hardware's addresses, which never equal a made-up one.
        let names_region = |test: &Expression| test.constants().any(address_map::is_issued);
        let is_for_client = breakpoint.conditions.iter().any(names_region);
        while let Some(lane) = first.filter(|lane| lanes.contains(*lane)).or(lanes.first()) {
            lanes = lanes.without(lane);
            if open.contains(lane)
                && (is_for_client || breakpoint.hit(context.enter_lane(lane)))
                && (is_for_client
                    || unfiltered.contains(lane)
                    || filter.as_ref().is_none_or(|filter| filter.stops(context)))
            {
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
        let context = context.enter_lane(lane);
        let holds = |test: &&Expression| test.evaluate(context, &mut Vec::new()) != Some(0);
        breakpoint.conditions.iter().filter(holds).cloned().collect()
    })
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
