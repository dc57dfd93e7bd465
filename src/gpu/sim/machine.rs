//! One process's GPU, apart from how the program and the debugger reach it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use nix::unistd::Pid;

use super::check::{Checker, Clash, Defect, Issued, Shadows};
use super::code::CodeObjects;
use super::copy_engine::CopyEngine;
use super::hostcall::Hostcalls;
use super::memory::{Memory, Transfer};
use super::scheduler::{Parts, Scheduler, Watchpoint};
use super::streams::{Callback, StreamId, Streams, Work};
use super::ticket::Ticket;
use super::wire::Output;
use crate::gpu::{
    Checks, CodeId, Deed, Event, Fault, Reason, Resume, SOURCE_READER, Stop, Tally, Watch, WatchId,
    Waves,
};
use crate::isa::{self, Space};

/// Waves wait while the program has more text than this still to print.
const MAX_UNPRINTED: usize = 32 << 20;
/// How many bytes of history a debugger gets unless it asks for another limit.
const HISTORY_LIMIT: u64 = 512 << 20;
const RUN_ALL: Resume = Resume { waves: Waves::AllBut(Vec::new()), steps: Vec::new() };

/// What is kept only while there is a debugger.
#[derive(Default)]
pub struct Debugged {
    pub events: VecDeque<Event>,
    /// For each event that waits to be acknowledged, the memory to free then.
    unacknowledged: VecDeque<Option<u64>>,
    /// The tag of each thread's next launch.
    pub launch_tags: HashMap<Pid, usize>,
}

pub struct Machine {
    pub memory: Memory,
    pub code: CodeObjects,
    pub streams: Streams,
    pub scheduler: Scheduler,
    pub debugged: Option<Debugged>,
    /// Callbacks whose turn has come.
    pub callbacks: VecDeque<(Ticket, Callback)>,
    pub unprinted: Unprinted,
    /// What a kernel last wrote to stderr, until a stop has been reported.
    pub last_complaint: Option<String>,
    /// What checks have found with no debugger, or with no wave to stop.
    pub violations: Vec<Fault>,
    /// With no debugger, a fault waits for one.
    pub holds_faults: bool,
    pub tally: Tally,
    pub hostcalls: Hostcalls,
    pub copy_engine: CopyEngine,
}

impl Machine {
    pub fn new(checks: Checks, holds_faults: bool) -> io::Result<Self> {
        let (mut memory, mut scheduler) = (Memory::new()?, Scheduler::default());
        (scheduler.checker, scheduler.shadows) = (Checker::new(checks), Shadows::new(checks));
        if checks.memory {
            memory.guard();
            scheduler.source_reader = SOURCE_READER.get().map(|make| make());
        }
        Ok(Self {
            memory,
            code: CodeObjects::default(),
            streams: Streams::default(),
            scheduler,
            debugged: None,
            callbacks: VecDeque::new(),
            unprinted: Unprinted::default(),
            last_complaint: None,
            violations: Vec::new(),
            holds_faults,
            tally: Tally::default(),
            hostcalls: Hostcalls::default(),
            copy_engine: CopyEngine::default(),
        })
    }

    /// Does one slice of work. Returns whether there is more.
    pub fn advance(&mut self) -> bool {
        if self.is_in_past() {
            let (scheduler, mut parts) = self.split();
            return scheduler.run(&mut parts);
        }
        self.start_ready_work();
        let mut is_busy = self.move_bytes();
        if self.unprinted.size < MAX_UNPRINTED {
            let (scheduler, mut parts) = self.split();
            is_busy |= scheduler.run(&mut parts);
        }
        for ticket in self.scheduler.take_finished() {
            self.streams.finish(ticket);
        }
        for (output, text) in self.hostcalls.take_printed() {
            if output == Output::Stderr {
                self.last_complaint = Some(String::from_utf8_lossy(&text).trim_end().into());
            }
            self.unprinted.push(output, &text);
        }
        if !self.is_holding_fault() {
            is_busy |= self.pass_stops();
        }
        self.start_ready_work() || is_busy
    }

