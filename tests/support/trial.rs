//! Tests that may find, once started, that they cannot run.

use std::panic;

use libtest_mimic::{Arguments, Completion, Trial};

use super::settings::{list, root};

/// Why a test did not run. It is counted as ignored, never as passed.
#[derive(Debug)]
pub struct Skip(pub String);

/// A test fails by panicking.
pub type Outcome = Result<(), Skip>;

/// Skips for want of `tool`, or fails if the tool was promised to be there.
pub fn missing(tool: &str) -> Skip {
    let reason = format!("{tool} is not installed");
    if let Some(optional) = list("WAVESTUB_TEST_MAY_LACK") {
        assert!(optional.iter().any(|name| name == tool), "{reason}");
    }
    Skip(reason)
}

pub fn need_root() -> Outcome {
    nix::unistd::geteuid().is_root().then_some(()).ok_or(Skip("it takes root".into()))
}

/// A file that the tests' archive for a GPU machine lacks.
pub fn read_from_checkout(path: &str) -> Result<String, Skip> {
    if !root().join("README.md").exists() {
        return Err(Skip(format!("{path} is not here")));
    }
    Ok(std::fs::read_to_string(root().join(path)).unwrap())
}

pub fn trial(name: String, test: impl FnOnce() -> Outcome + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match test() {
        Ok(()) => Ok(Completion::Completed),
        Err(Skip(reason)) => Ok(Completion::ignored_with(reason)),
    })
}

/// Runs `trials` as the command line asks, and exits.
pub fn run(trials: Vec<Trial>) -> ! {
    // The runner lists each panic's message under its test's name; once is enough.
    panic::set_hook(Box::new(|_| {}));
    let mut arguments = Arguments::from_args();
    // Tests spend much of their time waiting, as for a program that another is building.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(cores + 2);
    libtest_mimic::run(&arguments, trials).exit()
}

/// Lists functions under their own names.
#[macro_export]
macro_rules! named {
    ($($function:ident),* $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($function)), $function)),*]
    };
}
