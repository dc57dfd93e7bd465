//! Stops and starts the waves of a session.
//!
//! The library moves waves one by one, and they run only while their queues do. So the queues are
//! kept suspended whenever we are at work, and let go last.

use std::time::{Duration, Instant};

use super::abi;
use super::library::unless;
use super::session::Session;
use super::waves::Wave;
use crate::gpu::driver::resume::{self, Goal, TURN};
use crate::gpu::{Error, Event, Fault, FaultKind, Reason, Result, Resume, Stop, Waves};
use crate::isa::{LaneMask, WaveId};

/// The library stops a wave within the call, so only a driver in trouble takes longer.
const HALT_LIMIT: Duration = Duration::from_secs(5);

pub enum Activity {
    Suspended,
    Running,
    /// A few waves run, and no new one starts.
    Only {
        since: Instant,
        /// Where the last look found them, if all were at a barrier.
        waiting: Vec<(WaveId, u64)>,
    },
}

impl Activity {
    pub fn of(resume: &Resume) -> Self {
        match resume.waves {
            Waves::AllBut(_) => Self::Running,
            Waves::Only(_) => Self::Only { since: Instant::now(), waiting: Vec::new() },
        }
    }
}

impl Session {
    /// Serves the library's events. `is_timed_poll` if only the timer has called for it.
    pub fn serve(&mut self, is_timed_poll: bool) -> Result<()> {
        let runs = !matches!(self.activity, Activity::Suspended);
        if runs {
            self.process.set_progress(abi::PROGRESS_NO_FORWARD)?;
            if is_timed_poll {
                self.list_waves()?;
            }
        }
        let has_activity = self.drain()?;
        if has_activity && is_timed_poll {
            self.events.extend(self.poller.note_miss().map(Event::Message));
        }
        match (has_activity, is_timed_poll) {
            (true, _) => self.poller.restart(),
            (false, true) => self.poller.back_off(),
            (false, false) => {}
        }
        if !runs {
            return Ok(());
        }
        let stall = self.stall(has_activity, is_timed_poll)?;
        if stall.is_none() && self.stops.is_empty() {
            self.resume_ready_waves()?;
        }
        if stall.is_some() || !self.stops.is_empty() {
            self.halt()?;
            self.activity = Activity::Suspended;
            self.events.extend(stall.filter(|_| self.stops.is_empty()));
            self.report_stops();
        }
        Ok(())
    }

    pub fn report_stops(&mut self) {
        let stops = self.take_stops();
        self.events.extend((!stops.is_empty()).then_some(Event::Stopped(stops)));
    }

    pub fn take_stops(&mut self) -> Vec<Stop> {
        let mut stops = std::mem::take(&mut self.stops);
        stops.sort_by_key(|stop| self.waves.get(stop.wave).ok().map(|w| resume::rank(&w.info)));
        stops
    }

    /// The event that ends a run of a few waves, if it is over.
    fn stall(&mut self, has_activity: bool, is_timed_poll: bool) -> Result<Option<Event>> {
        let Activity::Only { since, waiting } = &mut self.activity else { return Ok(None) };
        if since.elapsed() > TURN {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        } else if has_activity {
            waiting.clear();
        }
        if has_activity || !is_timed_poll {
            return Ok(None);
        }
        // Nothing tells that a wave waits, but its being at the same barrier at two looks.
        self.halt()?;
        let mut places = Vec::new();
        for wave in self.waves.all.values().filter(|wave| wave.goal != Goal::Stay) {
            places.push(self.is_at_barrier(wave)?.then_some((wave.info.id, wave.pc)));
        }
        let Activity::Only { waiting, .. } = &mut self.activity else { return Ok(None) };
        let Some(places) = places.into_iter().collect::<Option<Vec<_>>>() else {
            waiting.clear();
            return Ok(None);
        };
        let is_over = places.is_empty() || *waiting == places;
        *waiting = places;
        Ok(is_over.then_some(Event::Stalled { at_barrier: !waiting.is_empty() }))
    }