    pub fn is_in_past(&self) -> bool {
        self.scheduler.travel.is_some()
    }

    pub fn is_holding_fault(&self) -> bool {
        self.holds_faults && self.debugged.is_none() && self.scheduler.has_fault()
    }

    /// With no debugger, lets waves that have stopped go on. Says whether any had.
    pub fn pass_stops(&mut self) -> bool {
        let event = self.debugged.is_none().then(|| self.scheduler.take_event()).flatten();
        let Some(event) = event else { return false };
        if let Event::Stopped(stops) = event {
            self.keep_violations(stops);
        }
        self.scheduler.resume(&RUN_ALL);
        true
    }

    fn keep_violations(&mut self, stops: Vec<Stop>) {
        self.violations.extend(stops.into_iter().filter_map(|stop| match stop.reason {
            Reason::Fault(fault) if fault.violation.is_some() => Some(fault),
            _ => None,
        }));
    }

    pub fn split(&mut self) -> (&mut Scheduler, Parts<'_>) {
        let Self { scheduler, memory, code, hostcalls, .. } = self;
        (scheduler, Parts { memory, code, hostcalls })
    }

    /// Returns whether there was any.
    fn start_ready_work(&mut self) -> bool {
        let mut has_started = false;
        while self.scheduler.failure().is_none()
            && let Some((ticket, work)) = self.streams.take_ready()
        {
            has_started = true;
            let issued = self.scheduler.shadows.order.take(ticket);
            match work {
                Work::Marker => self.streams.finish(ticket),
                Work::Stamp(time) => {
                    time.set(Some(Instant::now()));
                    self.streams.finish(ticket);
                }
                Work::Free(address) => {
                    self.free_in_stream(address, &issued);
                    self.streams.finish(ticket);
                }
                Work::Unload(code) => {
                    self.unload(code);
                    self.streams.finish(ticket);
                }
                Work::Kernel(job) => {
                    self.tally.launched += u64::from(!job.is_internal());
                    let (scheduler, mut parts) = self.split();
                    scheduler.begin(ticket, job, issued, &mut parts);
                }
                Work::Transfer(transfer) => {
                    self.check_transfer(&transfer, &issued);
                    self.copy_engine.push(ticket, transfer);
                }
                Work::Callback(callback) => {
                    self.scheduler.shadows.order.wait_for(&issued);
                    self.callbacks.push_back((ticket, callback));
                }
            }
        }
        has_started
    }

    /// Under `races` the memory stays until the device is idle, if another stream could still use it.
    /// Such a use is then a race, and no fault.
    fn free_in_stream(&mut self, address: u64, issued: &Arc<Issued>) {
        let Scheduler { shadows, checker, .. } = &mut self.scheduler;
        if let Some(allocation) = self.memory.find(address) {
            let clash = shadows.touch_whole(allocation, Deed::Free, issued, &checker.sites);
            self.report_clash(clash);
        }
        let mut running = self.scheduler.dispatches().iter();
        if self.scheduler.checker.checks.races
            && (running.any(|it| !it.issued.is_ordered_with(issued))
                || self.scheduler.shadows.order.has_rival(issued))
        {
            self.streams.push(StreamId::IDLE, false, Work::Free(address), self.streams.tails());
        } else {
            self.free(address);
        }
    }

    pub fn free(&mut self, start: u64) {
        if let Some(allocation) = self.memory.find(start) {
            self.scheduler.shadows.remove(allocation);
        }
        self.memory.free(start);
    }

    /// Shows the checks a copy or a fill that is about to begin.
    pub fn check_transfer(&mut self, transfer: &Transfer, issued: &Arc<Issued>) {
        let Scheduler { shadows, checker, .. } = &mut self.scheduler;
        let clash = shadows.transfer(transfer, issued, &checker.sites);
        self.scheduler.standstill.note_transfer();
        self.report_clash(clash);
    }

    fn report_clash(&mut self, clash: Option<Clash>) {
        let Scheduler { shadows, checker, .. } = &self.scheduler;
        if let Some(defect) = clash.map(|clash| checker.explain(clash, shadows, &self.memory)) {
            self.report(defect);
        }
    }

