//! Finishes the inferior calls and displaced steps that gdb has begun, if gdb goes before it has.
//!
//! gdb calls a function by making up a frame that returns into the stack. In non-stop mode it gets
//! a thread past a breakpoint by stepping a copy of the instruction. Only gdb knows the way back from
//! either, and it does not say what it is doing, so that is inferred from the registers that it writes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::intent::LOG_TARGET;
use super::intent::calls::{DisplacedStep, Write, displaced_step, is_inferior_call};
use crate::bytes::little_endian;
use crate::debugger::{
    Action, Breakpoint, Controller, ProgramId, Removal, Result, Selector, StopReason, Thread,
    placement,
};
use crate::host::arch::{self, MAX_INSTRUCTION_SIZE, Saved};
use crate::host::{Pid, ResumeMode, Signal, ThreadId, libraries};

/// A function that takes longer may be waiting for another thread, and is cut short.
const MAX_CALL_TIME: Duration = Duration::from_secs(3);

/// What gdb has begun and not finished, for each host thread in which there is any such thing.
#[derive(Debug, Default)]
pub struct Recovery(BTreeMap<(ProgramId, ThreadId), Unfinished>);

#[derive(Debug, Default)]
struct Unfinished {
    edit: Option<Edit>,
    /// The outermost first.
    operations: Vec<InProgress>,
}

/// Writes to a thread's registers after which gdb has neither read them again nor resumed the
/// thread. gdb reads them after an assignment of the user's, and not between writes of its own.
#[derive(Debug)]
struct Edit {
    before: SavedStop,
    writes: Vec<Write>,
}

/// All that a stopped thread needs to go on.
#[derive(Debug)]
struct SavedStop {
    registers: Saved,
    reason: Option<StopReason>,
    signal_info: Option<Vec<u8>>,
}

#[derive(Debug)]
enum InProgress {
    /// The function returns to `end`, which is in the stack just above its frame.
    InferiorCall {
        before: SavedStop,
        end: u64,
    },
    DisplacedStep(DisplacedStep),
}

fn key(controller: &Controller, id: ThreadId) -> Option<(ProgramId, ThreadId)> {
    controller.processes().thread(id)?;
    Some((controller.processes().program(id.pid)?, id))
}

fn set_reported_stop(controller: &mut Controller, id: ThreadId, reason: Option<StopReason>) {
    if let Some(thread) = controller.processes_mut().thread_mut(id) {
        thread.set_reported_stop(reason);
    }
}

impl Recovery {
    /// Writes a host thread's register for gdb, and remembers the way back.
    pub fn write_register(
        &mut self,
        controller: &mut Controller,
        id: ThreadId,
        number: usize,
        new: &[u8],
    ) -> Result<()> {
        let Some(key) = key(controller, id) else {
            return Ok(controller.host().write_register(id, number, new)?);
        };
        let unfinished = self.0.entry(key).or_default();
        if unfinished.edit.is_none() {
            let before = unfinished.stop_before_edit(controller, id)?;
            unfinished.edit = Some(Edit { before, writes: Vec::new() });
        }
        let mut old = vec![0; new.len()];
        controller.host().read_register(id, number, &mut old)?;
        controller.host().write_register(id, number, new)?;
        if let Some(edit) = &mut unfinished.edit
            && new.len() == size_of::<u64>()
        {
            edit.writes.push(Write { number, old: little_endian(&old), new: little_endian(new) });
        }
        Ok(())
    }

    /// gdb has finished with what it has written to a thread's registers, if anything.
    pub fn accept_edit(&mut self, controller: &mut Controller, id: ThreadId) {
        let unfinished = key(controller, id).and_then(|key| self.0.get(&key));
        if unfinished.is_some_and(|unfinished| unfinished.edit.is_some()) {
            self.update(controller, id);
        }
    }

    /// gdb is about to resume threads, of which `in_flight` cannot be one.
    pub fn note_resume(
        &mut self,
        controller: &mut Controller,
        actions: &[Action],
        in_flight: Option<ThreadId>,
    ) {
        for id in
            Vec::from_iter(self.0.keys().map(|(_, id)| *id).filter(|id| Some(*id) != in_flight))
        {
            if let Some((action, thread)) =
                Action::for_thread(actions, id).zip(controller.processes().thread(id))
                && !thread.is_resumed()
                && thread.accepts(&action.goal)
            {
                self.update(controller, id);
            }
        }
    }

