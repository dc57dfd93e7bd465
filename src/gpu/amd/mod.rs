//! AMD GPUs, through amd-dbgapi.
//!
//! `abi`, `client` and `library` are the binding. `checks` and `topology` say whether it can work
//! here. A `device` waits for the program's runtime, and then has a `session`, which serves the
//! library's events; `motion` moves its `waves`, and `stops` says why they stopped.

pub mod abi;
mod access;
mod architecture;
mod checks;
pub mod client;
mod code;
mod device;
pub mod library;
mod memory;
mod motion;
mod poller;
pub mod registers;
mod session;
mod state;
mod stops;
mod topology;
mod watch;
mod waves;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::rc::Rc;

use nix::unistd::Pid;

use super::{Backend, Device, Result};
use crate::diagnosis::{Finding, Machine, has_problem};
use crate::isa::Isa;
use crate::isa::amdgpu::Amdgpu;
pub use checks::has_gpu;
use device::AmdDevice;
use library::Library;

/// How the file names begin of the libraries through which a program reaches an AMD GPU.
const RUNTIMES: [&str; 2] = ["libhsa-runtime64.so", "libamdhip64.so"];

pub fn is_runtime_library(name: &str) -> bool {
    RUNTIMES.iter().any(|runtime| name.starts_with(runtime))
}

/// What the checks have found.
struct Readiness {
    findings: Vec<Finding>,
    /// Unless there is a problem.
    library: Option<Rc<Library>>,
}

/// The library is large, so nothing is checked until a program turns out to use the GPU.
type Shared = Rc<LazyCell<Readiness>>;

pub struct Amd {
    readiness: Shared,
    awaits_runtime: bool,
}

impl Amd {
    /// Unless it `awaits_runtime`, it attaches to every program, even one linked statically.
    pub fn new(awaits_runtime: bool) -> Self {
        let check = || {
            let (findings, library) = checks::run(&Machine::here());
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

    fn environment(&mut self, _: &[(OsString, OsString)]) -> Result<Vec<(OsString, OsString)>> {
        Ok(Vec::new())
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        Ok(Box::new(AmdDevice::new(pid, Rc::clone(&self.readiness), self.awaits_runtime)))
    }
}
