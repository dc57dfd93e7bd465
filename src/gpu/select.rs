//! Starts the back end that a program needs, and keeps those that have been started.

use std::ffi::OsString;
use std::path::Path;

use super::kind::{Libraries, usual_vendor};
use super::{
    Backend, Error, Fault, FaultWatch, Kind, Request, Result, Tally, VENDORS, Vendor, Wakeups,
    compatibility, complaints, sim,
};
use crate::diagnosis::{Check, Finding, has_problem};
use crate::host::Pid;

/// Names a back end that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BackendId(usize);

/// The back ends in use. Each is started when the first program needs it.
pub struct Backends {
    request: Request,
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
        let mut backends = Self::idle(request);
        if !matches!(request.kind, Kind::Auto | Kind::None) {
            let id = backends.start(request.kind)?;
            backends.get(id).require()?;
        }
        Ok(backends)
    }

    /// Starts no back end until a program needs it.
    pub fn idle(request: Request) -> Self {
        Self { request, started: Vec::new() }
    }

    pub fn request(&self) -> Request {
        self.request
    }

    /// Takes in a back end that stands for no GPU of this machine.
    pub fn adopt(&mut self, backend: Box<dyn Backend>) -> BackendId {
        self.started.push((Kind::None, backend));
        BackendId(self.started.len() - 1)
    }

    fn start(&mut self, kind: Kind) -> Result<BackendId> {
        if let Some(id) = self.find(kind) {
            return Ok(id);
        }
        let backend = make(Request { kind, ..self.request }, self.request.kind == Kind::Auto)?;
        self.started.push((kind, backend));
        Ok(BackendId(self.started.len() - 1))
    }

    /// The software GPU, if it has been started. The programs that it serves cannot run without it.
    pub fn software(&self) -> Option<BackendId> {
        self.find(Kind::Sim)
    }

    fn find(&self, kind: Kind) -> Option<BackendId> {
        self.started.iter().position(|(started, _)| *started == kind).map(BackendId)
    }

    /// Chooses the back end for a program that is about to start with this environment.
    pub fn for_program(&mut self, program: &Path, environment: &[(OsString, OsString)]) -> Choice {
        let kind = match self.request.kind {
            Kind::Auto => Kind::needed_by(program, environment),
            Kind::None => return Choice::default(),
            wanted => return self.checked(wanted, Some(program)),
        };
        match kind {
            None => self.for_any_program(),
            Some(Kind::Hardware(vendor)) if !vendor.is_present() => {
                let gpu = vendor.title;
                let note = format!("this machine has no {gpu}, so only host threads are debugged");
                Choice { backend: None, notes: vec![note] }
            }
            Some(kind) => {
                let mut choice = self.checked(kind, Some(program));
                if kind == Kind::Sim && choice.backend.is_some() {
                    choice.notes.insert(0, sim::WHY_CHOSEN.into());
                }
                choice
            }
        }
    }

    /// Chooses the back end for a program that is to run with its GPU left alone. Only the software
    /// GPU has to be there.
    pub fn for_undebugged_program(
        &mut self,
        program: &Path,
        environment: &[(OsString, OsString)],
    ) -> Choice {
        let is_guessed = self.request.kind == Kind::Auto
            && Kind::needed_by(program, environment) == Some(Kind::Sim);
        if !is_guessed && self.request.kind != Kind::Sim {
            return Choice::default();
        }
        let note = (is_guessed && self.software().is_none()).then(|| sim::WHY_CHOSEN.into());
        match self.start(Kind::Sim) {
            Ok(id) => Choice { backend: Some(id), notes: note.into_iter().collect() },
            Err(error) => Choice { backend: None, notes: vec![error.to_string()] },
        }
    }

    /// Whether a running process may have work on a GPU that can be debugged.
    pub fn may_serve(&self, pid: Pid) -> bool {
        let is_library = |name: &str| VENDORS.iter().any(|vendor| vendor.is_library(name));
        self.software().is_some()
            || (self.may_be_used() && Libraries::loaded_in(pid).any(is_library))
    }

    pub fn for_running_program(&mut self, pid: Pid) -> Choice {
        match (self.request.kind, self.software()) {
            (Kind::None, _) => Choice::default(),
            (Kind::Auto, backend @ Some(_)) => Choice { backend, notes: Vec::new() },
            (Kind::Auto, None) => match Kind::used_by(pid) {
                Some(kind) => self.checked(kind, None),
                None => self.for_any_program(),
            },
            (wanted, _) => self.checked(wanted, None),
        }
    }

    /// Chooses the machine's usual back end. Any program may load a GPU's runtime later, and the
    /// back end is idle until then.
    fn for_any_program(&mut self) -> Choice {
        let kind = usual_vendor().map(Kind::Hardware);
        Choice { backend: kind.and_then(|kind| self.start(kind).ok()), notes: Vec::new() }
    }

    /// The back end, unless its checks find that it cannot work.
    fn checked(&mut self, kind: Kind, program: Option<&Path>) -> Choice {
        let id = match self.start(kind) {
            Ok(id) => id,
            Err(error) => return Choice { backend: None, notes: vec![error.to_string()] },
        };
        let backend = self.get(id);
        program.inspect(|program| backend.expect(program));
        let mut findings = backend.check();
        let is_usable = !has_problem(&findings) || backend.may_work_despite_problems();
        if is_usable && let Some(program) = program {
            findings.extend(compatibility::check(program, backend));
        }
        let notes = complaints(kind.title(), is_usable, &findings).into_iter().collect();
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

    pub fn take_leaks(&self, ending: Option<Pid>) -> Vec<Fault> {
        self.started.iter().flat_map(|(_, backend)| backend.take_leaks(ending)).collect()
    }

    pub fn progress(&self) -> Option<String> {
        self.started.iter().find_map(|(_, backend)| backend.progress())
    }

    pub fn tally(&self) -> Tally {
        self.software().map(|id| self.started[id.0].1.tally()).unwrap_or_default()
    }

    pub fn users(&self) -> Vec<Pid> {
        self.started.iter().flat_map(|(_, backend)| backend.users()).collect()
    }

    pub fn held_faults(&self) -> Vec<Pid> {
        self.started.iter().flat_map(|(_, backend)| backend.held_faults()).collect()
    }

    pub fn release_fault(&mut self, pid: Pid) {
        self.started.iter_mut().for_each(|(_, backend)| backend.release_fault(pid));
    }

    /// Whether a program's kernels could run on a real GPU that is to be debugged.
    pub fn may_have_hardware(&self) -> bool {
        match self.request.kind {
            Kind::Auto => VENDORS.iter().any(|vendor| vendor.is_present()),
            kind => matches!(kind, Kind::Hardware(_)),
        }
    }

    /// Whether a process has mapped a library of such a GPU's.
    pub fn has_driver(&self, pid: Pid) -> bool {
        self.vendor_in(pid).is_some()
    }

    fn vendor_in(&self, pid: Pid) -> Option<&'static Vendor> {
        match self.request.kind {
            Kind::Hardware(vendor) => {
                Libraries::loaded_in(pid).any(|name| vendor.is_library(name)).then_some(vendor)
            }
            Kind::Auto if self.software().is_none() => Kind::used_by(pid)?.vendor(),
            _ => None,
        }
    }

    /// A watch for the faults of a process that has a driver, if its GPU needs no open device for that.
    pub fn fault_watch(&self, pid: Pid) -> Option<Box<dyn FaultWatch>> {
        Some(self.vendor_in(pid)?.fault_watch?(pid))
    }

    /// What to tell of a library that a process has loaded, if that shows that it should have had the
    /// software GPU.
    pub fn advice_on(&self, library: &Path) -> Option<&'static str> {
        let is_runtime = sim::is_runtime_library(library.file_name()?.to_str()?);
        (is_runtime && self.request.kind == Kind::Auto && Kind::Auto.supplies(sim::RUNTIME))
            .then_some(sim::HOW_TO_CHOOSE)
    }

    pub fn may_be_used(&self) -> bool {
        self.request.kind != Kind::None
    }

    pub fn are_needed(&self) -> bool {
        self.started.iter().any(|(_, backend)| backend.is_needed())
    }
}

