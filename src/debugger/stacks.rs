//! The call stacks of all of a process's threads and kernels.

use super::gpu::KernelStack;
use crate::host::unwind::{Stack, Unwinder};
use crate::host::{Host, Pid, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// The leader first. The stack is `None` for a thread that did not stop.
    pub threads: Vec<(Pid, Option<Stack>)>,
    pub kernels: Vec<KernelStack>,
}

impl Stacks {
    /// Unwinds the `stopped` threads of a process, and lists the `asleep` ones with no stack.
    pub fn of_host(host: &mut dyn Host, pid: Pid, stopped: &[ThreadId], asleep: &[Pid]) -> Self {
        let any = stopped.first().copied().unwrap_or(ThreadId::leader(pid));
        let mut unwinder = Unwinder::new(host, any);
        let threads = stopped.iter().map(|id| (id.tid, Some(unwinder.unwind(host, *id))));
        let mut threads: Vec<_> = threads.chain(asleep.iter().map(|tid| (*tid, None))).collect();
        threads.sort_by_key(|(tid, _)| (*tid != pid, *tid));
        Self { threads, kernels: Vec::new() }
    }
}
