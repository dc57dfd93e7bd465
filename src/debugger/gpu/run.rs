//! Turns the client's goals for a few threads into orders for a whole device.
//!
//! gdb resumes everything while it steps one thread, and expects that thread to get there. So the
//! wave that the user is following runs first and alone. Its block joins in when it waits at a
//! barrier, and all the others only when it takes long.

use std::collections::{HashMap, HashSet};

use super::Gpu;
use super::findings::{Finding, Kind};
use super::roster::{FEW, Life, Listed};
use crate::debugger::{Action, Breakpoint, Goal, Selector};
use crate::gpu::{Resume, Step, Waves};
use crate::host::ThreadId;
use crate::isa::{LaneMask, WaveId};

/// What the waves do that the client does not know of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Others {
    #[default]
    Held,
    /// They run, for the sake of a host thread that may wait for them, but report nothing.
    Silent,
    Free,
}

/// Who runs with the wave in front.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Company {
    Alone,
    Block(Vec<WaveId>),
    Everyone,
}

/// The wave that the user's command is about, from that command to the stop that ends it.
#[derive(Clone, Copy, Debug)]
struct Lead {
    wave: WaveId,
    /// The command is surely one that steps, and not `continue` with a new breakpoint.
    is_stepped: bool,
    /// It has had its turn alone, and not got there.
    takes_long: bool,
}

#[derive(Debug, Default)]
pub struct Control {
    pub non_stop: bool,
    /// The client lets something of this process run.
    is_released: bool,
    has_new_orders: bool,
    others: Others,
    front: Option<(WaveId, Company)>,
    lead: Option<Lead>,
    /// The wave that was selected when the user gave the present command.
    subject: Option<WaveId>,
    /// The user has seen a stop, so the next request begins a new command.
    is_between_commands: bool,
    /// The wave that last reported, until the client shows that stop or passes over it.
    in_question: Option<WaveId>,
    /// Nothing that may run can move.
    is_stuck: bool,
    /// The breakpoint that a wave is being stepped past.
    pub passed: Option<u64>,
    /// The one whose lanes are being offered, as it was before the client took it out.
    pub offered: Breakpoint,
    pub launches_met: HashSet<u64>,
}

impl Control {
    pub fn reconsider(&mut self) {
        self.has_new_orders = true;
        self.is_stuck = false;
    }

    pub fn has_new_orders(&self) -> bool {
        self.has_new_orders && self.is_released
    }

    pub fn front(&self) -> Option<WaveId> {
        self.front.as_ref().map(|(wave, _)| *wave)
    }

    pub fn goal_of_others(&self) -> Option<Goal> {
        (self.others == Others::Free).then_some(Goal::Continue)
    }

    /// In non-stop mode gdb takes it that a thread which it finds in the list is running.
    pub fn may_list_unasked(&self) -> bool {
        !self.non_stop || self.others == Others::Free
    }

    /// Whether a wave can leave the thread list without upsetting the client.
    pub fn can_spare(&self, listed: &Listed) -> bool {
        let wave = Some(listed.info.id);
        let is_awaited = self.non_stop && listed.goal != Some(Goal::Continue);
        !is_awaited && wave != self.subject && wave != self.in_question && wave != self.front()
    }

