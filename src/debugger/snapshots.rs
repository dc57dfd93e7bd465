//! Takes a snapshot of a process, and finds the stop at which one was taken.

use std::path::Path;

use super::Result;
use super::events::{Report, StopReason, ThreadRef};
use super::gpu::{Life, describe_for_snapshot};
use super::process::Process;
use super::process_table::ProcessTable;
use super::stacks::Stacks;
use crate::host::{Host, Pid, Signal, ThreadId};
use crate::isa::{Lane, WaveId};
use crate::snapshot::{self, Focus, Listed, Stop, Subject, Summary};

/// Writes a snapshot of a process whose host threads are stopped. It will open in `stop`'s thread,
/// and in `lane` if that is given.
pub fn take(
    process: &mut Process,
    host: &mut dyn Host,
    stop: &Report,
    lane: Option<Lane>,
    path: &Path,
    limit: Option<u64>,
    progress: &mut dyn FnMut(&str),
) -> Result<Summary> {
    let signal = match stop.reason {
        StopReason::Signal(signal) => Some(signal.0),
        _ => None,
    };
    let control = process.gpu.as_ref().map(|gpu| &gpu.control);
    let (focus, lane) = match stop.thread {
        ThreadRef::Host(id) => (Some(Focus::Thread(id.tid.as_raw())), None),
        ThreadRef::Wave(_, wave) => {
            let tracked =
                control.and_then(|it| it.waves().get(wave)).filter(|it| it.life == Life::Alive);
            (tracked.map(|_| Focus::Wave(wave.0)), lane.map(|lane| (wave, lane)))
        }
    };
    let fault = control.and_then(|control| control.last_fault()).map(|fault| fault.text.clone());
    let threads = Vec::from_iter(process.threads().map(|(id, _)| id));
    let stacks = Stacks::of_host(host, stop.thread.pid(), &threads, &[]).threads;
    let threads = stacks.into_iter().map(|thread| (thread.tid, thread.sites)).collect();
    let sites = process.sites.borrow();
    let gpu = process
        .gpu
        .as_mut()
        .and_then(|gpu| describe_for_snapshot(&mut gpu.inspector, &mut gpu.control, host, lane));
    let subject = Subject {
        host,
        pid: stop.thread.pid(),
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
) -> Option<Report> {
    let mut focus = match stop.focus {
        Some(Focus::Thread(tid)) => Some(ThreadId { pid, tid: Pid::from_raw(tid) })
            .filter(|id| processes.thread(*id).is_some())
            .map(ThreadRef::Host),
        _ => None,
    };
    for Listed { wave, lane } in listed {
        let Some(gpu) = processes.gpu_mut(pid) else { break };
        let Ok(info) = gpu.inspector.device.wave(WaveId(wave)).map(|state| state.info()) else {
            continue;
        };
        gpu.control.track(&mut gpu.inspector, info);
        if info.lanes.contains(Lane(lane)) {
            gpu.control.set_focus(info.id, Lane(lane));
            if stop.focus == Some(Focus::Wave(wave)) {
                focus = Some(ThreadRef::Wave(pid, info.id));
            }
        }
    }
    let signal = stop.signal.filter(|signal| focus.is_some() && (1..=64).contains(signal));
    let reason = signal.map_or(StopReason::Halted, |signal| StopReason::Signal(Signal(signal)));
    let first = processes.get(pid).ok()?.first_thread().map(ThreadRef::Host);
    Some(Report { thread: focus.or(first)?, reason })
}
