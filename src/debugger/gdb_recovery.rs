//! Brings back host threads that gdb has sent out of their way, if gdb goes before it has.
//!
//! gdb calls a function by making up a frame that returns into the stack. In non-stop mode it gets
//! a thread past a breakpoint by stepping a copy of the instruction. Only gdb knows the way back from
//! either, and it does not say what it is doing, so that is inferred from the registers that it writes.

use std::time::{Duration, Instant};

use super::{Breakpoint, Debugger, Result, Selector, StopReason};
use crate::bytes::little_endian;
use crate::host::arch::{self, MAX_INSTRUCTION_SIZE, Saved};
use crate::host::{Pid, ResumeMode, Signal, ThreadId, libraries};

/// A function that takes longer may be waiting for another thread, and is cut short.
const CALL_LIMIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// gdb's copies of instructions start less than this far beyond the program's entry point.
const COPIES: u64 = 32;

#[derive(Debug, Default)]
pub struct Recovery {
    /// Writes after which the client has neither read the registers again nor resumed the thread.
    /// It does the first after an assignment of the user's, and not between writes of its own.
    edit: Option<Edit>,
    /// The outermost first.
    open: Vec<InProgress>,
}

#[derive(Debug)]
struct Edit {
    before: Stop,
    writes: Vec<Write>,
}

#[derive(Clone, Copy, Debug)]
struct Write {
    number: usize,
    old: u64,
    new: u64,
}

/// All that a stopped thread needs to go on.
#[derive(Debug)]
struct Stop {
    registers: Saved,
    reason: Option<StopReason>,
    signal_info: Option<Vec<u8>>,
}

#[derive(Debug)]
enum InProgress {
    /// The function returns to `end`, which is in the stack just above its frame.
    InferiorCall { before: Stop, end: u64 },
    /// A copy that addresses memory by its own place borrows a register for that.
    DisplacedStep { origin: u64, copy: u64, borrowed: Option<Write> },
}

impl Debugger {
    fn recovery(&mut self, id: ThreadId) -> Option<&mut Recovery> {
        self.thread_mut(id).map(|thread| &mut thread.recovery)
    }

    /// Writes a host thread's register for the client.
    pub(super) fn edit_register(&mut self, id: ThreadId, number: usize, new: &[u8]) -> Result<()> {
        if self.recovery(id).is_some_and(|recovery| recovery.edit.is_none()) {
            let before = self.stop_before_edit(id)?;
            let edit = Edit { before, writes: Vec::new() };
            self.recovery(id).map(|recovery| recovery.edit.insert(edit));
        }
        let mut old = vec![0; new.len()];
        self.host.read_register(id, number, &mut old)?;
        self.host.write_register(id, number, new)?;
        if let Some(edit) = self.recovery(id).and_then(|recovery| recovery.edit.as_mut())
            && new.len() == size_of::<u64>()
        {
            edit.writes.push(Write { number, old: little_endian(&old), new: little_endian(new) });
        }
        Ok(())
    }

    /// An edit at the end of a call restores what was before that call.
    fn stop_before_edit(&mut self, id: ThreadId) -> Result<Stop> {
        let pc = self.host.pc(id)?;
        let has_ended = |last: &mut InProgress| matches!(last, InProgress::InferiorCall { end, .. } if *end == pc);
        if let Some(thread) = self.thread_mut(id)
            && let Some(InProgress::InferiorCall { before, .. }) =
                thread.recovery.open.pop_if(has_ended)
        {
            // The fault at its return is no signal of the program's.
            thread.stopped_by = before.reason.clone();
            return Ok(before);
        }
        let reason = self.thread(id).and_then(|thread| thread.stopped_by.clone());
        let has_signal = matches!(reason, Some(StopReason::Signal(_)));
        let signal_info = has_signal.then(|| self.host.signal_info(id).ok()).flatten();
        Ok(Stop { registers: Saved::take(self.host.as_mut(), id)?, reason, signal_info })
    }

    /// The client has finished with what it has written to a thread's registers, if anything.
    pub fn accept_edit(&mut self, id: ThreadId) {
        if self.recovery(id).is_some_and(|recovery| recovery.edit.is_some()) {
            self.update_recovery(id);
        }
    }

    /// Closes those that the client has seen to, and opens any that it has just prepared.
    pub(super) fn update_recovery(&mut self, id: ThreadId) -> Option<()> {
        let recovery = self.recovery(id).filter(|it| it.edit.is_some() || !it.open.is_empty())?;
        let edit = recovery.edit.take();
        let (pc, stack) = arch::place(self.host.as_mut(), id).ok()?;
        let copy = edit.as_ref().and_then(|edit| self.copy_prepared(id.pid, &edit.writes, pc));
        let end = self.host.read_u64(id.pid, stack).unwrap_or(0);
        let before = edit.map(|edit| edit.before);
        let call = before.filter(|it| stack < end && end < it.registers.stack_pointer());
        let thread = self.thread_mut(id)?;
        let is_over = |last: &mut InProgress| match *last {
            InProgress::InferiorCall { end, .. } => end < stack,
            InProgress::DisplacedStep { copy: at, .. } => {
                copy.is_some() || pc.wrapping_sub(at) > MAX_INSTRUCTION_SIZE as u64
            }
        };
        // A call may lead back to a state in which an earlier errand was still open.
        while call.is_none()
            && let Some(operation) = thread.recovery.open.pop_if(is_over)
        {
            if let InProgress::InferiorCall { before, .. } = operation {
                thread.stopped_by = before.reason;
            }
        }
        thread.recovery.open.extend(call.map(|before| InProgress::InferiorCall { before, end }));
        thread.recovery.open.extend(copy);
        Some(())
    }

