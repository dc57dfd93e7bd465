//! Decides where each source line begins, so that stepping and breakpoints act as on a CPU.
//!
//! A GPU compiler's line table has two faults. A line's first row may sit before the instruction
//! that brings its lanes back, where a breakpoint would miss some. And the code that keeps masks,
//! spills and constants is given to whichever line is at hand, so that `next` hops about.
//!
//! So a function is cut into runs of one line that are entered only at their start. Those that do
//! none of their line's work become filler, which gdb steps through without changing its idea of
//! the current line.

use crate::isa::{FastSet, Flow, Outline, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub file: u32,
    pub number: u32,
}

impl Line {
    /// The line for code that belongs to no line.
    pub const NONE: Self = Self { file: 0, number: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub address: u64,
    pub line: Line,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

#[derive(Clone, Copy)]
struct Run {
    row: Row,
    /// Whether a lane can get here other than from the instruction before.
    is_entrance: bool,
    /// False if the run has its line only from the code before it.
    has_row: bool,
    has_effect: bool,
    has_work: bool,
    /// Whether the run's last instruction is a [`Role::Rejoin`].
    rejoins: bool,
    /// Where the run's last instruction leads.
    flow: Flow,
    is_filler: bool,
}

/// Rewrites the rows of one function, which are in order and end at `end`.
pub fn tidy(rows: &[Row], end: u64, outline: &[Outline], is_optimized: bool) -> Vec<Row> {
    let first = outline.partition_point(|instruction| instruction.address < rows[0].address);
    let last = outline.partition_point(|instruction| instruction.address < end);
    let outline = outline.get(first..last).unwrap_or_default();
    if outline.is_empty() {
        return rows.iter().copied().filter(|row| row.line != Line::NONE).collect();
    }
    let mut rows = rows.to_vec();
    let mut targets: Vec<_> = outline.iter().filter_map(|one| one.flow.target()).collect();
    targets.sort_unstable();
    if !is_optimized {
        advance_exits(&mut rows, outline, &targets);
    }
    let mut runs = cut(&rows, outline, &targets, is_optimized);
    if is_optimized {
        defer_past_rejoins(&mut runs);
    } else {
        mark_filler(&mut runs);
        disown_joins(&mut runs);
        mark_statements(&mut runs);
    }
    let mut rows = join(&runs, is_optimized);
    if !is_optimized {
        close_up_prologue(&mut rows);
    }
    rows
}

/// `step` runs to a function's second row, whatever the flags say, and so does `break` in gdb 10.
/// One within the prologue may never be reached, such as the trap of nvcc's check of the stack.
fn close_up_prologue(rows: &mut Vec<Row>) {
    let Some(body) = rows.iter().find(|row| row.ends_prologue).copied() else { return };
    let first = rows[0];
    rows.retain(|row| {
        let is_within = first.address < row.address && row.address < body.address;
        !is_within || row.is_statement || row.line.file != first.line.file
    });
}

/// A function's last line must begin while it still has its frame. clang 15 begins it at the jump.
fn advance_exits(rows: &mut [Row], outline: &[Outline], targets: &[u64]) {
    for (exit, jump) in outline.iter().enumerate().filter(|(_, one)| one.flow == Flow::Leave) {
        let count = rows.partition_point(|row| row.address <= jump.address);
        let [.., before, last] = &mut rows[..count] else { continue };
        for instruction in outline[..exit].iter().rev() {
            if (instruction.role, instruction.flow) != (Role::Bookkeeping, Flow::Next)
                || instruction.address <= before.address
                || targets.binary_search(&instruction.end()).is_ok()
            {
                break;
            }
            last.address = last.address.min(instruction.address);
        }
    }
}

/// Cuts code into runs. `targets` are those of the branches, in order.
fn cut(rows: &[Row], outline: &[Outline], mut targets: &[u64], is_optimized: bool) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut rows = rows.iter().peekable();
    let mut line = Line::NONE;
    for instruction in outline {
        let address = instruction.address;
        while targets.first().is_some_and(|target| *target < address) {
            targets = &targets[1..];
        }
        let is_entrance = targets.first() == Some(&address)
            || runs
                .last()
                .is_none_or(|run| run.rejoins || !matches!(run.flow, Flow::Next | Flow::Call));
        let start = |row: Row| Run {
            row: Row { address, ..row },
            is_entrance,
            has_row: true,
            has_effect: false,
            has_work: false,
            rejoins: false,
            flow: Flow::Next,
            is_filler: row.line == Line::NONE,
        };
        let count = runs.len();
        while let Some(row) = rows.next_if(|row| row.address <= address) {
            let is_marked = row.ends_prologue || (row.is_statement && is_optimized);
            if row.line != line || is_marked || is_entrance {
                runs.push(start(*row));
            }
            line = row.line;
        }
        if is_entrance && runs.len() == count {
            let row = Row { address, line, is_statement: false, ends_prologue: false };
            runs.push(Run { has_row: false, ..start(row) });
        }
        if let Some(run) = runs.last_mut() {
            run.has_effect |= instruction.role == Role::Effect;
            run.has_work |= matches!(instruction.role, Role::Effect | Role::Work);
            run.rejoins = instruction.role == Role::Rejoin;
            run.flow = instruction.flow;
        }
    }
    runs
}

/// An optimizer's choice of statements is kept, except where lanes are still away.
fn defer_past_rejoins(runs: &mut [Run]) {
    let mut is_before_rejoin = false;
    let mut deferred = vec![false; runs.len()];
    for (run, deferred) in runs.iter().zip(&mut deferred).skip(1).rev() {
        is_before_rejoin =
            !run.has_work && (run.rejoins || (is_before_rejoin && run.flow == Flow::Next));
        *deferred = is_before_rejoin && !run.row.ends_prologue;
    }
    let mut owed = FastSet::default();
    for (run, deferred) in runs.iter_mut().zip(deferred) {
        if deferred {
            if std::mem::take(&mut run.row.is_statement) {
                owed.insert(run.row.line);
            }
        } else if run.has_work || !run.is_filler {
            run.row.is_statement |= owed.remove(&run.row.line);
        }
    }
}

/// Marks the runs that have no effect. Without optimization, a line that has any effect begins at
/// its first.
fn mark_filler(runs: &mut [Run]) {
    let body = runs.iter().position(|run| run.row.ends_prologue).unwrap_or(0);
    let effective: FastSet<_> =
        runs[body..].iter().filter(|run| run.has_effect).map(|run| run.row.line).collect();
    let mut is_before_rejoin = false;
    for run in runs[body..].iter_mut().rev() {
        is_before_rejoin =
            !run.has_effect && (run.rejoins || (is_before_rejoin && run.flow == Flow::Next));
        let is_idle =
            !run.has_effect && run.flow != Flow::Leave && effective.contains(&run.row.line);
        run.is_filler |= is_before_rejoin || is_idle;
    }
    for run in &mut runs[..body] {
        run.is_filler = true;
    }
    runs[0].is_filler = runs[0].row.line == Line::NONE;
    if let Some(first) = (body..runs.len()).find(|index| !runs[*index].is_filler) {
        let ends_prologue = std::mem::take(&mut runs[body].row.ends_prologue);
        // A breakpoint on the function must not slip into a branch or a loop.
        let is_straight = runs[body + 1..first + 1].iter().all(|run| !run.is_entrance);
        let body = &mut runs[if is_straight { first } else { body }];
        body.row.ends_prologue = ends_prologue;
        body.is_filler &= !ends_prologue || body.row.line == Line::NONE;
    }
}

/// nvcc writes no row for code that has no line, such as a function's common way out, which then
/// seems to be part of the branch that lies before it. The other branches must not stop there.
fn disown_joins(runs: &mut [Run]) {
    let (mut is_joined, mut is_loop) = (vec![false; runs.len() + 1], vec![false; runs.len() + 1]);
    let target = |run: &Run, runs: &[Run]| {
        run.flow.target().map(|to| runs.partition_point(|run| run.row.address < to))
    };
    for (index, run) in runs.iter().enumerate() {
        if let Some(to) = target(run, runs).filter(|to| *to <= index) {
            is_loop[to] = true;
        }
    }
    for index in 0..runs.len() {
        let run = runs[index];
        let is_disowned = is_joined[index] && !is_loop[index] && !run.has_row;
        runs[index].is_filler |= is_disowned;
        for next in run.flow.goes_on().then_some(index + 1).into_iter().chain(target(&run, runs)) {
            let differs = runs.get(next).is_some_and(|next| next.row.line != run.row.line);
            is_joined[next] |= is_disowned || differs;
        }
    }
}

/// What came last before a run, filler apart, on all the paths to it.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    Unreached,
    Always(Line),
    Varies,
}

