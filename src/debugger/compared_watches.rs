//! Runs the host's side of watchpoints on a device that has none: it gives `api_calls::submissions`
//! its time, and tries its parked threads again.

use super::controller::Controller;
use super::process::Process;
use super::{driver_calls, transfer_hits};
use crate::host::{Event, Pid, ThreadId};

/// `is_awaited` says whether an all-stop client has resumed the program.
pub fn advance(controller: &mut Controller, is_awaited: bool) {
    let (processes, host) = controller.processes_and_host();
    let mut parked = Vec::new();
    for process in processes.iter_mut() {
        let (pid, is_resumed) = (process.pid(), process.is_resumed());
        let Some(gpu) = process.gpu.as_mut().filter(|gpu| is_resumed || gpu.control.is_released())
        else {
            continue;
        };
        let sites = &mut process.sites.borrow_mut();
        gpu.control.confirm_watch_removals();
        let is_wanted = gpu.control.watchpoints.comparisons.is_active();
        process.api_calls.follow_work(host, sites, gpu, is_wanted);
        let submissions = &mut process.api_calls.submissions;
        if is_wanted {
            submissions.tick(host, pid, sites, gpu);
        }
        parked.extend(submissions.parked_threads().into_iter().map(|tid| ThreadId { pid, tid }));
    }
    // One thread's going on may be what another waits for.
    while !parked.is_empty() {
        transfer_hits::advance(controller, is_awaited);
        let count = parked.len();
        parked.retain(|id| stays_parked(controller, *id));
        if parked.len() == count {
            break;
        }
    }
}

fn stays_parked(controller: &mut Controller, id: ThreadId) -> bool {
    let is_parked = |controller: &mut Controller| {
        let process = controller.process_and_host(id.pid);
        process.is_ok_and(|(process, host)| process.api_calls.submissions.is_parked(host, id))
    };
    let is_free =
        controller.processes().thread(id).is_some_and(|it| it.is_resumed() && !it.is_running());
    if is_free && !controller.pending_stops().has_stop_of(id) && is_parked(controller) {
        controller.handle_event(id, Event::Trap);
        return is_parked(controller);
    }
    true
}

/// All-stop: everything has stopped, and the client is about to hear why. If that is new code, or its
/// breakpoint in the loader, gdb will read the watched values afresh, so a change must come first.
pub fn compare_before_stop(controller: &mut Controller) {
    let witness = controller.pending_stops().events().next().map(|stop| stop.thread);
    let (processes, host) = controller.processes_and_host();
    for process in processes.iter_mut().filter(|it| it.api_calls.submissions.is_active()) {
        let witness = witness.filter(|id| id.pid == process.pid()).map(|id| id.tid);
        if let Some(gpu) =
            process.gpu.as_mut().filter(|gpu| gpu.has_new_code() || witness.is_some())
        {
            process.api_calls.submissions.compare(host, gpu, witness);
        }
    }
    transfer_hits::advance(controller, false);
}

/// Ceases to follow a stopped process's work, and lets its threads return from our calls.
pub fn abandon(controller: &mut Controller, pid: Pid) {
    let Ok((process, host)) = controller.process_and_host(pid) else { return };
    let Some(gpu) = &process.gpu else { return };
    process.api_calls.follow_work(host, &mut process.sites.borrow_mut(), gpu, false);
    let is_asking = |it: &Process| it.api_calls.submissions.has_asking_thread();
    if is_asking(process) {
        driver_calls::run_until(controller, pid, |it| {
            !it.processes().get(pid).is_ok_and(is_asking)
        });
    }
}
