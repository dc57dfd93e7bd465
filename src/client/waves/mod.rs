//! The few waves that gdb knows as threads, and the ids that it knows them by.

mod lane_threads;
mod reentry;
mod thread;

use std::collections::BTreeMap;

pub use thread::{PC, WaveThread};

use super::intent::{Intent, IntentTracker, StepMeaning};
use crate::debugger::{
    Action, Debugger, Gpu, Life, ResumeKind, Selector, StopReason, Untracked, WaveResume,
};
use crate::host::{Pid, ThreadId};
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};
use lane_threads::Cache;

/// Above every thread id that Linux gives out. The ids of waves follow it.
const SOLIB_EVENT_TID: i32 = 10_000_000;
/// With no more waves than this, all are listed.
const MAX_LISTED_UNASKED: usize = 16;

pub fn is_wave(id: ThreadId) -> bool {
    id.tid.as_raw() > SOLIB_EVENT_TID
}

pub fn solib_event_thread(pid: Pid) -> ThreadId {
    ThreadId { pid, tid: Pid::from_raw(SOLIB_EVENT_TID) }
}

/// A wave's thread as the list has it.
pub struct Listing {
    pub id: ThreadId,
    pub name: String,
    pub remark: Option<String>,
}

/// Gives out the ids that gdb has not met.
#[derive(Debug, Default)]
struct Ids(i32);

impl Ids {
    fn next(&mut self, pid: Pid) -> ThreadId {
        self.0 = self.0 % (i32::MAX - SOLIB_EVENT_TID) + 1;
        ThreadId { pid, tid: Pid::from_raw(SOLIB_EVENT_TID + self.0) }
    }
}

#[derive(Debug, Default)]
pub struct WaveThreads {
    waves: BTreeMap<(Pid, WaveId), WaveThread>,
    ids: Ids,
    /// The wave whose lanes are listed, if the user wants any.
    expanded: Option<(Pid, WaveId)>,
    /// The wave that has last stopped, until the next list of threads.
    last_stop: Option<(Pid, WaveId)>,
    /// The thread that the present command is about.
    followed: Option<ThreadId>,
    /// The last request has resumed every thread, so that any may answer.
    were_all_resumed: bool,
}

impl WaveThreads {
    pub fn get(&self, thread: ThreadId) -> Option<&WaveThread> {
        self.waves.values().find(|wave| is_wave(thread) && wave.threads.contains(thread))
    }

    pub fn get_mut(&mut self, thread: ThreadId) -> Option<&mut WaveThread> {
        self.waves.values_mut().find(|wave| is_wave(thread) && wave.threads.contains(thread))
    }

    /// The wave and the lane that a thread shows, if the wave is stopped and has not ended.
    pub fn viewer(&self, gpu: &Gpu, thread: ThreadId) -> Option<(WaveId, Lane)> {
        let (tracked, lane) = self.get(thread)?.stopped(gpu, thread).ok()?;
        (tracked.life == Life::Alive).then_some((tracked.info.id, lane))
    }

    pub fn is_alive(&self, gpu: &mut Gpu, thread: ThreadId) -> bool {
        let Some(tracked) = self.get(thread).and_then(|wave| wave.tracked(gpu)) else {
            return false;
        };
        match (tracked.life, tracked.info.id) {
            (Life::Alive, wave) => {
                gpu.inspector.device.is_running() || gpu.inspector.device.wave(wave).is_ok()
            }
            (life, _) => life == Life::OnTombstone,
        }
    }

    /// Lists the lanes of this thread's wave from now on, if it has one.
    pub fn expand(&mut self, thread: ThreadId) {
        if let Some(wave) = self.get(thread) {
            self.expanded = Some((thread.pid, wave.wave));
        }
    }

    /// Lists the lanes of the wave that has just stopped from now on, if one has.
    pub fn expand_last_stop(&mut self) {
        self.expanded = self.last_stop.take().or(self.expanded);
    }

    pub fn forget_process(&mut self, pid: Pid) {
        self.waves.retain(|(of, _), _| *of != pid);
    }

    /// The thread of a wave that the debugger tracks, which is new if gdb has not met it.
    pub fn thread_of(&mut self, gpu: &Gpu, wave: WaveId) -> Option<&mut WaveThread> {
        let (pid, tracked) = (gpu.inspector.pid, gpu.control.waves().get(wave)?);
        if self.waves.get(&(pid, wave)).is_none_or(|known| known.tracked(gpu).is_none()) {
            self.waves.retain(|(of, _), known| *of != pid || known.tracked(gpu).is_some());
            self.waves.insert((pid, wave), WaveThread::new(tracked, self.ids.next(pid)));
        }
        self.waves.get_mut(&(pid, wave))
    }

