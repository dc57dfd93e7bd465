//! Has a thread of the program make atomic operations on memory that the program has registered.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::arena::Arena;
use crate::gpu::sim::wire::Mailbox;
use crate::host::{Pid, procfs};

/// How long the thread may take before the server looks whether it runs at all.
const PATIENCE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub enum Operation {
    Add(u64),
    /// Stores the second value if the first is there.
    Exchange(u64, u64),
}

pub struct AtomicsThread {
    /// The address of the [`Mailbox`].
    mailbox: u64,
    was_stopped: bool,
}

impl AtomicsThread {
    pub fn new(mailbox: u64) -> Self {
        Self { mailbox, was_stopped: false }
    }

    /// Returns the value that was there. With `None` nothing has been done, since the thread is
    /// stopped. So is the rest of the program then, as a rule.
    pub fn operate(
        &mut self,
        arena: &Arena,
        address: u64,
        size: usize,
        operation: Operation,
    ) -> Option<u64> {
        let mailbox = arena.mailbox(self.mailbox);
        let is_stopped = || {
            let state =
                procfs::status_field(Pid::from_raw(mailbox.thread.load(SeqCst) as i32), "State");
            state.is_none_or(|state| state.starts_with(['t', 'T', 'Z', 'X']))
        };
        self.was_stopped = self.was_stopped && is_stopped();
        if self.was_stopped || mailbox.state.load(SeqCst) != Mailbox::IDLE {
            return None;
        }
        let (is_sum, old, operand) = match operation {
            Operation::Add(operand) => (1, 0, operand),
            Operation::Exchange(old, new) => (0, old, new),
        };
        mailbox.address.store(address, SeqCst);
        mailbox.size.store(size as u64, SeqCst);
        mailbox.is_sum.store(is_sum, SeqCst);
        mailbox.old.store(old, SeqCst);
        mailbox.operand.store(operand, SeqCst);
        mailbox.state.store(Mailbox::ASKED, SeqCst);
        Arena::wake(&mailbox.state);
        loop {
            let state = mailbox.state.load(SeqCst);
            if state == Mailbox::IDLE {
                return Some(mailbox.old.load(SeqCst));
            }
            if Arena::wait(&mailbox.state, state, PATIENCE) || !is_stopped() {
                continue;
            }
            self.was_stopped = true;
            // A thread that has been stopped in the middle finishes when it goes on.
            return match mailbox.state.compare_exchange(
                Mailbox::ASKED,
                Mailbox::IDLE,
                SeqCst,
                SeqCst,
            ) {
                Ok(_) => None,
                Err(_) => Some(mailbox.old.load(SeqCst)),
            };
        }
    }
}
