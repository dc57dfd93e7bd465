//! Stops and resumes the waves of a session.
//!
//! The library moves waves one by one, and they run only while their queues do. So the queues are
//! kept suspended whenever the session is at work, and are resumed last.

use std::time::{Duration, Instant};

use super::abi::{self, EventId};
use super::library::unless;
use super::session::Session;
use super::waves::Wave;
use crate::gpu::driver::resume::Goal;
use crate::gpu::driver::run_loop::{self, AtBarrier, Progress, RunState, WaveDriver};
use crate::gpu::{Error, Event, Fault, FaultKind, Reason, Result};
use crate::isa::{LaneMask, WaveId, WaveInfo};

/// The library stops a wave within the call, so only a driver in trouble takes longer.
const MAX_STOP_WAIT: Duration = Duration::from_secs(5);

impl WaveDriver for Session {
    type Reply = EventId;

    fn run_state(&mut self) -> &mut RunState<EventId> {
        &mut self.run
    }

    fn wave_info(&self, wave: WaveId) -> Option<&WaveInfo> {
        self.waves.all.get(&wave).map(|wave| &wave.info)
    }

    /// Also holds new waves at their start.
    fn stop_waves(&mut self) -> Result<()> {
        self.process.set_progress(abi::PROGRESS_NO_FORWARD)?;
        self.process.set_wave_creation(abi::WAVE_CREATION_STOP)?;
        self.look()?;
        for wave in self.waves.all.values().filter(|wave| !wave.is_stopped) {
            unless(abi::STATUS_ERROR_INVALID_WAVE_ID, self.library().stop(wave.handle()))?;
        }
        let deadline = Instant::now() + MAX_STOP_WAIT;
        loop {
            self.drain()?;
            let running = self.waves.all.values().filter(|wave| !wave.is_stopped).count();
            if running == 0 {
                return Ok(());
            } else if Instant::now() > deadline {
                return Err(Error::Lost(format!(
                    "{running} of its waves do not stop when told to"
                )));
            }
            std::thread::sleep(Duration::from_millis(1));
            self.look()?;
        }
    }

    /// Resumes the queues too, after the waves.
    fn resume_ready_waves(&mut self) -> Result<()> {
        let is_ready = |wave: &&Wave| wave.is_stopped && wave.goal != Goal::Stay;
        for id in self.waves.all.values().filter(is_ready).map(|w| w.info.id).collect::<Vec<_>>() {
            self.resume_wave(id)?;
        }
        if self.run.runs_all() {
            self.process.set_wave_creation(abi::WAVE_CREATION_NORMAL)?;
        }
        Ok(self.process.set_progress(abi::PROGRESS_NORMAL)?)
    }
}

impl Session {
    /// Serves the library's events, and advances the run. `is_timed_poll` if only the timer has
    /// called for that.
    pub fn serve(&mut self, is_timed_poll: bool) -> Result<()> {
        if !self.run.is_suspended() {
            self.process.set_progress(abi::PROGRESS_NO_FORWARD)?;
        }
        let looks = is_timed_poll && !self.run.is_suspended();
        let has_activity = if looks { self.look()? } else { self.drain()? };
        if has_activity && let Some(text) = self.poller.note_activity(!is_timed_poll) {
            self.run.events.push(Event::Message(text));
        }
        run_loop::advance(self, |session| match (has_activity, is_timed_poll) {
            (true, _) => Ok(Progress::Stepping),
            (false, true) => session.sample(),
            (false, false) => Ok(Progress::Unknown),
        })?;
        // Resuming a full GPU takes longer than the first wait.
        if has_activity {
            self.poller.restart();
        } else if is_timed_poll {
            self.poller.back_off();
        }
        Ok(())
    }

    /// Preempts the queues, if there can be any, and takes in what that brings to light. Returns
    /// whether any event came unrequested.
    pub fn look(&mut self) -> Result<bool> {
        let has_activity = self.drain()?;
        if self.has_runtime() {
            self.list_waves()?;
        }
        Ok(self.drain()? || has_activity)
    }

    /// Stops the waves that run, to see whether they are at barriers.
    fn sample(&mut self) -> Result<Progress> {
        self.stop_waves()?;
        let running = self.waves.all.values().filter(|wave| wave.goal != Goal::Stay);
        running.map(|wave| self.barrier_of(wave)).collect::<Result<_>>().map(Progress::of_sample)
    }

    /// The barrier that a wave is at. The library does not say on which side of the instruction a
    /// wave that waits is shown.
    fn barrier_of(&self, wave: &Wave) -> Result<Option<AtBarrier>> {
        for address in [wave.pc, wave.pc.wrapping_sub(4)] {
            if wave.architecture.is_barrier(&self.code.read(&self.process, address, 4)?) {
                return Ok(Some((wave.info.id, wave.pc)));
            }
        }
        Ok(None)
    }

    /// Brings the table of waves up to date, since waves start and end with no event.
    fn list_waves(&mut self) -> Result<()> {
        let mut listed = self.process.waves()?;
        listed.sort_unstable();
        for &handle in &listed {
            self.waves.add(&self.process, &self.agents, handle)?;
        }
        let is_gone = |id: &WaveId| listed.binary_search(&abi::WaveId(id.0)).is_err();
        for (id, wave) in self.waves.all.extract_if(.., |id, _| is_gone(id)) {
            self.run.note_end(id, &wave.goal);
        }
        Ok(())
    }

    /// Resumes a wave towards its goal, by a displaced step if it has a breakpoint to pass.
    fn resume_wave(&mut self, id: WaveId) -> Result<()> {
        let (library, wave) = (&self.process.library, self.waves.get_mut(id)?);
        let is_passing = wave.passes_breakpoint && wave.exceptions == 0;
        if is_passing && let Some(original) = self.code.under_breakpoint(wave.pc) {
            match library.start_displaced_step(wave.handle(), &original) {
                Ok(step) => wave.displaced = Some(step),
                Err(failure) => match failure.status {
                    // The wave has its turn when another wave's step is over.
                    abi::STATUS_ERROR_DISPLACED_STEPPING_BUFFER_NOT_AVAILABLE => return Ok(()),
                    abi::STATUS_ERROR_ILLEGAL_INSTRUCTION => {
                        wave.goal = Goal::Stay;
                        self.run.note_stop(id, cannot_pass());
                        return Ok(());
                    }
                    _ => return Err(failure.into()),
                },
            }
        }
        let steps = wave.exceptions == 0 && (wave.displaced.is_some() || wave.goal != Goal::Run);
        let mode = if steps { abi::RESUME_MODE_SINGLE_STEP } else { abi::RESUME_MODE_NORMAL };
        library.resume(wave.handle(), mode, std::mem::take(&mut wave.exceptions))?;
        wave.is_stopped = false;
        wave.faulting_pc = None;
        wave.passes_breakpoint &= wave.displaced.is_some();
        Ok(())
    }

    /// Passes faults on to the runtime before a detach. The library would leave a wave that has
    /// faulted halted, and its program waiting for ever.
    pub fn deliver_faults(&mut self) -> Result<()> {
        for wave in self.waves.all.values().filter(|wave| wave.exceptions != 0) {
            self.library().resume(wave.handle(), abi::RESUME_MODE_NORMAL, wave.exceptions)?;
        }
        Ok(())
    }
}

fn cannot_pass() -> Reason {
    let text = "the instruction under this breakpoint cannot be executed elsewhere; disable the \
                breakpoint to go on";
    Reason::Fault(Fault::new(FaultKind::DebugTrap, LaneMask(u64::MAX), text))
}
