//! The state that handlers work on.

use crate::debugger::Debugger;
use crate::logging::{printable, tell};
use crate::rsp::codec::reply::Reply;
use crate::rsp::connection::Connection;
use crate::rsp::options::{Disabled, Startup};
use crate::rsp::stub::{Stub, Target};

/// How many bytes of messages may wait for gdb's console.
const MAX_CONSOLE_BACKLOG: usize = 1 << 16;

/// All that a packet can read or change. A handler that needs only one part takes that part.
pub struct Context {
    pub target: Target,
    pub connection: Connection,
    pub startup: Startup,
    pub disabled: Disabled,
    stub: Stub,
    /// Messages that have gone only to the server's standard error, which the user may be far from.
    console_backlog: String,
}

impl Context {
    pub fn new(debugger: Debugger, startup: Startup, disabled: Disabled) -> Self {
        Self {
            target: Target::new(debugger, startup.lists_lanes),
            connection: Connection::default(),
            startup,
            disabled,
            stub: Stub::default(),
            console_backlog: String::new(),
        }
    }

    /// Has gdbstub answer a packet.
    pub fn ask_stub(&mut self, packet: &[u8]) -> Reply {
        self.stub.ask(&mut self.target, packet)
    }

    /// Passes on the debugger's messages, to gdb's console or else to standard error.
    pub fn show_messages(&mut self, has_console: bool) {
        let wire = &mut self.connection.wire;
        if has_console {
            wire.send_console(&std::mem::take(&mut self.console_backlog));
        }
        for message in self.target.debugger.take_messages() {
            let line = format!("wavestub: {}\n", printable(&message));
            if has_console {
                wire.send_console(&line);
                continue;
            }
            tell(&line);
            if !self.startup.shows_errors() && self.console_backlog.len() < MAX_CONSOLE_BACKLOG {
                self.console_backlog += &line;
            }
        }
    }
}
