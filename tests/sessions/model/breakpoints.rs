//! A session's breakpoints, and which hits each must have.

use std::collections::BTreeSet;

use super::Mode;
use super::kernel::{self, ENTRY_LINE, ITEMS, Moment, STATEMENT_LINES};
use crate::support::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// Integers, which gdb hands to the server.
    Items(usize, usize),
    Spaced {
        remainder: usize,
        turn: usize,
    },
    /// Floats, which gdb tests itself.
    Weights(usize, usize),
}

impl Condition {
    fn random(random: &mut Random, line: usize) -> Self {
        let arrivals = Vec::from_iter(kernel::arrivals(line));
        let mut index = random.below(arrivals.len());
        if random.below(4) == 0 {
            // The first lane of a wave is the first that gdb is asked about.
            index =
                arrivals.iter().position(|it| it.item >= arrivals[index].item / 32 * 32).unwrap();
        }
        let Moment { item, turn, .. } = arrivals[index];
        // The second work-item is most often in the same wave.
        let distance = if random.below(4) == 0 { random.below(ITEMS) } else { random.below(8) };
        let other = arrivals[(index + distance) % arrivals.len()].item;
        match random.below(5) {
            0 | 1 => Self::Items(item, other),
            2 => Self::Spaced { remainder: item % 41, turn },
            _ => Self::Weights(item, other),
        }
    }

    pub fn text(self) -> Option<String> {
        match self {
            Self::Always => None,
            Self::Items(one, other) => Some(format!("i == {one} || i == {other}")),
            Self::Spaced { remainder, turn } => {
                Some(format!("i % 41 == {remainder} && turn == {turn}"))
            }
            Self::Weights(one, other) => Some(format!("weight == {one}.0 || weight == {other}.0")),
        }
    }

