//! What waves have stopped for, and which of it the client should hear.
//!
//! One stop of a device can bring thousands of hits. Each keeps its wave in place, and its
//! condition is tested only when its turn comes.

use super::Gpu;
use super::conditions::{LaneContext, candidates};
use super::queue::Ticket;
use super::roster::Life;
use crate::debugger::{Result, Watchpoint};
use crate::gpu::{Fault, Reason, Stop};
use crate::host::{Host, Signal};
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};
use crate::shadow::{LaneView, active_lanes};

#[derive(Clone, Debug)]
pub struct Finding {
    pub wave: WaveId,
    pub kind: Kind,
    /// The wave in front waits for this one at a barrier.
    pub is_in_the_way: bool,
}

impl Finding {
    pub fn new(wave: WaveId, kind: Kind) -> Self {
        Self { wave, kind, is_in_the_way: false }
    }
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// At a breakpoint that is still to be tested on these lanes, or on all that are active.
    Hit {
        address: u64,
        lanes: Option<LaneMask>,
    },
    /// At a breakpoint that stops this lane. The rest are still to be tested.
    Match {
        address: u64,
        lane: Lane,
        rest: LaneMask,
    },
    /// The first of its launch, which the user wants to stop at.
    Launched,
    /// The device has done its part of a step.
    Moved,
    /// The client's step is done.
    Stepped,
    Ended,
    Watch {
        watchpoint: Watchpoint,
        lanes: LaneMask,
    },
    Fault(Fault),
    Halted(Option<Signal>),
}

/// A stop that the client may yet pass over, as it does for a condition that only it can test.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// The breakpoint that the wave is at, and the lanes that have not had their turn.
    pub hit: Option<(u64, LaneMask)>,
    /// Whether that breakpoint is what stopped it.
    pub is_cause: bool,
    /// Where the focus returns to.
    pub origin: Lane,
}

impl Gpu {
    pub(super) fn add_finding(&mut self, wave: WaveId, kind: Kind) {
        self.findings.push_back(Finding::new(wave, kind));
        self.control.reconsider();
    }

    pub(super) fn note_stops(&mut self, stops: Vec<Stop>) {
        let mut faults = Vec::new();
        for Stop { wave, reason } in stops {
            let kind = match reason {
                Reason::Breakpoint => self.at_breakpoint(wave),
                Reason::Stepped => {
                    self.count_step(wave);
                    Some(Kind::Moved)
                }
                Reason::Ended => self.roster.get_mut(wave).map(|listed| {
                    listed.life = Life::Buried;
                    Kind::Ended
                }),
                Reason::Watch { id, lanes } => {
                    self.watchpoints.named(id).map(|watchpoint| Kind::Watch { watchpoint, lanes })
                }
                Reason::Fault(fault) => {
                    self.violations.is_news(&fault).then_some(Kind::Fault(fault))
                }
            };
            match kind {
                Some(kind @ Kind::Fault(_)) if self.has_failed() => faults.push((wave, kind)),
                Some(kind) => self.add_finding(wave, kind),
                None => {}
            }
        }
        for (wave, kind) in faults.into_iter().rev() {
            self.findings.push_front(Finding::new(wave, kind));
            self.control.front = None;
            self.control.reconsider();
        }
    }

    fn at_breakpoint(&mut self, wave: WaveId) -> Option<Kind> {
        self.count_hit(wave);
        let mut state = self.device.wave(wave).ok()?;
        let address = state.pc().ok()?;
        let (info, met) = (state.info(), &mut self.control.launches_met);
        // A graph's kernel can keep its launch's number. Then another wave comes in the same place.
        let is_repeated = |first: &WaveInfo| {
            info.is_placed()
                && (first.block, first.index) == (info.block, info.index)
                && first.id != info.id
        };
        let is_launch = self.breakpoints.at_launch.contains(&address)
            && met.get(&info.launch).is_none_or(is_repeated);
        met.extend(is_launch.then_some((info.launch, info)));
        Some(if is_launch { Kind::Launched } else { Kind::Hit { address, lanes: None } })
    }

    pub fn has_report(&mut self, host: &dyn Host) -> bool {
        self.due(host).is_some()
    }

