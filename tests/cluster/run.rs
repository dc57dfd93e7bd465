//! `wavestub run` on one node: what the program keeps, and when it waits.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};

use crate::site::*;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::trial::Outcome;
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    the_program_notices_nothing,
    signals_stop_continue_and_end_it,
    a_crash_waits_for_the_printed_command,
    nothing_waits_for_ever,
    watching_for_faults_disturbs_nothing,
    a_crash_leaves_a_snapshot_and_may_wait,
    of_two_watched_programs_the_crashed_one_waits,
    a_full_disk_costs_only_the_snapshot,
    wrappers_are_followed,
    a_scripts_child_gets_the_software_gpu,
    a_process_that_was_not_run_is_attached_to,
    a_stuck_kernel_is_shown_and_left_running,
    one_of_eight_ranks_is_in_another_kernel,
    two_jobs_of_sixteen_need_no_port,
    a_silent_rank_is_named,
    a_stripped_program_has_an_odd_one_out,
    stale_records_go,
    another_user_is_kept_out,
];

const JOB: &str = "host/job.c";

fn the_program_notices_nothing() -> Outcome {
    install(JOB)?;
    let describe = |before: &str| {
        let (status, text) =
            call(&format!("trap '' USR2; echo pid $$; exec {before} program describe 9</"));
        let lines: Vec<_> = text.lines().map(String::from).collect();
        assert_eq!((status, &lines[0]), (7, &lines[1]), "{text}");
        lines[2..].to_vec()
    };
    assert_eq!(describe("wavestub run"), describe(""));
    assert_eq!(call("wavestub run program recover"), (8, String::new()));
    assert_eq!(
        call("wavestub run ./absent"),
        (127, "wavestub: cannot run ./absent: No such file or directory\n".into())
    );
    Ok(())
}

fn signals_stop_continue_and_end_it() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    let state = format!("grep State /proc/{}/status", job.pid());
    // As when the program is rebuilt while it runs.
    succeed("rm program");
    kill(job.pid(), Signal::SIGSTOP).unwrap();
    await_reply(&state, &["stop"]);
    assert_says(&succeed("wavestub stacks"), &["await_line"]);
    assert_says(&succeed(&state), &["stop"]);
    kill(job.pid(), Signal::SIGCONT).unwrap();
    await_reply(&state, &["sleeping"]);
    kill(job.pid(), Signal::SIGTERM).unwrap();
    assert_eq!(job.wait().signal(), Some(libc::SIGTERM));
    await_reply("wavestub ps; ls records", &["!program|json"]);
    Ok(())
}

fn a_crash_waits_for_the_printed_command() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run program crash");
    job.expect("has crashed with SIGSEGV, and waits 10m for:");
    let command = job.capture(r"gdb -ex 'target remote \| (.*)'\n");
    assert_eq!(ranks()[0]["state"], "crashed");
    let mut gdb = connect(&command, &[r"crash \(unused=0x0\) at .*job.c"])?;
    gdb.check("print nowhere", &[r"\(int \* volatile\) 0x0"]);
    gdb.check("continue", &["terminated with signal SIGSEGV"]);
    assert_eq!(job.wait().signal(), Some(libc::SIGSEGV));
    Ok(())
}

fn nothing_waits_for_ever() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run --hold --wait 50ms program crash");
    for words in ["is held", "no gdb has come", "has crashed", "no gdb has come"] {
        job.expect(words);
    }
    assert_eq!(job.wait().signal(), Some(libc::SIGSEGV));
    let mut job = start("wavestub run --hold program wait");
    job.expect("is held");
    kill(job.pid(), Signal::SIGTERM).unwrap();
    assert_eq!(job.wait().signal(), Some(libc::SIGTERM));
    Ok(())
}

fn watching_for_faults_disturbs_nothing() -> Outcome {
    install(JOB)?;
    assert_eq!(call("wavestub run --snapshot kept program recover"), (8, String::new()));
    let mut job = start("wavestub run --snapshot kept program wait");
    job.expect("waiting");
    let state = format!("grep State /proc/{}/status", job.pid());
    kill(job.pid(), Signal::SIGSTOP).unwrap();
    await_reply(&state, &["stop"]);
    assert_says(&succeed("wavestub stacks"), &["await_line"]);
    assert_eq!(ranks()[0]["state"], "running");
    assert_says(&succeed(&state), &["stop"]);
    kill(job.pid(), Signal::SIGCONT).unwrap();
    await_reply(&state, &["sleeping"]);
    let mut gdb = connect("wavestub connect --rank 0", &[])?;
    gdb.check("bt", &["await_line"]);
    gdb.quit();
    assert_eq!(succeed("ls kept"), "");
    // It is watched again once gdb has gone.
    await_reply(&state, &["sleeping"]);
    kill(job.pid(), Signal::SIGABRT).unwrap();
    job.expect("has crashed with SIGABRT, and left a snapshot");
    assert_eq!(job.wait().signal(), Some(libc::SIGABRT));
    Ok(())
}

