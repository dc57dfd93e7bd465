//! NVIDIA GPUs, through the CUDA Debugger API in the driver.
//!
//! Every call is a plain `request`, so that `live` can hand it to the `library` on a thread that may hang,
//! or to a `helper`, and in tests `recording` can keep it or answer it with no GPU. `api` gives the
//! calls `types`, and makes up for what an older `interface` lacks.
//! `handshake` attaches the server to the driver, `device` serves its events, `warps` knows what is
//! resident, `run_control` moves a few warps while the rest stand still, `state` shows one that is
//! stopped, and `faults` finds those that have failed, also at the `hooks` before the program ends.
//!
//! With no debugger attached, `watch` hears of faults from the `kernel_driver`. `core_dump` reads
//! the driver's own files.

mod apertures;
mod api;
mod calls;
mod code;
mod core_dump;
mod device;
mod doctor;
mod faults;
mod handshake;
mod helper;
mod hooks;
mod interface;
mod kernel_driver;
mod library;
mod live;
mod mover;
mod queues;
#[cfg(debug_assertions)]
mod recording;
mod rendezvous;
mod request;
mod run_control;
mod state;
mod types;
mod warps;
mod watch;

use std::cell::Cell;
use std::rc::Rc;

use nix::unistd::Pid;

use super::{Backend, Device, Result, Vendor};
use crate::diagnosis::{Finding, Machine};
use crate::isa::{self, Isa};
pub use calls::{DRIVER_API, RUNTIME_API};
use device::NvidiaDevice;

pub const VENDOR: Vendor = Vendor {
    name: handshake::NAME,
    title: "NVIDIA GPU",
    apis: &["libcudart.so", handshake::LIBCUDA],
    drivers: &[],
    section: Some(".nv_fatbin"),
    calls: &["cuda", "cu", "nccl"],
    has_gpu: doctor::has_gpu,
    is_set_up: None,
    core_format: Some(core_dump::FORMAT),
    fault_watch: Some(|pid| Box::new(watch::Watch::new(pid))),
    helper: Some(|| _ = helper::serve()),
    start: |_| Box::<Nvidia>::default(),
};

#[derive(Default)]
struct Nvidia {
    /// The process that this one's copy of the driver's library serves.
    owner: Rc<Cell<Option<Pid>>>,
    /// The names that compilers have for the GPUs, which are known only after a probe.
    targets: Vec<String>,
}

impl Backend for Nvidia {
    fn isa(&self) -> &'static dyn Isa {
        &isa::nvidia::Nvidia
    }

    /// Fails if the driver is missing or too old.
    fn require(&self) -> Result<()> {
        #[cfg(debug_assertions)]
        if recording::is_replaying() {
            return Ok(());
        }
        library::Library::open().map(drop)
    }

    fn check(&mut self) -> Vec<Finding> {
        #[cfg(debug_assertions)]
        if recording::is_replaying() {
            return Vec::new();
        }
        doctor::run(&Machine::here())
    }

    /// The program's first call of CUDA may load the driver and make its device nodes.
    fn may_work_despite_problems(&self) -> bool {
        true
    }

    fn probe(&mut self) -> Vec<Finding> {
        let findings;
        (findings, self.targets) = doctor::probe();
        findings
    }

    fn targets(&self) -> Vec<String> {
        self.targets.clone()
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        Ok(Box::new(NvidiaDevice::new(pid, Rc::clone(&self.owner))))
    }
}
