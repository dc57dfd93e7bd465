//! Stop replies, and the notifications that carry them in non-stop mode.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use super::text::hex;
use super::{Reply, Session, framing, ok, say, signals};
use crate::debugger::{Report, StopEvent, StopReason};
use crate::gpu::Access;
use crate::host::{Exit, Signal, ThreadId};
use crate::logging::PACKETS;

impl Session {
    pub(super) fn send_stop(&mut self, report: Report) {
        let reply = self.stop_reply(report);
        if !self.debugger().is_non_stop() {
            return self.send(reply.as_bytes());
        }
        log::trace!(target: PACKETS, "sent %Stop:{reply}");
        self.connection.is_draining = true;
        framing::frame(&mut self.output, b'%', format!("Stop:{reply}").as_bytes());
    }

    pub(super) fn report_status(&mut self) -> Reply {
        self.connection.takes_stops = true;
        self.connection.old_stops = self.debugger().current_stops().into();
        let non_stop = self.debugger().is_non_stop();
        let first = self.connection.old_stops.pop_front();
        self.connection.is_draining = non_stop && first.is_some();
        match first {
            Some(report) => say(self.stop_reply(report)),
            None if non_stop => ok(),
            None => say("W00"),
        }
    }

    pub(super) fn next_stop(&mut self) -> Reply {
        self.debugger().report_arrived();
        let old = self.connection.old_stops.pop_front();
        let report = old.or_else(|| self.debugger().advance(true));
        self.connection.is_draining = report.is_some();
        report.map_or_else(ok, |report| say(self.stop_reply(report)))
    }

    pub(super) fn stop_reply(&mut self, report: Report) -> String {
        let StopEvent { thread, ref reason } =
            self.target.client.report(&mut self.target.debugger, report);
        let trap = |reason: String| (Some(Signal::TRAP), reason);
        let (signal, reason) = match reason {
            StopReason::Exited(exit) => return self.exit_reply(thread, *exit),
            StopReason::ThreadExited(status) => {
                return format!("w{status:02x};{}", self.thread_name(thread));
            }
            StopReason::NothingRuns => return "N".into(),
            StopReason::Halted => (None, String::new()),
            StopReason::Signal(signal) => (Some(*signal), String::new()),
            // With a signal, lldb would stop for the user.
            StopReason::Libraries => (None, "library:;".into()),
            StopReason::Breakpoint { hardware: false } if self.connection.swbreak => {
                trap("swbreak:;".into())
            }
            StopReason::Breakpoint { hardware: true } if self.connection.hwbreak => {
                trap("hwbreak:;".into())
            }
            StopReason::Stepped | StopReason::Breakpoint { .. } => trap(String::new()),
            StopReason::Watch { access, address } => trap(match access {
                Access::Write => format!("watch:{address:x};"),
                Access::Read => format!("rwatch:{address:x};"),
                Access::Any => format!("awatch:{address:x};"),
            }),
            StopReason::Syscall { number, entry: true } => {
                trap(format!("syscall_entry:{number:x};"))
            }
            StopReason::Syscall { number, entry: false } => {
                trap(format!("syscall_return:{number:x};"))
            }
            StopReason::Forked { child, vfork } => {
                let child = self.thread_name(ThreadId::leader(*child));
                trap(format!("{}fork:{child};", if *vfork { "v" } else { "" }))
            }
            StopReason::VforkDone => trap("vforkdone:;".into()),
            StopReason::Exec(program) => {
                trap(format!("exec:{};", hex(program.as_os_str().as_bytes())))
            }
            StopReason::ThreadCreated => trap("create:;".into()),
        };

        let signal = signal.map_or(0, signals::to_gdb);
        if self.disabled.detailed_stops {
            return format!("S{signal:02x}");
        }
        let mut reply = format!("T{signal:02x}{reason}");
        let description = self.debugger().description(Some(thread.pid));
        for (number, _) in description.registers.iter().enumerate().filter(|(_, r)| r.expedite) {
            if let Ok(Some(value)) =
                self.target.client.read_register(&mut self.target.debugger, thread, number)
            {
                let _ = write!(reply, "{number:02x}:{};", hex(&value));
            }
        }
        reply.extend(self.name_for_lldb(thread));
        if !self.disabled.thread_in_stops {
            let _ = write!(reply, "thread:{};", self.thread_name(thread));
        }
        reply
    }

    /// Writes gdbserver's line for a program's end.
    pub fn announce_exit(&self, exit: Exit) {
        let line = match exit {
            Exit::Status(status) => format!("exited with status {status}"),
            Exit::Signal(signal) => format!("terminated with signal = {:#x} ({signal})", signal.0),
        };
        self.announce(&format!("\nChild {line}"));
    }

    fn exit_reply(&mut self, thread: ThreadId, exit: Exit) -> String {
        self.announce_exit(exit);
        let reply = match exit {
            Exit::Status(status) => format!("W{status:02x}"),
            Exit::Signal(signal) => format!("X{:02x}", signals::to_gdb(signal)),
        };
        let process =
            self.connection.multiprocess.then(|| format!(";process:{:x}", thread.pid.as_raw()));
        reply + &process.unwrap_or_default()
    }
}
