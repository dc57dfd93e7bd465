//! Keeps a watchpoint on the copy of a variable in which the user has set it.
//!
//! gdb evaluates a watched expression again before each resume, in whichever lane is selected then,
//! and moves the watchpoint to what it finds. A new watchpoint differs from one that has only moved in
//! that gdb evaluates it twice in a row when the user makes it.

use std::collections::VecDeque;

use super::events::{Event, Hint, Read, ReadKind, Variable};
use crate::shadow::address_map::Content;

/// The most reads in an evaluation that can be recognized.
const MAX_READS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Access {
    address: u64,
    variable: Option<Variable>,
}

impl Access {
    /// `None` for a read that is not of a variable.
    fn of(read: &Read) -> Option<Self> {
        let variable = match read.kind {
            ReadKind::Copy(variable) => Some(variable),
            ReadKind::Global => None,
            ReadKind::Code { .. } | ReadKind::Stack | ReadKind::Slot { .. } => return None,
        };
        Some(Self { address: read.address, variable })
    }

    /// The variable, if gdb has looked for it in a lane that is not in its frame.
    fn absent(&self) -> Option<Variable> {
        self.variable.filter(|it| it.content == Content::Absent)
    }
}

/// Whether a later read is of the same variable, in the same lane or in the selected one.
fn is_read_again(old: &Access, new: &Access) -> bool {
    old.address == new.address || is_moved(old, new)
}

/// Whether gdb may come from one read to the other by evaluating an expression in the selected lane.
fn is_moved(from: &Access, to: &Access) -> bool {
    from.variable.zip(to.variable).is_some_and(|(from, to)| {
        to.is_selected && from.owner != to.owner && from.is_namesake_of(&to)
    })
}

/// The reads of one expression, in order.
type Evaluation = Vec<Access>;

/// An evaluation that gdb has done several times in a row.
#[derive(Debug)]
struct Repeat {
    reads: Evaluation,
    /// How often the evaluation has followed itself.
    count: usize,
    /// The last round may be gdb's own evaluation before a resume.
    is_latest: bool,
    is_hinted: bool,
}

/// A watchpoint that gdb has had at some time since it last resumed anything.
#[derive(Debug)]
struct Pin {
    asked: u64,
    /// What is watched for it.
    meant: Access,
    /// The evaluation that has led to that, as far as it is known.
    reads: Evaluation,
    is_inserted: bool,
}

#[derive(Debug, Default)]
pub struct Watches {
    /// gdb's last reads of variables, oldest first.
    recent: VecDeque<Access>,
    /// For each of those, whether gdb had read code just before, as it does to find a frame. It does
    /// not in the middle of an evaluation.
    follows_code: VecDeque<bool>,
    has_read_code: bool,
    /// Oldest first.
    repeats: Vec<Repeat>,
    pins: Vec<Pin>,
    has_script: bool,
}

impl Watches {
    pub fn observe(&mut self, event: &Event) {
        match *event {
            Event::Read(ref read) => {
                if let Some(access) = Access::of(read) {
                    self.note_read(access);
                }
                self.has_read_code = matches!(read.kind, ReadKind::Code { .. })
                    || (self.has_read_code && Access::of(read).is_none());
            }
            Event::WatchpointRemoved(asked) => {
                self.repeats.clear();
                if let Some(pin) =
                    self.pins.iter_mut().find(|pin| pin.asked == asked && pin.is_inserted)
                {
                    pin.is_inserted = false;
                }
            }
            Event::Stopped { .. } => self.forget_reads(),
            Event::Hint(ref hint) => {
                self.has_script = true;
                if let (Hint::NewWatchpoint, Some(repeat)) = (hint, self.repeats.last_mut()) {
                    repeat.is_hinted = true;
                }
            }
            _ => {}
        }
    }

    fn note_read(&mut self, access: Access) {
        if self.recent.len() == 4 * MAX_READS {
            self.recent.pop_front();
            self.follows_code.pop_front();
        }
        self.recent.push_back(access);
        self.follows_code.push_back(self.has_read_code);
        let recent = self.recent.make_contiguous();
        let ends_twice = |length: &usize| {
            let (rest, last) = recent.split_at(recent.len() - length);
            rest.ends_with(last)
        };
        let length = (1..=MAX_READS.min(recent.len() / 2)).find(ends_twice);
        let Some(length) = length else {
            // The reads that follow are not those of a resume, if they read this again.
            for repeat in self.repeats.iter_mut().filter(|repeat| repeat.reads.contains(&access)) {
                repeat.is_latest = false;
            }
            return;
        };
        let reads = &recent[recent.len() - length..];
        match self.repeats.last_mut() {
            Some(last) if last.reads == reads => {
                last.count += 1;
                last.is_latest = true;
            }
            // These are the same reads, from the middle of one evaluation to that of the next.
            Some(last)
                if last.reads.len() == length && reads.iter().all(|it| last.reads.contains(it)) => {
            }
            _ => {
                self.repeats.drain(..self.repeats.len().saturating_sub(8 * MAX_READS));
                self.repeats.push(Repeat {
                    reads: reads.to_vec(),
                    count: 1,
                    is_latest: true,
                    is_hinted: false,
                });
            }
        }
    }

    /// The evaluations by which the user has made watchpoints, newest first, of those that gdb has just
    /// done again to come to `address`. With `is_last_known`, the last round of one cannot have been
    /// gdb's own, before a resume.
    fn made(&self, address: u64, is_last_known: bool) -> impl Iterator<Item = &Evaluation> {
        let is_made = move |repeat: &&Repeat| {
            if self.has_script {
                return repeat.is_hinted;
            }
            repeat.count > usize::from(repeat.is_latest && !is_last_known)
                && self.has_led_to(&repeat.reads, address)
        };
        self.repeats.iter().rev().filter(is_made).map(|repeat| &repeat.reads)
    }

