//! The packets that set threads going.

use super::text::{number, numbers};
use super::{Failure, Reply, Required, Session, ok, refusal, say, signals};
use crate::debugger::{Action, ResumeKind, Selector};

impl Session {
    pub(super) fn resume_actions(&mut self) -> Reply {
        say(if self.disabled.vcont_step { "vCont;c;C;t" } else { "vCont;c;C;t;s;S;r" })
    }

    pub(super) fn resume(&mut self, list: &str) -> Reply {
        let mut actions = Vec::new();
        for item in list.split(';') {
            let (action, threads) = item.split_once(':').unwrap_or((item, "-1"));
            let (kind, argument) = action.split_at_checked(1).required()?;
            actions.push(parse_action(kind, argument, self.parse_selector(threads)?)?);
        }
        self.carry_out(&actions)
    }

    /// `c`, `C`, `s` and `S`, which apply to the thread that `Hc` chose. With none chosen, all run
    /// and the selected thread takes the step or signal.
    pub(super) fn resume_plainly(&mut self, kind: &str, argument: &str) -> Reply {
        if let Some(thread @ Selector::Thread(_)) = self.connection.resumed {
            return self.carry_out(&[parse_action(kind, argument, thread)?]);
        }
        let selected = Selector::Thread(self.selected()?);
        self.carry_out(&[
            parse_action(kind, argument, selected)?,
            parse_action("c", "", Selector::All)?,
        ])
    }

    fn carry_out(&mut self, actions: &[Action]) -> Reply {
        if let Some(reason) = self.debugger().refusal_to_run() {
            return Err(refusal(reason));
        }
        self.connection.takes_stops = true;

        let debugger = self.debugger();
        let non_stop = debugger.is_non_stop();
        if !non_stop && actions.iter().any(|action| matches!(action.goal, ResumeKind::Stop(_))) {
            return Err(refusal("threads can be stopped one by one only in non-stop mode"));
        }
        // In non-stop mode gdb may not have looked yet at an exit that it has been sent.
        if !non_stop && debugger.processes().is_empty() && !debugger.has_pending_stop() {
            return Err(refusal("no program is being debugged"));
        }
        self.target.client.resume(&mut self.target.debugger, actions);
        if non_stop { ok() } else { Ok(None) }
    }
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
