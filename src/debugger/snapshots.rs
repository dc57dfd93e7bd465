//! Takes a snapshot of a process, and finds the stop at which one was taken.

use std::path::Path;

use super::Result;
use super::events::{StopEvent, StopReason};
use super::gpu::is_wave;
use super::process::Process;
use super::process_table::ProcessTable;
use crate::host::{Host, Pid, Signal, ThreadId};
use crate::snapshot::{self, Focus, Listed, Stop, Subject, Summary};

/// Writes a snapshot of a process whose host threads are stopped. It will open in `stop`'s thread.
pub fn take(
    process: &mut Process,
    host: &mut dyn Host,
    stop: &StopEvent,
    path: &Path,
    limit: u64,
    progress: &mut dyn FnMut(&str),
) -> Result<Summary> {
    let thread = stop.thread;
    let signal = match stop.reason {
        StopReason::Signal(signal) => Some(signal.0),
        _ => None,
    };
    let focus = match process.gpu.as_mut().filter(|_| is_wave(thread)) {
        Some(gpu) => gpu.wave_of(thread).map(|wave| Focus::Wave(wave.0)),
        None => Some(Focus::Thread(thread.tid.as_raw())),
    };
    let fault = process.gpu.as_ref().and_then(|gpu| gpu.last_fault());
    let threads = process.threads().map(|(id, _)| id.tid).collect();
    let sites = process.sites.borrow();
    let gpu = process.gpu.as_mut().and_then(|gpu| gpu.for_snapshot(host, thread));
    let subject = Subject {
        host,
        pid: thread.pid,
        threads,
        hide_traps: &|address, bytes| sites.hide(address, bytes),
        gpu,
        stop: Stop { focus, signal, fault },
    };
    Ok(snapshot::take(subject, path, limit, progress)?)
}

/// Lists the waves that were threads when a snapshot was taken, and returns the stop to open it at.
pub fn restore_stop(
    processes: &mut ProcessTable,
    pid: Pid,
    stop: &Stop,
    listed: Vec<Listed>,
) -> Option<StopEvent> {
    let mut focus = match stop.focus {
        Some(Focus::Thread(tid)) => Some(ThreadId { pid, tid: Pid::from_raw(tid) }),
        _ => None,
    };
    for wave in listed {
        let thread = processes.gpu_mut(pid).and_then(|gpu| gpu.enlist_stored(wave));
        if stop.focus == Some(Focus::Wave(wave.wave)) {
            focus = focus.or(thread);
        }
    }
    let focus = focus.filter(|thread| processes.is_alive(*thread));
    let signal = stop.signal.filter(|signal| focus.is_some() && (1..=64).contains(signal));
    let reason = signal.map_or(StopReason::Halted, |signal| StopReason::Signal(Signal(signal)));
    Some(StopEvent { thread: focus.or(processes.get(pid).ok()?.first_thread())?, reason })
}