    /// Whether the last read of an address was part of this evaluation, in any lane.
    fn has_led_to(&self, reads: &Evaluation, address: u64) -> bool {
        let Some(last) = self.recent.iter().rposition(|it| it.address == address) else {
            return false;
        };
        (last.saturating_sub(reads.len() - 1)..=last).any(|start| {
            let is_alike = |(index, old): (usize, &Access)| {
                let is_found = |new: &Access| new.address == address && old.variable.is_none();
                self.recent.get(index).is_some_and(|new| is_read_again(old, new) || is_found(new))
            };
            (start..).zip(reads).all(is_alike)
                && !self.follows_code.range(start + 1..start + reads.len()).any(|it| *it)
        })
    }

    /// The address to watch, when gdb sets a watchpoint at `asked`, which stands for `address`.
    pub fn insert(
        &mut self,
        asked: u64,
        address: u64,
        variable: Option<Variable>,
        is_inserted_at_once: bool,
    ) -> u64 {
        let found = Access { address, variable };
        // gdb may insert an old watchpoint without evaluating it, so the user's reads must not count.
        let is_old = self.pins.iter().any(|pin| pin.asked == asked) && !self.has_script;
        let made = self.made(address, is_inserted_at_once).find(|reads| {
            let first = if is_old { reads.len() - 1 } else { 0 };
            reads[first..].iter().any(|it| it.address == address)
        });
        let (meant, reads) = if let Some(reads) = made {
            (found, reads.clone())
        } else if let Some(pin) = self.pins.iter().rev().find(|pin| pin.asked == asked) {
            (pin.meant, pin.reads.clone())
        } else if let Some((meant, reads)) =
            self.origin_of(found).or_else(|| self.origin_of_absent(found))
        {
            (meant, reads.clone())
        } else {
            (found, Vec::new())
        };
        if meant.address != address {
            log::debug!(
                "gdb has only moved its watchpoint from {:#x} to {address:#x}",
                meant.address
            );
        }
        self.pins.retain(|pin| pin.is_inserted || pin.asked != asked);
        self.pins.push(Pin { asked, meant, reads, is_inserted: true });
        meant.address
    }

    /// What gdb had found in another lane or block, if it has come to `found` by evaluating the same
    /// expression in the selected one.
    fn origin_of(&self, found: Access) -> Option<(Access, &Evaluation)> {
        let pinned = || {
            self.pins.iter().rev().filter(|pin| !pin.is_inserted || pin.asked != pin.meant.address)
        };

        if found.variable.is_some() {
            let is_elsewhere =
                |reads: &&Evaluation| reads.iter().all(|it| it.address != found.address);
            let made = self
                .made(found.address, true)
                .filter(is_elsewhere)
                .flat_map(|reads| reads.iter().map(move |it| (*it, reads)));
            let mut earlier = made.chain(pinned().map(|pin| (pin.meant, &pin.reads)));
            let is_origin = |(it, _): &(Access, _)| is_moved(it, &found);
            if let Some(origin) = earlier.find(is_origin) {
                return Some(origin);
            }
        }
        // An element such as `out[i]` has moved if the reads that lead to it have.
        let end = self.recent.iter().rposition(|it| it.address == found.address)?;
        let mut evaluations = self.made(found.address, true).chain(pinned().map(|pin| &pin.reads));
        evaluations.find_map(|reads| {
            let now = Vec::from_iter(self.recent.range((end + 1).checked_sub(reads.len())?..=end));
            let (last, path) = reads.split_last()?;
            let pairs = || path.iter().zip(&now);
            let is_same = pairs().all(|(old, new)| is_read_again(old, new));
            (is_same && pairs().any(|(old, new)| is_moved(old, new))).then_some((*last, reads))
        })
    }

    /// The local variable that gdb has failed to find, if it has looked in a lane that is not in the
    /// variable's frame. Such a frame's base is unknown, so it is the next one from that offset on.
    fn origin_of_absent(&self, found: Access) -> Option<(Access, &Evaluation)> {
        let absent = found.absent()?;
        let is_free =
            |pin: &&Pin| !self.pins.iter().any(|it| it.is_inserted && it.meant == pin.meant);
        let distance = |pin: &Pin| {
            let local = pin.meant.variable.filter(|it| it.wave() == absent.wave())?;
            Some(local.offset.wrapping_sub(absent.offset))
        };
        let pins = self.pins.iter().rev().filter(is_free);
        let (_, pin) =
            pins.filter_map(|pin| Some((distance(pin)?, pin))).min_by_key(|(it, _)| *it)?;
        Some((pin.meant, &pin.reads))
    }

    /// Whether a read may be gdb's evaluation of a watchpoint, which it does before each resume.
    pub fn explains(&self, read: &Read) -> bool {
        Access::of(read).is_some_and(|new| {
            new.absent().is_some() || self.pins.iter().any(|pin| is_read_again(&pin.meant, &new))
        })
    }

    /// Whether gdb has found the watchpoint at `asked` through a lane's variable, as for `out[i]`.
    pub fn depends_on_lane(&self, asked: u64) -> bool {
        let mut reads =
            self.pins.iter().filter(|pin| pin.asked == asked).flat_map(|pin| &pin.reads);
        reads.any(|read| read.variable.is_some_and(|it| it.wave().is_some()))
    }

    /// A watchpoint that is not set while threads run has been deleted.
    pub fn resume(&mut self) {
        self.pins.retain(|pin| pin.is_inserted);
        self.repeats.clear();
        self.forget_reads();
    }

    fn forget_reads(&mut self) {
        self.recent.clear();
        self.follows_code.clear();
    }
}
