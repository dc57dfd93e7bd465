//! The run loop for a driver that stops and resumes waves one by one.
//!
//! A [`crate::gpu::Device`] runs or is suspended as a whole. So each time that a session has read its
//! driver's events, [`advance`] either resumes the waves that stopped for no reportable reason, or
//! halts them all and raises the event that ends the run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::events::EventQueue;
use super::resume::{self, Goal};
use crate::gpu::{Event, Reason, Result, Resume, Stop, Waves};
use crate::isa::{WaveId, WaveInfo};

/// After this long, [`Waves::Only`] have had their turn.
const MAX_TURN: Duration = Duration::from_secs(2);
/// So many steps each begin the turn anew. On a full GPU, those of one line can outlast a turn.
const STEPS_PER_TURN: usize = 200;
/// A wave gets so many steps alone, however slow they are.
const FEWEST_STEPS: usize = 8;

/// A wave, and the address of the barrier that it stands at.
pub type AtBarrier = (WaveId, u64);

/// What the debugger has last asked of the device.
#[derive(Debug, Default)]
enum Activity {
    #[default]
    Suspended,
    /// All waves run but those that are held, and new ones start.
    Running,
    /// A few waves run, and no new one starts.
    Only {
        since: Instant,
        steps: usize,
        /// Where the last sample found the waves, if each was at a barrier.
        waiting: Vec<AtBarrier>,
    },
}

/// What a session has found out about the few waves that run alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Unknown,
    /// Some wave is not at a barrier.
    Moving,
    /// Some wave has stopped by itself, as after each instruction of a step.
    Stepping,
    /// The waves are being stopped for a sample, and none may be resumed before it is taken.
    Sampling,
    /// A sample has found each wave at a barrier. The list is empty if all have ended.
    AtBarriers(Vec<AtBarrier>),
}

impl Progress {
    /// Judges a sample, which has `None` for each wave that is not at a barrier.
    pub fn of_sample(sample: Vec<Option<AtBarrier>>) -> Self {
        sample.into_iter().collect::<Option<_>>().map_or(Self::Moving, Self::AtBarriers)
    }
}

/// The run loop's part of a session. `R` is a reply to the driver, as in [`EventQueue`].
pub struct RunState<R> {
    activity: Activity,
    /// The stops that are in no event yet.
    stops: Vec<Stop>,
    /// When the run began, if a few waves step in it.
    stepping_since: Option<Instant>,
    /// How long such runs have lately taken.
    step_time: Duration,
    pub events: EventQueue<R>,
}

impl<R> Default for RunState<R> {
    fn default() -> Self {
        let (activity, stops, stepping_since, step_time) = Default::default();
        Self { activity, stops, stepping_since, step_time, events: EventQueue::default() }
    }
}

impl<R> RunState<R> {
    pub fn is_suspended(&self) -> bool {
        matches!(self.activity, Activity::Suspended)
    }

    /// Whether waves that the debugger has not named may run.
    pub fn runs_all(&self) -> bool {
        matches!(self.activity, Activity::Running)
    }

    /// For [`crate::gpu::Device::steps_per_turn`]. A step over a line is one step of the driver's for each
    /// instruction, so its time varies widely.
    pub fn steps_per_turn(&self) -> usize {
        (MAX_TURN.div_duration_f64(self.step_time) as usize).clamp(FEWEST_STEPS, STEPS_PER_TURN)
    }

    fn suspend(&mut self) {
        self.activity = Activity::Suspended;
        if let Some(since) = self.stepping_since.take() {
            self.step_time = (3 * self.step_time + since.elapsed()) / 4;
        }
    }

    /// Starts a run, and gives each wave its goal. Nothing moves before [`advance`].
    pub fn begin<W>(
        &mut self,
        resume: &Resume,
        waves: &mut BTreeMap<WaveId, W>,
        goal: fn(&mut W) -> &mut Goal,
    ) {
        self.stops.extend(resume::assign(resume, waves, goal));
        let is_step = matches!(resume.waves, Waves::Only(_)) && !resume.steps.is_empty();
        self.stepping_since = is_step.then(Instant::now);
        self.activity = match resume.waves {
            Waves::AllBut(_) => Activity::Running,
            Waves::Only(_) => {
                Activity::Only { since: Instant::now(), steps: 0, waiting: Vec::new() }
            }
        };
    }

    /// Records a stop, which ends the run at the next [`advance`].
    pub fn note_stop(&mut self, wave: WaveId, reason: Reason) {
        log::debug!("wave {} stops: {reason:?}", wave.0);
        self.stops.push(Stop { wave, reason });
    }

