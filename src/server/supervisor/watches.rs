//! Finds the faults of kernels on hardware: through a [`FaultWatch`] where the GPU has one, or else by
//! having the debugger open the GPU.

use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::Supervisor;
use super::process::Watched;
use crate::debugger::{Arrival, Debugger};
use crate::gpu::{self, Alarm, FaultWatch};
use crate::host::Pid;
use crate::host::role::Role;
use crate::host::shim::Call;

/// A check takes the driver most of a millisecond, and does not hold the GPU up.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a program may take to fail by itself, if it has been told that a failed kernel has succeeded.
const TIME_TO_FAIL: Duration = Duration::from_secs(10);

impl Supervisor {
    /// Takes in that a process has mapped a library, and has a GPU's driver among those.
    pub(super) fn on_driver(&mut self, debugger: &mut Debugger, call: &Call) {
        match self.watch_of(debugger, call).map(|watch| watch.prepare()) {
            Some(Ok(())) => self.send_filters(call),
            Some(Err(error)) => self.open_gpu_instead(debugger, call.pid, &error),
            None => self.await_open_gpu(debugger, call.pid),
        }
    }

    pub(super) fn on_ioctl(&mut self, debugger: &mut Debugger, call: &mut Call) {
        let Some((watch, file)) = self.watch_of(debugger, call).zip(call.file.take()) else {
            return;
        };
        let result = watch.on_ioctl(file, call.request, call.argument);
        self.note(debugger, call.pid, result);
        self.send_filters(call);
        // The call has yet to be made.
        self.next_check = Some(Instant::now() + CHECK_INTERVAL);
    }

    /// The caller's watch, which is made if need be.
    fn watch_of(&mut self, debugger: &Debugger, call: &Call) -> Option<&mut Box<dyn FaultWatch>> {
        self.take_in_child(call.pid);
        let process = self.processes.get_mut(&call.pid).filter(|it| !it.needs_open_gpu)?;
        if process.watched.is_none() && call.sees_ioctls() {
            process.watched = debugger.backends().fault_watch(call.pid).map(Watched::new);
        }
        process.watched.as_mut().map(|watched| &mut watched.watch)
    }

    fn watched(&mut self, pid: Pid) -> Option<&mut Watched> {
        self.processes.get_mut(&pid)?.watched.as_mut()
    }

    fn send_filters(&mut self, call: &Call) {
        let filters = self.watched(call.pid).map(|it| it.watch.filters()).unwrap_or_default();
        if let Err(error) = call.set_filters(&filters) {
            log::info!("cannot follow the calls of process {}: {error}", call.pid);
        }
    }

    /// Holds a program, which has yet to run its driver, until the debugger has taken it.
    fn await_open_gpu(&mut self, debugger: &mut Debugger, pid: Pid) {
        let Some(process) = self.processes.get_mut(&pid).filter(|it| it.role == Role::Program)
        else {
            return;
        };
        if !std::mem::replace(&mut process.needs_open_gpu, true)
            && let Ok(tracing) = process.trace(debugger.host(), pid)
        {
            tracing.begin_hold(debugger.host(), pid).arrival = Arrival::AtDriver;
        }
    }

    /// Gives a watch up. A driver that has started may hold its faults all the same.
    fn open_gpu_instead(&mut self, debugger: &mut Debugger, pid: Pid, why: &gpu::Error) {
        log::info!("process {pid} is watched through the GPU's debugger: {why}");
        let Some(process) = self.processes.get_mut(&pid) else { return };
        match process.watched.take().is_some_and(|it| it.watch.has_started()) {
            true => process.needs_open_gpu = true,
            false => self.await_open_gpu(debugger, pid),
        }
    }

