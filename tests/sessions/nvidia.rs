//! What needs a real NVIDIA GPU and more than a transcript.

use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::{Gdb, assert_says};
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::server::{self, Debuggee, pipe_command};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    attach_twenty_times,
    kernel_loaded_after_attach,
    lost_gdb_leaves_the_gpu_running,
    non_stop,
    every_warp_of_a_full_gpu,
    failing_jobs_fail,
    a_watched_program_prints_its_own_error,
    a_rank_under_torchrun_leaves_a_snapshot,
    triton_under_pytorch
];

fn need_gpu() -> Outcome {
    if settings::gpu() == "nvidia" { Ok(()) } else { Err(Skip("needs an NVIDIA GPU".into())) }
}

/// Returns the program, and how many warps it has.
fn churn(program: &Debuggee) -> (Process, String) {
    let mut command = Command::new(&program.path);
    command.args(&program.args);
    let mut process = Process::spawn(command);
    let warps = process.capture(r"spinning with (\d+) warps\n");
    (process, warps)
}

fn attach(client: &Client, program: &Debuggee, running: &Process) -> Result<Gdb, Skip> {
    let mut gdb = Gdb::open(client, program)?;
    let arguments = ["--attach", "-", &running.pid().to_string()].map(String::from);
    gdb.check(&pipe_command("remote", &arguments), &["!wavestub:"]);
    Ok(gdb)
}

fn expect_right_result(mut running: Process) -> Outcome {
    running.send_line("");
    running.expect("^PASS\n");
    assert!(running.wait().success());
    Ok(())
}

