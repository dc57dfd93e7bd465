//! AMD GPUs, through amd-dbgapi.
//!
//! `abi`, `client` and `library` are the binding. `doctor` and `topology` say whether it can work
//! here. A `device` waits for the program's runtime, and then has a `session`, which serves the
//! library's events; `run_control` moves its `waves`, and `stops` says why they stopped.

pub mod abi;
mod access;
mod architecture;
pub mod client;
mod code;
mod device;
mod doctor;
mod images;
pub mod library;
mod memory;
mod poller;
pub mod registers;
mod run_control;
mod session;
mod state;
mod stops;
mod topology;
mod watch;
mod waves;

use std::cell::LazyCell;
use std::rc::Rc;

use nix::unistd::Pid;

use super::{Backend, Device, Result, Vendor};
use crate::diagnosis::{Finding, Machine, has_problem};
use crate::isa::Isa;
use crate::isa::amdgpu::Amdgpu;
use device::AmdDevice;
use library::Library;

pub const VENDOR: Vendor = Vendor {
    name: "amd",
    title: "AMD GPU",
    apis: &["libamdhip64.so"],
    drivers: &["libhsa-runtime64.so"],
    section: None,
    calls: &["hip", "nccl"],
    has_gpu: doctor::has_gpu,
    is_set_up: None,
    start: |is_a_guess| Box::new(Amd::new(is_a_guess)),
};

/// What the doctor has found.
struct Readiness {
    findings: Vec<Finding>,
    /// The library, unless the findings have a problem.
    library: Option<Rc<Library>>,
}

/// The readiness that the back end shares with its devices. The library is large, so nothing is
/// checked until a program turns out to use the GPU.
type Shared = Rc<LazyCell<Readiness>>;

struct Amd {
    readiness: Shared,
    awaits_runtime: bool,
}

impl Amd {
    /// Unless it `awaits_runtime`, the back end attaches to every program, even one linked
    /// statically.
    fn new(awaits_runtime: bool) -> Self {
        let check = || {
            let (findings, library) = doctor::run(&Machine::here());
            Readiness {
                library: library.filter(|_| !has_problem(&findings)).map(Rc::new),
                findings,
            }
        };
        Self { readiness: Rc::new(LazyCell::new(check)), awaits_runtime }
    }
}

fn targets() -> Vec<String> {
    let mut targets: Vec<_> =
        topology::gpus(&Machine::here()).into_iter().map(|node| node.target).collect();
    // With this the runtime takes every GPU for the one that it names, as in `10.3.0`.
    let pretence = std::env::var("HSA_OVERRIDE_GFX_VERSION").unwrap_or_default();
    if let [Ok(major), Ok(minor), Ok(step)] =
        pretence.split('.').map(str::parse).collect::<Vec<_>>()[..]
    {
        targets.fill(topology::target_name(major, minor, step));
    }
    targets
}

impl Backend for Amd {
    fn isa(&self) -> &'static dyn Isa {
        &Amdgpu
    }

    fn check(&mut self) -> Vec<Finding> {
        self.readiness.findings.clone()
    }

    fn targets(&self) -> Vec<String> {
        targets()
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        Ok(Box::new(AmdDevice::new(pid, Rc::clone(&self.readiness), self.awaits_runtime)))
    }
}
