//! gdb's call of a function in a wave, from its first write to the made-up stack.
//!
//! gdb writes the arguments and a return address, moves the PC and resumes. The server interprets
//! the function, and shows the thread stopped at the return address. gdb then puts the registers back.

use gimli::X86_64;

use super::waves::is_wave;
use crate::debugger::{
    Action, Debugger, InWave, RegisterInfo, ResumeKind, Selector, StopEvent, StopReason, Viewer,
};
use crate::host::ThreadId;
use crate::shadow::DummyFrame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Preparing,
    Returned,
    /// Only the stack is left, in which the rest of gdb's expression may have temporaries.
    Over,
}

#[derive(Debug)]
pub struct WaveCall {
    thread: ThreadId,
    viewer: Viewer,
    frame: DummyFrame,
    phase: Phase,
    /// Another wave's thread, which gdb believes that it has stepped off a breakpoint.
    stepped: Option<ThreadId>,
}

impl WaveCall {
    pub fn new(thread: ThreadId, viewer: Viewer) -> Self {
        Self { thread, viewer, frame: DummyFrame::default(), phase: Phase::Over, stepped: None }
    }

    pub fn is_in(&self, viewer: Option<Viewer>) -> bool {
        viewer == Some(self.viewer)
    }

    pub fn is_under_way(&self) -> bool {
        self.phase != Phase::Over
    }

    pub fn write_stack(&mut self, thread: ThreadId, address: u64, data: &[u8]) {
        // gdb copies a result to the stack before it puts the registers back.
        if self.phase != Phase::Returned {
            (self.thread, self.phase) = (thread, Phase::Preparing);
        }
        self.frame.write(address, data);
    }

    /// Returns how many leading bytes gdb has written itself.
    pub fn read_stack(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.frame.read(address, buffer)
    }

    /// What a register shows in place of its true value, if anything.
    pub fn shown(&self, thread: ThreadId, register: &RegisterInfo) -> Option<u64> {
        let InWave::Disguise(number) = register.in_wave else { return None };
        self.frame.registers.get(&number).copied().filter(|_| thread == self.thread)
    }

    /// Whether this register is to be shown as one more than it is.
    pub fn has_moved(&self, thread: ThreadId, register: &RegisterInfo) -> bool {
        self.stepped == Some(thread)
            && matches!(register.in_wave, InWave::Disguise(n) if n == X86_64::RA.0)
    }

    /// Says whether a write to a register is part of the call, and so is done.
    pub fn take_write(&mut self, thread: ThreadId, register: &RegisterInfo, value: u64) -> bool {
        let number = match register.in_wave {
            _ if thread != self.thread => return false,
            InWave::Disguise(number) => gimli::Register(number),
            InWave::Nothing => return true,
            _ => return false,
        };
        let is_frame =
            matches!(number, X86_64::RA | X86_64::RSP | X86_64::RBP | X86_64::RBX | X86_64::R15);
        match (self.phase, number) {
            (Phase::Returned, X86_64::RA) => self.end(),
            (Phase::Returned, _) => {}
            (Phase::Over, _) => return !is_frame,
            (_, X86_64::RSP) if !self.frame.has(value) => return false,
            (_, X86_64::RA | X86_64::RBP) if self.frame.return_address().is_none() => return false,
            (_, X86_64::RBX | X86_64::R15) => return false,
            _ => _ = self.frame.registers.insert(number.0, value),
        }
        true
    }

    /// The stop with which to answer a request to resume, if that is part of the call.
    pub fn answer(&mut self, debugger: &mut Debugger, actions: &[Action]) -> Option<StopEvent> {
        let function =
            *self.frame.registers.get(&X86_64::RA.0).filter(|_| self.phase == Phase::Preparing)?;
        let Some(action) = Action::for_thread(actions, self.thread) else {
            // gdb first takes the thread that has stopped last past its breakpoint.
            let [Action { threads: Selector::Thread(thread), goal: ResumeKind::Step, .. }] =
                *actions
            else {
                return None;
            };
            self.stepped = Some(thread).filter(|thread| is_wave(*thread));
            return self.stepped.map(|thread| StopEvent { thread, reason: StopReason::Stepped });
        };
        if matches!(action.goal, ResumeKind::Stop(_)) {
            return None;
        }
        self.stepped = None;
        let reason =
            match debugger.call_in_wave(self.thread.pid, self.viewer, function, &mut self.frame) {
                Ok(()) => {
                    self.phase = Phase::Returned;
                    StopReason::Breakpoint { hardware: false }
                }
                Err(error) => {
                    debugger.notify(format!("{error}. The wave is as it was"));
                    self.end();
                    StopReason::Halted
                }
            };
        Some(StopEvent { thread: self.thread, reason })
    }

    /// Whether a request to resume leaves the call's temporaries of use.
    pub fn outlasts(&self, actions: &[Action]) -> bool {
        Action::for_thread(actions, self.thread)
            .is_none_or(|it| matches!(it.goal, ResumeKind::Stop(_)))
    }

    fn end(&mut self) {
        self.frame.registers.clear();
        self.phase = Phase::Over;
    }
}
