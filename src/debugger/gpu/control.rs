//! Where run control stands for one GPU.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::roster::Listed;
use crate::debugger::{Breakpoint, ResumeKind};
use crate::isa::{WaveId, WaveInfo};

/// What the waves do that the client does not know of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Others {
    #[default]
    Held,
    /// They run, for the sake of a host thread that may wait for them, but report nothing.
    Silent,
    Free,
}

/// Who runs with the wave in front.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Company {
    Alone,
    /// The waves of its block, or of its cluster.
    Block(Vec<WaveId>),
    Everyone,
}

/// The wave that the user's command is about, from that command to the stop that ends it.
#[derive(Clone, Copy, Debug)]
pub struct Lead {
    pub wave: WaveId,
    /// The command is surely one that steps, and not `continue` with a new breakpoint.
    pub is_stepped: bool,
    /// It has had its turn alone, and not got there.
    pub takes_long: bool,
}

#[derive(Debug, Default)]
pub struct Control {
    pub non_stop: bool,
    /// The client lets something of this process run.
    pub is_released: bool,
    pub has_new_orders: bool,
    pub others: Others,
    pub front: Option<(WaveId, Company)>,
    pub lead: Option<Lead>,
    /// All-stop: the wave and addresses of the present command's last step through a range.
    pub row: Option<(WaveId, Range<u64>)>,
    /// The part of an inlined call that the present command was last passing over.
    pub skipped_call: Option<Range<u64>>,
    /// How many steps the wave in front has taken in the present command.
    pub front_steps: usize,
    /// How often the wave in front has met a breakpoint in the present command.
    pub front_hits: usize,
    /// The breakpoints that the present command has set where the lead returns to.
    pub returns: HashSet<u64>,
    /// How many waves have been let past each breakpoint, to open a barrier.
    pub let_past: BTreeMap<u64, usize>,
    /// The wave that was selected when the user gave the present command.
    pub subject: Option<WaveId>,
    /// The user has seen a stop, so the next request begins a new command.
    pub is_between_commands: bool,
    /// The wave that last reported, until the client shows that stop or passes over it.
    pub in_question: Option<WaveId>,
    /// Nothing that may run can move.
    pub is_stuck: bool,
    /// The breakpoint that a wave is being stepped past.
    pub passed: Option<u64>,
    /// The one whose lanes are being offered, as it was before the client took it out.
    pub offered: Breakpoint,
    /// The wave in which each launch was stopped at its start.
    pub launches_met: HashMap<u64, WaveInfo>,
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

    pub fn goal_of_others(&self) -> Option<ResumeKind> {
        (self.others == Others::Free).then_some(ResumeKind::Continue)
    }

    /// In non-stop mode gdb takes it that a thread which it finds in the list is running.
    pub fn may_list_unasked(&self) -> bool {
        !self.non_stop || self.others == Others::Free
    }

    /// Whether a wave can leave the thread list without upsetting the client.
    pub fn can_spare(&self, listed: &Listed) -> bool {
        let wave = Some(listed.info.id);
        let is_awaited = self.non_stop && listed.goal != Some(ResumeKind::Continue);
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
