//! `--selftest`: debugs a shell, to show what ptrace can do on this machine.

use std::process::ExitCode;

use nix::poll::{PollFd, PollFlags, poll};

use super::{Result, print};
use crate::debugger::{Action, Breakpoint, Debugger, ResumeKind, Selector, StopReason};
use crate::gpu::{Backends, Kind};
use crate::host::{Argument, Exit, Launch, ThreadId, libraries};

const MAX_WAIT_IN_MILLISECONDS: u16 = 10_000;

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;
type Test = (&'static str, fn(&mut Debugger, ThreadId) -> Outcome);

const TESTS: [Test; 4] = [
    ("step", |debugger, id| expect(debugger, id, ResumeKind::Step, StopReason::Stepped)),
    ("breakpoint", |debugger, id| run_to_entry(debugger, id, false)),
    ("hardware-breakpoint", |debugger, id| run_to_entry(debugger, id, true)),
    ("exit", |debugger, id| {
        expect(debugger, id, ResumeKind::Continue, StopReason::Exited(Exit::Status(0)))
    }),
];

/// Runs the tests whose names contain one of the filters.
pub fn run(filters: &[String]) -> Result<ExitCode> {
    let mut debugger = crate::server::new_debugger(|| Backends::new(Kind::None.into()))?;
    let launch = Launch {
        program: "/bin/sh".into(),
        arguments: ["-c", ":"].map(|word| Argument::Literal(word.into())).into(),
        ..Launch::default()
    };
    let (mut ran, mut failed) = (0, 0);
    for (name, test) in TESTS.iter().filter(|(name, _)| filters.iter().any(|f| name.contains(f))) {
        print(&format!("Running selftest {name}.\n"))?;
        let stop = debugger.launch(launch.clone());
        if let Err(error) = stop
            .map_err(Into::into)
            .and_then(|s| test(&mut debugger, s.thread.host().ok_or("the program did not start")?))
        {
            print(&format!("Self test failed: {error}\n"))?;
            failed += 1;
        }
        debugger.release_all();
        ran += 1;
    }
    print(&format!("Ran {ran} unit tests, {failed} failed\n"))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_to_entry(debugger: &mut Debugger, id: ThreadId, hardware: bool) -> Outcome {
    let entry = libraries::entry_point(debugger.host(), id.pid)?;
    debugger.insert_breakpoint(id.pid, entry, hardware, Breakpoint::default())?;
    expect(debugger, id, ResumeKind::Continue, StopReason::Breakpoint { hardware })?;
    match debugger.host().pc(id)? {
        pc if pc == entry => Ok(()),
        pc => Err(format!("it stopped at {pc:#x}, not at {entry:#x}").into()),
    }
}

fn expect(debugger: &mut Debugger, id: ThreadId, goal: ResumeKind, wanted: StopReason) -> Outcome {
    debugger.resume(&[Action { threads: Selector::Thread(id), goal, signal: None }]);
    loop {
        match debugger.advance(true) {
            Some(report) if report.reason == wanted => return Ok(()),
            Some(report) => return Err(format!("{:?}, not {wanted:?}", report.reason).into()),
            None => {}
        }
        let mut notifier = [PollFd::new(debugger.host().notifier(), PollFlags::POLLIN)];
        if poll(&mut notifier, MAX_WAIT_IN_MILLISECONDS)? == 0 {
            return Err("the program did not stop".into());
        }
    }
}
