//! Chooses the GPU back end for a program, and gives the program the variables that it needs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use memchr::memmem;

use super::messages::Messages;
use super::{Result, refuse};
use crate::gpu::{BackendId, Backends, Choice, Kind};
use crate::host::libraries::Library;
use crate::host::{Argument, Host, Launch, Pid, find_program, loader, procfs};

type Environment = Vec<(OsString, OsString)>;

pub struct BackendChooser {
    backends: Backends,
    messages: Messages,
    /// The last process whose user has been told to choose another back end.
    advised: Option<Pid>,
}

impl BackendChooser {
    pub fn new(backends: Backends, messages: Messages) -> Self {
        Self { backends, messages, advised: None }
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
        let words = launch.arguments.iter().flat_map(Argument::words);
        let program = loader::program_behind(program.unwrap_or_default(), &directory, words);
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
        let program = program_behind(pid, host.executable(pid).unwrap_or_default());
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
    /// Returns false, having told the user why, if it wants a GPU and cannot have the one meant.
    pub fn prepare_undebugged(&mut self, host: &mut dyn Host, pid: Pid) -> bool {
        let environment = host.environment(pid);
        let name = host.executable(pid).unwrap_or_default();
        let program = program_behind(pid, host.path_to_executable(pid));
        let admitted = self.backends.request().admit(&name, &environment);
        if let Err(error) = &admitted {
            self.messages.push(error);
        }
        let choice = self.backends.for_undebugged_program(&program, &environment);
        let Some(software) =
            self.backends.software().filter(|id| !self.backends.get(*id).reaches(pid))
        else {
            self.apply(host, pid, choice, environment);
            return admitted.is_ok();
        };
        // The loader would complain of a library that it cannot open.
        for (_, value) in self.backends.get(software).environment(&[]).unwrap_or_default() {
            for address in procfs::places_in_environment(pid, value.as_bytes()) {
                let _ = host.write(pid, address, &vec![b':'; value.len()]);
            }
        }
        let is_needed = Kind::needs_software(&program, &environment);
        if is_needed {
            self.messages.push(format!(
                "{} cannot reach the software GPU from its container, or as its user; put `wavestub run` just before its name",
                name.display()
            ));
        }
        admitted.is_ok() && !is_needed
    }

    /// Tells the user if a process's libraries show that it needs another back end.
    pub fn note_libraries(&mut self, pid: Pid, libraries: &[Library]) {
        let advice = libraries.iter().find_map(|library| self.backends.advice_on(&library.name));
        if let Some(advice) = advice
            && self.advised.replace(pid) != Some(pid)
        {
            self.messages.push(advice);
        }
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

/// The program that a process is about to run, given the file that it has executed.
fn program_behind(pid: Pid, file: PathBuf) -> PathBuf {
    let directory = PathBuf::from(format!("/proc/{pid}/cwd"));
    loader::program_behind(file, &directory, procfs::command_line(pid).iter().skip(1))
}
