//! gdb's remote protocol, with no I/O: bytes go into a [`Session`], and bytes come out.
//!
//! This layer owns the wire, run control and identity. Plain requests for registers, memory, files
//! and descriptions go on to gdbstub (`stub`), which answers them from a `target`.

mod breakpoints;
mod files;
mod framing;
mod lldb;
mod memory;
mod monitor;
mod objects;
mod programs;
mod queries;
mod resume;
mod signals;
mod snapshots;
mod stops;
mod stub;
mod target;
mod text;
mod threads;

use std::collections::VecDeque;

use framing::{Decoder, Input};
pub use programs::Startup;

use crate::client::{self, Client, ThreadEntry};
use crate::debugger::{self, Debugger, Report, Selector};
use crate::logging::{PACKETS, printable};
use target::Target;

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

/// Why a client has no more to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It has told the server to exit, or killed the one program that there can be.
    Exit,
    /// It has left the one program that there can be to run on.
    Detached { was_launched: Option<crate::host::Pid> },
}

#[derive(Debug)]
enum Failure {
    /// The packet is one that we do not know.
    Unknown,
    Malformed,
    Debugger(debugger::Error),
}

impl<T: Into<debugger::Error>> From<T> for Failure {
    fn from(error: T) -> Self {
        Self::Debugger(error.into())
    }
}

fn refusal(text: impl Into<String>) -> Failure {
    Failure::Debugger(debugger::Error::Refused(text.into()))
}

/// `None` is no reply, or none yet.
type Reply = Result<Option<Vec<u8>>, Failure>;

fn say(text: impl Into<Vec<u8>>) -> Reply {
    Ok(Some(text.into()))
}

fn ok() -> Reply {
    say("OK")
}

/// Turns a part of a packet that could not be read into the reply for that.
trait Required<T> {
    fn required(self) -> Result<T, Failure>;
}

impl<T> Required<T> for Option<T> {
    fn required(self) -> Result<T, Failure> {
        self.ok_or(Failure::Malformed)
    }
}

/// The state of the wire for one connection.
#[derive(Debug, Default)]
struct Connection {
    decoder: Decoder,
    no_acks: bool,
    /// The last packet sent, as it went.
    last_sent: Vec<u8>,
    multiprocess: bool,
    extended: bool,
    swbreak: bool,
    hwbreak: bool,
    /// It takes an error's text in the reply to any packet.
    error_text: bool,
    /// It sends a program's arguments as one string for the shell.
    one_argument_string: bool,
    /// It has got far enough to hear of stops; one from an earlier client's time must wait.
    takes_stops: bool,
    left_running: Option<crate::host::Pid>,
    lldb: Option<lldb::Lldb>,
    /// The threads that the old resume packets apply to.
    resumed: Option<Selector>,
    /// Non-stop: the client is fetching stops, and will ask for the next.
    is_draining: bool,
    /// Non-stop: those that it has yet to fetch of the stops from before it came.
    old_stops: VecDeque<Report>,

    threads: Vec<ThreadEntry>,
    /// How many of them have been sent.
    threads_sent: usize,
    /// The one that it waits for.
    snapshot: Option<snapshots::Order>,
}

/// The bodies of the packets that put text on gdb's console.
fn console_packets(text: &str) -> impl Iterator<Item = Vec<u8>> {
    text.as_bytes().chunks(4096).map(|piece| format!("O{}", text::hex(piece)).into())
}

/// How many bytes of messages wait for gdb's console.
const MAX_UNHEARD: usize = 1 << 16;

/// Serves one client after another.
pub struct Session {
    target: Target,
    stub: stub::Stub,
    connection: Connection,
    startup: Startup,
    disabled: Disabled,
    output: Vec<u8>,
    /// What has gone to the server's standard error, which the user may be far from.
    unheard: String,
    ending: Option<Ending>,
}

impl Session {
    pub fn new(debugger: Debugger, startup: Startup, disabled: Disabled) -> Self {
        Self {
            target: Target::new(debugger, startup.lists_lanes),
            stub: stub::Stub::default(),
            connection: Connection::default(),
            startup,
            disabled,
            output: Vec::new(),
            unheard: String::new(),
            ending: None,
        }
    }

    pub fn debugger(&mut self) -> &mut Debugger {
        &mut self.target.debugger
    }

    /// Whether the client may start programs, so that the server has a use without one.
    pub fn is_extended(&self) -> bool {
        self.connection.extended
    }

