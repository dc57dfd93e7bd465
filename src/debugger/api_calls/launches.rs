//! Logs the host's stack at each launch.

use std::collections::HashMap;

use super::functions::Function;
use crate::bytes::little_endian;
use crate::debugger::gpu::{Inspector, Sizes};
use crate::gpu::GridArguments;
use crate::host::unwind::Unwinder;
use crate::host::{Host, ThreadId, arch};
use crate::isa::Dim3;

const MAX_KNOWN: usize = 1 << 14;
/// The most bytes of a stack that are read to recognize it.
const MAX_SPAN: u64 = 1 << 20;

/// The stacks that have been unwound, by their innermost callers' PCs and stack pointers. To
/// compare return addresses is far quicker than to unwind again.
#[derive(Default)]
pub struct KnownStacks {
    by_caller: HashMap<(u64, u64), Vec<Known>>,
    count: usize,
}

impl KnownStacks {
    /// The tag in the log of launches for the stack of a thread that is at a function's first
    /// instruction, and will return to `caller`.
    pub fn tag(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        caller: (u64, u64),
        inspector: &mut Inspector,
    ) -> Option<usize> {
        if self.count >= MAX_KNOWN {
            *self = Self::default();
        }
        let known = self.by_caller.entry(caller).or_default();
        if let Some(known) = known.iter().find(|it| it.is_there(host, thread)) {
            return Some(known.tag);
        }
        let mut stack = Unwinder::new(host, thread).unwind(host, thread);
        let tag = inspector.launch_log.tag(stack.sites.get(1..)?)?;
        known.push(Known { returns: stack.returns.split_off(1), tag });
        self.count += 1;
        Some(tag)
    }
}

struct Known {
    /// Each caller's PC and stack pointer.
    returns: Vec<(u64, u64)>,
    tag: usize,
}

impl Known {
    fn is_there(&self, host: &dyn Host, thread: ThreadId) -> bool {
        let (Some(first), Some(last)) = (self.returns.first(), self.returns.last()) else {
            return false;
        };
        let start = arch::return_slot(first.1);
        let mut bytes = vec![0; last.1.saturating_sub(start).min(MAX_SPAN) as usize];
        host.read_exact(thread.pid, start, &mut bytes).is_ok()
            && self.returns.iter().all(|&(pc, stack)| {
                let slot = bytes.get(arch::return_slot(stack).wrapping_sub(start) as usize..);
                slot.and_then(|it| it.get(..8)).map(little_endian) == Some(pc)
            })
    }
}

/// The thread is at the first instruction of a function that launches.
pub fn note(
    host: &mut dyn Host,
    thread: ThreadId,
    function: &Function,
    stacks: &mut KnownStacks,
    inspector: &mut Inspector,
) -> Option<()> {
    let caller =
        arch::return_place(host, thread).ok().filter(|it| !function.library.contains(&it.0))?;
    let tag = stacks.tag(host, thread, caller, inspector)?;
    inspector.launch_log.note(tag, sizes(host, thread, function.grid?));
    inspector.device.raw_mut().tag_next_launch(thread.tid, tag);
    Some(())
}

fn sizes(host: &mut dyn Host, thread: ThreadId, form: GridArguments) -> Option<Sizes> {
    let [first, a, b, c, d, e, f] =
        std::array::from_fn(|index| arch::argument(host, thread, index).unwrap_or(0));
    let numbers = match form {
        GridArguments::Structures => [a, a >> 32, b, c, c >> 32, d],
        GridArguments::Numbers => [a, b, c, d, e, f],
        GridArguments::Pointer => {
            let mut bytes = [[0; 4]; 6];
            host.read_exact(thread.pid, first, bytes.as_flattened_mut()).ok()?;
            bytes.map(|number| little_endian(&number))
        }
        GridArguments::Unknown => return None,
    };
    let [a, b, c, d, e, f] = numbers.map(|number| number as u32);
    Some((Dim3::new(a, b, c), Dim3::new(d, e, f)))
}
