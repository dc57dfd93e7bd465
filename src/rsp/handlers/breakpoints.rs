//! `Z0` and `Z1`, with the conditions and commands that gdb hands over as bytecode.

use crate::debugger::{Breakpoint, Expression};
use crate::rsp::codec::reply::{Reply, Required, ok};
use crate::rsp::codec::text::{number, numbers, unhex};
use crate::rsp::stub::Target;

/// Whether the program will never run again, so that breakpoints and watchpoints are accepted and
/// ignored. gdb sets its own before it learns that a snapshot does not run, and before it resumes a
/// program and so hears of its end.
pub fn cannot_be_hit(target: &mut Target) -> bool {
    target.debugger.refusal_to_run().is_some()
        || target.selected().is_ok_and(|id| target.debugger.has_ended(id.pid))
}

pub fn change_breakpoint(target: &mut Target, insert: bool, arguments: &str) -> Reply {
    let (place, options) = arguments.split_once(';').unwrap_or((arguments, ""));
    let [kind, address, _] = numbers(place).required()?;
    let hardware = kind == 1;
    let Target { client, debugger, .. } = target;
    if insert {
        let breakpoint = parse_options(options).required()?;
        client.insert_breakpoint(debugger, address, hardware, breakpoint)?;
    } else {
        client.remove_breakpoint(debugger, address, hardware)?;
    }
    ok()
}

fn parse_options(options: &str) -> Option<Breakpoint> {
    let (conditions, commands) = options.split_once("cmds:").unwrap_or((options, ","));
    let (lasts, commands) = commands.split_once(',')?;
    Some(Breakpoint {
        conditions: expressions(conditions)?.into(),
        commands: expressions(commands)?.into(),
        outlasts_client: lasts == "1",
    })
}

fn expressions(list: &str) -> Option<Vec<Expression>> {
    let expression = |item: &str| {
        let (length, digits) = item.split_once(',')?;
        let code =
            unhex(digits.as_bytes()).filter(|code| number(length) == Some(code.len() as u64))?;
        Some(Expression(code.into()))
    };
    list.split(['X', ';']).filter(|item| !item.is_empty()).map(expression).collect()
}
