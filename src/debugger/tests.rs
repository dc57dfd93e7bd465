//! Run control of host threads, over a fake host.

use super::{
    Action, Breakpoint, Debugger, Expression, Removal, Report, ResumeKind, Resumption, Selector,
    StopEvent, StopReason, Watchpoint,
};
use crate::gpu::{Access, Backends, Kind};
use crate::host::fake::{Call, Fake, NOP, Op, PID};
use crate::host::{Event, Exit, Host, Launch, Pid, ResumeMode, Signal, ThreadId, arch};

const MAIN: ThreadId = ThreadId { pid: PID, tid: PID };
const OTHER: ThreadId = ThreadId { pid: PID, tid: Pid::from_raw(101) };
const CHILD: Pid = Pid::from_raw(150);
const USR1: Signal = Signal(libc::SIGUSR1);
const TRAP: u8 = arch::TRAP[0];
const HIT: StopReason = StopReason::Breakpoint { hardware: false };
const INTERRUPTED: StopReason = StopReason::Signal(Signal::INT);

struct Rig {
    fake: Fake,
    debugger: Debugger,
}

impl Rig {
    fn new(script: &[(u64, Op)]) -> Self {
        let fake = Fake::new(script);
        let mut debugger = Debugger::new(Box::new(fake.clone()), Backends::idle(Kind::None.into()));
        debugger.launch(Launch::default()).unwrap();
        Self { fake, debugger }
    }

    /// Two threads, resumed in the given mode, that run at address 1 until they are woken.
    fn two_threads(non_stop: bool, script: &[(u64, Op)]) -> Self {
        let start = [(0, Op::Raise(Event::Cloned(OTHER))), (1, Op::Wait)];
        let mut rig = Self::new(&[&start, script].concat());
        rig.debugger.set_non_stop(non_stop);
        assert_eq!(rig.continue_all(), None);
        assert!(rig.fake.is_running(MAIN) && rig.fake.is_running(OTHER));
        rig
    }

    /// Works until there is a stop, or until nothing more happens.
    fn next(&mut self) -> Option<(ThreadId, StopReason)> {
        let Report { thread, reason } = (0..100).find_map(|_| self.debugger.advance(true))?;
        Some((thread.host()?, reason))
    }

    fn resume(&mut self, threads: Selector, goal: ResumeKind) -> Option<(ThreadId, StopReason)> {
        self.debugger.resume(&[Action { threads, goal, signal: None }]);
        self.next()
    }

    fn continue_all(&mut self) -> Option<(ThreadId, StopReason)> {
        self.resume(Selector::All, ResumeKind::Continue)
    }

    fn break_at(&mut self, address: u64) {
        self.debugger.insert_breakpoint(PID, address, false, Breakpoint::default()).unwrap();
    }

    fn break_never_at(&mut self, address: u64) {
        // `const8 0`, `end`.
        let conditions = [Expression([0x22, 0, 0x27].into())].into();
        let breakpoint = Breakpoint { conditions, ..Breakpoint::default() };
        self.debugger.insert_breakpoint(PID, address, false, breakpoint).unwrap();
    }

    fn pc(&mut self, id: ThreadId) -> u64 {
        self.fake.pc(id).unwrap()
    }

    fn register(&self, name: &str) -> usize {
        let mut registers = self.fake.features().iter().flat_map(|feature| &feature.registers);
        registers.position(|register| register.name == name).unwrap()
    }

    /// The signals that threads have been resumed with since the calls were last taken.
    fn delivered(&self) -> Vec<(ThreadId, Signal)> {
        let signal = |call| match call {
            Call::Resume(id, _, Some(signal)) => Some((id, signal)),
            _ => None,
        };
        self.fake.take_calls().into_iter().filter_map(signal).collect()
    }
}

fn exit(status: u8) -> Op {
    Op::Raise(Event::Exited(Exit::Status(status)))
}

fn fork(vfork: bool) -> Op {
    Op::Raise(Event::Forked { child: CHILD, vfork })
}

#[test]
fn a_step_over_holds_the_other_threads_while_the_breakpoint_is_out() {
    let mut rig = Rig::two_threads(false, &[(5, Op::Wait)]);
    rig.break_never_at(3);
    rig.fake.take_calls();
    rig.fake.wake(MAIN);
    assert_eq!(rig.next(), None);
    let expected = [
        Call::Pause(OTHER),
        Call::Write(PID, 3, NOP),
        Call::Resume(MAIN, ResumeMode::Step, None),
        Call::Write(PID, 3, TRAP),
        Call::Resume(MAIN, ResumeMode::Run, None),
        Call::Resume(OTHER, ResumeMode::Run, None),
    ];
    assert_eq!(rig.fake.take_calls(), expected);
    assert_eq!(rig.fake.executions(MAIN, 3), 1);
}

