//! Intel GPUs, through Level Zero's debug interface.
//!
//! `abi` and `loader` are the binding, and `doctor` says whether it can work here. A `device` waits
//! until the program has opened its GPUs, and then has a `session` with them: their `modules`, and
//! the `threads` that have stopped, which `run_control` moves. `grid` says which work-items a
//! thread has.

pub mod abi;
mod attach;
mod calls;
mod device;
mod doctor;
mod grid;
mod hooks;
mod interrupt;
mod loader;
mod modules;
mod queues;
mod registers;
mod run_control;
mod session;
mod state;
mod stops;
mod threads;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::rc::Rc;

use nix::unistd::Pid;

use super::{Backend, Device, Result, Vendor};
use crate::diagnosis::{Finding, Machine, has_problem};
use crate::isa::{self, Isa};
pub use calls::API;
use doctor::Readiness;

/// The variable with which the driver prepares a program's GPUs for debugging, and drops any that
/// it cannot.
const VARIABLE: &str = "ZET_ENABLE_PROGRAM_DEBUGGING";

pub const VENDOR: Vendor = Vendor {
    name: "intel",
    title: "Intel GPU",
    apis: &[],
    drivers: &[loader::NAME],
    section: None,
    calls: &[],
    has_gpu: doctor::has_gpu,
    is_set_up: Some(doctor::has_kernel_support),
    core_format: None,
    fault_watch: None,
    helper: None,
    start: |_| Box::new(Intel(Rc::new(LazyCell::new(|| doctor::run(&Machine::here()))))),
};

/// The readiness that the back end shares with its devices. Starting the driver takes long, so
/// nothing is checked until a program may need it.
type Shared = Rc<LazyCell<Readiness>>;

struct Intel(Shared);

impl Backend for Intel {
    fn isa(&self) -> &'static dyn Isa {
        &isa::intel::Intel
    }

    fn check(&mut self) -> Vec<Finding> {
        self.0.findings.clone()
    }

    /// The user has set the variable, and the driver offers more than `/sys` tells.
    fn may_work_despite_problems(&self) -> bool {
        !self.0.gpus.is_empty()
    }

    /// The driver compiles a program's code for whatever GPU it has.
    fn targets(&self) -> Vec<String> {
        Vec::new()
    }

    fn environment(&mut self, _: &[(OsString, OsString)]) -> Result<Vec<(OsString, OsString)>> {
        if has_problem(&self.0.findings) {
            return Ok(Vec::new());
        }
        Ok(vec![(VARIABLE.into(), "1".into())])
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        Ok(Box::new(device::IntelDevice::new(pid, Rc::clone(&self.0))))
    }
}
