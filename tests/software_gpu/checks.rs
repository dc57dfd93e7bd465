//! `wavestub run --check`, as CI would use it. `tests/scenarios/checks.gdb` has the stops in gdb.

use std::collections::BTreeSet;
use std::process::Command;

use libtest_mimic::Trial;

use crate::planted::{ABORTED, Build, FOUND, USUAL_CHECKS, build, builds, reports, shell};
use crate::support::gdb::assert_says;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::settings::is_thorough;
use crate::support::toolchain::wave_size;
use crate::support::trial::{Outcome, Skip, trial};

const BUGS: &str = "checks/bugs.hip";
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
        trial("checks/host stacks".into(), a_report_names_the_launch_and_the_allocation),
        trial("checks/suppressions".into(), a_reports_own_line_suppresses_it),
        trial("checks/json".into(), reports_are_written_as_json),
        trial("checks/leaks of a child".into(), a_scripts_program_can_leak),
        trial("checks/seed".into(), a_seed_gives_an_order_of_its_own),
    ];
    for it @ (arch, level) in builds() {
        let count = if is_thorough() { CORRECT.len() } else { USUAL };
        for name in ["checks/innocent"].iter().chain(&CORRECT[..count]) {
            let title = format!("checks/correct/{name}/{arch}/{level}");
            trials.push(trial(title, move || is_left_alone(name, it)));
        }
    }
    trials
}

fn checked(command: &[&str]) -> (String, String) {
    crate::planted::checked(USUAL_CHECKS, command)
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
    assert_says(
        &output,
        &["(?s)invalid atomic operation .*SIGSEGV.*= 48$", "!(?s)launched from.*launched from"],
    );
    let program = build("checks/calls.hip", builds()[0])?;
    let (output, _) = shell(&[
        "gdb",
        "--gpu=sim",
        "--check=leaks",
        "-nx",
        "-batch",
        "-ex",
        "run",
        "--args",
        &program,
        "leak",
    ]);
    assert_says(&output, &["leak of 100 bytes"]);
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
        assert_says(&refusal(&["--check", "memory,speed"]), &["(?s)speed.*memory, races"]);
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

fn a_report_names_the_launch_and_the_allocation() -> Outcome {
    let (output, _) = checked(&[&usual_bugs()?, "freed"]);
    let calls = [
        r"launched from .*bugs.hip:23\)$",
        r"allocated from fresh<int> ",
        r"freed from .*bugs.hip:23\)$",
    ];
    assert_says(&output, &[&calls[..], &["!to suppress"]].concat());
    Ok(())
}

fn a_reports_own_line_suppresses_it() -> Outcome {
    let (program, file) = (usual_bugs()?, tempfile::NamedTempFile::new().unwrap());
    let with = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        checked(&["--suppressions", file.path().to_str().unwrap(), &program, "two_bugs"])
    };
    assert_says(
        &with(b"").0,
        &[r"^  to suppress: memory:\^fill\$$", r"^  to suppress: memory:\^letters\$$"],
    );
    let (output, status) = with(b"memory:^fill$\nraces:letters");
    assert_says(&output, &["!in fill ", " in letters ", "2 launches; 1 suppressed$"]);
    assert_eq!(status, FOUND);
    let text = "\u{feff}# ours\r\n\r\n memory : */bugs.hip \r\n";
    for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))] {
        assert_eq!(with(&bytes).1, "0");
    }
    let (output, status) = with(b"\nfill");
    assert_says(&output, &[":2: the line has no colon; write CHECK:PATTERN", "!PASS"]);
    assert_eq!(status, "1");
    Ok(())
}

fn reports_are_written_as_json() -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    let json = |case| -> Result<serde_json::Value, Skip> {
        checked(&["--report", file.path().to_str().unwrap(), &usual_bugs()?, case]);
        Ok(serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap())
    };
    let whole = json("two_bugs")?;
    let (report, count) = (&whole["reports"][0], whole["reports"].as_array().unwrap().len());
    let (thread, call) = (&report["threads"][0], &report["calls"][0]);
    let seen = [
        &whole["launches"],
        &report["check"],
        &thread["thread"],
        &thread["frames"][0]["line"],
        &call["action"],
    ];
    assert_eq!(
        serde_json::json!([count, seen]).to_string(),
        r#"[2,[2,"memory",[100,0,0],8,"launched"]]"#
    );
    assert_eq!(json("freed")?["reports"][0]["fatal"], true);
    Ok(())
}

fn a_scripts_program_can_leak() -> Outcome {
    let program = build("checks/calls.hip", builds()[0])?;
    let script = r#""$0" ok_reset; "$0" leak; "$0" ok_launches"#;
    let (output, status) = crate::planted::checked("leaks", &["sh", "-c", script, &program]);
    assert_says(&output, &[r"leak of 100 bytes .*\n  allocated from fresh<int> "]);
    assert_eq!((reports(&output), &*status), (1, FOUND));
    Ok(())
}

fn a_seed_gives_an_order_of_its_own() -> Outcome {
    let program = build("checks/order.hip", builds()[0])?;
    let order = |seed| shell(&["run", "--gpu=sim", "--seed", seed, &program]).0;
    let orders = BTreeSet::from(["1", "2", "3", "1"].map(order));
    assert_eq!(orders.len(), 3, "{orders:?}");
    assert!(
        orders.iter().all(|it| BTreeSet::from_iter(it.trim().chars()).len() == 16),
        "{orders:?}"
    );
    Ok(())
}