#[test]
fn a_stop_that_comes_to_light_during_a_step_over_is_reported() {
    let mut rig = Rig::two_threads(false, &[(5, Op::Wait)]);
    rig.break_never_at(3);
    rig.fake.wake(MAIN);
    rig.fake.raise(OTHER, Event::Signal(USR1));
    assert_eq!(rig.next(), Some((OTHER, StopReason::Signal(USR1))));
    assert_eq!(rig.fake.byte(PID, 3), TRAP);
    assert_eq!(rig.continue_all(), None);
    assert_eq!((rig.pc(MAIN), rig.fake.executions(MAIN, 3)), (5, 1));
}

#[test]
fn a_step_from_a_false_breakpoint_ends_after_one_instruction() {
    let mut rig = Rig::new(&[]);
    rig.break_never_at(0);
    assert_eq!(rig.resume(Selector::All, ResumeKind::Step), Some((MAIN, StopReason::Stepped)));
    assert_eq!(rig.pc(MAIN), 1);
}

#[test]
fn a_range_step_stops_outside_its_range_or_at_a_breakpoint_in_it() {
    let mut rig = Rig::new(&[(3, Op::Jump(20))]);
    let stop = rig.resume(Selector::All, ResumeKind::RangeStep(0..10));
    assert_eq!((stop, rig.pc(MAIN)), (Some((MAIN, StopReason::Stepped)), 20));
    rig.break_at(23);
    let stop = rig.resume(Selector::All, ResumeKind::RangeStep(20..30));
    assert_eq!((stop, rig.pc(MAIN)), (Some((MAIN, HIT)), 23));
}

/// Both threads hit a breakpoint at 3. The hit of `MAIN` has been reported, and the other pends.
fn two_hits() -> Rig {
    let mut rig = Rig::two_threads(false, &[(5, Op::Wait)]);
    rig.break_at(3);
    rig.fake.wake(MAIN);
    rig.fake.wake(OTHER);
    assert_eq!(rig.next(), Some((MAIN, HIT)));
    assert!(rig.debugger.has_pending_stop());
    rig
}

#[test]
fn a_pending_hit_is_reported_before_anything_runs() {
    let mut rig = two_hits();
    rig.fake.take_calls();
    assert_eq!(rig.continue_all(), Some((OTHER, HIT)));
    assert_eq!(rig.fake.take_calls(), []);
}

#[test]
fn a_pending_hit_waits_while_its_thread_is_not_resumed() {
    let mut rig = two_hits();
    rig.debugger.remove_breakpoint(PID, 3, false, Removal::Final).unwrap();
    let stop = rig.resume(Selector::Thread(MAIN), ResumeKind::Step);
    assert_eq!(stop, Some((MAIN, StopReason::Stepped)));
    rig.break_at(3);
    assert_eq!(rig.continue_all(), Some((OTHER, HIT)));
}

#[test]
fn a_pending_hit_goes_stale_with_its_breakpoint() {
    let mut rig = two_hits();
    rig.debugger.remove_breakpoint(PID, 3, false, Removal::Final).unwrap();
    assert_eq!(rig.continue_all(), None);
    assert_eq!((rig.pc(OTHER), rig.fake.executions(OTHER, 3)), (5, 1));
}

#[test]
fn a_pending_hit_goes_stale_when_its_thread_is_moved() {
    let mut rig = two_hits();
    let pc = rig.register(arch::PC_NAME);
    rig.fake.write_register(OTHER, pc, &4u64.to_le_bytes()).unwrap();
    assert_eq!(rig.resume(Selector::Thread(OTHER), ResumeKind::Continue), None);
    assert_eq!(rig.pc(OTHER), 5);
}

#[test]
fn a_trap_of_the_programs_own_is_reported() {
    let mut rig = Rig::new(&[]);
    rig.debugger.write_memory(PID, None, 4, &[TRAP]).unwrap();
    assert_eq!((rig.continue_all(), rig.pc(MAIN)), (Some((MAIN, HIT)), 4));
}