    /// Records that a wave has ended, which is a stop if the wave was stepping.
    pub fn note_end(&mut self, wave: WaveId, goal: &Goal) {
        if matches!(goal, Goal::Step(_)) {
            self.note_stop(wave, Reason::Ended);
        }
    }

    /// The event that ends a run of a few waves, if their progress shows that the run is over.
    fn stall(&mut self, progress: Progress) -> Option<Event> {
        let Activity::Only { since, steps, waiting } = &mut self.activity else { return None };
        match progress {
            Progress::Unknown | Progress::Sampling => {}
            Progress::Moving => waiting.clear(),
            Progress::Stepping => {
                waiting.clear();
                *steps += 1;
                if *steps <= STEPS_PER_TURN {
                    *since = Instant::now();
                }
            }
            // No driver tells that a wave waits. The only sign is the same barrier in two samples.
            Progress::AtBarriers(places) if places.is_empty() || places == *waiting => {
                return Some(Event::Stalled { at_barrier: !places.is_empty() });
            }
            Progress::AtBarriers(places) => *waiting = places,
        }
        None
    }
}

/// What the run loop needs of a session.
pub trait WaveDriver {
    /// A reply that the driver waits for.
    type Reply;

    fn run_state(&mut self) -> &mut RunState<Self::Reply>;

    /// `None` for a wave that has ended.
    fn wave_info(&self, wave: WaveId) -> Option<&WaveInfo>;

    /// Stops every wave, and notes the stops that come to light. Goals stay as they are.
    fn stop_waves(&mut self) -> Result<()>;

    /// Resumes each stopped wave whose goal is not [`Goal::Stay`]. That may find a stop instead.
    fn resume_ready_waves(&mut self) -> Result<()>;
}

/// Keeps a run going, or ends it if there is something to report. `progress` is asked only while a
/// few waves run alone.
pub fn advance<S: WaveDriver>(
    session: &mut S,
    progress: impl FnOnce(&mut S) -> Result<Progress>,
) -> Result<()> {
    let (stall, is_sampling) = match session.run_state().activity {
        Activity::Suspended => return Ok(()),
        Activity::Running => (None, false),
        Activity::Only { since, .. } if since.elapsed() > MAX_TURN => {
            (Some(Event::Stalled { at_barrier: false }), false)
        }
        Activity::Only { .. } => {
            let progress = progress(session)?;
            let is_sampling = progress == Progress::Sampling;
            (session.run_state().stall(progress), is_sampling)
        }
    };
    if stall.is_none() && !is_sampling && session.run_state().stops.is_empty() {
        session.resume_ready_waves()?;
    }
    if stall.is_none() && session.run_state().stops.is_empty() {
        return Ok(());
    }
    halt(session)?;
    match stall {
        Some(stall) if session.run_state().stops.is_empty() => {
            log::debug!("the run ends: {stall:?}");
            session.run_state().events.push(stall);
        }
        _ => report_stops(session),
    }
    Ok(())
}

/// Ends the run, if there is one, and stops every wave.
pub fn halt(session: &mut impl WaveDriver) -> Result<()> {
    session.run_state().suspend();
    session.stop_waves()
}

/// Does [`crate::gpu::Device::suspend`] for a session.
pub fn suspend(session: &mut impl WaveDriver) -> Result<Vec<Stop>> {
    if !session.run_state().is_suspended() {
        halt(session)?;
    }
    let state = session.run_state();
    state.stops.extend(state.events.take_stops());
    Ok(take_stops(session))
}

/// Raises one event for all the stops that have been noted, if there are any.
pub fn report_stops(session: &mut impl WaveDriver) {
    let stops = take_stops(session);
    if !stops.is_empty() {
        session.run_state().events.push(Event::Stopped(stops));
    }
}

