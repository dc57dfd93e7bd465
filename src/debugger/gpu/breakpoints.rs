//! Breakpoints in GPU code.
//!
//! gdb takes all breakpoints out at each stop, and one whenever it steps past it. The device keeps
//! them until it is clear that they are not coming back, so no wave slips by in between.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Gpu;
use super::catalog::Entry;
use crate::debugger::{Breakpoint, Result};
use crate::shadow::Placed;

#[derive(Debug, Default)]
pub struct Breakpoints {
    /// What the client has set.
    pub set: HashMap<u64, Breakpoint>,
    /// Those that it has removed, perhaps only to step past them.
    pub lifted: HashSet<u64>,
    /// Those that were set when it last resumed anything.
    pub familiar: HashSet<u64>,
    /// Those at which the user has seen a wave stop.
    pub seen: HashSet<u64>,
    /// Ours, at the start of every kernel, if the user wants to stop at each launch.
    pub at_launch: HashSet<u64>,
    pub breaks_on_launch: bool,
    on_device: BTreeSet<u64>,
}

impl Breakpoints {
    /// Those that the client has set since it last resumed anything.
    pub fn unfamiliar(&self) -> impl Iterator<Item = (u64, &Breakpoint)> {
        let all = self.set.iter().map(|(address, breakpoint)| (*address, breakpoint));
        all.filter(|(address, _)| !self.familiar.contains(address))
    }
}

impl Gpu {
    pub fn owns_code(&self, address: u64) -> bool {
        self.catalog.map.find(address).is_some() || self.device.other_form(address).is_some()
    }

    pub fn insert_breakpoint(&mut self, address: u64, breakpoint: Breakpoint) -> Result<()> {
        self.plant(address)?;
        let is_new = !self.is_breakpoint(address);
        if is_new && self.catalog.at(address).is_none() {
            self.messages.push(format!(
                "no GPU code is at {address:#x} yet; the breakpoint waits for a module there"
            ));
        }
        self.breakpoints.lifted.remove(&address);
        self.breakpoints.set.insert(address, breakpoint);
        Ok(())
    }

    pub fn remove_breakpoint(&mut self, address: u64) {
        if self.breakpoints.set.remove(&address).is_some() {
            self.breakpoints.lifted.insert(address);
            self.control.reconsider();
        }
    }

    /// Whether a breakpoint at this host address is only the other half of one in a kernel, which
    /// gdb has also set in the stub that has the kernel's name and lines.
    pub fn is_meant_for_kernel(&self, address: u64) -> bool {
        let kernel = self.catalog.kernel_of_stub(address);
        let is_inside = |other: &u64| self.catalog.place(*other).function.as_deref() == kernel;
        !self.is_lost && kernel.is_some() && self.breakpoints.set.keys().any(is_inside)
    }

    pub fn break_on_launch(&mut self, enabled: bool) {
        self.breakpoints.breaks_on_launch = enabled;
        self.control.reconsider();
    }

    pub(super) fn is_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.set.contains_key(&address) || self.breakpoints.lifted.contains(&address)
    }

    /// Sets those that were given by address before their code was loaded.
    pub(super) fn plant_early_breakpoints(&mut self) {
        let early = self.breakpoints.set.keys().copied();
        for address in early.filter(|at| self.device.other_form(*at).is_some()).collect::<Vec<_>>()
        {
            let refusal = self.plant(address).err();
            self.messages.extend(refusal.map(|why| format!("cannot set a breakpoint: {why}")));
        }
    }

    fn plant(&mut self, address: u64) -> Result<()> {
        self.list_other_form(address);
        let is_real = !self.is_lost && self.catalog.at(address).is_some_and(Entry::is_on_device);
        if is_real && !self.breakpoints.on_device.contains(&address) {
            self.device.insert_breakpoint(address)?;
            self.breakpoints.on_device.insert(address);
        }
        Ok(())
    }

    /// Makes the device's breakpoints those that are needed now.
    pub(super) fn sync_breakpoints(&mut self) {
        let bodies = |entry: &Entry| {
            let kernels = entry.placed.shadow.kernels().iter();
            kernels.map(|kernel| kernel.body.wrapping_add(entry.placed.bias)).collect::<Vec<_>>()
        };
        let entries = self.catalog.entries.iter().filter(|_| self.breakpoints.breaks_on_launch);
        self.breakpoints.at_launch = entries.flat_map(bodies).collect();
        for address in self.breakpoints.at_launch.clone() {
            if let Err(error) = self.plant(address) {
                log::warn!("cannot break on launch at {address:#x}: {error}");
            }
        }
        let Breakpoints { set, lifted, at_launch, on_device, .. } = &self.breakpoints;
        let is_needed =
            |a: &u64| set.contains_key(a) || lifted.contains(a) || at_launch.contains(a);
        for address in on_device.iter().copied().filter(|a| !is_needed(a)).collect::<Vec<_>>() {
            self.breakpoints.on_device.remove(&address);
            let result = self.device.remove_breakpoint(address);
            self.check(result);
        }
    }

    pub(super) fn forget_breakpoints_in(&mut self, code: &Placed) {
        self.breakpoints.set.retain(|address, _| !code.contains(*address));
        self.breakpoints.on_device.retain(|address| !code.contains(*address));
    }

    pub(super) fn clear_breakpoints(&mut self) {
        self.breakpoints.set.clear();
        self.breakpoints.lifted.clear();
        self.sync_breakpoints();
        self.control.reconsider();
    }
}
