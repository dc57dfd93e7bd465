//! One wave's arrival at a breakpoint, from which each active lane is tested exactly once.
//!
//! The client merges all its breakpoints at an address into one, with a list of conditions or with
//! none. Each of them stops once in a wave. So when the user has seen a stop, the remaining lanes
//! are tested only against the breakpoints that have not caused it.

use crate::debugger::{Breakpoint, Expression};
use crate::isa::{Lane, LaneMask};

/// What is left to do of an arrival.
#[derive(Clone, Debug)]
pub struct Hit {
    pub address: u64,
    /// The lanes that are still to be tested. `None` is all that are active.
    pub lanes: Option<LaneMask>,
    /// What they are tested against, once the client has heard of the arrival. Until then it is
    /// whatever the client has set.
    pub breakpoint: Option<Breakpoint>,
}

impl Hit {
    pub fn new(address: u64) -> Self {
        Self { address, lanes: None, breakpoint: None }
    }

    /// The hit with a lane that has matched among those to be tested again.
    pub fn with_lane(self, lane: Lane) -> Self {
        Self { lanes: self.lanes.map(|rest| LaneMask(rest.0 | LaneMask::only(lane).0)), ..self }
    }
}

/// The breakpoints at one address that have stopped for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Culprits {
    /// The breakpoints with these conditions.
    Conditions(Vec<Expression>),
    All,
}

impl Culprits {
    /// What is left of a breakpoint without the culprits, if anything.
    pub fn remove_from(&self, breakpoint: &Breakpoint) -> Option<Breakpoint> {
        match self {
            Self::All if breakpoint.conditions.is_empty() => None,
            Self::Conditions(spent) if !breakpoint.conditions.is_empty() => {
                let left = breakpoint.conditions.iter().filter(|test| !spent.contains(test));
                let left = Breakpoint { conditions: left.cloned().collect(), ..breakpoint.clone() };
                (!left.conditions.is_empty()).then_some(left)
            }
            // The client has changed its breakpoints here since.
            _ => Some(breakpoint.clone()),
        }
    }

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Conditions(all), Self::Conditions(more)) => {
                all.retain(|test| !more.contains(test));
                all.extend(more);
            }
            (this, other) => *this = other,
        }
    }
}

/// What is known of why the client has shown a stop at a breakpoint's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// A breakpoint has stopped the lane, and so has every other there that has no condition.
    Breakpoint,
    /// A breakpoint has stopped the lane, but only a condition that holds can say which.
    Condition,
    /// The client may have passed over its breakpoints, and stopped for another reason.
    #[default]
    Unknown,
}

/// An arrival of which the client has just been given one lane to test.
#[derive(Clone, Debug)]
pub struct ReportedHit {
    pub address: u64,
    pub untested: LaneMask,
    pub breakpoint: Breakpoint,
    /// The conditions that hold in the reported lane.
    pub holding: Vec<Expression>,
    /// Whether the breakpoint is why the wave stopped, and not merely where.
    pub is_cause: bool,
}

impl ReportedHit {
    /// The breakpoints that have caused the stop, given that the user has seen it. Where that
    /// cannot be told there are none, since a second stop is better than a lost one.
    pub fn culprits(&self, cause: Cause) -> Option<Culprits> {
        if cause == Cause::Unknown {
            return None;
        } else if self.breakpoint.conditions.is_empty() {
            return (cause == Cause::Breakpoint).then_some(Culprits::All);
        }
        let first = self.holding.first()?;
        let is_known = self.holding.iter().all(|test| test == first);
        is_known.then(|| Culprits::Conditions(vec![first.clone()]))
    }

    /// What is left to do, if the reported lane has been dealt with.
    pub fn remainder(self) -> Option<Hit> {
        let Self { address, untested, breakpoint, .. } = self;
        let hit = Hit { address, lanes: Some(untested), breakpoint: Some(breakpoint) };
        (!untested.is_empty()).then_some(hit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests(numbers: &[u8]) -> Vec<Expression> {
        numbers.iter().map(|number| Expression([*number].into())).collect()
    }

    fn hit(conditions: &[u8], holding: &[u8]) -> ReportedHit {
        let breakpoint =
            Breakpoint { conditions: tests(conditions).into(), ..Breakpoint::default() };
        ReportedHit {
            address: 0,
            untested: LaneMask(6),
            breakpoint,
            holding: tests(holding),
            is_cause: true,
        }
    }

    /// The conditions that the other lanes meet after the stop has been seen.
    fn left(hit: ReportedHit, cause: Cause) -> Option<Vec<Expression>> {
        let left = match hit.culprits(cause) {
            Some(culprits) => culprits.remove_from(&hit.breakpoint)?,
            None => hit.breakpoint,
        };
        Some(left.conditions.to_vec())
    }

    #[test]
    fn each_conditional_breakpoint_stops_once_in_a_wave() {
        assert_eq!(left(hit(&[1], &[1]), Cause::Condition), None);
        assert_eq!(left(hit(&[1, 2], &[1]), Cause::Condition), Some(tests(&[2])));
        assert_eq!(left(hit(&[1, 2], &[1, 2]), Cause::Condition), Some(tests(&[1, 2])));
        assert_eq!(left(hit(&[1], &[]), Cause::Condition), Some(tests(&[1])));
    }

    #[test]
    fn lanes_stay_due_where_the_client_may_have_stopped_for_another_reason() {
        assert_eq!(left(hit(&[], &[]), Cause::Breakpoint), None);
        assert_eq!(left(hit(&[], &[]), Cause::Condition), Some(Vec::new()));
        assert_eq!(left(hit(&[], &[]), Cause::Unknown), Some(Vec::new()));
        assert_eq!(left(hit(&[1], &[1]), Cause::Unknown), Some(tests(&[1])));
    }
}
