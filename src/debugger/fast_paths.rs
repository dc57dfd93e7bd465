//! Spares host threads the stops that the client would never hear of, or keeps them short.

use std::time::{Duration, Instant};

use super::{Debugger, ResumeKind};
use crate::host::{Event, Pid, ThreadId, arch};

/// A thread that has stayed in its range for this many steps is probably in a loop.
const STEPS_BEFORE_STRIDE: u32 = 32;
/// Of a longer range, only this much is looked at.
const LONGEST_STRIDE: u64 = 1 << 16;
/// Being woken takes longer than a step, so the server stays awake this long for the next event.
const PATIENCE: Duration = Duration::from_micros(50);

impl Debugger {
    /// Lets a thread that lingers in its range run freely there. Says whether it now does.
    pub(super) fn run_in_range(&mut self, id: ThreadId) -> bool {
        let Some(thread) = self.thread_mut(id) else { return false };
        let Some(ResumeKind::RangeStep(range)) = thread.goal.clone() else { return false };
        thread.steps = (thread.steps + 1) % STEPS_BEFORE_STRIDE;
        if thread.steps != 0 || self.has_page_watches(id.pid) {
            return false;
        }
        let mut code = vec![0; range.end.saturating_sub(range.start).min(LONGEST_STRIDE) as usize];
        let Some(code) = self.code(id.pid, range.start, &mut code) else { return false };
        let runs = self.host.run_in_range(id, range.start, code);
        self.thread_mut(id).into_iter().for_each(|thread| thread.running = runs);
        runs
    }

    /// Takes a thread past the instruction under a trap without running it, if that can be done.
    pub(super) fn emulate_instruction(&mut self, id: ThreadId, pc: u64) -> bool {
        let mut code = [0; arch::MAX_INSTRUCTION_SIZE];
        self.code(id.pid, pc, &mut code).is_some_and(|code| self.host.emulate_instruction(id, code))
    }

    /// As much of the program's own code as can be read.
    pub(super) fn code<'a>(
        &self,
        pid: Pid,
        address: u64,
        buffer: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let count = self.host.read(pid, address, buffer).ok()?;
        self.process(pid).ok()?.sites.borrow().hide(address, &mut buffer[..count]);
        Some(&buffer[..count])
    }

    /// Sets a thread going again at once if it is likely to be back soon, as one is that passes a
    /// breakpoint, steps through a range or is watched, and nothing else needs seeing to. Says
    /// whether it did.
    pub(super) fn resume_eagerly(&mut self, id: ThreadId) -> bool {
        let is_alone = |this: &Self| this.pending_stops.is_empty() && this.idle.iter().eq([&id]);
        let is_quiet = self.process(id.pid).is_ok_and(|process| {
            let Some(thread) = process.threads.get(&id.tid) else { return false };
            // A GPU may have to hear of what a trap of our own was for.
            let is_clients = |at: u64| process.sites.borrow().purposes(at).is_empty();
            let is_watched = !process.page_watches.is_empty() && thread.goal.is_some();
            thread.step_over.map_or(
                is_watched || matches!(thread.goal, Some(ResumeKind::RangeStep(_))),
                is_clients,
            )
        });
        if !is_quiet || !is_alone(self) {
            return false;
        }
        if self.must_step_over(id) {
            self.step_over_breakpoint(id);
        }
        if !is_alone(self) || self.must_step_over(id) || self.adjust_a_fence() {
            return false;
        }
        self.idle.remove(&id);
        self.start_thread(id);
        true
    }

    /// A running thread's next event, if that comes very soon.
    pub(super) fn early_event(&mut self, id: ThreadId) -> Option<(ThreadId, Event)> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            // The thread may be waiting for this very processor.
            std::thread::yield_now();
            if let Some(event) = self.host.event_of(id) {
                return Some(event);
            }
        }
        None
    }
}
