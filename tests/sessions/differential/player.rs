//! Plays one session of random commands, and has the oracle judge each stop.

use std::collections::BTreeMap;

use super::Totals;
use super::model::{Model, Moment, Phase, Thread, coordinates};
use super::oracle::{Oracle, Place};
use super::view::{self, View};
use crate::support::gdb::Gdb;
use crate::support::process::pattern;
use crate::support::random::Random;

#[derive(Clone, Copy)]
enum Move {
    Resume(&'static str),
    RunToBreakpoint,
    RunToLine,
    CrossBarrier,
    Finish,
    ChangeLane,
    ChangeWave,
}

/// The moves of a session, and how often each is made. The seed gives their order.
const MOVES: [(Move, usize); 9] = [
    (Move::Resume("next"), 7),
    (Move::Resume("step"), 7),
    (Move::Resume("until"), 1),
    (Move::RunToBreakpoint, 3),
    (Move::RunToLine, 2),
    (Move::CrossBarrier, 2),
    (Move::Finish, 3),
    (Move::ChangeLane, 3),
    (Move::ChangeWave, 2),
];
/// How many statements ahead of the lane in focus a breakpoint may be put.
const REACH: usize = 10;
/// Commands may be refused, but the program is sound and the GPU must not be lost.
const NO_FAULT: &str = "!received signal|Remote connection closed|terminated with signal";

/// The lane in focus.
struct Focus<'a> {
    view: View,
    place: Place<'a>,
}

pub struct Player<'a, 's> {
    gdb: &'s mut Gdb,
    file: &'s str,
    random: Random,
    oracle: Oracle<'a>,
    totals: &'s mut Totals,
    /// The commands so far, each with the start of its reply if it may have moved a wave.
    history: &'s mut Vec<String>,
    focus: Option<Focus<'a>>,
    /// By the breakpoint's number.
    conditions: BTreeMap<String, String>,
    has_exited: bool,
}

/// The error describes what was wrong.
type Verdict = Result<(), String>;

impl<'a, 's> Player<'a, 's> {
    pub fn new(
        gdb: &'s mut Gdb,
        file: &'s str,
        model: &'a Model<'a>,
        seed: u64,
        totals: &'s mut Totals,
        history: &'s mut Vec<String>,
    ) -> Self {
        let (random, oracle, conditions) = (Random(seed), Oracle::new(model), BTreeMap::new());
        Self {
            gdb,
            file,
            random,
            oracle,
            totals,
            history,
            focus: None,
            conditions,
            has_exited: false,
        }
    }

    /// Plays until the program has exited.
    pub fn play(mut self) -> Verdict {
        let settings = ["set print elements unlimited", "set print repeats unlimited"];
        for command in settings.into_iter().chain(view::DEFINITIONS) {
            self.gdb.run(command);
        }
        let (thread, index) = self.any_statement();
        self.run_to_breakpoint(thread, index)?;
        let mut moves = MOVES.map(|(kind, count)| vec![kind; count]).concat();
        while !moves.is_empty() && !self.has_exited {
            let index = self.random.below(moves.len());
            self.make_move(moves.swap_remove(index))?;
        }
        if !self.has_exited {
            self.run("delete");
            self.history.push("continue".into());
            self.gdb.check("continue", &["exited normally"]);
        }
        Ok(())
    }

    fn make_move(&mut self, kind: Move) -> Verdict {
        if self.focus.is_none() {
            return self.change_wave();
        }
        match kind {
            Move::Resume(command) => self.resume(command).map(drop),
            Move::RunToBreakpoint => match self.near_statement() {
                Some((thread, index)) => self.run_to_breakpoint(thread, index),
                None => self.change_wave(),
            },
            Move::RunToLine => self.run_to_line(),
            Move::CrossBarrier => self.cross_barrier(),
            Move::Finish => self.finish(),
            Move::ChangeLane => self.change_lane(),
            Move::ChangeWave => self.change_wave(),
        }
    }

    fn run(&mut self, command: &str) -> String {
        self.history.push(command.into());
        self.totals.commands += 1;
        self.gdb.check(command, &[NO_FAULT])
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    fn pick<T>(&mut self, mut choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| choices.swap_remove(self.random.below(choices.len())))
    }

    /// The statements that the lane in focus has yet to begin, as indices of its moments.
    fn statements_ahead(&self) -> Vec<usize> {
        let Some(Focus { place, .. }) = &self.focus else { return vec![] };
        let later = place.moments.last().unwrap() + 1..place.trace.moments.len();
        later.filter(|index| place.trace.moments[*index].phase == Phase::Start).collect()
    }

    fn near_statement(&mut self) -> Option<(Thread, usize)> {
        let index = self.pick(self.statements_ahead().into_iter().take(REACH).collect())?;
        Some((self.focus.as_ref()?.place.thread, index))
    }