#[test]
fn pending_stops_are_reported_oldest_first() {
    let mut rig = Rig::two_threads(false, &[]);
    rig.fake.raise(OTHER, Event::Signal(Signal::SEGV));
    rig.fake.raise(MAIN, Event::Signal(USR1));
    assert_eq!(rig.next(), Some((OTHER, StopReason::Signal(Signal::SEGV))));
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Signal(USR1))));
}

#[test]
fn the_stop_of_a_stepped_thread_goes_ahead_of_an_older_one() {
    let mut rig = Rig::two_threads(false, &[(2, Op::Raise(Event::Signal(USR1)))]);
    rig.debugger.interrupt();
    assert_eq!(rig.next(), Some((MAIN, INTERRUPTED)));
    rig.fake.set_pc(MAIN, 2).unwrap();
    rig.fake.set_pc(OTHER, 10).unwrap();
    let step = Action { threads: Selector::Thread(OTHER), goal: ResumeKind::Step, signal: None };
    rig.debugger.resume(&[step, Action::continuing(Selector::All, None)]);
    assert_eq!(rig.next(), Some((OTHER, StopReason::Stepped)));
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Signal(USR1))));
}

#[test]
fn ctrl_c_stops_every_thread_and_loses_no_hit() {
    let mut rig = Rig::two_threads(false, &[]);
    rig.break_at(3);
    rig.fake.wake(OTHER);
    rig.debugger.interrupt();
    assert_eq!(rig.next(), Some((MAIN, INTERRUPTED)));
    assert!(!rig.fake.is_running(MAIN));
    assert_eq!(rig.continue_all(), Some((OTHER, HIT)));
}

#[test]
fn ctrl_c_does_not_hide_a_hit_of_its_own_thread() {
    let mut rig = Rig::two_threads(false, &[]);
    rig.break_at(3);
    rig.fake.wake(MAIN);
    rig.debugger.interrupt();
    assert_eq!(rig.next(), Some((MAIN, HIT)));
}

#[test]
fn ctrl_c_stays_pending_until_the_user_has_seen_a_stop() {
    let mut rig = Rig::new(&[(1, Op::Wait)]);
    rig.debugger.interrupt();
    assert_eq!(rig.continue_all(), Some((MAIN, INTERRUPTED)));
    rig.debugger.interrupt();
    rig.debugger.cancel_interrupt();
    assert_eq!(rig.continue_all(), None);
}

#[test]
fn a_late_ctrl_c_is_not_meant_for_the_next_program() {
    let mut rig = Rig::new(&[(1, Op::Wait)]);
    rig.debugger.interrupt();
    rig.debugger.kill(PID).unwrap();
    let next = rig.debugger.launch(Launch::default()).unwrap().thread.host().unwrap();
    assert_eq!(rig.continue_all(), None);
    assert!(rig.fake.is_running(next));
}

#[test]
fn in_non_stop_mode_only_the_thread_with_a_stop_stops() {
    let mut rig = Rig::two_threads(true, &[]);
    rig.break_at(3);
    rig.fake.wake(OTHER);
    assert_eq!(rig.next(), Some((OTHER, HIT)));
    assert!(rig.fake.is_running(MAIN) && !rig.debugger.is_all_running());
    let stopped = StopEvent { thread: OTHER, reason: StopReason::Signal(Signal::TRAP) };
    assert_eq!(rig.debugger.current_stops(), [stopped.into()]);
}

#[test]
fn in_non_stop_mode_one_stop_is_in_flight_and_its_thread_is_not_resumed() {
    let mut rig = Rig::two_threads(true, &[]);
    assert_eq!(rig.resume(Selector::All, ResumeKind::Stop(None)), Some((MAIN, StopReason::Halted)));
    assert_eq!(rig.continue_all(), None);
    assert!(!rig.fake.is_running(MAIN));
    rig.debugger.report_arrived();
    assert_eq!(rig.next(), Some((OTHER, StopReason::Halted)));
}

#[test]
fn in_non_stop_mode_ctrl_c_stops_one_thread() {
    let mut rig = Rig::two_threads(true, &[]);
    rig.debugger.interrupt();
    assert_eq!(rig.next(), Some((MAIN, INTERRUPTED)));
    rig.debugger.report_arrived();
    assert_eq!(rig.next(), None);
    assert!(rig.fake.is_running(OTHER));
}

