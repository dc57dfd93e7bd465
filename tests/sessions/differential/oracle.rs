//! Judges what gdb shows of a lane against the model.
//!
//! All of a lane's frames and variables must fit one moment of its trace, and that moment must not
//! be earlier than the one at which the lane was last seen.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Totals;
use super::model::{Model, Moment, OUT, Phase, Thread, Trace, coordinates, flat};
use super::view::{Value, View};
use crate::support::settings;

/// The most moments from the start of a barrier to the next line with code.
const PAST_BARRIER: usize = 3;

/// Where a lane was found to be.
pub struct Place<'a> {
    pub thread: Thread,
    pub trace: Rc<Trace<'a>>,
    /// The indices of the moments that fit, in order. There is at least one.
    pub moments: Vec<usize>,
}

pub struct Oracle<'a> {
    pub model: &'a Model<'a>,
    traces: BTreeMap<Thread, Rc<Trace<'a>>>,
    /// The moment that each thread is known to have reached.
    progress: BTreeMap<Thread, usize>,
}

/// How a view's variables compare with one moment's.
#[derive(Default)]
struct Comparison {
    right: usize,
    refused: usize,
    wrong: Vec<String>,
}

impl<'a> Oracle<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self { model, traces: BTreeMap::new(), progress: BTreeMap::new() }
    }

    pub fn trace(&mut self, thread: Thread) -> Rc<Trace<'a>> {
        self.traces.entry(thread).or_insert_with(|| self.model.trace(thread).into()).clone()
    }

    fn progress(&self, thread: Thread) -> usize {
        self.progress.get(&thread).copied().unwrap_or(0)
    }

    /// `has_stopped` says that a breakpoint or a step has just stopped this very lane.
    pub fn judge(
        &mut self,
        view: &View,
        has_stopped: bool,
        totals: &mut Totals,
    ) -> Result<Place<'a>, String> {
        let source = self.model.source;
        let thread = Thread { block: flat(view.named_block, source.grid), index: view.index };
        let right = (coordinates(view.index, source.block), view.named_block);
        if (view.thread_idx, view.block_idx) != right {
            totals.wrong += 1;
            return Err(format!("threadIdx and blockIdx should be {right:?}"));
        }
        totals.coordinates += 2;

        let trace = self.trace(thread);
        // An AMD lane whose place cannot be found shows the frames of its wave, without their variables.
        if !view.is_active
            && settings::gpu() != "nvidia"
            && self.judge_unplaced(view, &trace, &mut Totals::default()).is_ok()
        {
            self.judge_unplaced(view, &trace, totals)?;
            let moments = (self.progress(thread)..trace.moments.len()).collect();
            return Ok(Place { thread, trace, moments });
        }
        let is_exact = has_stopped && view.is_active && view.is_at_line_start;
        let comparisons: Vec<_> = (trace.moments.iter().enumerate())
            .skip(self.progress(thread))
            .filter(|(_, moment)| has_same_lines(view, moment))
            .filter(|(_, moment)| !is_exact || moment.phase != Phase::Inside)
            .map(|(index, moment)| (index, compare(view, moment)))
            .collect();
        if comparisons.is_empty() && !view.is_active {
            // A lane that has exited has no place on NVIDIA either, and never gets one again.
            self.judge_unplaced(view, &trace, totals)?;
            let last = trace.moments.len() - 1;
            self.progress.insert(thread, last);
            return Ok(Place { thread, trace, moments: vec![last] });
        }
        let Some((_, best)) = comparisons.iter().min_by_key(|(_, it)| (it.wrong.len(), it.right))
        else {
            totals.wrong += 1;
            return Err("the lane does not come to these lines, or has left them behind".into());
        };
        totals.right += best.right;
        totals.refused += best.refused;
        totals.wrong += best.wrong.len();
        if !best.wrong.is_empty() {
            return Err(best.wrong.join("; "));
        }

        let fitting = comparisons.iter().filter(|(_, it)| it.wrong.is_empty());
        let moments = Vec::from_iter(fitting.map(|(index, _)| *index));
        self.progress.insert(thread, moments[0]);
        let place = Place { thread, trace, moments };
        for (name, cells) in view.frames.iter().flat_map(|frame| &frame.variables) {
            if let Some(name) = source.shared_arrays.iter().find(|array| *array == name) {
                self.judge_shared(&place, is_exact, name, cells, totals)?;
            }
        }
        Ok(place)
    }

    /// An inactive lane that has no place of its own shows the wave's frames, so it can
    /// have no variables but the kernel's arguments and shared memory.
    fn judge_unplaced(
        &self,
        view: &View,
        trace: &Trace,
        totals: &mut Totals,
    ) -> Result<(), String> {
        let kernel = trace.moments.iter().find(|moment| moment.phase == Phase::Start).unwrap();
        for (depth, frame) in view.frames.iter().enumerate() {
            let is_private =
                |name: &String| name != OUT && !self.model.source.shared_arrays.contains(name);
            for (name, value) in frame.variables.iter().filter(|(name, _)| is_private(name)) {
                let mut arguments = kernel.frames[0].variables.iter();
                if value.iter().all(Option::is_none) {
                    totals.refused += 1;
                } else if depth == 0
                    && arguments.any(|(own, right)| own == name && fits(value, right))
                {
                    totals.right += 1;
                } else {
                    totals.wrong += 1;
                    return Err(format!("{name} has a value in an inactive lane"));
                }
            }
        }
        Ok(())
    }

    /// A cell holds the last write that must have been made, or a later one that may have been.
    fn judge_shared(
        &self,
        place: &Place,
        is_exact: bool,
        name: &'a str,
        cells: &Value,
        totals: &mut Totals,
    ) -> Result<(), String> {
        // A wave that still waits at a barrier may have the next instruction's line.
        let earliest = place.moments[0].saturating_sub(if is_exact { 0 } else { PAST_BARRIER });
        let barriers = |index: usize| place.trace.moments[index].barriers_passed;
        let (fewest, most) = (barriers(earliest), barriers(*place.moments.last().unwrap()));
        for (index, shown) in cells.iter().enumerate() {
            let Some(shown) = shown else {
                totals.refused += 1;
                continue;
            };
            let stores = &self.model.stores[&(place.thread.block, name, index)];
            let Some(last_certain) = stores.iter().rposition(|store| {
                store.barriers_passed < fewest || store.moment <= self.progress(store.thread)
            }) else {
                continue;
            };
            let later = stores[last_certain + 1..].iter().filter(|it| it.barriers_passed <= most);
            let mut allowed = vec![stores[last_certain].value];
            allowed.extend(later.map(|store| store.value));
            if !allowed.contains(shown) {
                totals.wrong += 1;
                return Err(format!("{name}[{index}] is {shown}, and should be in {allowed:?}"));
            }
            totals.cells += 1;
        }
        Ok(())
    }
}

