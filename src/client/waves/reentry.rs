//! Makes gdb see the call, when a step leaves a function and the kernel calls that function again.
//!
//! A kernel's frame is the outermost, and gdb gives all such frames one id. So it takes a step from
//! there for a call only if it ends in another function than the one in which the command began
//! (`process_event_stop_test`, in gdb 10 to 18). The wave is therefore shown for one stop in the
//! shadow's call stub, which is in `.plt`. For `next`, gdb then runs to the return address. For
//! `step`, it steps on through the stub, and that step takes the wave to the function's body.

use crate::debugger::WaveResume;
use crate::shadow::CodeMap;

#[derive(Debug, Default)]
pub struct Reentry {
    /// The entries of the called functions in which the present command has stepped the wave.
    stepped_in: Vec<u64>,
    /// Whether the wave's present step began in the kernel's own frame.
    is_from_kernel: bool,
    /// Where the wave is shown, while that is not where it is.
    stub: Option<u64>,
}

impl Reentry {
    pub fn stub(&self) -> Option<u64> {
        self.stub
    }

    pub fn note_continue(&mut self) {
        self.stub = None;
    }

    /// Notes a step from `pc`, and returns what it comes to if the wave is shown in the stub.
    pub fn begin_step(&mut self, code: &CodeMap, pc: u64) -> Option<WaveResume> {
        let was_in_stub = self.stub.take().is_some();
        let placed = code.find(pc)?;
        let function = placed.shadow.function_at(pc.wrapping_sub(placed.bias))?;
        let entry = function.range.start.wrapping_add(placed.bias);
        self.is_from_kernel = function.is_kernel;
        if !function.is_kernel && !self.stepped_in.contains(&entry) {
            self.stepped_in.push(entry);
        }
        if !was_in_stub {
            return None;
        }
        let body = placed.shadow.body(pc.wrapping_sub(placed.bias)).wrapping_add(placed.bias);
        Some(if body == pc { WaveResume::FinishStep(pc..pc) } else { WaveResume::Step(pc..body) })
    }

    /// Shows the wave in the stub if need be, now that a step by lines has ended at `pc`.
    pub fn end_step(&mut self, code: &CodeMap, pc: u64) {
        if self.is_from_kernel
            && self.stepped_in.contains(&pc)
            && let Some(placed) = code.find(pc)
        {
            self.stub = Some(placed.shadow.call_stub().wrapping_add(placed.bias));
        }
    }

    pub fn begin_command(&mut self) {
        if self.stub.is_none() {
            self.stepped_in.clear();
        }
    }
}
