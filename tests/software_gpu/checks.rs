//! `wavestub run --check`, as CI would use it. `tests/scenarios/checks.gdb` has the stops in gdb.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use regex::Regex;

use crate::support::gdb::assert_says;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::settings::{self, is_thorough, root};
use crate::support::toolchain::wave_size;
use crate::support::trial::{Outcome, Skip, trial};

const BUGS: &str = "checks/bugs.hip";
/// The status of a program that would have ended well, and of one whose launch has failed.
const FOUND: &str = "66";
const ABORTED: &str = "134";

/// Each case of [`BUGS`] with its status, and what its only report must say. That must also name
/// exactly the lines that are marked for it.
#[rustfmt::skip]
const MEMORY: &[(&str, &str, &str)] = &[
    ("off_by_one", FOUND, r"write of 4 bytes at \w+, 0 bytes past the end of the 400-byte device allocation at \w+\n  write by thread \(100,0,0\) of block \(0,0,0\) in fill at"),
    ("managed", FOUND, r"0 bytes past the end of the 280-byte managed allocation .*\n.*thread \(70,"),
    ("pinned", FOUND, r"0 bytes past the end of the 12-byte pinned host allocation .*\n.*thread \(3,"),
    ("registered", FOUND, r"0 bytes past the end of the 40-byte registered host memory .*\n.*thread \(10,"),
    ("forked", FOUND, r"0 bytes past the end of the 400-byte device"),
    ("underrun", ABORTED, r"read of 4 bytes at \w+, 8 bytes before the start of the 256-byte device .*\n.*thread \(0,"),
    ("far", ABORTED, r"4096 bytes past the end of the 4096-byte device"),
    ("freed", ABORTED, r"12 bytes into the freed 256-byte device"),
    ("reused", ABORTED, r"0 bytes into the freed 256-byte device"),
    ("null", ABORTED, r"read of 4 bytes at 0x0, which is not in or near any allocation"),
    ("host_pointer", ABORTED, r"which is not in or near any allocation"),
    ("straddle", FOUND, r"read of 16 bytes at \w+, which runs 8 bytes past the end of the 40-byte .*\n.*thread \(2,"),
    ("scalar", FOUND, r"read of 4 bytes at \w+, 4 bytes past the end of the 32-byte"),
    ("merged_scalars", FOUND, r"read of .* past the end of the 12-byte"),
    ("atomic", FOUND, r"atomic operation of 4 bytes at \w+, 0 bytes past the end of the 64-byte .*\n.*thread \(48,.* in tally at"),
    ("one_byte", FOUND, r"write of 1 byte at \w+, 0 bytes past the end of the 5-byte .*\n.*thread \(5,"),
    ("header", FOUND, r"thread \(50,0,0\) .* in put at \S*helper.h:4\n    called from through_header at"),
    ("variable", FOUND, r"write .* 0 bytes past the end of the 40-byte variable `table` .*\n.*thread \(10,"),
    ("repeated", FOUND, r"past the end of the 256-byte"),
    ("late_overrun", FOUND, r"0 bytes past the end .*\n.*thread \(127,0,0\) of block \(298,0,0\)"),
    ("static_shared", FOUND, r"write of 4 bytes at shared offset 200, 0 bytes past the end of the block's 200 bytes of shared memory\n.*thread \(50,"),
    ("shared_underrun", ABORTED, r"shared offset -4, 4 bytes before the start of the block's 200 bytes .*\n.*thread \(0,"),
    ("dynamic_shared", FOUND, r"shared offset 64, 0 bytes past the end of the block's 64 bytes .*\n.*thread \(16,"),
];

