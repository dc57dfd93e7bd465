//! A look at all of a process's stacks, which leaves it as it was.

use super::gpu::KernelStack;
use super::{Debugger, Selector};
use crate::host::unwind::{Stack, Unwinder};
use crate::host::{Pid, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// `None` for a thread that did not stop.
    pub threads: Vec<(Pid, Option<Stack>)>,
    pub kernels: Vec<KernelStack>,
}

impl Debugger {
    pub fn stacks(&mut self, pid: Pid) -> Stacks {
        let is_supervised = self.supervised.contains_key(&pid);
        let asleep = if is_supervised { self.hold(pid) } else { Vec::new() };
        self.pause(Selector::Process(pid));
        let (stopped, was_halted): (Vec<_>, _) = match self.supervised.get(&pid) {
            Some(supervised) => (
                supervised.stopped.iter().flatten().map(|(id, _)| *id).collect(),
                supervised.halt.is_some(),
            ),
            None => {
                (self.host_threads().map(|(id, _)| id).filter(|id| id.pid == pid).collect(), false)
            }
        };
        let any = stopped.first().copied().unwrap_or(ThreadId::leader(pid));
        let mut unwinder = Unwinder::new(self.host.as_mut(), any);
        let threads = stopped.iter().map(|id| (id.tid, Some(unwinder.unwind(*id))));
        let mut threads: Vec<_> = threads.chain(asleep.iter().map(|tid| (*tid, None))).collect();
        threads.sort_by_key(|(tid, _)| (*tid != pid, *tid));

        // Opening the GPU of a process that has crashed is left to the client that it waits for.
        let borrows = is_supervised
            && !was_halted
            && asleep.is_empty()
            && self.processes.is_empty()
            && self.backends.may_serve(pid);
        let is_borrowed = borrows && self.begin_debugging(pid).is_ok();
        let gpu = self.processes.get_mut(&pid).and_then(|process| process.gpu.as_mut());
        let kernels = gpu.map(|gpu| gpu.stacks()).unwrap_or_default();
        if is_borrowed {
            self.release_processes();
        }
        self.end_hold(pid);
        Stacks { threads, kernels }
    }
}
