//! Replays the packets of real sessions with gdb 13, 16 and 18. `scripts/ci/packet-traces` has the
//! commands that were typed in each.

use super::{Census, Event, Hint, IntentTracker, Read, ReadKind, StepMeaning, Variable};

use crate::debugger::{Action, Cause, ResumeKind, Selector, StopReason};
use crate::host::{Pid, ThreadId};
use crate::isa::{Lane, Space, WaveId};
use crate::shadow::address_map::{Content, Owner, data_ranges};
use crate::shadow::window;

const TRACES: [&str; 3] = [
    include_str!("../../../tests/traces/gdb-13.txt"),
    include_str!("../../../tests/traces/gdb-16.txt"),
    include_str!("../../../tests/traces/gdb-18.txt"),
];
/// The upper half of the addresses at which the software GPU has code.
const GPU_CODE: u64 = 0x6800;
const PID: Pid = Pid::from_raw(1);
const WAVE: &str = "p1.989681";

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

/// `None` for all threads of the process.
fn thread(name: &str) -> Option<ThreadId> {
    let tid = i32::from_str_radix(name.split_once('.')?.1, 16).ok().filter(|tid| *tid > 0)?;
    Some(ThreadId { pid: PID, tid: Pid::from_raw(tid) })
}

/// A program's one host thread has a lower id than any wave's.
fn is_wave(id: ThreadId) -> bool {
    id.tid.as_raw() > 10_000_000
}

fn action(text: &str) -> Action {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    let goal = match kind.split_once(',') {
        Some((start, end)) => ResumeKind::RangeStep(hex(&start[1..])..hex(end)),
        None if kind == "s" => ResumeKind::Step,
        None if kind == "t" => ResumeKind::Stop(None),
        None => ResumeKind::Continue,
    };
    Action { threads: thread(name).map_or(Selector::All, Selector::Thread), goal, signal: None }
}

/// Each region in these sessions is the private memory of some lane of one wave.
fn variable(address: u64) -> Option<Variable> {
    let [.., regions] = data_ranges();
    let owner = Owner::Lane(WaveId(1), Lane((address >> 24) as u8));
    let (content, offset) = (Content::Memory(Space::Private), address % (1 << 24));
    regions.contains(&address).then_some(Variable { owner, content, offset, is_selected: true })
}

/// Feeds packets to a tracker, and notes what it makes of those that concern the wave.
#[derive(Default)]
struct Replay {
    tracker: IntentTracker,
    selected: Option<ThreadId>,
    pc: Option<u64>,
    has_wave_stopped: bool,
    notes: Vec<String>,
}

impl Replay {
    fn packet(&mut self, packet: &str) {
        let fields = Vec::from_iter(packet[1..].split([',', ';']));
        let event = match packet.as_bytes() {
            [b'<', ..] => self.stop(packet),
            [b'H', ..] => return self.selected = thread(packet),
            [b'v', ..] => {
                return self.resume(&Vec::from_iter(packet.split(';').skip(1).map(action)));
            }
            [b'm' | b'x', ..] => self.read(hex(fields[0]), hex(fields[1]) as usize),
            [b'Z', b'0', ..] => Event::BreakpointInserted(PID, hex(fields[1])),
            [b'z', b'0', ..] => Event::BreakpointRemoved(PID, hex(fields[1])),
            [b'z', ..] => Event::WatchpointRemoved(hex(fields[1])),
            [b'Z', ..] => {
                let asked = hex(fields[1]);
                let stays = self.tracker.watched_address(asked, asked, variable(asked)) == asked;
                return self
                    .notes
                    .push(if stays { "watch here" } else { "watch the old lane" }.into());
            }
            _ if packet.starts_with("qXfer:threads") => Event::ThreadList { in_flight: None },
            _ if packet.starts_with("qXfer:libraries") => Event::LibraryList,
            _ if packet.starts_with("QNonStop") => Event::NonStop(packet.ends_with('1')),
            _ if packet.starts_with("QThreadEvents") => Event::ThreadEvents(packet.ends_with('1')),
            _ => match (packet.strip_prefix("P10="), self.selected) {
                (Some(pc), Some(id)) if is_wave(id) && hex(pc).swap_bytes() >> 32 != GPU_CODE => {
                    Event::Displaced(id)
                }

                _ => return,
            },
        };
        self.tracker.observe(&event);
        if matches!(event, Event::Read(_))
            && self.tracker.is_recording()
            && !self.notes.ends_with(&["record".into()])
        {
            self.notes.push("record".into());
        }
    }

