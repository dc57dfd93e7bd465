//! Gives gdb random commands until the kernel ends, and judges each stop and value.

use std::collections::HashMap;

use super::breakpoints::{Breakpoint, Condition, Kind};
use super::connection::{Connection, Stop, find, number, numbers};
use super::kernel::{self, BLOCK_SIZE, ENTRY_LINE, FILE, FIRST_BARRIER_LINE, ITEMS, Moment};
use super::watchpoints::{Target, Watchpoint};
use super::{Mode, Totals};
use crate::support::process::{Process, pattern};
use crate::support::random::Random;

/// After so many random choices a session only continues.
const MAX_CHOICES: usize = 80;
const MAX_WATCHPOINTS: usize = 3;

/// The class for [`Kind::Python`].
const PRINTER: &str = "python Printer = type('Printer', (gdb.Breakpoint,), {'stop': lambda self: \
    bool(gdb.selected_inferior().threads() and gdb.write('hit %d %s %s %s\\n' % \
    (self.number, *map(gdb.parse_and_eval, ('i', 'turn', 'sum')))))})";

/// The lane in focus in a stopped wave.
struct Focus {
    /// MI's options for the wave's thread and the kernel's frame.
    place: String,
    item: usize,
    line: usize,
    /// The work-items of the wave that are active.
    active: Vec<usize>,
    /// The lane's variables, unless it is inactive or has not yet assigned them.
    moment: Option<Moment>,
}

/// A step that is under way.
#[derive(Clone, Copy)]
struct Step {
    /// The work-item that the step follows.
    item: usize,
    /// The line in which a step by instruction has begun.
    instruction_in: Option<usize>,
    /// gdb may be asked about lanes of this wave for a `next` of another's, or for a watchpoint.
    has_company: bool,
}

pub struct Player<'a> {
    gdb: Connection<'a>,
    mode: Mode,
    random: Random,
    totals: &'a mut Totals,
    choices_left: usize,
    /// The number of lanes in a wave, once one has stopped.
    width: usize,
    breakpoints: Vec<Breakpoint>,
    watchpoints: Vec<Watchpoint>,
    /// The threads that wait to be resumed. In all-stop mode it is only the selected one.
    stopped: Vec<usize>,
    /// By thread.
    stepping: HashMap<usize, Step>,
    /// The last `sum` that each work-item has shown.
    last_sums: [usize; ITEMS],
    /// The work-item whose `sum` is at the address in `$saved`.
    saved: Option<usize>,
    was_interrupted: bool,
}

impl<'a> Player<'a> {
    pub fn new(
        gdb: Connection<'a>,
        mode: Mode,
        mut random: Random,
        totals: &'a mut Totals,
    ) -> Self {
        Self {
            breakpoints: Breakpoint::random_set(&mut random, mode),
            gdb,
            mode,
            random,
            totals,
            choices_left: MAX_CHOICES,
            width: 0,
            watchpoints: vec![],
            stopped: vec![],
            stepping: HashMap::new(),
            last_sums: [0; ITEMS],
            saved: None,
            was_interrupted: false,
        }
    }

    pub fn play(mut self, server: &mut Process) {
        self.insert_breakpoints();
        let end = self.gdb.insert("", &format!("break {FILE}:{}", kernel::FINAL_LINE));
        self.gdb.stops.clear();
        self.gdb.request("-exec-continue --all");
        let mut has_ended = false;
        loop {
            self.stopped.retain(|thread| !self.gdb.exited_threads.contains(thread));
            match self.gdb.stops.pop_front() {
                Some(stop) if stop.counted.contains(&end) => has_ended = true,
                Some(stop) => self.judge(&stop),
                None if has_ended => break,
                None if self.stopped.is_empty() => self.wait(),
                None => self.act(),
            }
        }
        self.check_complete(&server.said());
        self.run_to_exit();
        // The total shows that the model is right, and that debugging has not changed the results.
        assert_eq!(server.capture(r"^total (\d+)\n"), kernel::total().to_string(), "the total");
    }