#[test]
fn the_exit_of_a_process_that_gdb_has_stopped_for_itself_waits_for_a_resume() {
    let mut rig = Rig::new(&[(1, Op::Wait)]);
    rig.debugger.set_non_stop(true);
    assert_eq!(rig.continue_all(), None);
    let actions =
        vec![Action { threads: Selector::All, goal: ResumeKind::Stop(None), signal: None }];
    rig.debugger.resume_with(Resumption {
        actions,
        withholds_exits: true,
        ..Resumption::default()
    });
    assert_eq!(rig.next(), Some((MAIN, StopReason::Halted)));
    rig.debugger.report_arrived();
    let killed = Exit::Signal(Signal::KILL);
    rig.fake.raise(MAIN, Event::Exited(killed));
    assert_eq!(rig.next(), None);
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Exited(killed))));
}

#[test]
fn threads_start_and_end_silently_unless_the_client_asks() {
    let end = Op::Raise(Event::ThreadExited { status: 7, alone: true });
    let mut rig = Rig::two_threads(false, &[(2, end.clone())]);
    rig.fake.wake(OTHER);
    assert_eq!(rig.next(), None);
    assert!(!rig.debugger.has_thread(OTHER));

    let mut rig = Rig::new(&[(0, Op::Raise(Event::Cloned(OTHER))), (1, Op::Wait), (2, end)]);
    rig.debugger.settings_mut().thread_events = true;
    assert_eq!(rig.continue_all(), Some((OTHER, StopReason::ThreadCreated)));
    assert_eq!(rig.continue_all(), None);
    rig.fake.wake(OTHER);
    assert_eq!(rig.next(), Some((OTHER, StopReason::ThreadExited(7))));
}

#[test]
fn the_client_hears_when_the_only_resumed_thread_has_ended() {
    let mut rig = two_hits();
    rig.debugger.settings_mut().nothing_runs_events = true;
    rig.debugger.remove_breakpoint(PID, 3, false, Removal::Final).unwrap();
    assert_eq!(rig.resume(Selector::Thread(OTHER), ResumeKind::Continue), None);
    rig.fake.raise(OTHER, Event::ThreadExited { status: 0, alone: true });
    assert_eq!(rig.next().unwrap().1, StopReason::NothingRuns);
}

#[test]
fn an_exit_replaces_the_pending_stops_of_its_process() {
    let mut rig = two_hits();
    rig.fake.raise(MAIN, Event::Exited(Exit::Status(3)));
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Exited(Exit::Status(3)))));
    assert!(!rig.debugger.has_pending_stop() && rig.debugger.processes().is_empty());
}

#[test]
fn a_child_that_the_client_does_not_follow_is_let_go_without_breakpoints() {
    let mut rig = Rig::new(&[(1, fork(false))]);
    rig.break_at(5);
    assert_eq!(rig.continue_all(), Some((MAIN, HIT)));
    assert!(rig.fake.take_calls().contains(&Call::Detach(CHILD, Vec::new())));
    assert_eq!((rig.fake.byte(CHILD, 5), rig.debugger.processes()), (NOP, vec![PID]));
}

#[test]
fn a_child_is_hidden_until_its_fork_is_reported() {
    let mut rig = Rig::two_threads(false, &[(2, fork(false))]);
    rig.debugger.settings_mut().fork_events = true;
    rig.fake.raise(OTHER, Event::Signal(USR1));
    rig.fake.wake(MAIN);
    assert_eq!(rig.next(), Some((OTHER, StopReason::Signal(USR1))));
    assert_eq!(rig.debugger.processes(), [PID]);
    let forked = StopReason::Forked { child: CHILD, vfork: false };
    assert_eq!(rig.continue_all(), Some((MAIN, forked)));
    assert_eq!(rig.debugger.processes(), [PID, CHILD]);
}

#[test]
fn an_unreported_child_shares_its_parents_kill_or_detach() {
    for kills in [true, false] {
        let mut rig = Rig::new(&[(1, fork(false))]);
        rig.debugger.settings_mut().fork_events = true;
        rig.debugger.resume(&[Action::continuing(Selector::All, None)]);
        assert_eq!(rig.debugger.advance(false), None);
        if kills { rig.debugger.kill(PID) } else { rig.debugger.detach(PID) }.unwrap();
        let end = |pid| if kills { Call::Kill(pid) } else { Call::Detach(pid, Vec::new()) };
        assert!(rig.fake.take_calls().ends_with(&[end(CHILD), end(PID)]));
    }
}

