//! The protocol as the server sees it: bytes in, bytes out, and one client after another.

use super::codec::reply::{self, Reply};
use super::codec::wire::Request;
use super::connection::{Connection, Ending};
use super::handlers::{Context, dispatch, monitor, programs, snapshots, stops};
use super::options::{Disabled, Startup};
use super::stub::Files;
use crate::client::Client;
use crate::debugger::{self, Debugger, Report};
use crate::host::{Exit, Pid};

/// Serves one client after another.
pub struct Session {
    context: Context,
}

impl Session {
    pub fn new(debugger: Debugger, startup: Startup, disabled: Disabled) -> Self {
        Self { context: Context::new(debugger, startup, disabled) }
    }

    pub fn debugger(&mut self) -> &mut Debugger {
        &mut self.context.target.debugger
    }

    /// Whether the client may start programs, so that the server has a use without one.
    pub fn is_extended(&self) -> bool {
        self.context.connection.features.extended
    }

    /// The process that the client has detached from, and that is kept for its lasting commands.
    pub fn left_running(&self) -> Option<Pid> {
        self.context.connection.left_running
    }

    pub fn ending(&self) -> Option<Ending> {
        self.context.connection.ending
    }

    /// Takes the bytes that are to be sent to the client.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.context.connection.wire.take_output()
    }

    /// Lists lanes as threads for the present client.
    pub fn list_lanes(&mut self, enabled: bool) {
        self.context.target.client.list_lanes(enabled);
    }

    /// Prints one of gdbserver's status lines.
    pub fn announce(&self, line: &str) {
        self.context.startup.announce(line);
    }

    /// Prints gdbserver's line for a program's end.
    pub fn announce_exit(&self, exit: Exit) {
        self.context.startup.announce_exit(exit);
    }

    /// Passes on the debugger's messages, to gdb's console or else to standard error.
    pub fn show_messages(&mut self, has_console: bool) {
        self.context.show_messages(has_console);
    }

    /// Starts the program that the command line or the client last named.
    pub fn launch(&mut self) -> debugger::Result<Report> {
        programs::launch(&mut self.context)
    }

    pub fn attach_to(&mut self, pid: Pid) -> debugger::Result<Option<Report>> {
        programs::attach_to(&mut self.context, pid)
    }

    /// Replaces all that lasts for one connection, and returns the old client.
    fn replace_client(&mut self) -> Client {
        let Context { target, connection, startup, .. } = &mut self.context;
        *connection = Connection::default();
        target.files = Files::new(&mut target.debugger);
        std::mem::replace(&mut target.client, Client::new(startup.lists_lanes))
    }

    /// Makes ready for another client, and leaves the programs as they are.
    pub fn forget_client(&mut self) {
        self.replace_client().disconnect(self.debugger());
    }

    /// Makes ready for another client, and gives up all programs.
    pub fn release_all(&mut self) {
        let target = &mut self.context.target;
        target.client.roll_back(&mut target.debugger);
        self.replace_client();
        self.debugger().reset();
    }

    /// Takes bytes from the client, and answers each packet that they complete.
    pub fn receive(&mut self, mut bytes: &[u8]) {
        let mut previous = Vec::new();
        while self.ending().is_none()
            && let Some(request) = self.context.connection.wire.next_request(&mut bytes)
        {
            match request {
                // gdb sends its first packet again every two seconds while the server starts up.
                Request::Packet(packet)
                    if packet == previous && packet.starts_with(b"qSupported") => {}
                Request::Packet(packet) => {
                    self.answer(&packet);
                    previous = packet;
                }
                Request::Interrupt => {
                    let target = &mut self.context.target;
                    target.client.interrupt(&mut target.debugger);
                }
            }
        }
    }

    /// Lets the debugger work, and passes on what it has to say if there is a client.
    pub fn advance(&mut self, is_connected: bool) {
        let is_connected = is_connected && self.context.connection.stops.are_wanted;
        let stops = &mut self.context.connection.stops;
        if let Some(reply) = stops.made_up.take_if(|_| !stops.is_draining) {
            stops::send(&mut self.context, &reply);
        }
        let listening = is_connected && !self.context.connection.stops.is_draining;
        // gdb shows console output only while it waits for a stop.
        let has_console = is_connected && self.debugger().is_awaited();
        let report = self.debugger().advance(listening);
        self.show_messages(has_console);
        if let Some(report) = report {
            stops::send_stop(&mut self.context, report);
        }
    }

    /// Takes the snapshot that the client has asked for, if any. `send` must pass its bytes on at
    /// once.
    pub fn take_snapshot(&mut self, send: &mut dyn FnMut(&[u8])) {
        let Some(request) = self.context.connection.pending_snapshot.take() else { return };
        send(&self.take_output());
        let result = snapshots::take(&mut self.context.target, &request, send);
        let reply = monitor::reply(&mut self.context.connection, result);
        self.send_reply(reply, self.context.connection.features.error_text);
    }

    fn answer(&mut self, packet: &[u8]) {
        self.context.connection.wire.acknowledge(packet);
        // Before version 16, gdb takes only a number for an error in these.
        let takes_text = self.context.connection.features.error_text
            || !(packet.starts_with(b"m") || packet.starts_with(b"qRcmd"));
        let reply = dispatch(&mut self.context, packet);
        self.send_reply(reply, takes_text);
    }

    fn send_reply(&mut self, reply: Reply, takes_text: bool) {
        if !self.debugger().is_awaited() {
            self.show_messages(false);
        }
        if let Some(body) = reply::encode(reply, takes_text) {
            self.context.connection.wire.send(&body);
        }
    }
}
