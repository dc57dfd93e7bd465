//! `Z0` and `Z1`, with the conditions and commands that gdb hands over as bytecode.

use super::target::Target;
use super::text::{number, numbers, unhex};
use super::{Reply, Required, Session, ok};
use crate::debugger::{Breakpoint, Expression};

impl Session {
    pub(super) fn change_breakpoint(&mut self, insert: bool, arguments: &str) -> Reply {
        let (place, options) = arguments.split_once(';').unwrap_or((arguments, ""));
        let [kind, address, _] = numbers(place).required()?;
        let (hardware, Target { client, debugger, .. }) = (kind == 1, &mut self.target);
        if insert {
            let breakpoint = parse_options(options).required()?;
            client.insert_breakpoint(debugger, address, hardware, breakpoint)?;
        } else {
            client.remove_breakpoint(debugger, address, hardware)?;
        }
        ok()
    }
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
