//! Watchpoint hits by a GPU runtime's copies and fills.
//!
//! No thread makes such an access, so a host thread is stopped for it: the one that issued the
//! transfer, if the client lets that run. The device holds the transfer's stream until the client
//! has heard of the hit and gone on.

use super::gpu::Gpu;
use super::{Debugger, ResumeKind, Selector, StopReason};
use crate::host::{Pid, ThreadId};

/// Releases the transfer whose hit the client has seen, and queues the stop for the next hit.
pub(super) fn advance(debugger: &mut Debugger, pid: Pid) {
    while let Some(hit) = gpu_of(debugger, pid).and_then(|gpu| gpu.oldest_transfer_hit()) {
        if let Some(thread) = hit.reported_in {
            if !has_gone_on(debugger, thread) {
                return;
            }
        } else {
            let Some(thread) = choose_thread(debugger, pid, hit.issuer) else { return };
            // Watchpoints are in place while a thread is resumed, so one that is not was deleted.
            if !hit.watchpoints.is_empty() {
                if stop_for_hit(debugger, thread) {
                    for watchpoint in hit.watchpoints {
                        let (access, address) = (watchpoint.access, watchpoint.address);
                        debugger.add_pending_stop(
                            thread,
                            StopReason::Watch { access, address },
                            None,
                        );
                    }
                    if let Some(gpu) = gpu_of(debugger, pid) {
                        gpu.note_transfer_hit_reported(thread);
                    }
                }
                return;
            }
        }
        if let Some(gpu) = gpu_of(debugger, pid) {
            gpu.release_transfer();
        }
    }
}

fn gpu_of(debugger: &mut Debugger, pid: Pid) -> Option<&mut Gpu> {
    debugger.process_mut(pid).ok()?.gpu.as_mut()
}

/// Whether the client has heard of all this thread's stops, and has resumed the program since.
fn has_gone_on(debugger: &Debugger, id: ThreadId) -> bool {
    debugger.thread(id).is_none_or(|thread| {
        !thread.has_pending_stop && (thread.goal.is_some() || debugger.is_awaited())
    })
}

/// A thread of the process that the client has resumed, and for choice the issuer.
fn choose_thread(debugger: &Debugger, pid: Pid, issuer: Option<Pid>) -> Option<ThreadId> {
    let resumed = debugger.host_threads().filter(|(id, thread)| {
        id.pid == pid && !matches!(thread.goal, None | Some(ResumeKind::Stop(_)))
    });
    resumed.map(|(id, _)| id).min_by_key(|id| Some(id.tid) != issuer)
}

/// Stops a thread. Returns false if the hit must wait for the thread to move: a stop at a
/// breakpoint that the thread has met already would count as a second hit of that breakpoint.
fn stop_for_hit(debugger: &mut Debugger, id: ThreadId) -> bool {
    debugger.pause(Selector::Thread(id));
    let stops = debugger.pending_stops.iter().filter(|pending| pending.report.thread == id);
    let reasons: Vec<_> = stops.map(|pending| pending.report.reason.clone()).collect();
    match reasons[..] {
        [] => debugger.thread(id).is_some_and(|thread| thread.goal != Some(ResumeKind::Step)),
        // The step ends with the hit, as it would with one in the debug registers.
        [StopReason::Stepped] => {
            debugger.drop_pending_stops(|report| report.thread == id);
            true
        }
        _ => false,
    }
}
