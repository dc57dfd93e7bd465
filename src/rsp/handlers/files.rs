//! `vFile`: the program's files, and the shadows.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::context::Context;
use crate::rsp::codec::framing::escape;
use crate::rsp::codec::reply::{Reply, Required, say};
use crate::rsp::codec::text::{number, numbers, unhex_os};
use crate::rsp::stub::{errno, stat_bytes};

/// Passes a request to gdbstub, except where gdbstub falls short: it lacks `stat` and `lstat`,
/// cannot take a mode with the setuid bit, and is too slow for `pread`.
pub fn file_request(context: &mut Context, packet: &[u8], request: &[u8]) -> Reply {
    match str::from_utf8(request).ok().and_then(|request| request.split_once(':')) {
        Some((kind @ ("stat" | "lstat"), name)) => {
            let name = unhex_os(name).required()?;
            let stat = context.target.stat(name.as_bytes(), kind == "stat");
            data_reply(stat.map(|stat| stat_bytes(&stat)))
        }
        Some(("pread", arguments)) => {
            let [handle, count, offset] = numbers(arguments).required()?;
            data_reply(context.target.files.read(handle, count, offset))
        }
        Some(("open", arguments)) => {
            let (rest, mode) = arguments.rsplit_once(',').required()?;
            let mode = number(mode).required()? & 0o777;
            context.ask_stub(format!("vFile:open:{rest},{mode:x}").as_bytes())
        }
        _ => context.ask_stub(packet),
    }
}

fn data_reply(data: io::Result<Vec<u8>>) -> Reply {
    match data {
        Ok(data) => {
            let mut reply = format!("F{:x};", data.len()).into_bytes();
            escape(&mut reply, &data);
            say(reply)
        }
        Err(error) => say(format!("F-1,{:x}", errno(&error) as u32)),
    }
}