    /// Reports what a check has found with no wave to stop.
    pub fn report(&mut self, defect: Defect) {
        self.violations.push(defect.into_fault(None, self.code.describe()));
    }

    /// What the program has not freed, once. One that has been aborted had no chance to.
    pub fn take_leaks(&mut self) -> Vec<Fault> {
        let is_asked = std::mem::take(&mut self.scheduler.shadows.checks.leaks);
        let leaks = (is_asked && self.scheduler.failure().is_none())
            .then(|| self.scheduler.shadows.heap.leaks());
        leaks.into_iter().flatten().map(|leak| leak.into_fault(None, Vec::new())).collect()
    }

    /// Returns whether there are more to move.
    fn move_bytes(&mut self) -> bool {
        // The debugger may be about to set watchpoints: again after a stop, or in new code.
        if self.awaits_debugger()
            || (self.copy_engine.is_watched() && self.scheduler.is_suspended())
        {
            return false;
        }
        let prepare = |memory: &mut Memory| self.scheduler.prepare_transfer(memory);
        let result = self.copy_engine.advance(&mut self.memory, &mut self.streams, prepare);
        result.unwrap_or_else(|address| {
            self.scheduler.fail(format!(
                "GPU memory access fault: a queued copy or fill reached {address:#x}, which has \
                 been freed"
            ));
            false
        })
    }

    /// Adds a watchpoint. Waves are slower while they have a watchpoint, so they get none on memory
    /// out of their reach.
    pub fn insert_watchpoint(&mut self, watchpoint: Watchpoint) {
        let Watchpoint { id, watch, .. } = &watchpoint;
        if watch.space == Space::Global {
            self.copy_engine.watch(*id, watch.clone());
            self.memory.is_watched = true;
            for range in self.memory.aliases(&watch.range) {
                let watch = Watch { range, ..watch.clone() };
                self.scheduler.watchpoints.push(Watchpoint { id: *id, watch, owner: None });
            }
        }
        if watch.space != Space::Global || self.memory.overlaps(&watch.range) {
            self.scheduler.watchpoints.push(watchpoint);
        }
    }

    pub fn remove_watchpoint(&mut self, id: WatchId) {
        self.copy_engine.unwatch(id);
        self.memory.is_watched = self.copy_engine.is_watched();
        self.scheduler.watchpoints.retain(|watchpoint| watchpoint.id != id);
    }

    /// Lets waves reach some of the program's own memory. Returns false if they already can.
    pub fn register(&mut self, range: Range<u64>, flags: u32) -> bool {
        let is_registered = self.memory.register(range, flags);
        self.review_watchpoints();
        is_registered
    }

    /// Follows a change in which of the program's own memory waves can reach.
    pub fn review_watchpoints(&mut self) {
        for (id, watch) in self.copy_engine.watches().to_vec() {
            self.remove_watchpoint(id);
            self.insert_watchpoint(Watchpoint { id, watch, owner: None });
        }
    }

    /// Comes before the debugger changes anything. A wave's own state is not in the journal.
    pub fn prepare_change(&mut self) -> isa::Result<()> {
        if self.is_in_past() {
            let why = "the past cannot be changed; `continue` leads back to the present";
            return Err(isa::Error::Refused(why.into()));
        }
        self.memory.journal.is_disturbed = true;
        Ok(())
    }

    /// Unlike a wave's store, it may change instructions that have been decoded.
    pub fn write_for_debugger(&mut self, address: u64, data: &[u8]) -> bool {
        let written = address..address.saturating_add(data.len() as u64);
        self.code.texts().for_each(|text| text.invalidate(&written));
        self.scheduler.shadows.heap.set_written(written, true);
        // A replay would execute the new instructions.
        if self.code.text_at(address).is_some() {
            self.memory.journal.forget_all();
        }
        self.memory.write(address, data)
    }

    pub fn load(&mut self, image: &Arc<[u8]>) -> isa::Result<CodeId> {
        let id = self.code.load(image, &mut self.memory)?.id;
        self.announce_load(id);
        Ok(id)
    }

