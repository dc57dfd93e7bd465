//! What a request to resume asks of one GPU.

use super::schedule::Untracked;
use super::waves::TrackedWaves;
use crate::debugger::events::{ResumeKind, Resumption, WaveResume};
use crate::host::Pid;
use crate::isa::WaveId;

#[derive(Clone, Debug)]
pub struct Request {
    pub non_stop: bool,
    /// What the untracked waves do from now on, unless that stays as it is.
    pub untracked: Option<Untracked>,
    /// What some tracked waves do. The others stay as they are.
    pub waves: Vec<(WaveId, WaveResume)>,
}

impl Request {
    /// `in_flight` is a wave whose stop the client has yet to receive, and which it so cannot mean.
    pub fn new(
        resumption: &Resumption,
        pid: Pid,
        tracked: &TrackedWaves,
        non_stop: bool,
        in_flight: Option<WaveId>,
    ) -> Self {
        let actions = || resumption.actions.iter().filter(|action| action.threads.touches(pid));
        let for_all = actions().find(|action| action.threads.covers_all_of(pid)).map(|it| &it.goal);
        let untracked = match for_all {
            Some(ResumeKind::Stop(_)) => Some(Untracked::Held),
            Some(_) => Some(Untracked::Free),
            None if non_stop && resumption.only_stops(pid) => None,
            None if non_stop => Some(Untracked::Free),
            None if actions().any(|action| action.goal != ResumeKind::Step) => {
                Some(Untracked::Silent)
            }
            None => Some(Untracked::Held),
        };
        let for_all = for_all.map(|kind| match kind {
            ResumeKind::Continue => WaveResume::Continue,
            ResumeKind::Step => WaveResume::Step(0..0),
            ResumeKind::RangeStep(range) => WaveResume::Step(range.clone()),
            ResumeKind::Stop(signal) => WaveResume::Stop(*signal),
        });
        let resume_of = |wave: WaveId| {
            let named = resumption.waves.iter().find(|(of, id, _)| (*of, *id) == (pid, wave));
            Some((wave, named.map(|(.., resume)| resume).or(for_all.as_ref())?.clone()))
        };
        let waves = tracked.iter().map(|it| it.info.id).filter(|wave| Some(*wave) != in_flight);
        Self { non_stop, untracked, waves: waves.filter_map(resume_of).collect() }
    }
}
