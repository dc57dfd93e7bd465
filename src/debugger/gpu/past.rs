//! What run control must remember while a device shows its past.
//!
//! There no wave can be held. So a pending stop is good only until the device moves, and the
//! stops of the present are put aside.

use super::inspector::Inspector;
use super::request::Request;
use super::wave_stops::WaveStops;
use super::waves::TrackedWaves;
use crate::debugger::{StopReason, WaveResume};
use crate::gpu::Direction;
use crate::isa::WaveId;

#[derive(Debug, Default)]
pub struct Past {
    pub direction: Direction,
    pub present_stops: WaveStops,
    /// A stop that is no wave's, and that a host thread must report.
    pub host_stop: Option<StopReason>,
    /// The device has a mark where the present command has last stepped over a breakpoint.
    pub has_mark: bool,
    /// Where the waves are that the client has not resumed, and whose registers it keeps.
    pub unresumed: Vec<(WaveId, Option<u64>)>,
}

impl Past {
    /// A step over a breakpoint takes all waves along to that one wave's next instruction, and no
    /// other may stop meanwhile. If the client then lets all run, that way is gone a second time.
    pub fn note_request(&mut self, inspector: &mut Inspector, request: &Request) {
        let is_free = |(_, resume): &(WaveId, WaveResume)| *resume == WaveResume::Continue;
        let stepped_over = request.waves.iter().find(|it| matches!(it.1, WaveResume::StepOver(_)));
        let had_mark = std::mem::replace(&mut self.has_mark, stepped_over.is_some());
        let Some(history) = inspector.device.raw_mut().history() else { return };
        if let Some((wave, _)) = stepped_over {
            history.mark(*wave);
        } else if had_mark && request.waves.iter().all(is_free) {
            history.return_to_mark();
            inspector.invalidate_view();
        }
    }

    pub fn note_unresumed(&mut self, inspector: &mut Inspector, waves: &TrackedWaves) {
        let stopped = waves.iter().filter(|it| it.is_stopped()).map(|it| it.info.id);
        self.unresumed = stopped.map(|wave| (wave, inspector.pc(wave).ok())).collect();
    }

    /// Stops tracking the waves that have moved although the client has not resumed them.
    pub fn forget_moved(&mut self, inspector: &mut Inspector, waves: &mut TrackedWaves) {
        self.unresumed.retain(|(wave, pc)| inspector.pc(*wave).ok() != *pc);
        let moved = std::mem::take(&mut self.unresumed);
        waves.retain(|tracked| moved.iter().all(|(wave, _)| *wave != tracked.info.id));
    }
}
