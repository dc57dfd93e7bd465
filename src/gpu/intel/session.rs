//! One process's gpus to its GPUs, and the events that come through them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::abi::{self, Slot};
use super::interrupt::Request;
use super::loader::AttachedGpu;
use super::modules::{Loaded, Modules};
use super::run_control::{Activity, resume};
use super::threads::{Thread, ThreadState, Threads};
use crate::gpu::driver::connection::Attached;
use crate::gpu::driver::resume::{self, Goal};
use crate::gpu::{Error, Event, LoadedCode, Result, Resume, Stop};

/// There is no descriptor to wait on. The driver is asked after a part of the time that it has
/// been silent, within these bounds.
const POLL_INTERVALS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(20)];
/// So many events are taken at once, so that a busy GPU cannot keep the client out.
const EVENTS_AT_ONCE: usize = 1 << 14;

pub struct Session {
    pub gpus: Vec<AttachedGpu>,
    /// For each gpu.
    pub requests: Vec<Request>,
    /// The gpu of the wave that was last looked at.
    pub examined: usize,
    pub modules: Modules,
    pub threads: Threads,
    pub activity: Activity,
    /// Whether threads may be running that have never been seen.
    pub may_have_unseen_threads: bool,
    pub stops: Vec<Stop>,
    pub events: VecDeque<Event>,
    /// For each of our events that waits to be acknowledged, those of the gpus that wait with it.
    unanswered: VecDeque<Vec<(usize, abi::Event)>>,
    /// The driver tells of one apart from the threads that it stops.
    pub page_fault: Option<String>,
    last_activity: Instant,
}

impl Session {
    pub fn new(gpus: Vec<AttachedGpu>) -> Self {
        Self {
            requests: vec![Request::None; gpus.len()],
            gpus,
            examined: 0,
            modules: Modules::default(),
            threads: Threads::default(),
            activity: Activity::Suspended,
            may_have_unseen_threads: true,
            stops: Vec::new(),
            events: VecDeque::new(),
            unanswered: VecDeque::new(),
            page_fault: None,
            last_activity: Instant::now(),
        }
    }

    pub fn poll_interval(&self) -> Duration {
        let [shortest, longest] = POLL_INTERVALS;
        let wait = (self.last_activity.elapsed() / 4).clamp(shortest, longest);
        if self.events.is_empty() { wait } else { Duration::ZERO }
    }

    /// Something has been set going that may stop soon.
    fn expect_activity(&mut self) {
        self.last_activity = Instant::now();
    }

    /// Takes the events that are there, and says whether there were any.
    pub fn drain(&mut self) -> Result<bool> {
        let mut count = 0;
        for gpu in 0..self.gpus.len() {
            while count < EVENTS_AT_ONCE && self.take_event(gpu, Duration::ZERO)? {
                count += 1;
            }
        }
        Ok(count > 0)
    }