    /// Takes in an image that AMD's runtime has loaded.
    pub fn adopt(&mut self, image: &Arc<[u8]>, bias: u64) -> isa::Result<()> {
        let id = self.code.adopt(image, bias, &mut self.memory)?.id;
        self.announce_load(id);
        Ok(())
    }

    fn announce_load(&mut self, id: CodeId) {
        let Some(code) = self.code.get(id) else { return };
        self.scheduler.checker.code_was_loaded(code);
        self.announce(Event::CodeLoaded(code.describe()), None);
    }

    pub fn unload(&mut self, id: CodeId) {
        self.memory.journal.forget_all();
        let was_announced = self.code.get(id).is_some_and(|code| code.is_loaded);
        match self.code.unload(id) {
            Some(address) if !was_announced => self.memory.free(address),
            memory => self.announce(Event::CodeUnloaded(id), memory),
        }
    }

    fn announce(&mut self, event: Event, then_free: Option<u64>) {
        if let Some(debugged) = &mut self.debugged {
            debugged.events.push_back(event);
            debugged.unacknowledged.push_back(then_free);
        } else if let Some(address) = then_free {
            self.memory.free(address);
        }
    }

    /// Acknowledges the oldest event. Returns false if none waited for that.
    pub fn acknowledge(&mut self) -> bool {
        let oldest = self.debugged.as_mut().and_then(|d| d.unacknowledged.pop_front());
        if let Some(Some(address)) = oldest {
            self.memory.free(address);
        }
        oldest.is_some()
    }

    pub fn awaits_debugger(&self) -> bool {
        self.debugged.as_ref().is_some_and(|debugged| !debugged.unacknowledged.is_empty())
    }

    /// Says something to the debugger's user, if there is one.
    pub fn tell_debugger(&mut self, text: String) {
        if let Some(debugged) = &mut self.debugged {
            debugged.events.push_back(Event::Message(text));
        }
    }

    /// Says something on the program's stderr.
    pub fn complain(&mut self, text: &str) {
        self.unprinted.push(Output::Stderr, format!("wavestub: {text}\n").as_bytes());
    }

    /// Starts being debugged, suspended.
    pub fn attach(&mut self) {
        if !self.is_holding_fault() {
            self.scheduler.suspend();
        }
        self.debugged = Some(Debugged::default());
        self.scheduler.set_history_limit(&mut self.memory, HISTORY_LIMIT);
        for code in self.code.describe() {
            self.announce(Event::CodeLoaded(code), None);
        }
    }

    pub fn detach(&mut self) {
        let (scheduler, mut parts) = self.split();
        scheduler.return_to_present(false, &mut parts);
        scheduler.set_history_limit(parts.memory, 0);
        while self.acknowledge() {}
        self.debugged = None;
        self.code.texts().for_each(|text| text.clear_breakpoints());
        self.scheduler.watchpoints.clear();
        self.memory.is_watched = false;
        self.copy_engine.detach(&mut self.streams);
        let stops = self.scheduler.suspend();
        self.keep_violations(stops);
        self.scheduler.resume(&RUN_ALL);
    }
}

/// Text that one of the program's threads has yet to print, in pieces that fit a reply.
#[derive(Default)]
pub struct Unprinted {
    pieces: VecDeque<(Output, Vec<u8>)>,
    size: usize,
}

impl Unprinted {
    const PIECE: usize = super::wire::MAX_PACKET / 4;

    fn push(&mut self, output: Output, text: &[u8]) {
        self.size += text.len();
        for chunk in text.chunks(Self::PIECE) {
            match self.pieces.back_mut() {
                Some((last, piece)) if *last == output && piece.len() < Self::PIECE => {
                    piece.extend(chunk);
                }
                _ => self.pieces.push_back((output, chunk.to_vec())),
            }
        }
    }

    pub fn pop(&mut self) -> Option<(Output, Vec<u8>)> {
        self.pieces.pop_front().inspect(|(_, piece)| self.size -= piece.len())
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }
}