#[test]
fn the_parent_of_a_vfork_stays_stopped_until_its_child_has_gone() {
    let mut rig = Rig::new(&[(1, fork(true)), (2, Op::Wait), (3, exit(0))]);
    rig.debugger.settings_mut().vfork_events = true;
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Forked { child: CHILD, vfork: true })));
    assert_eq!(rig.continue_all(), None);
    assert!(!rig.fake.is_running(MAIN));
    let child = ThreadId::leader(CHILD);
    rig.fake.wake(child);
    assert_eq!(rig.next(), Some((child, StopReason::Exited(Exit::Status(0)))));
    assert_eq!(rig.continue_all(), None);
    assert!(rig.fake.is_running(MAIN));
}

#[test]
fn after_an_exec_the_old_breakpoints_are_gone_and_the_program_runs_on() {
    let mut rig = Rig::new(&[(1, Op::Raise(Event::Exec)), (5, Op::Wait)]);
    rig.break_never_at(1);
    assert_eq!(rig.continue_all(), None);
    assert!(rig.fake.is_running(MAIN));
    assert_eq!(rig.fake.byte(PID, 1), NOP);
}

#[test]
fn a_passed_signal_goes_to_the_program_unless_its_thread_is_stepped() {
    let signal = Op::Raise(Event::Signal(USR1));
    let mut rig = Rig::new(&[(0, signal.clone()), (1, signal), (2, Op::Wait)]);
    rig.debugger.settings_mut().passed_signals = [USR1].into();
    let stop = rig.resume(Selector::All, ResumeKind::Step);
    assert_eq!(stop, Some((MAIN, StopReason::Signal(USR1))));
    assert_eq!(rig.continue_all(), None);
    assert_eq!(rig.delivered(), [(MAIN, USR1)]);
}

#[test]
fn the_signal_of_a_resume_survives_a_stop_that_was_pending() {
    let mut rig = two_hits();
    rig.debugger.resume(&[
        Action::continuing(Selector::Thread(MAIN), Some(USR1)),
        Action::continuing(Selector::All, None),
    ]);
    assert_eq!((rig.next(), rig.delivered()), (Some((OTHER, HIT)), vec![]));
    rig.debugger.remove_breakpoint(PID, 3, false, Removal::Final).unwrap();
    assert_eq!((rig.continue_all(), rig.delivered()), (None, vec![(MAIN, USR1)]));
}

#[test]
fn a_detach_removes_breakpoints_and_delivers_the_signals_owed() {
    let mut rig = Rig::two_threads(false, &[]);
    rig.break_at(3);
    rig.fake.raise(MAIN, Event::Signal(USR1));
    rig.fake.raise(OTHER, Event::Signal(Signal::SEGV));
    assert_eq!(rig.next(), Some((MAIN, StopReason::Signal(USR1))));
    rig.debugger.detach(PID).unwrap();
    let owed = vec![(MAIN, USR1), (OTHER, Signal::SEGV)];
    assert!(rig.fake.take_calls().ends_with(&[Call::Write(PID, 3, NOP), Call::Detach(PID, owed)]));
}

#[test]
fn a_wide_watch_reports_a_write_to_its_bytes_and_none_beside_them() {
    let script = [(2, Op::Increment(0x1800)), (40, Op::Increment(0x1020)), (90, exit(0))];
    let mut rig = Rig::new(&script);
    let watchpoint = Watchpoint { access: Access::Write, address: 0x1000, length: 0x100 };
    rig.debugger.insert_watchpoint(PID, watchpoint).unwrap();
    let hit = StopReason::Watch { access: Access::Write, address: 0x1020 };
    assert_eq!((rig.continue_all(), rig.pc(MAIN)), (Some((MAIN, hit)), 41));
    assert_eq!(rig.continue_all(), Some((MAIN, StopReason::Exited(Exit::Status(0)))));
    assert_eq!([0x1800, 0x1020].map(|at| rig.fake.byte(PID, at)), [NOP + 1; 2]);
}

#[test]
fn a_step_that_ends_as_it_is_interrupted_is_reported_as_a_step() {
    let mut rig = Rig::new(&[(9, Op::Wait)]);
    rig.debugger.set_non_stop(true);
    let threads = Selector::Thread(MAIN);
    rig.debugger.resume(&[Action { threads, goal: ResumeKind::Step, signal: None }]);
    rig.debugger.controller().start_ready_threads();
    rig.debugger.interrupt();
    assert_eq!((rig.next(), rig.pc(MAIN)), (Some((MAIN, StopReason::Stepped)), 1));
    rig.debugger.report_arrived();
    assert_eq!((rig.continue_all(), rig.pc(MAIN)), (Some((MAIN, INTERRUPTED)), 1));
}