    fn holds(self, at: Moment) -> bool {
        match self {
            Self::Always => true,
            Self::Items(one, other) | Self::Weights(one, other) => [one, other].contains(&at.item),
            Self::Spaced { remainder, turn } => at.item % 41 == remainder && at.turn == turn,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `break`, which stops once in each wave.
    Plain,
    /// `break ... if`, which does the same in a lane where its condition holds.
    Conditional,
    Dprintf,
    /// A Python `stop` that lists the threads, prints as `dprintf` does, and returns False.
    Python,
    /// `break` with an ignore count that never runs out.
    Ignored,
}

impl Kind {
    /// Whether gdb's packets alone cannot tell a breakpoint of this kind from a plain one.
    fn needs_script(self, mode: Mode, line: usize, others: &[Breakpoint]) -> bool {
        let mut neighbours = others.iter().filter(|other| other.line == line);
        (self == Self::Python && mode.non_stop)
            || neighbours.any(|other| self == Self::Ignored || other.kind == Self::Ignored)
    }
}

#[derive(Debug)]
pub struct Breakpoint {
    pub kind: Kind,
    pub line: usize,
    pub condition: Condition,
    /// gdb's number for the breakpoint.
    pub number: usize,
    pub is_deleted: bool,
    /// A step has ended on the first hit, which only the script could have told from a stop.
    pub is_mistakable: bool,
    /// Other lanes of a wave that has stopped here may stop too.
    pub may_repeat: bool,
    hits: BTreeSet<Moment>,
    /// Arrivals from which the user stepped a wave by hand, and so has seen without a hit.
    stepped_from: Vec<Moment>,
}

impl Breakpoint {
    fn new(kind: Kind, line: usize, condition: Condition) -> Self {
        let (hits, stepped_from) = Default::default();
        Self {
            kind,
            line,
            condition,
            number: 0,
            is_deleted: false,
            is_mistakable: false,
            may_repeat: false,
            hits,
            stepped_from,
        }
    }

    /// One breakpoint at the kernel's entry, and a few after it, which often share a line.
    pub fn random_set(random: &mut Random, mode: Mode) -> Vec<Self> {
        let item = random.below(ITEMS);
        let mut set = vec![Self::new(Kind::Conditional, ENTRY_LINE, Condition::Items(item, item))];
        let mut line = 0;
        for index in 0..2 + random.below(3) {
            if index == 0 || random.below(3) > 0 {
                line = STATEMENT_LINES[random.below(STATEMENT_LINES.len())];
            }
            let kinds = [Kind::Plain, Kind::Dprintf, Kind::Dprintf, Kind::Python, Kind::Ignored];
            let mut kind = kinds.get(random.below(kinds.len() + 3)).copied();
            // gdb takes a millisecond for each lane that it is asked about, so these come once.
            if set.iter().any(|other| Some(other.kind) == kind) {
                kind = None;
            }
            let kind = kind.unwrap_or(Kind::Conditional);
            if !mode.has_script && kind.needs_script(mode, line, &set) {
                continue;
            }
            let condition = match kind {
                Kind::Conditional => Condition::random(random, line),
                Kind::Dprintf if random.below(3) == 0 => Condition::random(random, line),
                _ => Condition::Always,
            };
            set.push(Self::new(kind, line, condition));
        }
        set
    }

    fn due(&self) -> BTreeSet<Moment> {
        kernel::arrivals(self.line).filter(|moment| self.condition.holds(*moment)).collect()
    }

    /// Records a stop or a printed line.
    pub fn hit(&mut self, at: Moment) {
        let is_due = at.line == self.line && kernel::run(at.item).contains(&at);
        assert!(is_due && self.condition.holds(at), "{} was hit at {at:?}", self.name());
        assert!(self.hits.insert(at), "{} was hit twice at {at:?}", self.name());
    }

    pub fn stops(&self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::Conditional)
    }

    pub fn has_hit_wave(&self, at: Moment, width: usize) -> bool {
        self.hits.iter().any(|hit| wave_arrival(*hit, width) == wave_arrival(at, width))
    }

    /// A step has ended on this line, with no script, and gdb has counted so many hits by then.
    pub fn note_step_to(&mut self, line: usize, count: usize) {
        let is_silent = match self.kind {
            Kind::Dprintf => {
                matches!(self.condition, Condition::Items(..) | Condition::Spaced { .. })
            }
            kind => kind == Kind::Ignored,
        };
        self.is_mistakable |= is_silent && line == self.line && count == 1;
    }

    pub fn note_step_from(&mut self, at: Moment) {
        if at.line == self.line {
            self.stepped_from.push(at);
        }
    }

    /// Checks that no hit is missing once the kernel has ended. `count` is gdb's hit count, and
    /// `run_past` how many waves the server says that it ran past this line.
    pub fn check_complete(&self, count: usize, run_past: usize, width: usize) {
        let (due, name) = (self.due(), self.name());
        if self.stops() {
            return self.check_waves(&due, run_past, width);
        }
        if self.kind != Kind::Ignored {
            let lost = Vec::from_iter(due.difference(&self.hits));
            assert!(lost.is_empty(), "{name} lost {} hits, first {:?}", lost.len(), lost[0]);
        }
        // Versions of gdb differ on whether a `stop` that returns False counts as a hit.
        if self.kind != Kind::Python {
            assert!(count == due.len(), "{name} counts {count} hits of {}", due.len());
        }
    }

    fn check_waves(&self, due: &BTreeSet<Moment>, run_past: usize, width: usize) {
        let unreported = due.iter().filter(|moment| !self.has_hit_wave(**moment, width));
        let mut unreported = BTreeSet::from_iter(unreported.map(|it| wave_arrival(*it, width)));
        let name = self.name();
        for moment in &self.stepped_from {
            unreported.remove(&wave_arrival(*moment, width));
        }
        assert!(
            unreported.len() <= run_past,
            "{name} lost the waves and turns {unreported:?}, and only {run_past} ran past it"
        );
    }

    pub fn name(&self) -> String {
        let Self { number, kind, line, condition, .. } = self;
        format!("breakpoint {number} ({kind:?} at line {line}, {condition:?})")
    }
}

/// A wave's first work-item, and the turn of the loop.
fn wave_arrival(at: Moment, width: usize) -> (usize, usize) {
    (kernel::wave_start(at.item, width), at.turn)
}
