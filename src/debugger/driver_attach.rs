//! Ties a process's device to its driver, which is a library in that process.
//!
//! A breakpoint in the loader shows when the library arrives. After that the device may ask for
//! hooks: breakpoints in the host's code at which the runtime tells of the GPU code that it loads,
//! and at which the device looks for faults before the program can end.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::breakpoint_sites::Purpose;
use super::gpu::Gpu;
use super::messages::Messages;
use super::process::Process;
use super::process_table::ProcessTable;
use super::program_access::ProgramAccess;
use crate::gpu::{AttachKind, Backends};
use crate::host::{Host, Pid, ThreadId, libraries};

pub struct DriverAttachments {
    /// The children of forks whose devices have not yet been shown the inherited libraries.
    inherited: BTreeSet<Pid>,
    /// The host threads that wait at a hook: until the client has set its breakpoints in new code,
    /// or for good if the device has found a fault.
    held: BTreeSet<ThreadId>,
    break_on_launch: bool,
    messages: Messages,
}

impl DriverAttachments {
    pub fn new(messages: Messages) -> Self {
        Self { inherited: BTreeSet::new(), held: BTreeSet::new(), break_on_launch: false, messages }
    }

    /// Makes the GPUs that are open, and those opened later, stop at each kernel's launch.
    pub fn set_break_on_launch(&mut self, processes: &mut ProcessTable, enabled: bool) {
        self.break_on_launch = enabled;
        processes.gpus_mut().for_each(|gpu| gpu.break_on_launch(enabled));
    }

    /// Opens a process's device. A GPU that cannot be debugged costs a message, and host debugging
    /// goes on. A late attach runs the program, so that is left to the caller.
    pub fn open(
        &mut self,
        host: &mut dyn Host,
        backends: &mut Backends,
        process: &mut Process,
        kind: AttachKind,
    ) {
        let pid = process.pid();
        self.inherited.remove(&pid);
        let Some(backend) = process.backend().map(|id| backends.get(id)) else { return };
        let device = match backend.open(pid) {
            Ok(device) => device,
            Err(error) => return self.messages.push(format!("cannot debug the GPU: {error}")),
        };
        let mut gpu = Gpu::new(pid, backend.isa(), device, Rc::clone(process.description()));
        gpu.break_on_launch(self.break_on_launch);
        process.gpu = Some(gpu);
        match kind {
            AttachKind::Early => self.on_libraries_changed(host, process, kind),
            AttachKind::Inherited => _ = self.inherited.insert(pid),
            AttachKind::Late => {}
        }
    }

    /// Shows a process's libraries to its device, if that still waits for its driver.
    pub fn on_libraries_changed(
        &self,
        host: &mut dyn Host,
        process: &mut Process,
        kind: AttachKind,
    ) {
        let pid = process.pid();
        let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.awaits_library()) else { return };
        gpu.attach_driver(&mut ProgramAccess::new(host, pid), kind);
        self.messages.extend(gpu.take_messages());
        self.update_loader_breakpoint(host, process);
    }

    /// Shows the children of forks their libraries. Call this just before anything is resumed: by
    /// then the client has let go of the parent or the child, if it means to.
    pub fn attach_inherited(&mut self, host: &mut dyn Host, processes: &mut ProcessTable) {
        for pid in std::mem::take(&mut self.inherited) {
            if let Ok(process) = processes.get_mut(pid) {
                self.on_libraries_changed(host, process, AttachKind::Inherited);
            }
        }
    }

    /// Keeps a breakpoint in the loader for just as long as the device waits for a library.
    pub fn update_loader_breakpoint(&self, host: &mut dyn Host, process: &Process) {
        let pid = process.pid();
        let is_waiting = process.gpu.as_ref().is_some_and(Gpu::awaits_library);
        let mut sites = process.sites.borrow_mut();
        let result = match (sites.serving(Purpose::Loader).pop(), is_waiting) {
            (Some(address), false) => sites.remove(host, pid, address, Purpose::Loader),
            (None, true) => libraries::notification_address(host, pid)
                .map_or(Ok(()), |address| sites.add(host, pid, address, Purpose::Loader)),
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.messages.push(format!("cannot watch for the GPU's driver: {error}"));
        }
    }

    /// Inserts the hooks that a process's device asks for, and removes any others.
    pub fn update_hooks(&self, host: &mut dyn Host, process: &Process) {
        let (pid, Some(gpu)) = (process.pid(), &process.gpu) else { return };
        // The child of a `vfork` runs in this memory untraced, and would die of a trap.
        let omitted = gpu.exit_hook().filter(|_| process.is_in_vfork());
        let hooks: Vec<_> = gpu.hooks().iter().copied().filter(|at| Some(*at) != omitted).collect();
        let mut sites = process.sites.borrow_mut();
        for address in sites.serving(Purpose::Hook).into_iter().filter(|at| !hooks.contains(at)) {
            // The runtime may have been unloaded.
            let _ = sites.remove(host, pid, address, Purpose::Hook);
        }
        if let Err(error) = hooks.iter().try_for_each(|at| sites.add(host, pid, *at, Purpose::Hook))
        {
            self.messages.push(format!("cannot watch for the GPU's code: {error}"));
        }
    }

    /// Tells a device that a host thread is at one of its hooks. The device may hold the thread.
    pub fn on_hook(&mut self, process: &mut Process, id: ThreadId, address: u64) {
        let Some(gpu) = &mut process.gpu else { return };
        gpu.hit_hook(address);
        if gpu.holds_host() {
            self.held.insert(id);
        }
    }

    pub fn is_held(&self, id: ThreadId) -> bool {
        self.held.contains(&id)
    }

    /// Takes in what the devices have done. Returns the host threads that they no longer hold.
    pub fn poll(&mut self, host: &mut dyn Host, processes: &mut ProcessTable) -> Vec<ThreadId> {
        for process in processes.iter_mut() {
            let Some(gpu) = &mut process.gpu else { continue };
            let hooks = gpu.hooks().to_vec();
            gpu.poll();
            if gpu.hooks() != hooks {
                self.update_hooks(host, process);
            }
        }
        let is_held = |id: &ThreadId| {
            processes.thread(*id).is_some() && processes.gpu(id.pid).is_some_and(Gpu::holds_host)
        };
        let freed = self.held.iter().copied().filter(|id| !is_held(id)).collect();
        self.held.retain(is_held);
        freed
    }
}
