//! Runs a HIP program on the software GPU with no debugger, for work on the GPU itself:
//! `cargo run --example simulate -- PROGRAM [ARGS...]`.

use std::error::Error;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Backend, Wakeups};

/// How soon the program's exit is noticed.
const EXIT_CHECK: Duration = Duration::from_millis(20);

fn main() -> Result<ExitCode, Box<dyn Error>> {
    env_logger::init();
    let mut arguments = std::env::args_os().skip(1);
    let program = arguments.next().ok_or("usage: simulate PROGRAM [ARGS...]")?;
    let mut sim = Sim::new()?;
    let environment = sim.environment(&std::env::vars_os().collect::<Vec<_>>())?;
    let mut child = Command::new(program).args(arguments).envs(environment).spawn()?;
    loop {
        sim.serve();
        if let Some(status) = child.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(ExitCode::from(code.unwrap_or(1) as u8));
        }
        let mut wakeups = Wakeups::default();
        sim.wakeups(&mut wakeups);
        let timeout = wakeups.within.map_or(EXIT_CHECK, |within| within.min(EXIT_CHECK));
        let mut files: Vec<_> =
            wakeups.readable.iter().map(|&fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut files, PollTimeout::try_from(timeout)?)?;
    }
}