    fn copy_prepared(&self, pid: Pid, writes: &[Write], pc: u64) -> Option<InProgress> {
        let number = arch::pc_number(self.host.as_ref());
        let index = writes.iter().rposition(|write| Some(write.number) == number)?;
        let entry = libraries::entry_point(self.host.as_ref(), pid).ok()?;
        let origin = writes[index].old;
        let is_end_of_origin = |write: &Write| {
            (1..=MAX_INSTRUCTION_SIZE as u64).contains(&write.new.wrapping_sub(origin))
                && Some(write.number) != number
        };
        let borrowed = writes[..index].last().copied().filter(is_end_of_origin);
        let is_copy = (1..COPIES).contains(&pc.wrapping_sub(entry));
        is_copy.then_some(InProgress::DisplacedStep { origin, copy: pc, borrowed })
    }

    /// For a process whose client has gone without a word. It may lose its breakpoints.
    pub(super) fn roll_back_threads(&mut self, pid: Pid) {
        let is_out = |recovery: &Recovery| recovery.edit.is_some() || !recovery.open.is_empty();
        let out = self.host_threads().filter(|(id, it)| id.pid == pid && is_out(&it.recovery));
        for id in out.map(|(id, _)| id).collect::<Vec<_>>() {
            self.clear_breakpoints(pid);
            if let Err(error) = self.roll_back(id) {
                self.messages.push(format!("cannot finish what gdb began in thread {id}: {error}"));
            }
        }
    }

    fn roll_back(&mut self, id: ThreadId) -> Result<()> {
        let Recovery { edit, open } = self.recovery(id).map(std::mem::take).unwrap_or_default();
        edit.map_or(Ok(()), |edit| self.return_to(id, edit.before))?;
        for operation in open.into_iter().rev() {
            match operation {
                InProgress::InferiorCall { before, end } => {
                    // Where the stack is executable, nothing else would stop the thread there.
                    self.insert_breakpoint(id.pid, end, false, Breakpoint::default())?;
                    self.finish_call(id, end);
                    self.remove_breakpoint(id.pid, end, false)?;
                    self.return_to(id, before)?;
                }
                InProgress::DisplacedStep { origin, copy, borrowed } => {
                    if let Some(Write { number, old, .. }) = borrowed {
                        self.host.write_register(id, number, &old.to_le_bytes())?;
                    }
                    let mut code = [0; MAX_INSTRUCTION_SIZE];
                    let code = self.code(id.pid, origin, &mut code).unwrap_or_default();
                    arch::leave_copy(self.host.as_mut(), id, code, origin, copy)?;
                }
            }
        }
        Ok(())
    }

    fn return_to(&mut self, id: ThreadId, stop: Stop) -> Result<()> {
        stop.registers.restore(self.host.as_mut(), id)?;
        stop.signal_info.map_or(Ok(()), |info| self.host.set_signal_info(id, &info))?;
        self.thread_mut(id).into_iter().for_each(|thread| thread.stopped_by = stop.reason.clone());
        Ok(())
    }

    /// Runs the one thread until its function has returned or crashed, so that it holds no lock.
    fn finish_call(&mut self, id: ThreadId, end: u64) {
        let deadline = Instant::now() + CALL_LIMIT;
        loop {
            let owed = self.signals_owed(id.pid).into_iter().filter(|(to, _)| *to == id);
            let (crashes, signals): (Vec<Signal>, _) =
                owed.map(|(_, signal)| signal).partition(|signal| signal.is_crash());
            self.drop_pending_stops(|it| {
                it.thread == id && !matches!(it.reason, StopReason::Forked { .. })
            });
            let is_under_way = self.host.pc(id).is_ok_and(|pc| pc != end);
            let Some(thread) = self.thread_mut(id) else { return };
            (thread.stopped_by, thread.signals) = (None, signals.into());
            if !is_under_way || !crashes.is_empty() || deadline <= Instant::now() {
                return;
            }
            let signal = thread.signals.pop_front();
            self.move_thread(id, ResumeMode::Run, signal);
            while self.thread(id).is_some_and(|it| it.running) && Instant::now() < deadline {
                match self.host.next_event(false) {
                    Some((id, event)) => self.handle_event(id, event),
                    None => std::thread::sleep(POLL_INTERVAL),
                }
            }
            self.pause(Selector::Thread(id));
        }
    }
}
