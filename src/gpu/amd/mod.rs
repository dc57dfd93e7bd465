//! AMD GPUs, through amd-dbgapi.
//!
//! `abi`, `client` and `library` are the binding. `doctor` and `topology` say whether it can work
//! here. A `device` waits for the program's runtime, and then has a `session`, which serves the
//! library's events; `run_control` moves its `waves`, and `stops` says why they stopped.

pub mod abi;
mod access;
pub mod architecture;
pub mod client;
mod code;
mod device;
mod doctor;
pub mod library;
mod memory;
mod poller;
mod readiness;
pub mod registers;
mod run_control;
mod session;
mod state;
mod stops;
mod topology;
mod watch;
mod waves;

use std::path::Path;

use nix::unistd::Pid;

use super::{Backend, Device, Result, Vendor};
use crate::diagnosis::{Finding, Machine};
use crate::host::linkage;
use crate::isa::Isa;
use crate::isa::amdgpu::Amdgpu;
use device::AmdDevice;
use readiness::ReadinessCache;

/// How the file name of ROCr begins.
const RUNTIME: &str = "libhsa-runtime64.so";

pub const VENDOR: Vendor = Vendor {
    name: "amd",
    title: "AMD GPU",
    apis: &["libamdhip64.so"],
    drivers: &[RUNTIME],
    section: None,
    calls: &["hip", "nccl"],
    has_gpu: doctor::has_gpu,
    is_set_up: None,
    core_format: None,
    fault_watch: None,
    helper: None,
    start: |is_a_guess| {
        Box::new(Amd { readiness: ReadinessCache::default(), awaits_runtime: is_a_guess })
    },
};

struct Amd {
    readiness: ReadinessCache,
    /// Otherwise the back end attaches to every program, even one linked statically.
    awaits_runtime: bool,
}

fn is_runtime(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(RUNTIME.as_bytes()))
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

    fn expect(&mut self, program: &Path) {
        let libraries = linkage::files(program, &Vec::from_iter(std::env::vars_os()));
        let runtime = libraries.into_values().flatten().find(|file| is_runtime(file));
        self.readiness.for_runtime(runtime.as_deref());
    }

    fn check(&mut self) -> Vec<Finding> {
        self.readiness.for_runtime(None).findings
    }

    fn targets(&self) -> Vec<String> {
        targets()
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        Ok(Box::new(AmdDevice::new(pid, self.readiness.clone(), self.awaits_runtime)))
    }
}
