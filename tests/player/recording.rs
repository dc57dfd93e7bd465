//! Runs that are recorded on an NVIDIA GPU, and replayed where there is none.

use std::path::PathBuf;
use std::process::Command;

use super::transcript::Step;
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};

/// What the recordings' programs were built for.
pub const ARCH: &str = "sm_90";

#[derive(Clone, Debug)]
pub enum Recording {
    Record(PathBuf),
    Replay(PathBuf),
}

impl Recording {
    /// With an NVIDIA GPU, there is something to do only if new recordings are wanted.
    pub fn named(name: &str) -> Option<Self> {
        let file = format!("{name}.gz");
        match settings::gpu().as_str() {
            "nvidia" => Some(Self::Record(settings::new_recordings()?.join(file))),
            _ => Some(Self::Replay(settings::root().join("tests/recordings").join(file))),
        }
    }

    /// In a replay the host program waits for good, so a recording ends before it would exit.
    pub fn shorten(steps: &mut Vec<Step>) {
        let ends = |step: &Step| step.expected.iter().any(|pattern| pattern.starts_with("exited"));
        steps.truncate(steps.iter().position(ends).unwrap_or(steps.len()));
    }

    pub fn prepare(&self, gdb: &mut Command, debuggee: &mut Debuggee) -> Outcome {
        debuggee.server_options = vec!["--gpu=nvidia".into()];
        match self {
            Self::Record(path) => gdb.env("WAVESTUB_NVIDIA_RECORD", path),
            Self::Replay(path) => {
                debuggee.server_options.extend(absent_driver()?);
                gdb.env("WAVESTUB_NVIDIA_REPLAY", path).arg("--directory=tests/programs")
            }
        };
        Ok(())
    }
}

/// The server's options that make the program load a stand-in for the driver.
fn absent_driver() -> Result<[String; 4], Skip> {
    let libraries = Program::new("nvidia/absent-driver.c").build_as_library("libcuda.so.1")?;
    let path = format!("LD_LIBRARY_PATH={}", libraries.display());
    Ok(["--wrapper".into(), "env".into(), path, "--".into()])
}