    fn insert_breakpoints(&mut self) {
        self.gdb.execute("", PRINTER);
        for (index, breakpoint) in self.breakpoints.iter_mut().enumerate() {
            let (place, number) = (format!("{FILE}:{}", breakpoint.line), index + 1);
            let command = match breakpoint.kind {
                Kind::Dprintf => format!(r#"dprintf {place},"hit {number} %d %d %d\n",i,turn,sum"#),
                Kind::Python => format!("python Printer('{place}')"),
                _ => format!("break {place}"),
            };
            breakpoint.number = self.gdb.insert("", &command);
            assert_eq!(breakpoint.number, number);
            if let Some(condition) = breakpoint.condition.text() {
                self.gdb.execute("", &format!("condition {number} {condition}"));
            }
            if breakpoint.kind == Kind::Ignored {
                self.gdb.execute("", &format!("ignore {number} 100000"));
            }
        }
    }

    /// A number below `limit`, or `None` once the session has made all its choices.
    fn choose(&mut self, limit: usize) -> Option<usize> {
        self.choices_left = self.choices_left.checked_sub(1)?;
        Some(self.random.below(limit))
    }

    /// Waits for a stop. Meanwhile it may interrupt the program or list its threads.
    fn wait(&mut self) {
        while self.gdb.stops.is_empty() {
            let lines = if self.random.below(3) == 0 { 0 } else { self.random.below(100) };
            for _ in 0..lines {
                if self.gdb.read_line().starts_with("*stopped") {
                    return;
                }
            }
            match self.choose(6) {
                Some(0) => return self.interrupt(),
                Some(1..=3) if self.mode.non_stop => {
                    self.gdb.request("-thread-info");
                }
                _ => {}
            }
        }
    }

    /// A stop follows, though it may be one that was already on its way.
    fn interrupt(&mut self) {
        self.was_interrupted = true;
        self.gdb.request("-exec-interrupt --all");
        while self.gdb.stops.is_empty() {
            self.gdb.read_line();
        }
    }

    /// Does one thing with a stopped thread.
    fn act(&mut self) {
        let thread = self.stopped[self.random.below(self.stopped.len())];
        let choice = self.choose(20);
        match choice {
            None | Some(0..=3) => return self.resume(thread, "continue"),
            Some(4..=6) => return self.list_threads(choice != Some(4)),
            _ => {}
        }
        let Some(focus) = self.look(thread) else { return self.resume(thread, "continue") };
        match choice {
            Some(7..=10) => self.step(thread, &focus, "next"),
            Some(11) => self.step(thread, &focus, "step"),
            Some(12) => self.step(thread, &focus, "step-instruction"),
            Some(13..=15) => self.change_lane(thread, &focus),
            Some(16 | 17) => self.watch_writes(&focus),
            Some(18) => self.save_pointer(&focus),
            _ if self.random.below(4) == 0 => self.delete_breakpoint(),
            _ => self.show_all_lanes(&focus),
        }
    }

    fn resume(&mut self, thread: usize, how: &str) {
        self.stopped.retain(|other| *other != thread);
        self.gdb.request(&format!("-exec-{how} --thread {thread}"));
    }

    fn step(&mut self, thread: usize, focus: &Focus, how: &str) {
        // Any active lane tells which turn of the loop the wave is in.
        let Some(moment) = focus.moment else { return self.change_lane(thread, focus) };
        for breakpoint in &mut self.breakpoints {
            breakpoint.note_step_from(moment);
        }
        let instruction_in = (how == "step-instruction").then_some(focus.line);
        let is_tested = |it: &Watchpoint| matches!(it.target, Target::Bonus(_));
        let has_company = !self.stepping.is_empty() || self.watchpoints.iter().any(is_tested);
        self.stepping.insert(thread, Step { item: focus.item, instruction_in, has_company });
        self.resume(thread, how);
    }

    /// In all-stop mode it may also select another wave. In non-stop mode, `act` does.
    fn list_threads(&mut self, changes_wave: bool) {
        let list = self.gdb.request("-thread-info");
        let waves = list.split("{id=\"").filter(|thread| thread.contains("mix block ("));
        let waves = Vec::from_iter(waves.map(|thread| numbers(thread)[0]));
        if changes_wave && !self.mode.non_stop && !waves.is_empty() {
            let thread = waves[self.random.below(waves.len())];
            self.gdb.request(&format!("-thread-select {thread}"));
            self.stopped = vec![thread];
            self.look(thread);
        }
    }

    fn change_lane(&mut self, thread: usize, focus: &Focus) {
        if focus.active.is_empty() || focus.line < ENTRY_LINE {
            return self.resume(thread, "continue");
        }
        let item = focus.active[self.random.below(focus.active.len())];
        let lane = item - kernel::wave_start(item, self.width);
        let command = if self.mode.has_script { "lane" } else { "set $lane =" };
        self.gdb.execute(&format!("--thread {thread} --frame 0"), &format!("{command} {lane}"));
        let now = self.look(thread).map(|focus| focus.item);
        assert!(now == Some(item), "lane {lane} shows item {now:?}, and is item {item}");
    }

    /// The script's `lanes` selects each active lane in turn.
    fn show_all_lanes(&mut self, focus: &Focus) {
        if !self.mode.has_script || focus.moment.is_none() {
            return;
        }
        let output = self.gdb.execute(&focus.place, "lanes sum");
        let rows = output.lines().filter(|line| line.starts_with("lane ")).map(numbers);
        let rows = Vec::from_iter(rows);
        assert!(rows.len() == focus.active.len(), "`lanes sum` shows {} lanes", rows.len());
        for (row, item) in rows.iter().zip(&focus.active) {
            self.check_sum(*item, row[1]);
        }
    }

    fn save_pointer(&mut self, focus: &Focus) {
        if focus.moment.is_some() {
            self.gdb.execute(&focus.place, "set $saved = &sum");
            self.saved = Some(focus.item);
        }
    }

    fn delete_breakpoint(&mut self) {
        let index = self.random.below(self.breakpoints.len());
        if !std::mem::replace(&mut self.breakpoints[index].is_deleted, true) {
            self.gdb.request(&format!("-break-delete {}", self.breakpoints[index].number));
        }
    }

    fn watch_writes(&mut self, focus: &Focus) {
        if focus.moment.is_none() || focus.line <= FIRST_BARRIER_LINE {
            return;
        }
        // In non-stop mode another wave could write its cell while gdb sets the watchpoint.
        let writer = match self.mode.non_stop {
            true => focus.item,
            false => kernel::block_start(focus.item) + self.random.below(BLOCK_SIZE),
        };
        let (target, command, expression) = match self.random.below(3) {
            0 => (Target::Sum(focus.item), "watch", "sum".into()),
            1 => (Target::Sum(focus.item), "watch -l", "sum".into()),
            _ => (Target::Cell(writer), "watch -l", format!("cells[{}]", writer % BLOCK_SIZE)),
        };
        let value = self.gdb.evaluate(&focus.place, &expression);
        let value = value.unwrap_or_else(|| panic!("{target:?} is refused"))[0];
        self.watch(focus, target, value, &format!("{command} {expression}"));
    }

    /// No work-item of a block has read `bonus` while one of them is before the first barrier.
    fn watch_reads(&mut self, focus: &Focus) {
        let reader = self.random.below(BLOCK_SIZE);
        let command = format!("rwatch -l bonus if threadIdx.x == {reader}");
        self.watch(focus, Target::Bonus(kernel::block_start(focus.item) + reader), 0, &command);
    }

    fn watch(&mut self, focus: &Focus, target: Target, value: usize, command: &str) {
        let due = target.accesses_after(value);
        let has_scope = !command.contains(" -l ");
        // gdb evaluates a watchpoint with a scope in the lane in focus, and may so merge it with another.
        let wave_of = |item| kernel::wave_start(item, self.width);
        let is_watched = self.watchpoints.iter().any(|other| match (other.target, target) {
            (Target::Sum(one), Target::Sum(two)) if has_scope || other.has_scope => {
                wave_of(one) == wave_of(two)
            }
            (one, two) => one == two,
        });
        if !due.is_empty() && !is_watched && self.watchpoints.len() < MAX_WATCHPOINTS {
            let number = self.gdb.insert(&focus.place, command);
            self.watchpoints.push(Watchpoint { number, target, has_scope, due });
        }
    }

    /// Checks the values of a thread's lane in focus. A host thread or an ended wave has none.
    fn look(&mut self, thread: usize) -> Option<Focus> {
        let frames = self.gdb.request(&format!("-stack-list-frames --thread {thread}"));
        let frame = frames.split("frame=").find(|frame| find(frame, "func") == Some("mix"))?;
        let place = format!("--thread {thread} --frame {}", number(frame, "level"));
        let line = find(frame, "line").map_or(0, |_| number(frame, "line"));

        let position =
            "{96ul * blockIdx.x + threadIdx.x, 0ul + $lane, 0ul + warpSize, 0ul + $exec}";
        let position = self.gdb.evaluate(&place, position).expect("a wave's position is refused");
        let [item, lane, width, mask] = position[..] else { panic!("it is at {position:?}") };
        let start = kernel::wave_start(item, width);
        assert!(item == start + lane, "lane {lane} shows item {item}");
        self.width = width;
        let items = start..(start + width).min(kernel::block_start(item) + BLOCK_SIZE);
        let active = Vec::from_iter(items.filter(|other| mask >> (other - start) & 1 == 1));

        let mut focus = Focus { place, item, line, active, moment: None };
        // With no script, to read `sum` twice in a row and then resume would be to watch it anew.
        self.check_saved_pointer(&focus);
        if line >= ENTRY_LINE {
            focus.moment = self.check_variables(&focus);
        }
        Some(focus)
    }

    fn check_variables(&mut self, focus: &Focus) -> Option<Moment> {
        let Focus { item, line, .. } = *focus;
        let is_active = focus.active.contains(&item);
        let Some(values) = self.gdb.evaluate(&focus.place, "{i, sum, turn}") else {
            assert!(!is_active, "the variables of item {item} are refused, though it is active");
            return None;
        };
        let is_right = kernel::run(item).iter().any(|at| values == [at.item, at.sum, at.turn]);
        assert!(is_right, "item {item} shows i, sum and turn as {values:?}");
        self.check_sum(item, values[1]);
        is_active.then_some(Moment { item, line, sum: values[1], turn: values[2] })
    }

    /// The address may be refused from another wave, for its own may be running or gone.
    fn check_saved_pointer(&mut self, focus: &Focus) {
        let Some(item) = self.saved else { return };
        match self.gdb.evaluate(&focus.place, "*$saved") {
            Some(value) => self.check_sum(item, value[0]),
            None => assert!(!focus.active.contains(&item), "the address in item {item} is refused"),
        }
    }

    fn check_sum(&mut self, item: usize, sum: usize) {
        let last = std::mem::replace(&mut self.last_sums[item], sum);
        assert!(kernel::sums(item).contains(&sum), "item {item} shows the sum {sum}");
        assert!(sum >= last, "the sum of item {item} has gone back from {last} to {sum}");
        self.totals.values += 1;
    }

    fn judge(&mut self, stop: &Stop) {
        let record = &stop.record;
        let thread = number(record, "thread-id");
        let followed = self.stepping.remove(&thread);
        if !self.mode.non_stop {
            self.stepping.clear();
            self.stopped.clear();
        }
        self.stopped.push(thread);
        let focus = self.look(thread);

        if let Some(focus) = focus.as_ref().filter(|_| followed.is_some() && !self.mode.has_script)
        {
            for breakpoint in &mut self.breakpoints {
                let count = stop.hit_counts.get(&breakpoint.number);
                breakpoint.note_step_to(focus.line, count.copied().unwrap_or(0));
            }
        }

        let breakpoints = (0..self.breakpoints.len()).filter(|index| {
            let breakpoint = &self.breakpoints[*index];
            breakpoint.stops() && stop.counted.contains(&breakpoint.number)
        });
        let breakpoints = Vec::from_iter(breakpoints);
        let watchpoint = self.watchpoints.iter().position(|it| stop.counted.contains(&it.number));
        let causes = breakpoints.len() + usize::from(watchpoint.is_some());
        if causes == 0 {
            return self.judge_other(record, followed, focus.as_ref());
        }
        let focus = focus.expect("a hit is outside the kernel");
        let moment = focus.moment.expect("a hit is in an inactive lane");

        for index in breakpoints {
            self.judge_breakpoint(index, moment, followed.is_some(), watchpoint.is_some());
        }
        if let Some(index) = watchpoint {
            self.judge_watchpoint(index, record, moment);
        }
        if moment.line == ENTRY_LINE && self.random.below(3) == 0 {
            self.watch_reads(&focus);
        }
    }

    /// Judges a stop that is no hit.
    fn judge_other(&mut self, record: &str, followed: Option<Step>, focus: Option<&Focus>) {
        match (find(record, "reason"), find(record, "signal-name")) {
            (Some("signal-received"), Some("SIGINT" | "0")) if self.was_interrupted => {
                self.totals.interrupts += 1;
            }
            (Some("end-stepping-range"), _) => {
                let Step { item: followed, instruction_in, has_company } =
                    followed.expect("a step has ended that nobody asked for");
                if let Some(Focus { item, line, active, .. }) = focus {
                    // gdb ends a step at any new line at which it is asked about a breakpoint,
                    // also in a branch that the followed lane sits out, and `stepi` at any such question.
                    let has_breakpoint = self.breakpoints.iter().any(|it| it.line == *line);
                    let is_asked = instruction_in == Some(*line) && (has_breakpoint || has_company);
                    let may_move = is_asked || (has_breakpoint && !active.contains(&followed));
                    let is_right = *item == followed || may_move;
                    assert!(is_right, "a step of item {followed} has ended in item {item}");
                }
                self.totals.steps += 1;
            }
            _ => panic!("nothing explains the stop {record}"),
        }
    }

    fn judge_breakpoint(&mut self, index: usize, at: Moment, ends_step: bool, is_watch_hit: bool) {
        let is_alone = self.breakpoints.iter().filter(|other| other.line == at.line).count() == 1;
        let is_watched = !self.watchpoints.is_empty();
        let breakpoint = &mut self.breakpoints[index];
        // gdb counts a breakpoint each time that a watchpoint stops a wave on it.
        let is_repeated = is_alone
            && !is_watch_hit
            && !breakpoint.may_repeat
            && breakpoint.has_hit_wave(at, self.width);
        assert!(!is_repeated, "{} has stopped again at {at:?}", breakpoint.name());
        breakpoint.hit(at);
        // A stop that may have had another cause leaves the wave's other lanes due.
        let is_in_doubt = ends_step
            || is_watch_hit
            || (self.mode.non_stop && (!self.mode.has_script || self.was_interrupted));
        let is_tested =
            breakpoint.condition != Condition::Always || (is_watched && !self.mode.has_script);
        breakpoint.may_repeat |= is_in_doubt && is_tested;
        self.totals.breakpoint_stops += 1;
    }

    fn judge_watchpoint(&mut self, index: usize, record: &str, at: Moment) {
        let watchpoint = &mut self.watchpoints[index];
        let access = watchpoint.hit(at.item);
        // gdb shows no values if the stop is also at a breakpoint.
        if let Some((_, shown)) = record.split_once(",value={") {
            let shown = numbers(shown.split('}').next().unwrap());
            let is_right = match watchpoint.target {
                Target::Bonus(..) => shown == [access.new],
                _ => shown == [access.old, access.new],
            };
            assert!(is_right, "{:?} shows {shown:?} for {access:?}", watchpoint.target);
        }
        if !matches!(watchpoint.target, Target::Bonus(..)) {
            assert!(at.sum == access.new, "{access:?} is reported at {at:?}");
        }
        self.totals.watchpoint_stops += 1;
        // One that is left in place must stay silent, also when its memory is gone.
        if watchpoint.due.is_empty() && (watchpoint.has_scope || self.random.below(2) == 0) {
            let number = self.watchpoints.remove(index).number;
            self.gdb.request(&format!("-break-delete {number}"));
        }
    }

    /// Checks, once the kernel has ended, that every hit has come.
    fn check_complete(&mut self, server_output: &str) {
        for line in self.gdb.console.lines().filter(|line| line.starts_with("hit ")) {
            let [number, item, turn, sum] = numbers(line)[..] else { panic!("gdb printed {line}") };
            let breakpoint = &mut self.breakpoints[number - 1];
            breakpoint.hit(Moment { item, line: breakpoint.line, turn, sum });
            self.totals.printed += 1;
        }
        for breakpoint in self.breakpoints.iter().filter(|it| !it.is_deleted && !it.is_mistakable) {
            // The server's messages go to gdb's console where gdb can take them.
            let outputs = [self.gdb.console.as_str(), server_output];
            let run_past = outputs.map(|output| waves_run_past(output, breakpoint.line));
            let count = self.gdb.hit_count(breakpoint.number);
            breakpoint.check_complete(count, run_past[0].max(run_past[1]), self.width);
        }
        for watchpoint in &self.watchpoints {
            assert!(watchpoint.due.is_empty(), "hits were lost: {watchpoint:?}");
        }
    }

    fn run_to_exit(&mut self) {
        loop {
            self.gdb.request("-exec-continue --all");
            while self.gdb.stops.is_empty() {
                self.gdb.read_line();
            }
            let stop = self.gdb.stops.pop_front().unwrap();
            if find(&stop.record, "reason") == Some("exited-normally") {
                return;
            }
            self.judge_other(&stop.record, None, None);
        }
    }
}

/// How many waves the server says that it has run past a line's breakpoint, to open a barrier.
fn waves_run_past(output: &str, line: usize) -> usize {
    let message =
        format!(r"(\d+) waves? of this block ran past the breakpoint at \S*{FILE}:{line}\b");
    let message = pattern(&message).unwrap();
    message.captures_iter(output).map(|found| numbers(&found[1])[0]).sum()
}