    /// A statement in the first half of any thread's run.
    fn any_statement(&mut self) -> (Thread, usize) {
        let source = self.oracle.model.source;
        let [block, index] =
            [source.grid, source.block].map(|size| self.random.below(size.iter().product()));
        let trace = self.oracle.trace(Thread { block, index });
        let early = 0..trace.moments.len() / 2;
        let starts = early.filter(|index| trace.moments[*index].phase == Phase::Start);
        (Thread { block, index }, self.pick(starts.collect()).unwrap())
    }

    /// Continues to a breakpoint that a thread is sure to meet, at the moment with this index.
    fn run_to_breakpoint(&mut self, thread: Thread, index: usize) -> Verdict {
        let trace = self.oracle.trace(thread);
        let moment = &trace.moments[index];
        let condition = self.condition(thread, moment);
        let suffix = condition.as_ref().map_or(String::new(), |it| format!(" if {it}"));
        let reply = self.run(&format!("break {}:{}{suffix}", self.file, moment.innermost().line));
        let number = breakpoint_in(&reply).ok_or(format!("no breakpoint was set: {reply}"))?;
        self.conditions.extend(condition.map(|condition| (number.into(), condition)));
        self.resume("continue")?;
        if self.has_exited {
            return Err("the breakpoint was missed".into());
        }
        if suffix.is_empty() && self.one_in(2) {
            self.resume("continue")?;
        }
        // A breakpoint that stays may end later steps, in this wave or in another.
        if !self.one_in(4) {
            self.run("delete");
        }
        Ok(())
    }

    /// A condition that holds for this thread at this moment.
    fn condition(&mut self, thread: Thread, moment: &Moment) -> Option<String> {
        let source = self.oracle.model.source;
        let mut terms = vec![];
        if !self.one_in(3) {
            let block = ("blockIdx", coordinates(thread.block, source.grid));
            for (name, place) in [block, ("threadIdx", coordinates(thread.index, source.block))] {
                terms.extend(
                    "xyz".chars().zip(place).map(|(axis, n)| format!("{name}.{axis} == {n}")),
                );
            }
        }
        // gdb tests floats itself, lane by lane, so a variable alone must be an integer.
        let variables = moment.innermost().variables.iter().filter(|(name, values)| {
            values.len() == 1 && (!terms.is_empty() || !source.floats.iter().any(|it| it == name))
        });
        if let Some((name, values)) = self.pick(variables.collect())
            && self.one_in(2)
        {
            terms.push(format!("{name} == {}", values[0]));
        }
        (!terms.is_empty()).then(|| terms.join(" && "))
    }

    fn run_to_line(&mut self) -> Verdict {
        let Some((thread, index)) = self.near_statement() else { return self.change_wave() };
        let line = self.oracle.trace(thread).moments[index].innermost().line;
        let verb = if self.one_in(3) { "until" } else { "advance" };
        self.resume(&format!("{verb} {}:{line}", self.file)).map(drop)
    }

    /// Goes to the lane's next barrier and steps over it.
    fn cross_barrier(&mut self) -> Verdict {
        let Some(Focus { place, .. }) = &self.focus else { return Ok(()) };
        let moments = &place.trace.moments;
        let is_barrier =
            |at: &usize| moments[*at].barriers_passed < moments[at + 1].barriers_passed;
        let Some(index) = self.statements_ahead().into_iter().find(is_barrier) else {
            return self.change_wave();
        };
        let line = moments[index].innermost().line;
        self.resume(&format!("advance {}:{line}", self.file))?;
        if self.focus.is_some() {
            self.resume("next")?;
        }
        Ok(())
    }

    /// Leaves the lane's function. From the kernel itself, first goes to a breakpoint in a call.
    fn finish(&mut self) -> Verdict {
        if let Some(Focus { view, place }) = &self.focus
            && view.frames.len() == 1
        {
            let is_in_call = |at: &usize| place.trace.moments[*at].frames.len() > 1;
            let calls = self.statements_ahead().into_iter().filter(is_in_call).take(REACH);
            let (thread, calls) = (place.thread, calls.collect());
            let Some(index) = self.pick(calls) else { return self.change_wave() };
            self.run_to_breakpoint(thread, index)?;
        }
        let in_call = self.focus.as_ref().filter(|focus| focus.view.frames.len() > 1);
        let Some(Focus { view, place }) = in_call else { return Ok(()) };
        let allowed = place.results(&view.frames.last().unwrap().function);
        let is_known = view.is_innermost;
        let reply = self.resume("finish")?;
        if !is_known {
            return Ok(());
        }
        let returned = pattern(r"^Value returned.*?(?: = (.*))?$").unwrap();
        let Some(returned) = returned.captures(&reply) else { return Ok(()) };
        match returned.get(1).and_then(|text| view::value(text.as_str())[0]) {
            None => self.totals.refused += 1,
            Some(value) if allowed.contains(&value) => self.totals.results += 1,
            Some(value) => {
                self.totals.wrong += 1;
                return Err(format!("`finish` shows {value}, which should be in {allowed:?}"));
            }
        }
        Ok(())
    }

