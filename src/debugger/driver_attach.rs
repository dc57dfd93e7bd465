//! Lets a GPU's driver be reached inside the program: when its library loads, at attach and at
//! detach.

use std::time::{Duration, Instant};

use super::breakpoint_sites::Purpose;
use super::process::{Process, Thread};
use super::{Debugger, Selector, StopReason};
use crate::gpu::{self, AttachKind, Program};
use crate::host::elf::Elf;
use crate::host::{Event, Pid, ResumeMode, ThreadId, arch, libraries};

/// A function that takes longer is waiting for a lock that its own thread holds.
const CALL_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(500);

impl Debugger {
    /// Shows a process's libraries to its device, and keeps a trap in the loader for as long as
    /// the device waits for one.
    pub(super) fn on_libraries_changed(&mut self, pid: Pid, attach_kind: AttachKind) {
        let is_waiting = |this: &Self| {
            this.process(pid).is_ok_and(|p| p.gpu.as_ref().is_some_and(|gpu| gpu.awaits_library()))
        };
        if !is_waiting(self) {
            return;
        }
        self.with_program(pid, |gpu, program| gpu.meet(program, attach_kind));
        let is_waiting = is_waiting(self);
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        let mut sites = process.sites.borrow_mut();
        let result = match (sites.serving(Purpose::Loader).pop(), is_waiting) {
            (Some(address), false) => sites.remove(host, pid, address, Purpose::Loader),
            (None, true) => libraries::notification_address(host, pid)
                .map_or(Ok(()), |address| sites.add(host, pid, address, Purpose::Loader)),
            _ => Ok(()),
        };
        drop(sites);
        self.messages
            .extend(result.err().map(|e| format!("cannot watch for the GPU's driver: {e}")));
    }

    /// By the time that anything runs, the client has let go of the parent or the child of a fork
    /// if it means to.
    pub(super) fn meet_inherited_drivers(&mut self) {
        let children = self.processes.iter_mut().filter(|(_, process)| process.has_inherited);
        let take = |(pid, process): (&Pid, &mut Process)| {
            process.has_inherited = false;
            *pid
        };
        for pid in children.map(take).collect::<Vec<_>>() {
            self.on_libraries_changed(pid, AttachKind::Inherited);
        }
    }

    /// All threads are stopped, and are again afterwards if the process still exists.
    pub(super) fn leave_driver(&mut self, pid: Pid) {
        self.with_program(pid, |gpu, program| gpu.release(program));
    }

    fn with_program(
        &mut self,
        pid: Pid,
        work: impl FnOnce(&mut super::gpu::Gpu, &mut dyn Program),
    ) {
        let Some(mut gpu) = self.processes.get_mut(&pid).and_then(|p| p.gpu.take()) else { return };
        work(&mut gpu, &mut InferiorAccess { debugger: self, pid });
        self.messages.extend(gpu.take_messages());
        // After an `exec` meanwhile, the process has a new one.
        if let Some(process) = self.processes.get_mut(&pid) {
            process.gpu.get_or_insert(gpu);
        }
    }
}

struct InferiorAccess<'a> {
    debugger: &'a mut Debugger,
    pid: Pid,
}

fn failed(error: impl ToString) -> gpu::Error {
    gpu::Error::Request(error.to_string())
}

impl InferiorAccess<'_> {
    /// Runs every thread until `is_done`, or until `caller` stops at its address. What else the
    /// threads meet is dealt with as usual.
    fn run(
        &mut self,
        limit: Duration,
        caller: Option<(ThreadId, u64)>,
        is_done: &mut dyn FnMut() -> bool,
    ) -> bool {
        let (debugger, pid) = (&mut *self.debugger, self.pid);
        let deadline = Instant::now() + limit;
        let mut done = is_done();
        while !done && Instant::now() < deadline && debugger.processes.contains_key(&pid) {
            let idle = debugger
                .host_threads()
                .filter(|(id, t)| id.pid == pid && !t.running && !t.has_pending_stop);
            for id in idle.map(|(id, _)| id).collect::<Vec<_>>() {
                debugger.move_thread(id, ResumeMode::Run, None);
            }
            std::thread::sleep(POLL_INTERVAL);
            while let Some((id, event)) = debugger.host.next_event(false) {
                let has_returned =
                    event == Event::Trap && caller == debugger.host.pc(id).ok().map(|pc| (id, pc));
                debugger.handle_event(id, if has_returned { Event::Paused } else { event });
                done |= has_returned;
            }
            done = done || is_done();
        }
        debugger.pause(Selector::Process(pid));
        done
    }
}

/// One that is in the middle of a system call would lose its result.
fn can_call(thread: &Thread) -> bool {
    let in_kernel = |reason: &StopReason| {
        matches!(
            reason,
            StopReason::Forked { .. }
                | StopReason::VforkDone
                | StopReason::Syscall { .. }
                | StopReason::Exec(_)
        )
    };
    !thread.has_pending_stop && !thread.stopped_by.as_ref().is_some_and(in_kernel)
}

impl Program for InferiorAccess<'_> {
    fn library(&mut self, name: &str) -> Option<(Elf, u64)> {
        let host = self.debugger.host.as_ref();
        let is_named = |library: &libraries::Library| {
            library
                .name
                .file_name()
                .is_some_and(|file| file.as_encoded_bytes().starts_with(name.as_bytes()))
        };
        let library = libraries::read(host, self.pid).ok()?.libraries.into_iter().find(is_named)?;
        Some((Elf::open(&host.root(self.pid), &library.name)?, library.bias))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> gpu::Result<()> {
        self.debugger.host.read_exact(self.pid, address, buffer).map_err(failed)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> gpu::Result<()> {
        self.debugger.host.write(self.pid, address, data).map_err(failed)
    }

    fn call(&mut self, function: u64) -> gpu::Result<()> {
        let debugger = &mut *self.debugger;
        let pid = self.pid;
        let mut threads = debugger.host_threads().filter(|(id, t)| id.pid == pid && can_call(t));
        let id = threads.next().map(|(id, _)| id).ok_or_else(|| failed("no thread is free"))?;
        drop(threads);
        // No thread comes back to the program's first instruction.
        let end = libraries::entry_point(debugger.host.as_ref(), pid).map_err(failed)?;
        let mut code = arch::TRAP;
        debugger.host.read_exact(pid, end, &mut code).map_err(failed)?;
        let saved = arch::begin_call(debugger.host.as_mut(), id, function, end).map_err(failed)?;
        let result = self.write(end, &arch::TRAP).and_then(|()| {
            let has_returned = self.run(CALL_LIMIT, Some((id, end)), &mut || false);
            let reason = "a call into the driver did not return; its thread may hold a lock";
            has_returned.then_some(()).ok_or_else(|| failed(reason))
        });
        let restored = saved.restore(self.debugger.host.as_mut(), id).map_err(failed);
        result.and(self.write(end, &code)).and(restored)
    }

    fn run_until(&mut self, limit: Duration, is_done: &mut dyn FnMut() -> bool) -> bool {
        self.run(limit, None, is_done)
    }
}