    pub fn was_reported(&mut self, wave: WaveId) {
        self.in_question = Some(wave);
        if let Some(lead) = self.lead.as_mut().filter(|lead| lead.wave == wave) {
            lead.takes_long = false;
        }
        self.reconsider();
    }
}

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
        let mut passed = None;
        let waves: Vec<_> =
            self.roster.iter().map(|listed| (listed.info.id, listed.thread)).collect();
        for (wave, thread) in waves.into_iter().filter(|(_, thread)| Some(*thread) != in_flight) {
            if let Some(action) = Action::for_thread(&actions, thread) {
                passed = self.set_goal(wave, action.goal.clone()).or(passed);
            }
        }
        self.control.passed = passed.or(self.control.passed.filter(|_| non_stop));
        if !non_stop {
            self.choose_front(selected);
            self.breakpoints.lifted.retain(|address| Some(*address) == passed);
            self.watchpoints.forget_deleted();
        }
        self.breakpoints.familiar = self.breakpoints.set.keys().copied().chain(passed).collect();
    }

    fn others_under(&self, actions: &[Action]) -> Others {
        let for_all = actions.iter().find(|action| action.threads.covers_all_of(self.pid));
        let is_host = |action: &&Action| !matches!(action.threads, Selector::Thread(id) if super::is_wave(id));
        let halts = |action: &Action| matches!(action.goal, Goal::Halt(_));
        match for_all {
            Some(action) if halts(action) => Others::Held,
            Some(_) => Others::Free,
            None if self.control.non_stop && actions.iter().all(halts) => self.control.others,
            None if self.control.non_stop => Others::Free,
            None if actions.iter().filter(is_host).any(|a| a.goal != Goal::Step) => Others::Silent,
            None => Others::Held,
        }
    }

    /// Gives a request to halt everything a few waves to report.
    fn list_some(&mut self) {
        for info in self.survey().into_iter().take(FEW) {
            if self.roster.get(info.id).is_none() {
                self.enlist_quietly(info);
                self.enlist(info).goal = Some(Goal::Continue);
            }
        }
    }

    /// Returns the address of the breakpoint that the goal is to step past, if it is.
    fn set_goal(&mut self, wave: WaveId, goal: Goal) -> Option<u64> {
        let listed = self.roster.get_mut(wave)?;
        // Only a stopped thread can be resumed, and only a running one halted.
        if matches!(goal, Goal::Halt(_)) != listed.goal.is_some() {
            return None;
        }
        listed.goal = Some(goal.clone());
        if let Goal::Halt(signal) = goal {
            self.halt(wave, signal);
            return None;
        }
        if listed.life != Life::Alive {
            listed.life = Life::Gone;
        }
        listed.displaced.take_if(|_| goal != Goal::Step);
        let (is_displaced, offer) = (listed.displaced.is_some(), listed.offer);
        self.control.in_question.take_if(|other| *other == wave);
        let pc = (goal == Goal::Step).then(|| {
            self.hold();
            self.pc(wave).ok()
        });
        let passed = pc.flatten().filter(|pc| is_displaced || self.breakpoints.lifted.contains(pc));
        let listed = self.roster.get_mut(wave)?;
        (listed.passes_breakpoint, listed.awaits_lane) = (passed.is_some(), false);
        if passed.is_some() {
            // The user has selected a wave that has yet to report this breakpoint, and so has seen it.
            self.findings.retain(|f| {
                f.wave != wave || !matches!(f.kind, Kind::Hit { .. } | Kind::Match { .. })
            });
        }
        match offer.and_then(|offer| offer.hit).filter(|(address, _)| Some(*address) == passed) {
            Some((address, lanes)) => {
                self.add_finding(wave, Kind::Hit { address, lanes: Some(lanes) })
            }
            None => self.return_focus(wave),
        }
        passed
    }

    fn halt(&mut self, wave: WaveId, signal: Option<crate::host::Signal>) {
        self.hold();
        if self.device.wave(wave).is_err()
            && let Some(listed) = self.roster.get_mut(wave)
        {
            listed.life = Life::Buried;
        }
        self.findings.push_front(Finding {
            wave,
            kind: Kind::Halted(signal),
            is_in_the_way: false,
        });
    }

    /// All-stop: works out from a request which wave the user is following.
    fn choose_front(&mut self, selected: Option<ThreadId>) {
        let is_resumed = |listed: &&Listed| listed.life == Life::Alive && listed.goal.is_some();
        if std::mem::take(&mut self.control.is_between_commands) {
            let subject = self.roster.iter().find(|listed| Some(listed.thread) == selected);
            self.control.subject = subject.map(|listed| listed.info.id);
        }
        let resumed = || self.roster.iter().filter(is_resumed);
        let stepper = resumed().find(|listed| listed.goal.as_ref().is_some_and(Goal::is_step));
        let stepper = stepper.map(|listed| (listed.info.id, listed.passes_breakpoint));
        let only =
            resumed().next().filter(|_| self.control.others != Others::Free).map(|l| l.info.id);
        if !self.control.lead.is_some_and(|lead| lead.is_stepped) {
            let stepped =
                stepper.filter(|(_, is_passing)| !is_passing).map(|(wave, _)| (wave, true));
            if let Some((wave, is_stepped)) = stepped.or_else(|| self.lead_by_breakpoints()) {
                self.control.lead = Some(Lead { wave, is_stepped, takes_long: false });
            }
        }
        let lead = self
            .control
            .lead
            .filter(|lead| self.roster.get(lead.wave).is_some_and(|l| is_resumed(&l)));
        let front = stepper.map(|(wave, _)| wave).or(only).or(lead.map(|lead| lead.wave));
        let takes_long = lead.is_some_and(|lead| lead.takes_long && Some(lead.wave) == front);
        let is_open = takes_long && self.control.others == Others::Free;
        self.control.front =
            front.map(|wave| (wave, if is_open { Company::Everyone } else { Company::Alone }));
    }

    /// `finish`, `advance` and `next` over a call show only as new breakpoints.
    fn lead_by_breakpoints(&mut self) -> Option<(WaveId, bool)> {
        let set = self.breakpoints.set.keys().copied();
        let new: Vec<_> = set.filter(|a| !self.breakpoints.familiar.contains(a)).collect();
        let listed = self.roster.get(self.control.subject?).filter(|_| !new.is_empty())?;
        let (wave, lane) = (listed.info.id, listed.lane);
        let returns =
            self.look(wave, lane, |view, code, state| view.return_addresses(code, state)).ok()?;
        Some((wave, returns.iter().any(|address| new.contains(address))))
    }

    /// The waves that ran have had their turn.
    pub(super) fn widen(&mut self, at_barrier: bool) {
        let waves = self.survey();
        let Some((wave, company)) = self.control.front.take() else {
            self.control.is_stuck = at_barrier;
            return;
        };
        let Some(info) = waves.iter().find(|info| info.id == wave) else { return };
        let is_passing = self.roster.get(wave).is_some_and(|listed| listed.passes_breakpoint);
        let company = match company {
            // The others must not be run past this same breakpoint for the sake of one `continue`.
            Company::Alone
                if at_barrier && is_passing && self.pc(wave).ok() != self.control.passed =>
            {
                self.add_finding(wave, Kind::Stepped);
                Company::Alone
            }
            Company::Alone if at_barrier => {
                let block = waves.iter().filter(|other| other.shares_block_with(info));
                let mates = block.map(|other| other.id).filter(|other| *other != wave);
                Company::Block([wave].into_iter().chain(mates).collect())
            }
            Company::Block(block) if at_barrier && self.mark_in_the_way(&block) => {
                Company::Block(block)
            }
            _ if self.control.others == Others::Free => {
                self.control.lead.iter_mut().for_each(|lead| lead.takes_long = true);
                Company::Everyone
            }
            company => {
                self.control.is_stuck = at_barrier;
                company
            }
        };
        self.control.front = Some((wave, company));
    }

    fn mark_in_the_way(&mut self, block: &[WaveId]) -> bool {
        let held = self.findings.iter_mut().filter(|f| block.contains(&f.wave) && !f.is_in_the_way);
        held.map(|finding| finding.is_in_the_way = true).count() > 0
    }

    /// Whether it is time to look into a finding.
    pub(super) fn is_ripe(&self, finding: &Finding) -> bool {
        let is_resumed = self.is_resumed(finding.wave);
        match &self.control.front {
            Some((wave, Company::Alone)) => finding.wave == *wave,
            Some((_, Company::Block(block))) => block.contains(&finding.wave),
            _ => {
                is_resumed
                    || self.control.others == Others::Silent
                        && self.roster.get(finding.wave).is_none()
            }
        }
    }

    fn is_resumed(&self, wave: WaveId) -> bool {
        self.roster.get(wave).map_or(self.control.others == Others::Free, |l| l.goal.is_some())
    }

    pub(super) fn may_report(&self, finding: &Finding) -> bool {
        let is_passing = self.roster.get(finding.wave).is_some_and(|l| l.passes_breakpoint);
        match finding.kind {
            Kind::Hit { .. } => return false,
            Kind::Match { address, .. }
                if !is_passing && !self.breakpoints.set.contains_key(&address) =>
            {
                return false;
            }
            // Only one offer can be open, since the client does not say which stop it has shown.
            Kind::Match { .. } if self.control.non_stop && !is_passing => {
                let is_offering = self.roster.iter().any(|l| l.offer.is_some_and(|o| o.is_cause));
                if is_offering || self.roster.is_full() {
                    return false;
                }
            }
            _ => {}
        }
        match &self.control.front {
            Some((wave, _)) if finding.wave == *wave => true,
            Some((_, Company::Alone)) => false,
            Some((_, Company::Block(_))) => finding.is_in_the_way && self.control.passed.is_none(),
            _ => self.is_resumed(finding.wave),
        }
    }

    /// Lets a wave that keeps a barrier shut go past its breakpoint, if reporting that would only
    /// take the user back to where they began to step, or cannot be done at all.
    pub(super) fn give_way(&mut self, index: usize) -> bool {
        let finding = &self.findings[index];
        let (Kind::Hit { address, .. } | Kind::Match { address, .. }) = finding.kind else {
            return false;
        };
        let lead =
            self.control.lead.filter(|lead| lead.is_stepped).and_then(|l| self.roster.get(l.wave));
        let is_old_news = lead.is_some_and(|lead| lead.seen_at.contains(&address));
        if !finding.is_in_the_way || !is_old_news && self.control.others == Others::Free {
            return false;
        }
        let is_alike = |other: &Finding| {
            other.is_in_the_way
                && matches!(other.kind, Kind::Match { address: at, .. } if at == address)
        };
        let before = self.findings.len();
        self.findings.remove(index);
        self.findings.retain(|other| !is_alike(other));
        let count = before - self.findings.len();
        let place = self.catalog.place(address).line;
        let place = place.map_or(format!("{address:#x}"), |(file, line)| format!("{file}:{line}"));
        let waves = if count == 1 { "1 wave".into() } else { format!("{count} waves") };
        self.messages.push(format!(
            "{waves} of this block ran past the breakpoint at {place}, to open the barrier"
        ));
        self.control.reconsider();
        true
    }

    /// Gives the device its orders, if they have changed.
    pub fn set_going(&mut self) {
        if !self.control.has_new_orders() {
            return;
        }
        if self.control.non_stop {
            self.drop_lifted_breakpoints();
        }
        self.sync_breakpoints();
        self.acknowledge_code();
        if self.is_running && self.orders() != self.last_orders {
            self.hold();
        }
        self.control.has_new_orders = false;
        let Some(orders) = self.orders().filter(|_| !self.is_running) else { return };
        // gdb would keep showing the registers of a thread that it has not resumed.
        if let Waves::Only(waves) = &orders.waves {
            self.roster.retain(|listed| listed.goal.is_some() || !waves.contains(&listed.info.id));
        }
        self.view = None;
        let result = self.device.resume(&orders);
        self.is_running = self.check(result).is_some();
        self.last_orders = Some(orders);
    }

    /// Non-stop: a breakpoint is surely gone unless a stopped wave may be stepped past it.
    fn drop_lifted_breakpoints(&mut self) {
        let is_needed = |address: &u64| {
            self.roster.iter().any(|listed| {
                listed.passes_breakpoint
                    && listed.goal.is_some()
                    && self.control.passed == Some(*address)
                    || listed.offer.and_then(|offer| offer.hit).is_some_and(|hit| hit.0 == *address)
            })
        };
        self.breakpoints.lifted =
            self.breakpoints.lifted.iter().copied().filter(is_needed).collect();
    }

    fn orders(&self) -> Option<Resume> {
        if self.is_lost || self.control.is_stuck {
            return None;
        }
        let waiting: HashSet<_> = self.findings.iter().map(|finding| finding.wave).collect();
        let alive = || self.roster.iter().filter(|listed| listed.life == Life::Alive);
        let may_run =
            |listed: &&Listed| listed.goal.is_some() && !waiting.contains(&listed.info.id);
        let only = |waves: Vec<WaveId>| (!waves.is_empty()).then_some(Waves::Only(waves));
        let waves = match &self.control.front {
            Some((wave, _)) if waiting.contains(wave) => return None,
            Some((wave, Company::Alone)) => Waves::Only(vec![*wave]),
            Some((_, Company::Block(block))) => {
                only(block.iter().copied().filter(|w| !waiting.contains(w)).collect())?
            }
            _ if self.control.others == Others::Held => {
                only(alive().filter(may_run).map(|l| l.info.id).collect())?
            }
            _ => {
                let stopped =
                    alive().filter(|listed| listed.goal.is_none()).map(|listed| listed.info.id);
                let mut held: Vec<_> = stopped.chain(waiting.iter().copied()).collect();
                held.sort_unstable();
                held.dedup();
                if held.is_empty() || self.device.can_hold_waves() {
                    Waves::AllBut(held)
                } else {
                    only(alive().filter(may_run).map(|listed| listed.info.id).collect())?
                }
            }
        };
        let step = |listed: &Listed| match listed.goal.as_ref()? {
            Goal::Continue | Goal::Halt(_) => None,
            _ if listed.awaits_lane => Some((listed.info.id, Step::Rejoin(listed.lane))),
            Goal::Leave(range) => Some((listed.info.id, Step::Leave(range.clone()))),
            Goal::Step => Some((listed.info.id, Step::Instruction)),
        };
        Some(Resume { waves, steps: alive().filter(may_run).filter_map(step).collect() })
    }

    /// All-stop: the client is about to hear of a stop, after which nothing runs.
    pub fn stop(&mut self) {
        self.hold();
        let control = &mut self.control;
        (control.is_released, control.others, control.front) = (false, Others::Held, None);
        let ended: HashMap<_, _> =
            self.findings.iter().map(|f| (f.wave, matches!(f.kind, Kind::Ended))).collect();
        for listed in self.roster.iter_mut() {
            (listed.goal, listed.passes_breakpoint) = (None, false);
            if ended.get(&listed.info.id) == Some(&true) {
                listed.life = Life::Gone;
            }
        }
        self.findings.retain(|f| {
            !matches!(f.kind, Kind::Moved | Kind::Stepped | Kind::Ended | Kind::Halted(_))
        });
        for finding in &mut self.findings {
            finding.is_in_the_way = false;
            // The user may change the condition, or what it reads.
            if let Kind::Match { address, lane, rest } = finding.kind {
                let lanes = Some(LaneMask(rest.0 | LaneMask::only(lane).0));
                finding.kind = Kind::Hit { address, lanes };
            }
        }
    }

    pub fn stop_was_shown(&mut self) {
        if let Some(listed) = self.control.in_question.and_then(|wave| self.roster.get_mut(wave))
            && let Some(offer) = listed.offer.take()
        {
            listed.seen_at.extend(offer.hit.filter(|_| offer.is_cause).map(|(address, _)| address));
        }
        self.control.lead = None;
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
        let resumed = |listed: &&Listed| listed.life == Life::Alive && listed.goal.is_some();
        let is_preferred = |l: &&Listed| {
            (Some(l.info.id) == self.control.front(), Some(l.info.id) == self.control.subject)
        };
        if let Some(listed) =
            self.roster.iter().filter(resumed).min_by_key(|l| std::cmp::Reverse(is_preferred(l)))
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
    pub fn halt_any(&mut self, halt: &Goal) -> bool {
        self.running_wave().map(|wave| self.set_goal(wave, halt.clone())).is_some()
    }
}