fn take_stops(session: &mut impl WaveDriver) -> Vec<Stop> {
    let mut stops = std::mem::take(&mut session.run_state().stops);
    stops.sort_by_key(|stop| session.wave_info(stop.wave).map(resume::rank));
    stops
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A session with three waves, in the reverse of the grid's order.
    struct Fake {
        run: RunState<()>,
        infos: Vec<WaveInfo>,
        is_running: bool,
        /// A wave that turns out to be at a breakpoint when all are stopped.
        late_hit: Option<WaveId>,
    }

    impl Fake {
        fn resumed(waves: Waves) -> Self {
            let info =
                |id: u32| WaveInfo { index: 9 - id, ..WaveInfo::unplaced(WaveId(id.into()), 64) };
            let infos = (0..3).map(info).collect();
            let mut fake =
                Self { run: RunState::default(), infos, is_running: false, late_hit: None };
            fake.run.begin(&Resume { waves, steps: Vec::new() }, &mut BTreeMap::new(), |goal| goal);
            fake
        }

        fn advance(&mut self, progress: Progress) -> Option<Event> {
            advance(self, |_| Ok(progress)).unwrap();
            self.run.events.pop()
        }
    }

    impl WaveDriver for Fake {
        type Reply = ();

        fn run_state(&mut self) -> &mut RunState<()> {
            &mut self.run
        }

        fn wave_info(&self, wave: WaveId) -> Option<&WaveInfo> {
            self.infos.get(wave.0 as usize)
        }

        fn stop_waves(&mut self) -> Result<()> {
            self.is_running = false;
            if let Some(wave) = self.late_hit.take() {
                self.run.note_stop(wave, Reason::Breakpoint);
            }
            Ok(())
        }

        fn resume_ready_waves(&mut self) -> Result<()> {
            self.is_running = true;
            Ok(())
        }
    }

    fn alone() -> Fake {
        Fake::resumed(Waves::Only(vec![WaveId(0)]))
    }

    fn at_barrier(address: u64) -> Progress {
        Progress::of_sample(vec![Some((WaveId(0), address))])
    }

    fn hits(waves: &[u64]) -> Vec<Stop> {
        waves.iter().map(|id| Stop { wave: WaveId(*id), reason: Reason::Breakpoint }).collect()
    }

    #[test]
    fn one_stop_halts_all_waves_and_brings_the_others_in_grid_order() {
        let mut fake = Fake::resumed(Waves::AllBut(Vec::new()));
        assert!(fake.advance(Progress::Unknown).is_none() && fake.is_running);
        fake.run.note_stop(WaveId(0), Reason::Breakpoint);
        fake.late_hit = Some(WaveId(2));
        let event = fake.advance(Progress::Unknown);
        assert!(matches!(event, Some(Event::Stopped(stops)) if stops == hits(&[2, 0])));
        assert!(fake.run.is_suspended() && !fake.is_running);
    }

    #[test]
    fn a_wave_waits_only_if_two_samples_in_a_row_find_it_at_the_same_barrier() {
        let mut fake = alone();
        let elsewhere = Progress::of_sample(vec![Some((WaveId(0), 16)), None]);
        for progress in [at_barrier(8), at_barrier(16), elsewhere, at_barrier(16)] {
            assert!(fake.advance(progress).is_none());
        }
        assert!(fake.advance(Progress::Unknown).is_none());
        assert!(matches!(fake.advance(at_barrier(16)), Some(Event::Stalled { at_barrier: true })));
    }

    #[test]
    fn a_run_ends_with_its_last_wave_unless_a_stop_ends_it_first() {
        let ended = || Progress::of_sample(Vec::new());
        assert!(matches!(alone().advance(ended()), Some(Event::Stalled { at_barrier: false })));
        let mut fake = Fake { late_hit: Some(WaveId(1)), ..alone() };
        assert!(matches!(fake.advance(ended()), Some(Event::Stopped(_))));
        assert!(fake.run.events.is_empty());
    }

    #[test]
    fn steps_lengthen_a_turn_but_not_for_ever() {
        let mut fake = alone();
        let mut step_slowly = || {
            let Activity::Only { since, .. } = &mut fake.run.activity else { return None };
            *since -= MAX_TURN * 3 / 4;
            fake.advance(Progress::Stepping).is_none().then_some(())
        };
        assert_eq!(std::iter::from_fn(&mut step_slowly).count(), STEPS_PER_TURN + 1);
    }

    #[test]
    fn slow_steps_shorten_a_turn() {
        let mut run = RunState::<()>::default();
        assert_eq!(run.steps_per_turn(), STEPS_PER_TURN);
        for _ in 0..20 {
            run.stepping_since = Instant::now().checked_sub(MAX_TURN);
            run.suspend();
        }
        assert_eq!(run.steps_per_turn(), FEWEST_STEPS);
    }

    #[test]
    fn no_wave_is_resumed_while_a_sample_is_taken() {
        let mut fake = alone();
        assert!(fake.advance(Progress::Sampling).is_none() && !fake.is_running);
        assert!(fake.advance(Progress::Moving).is_none() && fake.is_running);
    }

    #[test]
    fn a_suspend_returns_the_stops_of_an_undelivered_event_once() {
        let mut fake = alone();
        fake.run.note_stop(WaveId(1), Reason::Breakpoint);
        advance(&mut fake, |_| Ok(Progress::Moving)).unwrap();
        assert_eq!(suspend(&mut fake).unwrap(), hits(&[1]));
        assert!(fake.run.events.is_empty() && suspend(&mut fake).unwrap().is_empty());
    }
}
