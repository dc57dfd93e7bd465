//! Breakpoints, wherever their code is, and what happens when one is hit.

use std::io::Write;
use std::rc::Rc;

use super::agent::{Context, Expression};
use super::breakpoint_sites::Purpose;
use super::{Debugger, Result, Syscalls};
use crate::host::{HardwarePoint, Pid};

/// All that the client has set at one address.
#[derive(Clone, Debug, Default)]
pub struct Breakpoint {
    /// With none, every hit counts; otherwise one must hold.
    pub conditions: Rc<[Expression]>,
    /// With any, a hit runs them in place of stopping.
    pub commands: Rc<[Expression]>,
    /// The commands are to go on running when the client has gone.
    pub outlasts_client: bool,
}

impl Breakpoint {
    /// Whether the thread or lane must stop. A condition that cannot be evaluated counts as true,
    /// so that the client tries it too and tells the user what is wrong. But one on
    /// `threadIdx`, in a function that both sides have, does not hold for a host thread.
    pub(super) fn hit(&self, context: &mut dyn Context) -> bool {
        let mut output = Vec::new();
        let holds = |condition: &Expression| match condition.evaluate(context, &mut output) {
            Some(value) => value != 0,
            None => !context.was_misaddressed(),
        };
        if !self.conditions.is_empty() && !self.conditions.iter().any(holds) {
            return false;
        }
        let failed = self.commands.iter().any(|c| c.evaluate(context, &mut output).is_none());
        // Standard output may carry the protocol.
        let _ = std::io::stderr().write_all(&output);
        self.commands.is_empty() || failed
    }
}

impl Debugger {
    /// Inserting again replaces the conditions and commands.
    pub fn insert_breakpoint(
        &mut self,
        pid: Pid,
        address: u64,
        hardware: bool,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        let (process, host) = self.process_and_host(pid)?;
        if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.owns_code(address)) {
            return gpu.insert_breakpoint(address, breakpoint);
        }
        if !hardware {
            return Ok(process.sites.borrow_mut().insert(host, pid, address, breakpoint)?);
        }
        process.hardware_breakpoints.insert(address, breakpoint);
        self.install_hardware_points(pid).inspect_err(|_| {
            self.processes.entry(pid).and_modify(|p| drop(p.hardware_breakpoints.remove(&address)));
        })
    }

    /// Removing what is not there is no error: a GPU's code may have been unloaded.
    pub fn remove_breakpoint(&mut self, pid: Pid, address: u64, hardware: bool) -> Result<()> {
        let (process, host) = self.process_and_host(pid)?;
        if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.owns_code(address)) {
            gpu.remove_breakpoint(address);
            return Ok(());
        }
        if !hardware {
            return Ok(process.sites.borrow_mut().remove(host, pid, address, Purpose::Client)?);
        }
        process.hardware_breakpoints.remove(&address);
        self.install_hardware_points(pid)
    }

    pub(super) fn install_hardware_points(&mut self, pid: Pid) -> Result<()> {
        let (process, host) = self.process_and_host(pid)?;
        let watches = process.hardware_watchpoints.iter();
        let mut points: Vec<_> = watches.map(|watch| watch.watchpoint.on_processor()).collect();
        points.extend(process.hardware_breakpoints.keys().copied().map(HardwarePoint::breakpoint));
        host.set_hardware_points(pid, &points)?;
        self.refresh_threads(pid);
        Ok(())
    }

    /// Whether a process has commands that are meant to run with no client.
    pub fn has_lasting_commands(&self, pid: Pid) -> bool {
        self.process(pid).is_ok_and(|process| !process.sites.borrow().lasting().is_empty())
    }

    /// Removes all that would stop a process's host threads.
    pub(super) fn clear_breakpoints(&mut self, pid: Pid) {
        let _ = self.change_page_watches(pid, Vec::clear);
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        process.sites.borrow_mut().remove_all(host, pid);
        process.hardware_breakpoints.clear();
        process.hardware_watchpoints.clear();
        process.syscalls = Syscalls::None;
        let _ = self.install_hardware_points(pid);
    }
}
