//! Breakpoints in the host's code through which a GPU's runtime tells of the code that it loads, and
//! at which a device looks for faults before the program can end.

use super::Debugger;
use super::breakpoint_sites::Purpose;
use crate::host::{Pid, ThreadId};

impl Debugger {
    /// Takes in what the devices have done.
    pub(super) fn poll_gpus(&mut self) {
        let (mut changed, mut with_hits) = (Vec::new(), Vec::new());
        for (pid, process) in &mut self.processes {
            let Some(gpu) = &mut process.gpu else { continue };
            let hooks = gpu.hooks().to_vec();
            gpu.poll();
            if gpu.oldest_transfer_hit().is_some() {
                with_hits.push(*pid);
            }
            changed.extend((gpu.hooks() != hooks).then_some(*pid));
        }
        changed.into_iter().for_each(|pid| self.plant_hooks(pid));
        for pid in with_hits {
            super::transfer_hits::advance(self, pid);
        }
        for id in std::mem::take(&mut self.held) {
            let gpu = self.process(id.pid).ok().and_then(|process| process.gpu.as_ref());
            let is_held = gpu.is_some_and(|gpu| gpu.holds_host());
            match self.thread(id).map(|thread| thread.goal.is_some()) {
                Some(_) if is_held => drop(self.held.insert(id)),
                Some(true) => drop(self.idle.insert(id)),
                Some(false) | None => {}
            }
        }
    }

    pub(super) fn plant_hooks(&mut self, pid: Pid) {
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        let Some(gpu) = &process.gpu else { return };
        // The child of a `vfork` runs in this memory untraced, and would die of a trap.
        let lifted = gpu.exit_hook().filter(|_| process.vforks > 0);
        let hooks: Vec<_> = gpu.hooks().iter().copied().filter(|at| Some(*at) != lifted).collect();
        let mut sites = process.sites.borrow_mut();
        for address in sites.serving(Purpose::Hook).into_iter().filter(|at| !hooks.contains(at)) {
            // The runtime may have been unloaded.
            let _ = sites.remove(host, pid, address, Purpose::Hook);
        }
        let result = hooks.iter().try_for_each(|at| sites.add(host, pid, *at, Purpose::Hook));
        drop(sites);
        self.messages.extend(result.err().map(|e| format!("cannot watch for the GPU's code: {e}")));
    }

    /// A `vfork` has begun, or its child has given the memory back.
    pub(super) fn note_vfork(&mut self, pid: Pid, has_begun: bool) {
        let Ok(process) = self.process_mut(pid) else { return };
        process.vforks = process.vforks.saturating_add_signed(if has_begun { 1 } else { -1 });
        self.plant_hooks(pid);
    }

    /// The thread then waits until the client has set its breakpoints in new code, or for good if
    /// the device has found a fault.
    pub(super) fn at_hook(&mut self, id: ThreadId, address: u64) {
        if let Some(gpu) = self.processes.get_mut(&id.pid).and_then(|process| process.gpu.as_mut())
        {
            gpu.hit_hook(address);
            self.held.extend(gpu.holds_host().then_some(id));
        }
    }
}