    /// Says whether one came in time.
    pub fn take_event(&mut self, gpu: usize, wait: Duration) -> Result<bool> {
        let Some(event) = self.gpus[gpu].event(wait)? else { return Ok(false) };
        log::trace!("GPU {gpu}: {event:x?}");
        self.expect_activity();
        let mut ours = None;
        match event.kind {
            abi::DEBUG_EVENT_TYPE_DETACHED => {
                return Err(Error::Lost("the driver has ended the debug session".into()));
            }
            abi::DEBUG_EVENT_TYPE_PROCESS_EXIT => {
                let all = self.threads.which(|thread| thread.position.0 == gpu);
                all.into_iter().for_each(|id| self.note_end(id));
                self.threads.forget_ended_launches();
            }
            abi::DEBUG_EVENT_TYPE_MODULE_LOAD => ours = self.note_load(gpu, &event)?,
            abi::DEBUG_EVENT_TYPE_MODULE_UNLOAD => {
                ours = self.modules.unload(gpu, &event).map(Event::CodeUnloaded);
                // They ran freely, or their code would still be there.
                let is_homeless = |pc| ours.is_some() && self.modules.find(pc).is_none();
                let ended =
                    self.threads.which(|it| it.state == ThreadState::Running && is_homeless(it.pc));
                ended.into_iter().for_each(|id| self.note_end(id));
                self.threads.forget_ended_launches();
            }
            abi::DEBUG_EVENT_TYPE_THREAD_STOPPED if event.slot() != Slot::ALL => {
                self.note_stop((gpu, event.slot()))?;
            }
            abi::DEBUG_EVENT_TYPE_THREAD_STOPPED => self.note_answer(gpu, true)?,
            abi::DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE if event.slot() == Slot::ALL => {
                self.note_answer(gpu, false)?;
            }
            abi::DEBUG_EVENT_TYPE_PAGE_FAULT => self.page_fault = Some(describe_fault(&event)),
            _ => {}
        }
        if let Some(ours) = ours {
            self.events.push_back(ours);
            self.unanswered.push_back(Vec::new());
        }
        // A second tile must not run a module before the first may.
        match self.unanswered.back_mut() {
            Some(waiting) => waiting.push((gpu, event)),
            None => self.gpus[gpu].acknowledge(&event)?,
        }
        Ok(true)
    }

    fn note_load(&mut self, gpu: usize, event: &abi::Event) -> Result<Option<Event>> {
        Ok(match self.modules.load(&self.gpus, gpu, event)? {
            Loaded::New(module) => {
                let image = module.zebin.image.clone();
                Some(Event::CodeLoaded(LoadedCode { id: module.id, image, bias: 0 }))
            }
            Loaded::Nothing => None,
            Loaded::Unusable(why) => {
                let text = format!("the module at {:#x} cannot be debugged: {why}", event.info[3]);
                self.events.push_back(Event::Message(text));
                None
            }
        })
    }
}

impl Attached for Session {
    fn poll(&mut self) -> Result<Option<Event>> {
        if self.events.is_empty() {
            let has_activity = self.drain()?;
            self.advance(has_activity)?;
        }
        Ok(self.events.pop_front())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.expect_activity();
        let waiting = self.unanswered.pop_front().unwrap_or_default();
        waiting.iter().try_for_each(|(gpu, event)| Ok(self.gpus[*gpu].acknowledge(event)?))
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        if !matches!(self.activity, Activity::Suspended) {
            self.halt()?;
        }
        self.stops.extend(resume::take_unreported(&mut self.events));
        Ok(self.take_stops())
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.expect_activity();
        self.activity = Activity::of(resume);
        self.may_have_unseen_threads |= matches!(self.activity, Activity::Running);
        self.stops.extend(resume::assign(resume, &mut self.threads.all, |thread| &mut thread.goal));
        self.outdate_requests();
        self.advance(true)
    }

    /// Goes through every step, whatever fails. A thread that still had to step would stop for good.
    fn leave(mut self) -> Result<()> {
        let cleared = self.modules.remove_all_breakpoints(&self.gpus);
        let halted = self.halt().and_then(|()| self.await_answers());
        let answered =
            (0..self.unanswered.len()).map(|_| self.acknowledge()).fold(Ok(()), Result::and);
        for thread in self.threads.all.values_mut() {
            (thread.goal, thread.passes_breakpoint) = (Goal::Run, true);
        }
        let stopped = self.threads.which(Thread::is_stopped).into_iter();
        let prepared = stopped.map(|id| self.prepare(id).map(drop)).fold(Ok(()), Result::and);
        let resumed = self.gpus.iter().map(|gpu| resume(gpu, Slot::ALL)).fold(Ok(()), Result::and);
        cleared.and(halted).and(answered).and(prepared).and(resumed)
    }
}

fn describe_fault(event: &abi::Event) -> String {
    let [address, _, reason, _] = event.info;
    match reason as u32 {
        abi::DEBUG_PAGE_FAULT_REASON_PERMISSION_ERROR => {
            format!("a forbidden access to {address:#x}")
        }
        _ => format!("an access to {address:#x}, which is not mapped"),
    }
}
