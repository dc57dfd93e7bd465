//! Lets a GPU's driver be reached inside the program: when its library loads, at attach and at
//! detach.

use std::time::{Duration, Instant};

use super::traps::Purpose;
use super::{Debugger, Selector};
use crate::gpu::{self, Arrival, Program};
use crate::host::elf::Elf;
use crate::host::{Event, Motion, Pid, ThreadId, arch, libraries};

/// A function that takes longer is waiting for a lock that its own thread holds.
const CALL_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(500);

impl Debugger {
    /// Shows a process's libraries to its device, and keeps a trap in the loader for as long as
    /// the device waits for one.
    pub(super) fn meet_driver(&mut self, pid: Pid, arrival: Arrival) {
        let is_waiting = |this: &Self| {
            this.process(pid).is_ok_and(|p| p.gpu.as_ref().is_some_and(|gpu| gpu.awaits_library()))
        };
        if !is_waiting(self) {
            return;
        }
        self.with_program(pid, |gpu, program| gpu.meet(program, arrival));
        let is_waiting = is_waiting(self);
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        let mut traps = process.traps.borrow_mut();
        let result = match (traps.in_loader(), is_waiting) {
            (Some(address), false) => traps.remove(host, pid, address, Purpose::Loader),
            (None, true) => libraries::notification_address(host, pid)
                .map_or(Ok(()), |address| traps.watch_loader(host, pid, address)),
            _ => Ok(()),
        };
        drop(traps);
        self.messages
            .extend(result.err().map(|e| format!("cannot watch for the GPU's driver: {e}")));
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
        work(&mut gpu, &mut Inside { debugger: self, pid });
        self.messages.extend(gpu.take_messages());
        // After an `exec` meanwhile, the process has a new one.
        if let Some(process) = self.processes.get_mut(&pid) {
            process.gpu.get_or_insert(gpu);
        }
    }
}

struct Inside<'a> {
    debugger: &'a mut Debugger,
    pid: Pid,
}

fn failed(error: impl ToString) -> gpu::Error {
    gpu::Error::Request(error.to_string())
}

impl Inside<'_> {
    /// Runs one thread until it stops at `end`. What else it meets is dealt with as usual.
    fn run_to(&mut self, id: ThreadId, end: u64) -> gpu::Result<()> {
        let debugger = &mut *self.debugger;
        let deadline = Instant::now() + CALL_LIMIT;
        while Instant::now() < deadline {
            match debugger.thread(id) {
                None => return Err(failed("the thread has ended")),
                Some(thread) if thread.has_news => return Err(failed("a signal came in between")),
                Some(thread) if !thread.running => debugger.move_thread(id, Motion::Run, None),
                Some(_) => {}
            }
            match debugger.host.next_event(false) {
                Some((other, Event::Trap)) if other == id && debugger.host.pc(id) == Ok(end) => {
                    debugger.absorb(id, Event::Paused);
                    return Ok(());
                }
                Some((other, event)) => debugger.absorb(other, event),
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
        debugger.pause(Selector::Thread(id));
        Err(failed("the call did not return; the thread may have been stopped holding a lock"))
    }
}

impl Program for Inside<'_> {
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
        let mut threads = debugger.host_threads().filter(|(id, t)| id.pid == pid && !t.has_news);
        let id = threads.next().map(|(id, _)| id).ok_or_else(|| failed("no thread is free"))?;
        drop(threads);
        // No thread comes back to the program's first instruction.
        let end = libraries::entry_point(debugger.host.as_ref(), pid).map_err(failed)?;
        let mut code = arch::TRAP;
        debugger.host.read_exact(pid, end, &mut code).map_err(failed)?;
        let saved = arch::begin_call(debugger.host.as_mut(), id, function, end).map_err(failed)?;
        let result = self.write(end, &arch::TRAP).and_then(|()| self.run_to(id, end));
        let restored = saved.restore(self.debugger.host.as_mut(), id).map_err(failed);
        result.and(self.write(end, &code)).and(restored)
    }

    fn run_until(&mut self, limit: Duration, is_done: &mut dyn FnMut() -> bool) -> bool {
        let (debugger, pid) = (&mut *self.debugger, self.pid);
        let deadline = Instant::now() + limit;
        let mut done = is_done();
        while !done && Instant::now() < deadline && debugger.processes.contains_key(&pid) {
            let idle = debugger
                .host_threads()
                .filter(|(id, t)| id.pid == pid && !t.running && !t.has_news);
            for id in idle.map(|(id, _)| id).collect::<Vec<_>>() {
                debugger.move_thread(id, Motion::Run, None);
            }
            std::thread::sleep(POLL_INTERVAL);
            while let Some((id, event)) = debugger.host.next_event(false) {
                debugger.absorb(id, event);
            }
            done = is_done();
        }
        debugger.pause(Selector::Process(pid));
        done
    }
}
