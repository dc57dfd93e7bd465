//! What gdb's breakpoint packets stand for.
//!
//! gdb sends one packet for all its breakpoints at an address, and takes breakpoints out and puts
//! them back for its own reasons. But it reads one byte of code for each location that it makes,
//! through the thread that the user has selected, to see whether the program has a trap there.

use std::collections::{HashMap, HashSet};

use super::events::{Census, Event, Read, ReadKind};
use crate::debugger::Cause;
use crate::host::{Pid, ThreadId};

type Place = (Pid, u64);

#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    /// How many locations gdb has made here.
    locations: usize,
    /// gdb may have read the list of libraries, after which it may make all locations again.
    may_recount: bool,
    /// gdb has made a location since it last resumed anything, and not for a library's sake.
    is_fresh: bool,
    /// The thread through which gdb has made a location since it last resumed anything.
    setter: Option<ThreadId>,
    /// If gdb has passed over a hit here, whether it read variables in order to decide.
    filter_reads_variables: Option<bool>,
}

/// How gdb has dealt with a stop at a breakpoint's address, on the way to showing it.
#[derive(Clone, Copy, Debug)]
pub struct Showing {
    /// The server has reported the stop as a breakpoint's.
    pub is_hit: bool,
    /// The stop may have ended a step of the user's, or answered an interrupt.
    pub may_be_for_user: bool,
    /// gdb has read variables in order to decide whether to show the stop.
    pub has_tested: bool,
    /// gdb has printed the frame, as it does for a hit, or there is no telling whether it has.
    pub has_printed_frame: bool,
    pub census: Option<Census>,
}

#[derive(Debug, Default)]
pub struct Breakpoints {
    /// The breakpoints that gdb had when it last resumed anything.
    familiar: HashSet<Place>,
    /// The breakpoints that it has added since.
    new: Vec<Place>,
    /// The breakpoints of either kind that are out at present.
    out: HashSet<Place>,
    /// By address in GPU code.
    evidence: HashMap<u64, Evidence>,
}

impl Breakpoints {
    pub fn observe(&mut self, event: &Event) {
        match *event {
            Event::BreakpointInserted(pid, address) => {
                // `finish` after `advance` has its breakpoint where the last command had one.
                let is_replaced = self.out.remove(&(pid, address))
                    && self.evidence.get(&address).is_some_and(|it| it.is_fresh);
                if self.familiar.insert((pid, address)) || is_replaced {
                    self.new.push((pid, address));
                }
            }
            Event::BreakpointRemoved(pid, address) => _ = self.out.insert((pid, address)),
            Event::Read(Read { thread, address, length: 1, kind: ReadKind::Code { is_at_pc } }) => {
                let evidence = self.evidence.entry(address).or_default();
                evidence.setter = Some(thread);
                // gdb also reads a byte at a frame's PC whenever it looks at that frame.
                if !is_at_pc {
                    evidence.is_fresh = !std::mem::take(&mut evidence.may_recount);
                    if !evidence.is_fresh {
                        evidence.locations = 0;
                    }
                    evidence.locations += 1;
                }
            }
            Event::ProgramEnded(pid) => {
                self.familiar.retain(|(of, _)| *of != pid);
                self.out.retain(|(of, _)| *of != pid);
            }
            // A gdb without XML walks the loader's list by itself, at a host thread's stop.
            Event::LibraryList | Event::Stopped { pc: None, .. } | Event::ThreadList { .. } => {
                for evidence in self.evidence.values_mut() {
                    evidence.may_recount = !matches!(event, Event::ThreadList { .. });
                }
            }
            _ => {}
        }
    }

    pub fn is_in(&self, pid: Pid, address: u64) -> bool {
        self.familiar.contains(&(pid, address)) && !self.is_out(pid, address)
    }

    /// Whether gdb has taken a breakpoint out here, perhaps only to step over it.
    pub fn is_out(&self, pid: Pid, address: u64) -> bool {
        self.out.contains(&(pid, address))
    }

    /// Whether a process has a breakpoint in, apart from one at this address.
    pub fn has_any_but(&self, pid: Pid, address: Option<u64>) -> bool {
        self.familiar
            .iter()
            .any(|&(of, at)| of == pid && Some(at) != address && !self.is_out(pid, at))
    }

    /// `None` unless gdb has passed over a hit at this address.
    pub fn filter_reads_variables(&self, address: u64) -> Option<bool> {
        self.evidence.get(&address)?.filter_reads_variables
    }

    pub fn note_passed_hit(&mut self, address: u64, has_read_variables: bool) {
        self.evidence.entry(address).or_default().filter_reads_variables = Some(has_read_variables);
    }

    /// Why gdb has shown a stop at one of its breakpoints.
    pub fn cause(&mut self, address: u64, showing: Showing) -> Cause {
        let Showing { is_hit, may_be_for_user, has_tested, has_printed_frame, census } = showing;
        let evidence = self.evidence.entry(address).or_default();
        let counted = census.map_or(0, |census| census.count);
        let has_dprintf = census.is_some() && counted < evidence.locations.max(1);
        let has_filter =
            census.is_some_and(|it| it.has_filter) || evidence.filter_reads_variables.is_some();
        let has_test = has_tested && census.is_none_or(|it| it.has_condition || has_dprintf);
        if is_hit && !may_be_for_user {
            if !has_tested {
                // An ignore count may have run out, or a condition have been taken off.
                evidence.filter_reads_variables = None;
            }
            let is_shared = (has_test || has_filter) && evidence.locations.max(counted) > 1;
            if is_shared { Cause::Condition } else { Cause::Breakpoint }
        } else if has_filter || has_dprintf || !has_printed_frame {
            Cause::Unknown
        } else if has_test {
            Cause::Condition
        } else {
            Cause::Breakpoint
        }
    }

    /// gdb resumes threads, so the breakpoints that are out have been deleted, apart from those that
    /// it steps over. Returns the new ones, and the thread in which the user has set one of them.
    pub fn resume(&mut self, stepped_over: &[Place]) -> (Vec<Place>, Option<ThreadId>) {
        let mut new = std::mem::take(&mut self.new);
        new.retain(|place| !self.out.contains(place));
        let setter = new.iter().rev().find_map(|(_, address)| self.evidence.get(address)?.setter);
        for place in self.out.extract_if(|place| !stepped_over.contains(place)) {
            self.familiar.remove(&place);
        }
        if !self.evidence.is_empty() {
            let addresses: HashSet<_> = self.familiar.iter().map(|(_, address)| *address).collect();
            self.evidence.retain(|address, evidence| {
                *evidence =
                    Evidence { may_recount: false, is_fresh: false, setter: None, ..*evidence };
                addresses.contains(address)
            });
        }
        (new, setter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_breakpoint_is_new_only_if_gdb_has_made_it_again() {
        let (pid, address) = (Pid::from_raw(1), 0x100);
        let (thread, kind) = (ThreadId::leader(pid), ReadKind::Code { is_at_pc: false });
        let make = Event::Read(Read { thread, address, length: 1, kind });
        let insert = Event::BreakpointInserted(pid, address);
        let remove = Event::BreakpointRemoved(pid, address);
        let mut breakpoints = Breakpoints::default();
        let mut new_after = |events: &[&Event]| {
            events.iter().for_each(|event| breakpoints.observe(event));
            breakpoints.resume(&[]).0
        };
        assert_eq!(new_after(&[&make, &insert]), [(pid, address)]);
        assert_eq!(new_after(&[&remove, &insert]), []);
        assert_eq!(new_after(&[&remove, &make, &insert]), [(pid, address)]);
    }
}
