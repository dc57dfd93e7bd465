//! Chooses what a process runs on: the stand-in for HIP or AMD's own, and which GPU that one sees.
//!
//! The stand-in starts sooner and lets gdb at a program's kernels before they are loaded, so it takes
//! every program that it can serve in full.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use super::files::ROCR;
use super::wire::{Action, MAX_TEXT};
use super::{hip, is_runtime_library};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::{linkage, maps, procfs};
use crate::isa::amdgpu::bundle;
use crate::isa::amdgpu::target::Target;

/// With `rocm` or `stand-in`, a program's environment makes the choice.
const VARIABLE: &str = "WAVESTUB_SIM_HIP";
/// A function that came with HIP 5.6. An older HIP cannot load the code of today's compilers.
const SIGN_OF_RECENT_HIP: &str = "hipArrayGetInfo";
/// The libraries that use the driver with no HIP in between.
const BELOW_HIP: [&str; 2] = [ROCR, "libomptarget"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hip {
    StandIn,
    Real(PathBuf),
}

impl Hip {
    /// The reply to [`CHOOSE_HIP`](super::wire::CHOOSE_HIP).
    pub fn actions(&self, room: u64) -> Vec<Action> {
        let Self::Real(path) = self else { return vec![Action::Return(0)] };
        let bytes =
            path.as_os_str().as_encoded_bytes().iter().copied().take(MAX_TEXT - 1).collect();
        vec![Action::Store { address: room, bytes }, Action::Return(1)]
    }
}

/// The files that a process has mapped to run, its program first.
fn mapped_files(pid: Pid) -> Vec<PathBuf> {
    let mapped = maps::read(pid).into_iter().filter(|it| it.is_executable && it.inode != 0);
    let program = std::fs::read_link(format!("/proc/{pid}/exe"));
    let mut files = Vec::from_iter(program.into_iter().chain(mapped.map(|it| it.name)));
    files.dedup();
    files
}

fn open(path: &Path) -> Option<Elf> {
    Elf::open(&Root::default(), path)
}

fn is_hip(name: &OsStr) -> bool {
    name.to_str().is_some_and(is_runtime_library)
}

/// `opened` is the name by which the process opens HIP while it runs, if it does.
pub fn hip(pid: Pid, opened: Option<&Path>) -> Hip {
    let (mapped, environment) = (mapped_files(pid), procfs::environment(pid));
    if let Some(real) =
        mapped.iter().find(|path| path.file_name().is_some_and(is_hip) && path.exists())
    {
        return Hip::Real(real.clone());
    }
    // Joining leaves an absolute path as it is.
    let opened = opened.map(|name| match name.components().count() {
        1 => name.into(),
        _ => Path::new(&format!("/proc/{pid}/cwd")).join(name),
    });
    let linked = linkage::of_process(&mapped, opened.as_deref(), &environment, is_hip);
    let (hips, others): (Vec<_>, Vec<_>) =
        linked.into_iter().partition(|(name, _)| Path::new(name).file_name().is_some_and(is_hip));
    let Some(real) = hips.into_iter().find_map(|(_, path)| path) else { return Hip::StandIn };
    let forced = environment.iter().find(|(name, _)| name == VARIABLE);
    let is_needed = match forced.and_then(|(_, value)| value.to_str()) {
        Some("rocm") => true,
        Some("stand-in") => false,
        _ => {
            let files = mapped.iter().chain(others.iter().flat_map(|(_, path)| path));
            needs_real(&real, &Vec::from_iter(files), opened.is_some())
        }
    };
    if is_needed { Hip::Real(real) } else { Hip::StandIn }
}

/// Whether a process with these files needs more than the stand-in has, and this HIP has it.
fn needs_real(real: &Path, files: &[&PathBuf], is_opened: bool) -> bool {
    let is_recent = open(real).is_some_and(|hip| hip.symbol(SIGN_OF_RECENT_HIP).is_some());
    let home = |path: &Path| path.canonicalize().ok()?.parent().map(Path::to_owned);
    let needs = |path: &&PathBuf| {
        let Some(file) = open(path) else { return false };
        let needed = file.needed();
        let uses_hip = needed.iter().any(|name| is_hip(name));
        let is_below_hip = |name: &&OsStr| {
            BELOW_HIP.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        let is_part_of_rocm = || uses_hip && home(path) == home(real);
        let mut calls =
            file.imports().into_iter().filter(|name| uses_hip && name.starts_with("hip"));
        match is_recent {
            true => needed.iter().any(is_below_hip) || is_part_of_rocm() || hip::refuses_any(calls),
            false => calls.any(|name| name.starts_with("hiprtc")),
        }
    };
    // What a program will ask of a library that it opens cannot be known.
    (is_opened && is_recent) || files.iter().any(needs)
}

/// Whether a program has OpenMP's code for the GPU, and this machine no runtime for OpenMP to open.
pub fn lacks_runtime(program: &Path) -> bool {
    let runtime = Path::new(ROCR).with_extension("so");
    let search = || {
        let environment = Vec::from_iter(std::env::vars_os());
        linkage::of_process(&[program.into()], Some(&runtime), &environment, |_| true)
    };
    open(program).is_some_and(|file| bundle::for_openmp(file.bytes()).is_some())
        && search().get(runtime.as_os_str()).is_none_or(Option::is_none)
}

/// The GPU that a process's files have code for. Where they differ, the earlier file counts.
pub fn target(pid: Pid) -> Target {
    let mut fitting = Target::SIMULATED.to_vec();
    for file in mapped_files(pid)
        .iter()
        .filter_map(|name| Elf::map(&maps::open(pid, &Root::default(), name)?))
    {
        let Some(Ok(bundle)) = bundle::embedded(file.bytes()).next() else { continue };
        let is_built_for =
            |target: &Target| bundle.images.iter().any(|it| it.target == target.name());
        if fitting.iter().any(is_built_for) {
            fitting.retain(is_built_for);
        }
        if fitting.len() == 1 {
            break;
        }
    }
    fitting[0]
}
