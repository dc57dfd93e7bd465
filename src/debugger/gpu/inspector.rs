//! Looks into the waves of a device, with the help of its code.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use super::code::CodeObjects;
use super::device_control::DeviceControl;
use super::launch_log::{LaunchLog, Origins};
use crate::debugger::{Description, Result};
use crate::gpu::{Launch, Launcher, Resume};
use crate::host::Pid;
use crate::isa::{Lane, LaneMask, WaveId, WaveState};
use crate::shadow::address_map::AddressMap;
use crate::shadow::{CodeMap, LaneView, Naming, Placed, active_lanes};

/// Each look suspends the device. Run control lets it go on afterwards.
pub struct Inspector {
    pub pid: Pid,
    pub device: DeviceControl,
    pub code: CodeObjects,
    pub description: Rc<Description>,
    pub launch_log: LaunchLog,
    pub(super) addresses: Rc<RefCell<AddressMap>>,
    /// What has been worked out about the lane that was last looked at.
    view: Option<(WaveId, LaneView)>,
}

impl Inspector {
    pub fn new(
        pid: Pid,
        device: DeviceControl,
        code: CodeObjects,
        description: Rc<Description>,
    ) -> Self {
        Self {
            pid,
            device,
            code,
            description,
            launch_log: LaunchLog::default(),
            addresses: Rc::default(),
            view: None,
        }
    }

    /// Where a launch has come from, in lines for the user.
    pub fn describe_launcher(&self, launch: &Launch) -> String {
        match self.device.raw().launcher(launch.id) {
            Launcher::Described(text) => text,
            Launcher::Kernel(None) => "Launched on the GPU, by a kernel that has ended or that the driver does not name.\n".into(),
            Launcher::Kernel(Some(parent)) => format!(
                "Launched on the GPU by {}, with grid {}, block {}.\n{}",
                self.code.kernel_name(parent.entry),
                parent.grid_dim,
                parent.block_dim,
                if parent.id == launch.id { String::new() } else { self.describe_launcher(&parent) },
            ),
            Launcher::Host | Launcher::Tagged(_) => self.origins(launch).map(|it| it.in_full()).unwrap_or_default(),
        }
    }

    /// The host stacks that a launch may have come from, if it is the host's.
    pub(super) fn origins(&self, launch: &Launch) -> Option<Origins> {
        let tag = match self.device.raw().launcher(launch.id) {
            Launcher::Host => None,
            Launcher::Tagged(tag) => Some(tag),
            Launcher::Kernel(_) | Launcher::Described(_) => return None,
        };
        let kernel = self.code.place(launch.entry).function;
        Some(self.launch_log.origins(self.pid, launch, kernel.as_deref(), tag))
    }

    /// Where the bodies of the program's kernels begin.
    pub(super) fn kernel_starts(&self) -> HashSet<u64> {
        let own =
            self.code.kernels().filter(|(it, _)| !self.device.raw().is_runtime_kernel(&it.symbol));
        own.map(|(kernel, bias)| kernel.body.wrapping_add(bias)).collect()
    }

    pub fn pc(&mut self, wave: WaveId) -> Result<u64> {
        Ok(self.device.wave(wave)?.pc()?)
    }

    pub fn active_lanes(&mut self, wave: WaveId) -> Result<LaneMask> {
        Ok(active_lanes(self.code.map(), self.device.wave(wave)?.as_mut())?)
    }

    /// The return addresses of a lane's calls, innermost first.
    pub fn return_addresses(&mut self, wave: WaveId, lane: Lane) -> Result<Vec<u64>> {
        self.with_lane(wave, lane, |view, code, state| view.return_addresses(code, state))
    }

    /// Where the functions that a lane is in begin.
    pub fn entries(&mut self, wave: WaveId, lane: Lane) -> Result<Vec<u64>> {
        let (pc, returns) = (self.pc(wave)?, self.return_addresses(wave, lane)?);
        let entry = |address: u64| {
            let Placed { shadow, bias } = self.code.map().find(address)?;
            Some(shadow.function_at(address.wrapping_sub(*bias))?.range.start.wrapping_add(*bias))
        };
        Ok([pc].into_iter().chain(returns).filter_map(entry).collect())
    }

    /// Asks something of the view of a lane, which is kept for the next question.
    pub fn with_lane<T>(
        &mut self,
        wave: WaveId,
        lane: Lane,
        ask: impl FnOnce(&mut LaneView, &CodeMap, &mut dyn WaveState) -> T,
    ) -> Result<T> {
        if self.addresses.borrow().is_crowded() {
            self.addresses.borrow_mut().retain(&self.device.waves());
        }
        let mut state = self.device.wave(wave)?;
        self.view.take_if(|(other, view)| (*other, view.lane()) != (wave, lane));
        let new = || (wave, LaneView::new(lane, Naming::Lasting(Rc::clone(&self.addresses))));
        let (_, view) = self.view.get_or_insert_with(new);
        Ok(ask(view, self.code.map(), state.as_mut()))
    }

    /// Drops what has been worked out about a lane, after a write that may have changed it.
    pub(super) fn invalidate_view(&mut self) {
        self.view = None;
    }

    pub(super) fn resume(&mut self, resume: Resume) {
        self.invalidate_view();
        self.addresses.borrow_mut().forget_private();
        self.device.resume(resume);
    }
}
