//! Passes over the lanes that the client would, at a breakpoint whose packet does not say which.
//!
//! gdb sends no condition on floats, and no ignore count. It still tests each lane that it is shown,
//! so a filter lets through whatever it is not sure of.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::lane_context::Coordinates;
use crate::debugger::Breakpoint;
use crate::isa::{LaneMask, WaveInfo};
use crate::shadow::CodeMap;
use crate::shadow::expression::{Context, Expression, Rounding, Syntax};

/// The hits that one breakpoint is to ignore, at all its addresses together.
#[derive(Debug, Default)]
pub struct IgnoreCount {
    pub left: Cell<u64>,
    /// The hits that have been ignored, and that the client has yet to hear of.
    pub passed: Cell<u64>,
}

#[derive(Debug)]
pub struct Filter {
    address: u64,
    /// With none, every hit counts; otherwise one must hold.
    conditions: Vec<Rc<Syntax>>,
    ignore_count: Option<Rc<IgnoreCount>>,
    /// `None` if the server cannot evaluate all the conditions.
    compiled: OnceCell<Option<Vec<Expression>>>,
}

/// A filter that is ready to test lanes.
pub struct Compiled<'a> {
    conditions: &'a [Expression],
    ignore_count: Option<&'a IgnoreCount>,
}

impl Filter {
    pub fn new(
        address: u64,
        conditions: Vec<Rc<Syntax>>,
        ignore_count: Option<Rc<IgnoreCount>>,
    ) -> Self {
        Self { address, conditions, ignore_count, compiled: OnceCell::new() }
    }

    /// `None` if the filter cannot work, or would add nothing to what the client has sent.
    pub(super) fn compiled_for(
        &self,
        breakpoint: &Breakpoint,
        code: &CodeMap,
    ) -> Option<Compiled<'_>> {
        let ignore_count = self.ignore_count.as_deref().filter(|count| count.left.get() > 0);
        let is_needless = ignore_count.is_none() && !breakpoint.conditions.is_empty();
        if is_needless || !breakpoint.commands.is_empty() {
            return None;
        }
        let conditions = self.compiled.get_or_init(|| self.compile(code)).as_deref()?;
        Some(Compiled { conditions, ignore_count })
    }

    fn compile(&self, code: &CodeMap) -> Option<Vec<Expression>> {
        let placed = code.find(self.address)?;
        let compile = |syntax: &Rc<Syntax>| {
            let scopes = placed.shadow.scopes(self.address.wrapping_sub(placed.bias))?;
            Expression::condition(syntax, scopes.first(), placed.bias)
        };
        let all: Result<_, _> = self.conditions.iter().map(compile).collect();
        all.inspect_err(|why| log::debug!("gdb tests the condition at {:#x}: {why}", self.address))
            .ok()
    }
}

impl Compiled<'_> {
    /// The lanes that may be stopped, for all that their coordinates say.
    pub fn candidates(&self, info: &WaveInfo, lanes: LaneMask) -> LaneMask {
        Coordinates::sift(info, lanes, |place| self.holds(place) == Some(false))
    }

    /// Whether the client must see a lane. Counts a hit that is ignored.
    pub fn stops(&self, lane: &mut dyn Context) -> bool {
        match (self.holds(lane), self.ignore_count.filter(|count| count.left.get() > 0)) {
            (Some(true), Some(count)) => {
                count.left.update(|left| left - 1);
                count.passed.update(|passed| passed + 1);
                false
            }
            (holds, _) => holds != Some(false),
        }
    }

    /// `None` if only the client can tell.
    fn holds(&self, lane: &mut dyn Context) -> Option<bool> {
        for condition in self.conditions {
            if condition.evaluate(lane, Rounding::AsGdb)?.is_true() {
                return Some(true);
            }
        }
        Some(self.conditions.is_empty())
    }
}
