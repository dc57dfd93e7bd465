//! One process's GPU: its code, its memory, and run control over its waves.
//!
//! An [`Inspector`] looks into the device. [`RunControl`] keeps what the client wants of the `waves`,
//! from which `schedule` works out what the device should run. The device's stops wait in
//! `wave_stops` until `triage` finds one due, and `reports` hands that to the client.
//! `docs/internals/run-control.md` walks through one stop.

mod breakpoints;
mod calls;
mod code;
mod comparisons;
mod conditions;
mod device_control;
mod filter;
mod hits;
mod inspector;
mod lane_context;
mod launch_log;
mod memory;
mod past;
mod questions;
mod registers;
mod reports;
mod request;
mod router;
mod run_control;
mod schedule;
mod snapshots;
mod stacks;
mod stores;
mod subscription;
#[cfg(test)]
mod tests;
mod triage;
mod watchpoints;
mod wave_stops;
mod waves;

use std::rc::Rc;
use std::time::Duration;

pub use breakpoints::Removal;
pub use calls::call;
pub use code::{CodeObjects, LoadState, Source};
pub use comparisons::{Change, Work};
pub use filter::{Filter, IgnoreCount};
pub use hits::Cause;
pub use inspector::Inspector;
pub use launch_log::Sizes;
pub use memory::Access;
pub use questions::{LocatedArray, Question, Subject, subject};
pub use router::Viewer;
pub use run_control::RunControl;
pub use schedule::Untracked;
pub use snapshots::describe as describe_for_snapshot;
pub use stacks::{KernelStack, kernel_stacks};
pub use watchpoints::Reach;
pub use waves::{Life, TrackedWave};

use super::Result;
use super::breakpoints::Breakpoint;
use super::description::Description;
use super::events::{Action, Resumption, StopReason, ThreadRef, WaveResume};
use crate::gpu::{AttachKind, Device, Event, Program, Queues, Wakeups};
use crate::host::files::Root;
use crate::host::{Host, Pid, Signal, ThreadId};
use crate::isa::{Isa, WaveId};
use code::Changes;
use device_control::DeviceControl;
use request::Request;
use subscription::Subscription;

pub struct Gpu {
    pub inspector: Inspector,
    pub control: RunControl,
    subscription: Subscription,
    /// How many of the device's events wait to be acknowledged.
    unacknowledged: usize,
    /// Where the device wants to hear of host threads.
    hooks: Vec<u64>,
}

impl Gpu {
    pub fn new(
        pid: Pid,
        isa: &'static dyn Isa,
        device: Box<dyn Device>,
        description: Rc<Description>,
    ) -> Self {
        let (device, code) = (DeviceControl::new(device), CodeObjects::new(pid, isa));
        Self {
            inspector: Inspector::new(pid, device, code, description),
            control: RunControl::default(),
            subscription: Subscription::default(),
            unacknowledged: 0,
            hooks: Vec::new(),
        }
    }

    fn device(&self) -> &dyn Device {
        self.inspector.device.raw()
    }

