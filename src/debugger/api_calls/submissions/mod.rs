//! Follows each launch, copy and fill to its end, so that watched memory can be compared there, on a
//! device that has no watchpoints.
//!
//! The issuing thread waits just behind its call. Where the driver has callbacks, one is queued behind
//! the work and holds the queue during the comparison, so nothing is missed if the thread gives up
//! waiting. Where it has none, such work counts as not followed; see `gpu::comparisons`.

mod backlog;
mod call;
mod functions;
mod ledger;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::launches::KnownStacks;
use crate::debugger::breakpoint_sites::{BreakpointSites, Purpose};
use crate::debugger::callers;
use crate::debugger::gpu::{Gpu, Source};
use crate::gpu::WorkKind;
use crate::host::{Host, Pid, ThreadId, arch};
use backlog::Backlog;
use call::{Call, compare_after_wait};
pub use call::{Context, Verdict};
use functions::Function;
use ledger::Ledger;
pub use ledger::TICK;

/// How often the memory is compared while no thread waits for work, to catch all other changes.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A comparison may suspend the device, so a poll waits this many times as long as the last one took.
const POLL_RATIO: u32 = 20;

#[derive(Default)]
pub struct Submissions {
    /// The files that the traps are for. There are none while nothing is watched.
    files: Vec<Source>,
    functions: HashMap<u64, Function>,
    callbacks: BTreeSet<u64>,
    calls: BTreeMap<Pid, Call>,
    /// The threads that stay at a trap, each with its PC and stack pointer.
    parked: BTreeMap<Pid, (u64, u64)>,
    ledger: Ledger,
    next_poll: Duration,
}

impl Submissions {
    pub fn is_active(&self) -> bool {
        !self.functions.is_empty()
    }

    pub fn backlog(&mut self) -> &mut Backlog {
        &mut self.ledger.backlog
    }

    /// Whether a thread is in a call of ours, from which it must return before the debugger leaves.
    pub fn is_asking(&self, thread: Pid) -> bool {
        self.calls.get(&thread).is_some_and(Call::is_asking)
    }

    pub fn has_asking_thread(&self) -> bool {
        self.calls.values().any(Call::is_asking)
    }

    /// The client may have moved a parked thread, as it does to call a function.
    pub fn is_parked(&self, host: &mut dyn Host, thread: ThreadId) -> bool {
        self.parked.get(&thread.tid).is_some_and(|place| arch::place(host, thread) == Ok(*place))
    }

    pub fn parked_threads(&self) -> Vec<Pid> {
        self.parked.keys().copied().collect()
    }

    /// Follows the calls into these files from now on.
    pub fn update(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        sites: &mut BreakpointSites,
        gpu: &Gpu,
        files: &[Source],
    ) {
        let Some(queues) = gpu.queues().filter(|_| self.files != files) else { return };
        let root = host.root(pid);
        self.files = files.into();
        self.functions = files.iter().flat_map(|it| functions::find(&root, it, queues)).collect();
        self.callbacks = self.functions.values().filter_map(Function::callback).collect();
        if !self.is_active() {
            self.calls.retain(|_, call| call.is_asking());
            self.calls.values_mut().for_each(|call| call.is_abandoned = true);
            self.ledger.clear();
        }
        for address in sites.serving(Purpose::Work) {
            self.remove_if_needless(host, pid, sites, address);
        }
        for &address in self.functions.keys().chain(&self.callbacks) {
            let _ = sites.add(host, pid, address, Purpose::Work);
        }
    }

    fn remove_if_needless(
        &self,
        host: &mut dyn Host,
        pid: Pid,
        sites: &mut BreakpointSites,
        at: u64,
    ) {
        let is_awaited = self.calls.values().any(|call| call.end.0 == at);
        if !is_awaited && !self.functions.contains_key(&at) && !self.callbacks.contains(&at) {
            let _ = sites.remove(host, pid, at, Purpose::Work);
        }
    }

    /// Takes in that a thread is at a trap for [`Purpose::Work`], or is still parked at one.
    pub fn on_trap(
        &mut self,
        cx: &mut Context,
        sites: &mut BreakpointSites,
        stacks: &mut KnownStacks,
    ) -> Verdict {
        let (Ok(place), ThreadId { pid, tid }) = (arch::place(cx.host, cx.thread), cx.thread)
        else {
            return Verdict::Pass;
        };
        self.parked.retain(|other, at| (*other, *at) != (tid, place));
        let old_end = self.calls.get(&tid).map(|call| call.end.0);
        let verdict = match self.callbacks.contains(&place.0) {
            true => self.on_callback(cx),
            false => self.on_call(cx, place, stacks).unwrap_or(Verdict::Pass),
        };
        let end = self.calls.get(&tid).map(|call| call.end.0);
        if end != old_end {
            // Without its trap the call is not seen to return, and its change is found by a poll.
            end.map(|address| sites.add(cx.host, pid, address, Purpose::Work));
            old_end.inspect(|address| self.remove_if_needless(cx.host, pid, sites, *address));
        }
        if verdict == Verdict::Park {
            self.parked.extend(arch::place(cx.host, cx.thread).ok().map(|place| (tid, place)));
        }
        verdict
    }

