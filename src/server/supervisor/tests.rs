//! The supervisor over a fake host, in whose processes no shim can be put.

use super::*;
use crate::debugger::{StopEvent, StopReason};
use crate::gpu::{Backends, Kind};
use crate::host::fake::{Call, Fake, Op, PID};
use crate::host::{Event, Launch, ResumeMode};

const MAIN: ThreadId = ThreadId { pid: PID, tid: PID };
const USR1: Signal = Signal(libc::SIGUSR1);

/// A process whose first instruction raises this event, and which then runs until it is woken.
fn supervise(policy: Policy, first: Event) -> (Fake, Debugger, Supervisor) {
    let mut fake = Fake::new(&[(0, Op::Raise(first)), (1, Op::Wait)]);
    fake.launch(&Launch::default()).unwrap();
    let mut debugger = Debugger::new(Box::new(fake.clone()), Backends::idle(Kind::None.into()));
    let supervisor = Supervisor::of_command(&mut debugger, PID, policy, Verdict::default());
    let mut supervisor = supervisor.unwrap();
    fake.resume(MAIN, ResumeMode::Run, None).unwrap();
    work(&mut debugger, &mut supervisor);
    (fake, debugger, supervisor)
}

fn work(debugger: &mut Debugger, supervisor: &mut Supervisor) {
    debugger.advance(false);
    supervisor.handle_events(debugger);
}

fn holding_crashes(first: Event) -> (Fake, Debugger, Supervisor) {
    supervise(Policy { holds_crashes: true, ..Policy::default() }, first)
}

#[test]
fn a_program_is_left_as_soon_as_it_has_started() {
    let (fake, _, supervisor) = holding_crashes(Event::Exec);
    assert_eq!(fake.take_calls().last(), Some(&Call::Detach(PID, vec![])));
    assert_eq!(supervisor.main_process(), Some(PID));
}

#[test]
fn only_a_crash_stops_a_program_and_it_gets_its_signal_when_released() {
    let (fake, mut debugger, mut supervisor) = holding_crashes(Event::Signal(USR1));
    assert_eq!(fake.take_calls().last(), Some(&Call::Resume(MAIN, ResumeMode::Run, Some(USR1))));
    fake.raise(MAIN, Event::Signal(Signal::SEGV));
    work(&mut debugger, &mut supervisor);
    assert!(!fake.is_running(MAIN));
    assert_eq!(supervisor.halted().next(), Some((PID, Halt::Crash(MAIN, Signal::SEGV))));
    supervisor.release_halted(&mut debugger, PID);
    assert_eq!(fake.take_calls().last(), Some(&Call::Detach(PID, vec![(MAIN, Signal::SEGV)])));
}

#[test]
fn a_crash_is_the_debuggers_first_stop_and_comes_back_with_the_process() {
    let (fake, mut debugger, mut supervisor) = holding_crashes(Event::Signal(Signal::SEGV));
    supervisor.begin_debugging(&mut debugger, PID).unwrap();
    let crash = StopEvent { thread: MAIN, reason: StopReason::Signal(Signal::SEGV) };
    assert_eq!(debugger.current_stops(), [crash.into()]);
    debugger.detach(PID).unwrap();
    supervisor.handle_events(&mut debugger);
    assert_eq!(fake.take_calls().last(), Some(&Call::Detach(PID, vec![(MAIN, Signal::SEGV)])));
}

#[test]
fn a_program_that_waits_at_its_start_is_not_released_by_a_look_at_it() {
    let policy = Policy { holds_start: true, ..Policy::default() };
    let (fake, mut debugger, mut supervisor) = supervise(policy, Event::Exec);
    assert_eq!(supervisor.stacks(&mut debugger, PID).unwrap().threads.len(), 1);
    assert_eq!(supervisor.halted().next(), Some((PID, Halt::AtStart)));
    assert!(!fake.is_running(MAIN) && !supervisor.policy.holds_start);
}

#[test]
fn a_failing_program_with_no_shim_has_its_system_calls_traced() {
    let (fake, mut debugger, mut supervisor) = holding_crashes(Event::Paused);
    supervisor.tracing(PID).unwrap().purpose = Purpose::Over;
    supervisor.fail_command(&mut debugger, PID);
    work(&mut debugger, &mut supervisor);
    let resume = Call::Resume(MAIN, ResumeMode::RunToSyscall, None);
    assert_eq!(fake.take_calls().last(), Some(&resume));
}
