//! Lengthens the client's steps, up to the next place at which it might stop.
//!
//! Each step costs a round trip, and takes a slow device as long as a run of any length.

use std::ops::Range;

use super::Gpu;
use crate::debugger::ResumeKind;
use crate::isa::WaveId;

impl Gpu {
    pub(super) fn furthest(&mut self, wave: WaveId, goal: &ResumeKind) -> ResumeKind {
        if let Some(goal) = self.leave_stub(wave, goal) {
            return goal;
        }
        match goal {
            ResumeKind::RangeStep(row) => {
                self.control.row = Some((wave, row.clone())).filter(|_| !self.control.non_stop);
                self.control.skipped_call = None;
                ResumeKind::RangeStep(self.rest_of_line(row))
            }
            ResumeKind::Step => {
                self.skipped_call(wave).map_or(ResumeKind::Step, ResumeKind::RangeStep)
            }
            _ => goal.clone(),
        }
    }

    /// gdb steps a line row by row.
    fn rest_of_line(&self, row: &Range<u64>) -> Range<u64> {
        let end = self.catalog.map.find(row.start).map_or(row.end, |code| {
            code.shadow.end_of_step(row.end.wrapping_sub(code.bias)).wrapping_add(code.bias)
        });
        row.start..end
    }

    /// gdb goes over an inlined call one instruction at a time. That is the only reason, but for a
    /// breakpoint to pass, why a command that has left a range goes on with a single step.
    fn skipped_call(&mut self, wave: WaveId) -> Option<Range<u64>> {
        let (_, row) = self.control.row.clone().filter(|(stepped, _)| *stepped == wave)?;
        self.hold();
        let pc = self.pc(wave).ok()?;
        if self.roster.get(wave)?.displaced.is_some() || self.breakpoints.lifted.contains(&pc) {
            // gdb may have a new range by now, and does not tell it with this step. It has none if
            // the wave has only come back from a function that the inlined one has called.
            if !self.control.skipped_call.as_ref().is_some_and(|call| call.contains(&pc)) {
                self.control.row = None;
            }
            return None;
        }
        let code = self.catalog.map.find(pc).filter(|_| !row.contains(&pc))?;
        let [at, from] = [pc, row.start].map(|address| address.wrapping_sub(code.bias));
        let call = code.shadow.inlined_call(at, from)?;
        let call = call.start.wrapping_add(code.bias)..call.end.wrapping_add(code.bias);
        Some(self.control.skipped_call.insert(call).clone())
    }
}
