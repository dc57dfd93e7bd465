//! NVIDIA drivers that are missing, old or hung. Small libraries stand in for them.

use std::path::PathBuf;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::server::{self, Debuggee};
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] =
    named![no_driver, old_driver, old_driver_reaches_the_console, hung_driver];

/// What the server says when it refuses `--gpu nvidia`.
fn refusal(libraries: PathBuf) -> Result<String, Skip> {
    let program = debuggee("host/basics.c")?;
    let mut command = server::command();
    command.env("LD_LIBRARY_PATH", libraries).args(["--gpu", "nvidia", "-", &program.path]);
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("driver 535 or later (CUDA 12.2) is needed"), "{text}");
    Ok(text)
}

fn no_driver(_: &Client) -> Outcome {
    // An empty file is found first, whatever the machine has.
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("libcuda.so.1"), "").unwrap();
    assert!(refusal(directory.path().into())?.contains("no driver was found"));
    Ok(())
}

fn old_driver(_: &Client) -> Outcome {
    let libraries = Program::new("nvidia/old-driver.c").build_as_library("libcuda.so.1")?;
    assert!(refusal(libraries)?.contains("has CUDA 12.1 (revision 133)"));
    Ok(())
}

fn old_driver_reaches_the_console(client: &Client) -> Outcome {
    let libraries = Program::new("nvidia/old-driver.c").build_as_library("libcuda.so.1")?;
    let machine = crate::doctor::nvidia_machine()?;
    let program = Debuggee {
        server_variables: vec![
            machine.variable(),
            format!("LD_LIBRARY_PATH={}", libraries.display()),
        ],
        path: Debuggee::new(&Program::new("saxpy.hip").arch("sm_90"))?.path,
        ..Debuggee::default()
    };
    let (mut gdb, _server) = Gdb::over_tcp(client, &program)?;
    gdb.run("break main");
    let told =
        ["driver 530.30.02 has CUDA 12.1", "needed: driver 535", "remedy: ", "Breakpoint 1, main"];
    gdb.check("continue", &told);
    Ok(())
}

fn hung_driver(client: &Client) -> Outcome {
    let libraries = Program::new("nvidia/hung-driver.c").build_as_library("libcuda.so.1")?;
    let program = Debuggee {
        server_options: vec!["--gpu=nvidia".into()],
        server_variables: vec![format!("LD_LIBRARY_PATH={}", libraries.display())],
        ..debuggee("nvidia/driver-user.c")?
    };
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.process.send_line("continue");
    // The program waits in the loader meanwhile.
    let output = gdb.process.expect("initializing\n") + &gdb.interrupt(&["received signal SIGINT"]);
    let message = "the GPU is lost, but host debugging goes on: the driver's Initialize has not";
    assert!(output.contains(message) && !output.contains("in 15 s"), "{output}");
    gdb.run("set var released = 1");
    gdb.check("continue", &["exited normally"]);
    Ok(())
}
