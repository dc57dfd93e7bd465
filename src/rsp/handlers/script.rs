//! The packets of our own that the optional gdb script sends.

use super::threads::parse_thread;
use crate::client::{Census, Described, GpuCommand, Hint};
use crate::logging::printable;
use crate::rsp::codec::reply::{Failure, Reply, Required, ok, say};
use crate::rsp::codec::text::{hex, number, numbers, unhex};
use crate::rsp::stub::Target;

/// `qwavestub.hint`: the script says what the user is doing.
pub fn take_hint(target: &mut Target, text: &str) -> Reply {
    let hint = match text.split_once(':').unwrap_or((text, "")) {
        ("loaded", "") => Hint::Loaded,
        ("shown", rest) => {
            let (thread, census) = rest.split_once(',').required()?;
            let [count, filters, conditions] = numbers(census).required()?;
            let census = Census {
                count: count as usize,
                has_filter: filters > 0,
                has_condition: conditions > 0,
            };
            Hint::Shown(parse_thread(target, thread)?, census)
        }
        ("watch", "") => Hint::NewWatchpoint,
        _ => return Err(Failure::Malformed),
    };
    target.client.note_hint(hint);
    ok()
}

/// `qwavestub.disassemble`: one instruction. The script cannot run a monitor command while gdb
/// disassembles.
pub fn disassemble(target: &mut Target, address: &str) -> Reply {
    let command = GpuCommand::Disassemble { address: Some(number(address).required()?), count: 1 };
    let text = target.client.gpu_command(&mut target.debugger, &command);
    say(text.map_or("E01".into(), |text| hex(printable(&text).as_bytes())))
}

/// `qwavestub.breakpoints`: each as `NUMBER,IGNORE,CONDITION,ADDRESS...;`, with the text in hex.
pub fn take_breakpoints(target: &mut Target, list: &str) -> Reply {
    let parse = |item: &str| {
        let mut fields = item.split(',');
        Some(Described {
            number: number(fields.next()?)?,
            ignore_count: number(fields.next()?)?,
            condition: String::from_utf8(unhex(fields.next()?.as_bytes())?).ok()?,
            addresses: fields.map(number).collect::<Option<_>>()?,
        })
    };
    let breakpoints = list.split_terminator(';').map(parse).collect::<Option<_>>().required()?;
    target.client.conditions.describe(&mut target.debugger, breakpoints);
    ok()
}

/// `qwavestub.ignored`: `OK`, and `;NUMBER,COUNT` for the hits that each of those has ignored.
pub fn tell_ignored(target: &mut Target) -> Reply {
    let counts = target.client.conditions.take_ignored();
    let counts: String = counts.map(|(number, count)| format!(";{number:x},{count:x}")).collect();
    say(format!("OK{counts}"))
}
