//! What the client's requests to resume and stop mean for waves.

use super::Gpu;
use super::control::Others;
use super::findings::{Finding, Kind};
use super::roster::{FEW, Life, Listed};
use crate::debugger::{Action, ResumeKind, Selector};
use crate::host::{Signal, ThreadId};
use crate::isa::{LaneMask, WaveId};

impl Gpu {
    /// `in_flight` is a thread whose stop the client has not yet received.
    pub fn resume(
        &mut self,
        actions: &[Action],
        non_stop: bool,
        selected: Option<ThreadId>,
        in_flight: Option<ThreadId>,
    ) {
        self.control.non_stop = non_stop;
        let pid = self.pid;
        let here = |action: &&Action| match action.threads {
            Selector::Thread(thread) => thread.pid == pid,
            threads => threads.covers_all_of(pid),
        };
        let actions: Vec<_> = actions.iter().filter(here).cloned().collect();
        if actions.is_empty() {
            return;
        }
        self.control.is_released = true;
        self.control.reconsider();
        self.catalog.announcer.take_if(|thread| {
            Some(*thread) != in_flight
                && (!non_stop || Action::for_thread(&actions, *thread).is_some())
        });
        self.control.others = self.others_under(&actions);
        if non_stop && self.control.others == Others::Held {
            self.list_some();
        }
        let is_ahead = self.hand_over(&actions, selected);
        let mut passed = None;
        let waves: Vec<_> =
            self.roster.iter().map(|listed| (listed.info.id, listed.thread)).collect();
        for (wave, thread) in waves.into_iter().filter(|(_, thread)| Some(*thread) != in_flight) {
            if let Some(action) = Action::for_thread(&actions, thread) {
                let goal = self.furthest(wave, &action.goal);
                passed = self.set_goal(wave, goal).or(passed);
            }
        }
        self.control.passed = passed.or(self.control.passed.filter(|_| non_stop));
        if !non_stop {
            self.follow_step(is_ahead);
            self.choose_front(selected);
            self.breakpoints.lifted.retain(|address| Some(*address) == passed);
            self.watchpoints.forget_deleted();
        }
        self.breakpoints.familiar = self.breakpoints.set.keys().copied().chain(passed).collect();
        self.breakpoints.seen.retain(|address| self.breakpoints.familiar.contains(address));
    }

    fn others_under(&self, actions: &[Action]) -> Others {
        let for_all = actions.iter().find(|action| action.threads.covers_all_of(self.pid));
        let is_host = |action: &&Action| !matches!(action.threads, Selector::Thread(id) if super::is_wave(id));
        let halts = |action: &Action| matches!(action.goal, ResumeKind::Stop(_));
        match for_all {
            Some(action) if halts(action) => Others::Held,
            Some(_) => Others::Free,
            None if self.control.non_stop && actions.iter().all(halts) => self.control.others,
            None if self.control.non_stop => Others::Free,
            None if actions.iter().filter(is_host).any(|a| a.goal != ResumeKind::Step) => {
                Others::Silent
            }
            None => Others::Held,
        }
    }

    /// Gives a request to halt everything a few waves to report.
    fn list_some(&mut self) {
        for info in self.survey().into_iter().take(FEW) {
            if self.roster.get(info.id).is_none() {
                self.enlist_quietly(info);
                self.enlist(info).goal = Some(ResumeKind::Continue);
            }
        }
    }

    /// Returns the address of the breakpoint that the goal is to step past, if it is.
    fn set_goal(&mut self, wave: WaveId, goal: ResumeKind) -> Option<u64> {
        let listed = self.roster.get_mut(wave)?;
        // Only a stopped thread can be resumed, and only a running one halted.
        if matches!(goal, ResumeKind::Stop(_)) != listed.goal.is_some() {
            return None;
        }
        listed.goal = Some(goal.clone());
        if let ResumeKind::Stop(signal) = goal {
            self.halt(wave, signal);
            return None;
        }
        // gdb steps a wave past its breakpoint before it resumes anything else.
        if self.is_lost && goal == ResumeKind::Step {
            listed.life = Life::Buried;
            self.add_finding(wave, Kind::Ended);
            return None;
        }
        if listed.life != Life::Alive {
            listed.life = Life::Gone;
        }
        listed.displaced.take_if(|_| goal != ResumeKind::Step);
        let (is_displaced, offer) = (listed.displaced.is_some(), listed.offer);
        self.control.in_question.take_if(|other| *other == wave);
        let pc = (goal == ResumeKind::Step).then(|| {
            self.hold();
            self.pc(wave).ok()
        });
        let passed = pc.flatten().filter(|pc| is_displaced || self.breakpoints.lifted.contains(pc));
        let listed = self.roster.get_mut(wave)?;
        (listed.passes_breakpoint, listed.awaits_lane) = (passed.is_some(), false);
        // The user has selected this wave, and seen it at a breakpoint that it has yet to report.
        let is_seen = |address| {
            Some(address) == passed || goal.is_step() && self.breakpoints.seen.contains(&address)
        };
        self.findings.remove_of(wave, |kind| match kind {
            Kind::Hit { address, .. } | Kind::Match { address, .. } => is_seen(*address),
            _ => false,
        });
        match offer.and_then(|offer| offer.hit).filter(|(address, _)| Some(*address) == passed) {
            Some((address, lanes)) => {
                self.add_finding(wave, Kind::Hit { address, lanes: Some(lanes) })
            }
            None => self.return_focus(wave),
        }
        passed
    }

