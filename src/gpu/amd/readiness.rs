//! The doctor's findings and the open library, which the back end shares with its devices.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::doctor;
use super::library::Library;
use crate::diagnosis::{Finding, Machine, has_problem};

#[derive(Clone)]
pub struct Readiness {
    pub findings: Vec<Finding>,
    /// The library, unless the findings have a problem.
    pub library: Option<Rc<Library>>,
    /// The library that lies beside the program's runtime, and so was tried first.
    preferred: Option<PathBuf>,
}

/// The library is large, so nothing is checked until a program turns out to use the GPU.
#[derive(Clone, Default)]
pub struct ReadinessCache(Rc<RefCell<Option<Readiness>>>);

impl ReadinessCache {
    /// Checks anew if the library has given up, or if none is in use and this runtime brings its own.
    pub fn for_runtime(&self, runtime: Option<&Path>) -> Readiness {
        let preferred = runtime.and_then(doctor::library_beside);
        let mut latest = self.0.borrow_mut();
        let is_outdated = |old: &mut Readiness| match &old.library {
            Some(library) if library.check().is_err() => true,
            Some(library) if Rc::strong_count(library) > 1 => false,
            _ => preferred.is_some() && preferred != old.preferred,
        };
        if let Some(library) = latest.take_if(is_outdated).and_then(|old| old.library) {
            library.finalize();
        }
        let check = || {
            let (findings, library) = doctor::run(&Machine::here(), preferred.as_deref());
            let library = library.filter(|_| !has_problem(&findings)).map(Rc::new);
            Readiness { findings, library, preferred: preferred.clone() }
        };
        latest.get_or_insert_with(check).clone()
    }
}
