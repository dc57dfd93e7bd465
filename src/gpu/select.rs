//! Picks the back end for a program, by what it links to and what the machine has.

use std::ffi::OsString;
use std::path::Path;

use super::{
    Backend, Checks, Error, Fault, Result, Wakeups, amd, complaints, fitness, intel, nvidia, sim,
};
use crate::diagnosis::{Check, Finding, Machine, has_problem};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::{Pid, linkage, maps};

const NO_AMD_GPU: &str = "this machine has no AMD GPU, so kernels run on the software GPU";
const ONLY_SIM: &str = "--check works only on the software GPU";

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

impl Kind {
    pub const VENDORS: [Self; 3] = [Self::Nvidia, Self::Amd, Self::Intel];

    /// For the user.
    pub fn title(self) -> &'static str {
        match self {
            Self::Auto | Self::None => "host",
            Self::Sim => "software GPU",
            Self::Nvidia => "NVIDIA GPU",
            Self::Amd => "AMD GPU",
            Self::Intel => "Intel GPU",
        }
    }

    /// Whether the machine has such a GPU, usable or not.
    pub fn is_present(self) -> bool {
        match self {
            Self::Auto | Self::None | Self::Sim => true,
            Self::Nvidia => nvidia::has_gpu(&Machine::here()),
            Self::Amd => amd::has_gpu(&Machine::here()),
            Self::Intel => intel::has_gpu(&Machine::here()),
        }
    }

    /// Where a program's kernels would run, if its files tell that it has any.
    pub fn needed_by(program: &Path, environment: &[(OsString, OsString)]) -> Option<Self> {
        let libraries = linkage::needed(program, environment);
        let uses = |is_it: fn(&str) -> bool| libraries.iter().filter_map(|n| n.to_str()).any(is_it);
        let has_cubins =
            || Elf::open(&Root::default(), program).is_some_and(|f| f.has_section(".nv_fatbin"));
        if uses(sim::is_runtime_library) {
            Some(if Self::Amd.is_present() { Self::Amd } else { Self::Sim })
        } else if uses(nvidia::is_runtime_library) || has_cubins() {
            Some(Self::Nvidia)
        } else if uses(amd::is_runtime_library) && Self::Amd.is_present() {
            Some(Self::Amd)
        } else {
            // Libraries for MPI link to Level Zero too, whatever GPU the program uses.
            let is_likely =
                || intel::has_kernel_support(&Machine::here()) || Self::for_any_program().is_none();
            (uses(intel::is_runtime_library) && is_likely()).then_some(Self::Intel)
        }
    }

    /// Most Intel GPUs only drive a screen, so one counts only if it is set up for debugging.
    fn for_any_program() -> Option<Self> {
        let other = [Self::Nvidia, Self::Amd].into_iter().find(|kind| kind.is_present());
        other.or_else(|| intel::has_kernel_support(&Machine::here()).then_some(Self::Intel))
    }
}

/// All that the user asked of the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub kind: Kind,
    checks: Checks,
}

impl From<Kind> for Request {
    fn from(kind: Kind) -> Self {
        Self { kind, checks: Checks::default() }
    }
}

impl Request {
    /// Checks take the software GPU. They fail where another was named, or would be picked.
    pub fn new(kind: Kind, checks: Checks) -> Result<Self> {
        let obstacle = match kind {
            _ if !checks.any() => return Ok(kind.into()),
            Kind::Auto if Kind::Amd.is_present() => "this machine has an AMD GPU".into(),
            Kind::Auto | Kind::Sim => return Ok(Self { kind: Kind::Sim, checks }),
            Kind::None => "--gpu none turns it off".into(),
            _ => format!("--gpu names the {}", kind.title()),
        };
        Err(Error::Request(format!("{ONLY_SIM}, but {obstacle}; give --gpu sim")))
    }

    pub fn has_checks(self) -> bool {
        self.checks.any()
    }