    fn stop(&mut self, reply: &str) -> Event {
        let field = |name| reply.split_once(name).and_then(|(_, rest)| rest.split(';').next());
        let Some(id) = field("thread:").and_then(thread) else { return Event::ProgramEnded(PID) };
        let is_hit = reply.contains("swbreak");
        let reason =
            if is_hit { StopReason::Breakpoint { hardware: false } } else { StopReason::Stepped };
        if is_wave(id) {
            // A displaced wave is shown elsewhere, and a hit in it is where the last one was.
            let shown =
                field(";10:").map(|pc| hex(pc).swap_bytes()).filter(|pc| pc >> 32 == GPU_CODE);
            self.pc = shown.or(self.pc.filter(|_| is_hit)).or(Some(0));
            self.has_wave_stopped = true;
        }
        if !reply.starts_with("< T00") {
            self.selected = Some(id);
        }
        Event::Stopped { thread: id, reason, pc: self.pc.filter(|_| is_wave(id)) }
    }

    fn read(&self, address: u64, length: usize) -> Event {
        let thread = self.selected.unwrap_or(ThreadId::leader(PID));
        let kind = match variable(address) {
            Some(variable) => ReadKind::Copy(variable),
            None if window::is_stack(address) => ReadKind::Stack,
            None if window::contains(address) => ReadKind::Slot { is_of_lane: true },
            None if address >> 32 == GPU_CODE => {
                ReadKind::Code { is_at_pc: is_wave(thread) && self.pc == Some(address) }
            }
            None => ReadKind::Global,
        };
        Event::Read(Read { thread, address, length, kind })
    }

    fn resume(&mut self, actions: &[Action]) {
        let pc = self.pc;
        let intent = self.tracker.resume(actions, None, &mut |id| pc.filter(|_| is_wave(id)));
        if !self.has_wave_stopped || actions.iter().all(|it| matches!(it.goal, ResumeKind::Stop(_)))
        {
            return;
        }
        self.has_wave_stopped = false;
        let shown = intent.shown.iter().find(|stop| is_wave(stop.thread));
        let mut note = shown.map_or("passed".into(), |stop| format!("shown {:?}", stop.cause));
        match intent.steps.first() {
            Some((_, StepMeaning::OverBreakpoint(_))) => note += ", step over",
            Some(_) => note += ", step",
            None if intent.setter.is_some_and(is_wave) => note += ", run to a breakpoint",
            None => {}
        }
        self.notes.push(note);
    }
}

fn packets(trace: &str, session: &str) -> Vec<String> {
    let lines = trace.lines().skip_while(|line| line.strip_prefix("# ") != Some(session)).skip(1);
    lines.take_while(|line| !line.starts_with('#')).map(Into::into).collect()
}

/// Checks how each gdb's session begins, from the wave's first stop on.
fn check(session: &str, expected: &[&str]) {
    for (trace, version) in TRACES.iter().zip([13, 16, 18]) {
        let mut replay = Replay::default();
        for packet in packets(trace, session) {
            replay.packet(&packet);
        }
        replay.notes.truncate(expected.len());
        assert_eq!(replay.notes, expected, "{session}, with gdb {version}");
    }
}

const PASSED: &str = "passed, step over";

#[test]
fn a_plain_breakpoints_stop_is_shown() {
    check("plain", &["shown Breakpoint, step over", "passed"]);
    check("always-inserted", &["shown Breakpoint, step over", "passed"]);
}

#[test]
fn gdb_passes_over_lanes_until_its_condition_holds() {
    for session in ["float", "non-stop", "in-line"] {
        check(session, &[PASSED, PASSED, "shown Breakpoint, step over"]);
    }
}

#[test]
fn two_breakpoints_at_one_address_are_counted() {
    check(
        "two-floats",
        &[PASSED, "shown Condition, step over", "shown Unknown, step over", PASSED],
    );
}

#[test]
fn a_list_that_python_asks_for_shows_no_stop() {
    check("python-list", &[PASSED, PASSED, "shown Breakpoint, step over"]);
}

#[test]
fn finish_runs_a_wave_to_a_new_breakpoint() {
    check("finish", &["shown Breakpoint, run to a breakpoint", "shown Breakpoint, step"]);
}

#[test]
fn a_watchpoint_that_has_moved_is_told_from_a_new_one() {
    check("watch-moved", &["watch the old lane"]);
    check("watch-anew", &["watch here"]);
}