    /// Updates the record of the inferior calls and displaced steps that gdb has begun in a stopped
    /// thread and not finished.
    fn update(&mut self, controller: &mut Controller, id: ThreadId) {
        let Some(key) = key(controller, id) else { return };
        let Some(unfinished) = self.0.get_mut(&key) else { return };
        unfinished.update(controller, id);
        if unfinished.operations.is_empty() {
            self.0.remove(&key);
        }
    }

    /// Puts the threads of a process back where they were before gdb's unfinished work. If there is
    /// any, the process loses its breakpoints, and this may block for seconds.
    pub fn roll_back(&mut self, controller: &mut Controller, pid: Pid) {
        for id in Vec::from_iter(controller.processes().threads_of(pid).map(|(id, _)| id)) {
            let Some(unfinished) = key(controller, id).and_then(|key| self.0.remove(&key)) else {
                continue;
            };
            placement::clear_breakpoints(controller, pid);
            if let Err(error) = unfinished.roll_back(controller, id) {
                let message = format!("cannot finish what gdb began in thread {id}: {error}");
                controller.messages().push(message);
            }
        }
    }
}

impl Unfinished {
    /// The state to return to if the edit that begins now is never finished. An edit at the end of
    /// an inferior call restores what was before that call.
    fn stop_before_edit(&mut self, controller: &mut Controller, id: ThreadId) -> Result<SavedStop> {
        let pc = controller.host().pc(id)?;
        let has_returned = |last: &mut InProgress| matches!(last, InProgress::InferiorCall { end, .. } if *end == pc);
        if let Some(InProgress::InferiorCall { before, .. }) = self.operations.pop_if(has_returned)
        {
            // The fault at the function's return is no signal of the program's.
            set_reported_stop(controller, id, before.reason.clone());
            return Ok(before);
        }
        let reason = controller.processes().thread(id).and_then(Thread::reported_stop).cloned();
        let host = controller.host();
        let has_signal = matches!(reason, Some(StopReason::Signal(_)));
        let signal_info = if has_signal { host.signal_info(id).ok() } else { None };
        Ok(SavedStop { registers: Saved::take(host, id)?, reason, signal_info })
    }

    fn update(&mut self, controller: &mut Controller, id: ThreadId) {
        let edit = self.edit.take();
        let host = controller.host();
        let Ok((pc, stack)) = arch::place(host, id) else { return };
        let step = edit.as_ref().and_then(|edit| {
            let entry = libraries::entry_point(host, id.pid).ok()?;
            displaced_step(&edit.writes, arch::pc_number(host)?, pc, entry)
        });
        let end = host.read_u64(id.pid, stack).unwrap_or(0);
        match edit.map(|edit| edit.before) {
            // A call may lead back to a state in which an earlier operation was still in progress.
            Some(before) if is_inferior_call(before.registers.stack_pointer(), stack, end) => {
                log::debug!(target: LOG_TARGET, "{id}: gdb calls a function, which returns to {end:#x}");
                self.operations.push(InProgress::InferiorCall { before, end });
            }
            _ => {
                let is_over = |last: &mut InProgress| match *last {
                    InProgress::InferiorCall { end, .. } => end < stack,
                    InProgress::DisplacedStep(DisplacedStep { copy, .. }) => {
                        step.is_some() || pc.wrapping_sub(copy) > MAX_INSTRUCTION_SIZE as u64
                    }
                };
                while let Some(operation) = self.operations.pop_if(is_over) {
                    if let InProgress::InferiorCall { before, .. } = operation {
                        set_reported_stop(controller, id, before.reason);
                    }
                }
            }
        }
        if let Some(step) = step {
            log::debug!(target: LOG_TARGET, "{id}: gdb steps a copy of the instruction at {:#x}", step.origin);
            self.operations.push(InProgress::DisplacedStep(step));
        }
    }

