//! Chooses the GPU back end for a program, and gives the program the variables that it needs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use super::messages::Messages;
use super::{Result, refuse};
use crate::gpu::{BackendId, Backends, Choice};
use crate::host::{Host, Launch, Pid, find_program};

type Environment = Vec<(OsString, OsString)>;

pub struct BackendChooser {
    backends: Backends,
    messages: Messages,
}

impl BackendChooser {
    pub fn new(backends: Backends, messages: Messages) -> Self {
        Self { backends, messages }
    }

    pub fn backends(&self) -> &Backends {
        &self.backends
    }

    pub fn backends_mut(&mut self) -> &mut Backends {
        &mut self.backends
    }

    /// The back end for a program that is about to be launched. Adds its variables to `launch`.
    pub fn for_launch(&mut self, launch: &mut Launch) -> Result<Option<BackendId>> {
        let directory = launch.directory.clone().unwrap_or_default();
        let program = find_program(&launch.program, &directory, &launch.environment);
        let program = program.unwrap_or_default();
        self.backends.request().admit(&program, &launch.environment)?;
        let choice = self.backends.for_program(&program, &launch.environment);
        self.messages.extend(choice.notes);
        if let Some(backend) = choice.backend {
            self.inject_environment(backend, &mut launch.environment)?;
        }
        Ok(choice.backend)
    }

    /// The back end for a process at the first instruction after an `exec`, as by a script or `env`.
    /// `so_far` is that of the program before, and stays unless the new one needs another.
    pub fn for_new_program(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        so_far: Option<BackendId>,
    ) -> Option<BackendId> {
        let environment = host.environment(pid);
        let program = host.executable(pid).unwrap_or_default();
        if let Err(error) = self.backends.request().admit(&program, &environment) {
            self.messages.push(error);
        }
        let mut choice = self.backends.for_program(&program, &environment);
        if so_far.is_some() && choice.backend == so_far {
            choice.notes.clear();
        }
        choice.backend = choice.backend.or(so_far);
        self.apply(host, pid, choice, environment)
    }

    /// Readies a process, at the first instruction after an `exec`, to run with its GPU left alone.
    /// Returns false, having told the user why, if the checks asked for cannot be made in it.
    pub fn prepare_undebugged(&mut self, host: &mut dyn Host, pid: Pid, program: &Path) -> bool {
        let environment = host.environment(pid);
        let name = host.executable(pid).unwrap_or_default();
        let admitted = self.backends.request().admit(&name, &environment);
        if let Err(error) = &admitted {
            self.messages.push(error);
        }
        let choice = self.backends.for_undebugged_program(program, &environment);
        self.apply(host, pid, choice, environment);
        admitted.is_ok()
    }

    /// The back end for a process that has been running for some time.
    pub fn for_running_program(&mut self, pid: Pid) -> Option<BackendId> {
        let choice = self.backends.for_running_program(pid);
        self.messages.extend(choice.notes);
        choice.backend
    }

    /// Fails if checks were asked for, and a running process was not started so as to have them.
    pub fn admit_running_program(&mut self, host: &dyn Host, pid: Pid) -> Result<()> {
        if self.backends.request().has_checks()
            && let Some(software) = self.backends.software()
            && self.inject_environment(software, &mut host.environment(pid))?
        {
            return refuse(format!(
                "Cannot attach to process {pid}: --check works only in programs that this server \
                 has started; attach without it, or start the program with `wavestub run --check`"
            ));
        }
        Ok(())
    }

    /// Starts a program over, at its first instruction, if it lacks what the chosen back end needs.
    fn apply(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        choice: Choice,
        mut environment: Environment,
    ) -> Option<BackendId> {
        self.messages.extend(choice.notes);
        let result = match self.inject_environment(choice.backend?, &mut environment) {
            Ok(true) => host.set_environment(pid, &environment).map_err(Into::into),
            other => other.map(drop),
        };
        if let Err(error) = result {
            self.messages.push(format!("cannot debug the GPU: {error}"));
        }
        choice.backend
    }

    /// Adds the variables that a back end needs, and says whether any was missing.
    fn inject_environment(&mut self, id: BackendId, environment: &mut Environment) -> Result<bool> {
        let backend = self.backends.get(id);
        let is_there = |(name, part): &(OsString, OsString)| {
            let value = environment.iter().rfind(|(other, _)| other == name);
            value
                .is_some_and(|(_, value)| memmem::find(value.as_bytes(), part.as_bytes()).is_some())
        };
        if backend.environment(&[])?.iter().all(is_there) {
            return Ok(false);
        }
        let added = backend.environment(environment)?;
        environment.retain(|(name, _)| added.iter().all(|(other, _)| other != name));
        environment.extend(added);
        Ok(true)
    }
}