    fn change_lane(&mut self) -> Verdict {
        let Some(Focus { view, .. }) = &self.focus else { return Ok(()) };
        let threads: usize = self.oracle.model.source.block.iter().product();
        let first = view.index - view.index % view.width;
        let lane = self.random.below(view.width.min(threads - first));
        self.run(&format!("set $lane = {lane}"));
        self.look(false)
    }

    /// Selects another listed wave. If there is none, runs on.
    fn change_wave(&mut self) -> Verdict {
        let waves = self.waves(r"\d+,\d+,\d+");
        let Some(wave) = self.pick(waves) else { return self.resume("continue").map(drop) };
        self.run(&format!("thread {wave}"));
        self.look(false)
    }

    /// gdb's numbers for the listed waves of the blocks that match a pattern.
    fn waves(&mut self, block: &str) -> Vec<String> {
        let row = pattern(&format!(r#"^[ *] +(\d+) .* block \({block}\) wave \d+".*$"#)).unwrap();
        let list = self.run("info threads");
        let rows = row.captures_iter(&list).filter(|row| !row[0].contains("__wave_ended"));
        rows.map(|row| row[1].into()).collect()
    }

    /// Runs a command that moves waves, judges the stop, and returns the reply.
    fn resume(&mut self, command: &str) -> Result<String, String> {
        let before = self.focus.take().map(|focus| focus.place);
        let reply = self.run(command);
        let lines = reply.lines().filter(|line| !line.is_empty() && !line.starts_with(['[', '(']));
        self.history.extend(lines.map(|line| format!("    {line}")));
        if reply.contains("exited normally") {
            self.has_exited = true;
            return Ok(reply);
        }
        let hit = breakpoint_in(&reply);
        if let Some(condition) = hit.and_then(|number| self.conditions.get(number))
            && self.run(&format!("print (int) ({condition})")).contains("= 0\n")
        {
            return Err("the condition is false in the lane that stopped".into());
        }
        self.look(true)?;
        let Some(Focus { view, place }) = &self.focus else { return Ok(reply) };
        let barriers = |place: &Place| place.trace.moments[place.moments[0]].barriers_passed;
        let mut has_crossed = false;
        if let Some(before) = before.filter(|_| hit.is_none()) {
            // The server sees `advance LINE` as a breakpoint, which any lane of the wave may meet.
            let together = if command.contains(':') { view.width } else { 1 };
            let group = |thread: Thread| (thread.block, thread.index / together);
            if group(before.thread) != group(place.thread) {
                return Err(format!(
                    "the focus moved from {:?} to {:?}",
                    before.thread, place.thread
                ));
            }
            has_crossed = barriers(&before) < barriers(place);
        }
        self.totals.barriers += usize::from(has_crossed);
        if has_crossed || self.one_in(4) {
            self.look_at_block()?;
        }
        Ok(reply)
    }

    /// Judges the lane in focus.
    fn look(&mut self, has_stopped: bool) -> Verdict {
        let command = view::COMMANDS[self.random.below(2)];
        if self.run("frame").contains("__wave_ended") {
            self.focus = None;
            return Ok(());
        }
        let reply = self.run(&format!(r#"eval "thread apply %d -c {command}", $_thread"#));
        self.focus = self.judge(&reply, has_stopped)?;
        Ok(())
    }

    /// Judges one lane in every wave of the block in focus.
    fn look_at_block(&mut self) -> Verdict {
        let Some(Focus { view, .. }) = &self.focus else { return Ok(()) };
        let [x, y, z] = view.named_block;
        self.run(&format!("monitor show block {x},{y},{z}"));
        let waves = self.waves(&format!("{x},{y},{z}")).join(" ");
        if self.one_in(3) {
            // Every wave of these programs has 16 lanes or more.
            let lane = self.random.below(16);
            self.run(&format!("thread apply {waves} -q -c set $lane = {lane}"));
            self.look(false)?;
        }
        let command = view::COMMANDS[self.random.below(2)];
        let reply = self.run(&format!("thread apply {waves} -c {command}"));
        let parts = reply.split("\nThread ").skip(1);
        let problems = Vec::from_iter(parts.filter_map(|part| self.judge(part, false).err()));
        match problems.first() {
            None => Ok(()),
            Some(first) => {
                Err(format!("in {} of the block's waves, as in: {first}", problems.len()))
            }
        }
    }

    /// Judges one thread's part of a reply. A wave that has ended has no place.
    fn judge(&mut self, text: &str, has_stopped: bool) -> Result<Option<Focus<'a>>, String> {
        let Some(view) = View::parse(text, self.file).filter(|view| !view.frames.is_empty()) else {
            self.totals.frameless += 1;
            return Ok(None);
        };
        self.totals.lanes += 1;
        match self.oracle.judge(&view, has_stopped, self.totals) {
            Ok(place) => Ok(Some(Focus { view, place })),
            Err(problem) => Err(format!("{problem}\n{}", super::abridge(text))),
        }
    }
}

/// The number of the breakpoint that a reply says was set or hit.
fn breakpoint_in(reply: &str) -> Option<&str> {
    Some(pattern(r"Breakpoint (\d+)").unwrap().captures(reply)?.get(1)?.as_str())
}
