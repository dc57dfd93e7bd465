//! Programs of many runtimes behave under `wavestub run` as they do alone, and their crashes are held.

use regex::Regex;

use crate::site::*;
use crate::support::trial::Outcome;
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    c_with_glibc,
    c_linked_statically,
    c_with_musl,
    a_program_behind_wrappers,
    a_program_in_a_container,
    a_program_in_a_sandbox,
    signals_interrupt_no_call,
    address_sanitizer,
    thread_sanitizer,
    doctest,
    python,
    node,
    jvm,
    go,
    rust,
    mpi,
];

const OBSERVER: &str = "observer.c -w -g -pthread -o program";
const CRASHES: [&str; 11] = [
    "null", "thread", "team", "overflow", "abort", "trap", "once", "raise", "chain", "full", "exec",
];
const HELD: &str = "has crashed with SIG";

/// Runs a command that has `RUN` where `wavestub run` belongs. Returns its status and its output, and
/// apart from that the server's lines.
fn outcome(command: &str, run: &str) -> ((i32, String), String) {
    let (status, text) = call(&format!("ulimit -c 0; {}", command.replace("RUN", run)));
    let is_ours = |line: &&str| {
        ["wavestub: ", "  gdb -ex", "  Python is in"].iter().any(|start| line.starts_with(start))
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = text.lines().partition(is_ours);
    // Rust and bash name a thread or a process that has died by its id.
    let theirs = Regex::new(r"\(\d+\)|: +\d+ Segm")
        .unwrap()
        .replace_all(&theirs.join("\n"), "")
        .into_owned();
    ((status, theirs), ours.join("\n"))
}

/// Returns the output alone.
fn assert_unchanged(command: &str, is_held: bool) -> String {
    let (alone, _) = outcome(command, "");
    for run in ["wavestub run --wait 1ms", "wavestub run --snapshot kept --snapshot-limit 1M"] {
        let (watched, said) = outcome(command, run);
        assert_eq!(watched, alone, "{command}, under {run}");
        assert_eq!(said.contains(HELD), is_held, "{command}, under {run}: {said}");
        assert!(is_held || said.is_empty(), "{command}, under {run}: {said}");
    }
    alone.1
}

fn observe(compiler: &str) -> Outcome {
    build(compiler, OBSERVER)?;
    let inherited = "trap '' TRAP USR2; exec env --block-signal=CHLD,TRAP";
    for before in ["", inherited] {
        let said = assert_unchanged(&format!("{before} RUN ./program describe <&- 9</"), false);
        assert_says(&said, &[r"TracerPid:\s0", "handled 8", "Exec format error", "died of 6"]);
    }
    CRASHES.iter().for_each(|mode| drop(assert_unchanged(&format!("RUN ./program {mode}"), true)));
    Ok(())
}

fn c_with_glibc() -> Outcome {
    observe("cc")
}

fn c_linked_statically() -> Outcome {
    observe("cc -static")
}

fn c_with_musl() -> Outcome {
    observe("musl-gcc")
}

fn a_program_behind_wrappers() -> Outcome {
    build("cc", OBSERVER)?;
    let script = "grep TracerPid /proc/$$/status /proc/self/status | cut -d: -f2-";
    assert_says(
        &assert_unchanged(&format!("RUN sh -c '{script}'"), false),
        &[r"\ATracerPid:\s0\nTracerPid:\s0\z"],
    );
    for wrapper in [
        "timeout 60 nice",
        "/lib64/ld-linux-x86-64.so.2",
        "xargs -a /dev/null",
        "bash -c '\"$@\"; exit' -",
    ] {
        assert_unchanged(&format!("RUN {wrapper} ./program describe"), false);
        assert_unchanged(&format!("RUN {wrapper} ./program null"), true);
    }
    Ok(())
}

fn a_program_in_a_container() -> Outcome {
    need(&["bwrap"])?;
    build("cc", OBSERVER)?;
    let container = "bwrap --unshare-pid --unshare-net --bind / / --proc /proc";
    assert_unchanged(&format!("RUN {container} ./program describe"), false);
    assert_unchanged(&format!("RUN {container} ./program null"), true);
    for mode in ["null", "trap", "abort"] {
        assert_unchanged(&format!("unshare --pid --fork --mount-proc RUN ./program {mode}"), true);
    }
    Ok(())
}

/// The filter would kill the program for a call to the server, so there is none.
fn a_program_in_a_sandbox() -> Outcome {
    build("cc", OBSERVER)?;
    assert_unchanged("RUN ./program sandbox", false);
    assert_unchanged("RUN ./program sandboxed-exec", false);
    Ok(())
}

fn signals_interrupt_no_call() -> Outcome {
    build("cc", "ignored.c -w -o ignored")?;
    build("cc", "handled.c -w -pthread -o handled")?;
    let said = assert_unchanged(
        "RUN ./handled >handled.txt & RUN ./ignored; wait; cat handled.txt",
        false,
    );
    assert_says(&said, &["took 1048576 of", "timed out", "!EINTR"]);
    Ok(())
}

fn address_sanitizer() -> Outcome {
    build("cc -fsanitize=address", OBSERVER)?;
    assert_eq!(assert_unchanged("RUN ./program storm 10; echo $?", false), "0");
    assert_unchanged("RUN ./program null 2>/dev/null", false);
    assert_unchanged("ASAN_OPTIONS=abort_on_error=1:log_path=log RUN ./program null", true);
    Ok(())
}

fn thread_sanitizer() -> Outcome {
    build("cc -fsanitize=thread", OBSERVER)?;
    assert_eq!(assert_unchanged("setarch -R RUN ./program storm 10; echo $?", false), "0");
    assert_unchanged(
        "TSAN_OPTIONS=abort_on_error=1:log_path=log setarch -R RUN ./program null",
        true,
    );
    Ok(())
}

fn doctest() -> Outcome {
    need_file("/usr/include/doctest/doctest.h")?;
    build("c++", "doctest.cc -o program")?;
    assert_says(&assert_unchanged("RUN ./program", false), &["1 passed . 1 failed"]);
    Ok(())
}

fn python() -> Outcome {
    let script = format!("RUN /usr/bin/python3 {}", source("workers.py"));
    assert_says(&assert_unchanged(&script, false), &["SIG_DFL", r"\[1, 2\]\n-11"]);
    assert_unchanged(&format!("{script} crash 2>&1 | grep -v 'resource_tracker'"), true);
    Ok(())
}

fn node() -> Outcome {
    need(&["node"])?;
    let script = format!("RUN node {}", source("workers.js"));
    assert_says(&assert_unchanged(&script, false), &["out of bounds\n3"]);
    assert_unchanged(&format!("{script} crash"), true);
    Ok(())
}

fn jvm() -> Outcome {
    build("javac -nowarn -d .", "Nulls.java")?;
    assert_eq!(assert_unchanged("RUN java Nulls", false), "5 3");
    assert_unchanged("RUN java -XX:+SuppressFatalErrorMessage Nulls crash", true);
    Ok(())
}

/// Go takes every crash for a panic, and exits.
fn go() -> Outcome {
    build("go build -o program", "nulls.go")?;
    assert_says(&assert_unchanged("RUN ./program", false), &["exit status 3", "nil pointer"]);
    assert_eq!(assert_unchanged("RUN ./program crash >/dev/null 2>&1; echo $?", false), "2");
    Ok(())
}

fn rust() -> Outcome {
    build("rustc", "overflow.rs -o program")?;
    assert_unchanged("RUN ./program", false);
    assert_says(&assert_unchanged("RUN ./program crash", true), &["has overflowed its stack"]);
    Ok(())
}

fn mpi() -> Outcome {
    need(&["mpirun"])?;
    build("mpicc", "ranks.c -o program")?;
    let job = "TMPDIR=$(mktemp -dp $PWD) mpirun --allow-run-as-root --oversubscribe --mca btl self,vader \
               --mca pml ob1 -n 2 RUN ./program";
    assert_says(&assert_unchanged(job, false), &["^8$"]);
    assert_unchanged(
        &format!("{job} crash 2>&1 | grep -o '^wavestub: .*\\|exited on signal 11'"),
        true,
    );
    Ok(())
}
