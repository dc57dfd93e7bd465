//! A breakpoint, wherever its code is, and what happens when it is hit.

use std::rc::Rc;

use super::agent::{Context, Expression};

/// All that the client has set at one address.
#[derive(Clone, Debug, Default)]
pub struct Breakpoint {
    /// With none, every hit counts; otherwise one must hold.
    pub conditions: Rc<[Expression]>,
    /// With any, a hit runs them in place of stopping.
    pub commands: Rc<[Expression]>,
    /// The commands are to go on running when the client has gone.
    pub outlasts_client: bool,
}

impl Breakpoint {
    /// Whether the thread or lane must stop. A condition that cannot be evaluated counts as true,
    /// so that the client tries it too and tells the user what is wrong. But one on
    /// `threadIdx`, in a function that both sides have, does not hold for a host thread.
    pub(super) fn hit(&self, context: &mut dyn Context) -> bool {
        let mut output = Vec::new();
        let holds = |condition: &Expression| match condition.evaluate(context, &mut output) {
            Some(value) => value != 0,
            None => !context.was_misaddressed(),
        };
        if !self.conditions.is_empty() && !self.conditions.iter().any(holds) {
            return false;
        }
        let failed = self.commands.iter().any(|c| c.evaluate(context, &mut output).is_none());
        // Standard output may carry the protocol.
        crate::logging::tell(&output);
        self.commands.is_empty() || failed
    }
}
