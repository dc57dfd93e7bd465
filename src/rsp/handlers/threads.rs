//! The packets that select, list and describe threads.

use std::fmt::Write;

use super::context::Context;
use crate::client::Client;
use crate::debugger::Selector;
use crate::host::ThreadId;
use crate::rsp::codec::reply::{Failure, Reply, Required, ok, refusal, say};
use crate::rsp::codec::text::{hex, numbers, xml};
use crate::rsp::codec::thread_ids::{format_thread, parse_pid_and_tid};
use crate::rsp::connection::ThreadList;
use crate::rsp::stub::Target;

const MAX_THREADS_IN_A_PACKET: usize = 512;

/// The threads that an id names. Zero, for any thread, comes out as all of them.
pub fn parse_selector(target: &mut Target, text: &str) -> Result<Selector, Failure> {
    Ok(match parse_pid_and_tid(text).required()? {
        (None, None) => Selector::All,
        (Some(pid), None) => Selector::Process(pid),
        (pid, Some(tid)) => {
            let pid = pid.or_else(|| target.client.process_of(&target.debugger, tid));
            let pid = pid.ok_or_else(|| refusal("there is no such thread"))?;
            Selector::Thread(ThreadId { pid, tid })
        }
    })
}

pub fn parse_thread(target: &mut Target, text: &str) -> Result<ThreadId, Failure> {
    match parse_selector(target, text)? {
        Selector::Thread(thread) => Ok(thread),
        _ => Err(Failure::Malformed),
    }
}

pub fn select_thread(Context { target, connection, .. }: &mut Context, arguments: &str) -> Reply {
    let (purpose, thread) = arguments.split_at_checked(1).required()?;
    let selector = parse_selector(target, thread)?;
    match purpose {
        "g" => target.client.select(&mut target.debugger, selector)?,
        "c" => connection.threads_to_resume = Some(selector),
        _ => return Err(Failure::Unknown),
    }
    ok()
}

pub fn check_thread(target: &mut Target, thread: &str) -> Reply {
    let thread = parse_thread(target, thread)?;
    if target.client.is_alive(&mut target.debugger, thread) { ok() } else { say("E01") }
}

pub fn current_thread(Context { target, connection, .. }: &mut Context) -> Reply {
    say(format!("QC{}", format_thread(target.selected()?, connection.features.multiprocess)))
}

fn fresh_list(target: &mut Target) -> ThreadList {
    ThreadList { entries: target.client.list_threads(&mut target.debugger), sent: 0 }
}

pub fn list_threads(Context { target, connection, .. }: &mut Context, from_start: bool) -> Reply {
    let list = &mut connection.threads;
    if from_start {
        *list = fresh_list(target);
    }
    let entries = list.entries.iter().skip(list.sent).take(MAX_THREADS_IN_A_PACKET);
    let ids: Vec<_> =
        entries.map(|entry| format_thread(entry.id, connection.features.multiprocess)).collect();
    list.sent += ids.len();
    say(if ids.is_empty() { "l".into() } else { format!("m{}", ids.join(",")) })
}

/// `qThreadExtraInfo`, for a gdb without XML. gdb stops asking after one empty answer, so host
/// threads get a text too where there can be waves.
pub fn describe_thread(Context { target, connection, .. }: &mut Context, thread: &str) -> Reply {
    let thread = parse_thread(target, thread)?;
    if target.debugger.regions(thread.pid).is_empty() {
        return Err(Failure::Unknown);
    }
    let parts = match connection.threads.entries.iter().find(|entry| entry.id == thread) {
        Some(entry) => [entry.name.as_deref(), entry.remark.as_deref()],
        None => [None, None],
    };
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let text = parts.join(", ").replace(char::is_control, "?");
    say(hex(if text.is_empty() { "new" } else { &text }.as_bytes()))
}

pub fn thread_list_xml(Context { target, connection, .. }: &mut Context) -> String {
    connection.threads = fresh_list(target);
    let mut text = String::from("<threads>\n");
    for entry in &connection.threads.entries {
        let id = format_thread(entry.id, connection.features.multiprocess);
        let _ = write!(text, "<thread id=\"{id}\"");
        if let Some(core) = entry.core {
            let _ = write!(text, " core=\"{core}\"");
        }
        if let Some(handle) = entry.handle {
            let _ = write!(text, " handle=\"{}\"", hex(&handle.to_le_bytes()));
        }
        if let Some(name) = &entry.name {
            let _ = write!(text, " name=\"{}\"", xml(name));
        }
        let _ = match &entry.remark {
            Some(remark) => writeln!(text, ">{}</thread>", xml(remark)),
            None => writeln!(text, "/>"),
        };
    }
    text + "</threads>\n"
}

pub fn thread_local_address(target: &mut Target, arguments: &str) -> Reply {
    let (thread, rest) = arguments.split_once(',').required()?;
    let [offset, link_map] = numbers(rest).required()?;
    let thread = parse_thread(target, thread)?;
    let address = Client::thread_local_address(&mut target.debugger, thread, link_map, offset)?;
    say(format!("{address:x}"))
}
