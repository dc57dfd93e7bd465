//! The GPUs that the driver has attached for one process, and their events.

use std::time::{Duration, Instant};

use super::abi::{self, Slot};
use super::interrupt::Interrupt;
use super::loader::AttachedGpu;
use super::modules::{Loaded, Modules};

use super::threads::{Thread, ThreadState, Threads};
use crate::gpu::driver::connection::Attached;
use crate::gpu::driver::resume::Goal;
use crate::gpu::driver::run_loop::{self, RunState};
use crate::gpu::{Error, Event, Fault, FaultKind, LoadedCode, Reason, Result, Resume};
use crate::isa::{LaneMask, WaveInfo};

/// The driver has no descriptor to wait on. It is polled after a part of the time that it has been
/// silent, within this bound and the next.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// No more events are taken at once, so that a busy GPU cannot keep the client out.
const MAX_EVENTS_AT_ONCE: usize = 1 << 14;

/// A GPU's index, and an event of that GPU to acknowledge.
pub type Reply = (usize, abi::Event);

/// Where the threads that run alone stand with their next sample.
#[derive(Clone, Copy)]
pub enum Sampling {
    SilentSince(Instant),
    Interrupted,
}

pub struct Session {
    pub gpus: Vec<AttachedGpu>,
    /// The interrupt of each GPU.
    pub interrupts: Vec<Interrupt>,
    /// The index of the GPU whose wave was last examined.
    pub examined: usize,
    pub modules: Modules,
    pub threads: Threads,
    pub run: RunState<Reply>,
    pub sampling: Sampling,
    /// Whether threads may be running that have never been seen.
    pub may_have_unseen_threads: bool,

    /// Whether there has been a page fault of no thread since the last resume.
    pub has_stray_fault: bool,
    last_activity: Instant,
}

impl Session {
    pub fn new(gpus: Vec<AttachedGpu>) -> Self {
        Self {
            interrupts: vec![Interrupt::None; gpus.len()],
            gpus,
            examined: 0,
            modules: Modules::default(),
            threads: Threads::default(),
            run: RunState::default(),
            sampling: Sampling::SilentSince(Instant::now()),
            may_have_unseen_threads: true,
            has_stray_fault: false,

            last_activity: Instant::now(),
        }
    }