    /// Fails if this program's kernels would escape the checks.
    pub fn admit(self, program: &Path, environment: &[(OsString, OsString)]) -> Result<()> {
        let is_hip = || {
            let libraries = linkage::needed(program, environment);
            libraries.iter().filter_map(|name| name.to_str()).any(sim::is_runtime_library)
        };
        match (self.has_checks() && !is_hip()).then(|| Kind::needed_by(program, environment)) {
            // Libraries for MPI link to Level Zero, so that is no proof.
            Some(Some(kind)) if kind != Kind::Intel || kind.is_present() => {
                Err(Error::Request(format!(
                    "{ONLY_SIM}, but {} is a program for an {}; build it with HIP for gfx90a",
                    program.display(),
                    kind.title()
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Names a back end that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BackendId(usize);

/// The back ends in use. Each is started when the first program needs it.
pub struct Backends {
    wanted: Kind,
    checks: Checks,
    started: Vec<(Kind, Box<dyn Backend>)>,
}

/// A back end, or none, and what the user should know about the choice.
#[derive(Debug, Default)]
pub struct Choice {
    pub backend: Option<BackendId>,
    pub notes: Vec<String>,
}

impl Backends {
    /// Fails if a back end was asked for by name and cannot be started.
    pub fn new(request: Request) -> Result<Self> {
        let (mut backends, wanted) = (Self::idle(request), request.kind);
        if wanted == Kind::Nvidia && !is_static() {
            nvidia::require_library()?;
        }
        if !matches!(wanted, Kind::Auto | Kind::None) {
            backends.start(wanted)?;
        }
        Ok(backends)
    }

    /// Starts none until a program needs it.
    pub fn idle(request: Request) -> Self {
        Self { wanted: request.kind, checks: request.checks, started: Vec::new() }
    }

    pub fn request(&self) -> Request {
        Request { kind: self.wanted, checks: self.checks }
    }

    /// Takes in one that stands for no GPU of this machine.
    pub fn adopt(&mut self, backend: Box<dyn Backend>) -> BackendId {
        self.started.push((Kind::None, backend));
        BackendId(self.started.len() - 1)
    }

    fn start(&mut self, kind: Kind) -> Result<BackendId> {
        if let Some(id) = self.find(kind) {
            return Ok(id);
        }
        self.started
            .push((kind, make(Request { kind, ..self.request() }, self.wanted == Kind::Auto)?));
        Ok(BackendId(self.started.len() - 1))
    }

    pub fn find(&self, kind: Kind) -> Option<BackendId> {
        self.started.iter().position(|(started, _)| *started == kind).map(BackendId)
    }

    /// For a program that is about to start with this environment.
    pub fn for_program(&mut self, program: &Path, environment: &[(OsString, OsString)]) -> Choice {
        let kind = match self.wanted {
            Kind::Auto => Kind::needed_by(program, environment),
            Kind::None => return Choice::default(),
            wanted => return self.checked(wanted, Some(program)),
        };
        match kind {
            None => self.for_any_program(),
            Some(kind) if !kind.is_present() => {
                let gpu = kind.title();
                let note = format!("this machine has no {gpu}, so only host threads are debugged");
                Choice { backend: None, notes: vec![note] }
            }
            Some(kind) => {
                let mut choice = self.checked(kind, Some(program));
                if kind == Kind::Sim && choice.backend.is_some() {
                    choice.notes.insert(0, NO_AMD_GPU.into());
                }
                choice
            }
        }
    }

    /// For one that is to run with its GPU left alone. Only the software GPU has to be there.
    pub fn for_undebugged_program(
        &mut self,
        program: &Path,
        environment: &[(OsString, OsString)],
    ) -> Choice {
        let is_guessed =
            self.wanted == Kind::Auto && Kind::needed_by(program, environment) == Some(Kind::Sim);
        if !is_guessed && self.wanted != Kind::Sim {
            return Choice::default();
        }
        let note = (is_guessed && self.find(Kind::Sim).is_none()).then(|| NO_AMD_GPU.into());
        match self.start(Kind::Sim) {
            Ok(id) => Choice { backend: Some(id), notes: note.into_iter().collect() },
            Err(error) => Choice { backend: None, notes: vec![error.to_string()] },
        }
    }

    /// Whether a running process may have work on a GPU that can be debugged.
    pub fn may_serve(&self, pid: Pid) -> bool {
        let is_runtime = |name: &str| {
            amd::is_runtime_library(name)
                || nvidia::is_runtime_library(name)
                || intel::is_runtime_library(name)
        };
        self.find(Kind::Sim).is_some() || self.may_be_used() && has_loaded(pid, is_runtime)
    }

    pub fn for_running_program(&mut self, pid: Pid) -> Choice {
        let uses_amd = || has_loaded(pid, amd::is_runtime_library);
        let uses_intel = || {
            intel::has_kernel_support(&Machine::here())
                && has_loaded(pid, intel::is_runtime_library)
        };
        match (self.wanted, self.find(Kind::Sim)) {
            (Kind::None, _) => Choice::default(),
            (Kind::Auto, backend @ Some(_)) => Choice { backend, notes: Vec::new() },
            (Kind::Auto, None) if Kind::Amd.is_present() && uses_amd() => {
                self.checked(Kind::Amd, None)
            }
            (Kind::Auto, None) if uses_intel() => self.checked(Kind::Intel, None),
            (Kind::Auto, None) => self.for_any_program(),
            (wanted, _) => self.checked(wanted, None),
        }
    }

    /// Any program may load a GPU's runtime later, and these back ends are idle until it does.
    fn for_any_program(&mut self) -> Choice {
        let kind = Kind::for_any_program();
        Choice { backend: kind.and_then(|kind| self.start(kind).ok()), notes: Vec::new() }
    }

    /// The back end, unless its checks find that it cannot work.
    fn checked(&mut self, kind: Kind, program: Option<&Path>) -> Choice {
        let id = match self.start(kind) {
            Ok(id) => id,
            Err(error) => return Choice { backend: None, notes: vec![error.to_string()] },
        };
        let backend = self.get(id);
        let mut findings = backend.check();
        let is_usable = !has_problem(&findings) || backend.may_work_despite_problems();
        if is_usable {
            findings.extend(program.into_iter().flat_map(|path| fitness::check(path, backend)));
        }
        let notes = complaints(kind, is_usable, &findings).into_iter().collect();
        Choice { backend: is_usable.then_some(id), notes }
    }

    /// What the checks of the back ends in use have found.
    pub fn findings(&mut self) -> Vec<Finding> {
        self.started.iter_mut().flat_map(|(_, backend)| backend.check()).collect()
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

    pub fn take_violations(&mut self) -> Vec<(Pid, Fault)> {
        self.started.iter_mut().flat_map(|(_, backend)| backend.take_violations()).collect()
    }

    pub fn may_be_used(&self) -> bool {
        self.wanted != Kind::None
    }

    pub fn are_needed(&self) -> bool {
        self.started.iter().any(|(_, backend)| backend.is_needed())
    }
}

fn has_loaded(pid: Pid, is_it: impl Fn(&str) -> bool) -> bool {
    maps::read(pid).iter().filter_map(|mapping| mapping.name.file_name()?.to_str()).any(is_it)
}

/// A statically linked server cannot load a vendor's library.
fn is_static() -> bool {
    !has_loaded(Pid::this(), |name| name.contains(".so"))
}

fn make(Request { kind, checks }: Request, is_a_guess: bool) -> Result<Box<dyn Backend>> {
    if Kind::VENDORS.contains(&kind) && is_static() {
        return Err(Error::Lost(format!(
            "this static build of wavestub cannot debug an {}",
            kind.title()
        )));
    }
    Ok(match kind {
        Kind::Sim | Kind::Auto | Kind::None => Box::new(sim::Sim::with_checks(checks)?),
        Kind::Nvidia => Box::new(nvidia::Nvidia::default()),
        Kind::Amd => Box::new(amd::Amd::new(is_a_guess)),
        Kind::Intel => Box::new(intel::Intel::default()),
    })
}

/// Every check of one kind of GPU, and of a program for it. The process can debug no GPU after.
pub fn examine(kind: Kind, program: Option<&Path>) -> Vec<Finding> {
    let mut backend = match make(kind.into(), true) {
        Ok(backend) => backend,
        Err(error) if kind != Kind::Sim => {
            let check =
                Check { name: "server.build", needed: "a build that can load the GPU's library" };
            return vec![
                check.problem(error.to_string(), "use the usual build, from a sidecar or the node"),
            ];
        }
        Err(error) => return vec![sim::CHECK.problem(error.to_string(), "raise the limit named")],
    };
    let probed = backend.probe();
    let fit = program.map(|path| fitness::check(path, backend.as_ref())).unwrap_or_default();
    [backend.check(), probed, fit].concat()
}