/// A run is a statement if a lane can come to it from another line.
fn mark_statements(runs: &mut [Run]) {
    let mut before = vec![Before::Unreached; runs.len()];
    before[0] = Before::Varies;
    let mut pending = vec![0];
    while let Some(index) = pending.pop() {
        let run = &runs[index];
        let after = if run.is_filler { before[index] } else { Before::Always(run.row.line) };
        let next = run.flow.goes_on().then_some(index + 1);
        let branch = run.flow.target().map(|to| runs.partition_point(|run| run.row.address < to));
        for successor in next.into_iter().chain(branch) {
            let Some(known) = before.get_mut(successor) else { continue };
            let merged =
                if [Before::Unreached, after].contains(known) { after } else { Before::Varies };
            if std::mem::replace(known, merged) != merged {
                pending.push(successor);
            }
        }
    }
    for (run, before) in runs.iter_mut().zip(before) {
        let is_new = before != Before::Always(run.row.line) || run.row.ends_prologue;
        run.row.is_statement = !run.is_filler && is_new;
    }
}

/// Makes rows of runs. Every entrance gets one, since gdb takes the line for its current one if it
/// lands in the middle of a row.
fn join(runs: &[Run], is_optimized: bool) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for (index, run) in runs.iter().enumerate() {
        let last = rows.last().map(|row| row.line);
        let mut row = run.row;
        if run.is_filler {
            let is_foreign =
                row.line != Line::NONE && last.is_some_and(|l| l.file != row.line.file);
            if !run.is_entrance && !is_foreign && !row.ends_prologue {
                continue;
            }
            let ahead = runs[index + 1..].iter().take_while(|run| !run.is_entrance);
            let ahead = ahead.filter(|run| !run.is_filler).map(|run| run.row.line).next();
            let own = Some(row.line).filter(|line| *line != Line::NONE);
            let keeps_own = is_foreign || (run.has_effect && !run.has_row && own.is_some());
            let choices = if keeps_own { [own, None, None] } else { [ahead, own, last] };
            let Some(line) = choices.into_iter().flatten().next() else { continue };
            row = Row { line, is_statement: row.ends_prologue || rows.is_empty(), ..row };
        }
        let continues = !run.is_entrance && !row.is_statement && last == Some(row.line);
        if is_optimized || !continues {
            rows.push(row);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_row_is_the_body_though_the_prologue_branches() {
        let flows = [Flow::Branch(2), Flow::Next, Flow::Next, Flow::Next, Flow::Leave];
        let instruction =
            |(address, flow)| Outline { address, length: 1, flow, role: Role::Effect };
        let outline: Vec<_> = (0..).zip(flows).map(instruction).collect();
        let row = |address, number| Row {
            address,
            line: Line { file: 1, number },
            is_statement: true,
            ends_prologue: address > 0,
        };
        let rows = [row(0, 12), row(3, 13)];
        assert_eq!(tidy(&rows, 5, &outline, false), rows);
    }
}