fn a_crash_leaves_a_snapshot_and_may_wait() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run --snapshot kept --wait 5m sh -c 'program crash; exit $?'");
    job.expect("has crashed with SIGSEGV, and left a snapshot");
    let open = job.capture(r"gdb -ex 'target remote \| (.*)'\n");
    job.expect("has crashed with SIGSEGV, and waits 5m for:");
    assert_eq!(ranks()[0]["state"], "crashed");
    for command in [&open, "wavestub connect --rank 0"] {
        let mut gdb = connect(command, &[r"crash \(unused=0x0\) at .*job.c"])?;
        gdb.check("print $_siginfo.si_signo", &["= 11$"]);
        gdb.quit();
    }
    assert_ends_with(&mut job, 128 + libc::SIGSEGV);
    assert_says(&succeed("ls -A kept"), &[r"\Aprogram\..*\.rank0\.\d+\.wavesnap\n\z"]);
    Ok(())
}

fn of_two_watched_programs_the_crashed_one_waits() -> Outcome {
    install(JOB)?;
    let both = "sleep 1000 | program wait | (read said; program crash)";
    let mut job = start(&format!("wavestub run --snapshot kept --wait 5m sh -c '{both}'"));
    let crashed = job.capture(r"\(pid (\d+) on \S+ has crashed with SIGSEGV, and left a snapshot");
    job.expect(&format!(r"\(pid {crashed} on \S+ has crashed with SIGSEGV, and waits"));
    assert_eq!(ranks()[0]["pid"].to_string(), crashed);
    connect("wavestub connect --rank 0", &[r"crash \(unused=0x0\) at .*job.c"]).map(drop)
}

fn a_full_disk_costs_only_the_snapshot() -> Outcome {
    install(JOB)?;
    let run = "wavestub run --snapshot small program crash; echo status $?";
    let mut job = start(&format!(
        "sh -c 'mkdir small && mount -t tmpfs -o size=64k none small && {run}; ls -A small; echo end'"
    ));
    job.expect("but cannot write the snapshot .*No space left on device.*; free some space");
    assert_says(&job.expect("end"), &["status 139", "!wavestub-|wavesnap"]);
    assert_says(
        &call("wavestub run --snapshot /proc/none program").1,
        &["cannot put snapshots in"],
    );
    Ok(())
}

fn wrappers_are_followed() -> Outcome {
    install(JOB)?;
    for launch in ["exec nice program", "timeout 600 program"] {
        write(
            "wrapper",
            &format!("cd $(dirname $0) && uname >/dev/null\n{launch} describe\nexit $?"),
        );
        let mut job = start("wavestub run --hold sh ./wrapper");
        job.expect("is held");
        let mut gdb = connect("wavestub connect --rank 0", &[])?;
        gdb.run("break describe");
        gdb.check("continue", &[r"Breakpoint 1, describe \(\)"]);
        gdb.check("continue", &["exited with code 07"]);
        assert_ends_with(&mut job, 7);
        await_reply("wavestub ps", &["!running"]);
    }
    Ok(())
}

