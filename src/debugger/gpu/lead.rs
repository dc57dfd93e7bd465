//! Keeps a command with the wave that it is about.
//!
//! gdb resumes everything while it steps one thread, and expects that thread to get there. So the
//! wave that the user is following runs first and alone. Its block joins in when it waits at a
//! barrier, then its cluster, and all the others only when it takes long.

use std::collections::HashSet;

use super::Gpu;
use super::conditions::candidates;
use super::control::{Company, Lead, Others};
use super::findings::{Finding, Kind};
use super::queue::Ticket;
use super::roster::Listed;
use crate::debugger::Breakpoint;
use crate::host::ThreadId;
use crate::isa::{WaveId, WaveInfo};

/// A wave that keeps stopping never uses up its turn on the device, so its hits are counted.
const MOST_HITS_ALONE: usize = 500;

impl Gpu {
    /// All-stop: works out from a request which wave the user is following.
    pub(super) fn choose_front(&mut self, selected: Option<ThreadId>) {
        if std::mem::take(&mut self.control.is_between_commands) {
            let subject =
                self.roster.iter().find(|it| selected.is_some_and(|id| it.has_thread(id)));
            self.control.subject = subject.map(|listed| listed.info.id);
        }
        let resumed = || self.roster.iter().filter(|listed| listed.is_resumed());
        let stepper = resumed().find(|listed| listed.is_stepping());
        let stepper = stepper.map(|listed| (listed.info.id, listed.passes_breakpoint));
        let only =
            resumed().next().filter(|_| self.control.others != Others::Free).map(|l| l.info.id);
        let by_breakpoints = self.lead_by_breakpoints();
        if !self.control.lead.is_some_and(|lead| lead.is_stepped) {
            let stepped =
                stepper.filter(|(_, is_passing)| !is_passing).map(|(wave, _)| (wave, true));
            if let Some((wave, is_stepped)) = stepped.or(by_breakpoints) {
                self.control.lead = Some(Lead { wave, is_stepped, takes_long: false });
            }
        }
        let lead = self
            .control
            .lead
            .filter(|lead| self.roster.get(lead.wave).is_some_and(Listed::is_resumed));
        let front = stepper.map(|(wave, _)| wave).or(only).or(lead.map(|lead| lead.wave));
        let front = front.filter(|_| !self.has_failed());
        let has_had_turn = self.control.front_steps >= self.device.steps_per_turn();
        let takes_long =
            lead.is_some_and(|lead| (lead.takes_long || has_had_turn) && Some(lead.wave) == front);
        let is_open = takes_long && self.control.others == Others::Free;
        self.control.front =
            front.map(|wave| (wave, if is_open { Company::Everyone } else { Company::Alone }));
    }

    /// `finish`, `advance` and `next` over a call show only as new breakpoints.
    fn lead_by_breakpoints(&mut self) -> Option<(WaveId, bool)> {
        let listed = self.roster.get(self.control.subject?)?;
        let is_ahead = |(_, breakpoint): &(u64, &Breakpoint)| {
            !candidates(breakpoint, &listed.info, listed.info.lanes).is_empty()
        };
        let new = self.breakpoints.unfamiliar().filter(is_ahead);
        let new: HashSet<_> = new.map(|(address, _)| address).collect();
        if new.is_empty() {
            return None;
        }
        let wave = listed.info.id;
        let lane = self.focus.followed.map_or(listed.lane, |thread| listed.lane_of(thread));
        let returns =
            self.look(wave, lane, |view, code, state| view.return_addresses(code, state)).ok()?;
        self.control.returns.extend(returns.into_iter().filter(|address| new.contains(address)));
        Some((wave, !self.control.returns.is_empty()))
    }

    /// Whether this is where the user's lane will return to, which others may reach before it.
    pub(super) fn awaits_own_lane(&self, wave: WaveId, address: u64) -> bool {
        self.control.subject == Some(wave) && self.control.returns.contains(&address)
    }

    pub(super) fn count_hit(&mut self, wave: WaveId) {
        self.control.front_hits += usize::from(self.control.front() == Some(wave));
        self.end_turn_if(wave, self.control.front_hits >= MOST_HITS_ALONE);
    }

    /// A wave that waits for another in a loop may finish step after step, and never get out of it.
    pub(super) fn count_step(&mut self, wave: WaveId) {
        self.control.front_steps += usize::from(self.control.front() == Some(wave));
        self.end_turn_if(wave, self.control.front_steps >= self.device.steps_per_turn());
    }