impl Place<'_> {
    /// What `function` may return, if the lane is in it.
    pub fn results(&self, function: &str) -> Vec<f64> {
        let frames = self.moments.iter().map(|index| self.trace.moments[*index].innermost());
        let calls = frames.filter(|frame| frame.function == function);
        let mut results = Vec::from_iter(calls.map(|frame| self.trace.results[frame.call]));
        results.dedup();
        results
    }
}

fn has_same_lines(view: &View, moment: &Moment) -> bool {
    let shown = view.frames.iter().map(|frame| (frame.function.as_str(), frame.line));
    shown.eq(moment.frames.iter().map(|frame| (frame.function, frame.line)))
}

/// A variable that the moment lacks is not yet assigned, and may show anything. One that the view
/// lacks counts as refused.
fn compare(view: &View, moment: &Moment) -> Comparison {
    let mut comparison = Comparison::default();
    for (shown, frame) in view.frames.iter().zip(&moment.frames) {
        if shown.function != frame.function {
            break;
        }
        for (name, right) in &frame.variables {
            // `by-frame` shows an argument twice.
            let values = shown.variables.iter().filter(|(own, _)| own == name).map(|it| &it.1);
            let mut values = values.filter(|value| value.iter().any(Option::is_some)).peekable();
            if values.peek().is_none() {
                comparison.refused += 1;
            } else if let Some(value) = values.find(|value| !fits(value, right)) {
                let (value, function) = (Vec::from_iter(value.iter().flatten()), frame.function);
                let problem = format!("{name} in {function} is {value:?}, and should be {right:?}");
                comparison.wrong.push(problem);
            } else {
                comparison.right += 1;
            }
        }
    }
    comparison
}

fn fits(shown: &Value, right: &[f64]) -> bool {
    shown.len() == right.len()
        && shown.iter().zip(right).all(|(shown, right)| shown.is_none_or(|it| it == *right))
}
