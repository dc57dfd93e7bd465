//! Picks the back end for a program, by what it links to and what the machine has.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Backend, Error, Result, Wakeups, nvidia, sim};
use crate::host::elf::Elf;
use crate::host::files::Root;

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Pick by what the program uses and the machine has
    #[default]
    Auto,
    /// The software GPU, which runs HIP programs on any machine
    Sim,
    Nvidia,
    Amd,
    Intel,
    /// Debug host threads only
    None,
}

/// Names a back end that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BackendId(usize);

/// The back ends in use. Each is started when the first program needs it.
pub struct Backends {
    wanted: Kind,
    started: Vec<(Kind, Box<dyn Backend>)>,
}

/// A back end, or none, and what the user should know about the choice.
#[derive(Debug, Default)]
pub struct Choice {
    pub backend: Option<BackendId>,
    pub note: Option<String>,
}

impl Backends {
    /// Fails if a back end was asked for by name and cannot work here.
    pub fn new(wanted: Kind) -> Result<Self> {
        let mut backends = Self { wanted, started: Vec::new() };
        if wanted == Kind::Nvidia {
            nvidia::Nvidia::check()?;
        }
        if !matches!(wanted, Kind::Auto | Kind::None) {
            backends.start(wanted)?;
        }
        Ok(backends)
    }

    fn start(&mut self, kind: Kind) -> Result<BackendId> {
        if let Some(id) = self.find(kind) {
            return Ok(id);
        }
        let missing = |vendor: &str| {
            Err(Error::Lost(format!(
                "this version cannot debug {vendor} hardware; `--gpu sim` runs HIP kernels on \
                 the software GPU, and `--gpu none` debugs host threads only"
            )))
        };
        let backend: Box<dyn Backend> = match kind {
            Kind::Sim | Kind::Auto | Kind::None => Box::new(sim::Sim::new()?),
            Kind::Nvidia => Box::new(nvidia::Nvidia::default()),
            Kind::Amd => return missing("AMD"),
            Kind::Intel => return missing("Intel"),
        };
        self.started.push((kind, backend));
        Ok(BackendId(self.started.len() - 1))
    }

    fn find(&self, kind: Kind) -> Option<BackendId> {
        self.started.iter().position(|(started, _)| *started == kind).map(BackendId)
    }

    /// For a program that is about to start with this environment.
    pub fn for_program(&mut self, program: &Path, environment: &[(OsString, OsString)]) -> Choice {
        if self.wanted != Kind::Auto {
            return Choice { backend: self.find(self.wanted), note: None };
        }
        let is_hip = |name: &OsStr| name.to_str().is_some_and(sim::is_runtime_library);
        if !links_to(program, environment, is_hip) {
            let is_cuda = |name: &OsStr| name.to_str().is_some_and(nvidia::is_runtime_library);
            let has_kernels = Elf::open(&Root::default(), program)
                .is_some_and(|file| file.has_section(".nv_fatbin"));
            if nvidia::has_gpu() || !has_kernels && !links_to(program, environment, is_cuda) {
                return self.for_any_program();
            }
            let note = "this machine has no NVIDIA GPU, so only host threads are debugged";
            return Choice { backend: None, note: Some(note.into()) };
        }
        let (kind, note) = if has_amd_gpu() {
            (Kind::Amd, None)
        } else {
            (Kind::Sim, Some("this machine has no AMD GPU, so kernels run on the software GPU"))
        };
        match self.start(kind) {
            Ok(id) => Choice { backend: Some(id), note: note.map(str::to_owned) },
            Err(error) => Choice { backend: None, note: Some(error.to_string()) },
        }
    }

    /// For a program that is already running.
    pub fn for_running_program(&mut self) -> Choice {
        match self.find(if self.wanted == Kind::Auto { Kind::Sim } else { self.wanted }) {
            None if self.wanted == Kind::Auto => self.for_any_program(),
            backend => Choice { backend, note: None },
        }
    }

    /// Any program may load NVIDIA's driver at run time, and the back end is idle until it does.
    fn for_any_program(&mut self) -> Choice {
        let backend = nvidia::has_gpu().then(|| self.start(Kind::Nvidia).ok()).flatten();
        Choice { backend, note: None }
    }

    pub fn get(&mut self, id: BackendId) -> &mut dyn Backend {
        self.started[id.0].1.as_mut()
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        self.started.iter().for_each(|(_, backend)| backend.wakeups(wakeups));
    }

    pub fn serve(&mut self) {
        self.started.iter_mut().for_each(|(_, backend)| backend.serve());
    }

    pub fn may_be_used(&self) -> bool {
        self.wanted != Kind::None
    }

    pub fn are_needed(&self) -> bool {
        self.started.iter().any(|(_, backend)| backend.is_needed())
    }
}

/// Whether the compute driver knows of a GPU, be it usable or not.
fn has_amd_gpu() -> bool {
    let nodes = std::fs::read_dir("/sys/devices/virtual/kfd/kfd/topology/nodes");
    nodes.into_iter().flatten().flatten().any(|node| {
        let properties =
            std::fs::read_to_string(node.path().join("properties")).unwrap_or_default();
        properties.lines().any(|line| line.strip_prefix("simd_count ").is_some_and(|n| n != "0"))
    })
}

/// Whether a program needs a library with such a name, directly or through other libraries.
fn links_to(
    program: &Path,
    environment: &[(OsString, OsString)],
    wanted: impl Fn(&OsStr) -> bool,
) -> bool {
    const SYSTEM: [&str; 5] =
        ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/opt/rocm/lib"];
    let variable = environment.iter().filter(|(name, _)| name == "LD_LIBRARY_PATH");
    let mut directories: Vec<_> = variable.flat_map(|(_, v)| std::env::split_paths(v)).collect();
    directories.extend(SYSTEM.map(PathBuf::from));
    let mut seen = HashSet::new();
    let mut files = vec![program.canonicalize().unwrap_or_else(|_| program.to_owned())];
    while let Some(path) = files.pop() {
        let Some(file) = Elf::open(&Root::default(), &path) else { continue };
        directories.splice(..0, file.search_path(path.parent().unwrap_or(&path)));
        for name in file.needed().into_iter().filter(|name| seen.insert(name.to_os_string())) {
            if wanted(name) {
                return true;
            }
            let candidates = directories.iter().map(|directory| directory.join(name));
            files.extend(candidates.chain([name.into()]).find(|path| path.exists()));
        }
    }
    false
}