    pub fn poll_interval(&self) -> Duration {
        let wait = (self.last_activity.elapsed() / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        if self.run.events.is_empty() { wait } else { Duration::ZERO }
    }

    /// Polls at the shortest interval again, since something has started that may stop soon.
    fn expect_activity(&mut self) {
        self.last_activity = Instant::now();
    }

    pub fn serve(&mut self) -> Result<()> {
        let has_activity = self.drain()?;
        self.advance(has_activity)
    }

    /// Takes the events that are there, and says whether there were any.
    pub fn drain(&mut self) -> Result<bool> {
        let mut count = 0;
        for gpu in 0..self.gpus.len() {
            while count < MAX_EVENTS_AT_ONCE && self.take_event(gpu, Duration::ZERO)? {
                count += 1;
            }
        }
        Ok(count > 0)
    }

    /// Handles one event of a GPU's. Returns whether one came in time.
    pub fn take_event(&mut self, gpu: usize, wait: Duration) -> Result<bool> {
        let Some(event) = self.gpus[gpu].event(wait)? else { return Ok(false) };
        log::trace!("GPU {gpu}: {event:x?}");
        self.expect_activity();

        match event.kind {
            abi::DEBUG_EVENT_TYPE_DETACHED => {
                return Err(Error::Lost("the driver has ended the debug session".into()));
            }
            abi::DEBUG_EVENT_TYPE_PROCESS_EXIT => {
                self.note_ends(self.threads.which(|thread| thread.position.0 == gpu));
            }
            abi::DEBUG_EVENT_TYPE_MODULE_LOAD => self.note_load(gpu, &event)?,
            abi::DEBUG_EVENT_TYPE_MODULE_UNLOAD => self.note_unload(gpu, &event),
            abi::DEBUG_EVENT_TYPE_THREAD_STOPPED if event.slot() != Slot::ALL => {
                self.note_stop((gpu, event.slot()))?;
            }
            abi::DEBUG_EVENT_TYPE_THREAD_STOPPED => self.note_answer(gpu, true)?,
            abi::DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE if event.slot() == Slot::ALL => {
                self.note_answer(gpu, false)?;
            }
            abi::DEBUG_EVENT_TYPE_PAGE_FAULT => self.note_stray_fault(event.info[0]),
            _ => {}
        }
        // A second tile must not run a module before the first may.
        if let Some(reply) = self.run.events.hold((gpu, event)) {
            self.send_reply(reply)?;
        }
        Ok(true)
    }

    /// The driver tells of a page fault only if it can blame no thread, as when that has ended.
    fn note_stray_fault(&mut self, address: u64) {
        let text = format!("a page fault at {address:#x}, which the driver can trace to no thread");
        let fault = Fault::new(FaultKind::BadAccess, LaneMask(0), text);
        self.run.note_stop(self.threads.unused_id(), Reason::Fault(fault));
        self.has_stray_fault = true;
    }

    fn send_reply(&self, (gpu, event): Reply) -> Result<()> {
        Ok(self.gpus[gpu].acknowledge(&event)?)
    }

    fn note_load(&mut self, gpu: usize, event: &abi::Event) -> Result<()> {
        match self.modules.load(&self.gpus, gpu, event)? {
            Loaded::New(module) => {
                let code = LoadedCode { id: module.id, image: module.zebin.image.clone(), bias: 0 };
                self.run.events.push(Event::CodeLoaded(code));
            }
            Loaded::Nothing => {}
            Loaded::Unusable(why) => {
                let text = format!("the module at {:#x} cannot be debugged: {why}", event.info[3]);
                self.run.events.push(Event::Message(text));
            }
        }
        Ok(())
    }

    fn note_unload(&mut self, gpu: usize, event: &abi::Event) {
        let mut ended = Vec::new();
        if let Some(id) = self.modules.unload(gpu, event) {
            self.run.events.push(Event::CodeUnloaded(id));
            // A thread that ran freely has ended if its code is gone.
            ended = self.threads.which(|thread| {
                thread.state == ThreadState::Running && self.modules.find(thread.pc).is_none()
            });
        }
        self.note_ends(ended);
    }
}

impl Attached for Session {
    fn poll(&mut self) -> Result<Option<Event>> {
        if self.run.events.is_empty() {
            self.serve()?;
        }
        Ok(self.run.events.pop())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.expect_activity();
        self.run.events.acknowledge().into_iter().try_for_each(|reply| self.send_reply(reply))
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.expect_activity();
        self.has_stray_fault = false;
        self.run.begin(resume, &mut self.threads.all, |thread| &mut thread.goal);
        self.sampling = Sampling::SilentSince(Instant::now());
        self.may_have_unseen_threads |= self.run.runs_all();
        self.interrupts.iter_mut().for_each(Interrupt::outdate);
        self.advance(true)
    }

    fn stopped_waves(&self) -> Vec<WaveInfo> {
        self.threads.all.values().filter(|it| it.is_stopped()).map(|it| it.info).collect()
    }

    /// Does every part, whatever fails. A thread that still had to step would stop for good.
    fn detach(mut self) -> Result<()> {
        let mut results = vec![self.modules.remove_all_breakpoints(&self.gpus)];
        results.push(run_loop::halt(&mut self).and_then(|()| self.await_all_answers()));
        for reply in self.run.events.release() {
            results.push(self.send_reply(reply));
        }
        for thread in self.threads.all.values_mut() {
            thread.goal = Goal::Run;
            thread.passes_breakpoint = true;
        }
        for id in self.threads.which(Thread::is_stopped) {
            results.push(self.prepare(id).map(drop));
        }
        for gpu in &self.gpus {
            results.push(gpu.resume(Slot::ALL).map_err(Error::from));
        }
        results.into_iter().collect()
    }
}