    /// The library does not say on which side of the instruction a wave that waits is shown.
    fn is_at_barrier(&self, wave: &Wave) -> Result<bool> {
        for address in [wave.pc, wave.pc.wrapping_sub(4)] {
            let bytes = self.code.read(&self.process, address, 4)?;
            let kind = self.library().classify(wave.architecture.id, address, &bytes);
            if kind.is_ok_and(|kind| kind == abi::INSTRUCTION_KIND_BARRIER) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn list_waves(&mut self) -> Result<()> {
        let mut listed = self.process.waves()?;
        listed.sort_unstable();
        for &handle in &listed {
            self.waves.add(&self.process, &self.agents, handle)?;
        }
        let is_gone = |id: &WaveId| listed.binary_search(&abi::WaveId(id.0)).is_err();
        for id in self.waves.all.keys().copied().filter(is_gone).collect::<Vec<_>>() {
            self.note_end(id);
        }
        Ok(())
    }

    pub fn note_end(&mut self, id: WaveId) {
        if self.waves.all.remove(&id).is_some_and(|wave| matches!(wave.goal, Goal::Step(_))) {
            self.stops.push(Stop { wave: id, reason: Reason::Ended });
        }
    }

    /// Stops every wave, and holds new ones at their start. Goals stay as they are.
    pub fn halt(&mut self) -> Result<()> {
        self.process.set_progress(abi::PROGRESS_NO_FORWARD)?;
        self.process.set_wave_creation(abi::WAVE_CREATION_STOP)?;
        self.list_waves()?;
        self.drain()?;
        for wave in self.waves.all.values().filter(|wave| !wave.is_stopped) {
            unless(abi::STATUS_ERROR_INVALID_WAVE_ID, self.library().stop(wave.handle()))?;
        }
        let deadline = Instant::now() + HALT_LIMIT;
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
            self.list_waves()?;
        }
    }

    /// Sets going each stopped wave that has somewhere to go, and then the queues.
    fn resume_ready_waves(&mut self) -> Result<()> {
        let is_due = |wave: &&Wave| wave.is_stopped && wave.goal != Goal::Stay;
        for id in self.waves.all.values().filter(is_due).map(|w| w.info.id).collect::<Vec<_>>() {
            self.start(id)?;
        }
        if matches!(self.activity, Activity::Running) {
            self.process.set_wave_creation(abi::WAVE_CREATION_NORMAL)?;
        }
        Ok(self.process.set_progress(abi::PROGRESS_NORMAL)?)
    }

    fn start(&mut self, id: WaveId) -> Result<()> {
        let (library, wave) = (&self.process.library, self.waves.get_mut(id)?);
        let is_passing = wave.passes_breakpoint && wave.exceptions == 0;
        if let Some(original) = self.code.under_breakpoint(wave.pc).filter(|_| is_passing) {
            match library.displace(wave.handle(), &original) {
                Ok(step) => wave.displaced = Some(step),
                Err(failure) => match failure.status {
                    // It has its turn when another wave's step is over.
                    abi::STATUS_ERROR_DISPLACED_STEPPING_BUFFER_NOT_AVAILABLE => return Ok(()),
                    abi::STATUS_ERROR_ILLEGAL_INSTRUCTION => {
                        wave.goal = Goal::Stay;
                        self.stops.push(Stop { wave: id, reason: cannot_pass() });
                        return Ok(());
                    }
                    _ => return Err(failure.into()),
                },
            }
        }
        let steps = wave.exceptions == 0 && (wave.displaced.is_some() || wave.goal != Goal::Run);
        let mode = if steps { abi::RESUME_MODE_SINGLE_STEP } else { abi::RESUME_MODE_NORMAL };
        library.resume(wave.handle(), mode, std::mem::take(&mut wave.exceptions))?;
        (wave.is_stopped, wave.guilty_pc) = (false, None);
        wave.passes_breakpoint &= wave.displaced.is_some();
        Ok(())
    }

    /// The library would leave a wave that has faulted halted, and its program waiting for ever.
    pub fn release_waves(&mut self) -> Result<()> {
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