    /// The id by which gdb knows a tracked wave, if it does.
    pub fn id_of(&self, pid: Pid, wave: WaveId) -> Option<ThreadId> {
        self.waves.get(&(pid, wave)).map(|wave| wave.threads.primary())
    }

    /// The thread that reports a wave's stop: that of the lane in focus, unless gdb waits for another.
    pub fn report(
        &mut self,
        gpu: &mut Gpu,
        wave: WaveId,
        reason: &StopReason,
        non_stop: bool,
    ) -> Option<ThreadId> {
        self.last_stop = Some((gpu.inspector.pid, wave));
        let were_all_resumed = self.were_all_resumed;
        let thread = self.thread_of(gpu, wave)?;
        // gdb heeds a watchpoint on a local only in the thread in which it was set.
        let is_awaited =
            gpu.control.stepped_wave() == Some(wave) && !matches!(reason, StopReason::Watch { .. });
        if !is_awaited && !thread.is_stepping_over() && were_all_resumed {
            thread.threads.report_in(thread.tracked(gpu)?.lane);
        }
        thread.note_stop(gpu, reason, non_stop);
        Some(thread.threads.primary())
    }

    /// Gives a request to stop everything a few waves to report, in non-stop mode.
    pub fn track_some(gpu: &mut Gpu) {
        if gpu.control.untracked() == Untracked::Free {
            for info in
                gpu.control.refresh_waves(&mut gpu.inspector).into_iter().take(MAX_LISTED_UNASKED)
            {
                gpu.control.track(&mut gpu.inspector, info);
            }
        }
    }

    /// The threads of a GPU's waves. With `keeps_lane`, those of the expanded wave's lanes are among
    /// them, and so are the threads that it asks for of other waves' lanes.
    pub fn list(
        &mut self,
        gpu: &mut Gpu,
        non_stop: bool,
        keeps_lane: Option<&dyn Fn(WaveId, Lane) -> bool>,
    ) -> Vec<Listing> {
        let all = gpu.control.refresh_waves(&mut gpu.inspector);
        gpu.control.forget_exited_waves();
        // In non-stop mode gdb takes it that a thread which it finds in the list is running.
        if all.len() <= MAX_LISTED_UNASKED
            && (!non_stop || gpu.control.untracked() == Untracked::Free)
        {
            for info in all {
                gpu.control.track(&mut gpu.inspector, info);
            }
        }
        let pid = gpu.inspector.pid;
        let mut listings = Vec::new();
        for wave in Vec::from_iter(gpu.control.waves().iter().map(|tracked| tracked.info.id)) {
            self.thread_of(gpu, wave);
            let Some(thread) = self.waves.get_mut(&(pid, wave)) else { continue };
            let Some(tracked) = thread.tracked(gpu) else { continue };
            let keeps_lane = keeps_lane.filter(|_| tracked.life == Life::Alive);
            let is_expanded = keeps_lane.is_some() && self.expanded == Some((pid, wave));
            thread.threads.retain(tracked.lane, |lane| {
                is_expanded || keeps_lane.is_some_and(|it| it(wave, lane))
            });
            for lane in tracked.info.lanes.iter().filter(|_| is_expanded) {
                thread.threads.add(lane, || self.ids.next(pid));
            }
            listings.extend(describe(gpu, thread).unwrap_or_default());
        }
        listings
    }

    /// The user has given a new command. `selected` is the thread in which that was, if known.
    pub fn begin_command(&mut self, debugger: &Debugger, followed: Option<ThreadId>) {
        self.followed = followed;
        for ((pid, _), wave) in &mut self.waves {
            if debugger
                .gpu(*pid)
                .and_then(|gpu| wave.tracked(gpu))
                .is_some_and(|it| it.is_stopped())
            {
                wave.begin_command();
            }
        }
    }

    /// The lane of the thread that the present command is about, if that is not its wave's primary.
    pub fn followed_lane(&self) -> Option<Lane> {
        self.get(self.followed?)?.threads.lane_of(self.followed?)
    }

