//! Where a warp can go from here, and so where breakpoints must be to catch it.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::Code;
use crate::gpu::Result;
use crate::gpu::nvidia::api::Api;
use crate::isa::nvidia::{Control, INSTRUCTION_SIZE};

/// Where a warp that is let go must be caught.
#[derive(Clone, Debug, Default)]
pub struct Bounds<'a> {
    /// The warp must be caught anywhere outside this range.
    pub range: Option<&'a Range<u64>>,
    pub at: Option<u64>,
    /// Whether the warp must be caught wherever it might stay for long: in a loop with no
    /// breakpoint, and at a barrier.
    pub is_brief: bool,
}

/// Whether only a single step can tell where this instruction leads.
pub fn needs_step(control: Control) -> bool {
    !matches!(
        control,
        Control::Next
            | Control::Branch { .. }
            | Control::Call { target: Some(_) }
            | Control::Barrier
            | Control::ClusterBarrier
    )
}

impl Code {
    /// Addresses of which a warp at `pc` is sure to meet one before it oversteps its bounds.
    /// `others` are the places of its lanes that sit out.
    pub fn frontier(
        &mut self,
        api: &mut Api,
        pc: u64,
        others: &[u64],
        bounds: &Bounds<'_>,
    ) -> Result<BTreeSet<u64>> {
        let (mut frontier, mut seen) = (BTreeSet::new(), HashSet::new());
        // The search goes depth first within each function, so every loop leads back into `path`.
        let mut roots: Vec<_> = others.iter().map(|address| (*address, false)).collect();
        let first = successors(self.control(api, pc)?, (pc, false), &mut roots);
        let (mut path, mut on_path) = (vec![((pc, false), first)], HashSet::from([(pc, false)]));
        loop {
            let next = match path.last_mut() {
                Some((_, ahead)) => ahead.pop(),
                None if roots.is_empty() => break,
                None => roots.pop(),
            };
            let Some(place @ (address, is_called)) = next else {
                if let Some((place, _)) = path.pop() {
                    on_path.remove(&place);
                }
                continue;
            };
            if bounds.is_brief && on_path.contains(&place) {
                frontier.insert(address);
            }
            if !seen.insert(place) || !self.is_programs(address) {
                continue;
            }
            let control = self.control(api, address)?;
            let is_end = match control {
                _ if bounds.range.is_some_and(|range| !range.contains(&address)) => true,
                _ if bounds.at == Some(address) => true,
                _ if bounds.is_brief && self.wanted.contains(&address) => true,
                // The call that it returns to has been followed past.
                Control::Return => !is_called,
                Control::Barrier | Control::ClusterBarrier => bounds.is_brief,
                control => needs_step(control),
            };
            if is_end {
                frontier.insert(address);
            } else if on_path.insert(place) {
                path.push((place, successors(control, place, &mut roots)));
            }
        }
        frontier.retain(|address| self.is_programs(*address));
        Ok(frontier)
    }
}

/// An address, and whether it is in a function that has been called on the way.
type Place = (u64, bool);

/// Where a lane may be next in the same function. One that it calls is added to `callees`.
fn successors(
    control: Control,
    (address, is_called): Place,
    callees: &mut Vec<Place>,
) -> Vec<Place> {
    let next = (address + INSTRUCTION_SIZE, is_called);
    match control {
        Control::Branch { target, is_conditional: true } => vec![(target, is_called), next],
        Control::Branch { target, .. } => vec![(target, is_called)],
        Control::Call { target: Some(target) } => {
            callees.push((target, true));
            vec![next]
        }
        // It may have a predicate. If not, what follows it is padding or is reached anyway.
        _ => vec![next],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::CodeId;
    use crate::gpu::nvidia::code::Section;
    use crate::gpu::nvidia::interface::Interface;
    use crate::gpu::nvidia::request::fake::Fake;

    /// Instructions are counted from zero: 1 to 5 are a loop, in which 3 may be skipped.
    fn stops(pc: u64, breakpoint: u64) -> Vec<u64> {
        let at = |index| index * INSTRUCTION_SIZE;
        let branch = |to| Control::Branch { target: at(to), is_conditional: true };
        let (next, exit) = (Control::Next, Control::Exit { is_conditional: false });
        let controls = Some(vec![next, next, branch(4), next, next, branch(1), exit]);
        let (module, is_brkpt, file) = (CodeId(1), false, Default::default());
        let section = Section { end: at(7), device: 0, module, sm: 90, is_brkpt, file, controls };
        let (sections, wanted) = ([(0, section)].into(), [at(breakpoint)].into());
        let mut code = Code { sections, wanted, ..Code::default() };
        let bounds = Bounds { is_brief: true, ..Bounds::default() };
        let driver = Fake(|request| panic!("the driver was asked {request:?}"));
        let frontier =
            code.frontier(&mut Api::new(Box::new(driver), Interface::NEWEST), at(pc), &[], &bounds);
        frontier.unwrap().into_iter().map(|address| address / INSTRUCTION_SIZE).collect()
    }

    #[test]
    fn a_loop_is_cut_unless_every_turn_meets_a_breakpoint() {
        assert_eq!(stops(4, 4), [4, 6]);
        assert_eq!(stops(0, 4), [4]);
        assert_eq!(stops(0, 3), [1, 3, 6]);
        assert_eq!(stops(3, 3), [3, 4, 6]);
        assert_eq!(stops(2, 0), [2, 6]);
    }
}