/// Whether the server is linked statically, and so cannot load a vendor's library.
fn is_static() -> bool {
    !Libraries::loaded_in(Pid::this()).any(|name| name.contains(".so"))
}

fn make(
    Request { kind, checks, holds_faults }: Request,
    is_a_guess: bool,
) -> Result<Box<dyn Backend>> {
    match kind {
        Kind::Hardware(vendor) if is_static() => Err(Error::Lost(format!(
            "this static build of wavestub cannot debug an {}",
            vendor.title
        ))),
        Kind::Hardware(vendor) => Ok((vendor.start)(is_a_guess)),
        Kind::Sim | Kind::Auto | Kind::None => {
            Ok(Box::new(sim::Sim::new(checks)?.holding_faults(holds_faults)))
        }
    }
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
    program.inspect(|program| backend.expect(program));
    let probed = backend.probe();
    let fit = program.map(|path| compatibility::check(path, backend.as_ref())).unwrap_or_default();
    [backend.check(), probed, fit].concat()
}

/// [`examine`] for each kind, with no findings for one that this machine lacks. One GPU that works
/// is enough, and none is needed if the user `can_do_without`.
pub fn examine_all(can_do_without: bool) -> Vec<(Kind, Vec<Finding>)> {
    let (here, absent): (Vec<_>, Vec<_>) = VENDORS.iter().copied().partition(|it| it.is_present());
    let examined = |vendor| (vendor, examine(Kind::Hardware(vendor), None));
    let mut gpus: Vec<_> = here.into_iter().map(examined).collect();
    let is_enough = can_do_without || gpus.iter().any(|(_, findings)| !has_problem(findings));
    for (vendor, findings) in &mut gpus {
        let may_only_drive_a_screen = vendor.is_set_up.is_some();
        if is_enough || may_only_drive_a_screen {
            findings.iter_mut().for_each(Finding::soften);
        }
    }
    gpus.extend(absent.into_iter().map(|vendor| (vendor, Vec::new())));
    let hardware = gpus.into_iter().map(|(vendor, findings)| (Kind::Hardware(vendor), findings));
    hardware.chain([(Kind::Sim, examine(Kind::Sim, None))]).collect()
}
