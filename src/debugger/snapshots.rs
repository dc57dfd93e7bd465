//! Takes a snapshot of a process, and debugs one.

use std::path::Path;

use super::gpu::is_wave;
use super::{Debugger, Result, Selector, StopEvent, StopReason, refuse};
use crate::gpu::{AttachKind, Backends, Kind};
use crate::host::{Pid, Signal, ThreadId};
use crate::snapshot::{self, Focus, Opened, Stop, Subject, Summary};

impl Debugger {
    /// Leaves the process as it was. `thread` is the one that the snapshot will open in.
    pub fn snapshot(
        &mut self,
        thread: ThreadId,
        path: &Path,
        limit: u64,
        tell: &mut dyn FnMut(&str),
    ) -> Result<Summary> {
        if self.refusal_to_run().is_some() {
            return refuse("this is a snapshot already; copy its file");
        }
        let pid = thread.pid;
        self.pause(Selector::Process(pid));
        self.list_libraries_quietly(pid);
        let last = self.resume_state.last.as_ref().filter(|last| last.thread == thread);
        let signal = match last.map(|last| &last.reason) {
            Some(StopReason::Signal(signal)) => Some(signal.0),
            _ => None,
        };
        let (process, host) = self.process_and_host(pid)?;
        let focus = match process.gpu.as_mut().filter(|_| is_wave(thread)) {
            Some(gpu) => gpu.wave_of(thread).map(|wave| Focus::Wave(wave.0)),
            None => Some(Focus::Thread(thread.tid.as_raw())),
        };
        let fault = process.gpu.as_ref().and_then(|gpu| gpu.last_fault());
        let sites = process.sites.borrow();
        let gpu = process.gpu.as_mut().and_then(|gpu| gpu.for_snapshot(host, thread));
        let subject = Subject {
            host,
            pid,
            threads: process.threads.keys().copied().collect(),
            hide_traps: &|address, bytes| sites.hide(address, bytes),
            gpu,
            stop: Stop { focus, signal, fault },
        };
        Ok(snapshot::take(subject, path, limit, tell)?)
    }

    /// A debugger whose one process is a snapshot's.
    pub fn of_snapshot(opened: Opened) -> Result<Self> {
        let Opened { host, backend, pid, stop, listed, notes } = opened;
        let mut backends = Backends::idle(Kind::None.into());
        let backend = backend.map(|backend| backends.adopt(backend));
        let mut debugger = Self::new(host, backends);
        debugger.messages = notes;
        let threads = debugger.host.attach(pid)?.into_iter().map(|(id, _)| id.tid);
        let threads = threads.map(|tid| (tid, Default::default())).collect();
        debugger.add_process(pid, true, backend).threads = threads;
        debugger.open_gpu(pid, AttachKind::Late);
        let mut focus = match stop.focus {
            Some(Focus::Thread(tid)) => Some(ThreadId { pid, tid: Pid::from_raw(tid) }),
            _ => None,
        };
        for wave in listed {
            let thread = debugger.gpus().next().and_then(|gpu| gpu.enlist_stored(wave));
            focus = focus.or(thread.filter(|_| stop.focus == Some(Focus::Wave(wave.wave))));
        }
        let focus = focus.filter(|thread| debugger.is_alive(*thread));
        let signal = stop.signal.filter(|signal| focus.is_some() && (1..=64).contains(signal));
        let reason = signal.map_or(StopReason::Halted, |signal| StopReason::Signal(Signal(signal)));
        if let Some(thread) = focus.or(debugger.first_thread(pid)) {
            debugger.commit_stop(StopEvent { thread, reason });
        }
        Ok(debugger)
    }

    /// Why nothing here can be resumed or changed, if that is so.
    pub fn refusal_to_run(&self) -> Option<&'static str> {
        self.host.refusal_to_run()
    }
}
