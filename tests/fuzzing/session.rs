//! A session over a snapshot, which has no process to harm and only files of its own.

use std::cell::RefCell;

use wavestub::debugger::Debugger;
use wavestub::rsp::{Disabled, Session, Startup};
use wavestub::snapshot;

use super::sample;

pub const GREETING: &str = "qSupported:multiprocess+;swbreak+;error-message+;xmlRegisters=i386";

pub fn open(file: &[u8]) -> Result<Session, String> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copy, file).unwrap();
    let opened = snapshot::open(copy.path()).map_err(|error| error.to_string())?;
    let mut debugger = Debugger::of_snapshot(opened).map_err(|error| error.to_string())?;
    debugger.take_messages();
    let startup = Startup { is_silent: true, ..Startup::default() };
    Ok(Session::new(debugger, startup, Disabled::default()))
}

/// Lends a session with waves. It is kept for the next input while it has its process, since
/// opening one takes a thousand times as long as a packet.
pub fn with_waves(act: impl FnOnce(&mut Session)) {
    thread_local!(static KEPT: RefCell<Option<Session>> = RefCell::default());
    let mut session = KEPT.take().unwrap_or_else(|| open(sample::AMD).unwrap());
    act(&mut session);
    session.forget_client();
    KEPT.set((!session.debugger().processes().is_empty()).then_some(session));
}

/// Whether these bytes may ask for one of the things that are this machine's even in a
/// snapshot: the log's file, an array's file, and the tables of `info os`.
pub fn reaches_out(wire: &[u8]) -> bool {
    let text = String::from_utf8_lossy(wire).to_ascii_lowercase();
    ["debug-file", "save"].iter().any(|it| text.contains(&hex(it.as_bytes())))
        || text.contains("osdata")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn frame(body: &[u8]) -> Vec<u8> {
    let sum = body.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
    [b"$", body, b"#", hex(&[sum]).as_bytes()].concat()
}

/// Does what the server's loop does. Returns the replies, which must be well framed.
pub fn exchange(session: &mut Session, wire: &[u8]) -> Vec<Vec<u8>> {
    let mut output = Vec::new();
    session.receive(wire);
    session.take_snapshot(&mut |bytes| output.extend(bytes));
    session.advance(true);
    output.extend(session.take_output());
    let (mut rest, mut replies) = (&output[..], Vec::new());
    while let Some(start) = rest.iter().position(|byte| !b"+-".contains(byte)) {
        let end = rest.iter().position(|byte| *byte == b'#').expect("a reply ends");
        let body = &rest[start + 1..end];
        assert!(!body.contains(&b'$') && frame(body) == rest[start..end + 3], "bad framing");
        replies.push(expand(body));
        rest = &rest[end + 3..];
    }
    replies
}

/// The last reply to one packet.
pub fn ask(session: &mut Session, packet: &str) -> String {
    let reply = exchange(session, &frame(packet.as_bytes())).pop().unwrap_or_default();
    String::from_utf8_lossy(&reply).into()
}

fn expand(packed: &[u8]) -> Vec<u8> {
    let (mut body, mut bytes) = (Vec::new(), packed.iter());
    while let Some(&byte) = bytes.next() {
        match (byte, body.last().copied()) {
            (b'*', Some(last)) => body.extend(vec![last; usize::from(bytes.next().unwrap() - 29)]),
            _ => body.push(byte),
        }
    }
    body
}

/// The values of an attribute in some XML.
pub fn attributes<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let key = format!(" {name}=\"");
    xml.split(&key).skip(1).filter_map(|rest| rest.split('"').next()).collect()
}

/// The selected thread's register with this number.
pub fn register(session: &mut Session, number: u8) -> u64 {
    u64::from_str_radix(&ask(session, &format!("p{number:x}")), 16).map_or(0, u64::swap_bytes)
}

/// What gdb asks as it connects and prints a few backtraces, as packets. They have been answered.
pub fn tour(session: &mut Session) -> Vec<String> {
    let mut packets = Vec::new();
    let mut say = |session: &mut Session, packet: String| {
        packets.push(packet);
        ask(session, &packets[packets.len() - 1])
    };
    let read = |object: &str| format!("qXfer:{object}:read::0,ffff");
    for packet in [GREETING, "?", "qXfer:features:read:target.xml:0,ff", "qfThreadInfo"] {
        say(session, packet.into());
    }
    let objects = ["threads", "libraries-svr4", "auxv", "exec-file", "memory-map", "siginfo"];
    let [threads, libraries, ..] = objects.map(|object| say(session, read(object)));
    for name in attributes(&libraries, "name").into_iter().rev().take(2) {
        say(session, format!("vFile:open:{},0,0", hex(name.as_bytes())));
        say(session, "vFile:pread:3,40,0".into());
        say(session, "vFile:close:3".into());
    }
    let threads = attributes(&threads, "id");
    for thread in threads.iter().take(3).chain(threads.last()) {
        for packet in [format!("Hg{thread}"), format!("qThreadExtraInfo,{thread}"), "g".into()] {
            say(session, packet);
        }
        for number in [3, 6, 7, 16] {
            let address = register(session, number);
            say(session, format!("m{address:x},80"));
        }
        say(session, format!("qGetTLSAddr:{thread},0,0"));
    }
    packets
}
