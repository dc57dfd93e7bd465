//! Carries out a debugger's resumes in the past, in either direction.

use super::log::Entry;
use super::replay::{Moment, Replay, Saved, Scene, Stage};
use crate::gpu::sim::memory::{Memory, PastMemory};
use crate::gpu::{Access, Direction, Landmark, Reason, Resume, Stop, WatchId, Waves};
use crate::isa::{FastSet, Space, WaveId};

/// The instructions in one slice of going forward.
const SLICE: u64 = 64 << 10;

/// What a slice has come to.
pub enum Outcome {
    GoesOn,
    Stopped(Vec<Stop>),
    /// None of the waves that were resumed is on the GPU at this moment.
    Stalled,
    At(Landmark),
    AtPresent,
}

/// The epoch that has begun as the present was left has no entries, so its start is the present.
pub struct Travel {
    replay: Replay,
    pub direction: Direction,
    resume: Resume,
    mark: Option<Saved>,
    /// The earliest moment that has been visited.
    earliest: Moment,
}

impl Travel {
    pub fn new(stage: &mut Stage<'_>) -> Self {
        let replay = Replay::at_start_of(stage.memory.journal.epochs().end - 1, stage);
        let resume = Resume { waves: Waves::AllBut(Vec::new()), steps: Vec::new() };
        let earliest = replay.scene.moment;
        Self { replay, direction: Direction::Backward, resume, mark: None, earliest }
    }

    pub fn scene(&self) -> &Scene {
        &self.replay.scene
    }

    pub fn scene_mut(&mut self) -> &mut Scene {
        &mut self.replay.scene
    }

    pub fn resume(&mut self, resume: &Resume) {
        self.resume = resume.clone();
    }

    pub fn mark(&mut self, wave: WaveId, memory: &Memory) {
        if let Some(resident) = self.replay.scene.resident(wave) {
            resident.passes_breakpoint = true;
        }
        self.mark = Some(self.replay.scene.save(memory));
    }

    pub fn return_to_mark(&mut self, memory: &mut Memory) {
        if let Some(mark) = self.mark.take() {
            self.replay.scene.restore(&mark, memory);
        }
    }

    /// The waves that have been taken back at some time.
    pub fn rewound(&self, stage: &Stage<'_>) -> FastSet<WaveId> {
        let mut waves = FastSet::default();
        for epoch in self.earliest.epoch..stage.memory.journal.epochs().end {
            let mut tick = 0;
            for entry in &stage.epoch(epoch).entries {
                tick += entry.instructions();
                if let Entry::Turn { wave, .. } = entry
                    && (Moment { epoch, tick }) > self.earliest
                {
                    waves.insert(*wave);
                }
            }
        }
        waves
    }

    /// The waves whose breakpoints have been reported where they stand.
    pub fn passing(&self) -> Vec<WaveId> {
        self.scene().residents().filter(|it| it.passes_breakpoint).map(|it| it.info.id).collect()
    }

    /// Does one slice.
    pub fn advance(&mut self, stage: &mut Stage<'_>) -> Outcome {
        let outcome = match self.direction {
            Direction::Forward => self.go_forward(stage),
            Direction::Backward => self.go_backward(stage),
        };
        self.earliest = self.earliest.min(self.scene().moment);
        let is_there = |id: &WaveId| self.scene().residents().any(|it| it.info.id == *id);
        match (outcome, &self.resume) {
            (Outcome::GoesOn, Resume { waves: Waves::Only(waves), steps })
                if steps.is_empty() && !waves.iter().any(is_there) =>
            {
                Outcome::Stalled
            }
            (outcome, _) => outcome,
        }
    }

    fn go_forward(&mut self, stage: &mut Stage<'_>) -> Outcome {
        let (Self { replay: Replay { scene, .. }, resume, .. }, mut stops) =
            (&mut *self, Vec::new());
        let Moment { epoch, tick } = scene.moment;
        if tick == stage.epoch(epoch).instructions {
            return self.cross_forward(stage);
        }
        for (wave, step) in &resume.steps {
            match scene.resident(*wave) {
                Some(resident) => resident.step = Some(step.clone()),
                None => return Outcome::Stopped(vec![Stop { wave: *wave, reason: Reason::Ended }]),
            }
        }
        let is_halted = scene.play(tick + SLICE, stage, &mut |_, stop| {
            stops.extend(Some(stop).filter(|stop| is_wanted(resume, stop)));
            !stops.is_empty()
        });
        for (wave, _) in &resume.steps {
            if let Some(resident) = scene.resident(*wave) {
                resident.step = None;
            }
        }
        if is_halted { Outcome::Stopped(stops) } else { Outcome::GoesOn }
    }

    fn cross_forward(&mut self, stage: &mut Stage<'_>) -> Outcome {
        let next = self.scene().moment.epoch + 1;
        if next == stage.memory.journal.epochs().end {
            return Outcome::AtPresent;
        }
        let (passing, changed) = (self.passing(), changed_after(stage, next - 1));
        self.replay.seek(Moment { epoch: next, tick: 0 }, stage);
        for wave in passing {
            if let Some(resident) = self.replay.scene.resident(wave) {
                resident.passes_breakpoint = true;
            }
        }
        changed.map_or(Outcome::GoesOn, Outcome::At)
    }