fn a_scripts_child_gets_the_software_gpu() -> Outcome {
    install("saxpy.hip")?;
    succeed("mkdir machine");
    let mut job = start("env WAVESTUB_MACHINE=machine wavestub run --hold sh -c 'program | cat'");
    job.expect("is held");
    let mut gdb = connect("wavestub connect --rank 0", &[])?;
    gdb.run("tbreak saxpy.hip:7");
    gdb.check("continue", &["saxpy.hip:7", "!(?s)no AMD GPU.*no AMD GPU"]);
    gdb.check("continue", &["exited normally"]);
    job.expect("PASS");
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn a_process_that_was_not_run_is_attached_to() -> Outcome {
    install(JOB)?;
    let mut job = start("program wait");
    job.expect("waiting");
    let command = format!("wavestub connect --pid {}", job.pid());
    let mut gdb = connect(&command, &[])?;
    gdb.check("bt", &["await_line", "main"]);
    gdb.quit();
    await_reply(&format!("cat /proc/{}/status", job.pid()), &[r"TracerPid:\s0"]);
    job.send_line("");
    assert_ends_with(&mut job, 0);
    assert_says(&call(&format!("{command} </dev/null")).1, &["wavestub: .*process"]);
    Ok(())
}

fn a_stuck_kernel_is_shown_and_left_running() -> Outcome {
    install("endless.hip")?;
    let mut job = start("wavestub run --gpu sim program");
    job.expect("spinning");
    for _ in 0..2 {
        let expected =
            ["main at endless.hip:1[78]", "Kernels:", r"endless.* at endless.hip:7 \(1 wave\)"];
        assert_says(&succeed("wavestub stacks"), &expected);
    }
    let mut gdb = connect("wavestub connect --rank 0", &[])?;
    gdb.run("tbreak endless.hip:7");
    gdb.check("continue", &["endless.hip:7"]);
    gdb.run("set var flags->released = 1");
    gdb.quit();
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn one_of_eight_ranks_is_in_another_kernel() -> Outcome {
    install("toil.hip")?;
    let rank = |n| {
        let choice = if n == 5 { "unusual" } else { "" };
        start(&format!("nice wavestub run --gpu sim --job j --rank {n} program finish {choice}"))
    };
    let mut jobs = Vec::from_iter((0..8).map(rank));
    jobs.iter_mut().for_each(|job| drop(job.expect("toiling")));
    let expected = [
        "Main threads:\n +8 ranks: 0-7\n +main at toil.hip",
        "Kernels:\n +7 ranks: 0-4,6-7\n +usual.* at toil.hip:12",
        "rank 5 +<-- the odd one out\n +unusual.* at toil.hip:13",
        "Odd one out: rank 5,",
    ];
    await_reply("wavestub stacks", &expected);
    write("finish", "");
    jobs.iter_mut().for_each(|job| assert_ends_with(job, 0));
    Ok(())
}

fn two_jobs_of_sixteen_need_no_port() -> Outcome {
    install(JOB)?;
    let rank = |(job, n)| {
        let variables = format!("PMI_JOBID={job} PMI_SIZE=16 PMI_RANK={n}");
        (job, n, start(&format!("env {variables} wavestub run program other")))
    };
    let mut all = Vec::from_iter((0..16).flat_map(|n| [("a", n), ("b", n)]).map(rank));
    all.iter_mut().for_each(|(_, _, process)| drop(process.expect("waiting")));
    await_reply("wavestub ps | grep -c running", &["^32$"]);
    assert_eq!(succeed("ss -Hltun"), "");
    let mut gdb = Gdb::spawn(Client::all()[0].command()?);
    gdb.run("set sysroot /nowhere");
    for (job, n, process) in &all {
        let connect = format!("{} connect --job {job} --rank {n}", path("wavestub"));
        gdb.check(&format!("target remote | {connect}"), &["Remote debugging"]);
        gdb.check("detach", &[&format!(r"process {}\) detached", process.pid())]);
    }
    for (_, _, process) in &mut all {
        process.send_line("");
        assert_ends_with(process, b'\n'.into());
    }
    Ok(())
}

fn a_silent_rank_is_named() -> Outcome {
    install(JOB)?;
    let rank =
        |n| start(&format!("env PMI_JOBID=j PMI_SIZE=3 PMI_RANK={n} wavestub run program wait"));
    let mut jobs = [rank(0), rank(1)];
    jobs.iter_mut().for_each(|job| drop(job.expect("waiting")));
    await_reply("ls records", &["json", "json"]);
    kill(server_of(&jobs[1]), Signal::SIGSTOP).unwrap();
    let (status, text) = call("wavestub stacks --job j --timeout 20s");
    kill(server_of(&jobs[1]), Signal::SIGCONT).unwrap();
    assert_says(
        &text,
        &["1 of 3 ranks", "await_line", "No answer from rank 1 .*in time", "No answer from rank 2"],
    );
    assert_eq!(status, 1);
    Ok(())
}

fn a_stripped_program_has_an_odd_one_out() -> Outcome {
    install(JOB)?;
    succeed("strip program");
    let rank = |n, mode| start(&format!("wavestub run --job j --rank {n} program {mode}"));
    let mut jobs = [rank(0, "wait"), rank(1, "other"), rank(2, "wait")];
    jobs.iter_mut().for_each(|job| drop(job.expect("waiting")));
    await_reply("wavestub stacks", &["Odd one out: rank 1, in ", "!_start"]);
    Ok(())
}

fn stale_records_go() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    await_reply("ls records", &["json"]);
    kill(server_of(&job), Signal::SIGKILL).unwrap();
    await_reply("wavestub ps; ls records", &["!program|json"]);
    job.send_line("");
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn another_user_is_kept_out() -> Outcome {
    const OTHER: &str = "setpriv --reuid 4321 --regid 4321 --clear-groups";
    need_root()?;
    install(JOB)?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    assert_says(&succeed(&format!("{OTHER} wavestub ps")), &["!program"]);
    let (status, text) = call(&format!("{OTHER} wavestub connect --pid {} </dev/null", job.pid()));
    assert_ne!(status, 0);
    assert_says(&text, &["belongs to user 0"]);
    // The server checks for itself, whatever the client does.
    write(
        "knock.py",
        "import socket, sys\ns = socket.socket(socket.AF_UNIX)\ns.connect('\\0wavestub:' + sys.argv[1])\n\
                       try:\n s.send(b'\"status\"\\n'); print(s.recv(999))\nexcept OSError: print(b'')",
    );
    let knock = format!("/usr/bin/python3 knock.py {}", ranks()[0]["server"]);
    assert_says(&succeed(&knock), &["running"]);
    assert_eq!(succeed(&format!("{OTHER} {knock}")), "b''\n");

    write("records/planted.json", r#"{"rank": {"job": "planted", "node": "n9"}, "view": ""}"#);
    let list = "WAVESTUB_SSH=false wavestub ps";
    assert_says(&succeed(list), &["planted .* unreachable"]);
    succeed("chown 4321 records/planted.json");
    assert_says(&succeed(list), &["!planted"]);
    Ok(())
}