    fn halt(&mut self, wave: WaveId, signal: Option<Signal>) {
        self.hold();
        if self.device.wave(wave).is_err()
            && let Some(listed) = self.roster.get_mut(wave)
        {
            listed.life = Life::Buried;
        }
        self.findings.push_front(Finding::new(wave, Kind::Halted(signal)));
    }

    /// All-stop: the client is about to hear of a stop, after which nothing runs.
    pub fn stop(&mut self) {
        self.hold();
        self.tell_of_waves_let_past();
        let control = &mut self.control;
        (control.is_released, control.others, control.front) = (false, Others::Held, None);
        for listed in self.roster.iter_mut() {
            (listed.goal, listed.passes_breakpoint) = (None, false);
            let last = self.findings.of(listed.info.id).last();
            if last.is_some_and(|(_, finding)| matches!(finding.kind, Kind::Ended)) {
                listed.life = Life::Gone;
            }
        }
        self.findings.revise_recent(|kind| match kind {
            Kind::Moved | Kind::Stepped | Kind::Ended | Kind::Halted(_) => None,
            // The user may change the condition, or what it reads.
            Kind::Match { address, lane, rest } => {
                Some(Kind::Hit { address, lanes: Some(LaneMask(rest.0 | LaneMask::only(lane).0)) })
            }
            kind => Some(kind),
        });
    }

    pub fn stop_was_shown(&mut self) {
        if !self.control.is_between_commands {
            self.focus.wave = self.control.in_question.or(self.focus.wave);
        }
        if let Some(listed) = self.control.in_question.and_then(|wave| self.roster.get_mut(wave))
            && let Some(offer) = listed.offer.take()
        {
            self.breakpoints
                .seen
                .extend(offer.hit.filter(|_| offer.is_cause).map(|(address, _)| address));
        }
        self.forget_steps();
        self.control.lead = None;
        (self.control.row, self.control.skipped_call) = (None, None);
        self.control.front_steps = 0;
        self.control.returns.clear();
        self.control.front_hits = 0;
        self.control.is_between_commands = true;
        self.control.reconsider();
    }

    pub fn has_goals(&self) -> bool {
        self.roster.iter().any(|listed| listed.goal.is_some() && listed.life != Life::Gone)
    }

    pub fn is_stepping(&self) -> bool {
        self.control.front.is_some()
    }

    /// The wave to stop for Ctrl-C, if any runs.
    fn running_wave(&mut self) -> Option<WaveId> {
        let waves = self.survey();
        let is_preferred = |l: &&Listed| {
            (Some(l.info.id) == self.control.front(), Some(l.info.id) == self.control.subject)
        };
        if let Some(listed) = self
            .roster
            .iter()
            .filter(|l| l.is_resumed())
            .min_by_key(|l| std::cmp::Reverse(is_preferred(l)))
        {
            return Some(listed.info.id);
        }
        let info = *waves.iter().find(|info| self.is_resumed(info.id))?;
        self.enlist_quietly(info);
        Some(info.id)
    }

    /// All-stop: names the wave in which to report Ctrl-C.
    pub fn interrupt(&mut self) -> Option<ThreadId> {
        let wave = self.running_wave()?;
        self.control.was_reported(wave);
        Some(self.roster.get(wave)?.thread)
    }

    /// Non-stop: halts one wave, and says whether there was one.
    pub fn halt_any(&mut self, halt: &ResumeKind) -> bool {
        self.running_wave().map(|wave| self.set_goal(wave, halt.clone())).is_some()
    }
}
