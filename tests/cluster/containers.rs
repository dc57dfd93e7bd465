//! A threaded program that exists only in a read-only image, which has no shell.

use crate::site::*;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::trial::{Outcome, Skip};
use crate::{Test, named};

pub const TESTS: &[Test] =
    named![from_the_node, from_a_sidecar, as_the_entry_point, with_no_library_at_all];

/// The image has its libraries where this machine has none, behind an absolute link.
pub fn make_image() -> Outcome {
    need(&["bwrap"])?;
    install("host/job.c")?;
    succeed(
        "mkdir -p image/app image/proc image/store image/lib64 image/lib && cp wavestub image && mv program image/app
         cp $(ldd wavestub | grep -o '/[^ ]*') image/store
         ln -s /store image/lib/x86_64-linux-gnu && ln -s /store/ld-linux-x86-64.so.2 image/lib64",
    );
    Ok(())
}

fn container(command: &str) -> Result<Process, Skip> {
    make_image()?;
    let mut container = start(&format!(
        "bwrap --unshare-pid --unshare-net --unshare-uts --hostname box --as-pid-1 --cap-drop ALL \
         --ro-bind image / --proc /proc {command} /app/program wait"
    ));
    container.expect("waiting");
    Ok(container)
}

/// The program's id on the node.
fn outer_pid() -> String {
    succeed("grep -lx program /proc/[0-9]*/comm | cut -d/ -f3").trim().into()
}

fn assert_backtrace(command: &str) -> Outcome {
    let mut gdb = connect(command, &["Reading /app/program"])?;
    let worker = r"pause .*\n.* in rest \(id=\d\).*\n.* in worker ";
    gdb.check(
        "thread apply all bt",
        &[worker, worker, r"in await_line \(\) at .*job.c", "in main ", "!Backtrace stopped"],
    );
    gdb.quit();
    Ok(())
}

fn finish(mut container: Process) -> Outcome {
    container.send_line("");
    assert_ends_with(&mut container, 0);
    Ok(())
}

fn from_the_node() -> Outcome {
    // The shell that is process 1 here must not be taken for the container's.
    let container = container("/wavestub run")?;
    let rank = &ranks()[0];
    assert_eq!(
        (rank["pid"].to_string(), rank["container_pid"].to_string()),
        (outer_pid(), "1".into())
    );
    assert_says(&succeed("wavestub stacks"), &["await_line at job.c", "worker at job.c"]);
    assert_backtrace(&format!("wavestub connect --pid {}", outer_pid()))?;
    assert_backtrace("wavestub connect --pid 1")?;
    finish(container)
}

fn from_a_sidecar() -> Outcome {
    let container = container("")?;
    let pid = outer_pid();
    assert_backtrace(&format!(
        "nsenter -t {pid} --pid --net unshare --mount-proc wavestub connect --pid 1"
    ))?;
    await_reply(&format!("cat /proc/{pid}/status"), &[r"TracerPid:\s0"]);
    assert_backtrace(&format!("wavestub connect --pid {pid}"))?;
    await_reply(&format!("cat /proc/{pid}/status"), &[r"TracerPid:\s0"]);
    assert_backtrace(&format!("wavestub --attach - {pid}"))?;
    finish(container)
}

fn as_the_entry_point() -> Outcome {
    let container = container("/wavestub run")?;
    let inside = format!("nsenter -t {} --pid --net --mount --root /wavestub", outer_pid());
    assert_says(&succeed(&format!("{inside} stacks")), &["await_line at job.c"]);
    assert_backtrace(&format!("{inside} connect --rank 0"))?;
    finish(container)
}

fn with_no_library_at_all() -> Outcome {
    need(&["bwrap"])?;
    let Ok(server) = std::env::var("WAVESTUB_TEST_STATIC") else {
        return Err(Skip("WAVESTUB_TEST_STATIC names no static build".into()));
    };
    let program = Program::new("host/job.c").flags(["-static"]).build_or_skip()?;
    succeed(&format!(
        "mkdir -p image/app image/proc && cp '{server}' image/wavestub && cp '{}' image/app/program",
        program.display()
    ));
    let mut container =
        start("bwrap --unshare-pid --ro-bind image / --proc /proc /wavestub run /app/program wait");
    container.expect("waiting");
    assert_backtrace(&format!(
        "nsenter -t {} --pid --mount --root /wavestub connect --rank 0",
        outer_pid()
    ))?;
    finish(container)
}