    fn go_backward(&mut self, stage: &mut Stage<'_>) -> Outcome {
        let (now, stepper) =
            (self.scene().moment, self.resume.steps.first().map(|(wave, _)| *wave));
        let goal = match stepper.map(|wave| self.last_instruction_of(wave, stage)) {
            Some(Err(landmark)) => return Outcome::At(landmark),
            Some(Ok(goal)) => Some(goal),
            None => None,
        };
        let stepped = Vec::from_iter(stepper.map(|wave| Stop { wave, reason: Reason::Stepped }));
        let is_alone = matches!(self.resume.waves, Waves::Only(_)) && stage.watchpoints.is_empty();
        if let Some(goal) = goal.filter(|_| is_alone) {
            self.replay.seek(goal, stage);
            return Outcome::Stopped(stepped);
        } else if now.tick == 0 {
            return self.cross_backward(stage);
        }
        let start = self.replay.start_before(now).max(goal.unwrap_or(Moment { tick: 0, ..now }));
        let (tick, mut stops) =
            self.last_stops(start, now.tick, stage).unwrap_or((start.tick, Vec::new()));
        let moment = Moment { tick, ..now };
        self.replay.seek(moment, stage);
        if goal == Some(moment) {
            stops.retain(|stop| stop.reason != Reason::Breakpoint);
            stops.extend(stepped);
        }
        if stops.is_empty() { Outcome::GoesOn } else { Outcome::Stopped(stops) }
    }

    /// The stops at the last instruction of a stretch that has any, and the tick before it.
    fn last_stops(
        &mut self,
        start: Moment,
        end: u64,
        stage: &mut Stage<'_>,
    ) -> Option<(u64, Vec<Stop>)> {
        self.replay.seek(start, stage);
        let mut last: Option<(u64, Vec<Stop>)> = None;
        self.replay.scene.play(end, stage, &mut |tick, stop| {
            if is_wanted(&self.resume, &stop) {
                let tick = tick - u64::from(stop.reason != Reason::Breakpoint);
                last.take_if(|(earlier, _)| *earlier != tick);
                // A watchpoint's stop takes in the breakpoint that its wave stands on.
                let stops = &mut last.get_or_insert((tick, Vec::new())).1;
                stops.retain(|other| other.reason != Reason::Breakpoint);
                stops.push(stop);
            }
            false
        });
        last
    }

    fn cross_backward(&mut self, stage: &mut Stage<'_>) -> Outcome {
        let now = self.scene().moment.epoch;
        if now == stage.memory.journal.epochs().start {
            return Outcome::At(Landmark::Start);
        }
        let end = Moment { epoch: now - 1, tick: stage.epoch(now - 1).instructions };
        self.replay.seek(end, stage);
        changed_after(stage, end.epoch).map_or(Outcome::GoesOn, Outcome::At)
    }

    /// The moment before the last instruction that a wave has executed.
    fn last_instruction_of(&self, wave: WaveId, stage: &Stage<'_>) -> Result<Moment, Landmark> {
        let Scene { moment: now, entry, used, .. } = *self.scene();
        if self.scene().residents().any(|it| it.info.id == wave && it.wave.executed() == 0) {
            return Err(Landmark::StartOfWave);
        }
        for epoch in (stage.memory.journal.epochs().start..=now.epoch).rev() {
            let (all, whole) = (&stage.epoch(epoch).entries, stage.epoch(epoch).instructions);
            let is_partial = epoch == now.epoch && used > 0;
            let past =
                if epoch == now.epoch { &all[..entry + usize::from(is_partial)] } else { all };
            let mut tick = if epoch == now.epoch { now.tick } else { whole };
            for (back, entry) in past.iter().rev().enumerate() {
                if matches!(entry, Entry::Turn { wave: other, .. } if *other == wave) {
                    return Ok(Moment { epoch, tick: tick - 1 });
                }
                tick -= if is_partial && back == 0 { used.into() } else { entry.instructions() };
            }
        }
        Err(Landmark::Start)
    }
}

/// A fault has been reported when it happened, and the replay knows what came of it.
fn is_wanted(resume: &Resume, stop: &Stop) -> bool {
    match (&stop.reason, &resume.waves) {
        (Reason::Fault(_), _) => false,
        (Reason::Breakpoint, Waves::Only(waves)) => waves.contains(&stop.wave),
        _ => true,
    }
}

/// The watched memory that differs between an epoch's end, where the replay is, and the next one's start.
fn changed_after(stage: &Stage<'_>, epoch: u64) -> Option<Landmark> {
    let watched = stage.watchpoints.iter().filter(|it| it.watch.space == Space::Global);
    let mut watched = watched.filter(|it| it.watch.access != Access::Read).peekable();
    watched.peek()?;
    let (before, after) = (stage.memory.past.as_ref()?, &stage.memory_of(epoch + 1));
    let value = |past: &PastMemory, range: &std::ops::Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        stage.memory.peek_at(past, range.start, &mut bytes).ok().map(|count| (count, bytes))
    };
    let changed = watched.filter(|it| {
        let values = value(before, &it.watch.range).zip(value(after, &it.watch.range));
        values.is_some_and(|(old, new)| old != new)
    });
    let ids: Vec<WatchId> = changed.map(|it| it.id).collect();
    (!ids.is_empty()).then_some(Landmark::Change(ids))
}
