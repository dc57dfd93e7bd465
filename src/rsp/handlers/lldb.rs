//! What lldb needs that gdb does not.

use super::context::Context;
use crate::host::ThreadId;
use crate::rsp::codec::reply::{Failure, Reply, say};
use crate::rsp::codec::text::hex;
use crate::rsp::stub::Target;

/// Records that the client is lldb, which does without the answer to the packet that gives it away.
pub fn note_lldb(Context { target, connection, .. }: &mut Context) -> Reply {
    connection.features.is_lldb = true;
    target.client.note_lldb(&mut target.debugger);
    Err(Failure::Unknown)
}

/// `qShlibInfoAddr`. Without an answer, lldb takes the library list's `main-lm` for the debug
/// pointer, and finds no library.
pub fn debug_pointer(target: &mut Target) -> Reply {
    let pid = target.selected()?.pid;
    let address = target.client.list_libraries(&mut target.debugger, pid)?.debug_pointer;
    say(format!("{:x}", address.ok_or(Failure::Unknown)?))
}

/// The field of a stop reply that has a thread's name, which lldb learns in no other way.
pub fn name_field(target: &mut Target, thread: ThreadId) -> Option<String> {
    let threads = target.client.threads(&mut target.debugger);
    let entry = threads.into_iter().find(|entry| entry.id == thread)?;
    Some(format!("hexname:{};", hex(entry.name?.as_bytes())))
}
