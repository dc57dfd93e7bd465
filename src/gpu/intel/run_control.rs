//! Stops and resumes a session's threads.
//!
//! The driver moves threads one by one, and nothing keeps a new one from starting in a free slot.
//! It answers an interrupt once threads have stopped, or if none runs, after two seconds. So the
//! answer is awaited in full only for the sake of a thread that is known to have been running.

use std::time::{Duration, Instant};

use super::abi::Slot;
use super::interrupt::Interrupt;
use super::session::{Reply, Sampling, Session};
use super::threads::{Thread, ThreadState};
use crate::gpu::driver::resume::Goal;
use crate::gpu::driver::run_loop::{self, AtBarrier, Progress, RunState, WaveDriver};
use crate::gpu::{Error, Result};
use crate::isa::{WaveId, WaveInfo};

/// Threads that run alone, and raise no event for so long, are interrupted to see where they are.
const MAX_SILENCE: Duration = Duration::from_millis(50);
/// How long an interrupt may take to find threads that were never seen. Later ones are listed late.
const MAX_WAIT_FOR_UNSEEN: Duration = Duration::from_millis(500);
/// Long enough for the answer to an earlier interrupt, and then for the answer to a new one.
const MAX_STOP_WAIT: Duration = Duration::from_secs(10);
/// How long one GPU's events are waited for before the next GPU is asked.
const WAIT_SLICE: Duration = Duration::from_millis(2);
/// The events of threads that have stopped by themselves come within this time after an answer.
const MAX_EVENT_LAG: Duration = Duration::from_millis(20);

impl WaveDriver for Session {
    type Reply = Reply;

    fn run_state(&mut self) -> &mut RunState<Reply> {
        &mut self.run
    }

    fn wave_info(&self, wave: WaveId) -> Option<&WaveInfo> {
        self.threads.all.get(&wave).map(|thread| &thread.info)
    }

    fn stop_waves(&mut self) -> Result<()> {
        self.drain()?;
        let any_runs = |session: &Self| session.threads.all.values().any(|it| !it.is_stopped());
        if !self.may_have_unseen_threads && !any_runs(self) {
            return Ok(());
        }
        let wait_for_unseen = if self.interrupt()? { MAX_WAIT_FOR_UNSEEN } else { Duration::ZERO };
        self.await_answers_while(|session, waited| any_runs(session) || waited < wait_for_unseen)?;
        self.may_have_unseen_threads = false;
        Ok(())
    }

    fn resume_ready_waves(&mut self) -> Result<()> {
        let mut ready = Vec::new();
        for id in self.threads.which(|thread| thread.is_stopped() && thread.goal != Goal::Stay) {
            let position = self.threads.all[&id].position;
            if self.prepare(id)? {
                ready.push(position);
            }
        }
        if !ready.is_empty() {
            self.interrupts.iter_mut().for_each(Interrupt::outdate);
        }
        for (index, gpu) in self.gpus.iter().enumerate() {
            let mut slots: Vec<_> =
                ready.iter().filter(|it| it.0 == index).map(|it| it.1).collect();
            let holds_any =
                self.threads.all.values().any(|it| it.position.0 == index && it.is_stopped());
            // Threads that a pending interrupt has stopped are not ready.
            if slots.len() > 1 && !holds_any && !self.interrupts[index].is_pending() {
                slots = vec![Slot::ALL];
            }
            slots.into_iter().try_for_each(|slot| gpu.resume(slot))?;
        }
        Ok(())
    }
}

impl Session {
    /// Advances the run. `has_activity` if the driver has raised events since the last time.
    pub fn advance(&mut self, has_activity: bool) -> Result<()> {
        run_loop::advance(self, |session| session.progress(has_activity))
    }

