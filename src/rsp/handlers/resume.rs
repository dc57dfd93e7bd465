//! The packets that set threads going.

use super::context::Context;
use super::stops;
use super::threads::parse_selector;
use crate::debugger::{Action, ResumeKind, Selector, StopEvent, StopReason};
use crate::gpu::Direction;
use crate::rsp::codec::reply::{Failure, Reply, Required, ok, refusal, say};
use crate::rsp::codec::signals;
use crate::rsp::codec::text::{number, numbers};
use crate::rsp::options::Disabled;
use crate::rsp::stub::Target;

pub fn supported_actions(disabled: &Disabled) -> Reply {
    say(if disabled.vcont_step { "vCont;c;C;t" } else { "vCont;c;C;t;s;S;r" })
}

pub fn resume(context: &mut Context, list: &str) -> Reply {
    let mut actions = Vec::new();
    for item in list.split(';') {
        let (action, threads) = item.split_once(':').unwrap_or((item, "-1"));
        let (kind, argument) = action.split_at_checked(1).required()?;
        actions.push(parse_action(kind, argument, parse_selector(&mut context.target, threads)?)?);
    }
    carry_out(context, &actions, Direction::Forward)
}

/// `c`, `C`, `s` and `S`, and `bc` and `bs`, which apply to the thread that `Hc` chose. With none
/// chosen, all run and the selected thread takes the step or signal.
pub fn resume_plainly(
    context: &mut Context,
    kind: &str,
    argument: &str,
    direction: Direction,
) -> Reply {
    if let Some(thread @ Selector::Thread(_)) = context.connection.threads_to_resume {
        return carry_out(context, &[parse_action(kind, argument, thread)?], direction);
    }
    let selected = Selector::Thread(context.target.selected()?);
    let actions = [parse_action(kind, argument, selected)?, parse_action("c", "", Selector::All)?];
    carry_out(context, &actions, direction)
}

fn carry_out(context: &mut Context, actions: &[Action], direction: Direction) -> Reply {
    let Target { client, debugger, .. } = &mut context.target;
    if let Some(stop) = client.resume_in_call(debugger, actions) {
        return stops::answer_at_once(context, &stop);
    } else if let Some(reason) = debugger.refusal_to_run() {
        return Err(refusal(reason));
    } else if direction == Direction::Backward && debugger.is_non_stop() {
        // gdb reads no reply here, and waits for a stop.
        debugger.notify(
            "the GPU runs backwards only in all-stop mode, and gdb may resume nothing after this; connect again, with `set non-stop off`",
        );
        let stop = StopEvent { thread: context.target.selected()?, reason: StopReason::Halted };
        return stops::answer_at_once(context, &stop).map(|_| None);
    } else if let Some(stop) = client.turn(debugger, actions, direction)? {
        return stops::answer_at_once(context, &stop);
    }
    context.connection.stops.are_wanted = true;

    let Target { client, debugger, .. } = &mut context.target;
    let non_stop = debugger.is_non_stop();
    if !non_stop && actions.iter().any(|action| matches!(action.goal, ResumeKind::Stop(_))) {
        return Err(refusal("threads can be stopped one by one only in non-stop mode"));
    }
    // In non-stop mode gdb may not have looked yet at an exit that it has been sent.
    if !non_stop && debugger.processes().is_empty() && !debugger.has_pending_stop() {
        return Err(refusal("no program is being debugged"));
    }
    client.resume(debugger, actions);
    if non_stop { ok() } else { Ok(None) }
}

fn parse_action(kind: &str, argument: &str, threads: Selector) -> Result<Action, Failure> {
    let signal = || number(argument).map(signals::to_send).required();
    let (goal, signal) = match (kind, argument) {
        ("c", "") => (ResumeKind::Continue, None),
        ("s", "") => (ResumeKind::Step, None),
        ("t", "") => (ResumeKind::Stop(None), None),
        ("C", _) => (ResumeKind::Continue, signal()?),
        ("S", _) => (ResumeKind::Step, signal()?),
        ("r", _) => (
            numbers(argument).map(|[start, end]| ResumeKind::RangeStep(start..end)).required()?,
            None,
        ),
        _ => return Err(Failure::Malformed),
    };
    Ok(Action { threads, goal, signal })
}