    fn on_call(
        &mut self,
        cx: &mut Context,
        place: (u64, u64),
        stacks: &mut KnownStacks,
    ) -> Option<Verdict> {
        let tid = cx.thread.tid;
        if self.calls.get(&tid).is_none_or(|call| call.awaited_place() != place) {
            let function = self.functions.get(&place.0)?;
            // All work that is followed has been compared by the time that a wait for it ends.
            let has_unfollowed = cx.gpu.control.watchpoints.comparisons.has_unfollowed_work();
            let is_settled = !has_unfollowed && self.ledger.backlog.is_over();
            if function.submission.kind == WorkKind::Earlier && is_settled {
                return None;
            }
            let end = callers::return_place(cx.host, cx.thread)?;
            match self.calls.get_mut(&tid) {
                Some(call) if call.is_leaving() => _ = call.report(cx.gpu, cx.thread),
                Some(call) if callers::is_inside(cx.host, cx.thread, end, call.end) => return None,
                _ => {}
            }
            let stack = stacks.tag(cx.host, cx.thread, end, &mut cx.gpu.inspector);
            self.calls.insert(tid, Call::new(cx, function, end, stack)?);
        }
        let mut call = self.calls.remove(&tid)?;
        let is_free = self.calls.values().all(|other| !other.has_turn(&self.ledger));
        let may_enter = is_free && !self.has_change(cx.gpu);
        let verdict = call.advance(cx, &mut self.ledger, may_enter);
        if !call.is_done() {
            self.calls.insert(tid, call);
        }
        Some(verdict)
    }

    /// The driver's thread has come to the callback. Its queue waits until that returns.
    fn on_callback(&mut self, cx: &mut Context) -> Verdict {
        let token = arch::argument(cx.host, cx.thread, 0).unwrap_or(0);
        if !self.has_change(cx.gpu)
            && let Some(done) = self.ledger.remove(token)
        {
            let is_idle = self.ledger.is_empty()
                && self.ledger.backlog.is_over_on(done.queue)
                && !cx.gpu.control.watchpoints.comparisons.has_unfollowed_work();
            let queue = Some(done.queue);
            match self.calls.values_mut().find(|call| call.token == Some(token)) {
                Some(call) if is_idle && call.has_turn(&self.ledger) => {
                    call.note_idle(&self.ledger)
                }
                Some(call) => call.note_callback(compare_after_wait(cx, &mut self.ledger, queue)),
                None => {
                    if let Some(mut change) = compare_after_wait(cx, &mut self.ledger, queue) {
                        change.work.insert(0, done.work);
                        cx.gpu.report_change(change, None);
                    }
                }
            }
            self.next_poll = self.next_poll.max(self.ledger.clock + POLL_INTERVAL);
        }
        match self.has_change(cx.gpu) && !cx.is_stepping {
            true => Verdict::Park,
            false if cx.is_stepping || arch::return_at_once(cx.host, cx.thread).is_err() => {
                Verdict::Pass
            }
            false => Verdict::Run,
        }
    }

    /// Whether a change has been found that the client has not yet gone on from.
    fn has_change(&self, gpu: &Gpu) -> bool {
        gpu.control.watchpoints.oldest_transfer_hit().is_some()
            || self.calls.values().any(|call| call.change.is_some())
    }

    /// Compares the memory at a moment that is not the end of some work. `witness` is the thread to stop.
    pub fn compare(&mut self, host: &dyn Host, gpu: &mut Gpu, witness: Option<Pid>) {
        let start = Instant::now();
        if let Some(change) = gpu.compare(host, self.ledger.running(None)) {
            gpu.report_change(change, witness);
        }
        self.next_poll = self.ledger.clock + POLL_INTERVAL.max(POLL_RATIO * start.elapsed());
    }

    /// Sees to what time brings, while the client lets the process run.
    pub fn tick(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        sites: &mut BreakpointSites,
        gpu: &mut Gpu,
    ) {
        self.ledger.wind();
        let is_late = |_: &Pid, call: &mut Call| call.is_leaving() && call.is_overdue(&self.ledger);
        for (tid, mut call) in Vec::from_iter(self.calls.extract_if(.., is_late)) {
            call.report(gpu, ThreadId { pid, tid });
            self.remove_if_needless(host, pid, sites, call.end.0);
        }
        let is_quiet = self.calls.values().all(|call| !call.will_compare(&self.ledger));
        if gpu.control.watchpoints.comparisons.is_due()
            || (self.next_poll <= self.ledger.clock && is_quiet && !self.has_change(gpu))
        {
            self.compare(host, gpu, None);
        }
    }
}
