//! Runs a stopped program for the sake of its GPU's driver: at a late attach, and at a detach.
//!
//! Both block for as long as the driver takes, which may be seconds.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::controller::Controller;
use super::events::{Selector, StopReason};
use super::gpu::Gpu;
use super::program_access::{ProgramAccess, failed};
use super::thread::Thread;
use crate::gpu::{self, AttachKind, Program};
use crate::host::elf::Elf;
use crate::host::{Event, Pid, ResumeMode, ThreadId, arch, libraries};

/// A function that takes longer is waiting for a lock that its own thread holds.
const MAX_CALL_TIME: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Opens the GPU of a process that may have been using it. All threads are stopped before and
/// after, and `crashed` is not run in between.
pub fn open_late(controller: &mut Controller, pid: Pid, crashed: Option<ThreadId>) {
    controller.open_gpu(pid, AttachKind::Late);
    if controller.processes().gpu(pid).is_some_and(Gpu::awaits_library) {
        with_program(controller, pid, crashed, |gpu, program| {
            gpu.attach_driver(program, AttachKind::Late)
        });
        controller.update_loader_breakpoint(pid);
    }
    controller.poll_gpus();
}

/// Tells the driver that the debugger is leaving. All threads are stopped before, and again
/// afterwards if the process still exists.
pub fn detach(controller: &mut Controller, pid: Pid) {
    with_program(controller, pid, None, |gpu, program| gpu.detach_driver(program));
}

/// Runs all of a stopped process's threads, until something holds or a limit of time is over.
pub fn run_until(controller: &mut Controller, pid: Pid, is_done: impl Fn(&Controller) -> bool) {
    InferiorAccess { controller, pid, crashed: None }
        .run(MAX_CALL_TIME, None, &mut |it| is_done(it));
}

/// The GPU is out of its process meanwhile, so no event of a host thread reaches it.
fn with_program(
    controller: &mut Controller,
    pid: Pid,
    crashed: Option<ThreadId>,
    work: impl FnOnce(&mut Gpu, &mut dyn Program),
) {
    let Ok(process) = controller.processes_mut().get_mut(pid) else { return };
    let Some(mut gpu) = process.gpu.take() else { return };
    work(&mut gpu, &mut InferiorAccess { controller, pid, crashed });
    controller.messages().extend(gpu.take_messages());
    // After an `exec` meanwhile, the process has a new GPU.
    if let Ok(process) = controller.processes_mut().get_mut(pid) {
        process.gpu.get_or_insert(gpu);
    }
}

/// Gives a driver a process's memory, and its threads to run.
struct InferiorAccess<'a> {
    controller: &'a mut Controller,
    pid: Pid,
    crashed: Option<ThreadId>,
}

impl InferiorAccess<'_> {
    fn memory(&mut self) -> ProgramAccess<'_> {
        ProgramAccess::new(self.controller.host(), self.pid)
    }

    /// The stopped threads that may be run.
    fn free_threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.controller.processes().threads_of(self.pid).filter(|(id, thread)| {
            !thread.is_running()
                && !self.controller.pending_stops().has_stop_of(*id)
                && Some(*id) != self.crashed
        })
    }

    /// Runs every thread until `is_done`, or until `caller` stops at its address. What else the
    /// threads meet is dealt with as usual. Says whether the end came within `limit`.
    fn run(
        &mut self,
        limit: Duration,
        caller: Option<(ThreadId, u64)>,
        is_done: &mut dyn FnMut(&Controller) -> bool,
    ) -> bool {
        let deadline = Instant::now() + limit;
        let mut done = is_done(self.controller);
        while !done && Instant::now() < deadline && self.controller.processes().contains(self.pid) {
            for id in Vec::from_iter(self.free_threads().map(|(id, _)| id)) {
                self.controller.start_thread(id, ResumeMode::Run, None);
            }
            std::thread::sleep(POLL_INTERVAL);
            while let Some((id, event)) = self.controller.host().next_event(false) {
                let has_returned = event == Event::Trap
                    && caller == self.controller.host().pc(id).ok().map(|pc| (id, pc));
                self.controller.handle_event(id, if has_returned { Event::Paused } else { event });
                done |= has_returned;
            }
            done = done || is_done(self.controller);
        }
        self.controller.pause(Selector::Process(self.pid));
        done
    }
}

/// A thread in the middle of a system call would lose its result to an inferior call.
fn is_in_kernel(thread: &Thread) -> bool {
    matches!(
        thread.reported_stop(),
        Some(
            StopReason::Forked { .. }
                | StopReason::VforkDone
                | StopReason::Syscall { .. }
                | StopReason::Exec(_)
        )
    )
}

impl Program for InferiorAccess<'_> {
    fn files(&mut self) -> Vec<(PathBuf, u64)> {
        self.memory().files()
    }

    fn open(&mut self, file: &Path) -> Option<Elf> {
        self.memory().open(file)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> gpu::Result<()> {
        self.memory().read(address, buffer)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> gpu::Result<()> {
        self.memory().write(address, data)
    }

    fn call(&mut self, function: u64) -> gpu::Result<()> {
        let caller = self.free_threads().find(|(_, thread)| !is_in_kernel(thread));
        let id = caller.map(|(id, _)| id).ok_or_else(|| failed("no thread is free"))?;
        // No thread comes back to the program's first instruction.
        let end = libraries::entry_point(self.controller.host(), self.pid).map_err(failed)?;
        let mut code = arch::TRAP;
        self.read(end, &mut code)?;
        let saved = arch::begin_call(self.controller.host(), id, function, end).map_err(failed)?;
        let mut result = self.write(end, &arch::TRAP);
        if result.is_ok() && !self.run(MAX_CALL_TIME, Some((id, end)), &mut |_| false) {
            result =
                Err(failed("a call into the driver did not return; its thread may hold a lock"));
        }
        let restored = saved.restore(self.controller.host(), id).map_err(failed);
        result.and(self.write(end, &code)).and(restored)
    }

    fn run_until(&mut self, limit: Duration, is_done: &mut dyn FnMut() -> bool) -> bool {
        self.run(limit, None, &mut |_| is_done())
    }
}