    fn roll_back(self, controller: &mut Controller, id: ThreadId) -> Result<()> {
        if let Some(edit) = self.edit {
            edit.before.restore(controller, id)?;
        }
        for operation in self.operations.into_iter().rev() {
            match operation {
                InProgress::InferiorCall { before, end } => {
                    // Where the stack is executable, nothing else would stop the thread there.
                    placement::insert_breakpoint(
                        controller,
                        id.pid,
                        end,
                        false,
                        Breakpoint::default(),
                    )?;
                    finish_call(controller, id, end);
                    placement::remove_breakpoint(controller, id.pid, end, false, Removal::Final)?;
                    before.restore(controller, id)?;
                }
                InProgress::DisplacedStep(DisplacedStep { origin, copy, borrowed }) => {
                    let (process, host) = controller.process_and_host(id.pid)?;
                    if let Some(Write { number, old, .. }) = borrowed {
                        host.write_register(id, number, &old.to_le_bytes())?;
                    }
                    let mut code = [0; MAX_INSTRUCTION_SIZE];
                    let code = process.sites().read_code(host, id.pid, origin, &mut code);
                    arch::leave_copy(host, id, code.unwrap_or_default(), origin, copy)?;
                }
            }
        }
        Ok(())
    }
}

impl SavedStop {
    fn restore(self, controller: &mut Controller, id: ThreadId) -> Result<()> {
        self.registers.restore(controller.host(), id)?;
        if let Some(info) = &self.signal_info {
            controller.host().set_signal_info(id, info)?;
        }
        set_reported_stop(controller, id, self.reason);
        Ok(())
    }
}

/// Runs one thread until its function has returned to `end` or crashed, so that it holds no lock.
fn finish_call(controller: &mut Controller, id: ThreadId, end: u64) {
    let deadline = Instant::now() + MAX_CALL_TIME;
    loop {
        let owed = controller.signals_owed(id.pid).into_iter().filter(|(to, _)| *to == id);
        let (crashes, signals): (Vec<Signal>, _) =
            owed.map(|(_, signal)| signal).partition(|signal| signal.is_crash());
        controller.remove_pending_stops(|stop| {
            stop.thread == id && !matches!(stop.reason, StopReason::Forked { .. })
        });
        let is_under_way = controller.host().pc(id).is_ok_and(|pc| pc != end);
        let Some(thread) = controller.processes_mut().thread_mut(id) else { return };
        thread.set_reported_stop(None);
        thread.replace_signals(signals);
        if !is_under_way || !crashes.is_empty() || deadline <= Instant::now() {
            return;
        }
        let signal = thread.take_signal();
        controller.start_thread(id, ResumeMode::Run, signal);
        while controller.processes().thread(id).is_some_and(Thread::is_running)
            && Instant::now() < deadline
        {
            controller.wait_for_events(deadline);
        }
        controller.pause(Selector::Thread(id));
    }
}

#[cfg(test)]
mod tests {
    use crate::client::Client;
    use crate::debugger::{Action, Breakpoint, Debugger, Selector};
    use crate::gpu::{Backends, Kind};
    use crate::host::fake::{Fake, NOP, Op, PID};
    use crate::host::{Host, Launch, ThreadId, arch};

    #[test]
    fn the_inferior_call_of_a_lost_client_is_finished_and_undone() {
        let (function, stack, end) = (50u64, 0x2000u64, 0x2100u64);
        let mut fake = Fake::new(&[(51, Op::Increment(0x1000)), (52, Op::Jump(end))]);
        let mut debugger = Debugger::new(Box::new(fake.clone()), Backends::idle(Kind::None.into()));
        debugger.launch(Launch::default()).unwrap();
        let (mut client, main) = (Client::new(false), ThreadId::leader(PID));
        let [pc, sp] = [arch::PC_NAME, arch::STACK_POINTER_NAME].map(|name| {
            let mut registers = fake.features().iter().flat_map(|feature| &feature.registers);
            registers.position(|register| register.name == name).unwrap()
        });
        fake.write_register(main, sp, &0x3000u64.to_le_bytes()).unwrap();

        client.write_memory(&mut debugger, stack, &end.to_le_bytes()).unwrap();
        client.write_register(&mut debugger, main, sp, &stack.to_le_bytes()).unwrap();
        client.write_register(&mut debugger, main, pc, &function.to_le_bytes()).unwrap();
        client.insert_breakpoint(&mut debugger, 51, false, Breakpoint::default()).unwrap();
        client.resume(&mut debugger, &[Action::continuing(Selector::All, None)]);
        assert!((0..100).any(|_| debugger.advance(true).is_some()));
        assert_eq!(fake.pc(main), Ok(51));

        client.disconnect(&mut debugger);
        assert_eq!(arch::place(&mut fake, main), Ok((0, 0x3000)));
        assert_eq!([0x1000, 51, end].map(|at| fake.byte(PID, at)), [NOP + 1, NOP, NOP]);
    }
}
