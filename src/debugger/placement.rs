//! Puts breakpoints and watchpoints where their addresses are: on the host, on the GPU, or on both.

use super::Result;
use super::api_calls::ApiCalls;
use super::breakpoint_sites::Purpose;
use super::breakpoints::Breakpoint;
use super::compared_watches;
use super::controller::Controller;
use super::events::Selector;
use super::gpu::{Reach, Removal};
use super::settings::Syscalls;
use super::watchpoints::{HardwarePoints, Watchpoint};
use crate::host::Pid;

/// Inserting again replaces the conditions and commands.
pub fn insert_breakpoint(
    controller: &mut Controller,
    pid: Pid,
    address: u64,
    hardware: bool,
    breakpoint: Breakpoint,
) -> Result<()> {
    let (process, host) = controller.process_and_host(pid)?;
    if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.owns_code(address)) {
        return gpu.insert_breakpoint(address, breakpoint);
    }
    if !hardware {
        return Ok(process.sites.borrow_mut().insert(host, pid, address, breakpoint)?);
    }
    process.hardware.insert_breakpoint(address, breakpoint);
    let result = install_hardware_points(controller, pid);
    if result.is_err() {
        controller.processes_mut().get_mut(pid)?.hardware.remove_breakpoint(address);
    }
    result
}

/// Removing what is not there is no error: a GPU's code may have been unloaded.
pub fn remove_breakpoint(
    controller: &mut Controller,
    pid: Pid,
    address: u64,
    hardware: bool,
    removal: Removal,
) -> Result<()> {
    let (process, host) = controller.process_and_host(pid)?;
    if let Some(gpu) = process.gpu.as_mut().filter(|gpu| gpu.owns_code(address)) {
        gpu.control.breakpoints.remove(address, removal);
        return Ok(());
    }
    if !hardware {
        return Ok(process.sites.borrow_mut().remove(host, pid, address, Purpose::Client)?);
    }
    process.hardware.remove_breakpoint(address);
    install_hardware_points(controller, pid)
}

/// On the host, a watchpoint that the debug registers cannot hold becomes a wide watch if it can.
pub fn insert_watchpoint(controller: &mut Controller, pid: Pid, asked: Watchpoint) -> Result<()> {
    let (process, host) = controller.process_and_host(pid)?;
    let reach = match &mut process.gpu {
        Some(gpu) => gpu.control.watchpoints.insert(&mut gpu.inspector, host, asked)?,
        None => Reach::Host(asked.address),
    };
    let Reach::Host(address) = reach else { return Ok(()) };
    process.hardware.insert_watchpoint(host, pid, asked, address);
    let Err(error) = install_hardware_points(controller, pid) else { return Ok(()) };
    let _ = remove_watchpoint(controller, pid, asked);
    let (process, host) = controller.process_and_host(pid)?;
    let watch = process.new_wide_watch(host, Watchpoint { address, ..asked }).ok_or(error)?;
    process.wide_watches.insert(watch);
    controller.pause(Selector::Process(pid));
    Ok(())
}

pub fn remove_watchpoint(controller: &mut Controller, pid: Pid, asked: Watchpoint) -> Result<()> {
    let process = controller.processes_mut().get_mut(pid)?;
    if let Some(gpu) = &mut process.gpu {
        gpu.control.watchpoints.remove(&mut gpu.inspector, asked)?;
    }
    if process.hardware.remove_watchpoint(asked) {
        return install_hardware_points(controller, pid);
    }
    process.wide_watches.remove(asked);
    Ok(())
}

/// Removes all that would stop a process's host threads, the debugger's own breakpoints included.
pub fn clear_breakpoints(controller: &mut Controller, pid: Pid) {
    controller.pause(Selector::Process(pid));
    compared_watches::abandon(controller, pid);
    let Ok((process, host)) = controller.process_and_host(pid) else { return };
    process.sites.borrow_mut().remove_all(host, pid);
    process.api_calls = ApiCalls::default();
    process.hardware = HardwarePoints::default();
    process.wide_watches.clear();
    process.set_syscalls(Syscalls::None);
    let _ = install_hardware_points(controller, pid);
}

/// A thread gets its debug registers when it is started, so running threads are paused.
fn install_hardware_points(controller: &mut Controller, pid: Pid) -> Result<()> {
    let (process, host) = controller.process_and_host(pid)?;
    process.hardware.install(host, pid)?;
    controller.pause(Selector::Process(pid));
    Ok(())
}