    /// Samples the threads that run alone, by an interrupt whenever they have been silent.
    fn progress(&mut self, has_activity: bool) -> Result<Progress> {
        let running = self.threads.all.values().filter(|thread| thread.goal != Goal::Stay);
        let sample: Vec<_> = running.map(|thread| self.barrier_of(thread)).collect();
        match self.sampling {
            _ if sample.is_empty() => Ok(Progress::of_sample(sample)),
            Sampling::Interrupted if self.awaits_answer() => Ok(Progress::Sampling),
            Sampling::Interrupted => {
                self.sampling = Sampling::SilentSince(Instant::now());
                Ok(Progress::of_sample(sample))
            }
            // A thread that steps around a barrier's loop gets nowhere, so its events do not count.
            Sampling::SilentSince(_) if has_activity && sample.iter().all(Option::is_none) => {
                self.sampling = Sampling::SilentSince(Instant::now());
                Ok(Progress::Unknown)
            }
            Sampling::SilentSince(start) if start.elapsed() > MAX_SILENCE => {
                self.sampling = Sampling::Interrupted;
                self.interrupt()?;
                Ok(Progress::Sampling)
            }
            Sampling::SilentSince(_) => Ok(Progress::Unknown),
        }
    }

    fn barrier_of(&self, thread: &Thread) -> Option<AtBarrier> {
        let (module, pc) = self.modules.find(thread.pc).filter(|_| thread.is_stopped())?;
        Some((thread.info.id, module.zebin.barrier_near(pc)?))
    }

    /// Interrupts each GPU that may have threads. Returns whether an interrupt has gone out just now.
    fn interrupt(&mut self) -> Result<bool> {
        let mut has_sent = false;
        for (index, interrupt) in self.interrupts.iter_mut().enumerate() {
            if interrupt.is_pending() || self.modules.has_any(index) {
                has_sent |= interrupt.request(&self.gpus[index])?;
            }
        }
        Ok(has_sent)
    }

    fn awaits_answer(&self) -> bool {
        self.interrupts.iter().any(|interrupt| interrupt.is_awaited())
    }

    /// Takes in a GPU's answer to an interrupt. The answer names no threads, so every slot is tried.
    pub fn note_answer(&mut self, gpu: usize, have_any_stopped: bool) -> Result<()> {
        let answered = std::mem::take(&mut self.interrupts[gpu]);
        if have_any_stopped {
            self.gpus[gpu].description.slots().try_for_each(|slot| self.note_stop((gpu, slot)))?;
        }
        match answered {
            Interrupt::Repeat => self.interrupts[gpu].request(&self.gpus[gpu]).map(drop),
            Interrupt::Sent => self.remove_ended_threads(gpu),
            Interrupt::None | Interrupt::Outdated => Ok(()),
        }
    }

    /// Forgets the running threads that an interrupt has not stopped, which must have ended.
    fn remove_ended_threads(&mut self, gpu: usize) -> Result<()> {
        let is_missing = |it: &Thread| it.position.0 == gpu && it.state == ThreadState::Running;
        while self.threads.all.values().any(is_missing) && self.take_event(gpu, MAX_EVENT_LAG)? {}
        self.note_ends(self.threads.which(is_missing));
        Ok(())
    }

    /// Waits until no interrupt can stop a thread any more.
    pub fn await_all_answers(&mut self) -> Result<()> {
        self.interrupts.iter_mut().for_each(Interrupt::await_last);
        self.await_answers_while(|_, _| true)
    }

    /// `is_worth_it` is given the time that has been waited so far.
    fn await_answers_while(&mut self, is_worth_it: impl Fn(&Self, Duration) -> bool) -> Result<()> {
        let start = Instant::now();
        while self.awaits_answer() && is_worth_it(self, start.elapsed()) {
            if start.elapsed() > MAX_STOP_WAIT {
                return Err(Error::Lost("its threads do not stop when told to".into()));
            }
            for gpu in 0..self.gpus.len() {
                self.take_event(gpu, WAIT_SLICE)?;
            }
        }
        self.drain().map(drop)
    }
}
