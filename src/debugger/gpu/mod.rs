//! One process's GPU, presented as threads, libraries and memory of that process.
//!
//! The client's requests give waves `goals`, from which `lead` and `orders` work out what the device
//! should run. Its stops become `findings`, which wait until the client may hear of them. `roster`
//! says which waves are threads, `lanes` which lanes, and `catalog` which code objects are libraries.

mod breakpoints;
mod catalog;
mod commands;
mod conditions;
mod control;
mod doubles;
mod findings;
mod goals;
mod lanes;
mod lead;
mod loading;
mod memory;
mod orders;
mod queue;
mod reentry;
mod registers;
mod reports;
mod roster;
mod snapshots;
mod stacks;
mod strides;
mod watchpoints;

use std::rc::Rc;
use std::time::Duration;

pub use commands::Command;
pub use registers::PC;
pub use roster::{is_wave, solib_thread_id};
pub use stacks::KernelStack;
pub use watchpoints::Reach;

use super::{Description, Result};
use crate::gpu::{self, AttachKind, Device, Event, Program, Wakeups};
use crate::host::Pid;
use crate::isa::{Isa, WaveId};
use crate::sanitizer::Violations;
use crate::shadow::LaneView;

pub struct Gpu {
    pid: Pid,
    isa: &'static dyn Isa,
    device: Box<dyn Device>,
    description: Rc<Description>,
    is_running: bool,
    /// What the device was last told to run.
    last_orders: Option<gpu::Resume>,
    is_lost: bool,
    catalog: catalog::Catalog,
    roster: roster::Roster,
    focus: lanes::Focus,
    breakpoints: breakpoints::Breakpoints,
    watchpoints: watchpoints::Watchpoints,
    /// Oldest first. A wave with a finding stays where it is.
    findings: queue::Queue,
    violations: Violations,
    last_fault: Option<reports::LastFault>,
    control: control::Control,
    /// What has been worked out about the lane that the client last looked at.
    view: Option<(WaveId, LaneView)>,
    /// Where the device wants to hear of host threads.
    hooks: Vec<u64>,
    messages: Vec<String>,
}

impl Gpu {
    pub fn new(
        pid: Pid,
        isa: &'static dyn Isa,
        device: Box<dyn Device>,
        description: Rc<Description>,
    ) -> Self {
        Self {
            pid,
            isa,
            device,
            description,
            is_running: false,
            last_orders: None,
            is_lost: false,
            catalog: catalog::Catalog::default(),
            roster: roster::Roster::default(),
            focus: lanes::Focus::default(),
            breakpoints: breakpoints::Breakpoints::default(),
            watchpoints: watchpoints::Watchpoints::default(),
            findings: queue::Queue::default(),
            violations: Violations::default(),
            last_fault: None,
            control: control::Control::default(),
            view: None,
            hooks: Vec::new(),
            messages: Vec::new(),
        }
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        if !self.is_lost {
            self.device.wakeups(wakeups);
        }
        if self.control.has_new_orders() {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    /// Takes in what the device has done.
    pub fn poll(&mut self) {
        while !self.is_lost {
            let event = self.device.poll();
            match self.check(event).flatten() {
                None => break,
                Some(Event::CodeLoaded(code)) => self.code_was_loaded(code),
                Some(Event::CodeUnloaded(id)) => self.code_was_unloaded(id),
                Some(Event::Hooks(hooks)) => {
                    self.hooks = hooks;
                    self.owe_acknowledgement();
                }
                Some(Event::TransferHit(hit)) => self.note_transfer_hit(hit),
                Some(Event::Message(text)) => self.messages.push(text),
                Some(Event::Stopped(stops)) => {
                    self.device_stopped();
                    self.note_stops(stops);
                }
                Some(Event::Stalled { at_barrier }) => {
                    self.device_stopped();
                    self.widen(at_barrier);
                }
            }
        }
    }

    pub fn take_messages(&mut self) -> Vec<String> {
        std::mem::take(&mut self.messages)
    }

    pub fn forget_client(&mut self) {
        self.catalog.forget_client();
        self.clear_breakpoints();
        self.clear_watchpoints();
        self.stop_was_shown();
        self.renew_siblings(false);
    }

    pub fn awaits_library(&self) -> bool {
        self.device.awaits_library()
    }

    pub fn meet(&mut self, program: &mut dyn Program, attach_kind: AttachKind) {
        let result = self.device.attach_driver(program, attach_kind);
        self.check(result);
    }

    pub fn hooks(&self) -> &[u64] {
        &self.hooks
    }

    pub fn exit_hook(&self) -> Option<u64> {
        self.device.exit_hook()
    }

    /// Whether a fault has stopped the device for good. That is reported before anything else.
    pub fn has_failed(&self) -> bool {
        self.device.has_failed()
    }

    pub fn hit_hook(&mut self, address: u64) {
        let result = self.device.hit_hook(address);
        self.check(result);
    }

    pub fn holds_host(&self) -> bool {
        !self.is_lost && self.device.holds_host()
    }

    pub fn release(&mut self, program: &mut dyn Program) {
        let result = self.device.detach_driver(program);
        self.check(result);
    }

    pub fn detach(self) -> Result<()> {
        Ok(self.device.detach()?)
    }

    /// Suspends the device, so that waves can be examined. It goes on when it next may.
    pub fn hold(&mut self) {
        if self.is_running {
            self.device_stopped();
            let stops = self.device.suspend();
            let stops = self.check(stops).unwrap_or_default();
            self.note_stops(stops);
        }
    }

    fn device_stopped(&mut self) {
        self.is_running = false;
        self.control.reconsider();
    }

    /// Tells the user of a failure that no request of the client's is there to carry.
    fn check<T>(&mut self, result: gpu::Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(_) if self.is_lost => {}
            Err(gpu::Error::Request(text)) => self.messages.push(text),
            Err(gpu::Error::Lost(text)) => {
                self.messages.push(format!("the GPU is lost, but host debugging goes on: {text}"));
                self.is_lost = true;
                self.is_running = false;
                self.findings = queue::Queue::default();
                self.note_ended_waves(&[]);
            }
        }
        None
    }
}