#[test]
fn record_is_noticed() {
    check("record", &["record"]);
}

#[test]
fn with_the_script_only_a_hint_shows_a_stop_in_non_stop_mode() {
    for (hints_at_list, verdict) in [(false, PASSED), (true, "shown Condition, step over")] {
        let mut replay = Replay::default();
        replay.tracker.observe(&Event::Hint(Hint::Loaded));
        for packet in packets(TRACES[0], "non-stop") {
            replay.packet(&packet);
            if let Some(thread) =
                replay.selected.filter(|_| hints_at_list && packet.starts_with("qXfer:threads"))
            {
                replay.tracker.observe(&Event::Hint(Hint::Shown(
                    thread,
                    Census { count: 2, has_filter: false, has_condition: true },
                )));
            }
        }
        assert_eq!(replay.notes[..3], [PASSED, PASSED, verdict]);
    }
}

/// Why a wave's first hit in non-stop mode was shown, given these events between its stop and the
/// script's hint, and perhaps an interrupt after that.
fn cause_with_script(between: &[Event], census: Census, is_interrupted: bool) -> Cause {
    let mut tracker = IntentTracker::default();
    tracker.observe(&Event::Hint(Hint::Loaded));
    let (wave, pc) = at_hit(&mut tracker);
    let after = [Event::ThreadList { in_flight: None }, Event::Hint(Hint::Shown(wave, census))];
    between.iter().chain(&after).for_each(|event| tracker.observe(event));
    if is_interrupted {
        tracker.resume(&[action("t")], None, &mut |_| Some(pc));
    }
    tracker.resume(&[action("c")], None, &mut |_| Some(pc)).shown[0].cause
}

#[test]
fn an_interrupt_changes_nothing_about_a_stop_that_has_been_shown() {
    let census = Census { count: 1, has_filter: true, has_condition: false };
    assert_eq!(cause_with_script(&[], census, true), Cause::Breakpoint);
}

#[test]
fn a_list_for_another_wave_does_not_hide_the_test_of_a_condition() {
    let census = Census { count: 2, has_filter: false, has_condition: true };
    let (thread, kind) = (thread(WAVE).unwrap(), ReadKind::Slot { is_of_lane: true });
    let test = Event::Read(Read { thread, address: 0, length: 4, kind });
    let between = [Event::ThreadList { in_flight: None }, test];
    assert_eq!(cause_with_script(&between, census, false), Cause::Condition);
}

/// Stops a wave at a breakpoint in non-stop mode. Returns its thread and its PC.
fn at_hit(tracker: &mut IntentTracker) -> (ThreadId, u64) {
    let (wave, pc) = (thread(WAVE).unwrap(), GPU_CODE << 32);
    let reason = StopReason::Breakpoint { hardware: false };
    tracker.observe(&Event::NonStop(true));
    tracker.observe(&Event::BreakpointInserted(PID, pc));
    tracker.observe(&Event::Stopped { thread: wave, reason, pc: Some(pc) });
    (wave, pc)
}

#[test]
fn an_ides_list_shows_no_stop_at_whose_frame_gdb_has_not_looked() {
    let mut tracker = IntentTracker::default();
    for looks in [true, false] {
        let (thread, address) = at_hit(&mut tracker);
        tracker.observe(&Event::ThreadList { in_flight: None });
        if looks {
            let kind = ReadKind::Code { is_at_pc: true };
            tracker.observe(&Event::Read(Read { thread, address, length: 1, kind }));
        }
        assert_eq!(tracker.resume(&[action("c")], None, &mut |_| None).is_new_command, looks);
    }
}

#[test]
fn a_breakpoint_that_goes_at_an_interrupt_is_not_stepped_over() {
    let mut tracker = IntentTracker::default();
    let (wave, pc) = at_hit(&mut tracker);
    let step = [action(&format!("s:{WAVE}"))];
    tracker.observe(&Event::Displaced(wave));
    tracker.resume(&step, None, &mut |_| Some(pc));
    at_hit(&mut tracker);
    tracker.resume(&[action("t")], None, &mut |_| Some(pc));
    tracker.observe(&Event::BreakpointRemoved(PID, pc));
    let intent = tracker.resume(&step, None, &mut |_| Some(pc));
    assert!(intent.is_new_command && intent.steps == [(wave, StepMeaning::Instruction)]);
}
