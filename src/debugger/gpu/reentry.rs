//! Makes gdb see the call, when a step leaves a function and the kernel calls that function again.
//!
//! A kernel's frame is the outermost, and gdb gives all such frames one id. So it takes a step from
//! there for a call only if it ends in another function than the one in which the command began
//! (`process_event_stop_test`, in gdb 10 to 18). The wave is therefore shown for one stop in the
//! shadow's call stub, which is in `.plt`. For `next`, gdb then runs to the return address. For
//! `step`, it steps on through the stub, and that step takes the wave to the function's body.

use super::Gpu;
use super::findings::Kind;
use crate::debugger::ResumeKind;
use crate::isa::{Function, WaveId};

#[derive(Debug, Default)]
pub struct Reentry {
    /// The entries of the called functions in which the present command has stepped the wave.
    stepped_in: Vec<u64>,
    /// Whether its present step began in the kernel's own frame.
    is_from_kernel: bool,
    /// Where the wave is shown, while that is not where it is.
    pub stub: Option<u64>,
}

impl Gpu {
    /// Notes a new goal of a stopped wave, and returns what it comes to if that is in the stub.
    pub(super) fn leave_stub(&mut self, wave: WaveId, goal: &ResumeKind) -> Option<ResumeKind> {
        let listed = self.roster.get_mut(wave).filter(|listed| listed.goal.is_none())?;
        let was_in_stub = listed.reentry.stub.take().is_some();
        if !goal.is_step() {
            return None;
        }
        self.hold();
        let pc = self.pc(wave).ok()?;
        let (bias, function) = self.function_at(pc)?;
        let (entry, is_kernel) = (function.range.start.wrapping_add(bias), function.is_kernel);
        let reentry = &mut self.roster.get_mut(wave)?.reentry;
        reentry.is_from_kernel = is_kernel;
        if !is_kernel && !reentry.stepped_in.contains(&entry) {
            reentry.stepped_in.push(entry);
        }
        let placed = self.catalog.map.find(pc).filter(|_| was_in_stub)?;
        let body = placed.shadow.body(pc.wrapping_sub(placed.bias)).wrapping_add(placed.bias);
        if body == pc {
            self.add_finding(wave, Kind::Moved);
        }
        Some(ResumeKind::RangeStep(pc..body))
    }

    /// Shows a wave in the stub if need be, now that its step has ended at `pc`.
    pub(super) fn enter_stub(&mut self, wave: WaveId, pc: u64) {
        let is_reentry = self.roster.get(wave).is_some_and(|listed| {
            // A single step may be `stepi`. But in non-stop mode gdb 13 takes no other kind.
            let is_by_line = matches!(listed.goal, Some(ResumeKind::RangeStep(_)))
                || self.control.non_stop && !listed.passes_breakpoint;
            is_by_line && listed.reentry.is_from_kernel && listed.reentry.stepped_in.contains(&pc)
        });
        if is_reentry
            && !self.breakpoints.set.contains_key(&pc)
            && let Some(placed) = self.catalog.map.find(pc)
            && let Some(listed) = self.roster.get_mut(wave)
        {
            listed.reentry.stub = Some(placed.shadow.call_stub().wrapping_add(placed.bias));
        }
    }

    /// The user has seen a stop, so no step is under way in a stopped wave.
    pub(super) fn forget_steps(&mut self) {
        for listed in self.roster.iter_mut().filter(|listed| listed.goal.is_none()) {
            if listed.reentry.stub.is_none() {
                listed.reentry.stepped_in.clear();
            }
        }
    }

    /// The function at a loaded address, with the bias of its code.
    fn function_at(&self, address: u64) -> Option<(u64, &Function)> {
        let placed = self.catalog.map.find(address)?;
        Some((placed.bias, placed.shadow.function_at(address.wrapping_sub(placed.bias))?))
    }
}