    /// Takes in that a process's shim has missed its calls, or is about to.
    pub(super) fn note_unseen_calls(&mut self, pid: Pid) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.needs_open_gpu |=
                process.watched.take_if(|it| !it.watch.is_active() && it.alarm.is_none()).is_some();
        }
    }

    fn note(&mut self, debugger: &mut Debugger, pid: Pid, result: gpu::Result<Option<Alarm>>) {
        match (result, self.watched(pid)) {
            (Ok(alarm), Some(watched)) => watched.alarm = watched.alarm.max(alarm),
            (Err(error), _) => self.open_gpu_instead(debugger, pid, &error),
            (Ok(_), None) => {}
        }
    }

    pub(super) fn check_watch(&mut self, debugger: &mut Debugger, pid: Pid, is_last: bool) {
        if debugger.origin(pid).is_none()
            && let Some(watched) = self.watched(pid).filter(|it| it.alarm.is_none())
        {
            let result = watched.watch.check(is_last);
            self.note(debugger, pid, result);
        }
    }

    pub(super) fn check_watches(&mut self, debugger: &mut Debugger) {
        if self.next_check.is_some_and(|due| due <= Instant::now()) {
            for pid in Vec::from_iter(self.processes.keys().copied()) {
                self.check_watch(debugger, pid, false);
                let is_over = |due: &mut Instant| *due <= Instant::now();
                if self.watched(pid).and_then(|it| it.deadline.take_if(is_over)).is_some() {
                    end(debugger, pid);
                }
            }
            self.next_check = self.has_active_watch().then(|| Instant::now() + CHECK_INTERVAL);
        }
    }

    /// Whether some process might hang after a fault if the server ended.
    pub fn has_active_watch(&self) -> bool {
        self.processes
            .values()
            .flat_map(|it| &it.watched)
            .any(|it| it.watch.is_active() || it.deadline.is_some())
    }

    /// Keeps a call waiting if its process has a fault that has yet to be seen to.
    pub(super) fn defer_if_alarmed(&mut self, call: Call) -> Option<Call> {
        match self.watched(call.pid).filter(|it| it.alarm.is_some() && !it.is_taken) {
            Some(watched) => watched.deferred.push(call),
            None => return Some(call),
        }
        None
    }

    /// The processes whose alarms are new.
    pub fn alarms(&self) -> impl Iterator<Item = (Pid, Alarm)> {
        let new = |it: &Option<Watched>| it.as_ref().filter(|it| !it.is_taken)?.alarm;
        self.processes.iter().filter_map(move |(pid, it)| Some((*pid, new(&it.watched)?)))
    }

    /// Takes in that the debugger has a process for its alarm, and whether that has proved false.
    pub fn take_alarm(&mut self, debugger: &mut Debugger, pid: Pid, is_false: bool) {
        let Some(watched) = self.watched(pid) else { return };
        watched.is_taken = true;
        if is_false {
            watched.watch.dismiss();
            watched.alarm = None;
        } else if let Some(gpu) = debugger.gpu_mut(pid) {
            gpu.inspector.device.raw_mut().keep_fault(Rc::downgrade(&watched.keeper));
        }
    }

    /// Ends an alarm for which there can be no snapshot.
    pub fn deliver_unseen(&mut self, debugger: &mut Debugger, pid: Pid) {
        debugger.notify(format!(
            "a kernel of process {pid} has failed, and no snapshot can be taken now"
        ));
        self.verdict.fail(pid);
        self.end_alarm(debugger, pid);
    }

    /// Lets a process that is not the debugger's hear of its fault, if it has had one, and go on.
    pub(super) fn end_alarm(&mut self, debugger: &mut Debugger, pid: Pid) {
        let is_misled = self.verdict.has_failed(pid);
        let Some(watched) = self.watched(pid) else { return };
        let (alarm, calls) = (watched.alarm.take(), std::mem::take(&mut watched.deferred));
        watched.is_taken = false;
        if alarm == Some(Alarm::LastChance) || (alarm.is_some() && watched.watch.deliver().is_err())
        {
            end(debugger, pid);
        } else if alarm.is_some() && is_misled {
            watched.deadline = Some(Instant::now() + TIME_TO_FAIL);
            self.next_check = Some(Instant::now());
        }
        for call in calls {
            self.answer(debugger, call);
        }
    }
}

fn end(debugger: &mut Debugger, pid: Pid) {
    debugger.notify(format!(
        "process {pid} is killed, since its driver cannot tell it that a kernel has failed"
    ));
    let _ = kill(pid, Signal::SIGKILL);
}
