//! Which GPU the user has asked for, and which one a program needs.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use clap::builder::PossibleValue;

use super::{Checks, Error, Result, VENDORS, Vendor, sim};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::{Pid, linkage, maps};

const ONLY_SIM: &str = "--check works only on the software GPU";

/// A value of `--gpu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Auto,
    Sim,
    Hardware(&'static Vendor),
    None,
}

impl clap::ValueEnum for Kind {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Kind>> = LazyLock::new(|| {
            let hardware = VENDORS.iter().copied().map(Kind::Hardware);
            [Kind::Auto, Kind::Sim].into_iter().chain(hardware).chain([Kind::None]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = |name, help| PossibleValue::new(name).help(help);
        Some(match self {
            Self::Auto => value("auto", "Pick by what the program uses and the machine has"),
            Self::Sim => value("sim", "The software GPU, which runs HIP programs on any machine"),
            Self::Hardware(vendor) => {
                PossibleValue::new(vendor.name).help(format!("An {}", vendor.title))
            }
            Self::None => value("none", "Debug host threads only"),
        })
    }
}

impl Kind {
    /// The GPU's name for the user.
    pub fn title(self) -> &'static str {
        match self {
            Self::Auto | Self::None => "host",
            Self::Sim => sim::TITLE,
            Self::Hardware(vendor) => vendor.title,
        }
    }

    pub fn vendor(self) -> Option<&'static Vendor> {
        if let Self::Hardware(vendor) = self { Some(vendor) } else { None }
    }

    /// Whether a program gets a library from the server, so that it need not be installed.
    pub fn supplies(self, library: &str) -> bool {
        let is_sim = self == Self::Sim || (self == Self::Auto && hardware_for_sim().is_none());
        is_sim && sim::is_runtime_library(library)
    }

    /// Where a program's kernels would run, if its files tell that it has any.
    pub fn needed_by(program: &Path, environment: &[(OsString, OsString)]) -> Option<Self> {
        let libraries = Libraries::linked_to(program, environment);
        let file = Elf::open(&Root::default(), program);
        if libraries.are_for_sim(file.as_ref()) {
            return Some(hardware_for_sim().map_or(Self::Sim, Self::Hardware));
        }
        let is_needed = |vendor: &&Vendor| {
            let has_section = |name| file.as_ref().is_some_and(|file| file.has_section(name));
            let is_sure = libraries.any(|name| vendor.is_api(name))
                || vendor.section.is_some_and(has_section);
            // A vendor with no sure sign is given the benefit of the doubt where it has no rival.
            let is_likely =
                || vendor.is_for_kernels() || (vendor.apis.is_empty() && usual_vendor().is_none());
            is_sure || (libraries.any(|name| vendor.is_library(name)) && is_likely())
        };
        VENDORS.iter().copied().find(is_needed).map(Self::Hardware)
    }

    /// Whether a program's files tell that it is for the kind of GPU that the software GPU imitates.
    pub fn needs_software(program: &Path, environment: &[(OsString, OsString)]) -> bool {
        let file = Elf::open(&Root::default(), program);
        Libraries::linked_to(program, environment).are_for_sim(file.as_ref())
    }

    /// Which of this machine's GPUs a running process has the libraries for.
    pub(super) fn used_by(pid: Pid) -> Option<Self> {
        let libraries = Libraries::loaded_in(pid);
        let is_used = |vendor: &&Vendor| {
            libraries.any(|name| vendor.is_library(name)) && vendor.is_for_kernels()
        };
        let for_sim = libraries.any(sim::is_runtime_library).then(hardware_for_sim).flatten();
        for_sim.or_else(|| VENDORS.iter().copied().find(is_used)).map(Self::Hardware)
    }
}

/// The vendor to expect of a program that shows no sign of any.
pub(super) fn usual_vendor() -> Option<&'static Vendor> {
    VENDORS.iter().copied().find(|vendor| vendor.is_for_kernels())
}

/// The vendor that the software GPU stands in for, if this machine has its GPU.
fn hardware_for_sim() -> Option<&'static Vendor> {
    VENDORS.iter().copied().find(|vendor| vendor.is_api(sim::RUNTIME) && vendor.is_present())
}

/// The file names of a program's libraries.
pub(super) struct Libraries(Vec<OsString>);

impl Libraries {
    fn linked_to(program: &Path, environment: &[(OsString, OsString)]) -> Self {
        Self(linkage::needed(program, environment).into_iter().collect())
    }

    pub fn loaded_in(pid: Pid) -> Self {
        Self(maps::read(pid).iter().filter_map(|it| Some(it.name.file_name()?.into())).collect())
    }

    fn are_for_sim(&self, program: Option<&Elf>) -> bool {
        self.any(sim::is_runtime_library) || program.is_some_and(sim::is_for_own_runtime)
    }

    pub fn any(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.0.iter().filter_map(|name| name.to_str()).any(is_it)
    }
}

/// All that the user asked of the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub(super) kind: Kind,
    pub(super) checks: Checks,
    /// See [`Backend::held_faults`](super::Backend::held_faults).
    pub(super) holds_faults: bool,
}

impl From<Kind> for Request {
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Request {
    /// Combines `--gpu` and `--check`. Checks take the software GPU, so this fails where another
    /// GPU was named, or would be picked.
    pub fn new(kind: Kind, checks: Checks) -> Result<Self> {
        if checks == Checks::default() {
            return Ok(kind.into());
        }
        let obstacle = match kind {
            Kind::Auto => hardware_for_sim().map(|it| format!("this machine has an {}", it.title)),
            Kind::Sim => None,
            Kind::Hardware(vendor) => Some(format!("--gpu names the {}", vendor.title)),
            Kind::None => Some("--gpu none turns it off".into()),
        };
        match obstacle {
            Some(it) => {
                let rule =
                    ONLY_SIM.replace("--check", if checks.any() { "--check" } else { "--seed" });
                Err(Error::Request(format!("{rule}, but {it}; give --gpu sim")))
            }
            None => Ok(Self { kind: Kind::Sim, checks, holds_faults: false }),
        }
    }

    pub fn holding_faults(self, holds_faults: bool) -> Self {
        Self { holds_faults, ..self }
    }

    pub fn has_checks(self) -> bool {
        self.checks.any()
    }

    /// Fails if this program's kernels would escape the checks.
    pub fn admit(self, program: &Path, environment: &[(OsString, OsString)]) -> Result<()> {
        if !self.has_checks() || Kind::needs_software(program, environment) {
            return Ok(());
        }
        match Kind::needed_by(program, environment) {
            // Without a sure sign or the GPU, the program has only been given the benefit of the doubt.
            Some(Kind::Hardware(vendor)) if !vendor.apis.is_empty() || vendor.is_present() => {
                let (program, gpu, remedy) = (program.display(), vendor.title, sim::HOW_TO_BUILD);
                let text = format!("{ONLY_SIM}, but {program} is a program for an {gpu}; {remedy}");
                Err(Error::Request(text))
            }
            _ => Ok(()),
        }
    }
}