    /// Makes a call whose failure only the user need hear of.
    fn call(&mut self, call: impl FnOnce(&mut dyn Device) -> crate::gpu::Result<()>) {
        let result = call(self.inspector.device.raw_mut());
        self.inspector.device.report_error(result);
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        if !self.inspector.device.is_lost() {
            self.device().wakeups(wakeups);
        }
        if self.control.has_work(&self.inspector) || self.may_acknowledge() {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    /// Takes in what the device has done.
    pub fn poll(&mut self) {
        while let Some(event) = self.inspector.device.poll() {
            match event {
                Event::CodeLoaded(code) => {
                    self.unacknowledged += 1;
                    let changes = self.inspector.code.load(&mut self.inspector.device, code);
                    self.follow_code(changes);
                }
                Event::CodeUnloaded(id) => {
                    self.unacknowledged += 1;
                    let needs_tombstone =
                        |it: &&TrackedWave| it.life == Life::OnTombstone || it.is_stepping();
                    let kept = self.control.waves().iter().find(needs_tombstone);
                    let changes = self.inspector.code.unload(id, kept.map(|it| it.info.entry));
                    self.follow_code(changes);
                }
                Event::Hooks(hooks) => {
                    self.unacknowledged += 1;
                    self.hooks = hooks;
                }
                Event::TransferHit(hit) => self.control.watchpoints.note_transfer_hit(hit),
                Event::Message(text) => self.inspector.device.add_message(text),
                Event::Landmark(landmark) => {
                    self.control.note_landmark(&mut self.inspector, landmark)
                }
                Event::Stopped(_) => self.control.take_device_stops(&mut self.inspector),
                Event::Stalled { at_barrier } => {
                    self.control.note_stall(&mut self.inspector, at_barrier)
                }
            }
        }
        self.control.take_device_stops(&mut self.inspector);
    }

    /// Brings breakpoints, watchpoints and the client into step with the code.
    fn follow_code(&mut self, changes: Changes) {
        self.subscription.note_changes(&changes);
        for placed in &changes.vacated {
            self.control.breakpoints.forget_in(placed);
        }
        for address in self.control.breakpoints.in_other_form(&self.inspector) {
            self.list_other_form(address);
        }
        self.control.breakpoints.follow_code(&mut self.inspector);
        self.control.watchpoints.follow_code(&mut self.inspector);
        self.control.watchpoints.comparisons.note_new_code();
    }

    fn list_other_form(&mut self, address: u64) {
        if self.inspector.code.list_other_form(&self.inspector.device, address) {
            self.subscription.note_addition();
        }
    }

    /// Takes in the GPU code of the program's files, of which the program itself comes last.
    pub fn scan_files(&mut self, root: &Root, files: &[Source]) {
        let vacated = self.inspector.code.scan_files(&mut self.inspector.device, root, files);
        self.follow_code(Changes { vacated, ..Changes::default() });
    }

    pub fn has_new_code(&self) -> bool {
        self.subscription.has_unannounced_change()
    }

    pub fn code_was_listed(&mut self) {
        self.subscription.note_listing(self.inspector.code.all());
    }

    pub fn code_was_announced(&mut self, thread: ThreadId) {
        self.subscription.note_announcement(thread);
    }

    /// Loads go on only when the client has set its breakpoints in them.
    fn may_acknowledge(&self) -> bool {
        self.unacknowledged > 0
            && self.control.is_released()
            && !self.control.is_in_past()
            && self.subscription.is_up_to_date()
    }

    /// `in_flight` is a thread or wave whose stop the client has yet to receive.
    pub fn resume(
        &mut self,
        resumption: &Resumption,
        non_stop: bool,
        in_flight: Option<ThreadRef>,
    ) {
        let pid = self.inspector.pid;
        if !resumption.touches(pid) {
            return;
        }
        self.subscription.note_resume(|thread| {
            in_flight != Some(ThreadRef::Host(thread))
                && (!non_stop || Action::for_thread(&resumption.actions, thread).is_some())
        });
        let in_flight = match in_flight {
            Some(ThreadRef::Wave(of, wave)) if of == pid => Some(wave),
            _ => None,
        };
        let request = Request::new(resumption, pid, self.control.waves(), non_stop, in_flight);
        self.control.resume(&mut self.inspector, request);
    }

    /// Makes the device do what the client has asked for.
    pub fn start(&mut self) {
        if !self.control.is_released() || self.has_host_stop() {
            return;
        }
        self.control.update_watch_breakpoints(&mut self.inspector);
        self.control.breakpoints.remove_unneeded(&mut self.inspector);
        while self.may_acknowledge() {
            self.unacknowledged -= 1;
            self.call(|device| device.acknowledge());
        }
        self.control.apply_plan(&mut self.inspector);
    }

    /// Suspends the device until the next [`Gpu::start`].
    pub fn suspend(&mut self) {
        self.inspector.device.suspend();
        self.control.take_device_stops(&mut self.inspector);
    }

    /// All-stop: the client is about to hear of a stop, after which nothing runs.
    pub fn stop(&mut self) {
        self.control.stop(&mut self.inspector);
    }

    pub fn has_report(&mut self, host: &dyn Host) -> bool {
        self.control.next_reportable(&mut self.inspector, host).is_some()
    }

    pub fn take_report(&mut self, host: &dyn Host) -> Option<(WaveId, StopReason)> {
        self.control.take_report(&mut self.inspector, host)
    }

    /// Whether the device has stopped in its past for something that no wave can report.
    pub fn has_host_stop(&self) -> bool {
        self.control.past.as_ref().is_some_and(|past| past.host_stop.is_some())
    }

    pub fn take_host_stop(&mut self) -> Option<StopReason> {
        self.control.past.as_mut()?.host_stop.take()
    }

    /// Leaves the past with no stop on the way.
    pub fn return_to_present(&mut self) {
        if self.control.is_in_past()
            && let Some(history) = self.inspector.device.raw_mut().history()
        {
            history.return_to_present();
            self.poll();
        }
    }

    /// Whether a stop of this GPU's goes before those of host threads: the user follows one of its
    /// waves, or a fault has stopped it for good.
    pub fn is_urgent(&self) -> bool {
        self.control.has_priority_wave() || self.device().has_failed()
    }

    /// All-stop: names the wave in which to report Ctrl-C, if any runs.
    pub fn interrupt(&mut self) -> Option<WaveId> {
        let wave = self.control.running_wave(&mut self.inspector)?;
        self.control.note_report(wave);
        Some(wave)
    }

    /// Lists the first wave that is in known code, for a client that has just come.
    pub fn first_wave(&mut self) -> Option<WaveId> {
        let waves = self.control.refresh_waves(&mut self.inspector);
        let known = waves.into_iter().filter(|info| self.owns_code(info.entry));
        let info = known.min_by_key(|it| (it.launch, it.grid_dim.index(it.block), it.index))?;
        self.control.track(&mut self.inspector, info);
        Some(info.id)
    }

    /// Non-stop: stops one wave for Ctrl-C, and says whether there was one.
    pub fn interrupt_one(&mut self) -> bool {
        let Some(wave) = self.control.running_wave(&mut self.inspector) else { return false };
        let waves = vec![(wave, WaveResume::Stop(Some(Signal::INT)))];
        self.control
            .resume(&mut self.inspector, Request { non_stop: true, untracked: None, waves });
        true
    }

    pub fn owns_code(&self, address: u64) -> bool {
        self.inspector.code.map().find(address).is_some()
            || self.device().other_form(address).is_some()
    }

    pub fn insert_breakpoint(&mut self, address: u64, breakpoint: Breakpoint) -> Result<()> {
        self.list_other_form(address);
        self.control.breakpoints.insert(&mut self.inspector, address, breakpoint)
    }

    /// Whether a breakpoint at this host address is only the other half of one in a kernel, which
    /// the client has also set in the stub that has the kernel's name and lines.
    pub fn is_meant_for_kernel(&self, address: u64) -> bool {
        let (code, doubles) = (&self.inspector.code, self.inspector.code.doubles());
        let Some(kernel) = doubles.kernel_of_stub(address) else { return false };
        let is_inside = |other| code.place(other).function.as_deref() == Some(kernel);
        !self.inspector.device.is_lost() && self.control.breakpoints.addresses().any(is_inside)
    }

    pub fn break_on_launch(&mut self, enabled: bool) {
        self.control.breakpoints.break_on_launch(&mut self.inspector, enabled);
    }

    pub fn queues(&self) -> Option<&'static Queues> {
        self.device().queues()
    }

    /// Compares the watched memory with what it was. `running` is the followed work that may run.
    pub fn compare(&mut self, host: &dyn Host, running: Vec<Work>) -> Option<Change> {
        let mut change = self.control.watchpoints.comparisons.compare(&mut self.inspector, host)?;
        change.work.splice(..0, running);
        Some(change)
    }

    /// The same, now that a queue has done all its work. If no kernel runs either, the starts of
    /// kernels lose their breakpoints.
    pub fn compare_after_work(&mut self, host: &dyn Host, running: Vec<Work>) -> Option<Change> {
        let settles = self.control.watchpoints.comparisons.has_unfollowed_work()
            && self.control.refresh_waves(&mut self.inspector).is_empty();
        let change = self.compare(host, running);
        if settles {
            self.control.watchpoints.comparisons.settle();
        }
        change
    }

    /// Has a host thread stop for a change, and for choice `issuer`.
    pub fn report_change(&mut self, change: Change, issuer: Option<Pid>) {
        let text = change.describe(&self.inspector);
        self.inspector.device.add_message(text);
        self.control.watchpoints.note_change(change.watchpoints, issuer);
    }

    /// Takes out all that a client has put in.
    pub fn remove_client(&mut self) {
        self.return_to_present();
        self.subscription = Subscription::default();
        self.control.breakpoints.clear(&mut self.inspector);
        self.control.watchpoints.clear(&mut self.inspector);
        self.control.watchpoints.comparisons.set_kernel(None);
        self.control.begin_command(None);
        self.control.end_question();
    }

    pub fn take_messages(&mut self) -> Vec<String> {
        self.inspector.device.take_messages()
    }

    pub fn awaits_library(&self) -> bool {
        self.device().awaits_library()
    }

    pub fn attach_driver(&mut self, program: &mut dyn Program, kind: AttachKind) {
        self.call(|device| device.attach_driver(program, kind));
    }

    pub fn detach_driver(&mut self, program: &mut dyn Program) {
        self.call(|device| device.detach_driver(program));
    }

    /// Whether a wave has failed, be that reported or not.
    pub fn has_fault(&self) -> bool {
        !self.control.faulting_waves().is_empty()
    }

    pub fn hooks(&self) -> &[u64] {
        &self.hooks
    }

    pub fn exit_hook(&self) -> Option<u64> {
        self.device().exit_hook()
    }

    pub fn hit_hook(&mut self, address: u64) {
        self.call(|device| device.hit_hook(address));
    }

    pub fn holds_host(&self) -> bool {
        !self.inspector.device.is_lost() && self.device().holds_host()
    }

    pub fn detach(self) -> Result<()> {
        Ok(self.inspector.device.into_raw().detach()?)
    }
}
