//! Puts the server's AMD back end on the test library of `tests/rocm/library`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::machine::Machine;
use super::server::Debuggee;
use super::settings::{gpu, root};
use super::toolchain::processor;
use super::trial::{Outcome, Skip};

/// `cargo test --test NAME` does not build examples, so it is built here if cargo is at hand.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    if let Some(cargo) = std::env::var_os("CARGO") {
        let mut build = Command::new(cargo);
        build.current_dir(root()).args(["build", "--quiet", "--example", "test_dbgapi"]);
        assert!(build.status().unwrap().success(), "{build:?}");
    }
    profile.join("examples/libtest_dbgapi.so")
});

/// Tests for a real GPU go without the library, which their archive lacks.
pub fn require() -> Outcome {
    (gpu() == "sim").then_some(()).ok_or(Skip("runs on the test library only".into()))
}

/// The server's variables for a library with these options, which its `lib.rs` lists.
pub fn variables(arch: &str, options: &str) -> Vec<String> {
    let library = LIBRARY.display();
    vec![
        format!("LD_PRELOAD={library}"),
        format!("WAVESTUB_AMD_DBGAPI={library}"),
        format!("WAVESTUB_TEST_DBGAPI={},{options}", processor(arch)),
    ]
}

/// Returns the machine, which must outlive the server.
#[must_use]
pub fn prepare(debuggee: &mut Debuggee, arch: &str, options: &str) -> Machine {
    let machine = Machine::with_amd(arch);
    debuggee.server_options.push("--gpu=amd".into());
    debuggee.server_variables = [variables(arch, options), vec![machine.variable()]].concat();
    machine
}
