//! Watchpoint hits by a GPU runtime's copies and fills, and those that comparisons have found.
//!
//! No thread makes such an access, so a host thread is stopped for it: the one that issued the
//! transfer, if the client lets that run. The device holds the transfer's stream until the client
//! has heard of the hit and gone on.

use super::controller::Controller;
use super::events::{ResumeKind, Selector, StopReason};
use super::process::Process;
use crate::host::{Pid, ThreadId};

/// Releases the transfers whose hits the client has seen, and queues the stops for the next hits.
/// `is_awaited` says whether an all-stop client has resumed the program.
pub fn advance(controller: &mut Controller, is_awaited: bool) {
    let has_hit = |it: &&Process| {
        it.gpu.as_ref().is_some_and(|gpu| gpu.control.watchpoints.oldest_transfer_hit().is_some())
    };
    for pid in Vec::from_iter(controller.processes().iter().filter(has_hit).map(Process::pid)) {
        advance_process(controller, pid, is_awaited);
    }
}

fn advance_process(controller: &mut Controller, pid: Pid, is_awaited: bool) {
    while let Some(hit) = controller
        .processes()
        .gpu(pid)
        .and_then(|gpu| gpu.control.watchpoints.oldest_transfer_hit())
    {
        if let Some(thread) = hit.reported_in {
            if !has_gone_on(controller, thread, is_awaited) {
                return;
            }
        } else {
            let Some(thread) = choose_thread(controller, pid, hit.issuer) else { return };
            // Watchpoints are in place while a thread is resumed, so one that is not was deleted.
            if !hit.watchpoints.is_empty() {
                if stop_for_hit(controller, thread) {
                    for watchpoint in hit.watchpoints {
                        let (access, address) = (watchpoint.access, watchpoint.address);
                        controller.add_pending_stop(thread, StopReason::Watch { access, address });
                    }
                    if let Some(gpu) = controller.processes_mut().gpu_mut(pid) {
                        gpu.control.watchpoints.note_transfer_hit_reported(thread);
                    }
                }
                return;
            }
        }
        if let Some(gpu) = controller.processes_mut().gpu_mut(pid) {
            gpu.control.watchpoints.release_transfer(&mut gpu.inspector);
        }
    }
}

/// Whether the client has heard of all this thread's stops, and has resumed the program since.
fn has_gone_on(controller: &Controller, id: ThreadId, is_awaited: bool) -> bool {
    controller.processes().thread(id).is_none_or(|thread| {
        !controller.pending_stops().has_stop_of(id) && (thread.is_resumed() || is_awaited)
    })
}

/// A thread of the process that the client has resumed, and for choice the issuer.
fn choose_thread(controller: &Controller, pid: Pid, issuer: Option<Pid>) -> Option<ThreadId> {
    let threads = controller.processes().threads_of(pid);
    let resumed =
        threads.filter(|(_, it)| !matches!(it.resume_kind(), None | Some(ResumeKind::Stop(_))));
    resumed.map(|(id, _)| id).min_by_key(|id| Some(id.tid) != issuer)
}

/// Stops a thread. Returns false if the hit must wait for the thread to move: a stop at a
/// breakpoint that the thread has met already would count as a second hit of that breakpoint.
fn stop_for_hit(controller: &mut Controller, id: ThreadId) -> bool {
    controller.pause(Selector::Thread(id));
    let stops = controller.pending_stops().events().filter(|stop| stop.thread == id);
    let reasons: Vec<_> = stops.map(|stop| stop.reason.clone()).collect();
    match reasons[..] {
        [] => controller
            .processes()
            .thread(id)
            .is_some_and(|it| it.resume_kind() != Some(&ResumeKind::Step)),
        // The step ends with the hit, as it would with one in the debug registers. The client also
        // sees for itself that a thread stands on a breakpoint.
        [StopReason::Stepped | StopReason::Breakpoint { hardware: false }] => {
            controller.remove_pending_stops(|stop| stop.thread == id);
            true
        }
        _ => false,
    }
}