    /// The process that the client has detached from, and that is kept for its lasting commands.
    pub fn left_running(&self) -> Option<crate::host::Pid> {
        self.connection.left_running
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Lists lanes as threads for the present client.
    pub fn list_lanes(&mut self, enabled: bool) {
        self.target.client.list_lanes(enabled);
    }

    fn selected(&mut self) -> debugger::Result<crate::host::ThreadId> {
        self.target.client.selected(&self.target.debugger)
    }

    /// Replaces all that lasts for one connection, and returns the old client.
    fn replace_client(&mut self) -> Client {
        self.connection = Connection::default();
        self.output.clear();
        self.ending = None;
        self.target.files = files::Files::new(self.debugger());
        std::mem::replace(&mut self.target.client, Client::new(self.startup.lists_lanes))
    }

    /// Makes ready for another client, and leaves the programs as they are.
    pub fn forget_client(&mut self) {
        self.replace_client().disconnect(self.debugger());
    }

    /// Makes ready for another client, and gives up all programs.
    pub fn release_all(&mut self) {
        self.target.client.roll_back(&mut self.target.debugger);
        self.replace_client();
        self.debugger().reset();
    }

    pub fn receive(&mut self, mut bytes: &[u8]) {
        let mut previous = Vec::new();
        while self.ending.is_none()
            && let Some(input) = self.connection.decoder.next(&mut bytes)
        {
            match input {
                // gdb sends its first packet again every two seconds while the server starts up.
                Input::Packet(packet)
                    if packet == previous && packet.starts_with(b"qSupported") => {}
                Input::Packet(packet) => {
                    self.answer(&packet);
                    previous = packet;
                }
                Input::Corrupt if self.connection.no_acks => self.send(b"E01"),
                Input::Corrupt => self.output.push(b'-'),
                // gdb sends one even then, whenever a reply has taken two seconds.
                Input::Nak if self.connection.no_acks => {}
                Input::Nak => self.output.extend(&self.connection.last_sent),
                Input::Interrupt => self.target.client.interrupt(&mut self.target.debugger),
            }
        }
    }

    /// Lets the debugger work, and passes on what it has to say if there is a client.
    pub fn advance(&mut self, is_connected: bool) {
        let is_connected = is_connected && self.connection.takes_stops;
        let listening = is_connected && !self.connection.is_draining;
        // gdb shows console output only while it waits for a stop.
        let has_console = is_connected && self.debugger().is_awaited();
        let report = self.debugger().advance(listening);
        self.show_messages(has_console);
        if let Some(report) = report {
            self.send_stop(report);
        }
    }

    pub fn show_messages(&mut self, has_console: bool) {
        if has_console && !self.unheard.is_empty() {
            let earlier = std::mem::take(&mut self.unheard);
            self.send_console(&earlier);
        }
        for message in self.debugger().take_messages() {
            let line = format!("wavestub: {}\n", printable(&message));
            if has_console {
                self.send_console(&line);
                continue;
            }
            crate::logging::tell(&line);
            if !self.startup.shows_errors() && self.unheard.len() < MAX_UNHEARD {
                self.unheard += &line;
            }
        }
    }

    fn send_console(&mut self, text: &str) {
        console_packets(text).for_each(|body| self.send(&body));
    }

    fn send(&mut self, body: &[u8]) {
        log::trace!(target: PACKETS, "sent {}", body[..body.len().min(512)].escape_ascii());
        let start = self.output.len();
        framing::frame(&mut self.output, b'$', &framing::compress(body));
        if !self.connection.no_acks {
            self.connection.last_sent = self.output[start..].to_vec();
        }
    }

    fn answer(&mut self, packet: &[u8]) {
        log::trace!(target: PACKETS, "got  {}", packet[..packet.len().min(512)].escape_ascii());
        if !self.connection.no_acks {
            self.output.push(b'+');
        }
        // Before version 16, gdb takes only a number for an error in these.
        let takes_text = self.connection.error_text
            || !packet.starts_with(b"m") && !packet.starts_with(b"qRcmd");
        let reply = self.dispatch(packet);
        self.send_reply(reply, takes_text);
    }

    fn send_reply(&mut self, reply: Reply, takes_text: bool) {
        let reply = match reply {
            Ok(reply) => reply,
            Err(Failure::Unknown) => Some(Vec::new()),
            Err(Failure::Debugger(error)) if takes_text => {
                let text = printable(&error.to_string()).replace(['$', '#', '*', '}'], "?");
                Some(format!("E.{text}").into())
            }
            Err(_) => Some("E01".into()),
        };
        if !self.debugger().is_awaited() {
            self.show_messages(false);
        }
        if let Some(reply) = reply {
            self.send(&reply);
        }
    }

    fn dispatch(&mut self, packet: &[u8]) -> Reply {
        // These are the packets that may hold binary data.
        if packet.starts_with(b"X") || packet.starts_with(b"vFile:") {
            return self.file_or_stub(packet);
        } else if let Some(rest) = packet.strip_prefix(b"qSearch:memory:") {
            return self.search_memory(rest);
        } else if let Some(rest) = packet.strip_prefix(b"qXfer:siginfo:write::") {
            return self.write_signal_info(rest);
        }
        let text = str::from_utf8(packet).map_err(|_| Failure::Unknown)?;
        let (first, rest) = text.split_at_checked(1).ok_or(Failure::Unknown)?;
        match first {
            // gdb sets its own breakpoints before it learns that nothing runs.
            "Z" | "z" if self.debugger().refusal_to_run().is_some() => ok(),
            // It resumes a program, and so hears of its end, only after it has set them there.
            "Z" | "z" if self.selected().is_ok_and(|id| self.debugger().has_ended(id.pid)) => ok(),
            "g" | "G" | "p" | "P" | "M" => self.ask_stub(packet),
            "m" => self.read_memory(packet, rest),
            "x" => self.read_binary(rest),
            "Z" | "z" if rest.starts_with(['0', '1']) => self.change_breakpoint(first == "Z", rest),
            "Z" | "z" if rest.starts_with(['2', '3', '4']) => self.ask_stub(packet),
            "c" | "C" | "s" | "S" => self.resume_plainly(first, rest),
            "?" => self.report_status(),
            "H" => self.select_thread(rest),
            "T" => self.check_thread(rest),
            "D" => self.detach(rest),
            "k" => self.kill_all(),
            "R" => self.restart(),
            "!" => {
                self.connection.extended = true;
                ok()
            }
            "q" | "Q" | "v" => self.answer_named(text),
            _ => Err(Failure::Unknown),
        }
    }

    fn answer_named(&mut self, packet: &str) -> Reply {
        let (name, rest) = packet.split_once([':', ';', ',']).unwrap_or((packet, ""));
        match name {
            "qSupported" => self.negotiate(rest),
            client::TELLTALE_PACKET => self.note_lldb(),
            "qShlibInfoAddr" => self.debug_pointer(),
            "QStartNoAckMode" => {
                self.connection.no_acks = true;
                ok()
            }
            // gdb offers symbols at every library, unless it finds that the server knows no such packet.
            "qSymbol" => Err(Failure::Unknown),
            "QNonStop" | "QThreadEvents" => self.set_mode(name, rest),
            "QPassSignals" | "QProgramSignals" => self.set_signals(name, rest),
            "QCatchSyscalls" => self.ask_stub(packet.as_bytes()),
            "qGetTLSAddr" => self.thread_local_address(rest),
            "qCRC" => self.checksum_memory(rest),
            "qXfer" => self.read_object(packet, rest),
            "qRcmd" => self.monitor(rest),
            "qwavestub.hint" => self.take_hint(rest),
            "qwavestub.disassemble" => self.disassemble(rest),
            "qC" if !self.disabled.current_thread => self.current_thread(),
            "qfThreadInfo" | "qsThreadInfo" if !self.disabled.thread_list => {
                self.list_threads(name == "qfThreadInfo")
            }
            "qThreadExtraInfo" => self.describe_thread(rest),
            "vCont?" if !self.disabled.vcont => self.resume_actions(),
            "vCont" if !self.disabled.vcont => self.resume(rest),
            "vCtrlC" => {
                self.target.client.interrupt(&mut self.target.debugger);
                ok()
            }
            "vStopped" => self.next_stop(),
            "qAttached" => self.was_attached(rest),
            "qExecAndArgs" => self.describe_program(),
            "vRun" => self.run(packet),
            "QTinit" => Err(refusal("tracepoints are not supported; try dprintf")),
            "vAttach" => self.attach(rest),
            "vKill" => self.kill(rest),
            _ => self.startup.change(name, rest),
        }
    }
}
