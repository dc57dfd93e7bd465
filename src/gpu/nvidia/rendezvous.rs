//! Picks the moment at which to initialize the driver's library in the server.
//!
//! The library then calls a socket that its other half opens when the program starts CUDA. If that is
//! not there yet, driver 580 calls again only after half a second, while the program waits.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

/// How long the socket is waited for. With a driver that names it otherwise, this costs no more
/// than the driver's own second call.
const MAX_WAIT: Duration = Duration::from_millis(500);
pub const POLL_INTERVAL: Duration = Duration::from_millis(2);
pub const SESSION: u32 = 0;

pub struct Rendezvous {
    program: Pid,
    /// The process that has the library.
    debugger: u32,
    deadline: Instant,
}

impl Rendezvous {
    pub fn new(program: Pid, debugger: u32) -> Self {
        Self { program, debugger, deadline: Instant::now() + MAX_WAIT }
    }

    pub fn is_due(&self) -> bool {
        let sockets = || std::fs::read(format!("/proc/{}/net/unix", self.program));
        let name = format!("@nv_target_process_{}_{SESSION}", self.debugger);
        Instant::now() >= self.deadline
            || sockets().is_ok_and(|table| listens(&String::from_utf8_lossy(&table), &name))
    }
}

/// Whether the kernel's `table` of Unix sockets has one of this name that listens.
fn listens(table: &str, name: &str) -> bool {
    const ACCEPTS: &str = "00010000";
    let mut named = table.lines().filter(|line| line.ends_with(name));
    named.any(|line| line.split_whitespace().nth(3) == Some(ACCEPTS))
}

#[cfg(test)]
mod tests {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    use super::*;

    #[test]
    fn it_is_due_when_the_program_listens_or_time_is_up() {
        let now = Instant::now();
        let until =
            |deadline| Rendezvous { program: Pid::this(), debugger: std::process::id(), deadline };
        let patient = until(now + Duration::from_secs(1000));
        assert!(!patient.is_due());
        assert!(until(now).is_due());
        let name = format!("nv_target_process_{}_0", std::process::id());
        let _socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap());
        assert!(patient.is_due());
    }
}
