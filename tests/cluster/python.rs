//! Python's frames, for which py-spy's own program is the judge.

use serde_json::Value;

use crate::site::*;
use crate::support::program::Program;
use crate::support::settings;
use crate::support::trial::{Outcome, Skip, missing};
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    hung_on_3_9,
    hung_on_3_10,
    hung_on_debians_stripped_python,
    hung_on_3_12,
    hung_on_3_13,
    hung_on_3_14,
    a_kernels_fault_names_the_users_line,
    a_crash_names_the_users_line,
    a_rank_that_torchrun_would_start_leaves_a_snapshot,
];

const DEBIANS: &str = "/usr/bin/python3";

fn cached(name: &str, program: &str) -> Result<String, Skip> {
    let path = settings::tool_cache().join(name).join("bin").join(program);
    path.is_file().then(|| path.display().to_string()).ok_or_else(|| missing(name))
}

fn hung_on_3_9() -> Outcome {
    hung_job(&cached("python-3.9", "python3")?)
}

fn hung_on_3_10() -> Outcome {
    hung_job(&cached("python-3.10", "python3")?)
}

fn hung_on_debians_stripped_python() -> Outcome {
    hung_job(DEBIANS)
}

fn hung_on_3_12() -> Outcome {
    hung_job(&cached("python-3.12", "python3")?)
}

fn hung_on_3_13() -> Outcome {
    hung_job(&cached("python-3.13", "python3")?)
}

fn hung_on_3_14() -> Outcome {
    hung_job(&cached("python-3.14", "python3")?)
}

/// The function, file and line of each Python frame of each thread.
fn frames(threads: &Value, keys: [&str; 3], is_python: fn(&Value) -> bool) -> Vec<Vec<String>> {
    let of_thread = |thread: &Value| {
        let frames = thread["frames"].as_array().unwrap().iter().filter(|it| is_python(it));
        frames.map(|frame| keys.map(|key| frame[key].to_string()).join(" ")).collect()
    };
    let mut all = Vec::from_iter(threads.as_array().unwrap().iter().map(of_thread));
    all.sort();
    all
}

fn hung_job(python: &str) -> Outcome {
    let judge = cached("py-spy", "py-spy")?;
    let script = settings::root().join("tests/programs/host/hung.py");
    let rank = |rank| {
        start(&format!("env RANK={rank} WORLD_SIZE=8 wavestub run --job hung {python} {script:?}"))
    };
    let job = Vec::from_iter((0..8).map(rank));
    await_reply(
        "wavestub stacks",
        &[
            "7 ranks: 0-4,6-7\n.*__call__ at hung.py:22\n.*wait\n",
            "rank 5 .*\n.*hung.py:21\n.*batches at hung.py:15\n.*lädt at hung.py:11\n",
            "Other threads:\n  8 ranks: 0-7\n(?s:.*)get at queue.py",
            "Odd one out: rank 5, in lädt at hung.py:11",
            "!_PyEval",
        ],
    );
    // A thread may still be on its way to where it waits.
    let stacks = |rank: usize| {
        let json = |line: &str| serde_json::from_str::<Value>(&succeed(line)).unwrap();
        let ours = &json("wavestub stacks --json 2>/dev/null")[rank]["stacks"]["threads"];
        let theirs = json(&format!("{judge} dump --json --pid {}", job[rank].pid()));
        let ours = frames(ours, ["function", "file", "line"], |it| it["python"] == true);
        (ours, frames(&theirs, ["name", "filename", "line"], |_| true))
    };
    for rank in [0, 5] {
        let mut both = Default::default();
        crate::support::process::eventually(|| {
            both = stacks(rank);
            both.0 == both.1
        });
        assert!(both.0 == both.1 && both.0.len() == 2, "{both:#?}");
    }
    Ok(())
}

/// Writes a script whose function `step`, in line 3, runs a kernel that stores through a null pointer.
fn write_faulty_script() -> Outcome {
    let library = Program::new("faults.hip").build_as_library("libfaults.so")?.join("libfaults.so");
    let call = format!("ctypes.CDLL({library:?}).main(2, (ctypes.c_char_p * 2)(b'', b'null'))");
    write("train.py", &format!("import ctypes\ndef step():\n    return {call}\nexit(step())\n"));
    Ok(())
}

fn a_kernels_fault_names_the_users_line() -> Outcome {
    write_faulty_script()?;
    let (status, text) =
        call(&format!("wavestub run --gpu sim --snapshot kept {DEBIANS} train.py"));
    assert_says(&text, &["Python is in step at train.py:3\n +called from <module>"]);
    assert_ne!(status, 0);
    succeed("rm train.py");
    let mut gdb = connect(&format!("wavestub open {}", path("kept/*")), &[])?;
    gdb.check("backtrace", &["faults.hip:9"]);
    gdb.check("monitor stacks", &["step at train.py:3\n.*<module> at train.py:4", "!_PyEval"]);
    Ok(())
}

fn a_crash_names_the_users_line() -> Outcome {
    write("crash.py", "import ctypes\ndef peek():\n    ctypes.string_at(16)\npeek()\n");
    let (status, text) = call(&format!("ulimit -c 0; wavestub run --wait 1ms {DEBIANS} crash.py"));
    assert_says(&text, &["has crashed with SIGSEGV", "Python is in peek at crash.py:3\n"]);
    assert_ne!(status, 0);
    Ok(())
}

/// The launcher is a Python program too, and each child has its rank in its environment.
fn a_rank_that_torchrun_would_start_leaves_a_snapshot() -> Outcome {
    write_faulty_script()?;
    let child = "subprocess.call([sys.executable, 'train.py'], env=dict(os.environ, RANK='1'))";
    write("launcher.py", &format!("import os, subprocess, sys\nexit({child} != 0)\n"));
    let (status, text) =
        call(&format!("wavestub run --gpu sim --snapshot kept {DEBIANS} launcher.py; ls kept"));
    assert_says(&text, &[r"^python.*\.rank1\.\d+\.wavesnap$", "Python is in step at train.py:3"]);
    assert_eq!(status, 0);
    Ok(())
}
