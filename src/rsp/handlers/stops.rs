//! Stop replies, and the notifications that carry them in non-stop mode.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use super::context::Context;
use super::lldb;
use crate::debugger::{Report, StopEvent, StopReason};
use crate::gpu::Access;
use crate::host::{Exit, Signal, ThreadId};
use crate::rsp::codec::reply::{Reply, ok, say};
use crate::rsp::codec::signals;
use crate::rsp::codec::text::hex;
use crate::rsp::codec::thread_ids::format_thread;

pub fn send_stop(context: &mut Context, report: Report) {
    let reply = stop_reply(context, report);
    send(context, &reply);
}

pub fn send(context: &mut Context, reply: &str) {
    if !context.target.debugger.is_non_stop() {
        return context.connection.wire.send(reply.as_bytes());
    }
    context.connection.stops.is_draining = true;
    context.connection.wire.notify(&format!("Stop:{reply}"));
}

/// Answers a request to resume with a stop that the server has made up.
pub fn answer_at_once(context: &mut Context, stop: &StopEvent) -> Reply {
    let reply = describe(context, stop);
    if context.target.debugger.is_non_stop() {
        context.connection.stops.made_up = Some(reply);
        return ok();
    }
    context.show_messages(true);
    say(reply)
}

pub fn report_status(context: &mut Context) -> Reply {
    context.connection.stops.are_wanted = true;
    context.connection.stops.backlog = context.target.debugger.current_stops().into();
    let non_stop = context.target.debugger.is_non_stop();
    let first = context.connection.stops.backlog.pop_front();
    context.connection.stops.is_draining = non_stop && first.is_some();
    match first {
        Some(report) => say(stop_reply(context, report)),
        None if non_stop => ok(),
        None => say("W00"),
    }
}

pub fn next_stop(context: &mut Context) -> Reply {
    context.target.debugger.report_arrived();
    if let Some(reply) = context.connection.stops.made_up.take() {
        return say(reply);
    }
    let old = context.connection.stops.backlog.pop_front();
    let report = old.or_else(|| context.target.debugger.advance(true));
    context.connection.stops.is_draining = report.is_some();
    report.map_or_else(ok, |report| say(stop_reply(context, report)))
}

pub fn stop_reply(context: &mut Context, report: Report) -> String {
    let stop = context.target.client.report(&mut context.target.debugger, report);
    describe(context, &stop)
}

fn describe(context: &mut Context, &StopEvent { thread, ref reason }: &StopEvent) -> String {
    let features = context.connection.features;
    let trap = |reason: String| (Some(Signal::TRAP), reason);
    let (signal, reason) = match reason {
        StopReason::Exited(exit) => return exit_reply(context, thread, *exit),
        StopReason::ThreadExited(status) => {
            return format!("w{status:02x};{}", format_thread(thread, features.multiprocess));
        }
        StopReason::NothingRuns => return "N".into(),
        StopReason::Halted => (None, String::new()),
        StopReason::Signal(signal) => (Some(*signal), String::new()),
        // With a signal, lldb would stop for the user.
        StopReason::Libraries => (None, "library:;".into()),
        StopReason::Breakpoint { hardware: false } if features.swbreak => trap("swbreak:;".into()),
        StopReason::Breakpoint { hardware: true } if features.hwbreak => trap("hwbreak:;".into()),
        StopReason::Stepped | StopReason::Breakpoint { .. } => trap(String::new()),
        StopReason::Watch { access, address } => trap(match access {
            Access::Write => format!("watch:{address:x};"),
            Access::Read => format!("rwatch:{address:x};"),
            Access::Any => format!("awatch:{address:x};"),
        }),
        StopReason::Syscall { number, entry: true } => trap(format!("syscall_entry:{number:x};")),
        StopReason::Syscall { number, entry: false } => trap(format!("syscall_return:{number:x};")),
        StopReason::Forked { child, vfork } => {
            let child = format_thread(ThreadId::leader(*child), features.multiprocess);
            trap(format!("{}fork:{child};", if *vfork { "v" } else { "" }))
        }
        StopReason::HistoryStart => trap("replaylog:begin;".into()),
        StopReason::VforkDone => trap("vforkdone:;".into()),
        StopReason::Exec(program) => trap(format!("exec:{};", hex(program.as_os_str().as_bytes()))),
        StopReason::ThreadCreated => trap("create:;".into()),
    };

    let signal = signal.map_or(0, signals::to_gdb);
    if context.disabled.detailed_stops {
        return format!("S{signal:02x}");
    }
    let mut reply = format!("T{signal:02x}{reason}");
    let target = &mut context.target;
    let description = target.debugger.description(Some(thread.pid));
    for (number, _) in description.registers.iter().enumerate().filter(|(_, r)| r.expedite) {
        if let Ok(Some(value)) = target.client.read_register(&mut target.debugger, thread, number) {
            let _ = write!(reply, "{number:02x}:{};", hex(&value));
        }
    }
    if features.is_lldb
        && let Some(field) = lldb::name_field(target, thread)
    {
        reply += &field;
    }
    if !context.disabled.thread_in_stops {
        let _ = write!(reply, "thread:{};", format_thread(thread, features.multiprocess));
    }
    reply
}

fn exit_reply(context: &Context, thread: ThreadId, exit: Exit) -> String {
    context.startup.announce_exit(exit);
    let mut reply = match exit {
        Exit::Status(status) => format!("W{status:02x}"),
        Exit::Signal(signal) => format!("X{:02x}", signals::to_gdb(signal)),
    };
    if context.connection.features.multiprocess {
        let _ = write!(reply, ";process:{:x}", thread.pid.as_raw());
    }
    reply
}
