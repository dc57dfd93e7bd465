//! Compares calls that the server interprets with the results that the kernel itself has computed.

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::random::Random;
use crate::support::server::{Debuggee, pipe_command};
use crate::support::settings;
use crate::support::toolchain::{Compiler, is_nvidia};
use crate::support::trial::Outcome;
use crate::{Session, named};

pub const SESSIONS: &[Session] =
    named![as_the_kernel_computed, with_other_compilers, in_non_stop_mode];

const LINE: &str = "callees.hip:175";
/// In the order of the kernel's `got`, and of its `real`.
const INTEGERS: [&str; 19] = [
    "integers(in.i, in.j)",
    "naturals(in.i, in.j)",
    "longs(in.k, in.l)",
    "(long) magnitudes(in.k, in.l)",
    "narrow(in.i, in.j, t % 2)",
    "many(1, t, 3, 4, 5, 6, in.i / 16, in.j, in.y)",
    "paired(pair, t).count",
    "spread(in.i).parts[8]",
    "summed(wide)",
    "fibonacci(t % 9)",
    "chosen(colour)",
    "bits(in.i)",
    "globals(t)",
    "place()",
    "pointed(tile, 63 - t)",
    "pointed(own, t % 3)",
    "maths::twice(t)",
    "table.size()",
    "table.row(row).size()",
];
const REALS: [&str; 11] = [
    "floats(in.x, in.y)",
    "doubles(in.u, in.v)",
    "series(in.v / 1024)",
    "converted(in.i, in.k, in.x, in.u)",
    "paired(pair, t).weight",
    "turned(point, in.v).x",
    "shifted(quad).y",
    "table[t % 32]",
    "table.operator()(row, column)",
    "table.at(row, column)",
    "table.row(row)[1]",
];

fn compare(gdb: &mut Gdb) {
    for (array, calls) in [("got", &INTEGERS[..]), ("real", &REALS)] {
        for (index, call) in calls.iter().enumerate() {
            let (kept, of_type) =
                (format!("{array}[{index}]"), if array == "got" { "long" } else { "double" });
            let right = gdb.capture(&format!("print {kept}"), r"= (\S+)");
            let got = gdb.capture(&format!("print ({of_type}) ({call})"), r"= (\S+)");
            assert_eq!(got, right, "{call}, {}", gdb.run("print t"));
        }
    }
}

/// Compares in some lanes of the wave that has stopped.
fn compare_in_lanes(gdb: &mut Gdb, count: usize, random: &mut Random) {
    let width: usize = gdb.capture("print warpSize", r"= (\d+)").parse().unwrap();
    for _ in 0..count {
        gdb.run(&format!("set $r15 = {}", random.below(width)));
        compare(gdb);
    }
}

/// Stops in one wave of each block, and at the end lets the kernel check its own results.
fn visit(gdb: &mut Gdb, count: usize, mut then: impl FnMut(&mut Gdb)) {
    let mut random = Random::from_text("calls");
    gdb.run(&format!("break {LINE} if t == 40 * blockIdx.x"));
    for _ in 0..2 {
        gdb.check("continue", &["Breakpoint 1"]);
        compare_in_lanes(gdb, count, &mut random);
        then(gdb);
    }
    gdb.check("continue", &["128 right", "exited normally"]);
}

fn as_the_kernel_computed(client: &Client) -> Outcome {
    let debuggee = Debuggee::to_run(&Program::new("callees.hip"))?;
    let (mut gdb, directory) = (Gdb::over_stdio(client, &debuggee)?, tempfile::tempdir().unwrap());
    let snapshot = directory.path().join("snapshot");
    let count = if settings::is_thorough() || settings::gpu() != "sim" { 16 } else { 2 };
    visit(&mut gdb, count, |gdb| {
        if !snapshot.exists() {
            gdb.check(&format!("monitor snapshot {}", snapshot.display()), &["Wrote"]);
        }
    });
    let mut stored = Gdb::open(client, &debuggee)?;
    let opening = pipe_command("remote", &["open".into(), snapshot.display().to_string()]);
    stored.check(&opening, &["call_all"]);
    compare_in_lanes(&mut stored, 2, &mut Random::from_text("snapshot"));
    Ok(())
}

fn with_other_compilers(client: &Client) -> Outcome {
    let others = match &*settings::archs()[0] {
        arch if is_nvidia(arch) => vec![(Compiler::ClangCuda, arch.to_owned())],
        arch if settings::gpu() != "sim" => vec![(Compiler::Clang22, arch.into())],
        _ => vec![
            (Compiler::Clang22, "gfx942".into()),
            (Compiler::Amd("rocm-7.2"), "gfx90a".into()),
            (Compiler::Clang19, "gfx1030".into()),
            (Compiler::Clang19, "gfx1100".into()),
        ],
    };
    for (compiler, arch) in settings::sample(&others, &client.name) {
        let program = Program::new("callees.hip").compiler(compiler).arch(&arch);
        visit(&mut Gdb::over_stdio(client, &Debuggee::to_run(&program)?)?, 1, |_| {});
    }
    Ok(())
}

fn in_non_stop_mode(client: &Client) -> Outcome {
    let debuggee = Debuggee::to_run(&Program::new("callees.hip"))?;
    let mut gdb = Gdb::open(client, &debuggee)?;
    gdb.run("set non-stop on");
    gdb.run(&debuggee.target_remote());
    gdb.run(&format!("break {LINE} if blockIdx.x == 1 && t == 9"));
    let thread = gdb.capture("continue", r"Thread (\d+) .*hit Breakpoint 1");
    gdb.run(&format!("thread {thread}"));
    compare(&mut gdb);
    gdb.check("print waits()", &[r"!^\$\d+ ="]);
    gdb.check("print t", &["= 9$"]);
    Ok(())
}
