//! Attaches to a process's GPUs.
//!
//! The driver lets a debugger attach only once the program has opened its GPU, and tells nobody when
//! that is. So it is tried whenever the program loads a library or calls the loader in earnest, and
//! from time to time for a program whose own copy of the loader is stripped. A try that comes too early
//! may take a second for each GPU.

use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::loader::{AttachedGpu, Failure, Gpu, Outcome};
use super::{VARIABLE, abi};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// After a failed try, none is made on the off chance for this many times as long as it took.
const BACKOFF_FACTOR: u32 = 20;
const DEVICES: &str = "/dev/dri";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The program has surely opened its GPU by now.
    Hook,
    /// The debugger has come to a program that was running.
    LateAttach,
    Library,
    Poll,
}

pub struct Attempts {
    next_poll: Instant,
    backs_off_until: Instant,
    /// Whether the last try found some GPUs ready and others not, as in the middle of `zeInit`.
    was_partial: bool,
}

impl Attempts {
    pub fn new() -> Self {
        Self { next_poll: Instant::now(), backs_off_until: Instant::now(), was_partial: false }
    }

    pub fn time_to_next(&self) -> Duration {
        self.next_poll.saturating_duration_since(Instant::now())
    }

    /// Tries to attach. Returns all the GPUs that will ever be attached, and what to say of those
    /// that are missing; or `None` if it is too early.
    pub fn make(
        &mut self,
        gpus: &[Gpu],
        pid: Pid,
        trigger: Trigger,
    ) -> Option<(Vec<AttachedGpu>, Option<String>)> {
        let start = Instant::now();
        match trigger {
            Trigger::Poll if start < self.next_poll => return None,
            Trigger::Library if start < self.backs_off_until => return None,
            _ => self.next_poll = start + RETRY_INTERVAL,
        }
        if matches!(trigger, Trigger::Library | Trigger::Poll) && !may_have_gpu_open(pid) {
            return None;
        }
        let tries: Vec<_> = gpus.iter().flat_map(|gpu| attach(gpu, pid)).collect();
        let failure = tries.iter().find_map(|outcome| outcome.as_ref().err()).copied();
        let (wanted, gpus) = (tries.len(), Vec::from_iter(tries.into_iter().flatten()));
        let Some(failure) = failure else { return Some((gpus, None)) };
        // In the middle of the program's `zeInit`, the driver may give any answer.
        let is_final = match trigger {
            Trigger::Hook => true,
            Trigger::LateAttach => !gpus.is_empty() || !is_early(failure),
            Trigger::Poll => !gpus.is_empty() && self.was_partial,
            Trigger::Library => false,
        };
        if is_final {
            let complaint = complaint(failure, gpus.len(), wanted);
            return Some((gpus, Some(complaint)));
        }
        self.was_partial = !gpus.is_empty();
        self.backs_off_until = Instant::now() + BACKOFF_FACTOR * start.elapsed();
        self.next_poll = self.next_poll.max(self.backs_off_until);
        None
    }
}

/// Attaches to a GPU's tiles, or failing that to the whole GPU. With tiles, other processes can be
/// debugged on the others.
fn attach(gpu: &Gpu, pid: Pid) -> Vec<Outcome<AttachedGpu>> {
    let tiles = gpu.tiles().unwrap_or_default();
    let tiles: Vec<_> = tiles.iter().map(|tile| tile.attach(pid)).collect();
    if tiles.iter().any(Outcome::is_ok) { tiles } else { vec![gpu.attach(pid)] }
}

/// Whether the process has a render node open, or the machine reaches its GPUs in some other way.
fn may_have_gpu_open(pid: Pid) -> bool {
    let is_gpu = |file: std::fs::DirEntry| {
        std::fs::read_link(file.path()).is_ok_and(|target| target.starts_with(DEVICES))
    };
    let files = std::fs::read_dir(format!("/proc/{pid}/fd"));
    let has_nodes = Path::new(DEVICES).exists();
    !has_nodes || files.map_or(true, |files| files.flatten().any(is_gpu))
}

fn is_early(failure: Failure) -> bool {
    matches!(failure.status, abi::RESULT_NOT_READY | abi::RESULT_ERROR_NOT_AVAILABLE)
}

fn complaint(failure: Failure, attached: usize, wanted: usize) -> String {
    let remedy = match failure.status {
        abi::RESULT_ERROR_NOT_AVAILABLE => "another debugger may have the GPU; end that one",
        abi::RESULT_ERROR_INSUFFICIENT_PERMISSIONS => "run wavestub as the program's user",
        _ => "a server debugs one process on each GPU; see also `wavestub doctor --gpu intel`",
    };
    let loss = match attached {
        0 => "kernels cannot be debugged, but host debugging goes on".into(),
        _ => format!("kernels will stop on only {attached} of {wanted} GPUs or tiles"),
    };
    format!("{loss}: {failure}; {remedy}")
}

pub fn has_variable(pid: Pid) -> bool {
    crate::host::procfs::variables(pid)(VARIABLE).as_deref() == Some("1")
}