#[rustfmt::skip]
const RACES: &[(&str, &str, &str)] = &[
    ("write_read", FOUND, r"race on shared memory at offset 0.*\n  read by thread \(70,.*\n  write by thread \(3,"),
    ("read_write", FOUND, r"race .*\n  write by thread \(70,.*\n  read by thread \(3,"),
    ("write_write", FOUND, r"race .*\n  write by thread \(69,.*\n  write by thread \(5,"),
    ("several_readers", FOUND, r"race .*\n  write by thread \(0,.*\n  read by thread \(64,"),
    ("one_byte_race", FOUND, r"race .* offset 3,.*\n  write by thread \(100,.*\n  write by thread \(1,"),
    ("atomic_write", FOUND, r"race .*\n  atomic operation by thread \(64,.*\n  write by thread \(0,"),
    ("atomic_read", FOUND, r"race .*(\n  (atomic operation by thread \(64|read by thread \(0),.*){2}"),
    ("loop_race", FOUND, r"race on shared memory"),
    ("late_race", FOUND, r"race .*\n.* of block \(299,0,0\).*\n.* of block \(299,0,0\)"),
    ("two_barriers", FOUND, r"waits at two different ones\n  wait at a barrier by .*\n  wait at a barrier by"),
    ("divergent_barrier", FOUND, r"divergent code .*\n  read by thread \(16,.*\n  wait at a barrier by thread \(0,"),
    ("skipped_barrier", FOUND, r"divergent code .*\n  wait at a barrier by thread \(0,.*\n  wait at a barrier by thread \(1,"),
    ("last_wave_skips", FOUND, r"goes round it .*\n  end by thread \(64,.*\n  wait at a barrier by thread \(0,"),
    ("first_wave_skips", FOUND, r"goes round it .*\n  wait at a barrier by thread \(64,.*\n  end by thread \(0,"),
    ("lanes_skip", FOUND, r"goes round it .*\n  end by thread \(16,.*\n  wait at a barrier by thread \(0,"),
    ("barrier_in_branch", FOUND, r"goes round it "),
    ("shared_flag", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("global_flag", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("forgotten_flag", ABORTED, r"loop that never ends\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("counted_spin", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
];

/// The correct programs that need no argument, library or debugger, apart from those in `sim`,
/// which `programs` runs under the checks. The first [`USUAL`] are tried unless tests are thorough.
#[rustfmt::skip]
const CORRECT: &[&str] = &[
    "matmul", "reduce", "histogram", "bits", "hello", "saxpy", "calls", "faults", "mandel", "nbody",
    "assembly", "both-sides", "forked", "halves", "handoff", "inlined", "joins", "loop",
    "million", "narrow", "optimized", "returns", "shared-layout", "spaces",
    "twins/classes", "twins/flow", "twins/numbers", "twins/objects",
];
const USUAL: usize = 3;
/// In these all of a block's 64 threads store to one place, so with two waves they do race.
const ONE_WAVE: [&str; 2] = ["inlined", "shared-layout"];

type Build = (&'static str, &'static str);

/// Each level and each width of wave once, unless tests are thorough.
fn builds() -> Vec<Build> {
    if !is_thorough() {
        return vec![("gfx90a", "-O0"), ("gfx1030", "-O2")];
    }
    let archs = ["gfx90a", "gfx1030", "gfx942", "gfx1100"];
    archs.iter().flat_map(|arch| [(*arch, "-O0"), (*arch, "-O2")]).collect()
}

/// As the transcripts build it.
fn build(source: &str, (arch, level): Build) -> Result<String, Skip> {
    let program = Program::new(source).arch(arch).flags((level != "-O0").then_some(level));
    Ok(program.build_or_skip()?.display().to_string())
}

fn usual_bugs() -> Result<String, Skip> {
    build(BUGS, builds()[0])
}

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("checks/each alone".into(), each_check_finds_only_its_own),
        trial("checks/status".into(), the_command_fails_whatever_runs_the_program),
        trial("checks/two bugs".into(), a_program_goes_on_to_its_next_bug),
        trial("checks/no lines".into(), code_without_lines_is_named_by_function),
        trial("checks/gdb".into(), wavestub_gdb_stops_at_a_report),
        trial("checks/refusals".into(), another_gpu_is_refused),
    ];
    for it @ (arch, level) in builds() {
        for (check, bugs) in [("memory", MEMORY), ("races", RACES)] {
            trials.extend(bugs.iter().map(|bug| {
                trial(format!("checks/{check}/{}/{arch}/{level}", bug.0), move || is_found(bug, it))
            }));
        }
        let count = if is_thorough() { CORRECT.len() } else { USUAL };
        for name in ["checks/innocent"].iter().chain(&CORRECT[..count]) {
            let title = format!("checks/correct/{name}/{arch}/{level}");
            trials.push(trial(title, move || is_left_alone(name, it)));
        }
    }
    trials
}

/// All that a shell prints which runs the server with these arguments, and the status that it sees.
fn shell(arguments: &[&str]) -> (String, String) {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -c 0; "$@"; echo "status $?""#, "sh"]);
    command.arg(settings::server()).args(arguments);
    let output = Process::spawn(command).expect(r"status \d+\n");
    let (text, status) = output.trim_end().rsplit_once("status ").unwrap();
    (text.into(), status.into())
}

fn checked(command: &[&str]) -> (String, String) {
    shell(&[&["run", "--gpu", "sim", "--check", "memory,races"], command].concat())
}

fn reports(output: &str) -> usize {
    Regex::new(r"(?m)^wavestub: (invalid|race|a barrier) ").unwrap().find_iter(output).count()
}

fn is_found((name, status, report): &(&str, &str, &str), it: Build) -> Outcome {
    let (output, seen) = checked(&[&build(BUGS, it)?, name]);
    assert_says(&output, &[report]);
    assert!(!output.lines().next().unwrap().contains("cannot go on"), "{output}");
    let source = std::fs::read_to_string(root().join(Path::new("tests/programs").join(BUGS)));
    let is_marked = |line: &str| {
        line.split_once(" // ").is_some_and(|(_, names)| names.split(' ').any(|it| it == *name))
    };
    let lines = (1..).zip(source.as_ref().unwrap().lines());
    let marked: BTreeSet<u32> = lines.filter(|(_, line)| is_marked(line)).map(|it| it.0).collect();
    let place = Regex::new(r" at \S*bugs\.hip:(\d+)").unwrap();
    let named = place.captures_iter(&output).map(|it| it[1].parse().unwrap()).collect();
    assert_eq!((marked, 1, *status), (named, reports(&output), &*seen), "{output}");
    Ok(())
}

fn is_left_alone(name: &str, it: Build) -> Outcome {
    let program = build(&format!("{name}.hip"), it)?;
    let (output, status) = checked(&[&program]);
    if ONE_WAVE.contains(&name) && wave_size(it.0) == 32 {
        assert_says(&output, &[r"race on .*\n  write by thread \(32,"]);
        return Ok(());
    }
    let (own, last) = output.split_once("wavestub: ").unwrap_or_default();
    assert!(status == "0" && last.starts_with("checked "), "status {status}\n{output}");
    assert_eq!((own.to_owned(), status), shell(&["run", "--gpu", "sim", &program]));
    Ok(())
}

fn each_check_finds_only_its_own() -> Outcome {
    let program = usual_bugs()?;
    for (options, expected) in [
        (&[][..], ["0", "0"]),
        (&["--check", "memory"], [FOUND, "0"]),
        (&["--check=races"], ["0", FOUND]),
        (&["--check", "races", "--check", "memory"], [FOUND, FOUND]),
    ] {
        let status = |bug| shell(&[&["run", "--gpu=sim"], options, &[&program, bug]].concat()).1;
        assert_eq!(["static_shared", "write_read"].map(status), expected, "{options:?}");
    }
    Ok(())
}

fn the_command_fails_whatever_runs_the_program() -> Outcome {
    let program = usual_bugs()?;
    assert_eq!(checked(&[&program, "off_by_one", "3"]).1, "3");
    assert_eq!(checked(&[&program, "no such case", "3"]).1, "3");
    let (output, status) = checked(&["sh", "-c", r#""$0" write_read; echo "gave $?""#, &program]);
    assert_says(&output, &["(?s)race on shared memory.*^PASS\ngave 66$"]);
    assert_eq!(status, FOUND);
    Ok(())
}

fn a_program_goes_on_to_its_next_bug() -> Outcome {
    let (output, status) = checked(&[&usual_bugs()?, "two_bugs"]);
    assert_says(&output, &["(?s) in fill at .* in letters at .*^PASS$"]);
    assert_eq!((reports(&output), &*status), (2, FOUND));
    Ok(())
}

fn code_without_lines_is_named_by_function() -> Outcome {
    let program = Program::new("faults.hip").flags(["-O2", "-g0"]).build_or_skip()?;
    let (output, status) = checked(&[&program.display().to_string(), "null"]);
    assert_says(
        &output,
        &[r"write by thread \(7,0,0\) .* in faults\+0x\w+\n  build with -g to see"],
    );
    assert_eq!(status, ABORTED);
    Ok(())
}

fn wavestub_gdb_stops_at_a_report() -> Outcome {
    let gdb = ["gdb", "--gpu=sim", "--check", "races,memory", "-nx", "-batch", "-ex", "run"];
    let (output, _) =
        shell(&[&gdb[..], &["-ex", "print threadIdx.x", &usual_bugs()?, "atomic"]].concat());
    assert_says(&output, &["(?s)invalid atomic operation .*SIGSEGV.*= 48$"]);
    Ok(())
}

fn another_gpu_is_refused() -> Outcome {
    let forms: [(&[&str], &[&str]); 4] = [
        (&["run"], &["true"]),
        (&["gdb"], &["true"]),
        (&[], &["-", "true"]),
        (&["--multi"], &["-"]),
    ];
    for (before, after) in forms {
        let refusal = |options: &[&str]| {
            let (output, status) = shell(&[before, options, after].concat());
            assert_eq!(status, "1", "{output}");
            output
        };
        for gpu in ["nvidia", "amd", "intel", "none"] {
            let output = refusal(&["--gpu", gpu, "--check", "races,memory"]);
            assert_says(&output, &["--check works only on the software GPU, .*; give --gpu sim$"]);
        }
        assert_says(&refusal(&["--check", "memory,leaks"]), &["(?s)leaks.*memory, races"]);
    }
    let mut sleep = Command::new("sleep");
    sleep.arg("100");
    let sleep = Process::spawn(sleep);
    let pid = sleep.pid().to_string();
    let (output, _) = shell(&["--gpu=sim", "--check=memory", "--attach", "-", &pid]);
    assert_says(&output, &["--check works only in programs that this server has started"]);

    let cuda = Program::new("nvidia/idle-driver.c").flags(["-Wl,-soname,libcuda.so.1"]);
    let cuda = cuda.build_as_library("libcuda.so.1")?.join("libcuda.so.1").display().to_string();
    let user = Program::new("host/basics.c").flags(["-Wl,--no-as-needed", &cuda]).build();
    let (output, status) = checked(&[&user.display().to_string()]);
    assert_says(&output, &["only on the software GPU, but .* is a program for an NVIDIA GPU"]);
    assert_eq!(status, "1");
    Ok(())
}