fn attach_twenty_times(client: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("nvidia/churn.cu")?.args(["2"]);
    let (running, _) = churn(&program);
    for _ in 0..20 {
        let mut gdb = attach(client, &program, &running)?;
        gdb.run("monitor show block 1,0,0");
        let wave = gdb.capture("info threads", r#"^[ *] +(\d+) .*"churn block \(1,0,0\) wave 3""#);
        gdb.run(&format!("thread {wave}"));
        gdb.check("backtrace", &[r"churn \(.*churn.cu:1[2-5]$"]);
        gdb.check("detach", &["!wavestub:", "detached"]);
        gdb.quit();
    }
    expect_right_result(running)
}

/// Each of these programs fails with no debugger, and the driver would let it succeed with one.
fn failing_jobs_fail(_: &Client) -> Outcome {
    need_gpu()?;
    let optimized = Debuggee::to_run(&Program::new("nvidia/failing.cu").flags(["-O2"]))?;
    let plain = debuggee("nvidia/failing.cu")?;
    let failing = [
        ["add", "return"],
        ["add", "_exit"],
        ["add", "reset"],
        ["add", "wait"],
        ["guard", "return"],
    ];
    let jobs = failing.map(|args| (&optimized, args)).into_iter();
    for (program, args) in jobs.chain([(&plain, ["halt", "return"]), (&plain, ["none", "reset"])]) {
        let directory = tempfile::tempdir().unwrap();
        let mut command = server::command();
        command.args(["run", "--gpu=nvidia", "--snapshot-limit=1M", "--snapshot"]);
        let output = command.arg(directory.path()).arg(&program.path).args(args).output().unwrap();
        let (text, is_sound) = (String::from_utf8_lossy(&output.stderr), args[0] == "none");
        assert_eq!(output.status.success(), is_sound, "{args:?}: {text}");
        assert_eq!(text.contains("left a snapshot"), !is_sound, "{args:?}: {text}");
    }
    Ok(())
}

/// The driver loads a kernel at its first launch.
fn kernel_loaded_after_attach(client: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("nvidia/churn.cu")?.args(["2"]);
    let (mut running, _) = churn(&program);
    let mut gdb = attach(client, &program, &running)?;
    gdb.run("break finale");
    running.send_line("");
    gdb.check("continue", &[r#""finale block \(0,0,0\) wave 0" hit Breakpoint 1"#]);
    gdb.check("continue", &["exited normally"]);
    running.expect("^PASS\n");
    Ok(())
}

fn lost_gdb_leaves_the_gpu_running(client: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("nvidia/churn.cu")?.args(["2"]);
    let (running, _) = churn(&program);
    let mut gdb = attach(client, &program, &running)?;
    gdb.run("set breakpoint always-inserted on");
    gdb.run("break stir");
    gdb.check("continue", &["Breakpoint 1.*stir"]);
    let family = gdb.process.descendants();
    gdb.process.kill();
    crate::lifecycle::expect_gone(&family);
    expect_right_result(running)
}

fn non_stop(client: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("loop.hip")?;
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run("set non-stop on");
    gdb.run(&program.target_remote());
    gdb.run("break loop.hip:7 if id == 70 && k == 2 && turns == 4");
    gdb.process.send_line("continue &");
    let wave = gdb.process.capture(r"Thread (\d+) .* hit Breakpoint 1.*\n");
    gdb.run(&format!("thread {wave}"));
    gdb.check("next", &[r"^6\t"]);
    gdb.check("print sum", &["= 210$"]);
    gdb.process.send_line("continue -a");
    gdb.process.expect("exited normally");
    Ok(())
}

fn every_warp_of_a_full_gpu(client: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("nvidia/churn.cu")?;
    let (running, warps) = churn(&program);
    let mut gdb = attach(client, &program, &running)?;
    gdb.run("tbreak churn.cu:14 if blockIdx.x == 5 && threadIdx.x == 70");
    gdb.check("continue", &[r"Temporary breakpoint 1\b.* churn"]);
    gdb.check("print id", &["= 5190$"]);
    let report = gdb.check("monitor waves", &[&format!("^churn: {warps} waves$")]);
    let counts = report
        .lines()
        .filter_map(|line| line.strip_prefix(' ')?.split_whitespace().next()?.parse::<u32>().ok());
    assert_eq!(counts.sum::<u32>().to_string(), warps, "{report}");
    gdb.check("next", &[r"^1[25]\t"]);
    gdb.check("print id", &["= 5190$"]);
    gdb.check("detach", &["detached"]);
    expect_right_result(running)
}

fn python_with_pytorch() -> Result<String, Skip> {
    let has_both = |python: &_| {
        let probe =
            "import importlib.util as u; exit(not all(map(u.find_spec, ['torch', 'triton'])))";
        Command::new(python).args(["-c", probe]).status().is_ok_and(|status| status.success())
    };
    let python = settings::find_executable("python3")
        .filter(|python| !settings::build_only() && has_both(python.as_os_str()));
    let python = python.ok_or_else(|| Skip("needs a python3 with PyTorch and Triton".into()))?;
    Ok(python.display().to_string())
}

/// `wavestub run` stands before `torchrun`, and then within each of its ranks.
fn a_rank_under_torchrun_leaves_a_snapshot(client: &Client) -> Outcome {
    need_gpu()?;
    let python = python_with_pytorch()?;
    let torchrun = format!("{python} -m torch.distributed.run --standalone --nproc-per-node 2");
    let run = r#""$0" run --snapshot "$1""#;
    for launcher in [format!("{run} {torchrun}"), format!("{torchrun} --no-python {run} {python}")]
    {
        let directory = tempfile::tempdir().unwrap();
        let mut job = Command::new("sh");
        job.args(["-c", &format!("{launcher} tests/programs/nvidia/train.py fail 2>&1")]);
        let output = job.arg(settings::server()).arg(directory.path()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(!output.status.success(), "{text}");
        let traceback = r#"File ".*train.py", line \d+, in look_up"#;
        assert_says(&text, &[r"Python is in look_up .*train.py:\d+", traceback, "CUDA error"]);
        let files = std::fs::read_dir(directory.path()).unwrap().map(|it| it.unwrap().path());
        let [file] = &Vec::from_iter(files)[..] else { panic!("not one snapshot: {text}") };
        assert!(file.display().to_string().contains(".rank1."), "{file:?}");
        assert!(file.metadata().unwrap().len() < 100 << 20);

        let mut gdb = crate::snapshots::open(client, file, &["Python is in look_up"])?;
        gdb.check("backtrace", &["^#0 .*index_elementwise_kernel"]);
        gdb.check("monitor stacks", &[r"look_up .*train.py:\d+$", r"<module> .*train.py:\d+$"]);
    }
    Ok(())
}

/// The program hears of the same error as with no watch, but for an assertion, which the driver forgets.
fn a_watched_program_prints_its_own_error(_: &Client) -> Outcome {
    need_gpu()?;
    let program = debuggee("nvidia/crashes.cu")?;
    for kind in ["address", "misaligned", "shared", "assertion", "trap"] {
        let alone = Command::new(&program.path).arg(kind).output().unwrap();
        let expected = String::from_utf8_lossy(&alone.stdout).replace("Assert", "LaunchFailure");
        let directory = tempfile::tempdir().unwrap();
        let mut command = server::command();
        command.args(["run", "--snapshot"]).arg(directory.path()).args([&program.path, kind]);
        let watched = command.output().unwrap();
        let [text, errors] =
            [&watched.stdout, &watched.stderr].map(|it| String::from_utf8_lossy(it));
        assert_says(&errors, &[r"block \(1,0,0\)", "left a snapshot"]);
        assert_eq!(text, expected, "{kind}: {errors}");
        assert_eq!(watched.status, alone.status, "{kind}: {errors}");
    }
    Ok(())
}

fn triton_under_pytorch(client: &Client) -> Outcome {
    need_gpu()?;
    let args = vec!["tests/programs/nvidia/triton_add.py".into()];
    let program = Debuggee { path: python_with_pytorch()?, args, ..Debuggee::default() };
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.check("tbreak triton_add.py:11", &["pending"]);
    gdb.check("continue", &[r"Temporary breakpoint 1, add .*triton_add.py:11$"]);
    gdb.check("next", &[r"^1[023]\t"]);
    gdb.check("continue", &["sum 999000", "exited normally"]);
    Ok(())
}