    fn end_turn_if(&mut self, wave: WaveId, is_over: bool) {
        if is_over && self.control.front() == Some(wave) && self.control.others == Others::Free {
            self.control.front = Some((wave, Company::Everyone));
        }
    }

    /// The waves that ran have had their turn.
    pub(super) fn widen(&mut self, at_barrier: bool) {
        let waves = self.survey();
        let Some((wave, company)) = self.control.front.take() else {
            self.control.is_stuck = at_barrier;
            return;
        };
        let Some(info) = waves.iter().find(|info| info.id == wave) else { return };
        let is_passing = self.roster.is_passing(wave);
        let with_mates = |is_mate: fn(&WaveInfo, &WaveInfo) -> bool| {
            let mates = waves.iter().filter(|other| other.id != wave && is_mate(other, info));
            Vec::from_iter([wave].into_iter().chain(mates.map(|other| other.id)))
        };
        let cluster = with_mates(WaveInfo::shares_cluster_with);
        let company = match company {
            // The others must not be run past this same breakpoint for the sake of one `continue`.
            Company::Alone
                if at_barrier && is_passing && self.pc(wave).ok() != self.control.passed =>
            {
                self.add_finding(wave, Kind::Stepped);
                Company::Alone
            }
            Company::Alone if at_barrier => Company::Block(with_mates(WaveInfo::shares_block_with)),
            Company::Block(block) if at_barrier && self.mark_in_the_way(&block) => {
                Company::Block(block)
            }
            Company::Block(block) if at_barrier && block.len() < cluster.len() => {
                Company::Block(cluster)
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
        block.iter().filter(|wave| self.findings.mark_in_the_way(**wave)).count() > 0
    }

    /// The first finding from this place on that it is time to look into.
    pub(super) fn next_ripe(&self, first: Ticket) -> Option<(Ticket, &Finding)> {
        let among = |waves: &mut dyn Iterator<Item = WaveId>| {
            let all = waves.flat_map(|wave| self.findings.of(wave));
            all.filter(|(ticket, _)| *ticket >= first).min_by_key(|(ticket, _)| *ticket)
        };
        match &self.control.front {
            Some((wave, Company::Alone)) => among(&mut [*wave].into_iter()),
            Some((_, Company::Block(block))) => among(&mut block.iter().copied()),
            _ if self.control.others == Others::Held => {
                let resumed = self.roster.iter().filter(|listed| listed.goal.is_some());
                among(&mut resumed.map(|listed| listed.info.id))
            }
            _ => self.findings.from(first).find(|(_, finding)| {
                self.roster.get(finding.wave).is_none_or(|listed| listed.goal.is_some())
            }),
        }
    }

    pub(super) fn is_resumed(&self, wave: WaveId) -> bool {
        self.roster.get(wave).map_or(self.control.others == Others::Free, |l| l.goal.is_some())
    }

    pub(super) fn may_report(&self, finding: &Finding) -> bool {
        let is_passing = self.roster.is_passing(finding.wave);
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

    pub(super) fn tell_of_waves_let_past(&mut self) {
        for (address, count) in std::mem::take(&mut self.control.let_past) {
            let place = self.catalog.place(address).line;
            let place =
                place.map_or(format!("{address:#x}"), |(file, line)| format!("{file}:{line}"));
            let waves = super::commands::plural(count, "wave");
            self.messages.push(format!(
                "{waves} of this block ran past the breakpoint at {place}, to open the barrier"
            ));
        }
    }

    /// Lets a wave that keeps a barrier shut go past its breakpoint, if reporting that would only
    /// take the user back to where they began to step, or cannot be done at all.
    pub(super) fn give_way(&mut self, ticket: Ticket) -> bool {
        let Some(finding) = self.findings.get(ticket) else { return false };
        let (Kind::Hit { address, .. } | Kind::Match { address, .. }) = finding.kind else {
            return false;
        };
        let is_stepped = self.control.lead.is_some_and(|lead| lead.is_stepped);
        let is_old_news = is_stepped && self.breakpoints.seen.contains(&address);
        if !finding.is_in_the_way || !is_old_news && self.control.others == Others::Free {
            return false;
        }
        self.findings.remove(ticket);
        *self.control.let_past.entry(address).or_default() += 1;
        self.control.reconsider();
        true
    }
}
