//! What the hardware back ends have in common in carrying out a [`Resume`].

use std::collections::BTreeMap;

use crate::gpu::{Reason, Resume, Step, Stop, Waves};
use crate::isa::{LaneMask, WaveId, WaveInfo};

/// What the debugger wants of a wave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Goal {
    Stay,
    Run,
    Step(Step),
}

/// Gives each wave its goal. Returns a stop for each wave that was to step, and has ended.
pub fn assign<W>(
    resume: &Resume,
    waves: &mut BTreeMap<WaveId, W>,
    goal: fn(&mut W) -> &mut Goal,
) -> Vec<Stop> {
    let (named, of_named, of_others) = match &resume.waves {
        Waves::Only(named) => (named, Goal::Run, Goal::Stay),
        Waves::AllBut(named) => (named, Goal::Stay, Goal::Run),
    };
    for wave in waves.values_mut() {
        *goal(wave) = of_others.clone();
    }
    for id in named {
        if let Some(wave) = waves.get_mut(id) {
            *goal(wave) = of_named.clone();
        }
    }
    let mut ended = Vec::new();
    for (id, step) in &resume.steps {
        match waves.get_mut(id).map(goal) {
            Some(Goal::Stay) => {}
            Some(goal) => *goal = Goal::Step(step.clone()),
            None => ended.push(Stop { wave: *id, reason: Reason::Ended }),
        }
    }
    ended
}

/// Whether a wave that has moved to `pc` has finished its step. `exec` is called only if it matters.
pub fn has_arrived<E>(
    step: &Step,
    pc: u64,
    exec: impl FnOnce() -> Result<LaneMask, E>,
) -> Result<bool, E> {
    Ok(match step {
        Step::Instruction => true,
        Step::Leave(range) => !range.contains(&pc),
        Step::Rejoin(lane) => exec()?.contains(*lane),
    })
}

/// The order of the grid, in which waves are listed and reported wherever the GPU has put them.
pub fn rank(info: &WaveInfo) -> impl Ord + use<> {
    (info.launch, info.block.z, info.block.y, info.block.x, info.index, info.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_that_is_held_does_not_step_and_one_that_has_ended_says_so() {
        let mut waves = BTreeMap::from([1, 2, 3].map(|id| (WaveId(id), Goal::Stay)));
        let steps = [1, 2, 4].map(|id| (WaveId(id), Step::Instruction)).into();
        let resume = Resume { waves: Waves::AllBut(vec![WaveId(1)]), steps };
        let ended = assign(&resume, &mut waves, |goal| goal);
        assert_eq!(ended, [Stop { wave: WaveId(4), reason: Reason::Ended }]);
        assert!(waves.into_values().eq([Goal::Stay, Goal::Step(Step::Instruction), Goal::Run]));
    }
}