    /// The place in the queue of the finding to report next. Those that come to nothing are
    /// dropped on the way, which frees their waves.
    pub(super) fn due(&mut self, host: &dyn Host) -> Option<Ticket> {
        if let Some(front) = self.control.front() {
            self.findings.bring_forward(front);
        }
        let mut first = Ticket::MIN;
        while let Some((ticket, finding)) = self.next_ripe(first) {
            first = ticket + 1;
            let Finding { wave, kind, .. } = finding.clone();
            let Some(kind) = self.examine(wave, kind, host) else {
                self.findings.remove(ticket);
                self.control.reconsider();
                continue;
            };
            self.findings.set_kind(ticket, kind);
            if !self.give_way(ticket)
                && self.findings.get(ticket).is_some_and(|finding| self.may_report(finding))
            {
                return Some(ticket);
            }
        }
        None
    }

    /// What a finding comes to, if anything.
    fn examine(&mut self, wave: WaveId, kind: Kind, host: &dyn Host) -> Option<Kind> {
        let result = match kind {
            Kind::Hit { address, lanes } => self.test_lanes(wave, address, lanes, host),
            Kind::Moved => self.after_move(wave, host),
            Kind::Match { address, .. } if !self.is_breakpoint(address) => Ok(None),
            Kind::Watch { watchpoint, .. } if !self.watchpoints.contains(&watchpoint) => Ok(None),
            kind => Ok(Some(kind)),
        };
        result.unwrap_or_else(|error| {
            self.messages.push(format!("cannot examine a stopped wave: {error}"));
            Some(Kind::Halted(Some(Signal::TRAP)))
        })
    }

    /// Finds a lane that a breakpoint stops, beginning with the one in focus.
    fn test_lanes(
        &mut self,
        wave: WaveId,
        address: u64,
        lanes: Option<LaneMask>,
        host: &dyn Host,
    ) -> Result<Option<Kind>> {
        let is_passing = self.roster.is_passing(wave);
        let focus = self.roster.get(wave).map(|listed| listed.lane);
        // The lanes of an offer are tested while the client has the breakpoint out.
        let breakpoint = match self.breakpoints.set.get(&address) {
            Some(breakpoint)
                if lanes.is_some() || !is_passing || self.control.passed != Some(address) =>
            {
                breakpoint.clone()
            }
            _ if lanes.is_some() && is_passing => self.control.offered.clone(),
            None if !is_passing && self.is_breakpoint(address) => {
                return Ok(Some(Kind::Hit { address, lanes }));
            }
            _ => return Ok(None),
        };
        let awaited = focus.filter(|_| lanes.is_none() && self.awaits_own_lane(wave, address));
        self.hold();
        let mut state = self.device.wave(wave)?;
        let code = &self.catalog.map;
        let mut rest = lanes.map_or_else(|| active_lanes(code, state.as_mut()), Ok)?;
        if awaited.is_some_and(|lane| !rest.contains(lane)) {
            return Ok(None);
        }
        let open = candidates(&breakpoint, &state.info(), rest);
        while let Some(lane) = focus.filter(|lane| rest.contains(*lane)).or(rest.first()) {
            rest = rest.without(lane);
            if !open.contains(lane) {
                continue;
            }
            let (view, wave) = (LaneView::new(lane), state.as_mut());
            let description = &self.description;
            if breakpoint.hit(&mut LaneContext {
                view,
                code,
                catalog: &self.catalog,
                wave,
                description,
                host,
                pid: self.pid,
            }) {
                return Ok(Some(Kind::Match { address, lane, rest }));
            }
        }
        drop(state);
        self.return_focus(wave);
        Ok(None)
    }

    pub(super) fn return_focus(&mut self, wave: WaveId) {
        if let Some(listed) = self.roster.get_mut(wave)
            && let Some(offer) = listed.offer.take()
        {
            listed.lane = offer.origin;
        }
    }

    /// A step is done only where the lane in focus is active.
    fn after_move(&mut self, wave: WaveId, host: &dyn Host) -> Result<Option<Kind>> {
        self.hold();
        let (pc, active) = (self.pc(wave)?, self.active_lanes(wave)?);
        let at_breakpoint = self.breakpoints.set.contains_key(&pc);
        let Some(listed) = self.roster.get_mut(wave) else { return Ok(None) };
        let goes_on =
            listed.goal.as_ref().is_none_or(|goal| !goal.is_step() || goal.goes_on_at(pc));
        let is_there = active.contains(listed.lane) || listed.passes_breakpoint && !at_breakpoint;
        listed.awaits_lane = !goes_on && !is_there;
        if !goes_on && is_there {
            return Ok(Some(Kind::Stepped));
        }
        // The device will not report a breakpoint that a step has ended on.
        if at_breakpoint { self.test_lanes(wave, pc, Some(active), host) } else { Ok(None) }
    }
}
