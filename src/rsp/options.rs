//! The settings of a session, which last from one client to the next.

use crate::host::{Console, Exit, Launch};
use crate::logging::{printable, tell};

/// Packets that the user has told the server not to know, so as to test a client.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disabled {
    pub vcont: bool,
    pub vcont_step: bool,
    pub thread_in_stops: bool,
    pub detailed_stops: bool,
    pub current_thread: bool,
    pub thread_list: bool,
}

/// How the server was started, and how it will start the next program.
#[derive(Clone, Debug, Default)]
pub struct Startup {
    pub launch: Launch,
    /// The server stands in for gdb's own way of running programs: it shares gdb's terminal, and
    /// `run >FILE` redirects.
    pub is_local: bool,
    /// The server prints none of gdbserver's lines.
    pub is_silent: bool,
    /// Each client begins with lanes listed as threads.
    pub lists_lanes: bool,
    /// The server ends with its first connection.
    pub is_single_use: bool,
}

impl Startup {
    /// Whether the server's standard error reaches the user of gdb.
    pub(super) fn shows_errors(&self) -> bool {
        self.is_local || self.launch.console == Console::Stderr
    }

    /// Prints one of gdbserver's status lines, unless the server is silent.
    pub(super) fn announce(&self, line: &str) {
        if !self.is_silent {
            tell(&format!("{}\n", printable(line)));
        }
    }

    /// Prints gdbserver's line for a program's end, unless the server is silent.
    pub(super) fn announce_exit(&self, exit: Exit) {
        let line = match exit {
            Exit::Status(status) => format!("exited with status {status}"),
            Exit::Signal(signal) => format!("terminated with signal = {:#x} ({signal})", signal.0),
        };
        self.announce(&format!("\nChild {line}"));
    }
}