    /// What a request to resume asks of the waves that it names.
    pub fn resume(
        &mut self,
        debugger: &mut Debugger,
        intent: &Intent,
        tracker: &mut IntentTracker,
        in_flight: Option<ThreadId>,
    ) -> Vec<(Pid, WaveId, WaveResume)> {
        self.last_stop = None;
        self.were_all_resumed =
            intent.actions.iter().any(|it| !matches!(it.threads, Selector::Thread(_)));
        let mut requests = Vec::new();
        for (&(pid, id), wave) in &mut self.waves {
            let Some(gpu) = debugger.gpu_mut(pid).filter(|gpu| wave.tracked(gpu).is_some()) else {
                continue;
            };
            let is_ahead = hand_over(gpu, wave, &intent.actions, self.followed);
            let primary = wave.threads.primary();
            let action =
                Action::for_thread(&intent.actions, primary).filter(|_| Some(primary) != in_flight);
            let is_stopped = wave.tracked(gpu).is_some_and(|tracked| tracked.is_stopped());
            let resume = match action.map(|action| &action.goal) {
                None => continue,
                Some(ResumeKind::Stop(signal)) => WaveResume::Stop(*signal),
                Some(_) if !is_stopped => continue,
                Some(ResumeKind::Continue) => {
                    wave.note_continue();
                    WaveResume::Continue
                }
                Some(ResumeKind::Step | ResumeKind::RangeStep(_)) => {
                    let meaning = intent.steps.iter().find(|(thread, _)| *thread == primary);
                    let meaning =
                        meaning.map_or(StepMeaning::Instruction, |(_, meaning)| meaning.clone());
                    let is_over_call = matches!(meaning, StepMeaning::OverInlinedCall(_));
                    let pc = gpu.inspector.pc(id).unwrap_or_default();
                    let resume = wave.begin_step(gpu.inspector.code.map(), pc, meaning);
                    if !wave.is_stepping_over() {
                        self.followed = Some(primary);
                    }
                    match resume {
                        WaveResume::Step(range) if is_ahead => WaveResume::FinishStep(range),
                        WaveResume::Step(call) if is_over_call && !call.is_empty() => {
                            tracker.note_inlined_call(call.clone());
                            WaveResume::Step(call)
                        }
                        resume => resume,
                    }
                }
            };
            requests.push((pid, id, resume));
        }
        requests
    }
}

/// Makes the thread that a request means its wave's primary.
///
/// Before gdb steps a lane's thread, it steps the thread that stopped over its breakpoint. Says
/// whether the wave has in this way done the first instruction of its step already.
fn hand_over(
    gpu: &mut Gpu,
    wave: &mut WaveThread,
    actions: &[Action],
    followed: Option<ThreadId>,
) -> bool {
    if !wave.threads.has_others() {
        return false;
    }
    let named = actions.iter().find_map(|action| match action.threads {
        Selector::Thread(thread) if wave.threads.contains(thread) => Some((thread, action)),
        _ => None,
    });
    let meant = named.map(|(thread, _)| thread).or(followed);
    let swapped = meant.and_then(|thread| wave.threads.make_primary(thread));
    if let Some((lane, _)) = swapped {
        gpu.control.set_focus(wave.wave, lane);
    }
    wave.threads.note_resume(actions);
    matches!(swapped, Some((_, Cache::Stale)))
        && named.is_some_and(|(_, action)| action.goal.is_step())
}

/// An entry for each thread of a wave. IDEs show only the name, so a lane's is part of that.
fn describe(gpu: &mut Gpu, wave: &WaveThread) -> Option<Vec<Listing>> {
    let tracked = wave.tracked(gpu)?;
    let (info, lane, life, is_stopped) =
        (tracked.info, tracked.lane, tracked.life, tracked.is_stopped());
    let (id, name) = (wave.threads.primary(), gpu.inspector.code.wave_name(&info));
    if life != Life::Alive || !is_stopped {
        let remark = (life != Life::Alive).then(|| "ended".into());
        return Some(vec![Listing { id, name, remark }]);
    }
    let active = gpu.inspector.active_lanes(info.id).unwrap_or_default();
    if !wave.threads.has_others() {
        return Some(vec![Listing { id, name, remark: Some(lane_name(&info, lane, active)) }]);
    }
    let listing = |(lane, id)| Listing {
        id,
        name: format!("{name} {}", lane_name(&info, lane, active)),
        remark: None,
    };
    Some(wave.threads.all(lane).into_iter().map(listing).collect())
}

fn lane_name(info: &WaveInfo, lane: Lane, active: LaneMask) -> String {
    let thread = info.is_placed().then(|| format!(", thread {}", info.thread(lane)));
    let state = if active.contains(lane) { "" } else { ", inactive" };
    format!("lane {lane}{}{state}", thread.unwrap_or_default())
}
