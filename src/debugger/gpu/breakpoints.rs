//! Breakpoints in GPU code.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::code::CodeObject;
use super::filter::Filter;
use super::inspector::Inspector;
use crate::debugger::{Breakpoint, Result};
use crate::shadow::Placed;

/// Whether a breakpoint that the client removes may come back at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Final,
    /// The device keeps the breakpoint until the next resume, and after that for as long as a wave
    /// is stepped over it, so that no other slips by.
    Provisional,
}

#[derive(Debug, Default)]
pub struct Breakpoints {
    set: HashMap<u64, Breakpoint>,
    removed_provisionally: HashMap<u64, Breakpoint>,
    filters: HashMap<u64, Filter>,
    /// The server's own, at the start of every kernel, if the user wants to stop at each launch.
    at_launch: Option<HashSet<u64>>,
    for_watches: HashSet<u64>,
    on_device: BTreeSet<u64>,
    /// The addresses on the device that may have ceased to be needed.
    doubtful: BTreeSet<u64>,
}

impl Breakpoints {
    pub fn get(&self, address: u64) -> Option<&Breakpoint> {
        self.set.get(&address)
    }

    /// The breakpoint at an address, even if it is out for the moment.
    pub fn get_or_removed(&self, address: u64) -> Option<&Breakpoint> {
        self.get(address).or_else(|| self.removed_provisionally.get(&address))
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.set.keys().copied()
    }

    pub(super) fn filter(&self, address: u64) -> Option<&Filter> {
        self.filters.get(&address)
    }

    /// Gives the breakpoint at an address a filter, or takes its filter away.
    pub fn set_filter(&mut self, address: u64, filter: Option<Filter>) {
        match filter {
            Some(filter) => _ = self.filters.insert(address, filter),
            None => _ = self.filters.remove(&address),
        }
    }

    /// The addresses of the client's breakpoints, with those that are out for the moment.
    pub fn addresses_with_removed(&self) -> Vec<u64> {
        self.set.keys().chain(self.removed_provisionally.keys()).copied().collect()
    }

    pub fn is_at_launch(&self, address: u64) -> bool {
        self.at_launch.as_ref().is_some_and(|all| all.contains(&address))
    }

    pub fn insert(
        &mut self,
        inspector: &mut Inspector,
        address: u64,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        self.put_on_device(inspector, address)?;
        if self.get_or_removed(address).is_none() && inspector.code.at(address).is_none() {
            inspector.device.add_message(format!(
                "no GPU code is at {address:#x} yet; the breakpoint waits for a module there"
            ));
        }
        self.removed_provisionally.remove(&address);
        self.set.insert(address, breakpoint);
        Ok(())
    }

    pub fn remove(&mut self, address: u64, removal: Removal) {
        let Some(breakpoint) = self.set.remove(&address) else { return };
        match removal {
            Removal::Final => _ = self.doubtful.insert(address),
            Removal::Provisional => _ = self.removed_provisionally.insert(address, breakpoint),
        }
    }

    /// Makes the provisional removals final, but for those that a wave is stepped over.
    pub fn confirm_removals(&mut self, is_stepped_over: impl Fn(u64) -> bool) {
        let gone = self.removed_provisionally.extract_if(|address, _| !is_stepped_over(*address));
        self.doubtful.extend(gone.map(|(address, _)| address));
    }

    pub fn break_on_launch(&mut self, inspector: &mut Inspector, enabled: bool) {
        self.doubtful.extend(self.at_launch.take().into_iter().flatten());
        self.at_launch = enabled.then(HashSet::new);
        self.follow_code(inspector);
    }

    /// Sets the breakpoints that code which has just come needs: those at its kernels' starts, and
    /// those that were given by address before it was loaded.
    pub fn follow_code(&mut self, inspector: &mut Inspector) {
        for address in self.in_other_form(inspector) {
            if let Err(why) = self.put_on_device(inspector, address) {
                inspector.device.add_message(format!("cannot set a breakpoint: {why}"));
            }
        }
        let Some(at_launch) = &mut self.at_launch else { return };
        *at_launch = inspector.kernel_starts();
        let addresses = at_launch.clone();
        self.put_own_on_device(inspector, addresses);
    }

    /// Replaces the breakpoints that take the place of watchpoints.
    pub fn set_for_watches(&mut self, inspector: &mut Inspector, addresses: HashSet<u64>) {
        self.doubtful.extend(std::mem::replace(&mut self.for_watches, addresses.clone()));
        self.put_own_on_device(inspector, addresses);
    }

    fn put_own_on_device(&mut self, inspector: &mut Inspector, addresses: HashSet<u64>) {
        for address in BTreeSet::from_iter(addresses) {
            if let Err(error) = self.put_on_device(inspector, address) {
                log::warn!("cannot set a breakpoint of our own at {address:#x}: {error}");
            }
        }
    }

    /// The addresses of the client's breakpoints that the device takes in two forms.
    pub fn in_other_form(&self, inspector: &Inspector) -> Vec<u64> {
        let device = inspector.device.raw();
        self.addresses().filter(|address| device.other_form(*address).is_some()).collect()
    }

    fn put_on_device(&mut self, inspector: &mut Inspector, address: u64) -> Result<()> {
        let is_loaded = inspector.code.at(address).is_some_and(CodeObject::is_on_device);
        if is_loaded && !inspector.device.is_lost() && !self.on_device.contains(&address) {
            inspector.device.raw_mut().insert_breakpoint(address)?;
            self.on_device.insert(address);
        }
        Ok(())
    }

    pub fn has_unneeded(&self) -> bool {
        !self.doubtful.is_empty()
    }

    /// Takes from the device the breakpoints that are needed no more.
    pub fn remove_unneeded(&mut self, inspector: &mut Inspector) {
        for address in std::mem::take(&mut self.doubtful) {
            let is_needed = self.get_or_removed(address).is_some()
                || self.is_at_launch(address)
                || self.for_watches.contains(&address);
            if !is_needed && self.on_device.remove(&address) {
                let result = inspector.device.raw_mut().remove_breakpoint(address);
                inspector.device.report_error(result);
            }
        }
    }

    /// Forgets the breakpoints in code that is gone.
    pub fn forget_in(&mut self, code: &Placed) {
        self.set.retain(|address, _| !code.contains(*address));
        self.filters.retain(|address, _| !code.contains(*address));
        self.on_device.retain(|address| !code.contains(*address));
    }

    pub fn clear(&mut self, inspector: &mut Inspector) {
        let on_device = std::mem::take(&mut self.on_device);
        *self = Self { doubtful: on_device.clone(), on_device, ..Self::default() };
        self.remove_unneeded(inspector);
    }
}
