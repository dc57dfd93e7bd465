//! Slurm, sshd and Open MPI.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::containers::make_image;
use crate::site::*;
use crate::support::process::Process;
use crate::support::settings;
use crate::support::trial::Outcome;
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    slurm_reaches_a_kernel_on_the_other_node,
    mpi_jobs_share_a_node_and_one_rank_is_stuck,
    ssh_reaches_a_rank,
];

/// The test sees the processes of its nodes, and a login node must not.
fn at_login(arguments: &str) -> String {
    format!("unshare --pid --fork --mount-proc wavestub {arguments}")
}

/// `unshare` would keep gdb's pipe for errors open, which slows gdb.
fn from_login(arguments: &str) -> String {
    format!("exec {} 2>>{}", at_login(&format!("connect {arguments}")), path("log"))
}

fn start_slurm() -> Vec<Process> {
    let here = path("");
    write(
        "slurm.conf",
        &format!(
            "ClusterName=test\nSlurmctldHost=login(127.0.0.1)\nSlurmUser=root\nAuthInfo=socket={here}munge\n\
         StateSaveLocation={here}\nSlurmctldPidFile={here}ctld.pid\nSlurmdPidFile={here}%n.pid\n\
         SlurmdSpoolDir={here}%n\nSlurmctldLogFile={here}ctld.log\nSlurmdLogFile={here}%n.log\n\
         ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nMailProg=/bin/true\n\
         SlurmdParameters=config_overrides\nSelectType=select/cons_tres\nReturnToService=2\n\
         NodeName=n1 NodeAddr=127.0.0.1 Port=7001 CPUs=2\nNodeName=n2 NodeAddr=127.0.0.1 Port=7002 CPUs=2\n\
         PartitionName=all Nodes=n[1-2] Default=YES State=UP\n"
        ),
    );
    succeed("ip address add 127.0.0.2/8 dev lo && hostname login && mkdir n1 n2");
    succeed("umask 77 && head -c 128 /dev/urandom >key");
    let munge = start(&format!(
        "munged -F -f --key-file={here}key --socket={here}munge --pid-file={here}munge.pid --seed-file={here}seed"
    ));
    await_reply(&format!("munge -n --socket={here}munge"), &["MUNGE:"]);
    let controller = start("slurmctld -D");
    await_reply("scontrol ping", &["UP"]);
    let [first, second] = ["n1", "n2"].map(|name| node(name, &format!("slurmd -D -N {name}")));
    await_reply("sinfo -h -o '%D %t'", &["^2 idle$"]);
    vec![first, second, controller, munge]
}

fn slurm_reaches_a_kernel_on_the_other_node() -> Outcome {
    need_root()?;
    need(&["slurmctld", "slurmd", "srun", "munged", "bwrap"])?;
    install("rank.hip")?;
    let _slurm = start_slurm();
    let mut job = start("srun -N2 -n4 wavestub run --gpu sim --hold=2 ./program finish");
    job.expect(r"rank 2 of job 1\.0 \(pid \d+ on n2\) is held");
    let rows = [r"1\.0 +0 +n1 .* running", "1 +n1 .* running", "2 +n2 .* held", "3 +n2 .* running"];
    await_reply(&at_login("ps"), &rows);
    // With no records, as where home is not shared.
    assert_says(&succeed(&format!("WAVESTUB_RECORDS=none {}", at_login("ps --job 1"))), &rows);
    await_reply(
        &at_login("stacks --job 1"),
        &["4 of 4 ranks, on 2 nodes", "3 ranks: 0-1,3\n.*main at rank.hip:13"],
    );
    let mut gdb = connect(&from_login("--job 1 --rank 2"), &[])?;
    gdb.run("break rank.hip:6");
    gdb.check("continue", &[r"hit Breakpoint 1, stamp \(rank=2"]);
    gdb.check("print mark", &["= 200"]);
    write("finish", "");
    gdb.run("delete");
    gdb.check("continue", &["exited normally"]);
    assert_ends_with(&mut job, 0);
    await_reply(&at_login("ps; ls records"), &["!program|json"]);
    slurm_reaches_into_an_image()
}

/// Shares the other test's daemons, which take long to start.
fn slurm_reaches_into_an_image() -> Outcome {
    make_image()?;
    let mut job = start(
        "srun -N2 -n2 bwrap --unshare-pid --ro-bind image / --proc /proc /wavestub run --hold /app/program describe",
    );
    job.expect("(?s)is held.*is held");
    for rank in [1, 0] {
        let mut gdb = connect(&from_login(&format!("--job 2 --rank {rank}")), &["/app/program"])?;
        gdb.run("break describe");
        gdb.check("continue", &[r"Breakpoint 1, describe \(\) at .*job.c"]);
        gdb.quit();
    }
    assert_ends_with(&mut job, 7);
    Ok(())
}

fn mpi_jobs_share_a_node_and_one_rank_is_stuck() -> Outcome {
    need(&["mpicc", "mpirun"])?;
    succeed(&format!(
        "mpicc -g {}/tests/programs/host/stuck.c -o program",
        settings::root().display()
    ));
    let launch = |size: u32, stuck: u32| {
        // Ranks spin in a barrier, and other tests need the processors.
        start(&format!(
            "env TMPDIR=$(mktemp -dp $PWD) nice mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 \
             --mca mpi_yield_when_idle 1 -n {size} wavestub run ./program {stuck} finish-{size}"
        ))
    };
    let mut jobs = [launch(16, 11), launch(2, 0)];
    await_reply("wavestub ps | grep -c running", &["^18$"]);
    let (status, text) = call("wavestub stacks");
    assert!(status != 0 && text.contains("several jobs"), "{text}");
    let large = ranks().into_iter().find(|rank| rank["size"] == 16).unwrap();
    let expected = [
        "16 of 16 ranks",
        "15 ranks: 0-10,12-15\n.*stuck.c:14\n.*MPI_Barrier",
        "Odd one out: rank 11, in await_file at stuck.c:7",
    ];
    await_reply(&format!("wavestub stacks --job {}", large["job"]), &expected);
    write("finish-16", "");
    assert_ends_with(&mut jobs[0], 0);
    await_reply("wavestub stacks", &["2 of 2 ranks", "await_file"]);
    let mut gdb = connect("wavestub connect --rank 0", &[])?;
    gdb.check("frame function main", &["stuck.c:13"]);
    gdb.quit();
    write("finish-2", "");
    assert_ends_with(&mut jobs[1], 0);
    Ok(())
}

fn ssh_reaches_a_rank() -> Outcome {
    need_root()?;
    need(&["sshd", "ssh"])?;
    install("host/job.c")?;
    let here = path("");
    succeed("ssh-keygen -qt ed25519 -N '' -f key");
    write(
        "sshd_config",
        &format!(
            "ListenAddress 127.0.0.1\nHostKey {here}key\nAuthorizedKeysFile {here}key.pub\nStrictModes no\n\
         UsePAM yes\nPidFile none\nSetEnv WAVESTUB_RECORDS={here}records\n"
        ),
    );
    write(
        "ssh_config",
        &format!(
            "HostName 127.0.0.1\nIdentityFile {here}key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
        ),
    );
    let mut sshd = node("far", "$(command -v sshd) -Def sshd_config");
    sshd.expect("listening");
    let mut job =
        start(&format!("$WAVESTUB_SSH far {here}wavestub run --job remote {here}program wait"));
    job.expect("waiting");
    await_reply(&at_login("ps"), &["remote +0 +far .* running"]);
    assert_says(&succeed(&at_login("stacks")), &["main at job.c", "await_line at job.c"]);
    let mut gdb = connect(&from_login("--job remote --rank 0"), &[])?;
    gdb.check("frame function await_line", &["getchar"]);
    gdb.process.kill();
    job.expect("has lost its gdb");
    let mut gdb = connect_from_afar("exec wavestub connect --job remote --rank 0")?;
    gdb.run("set breakpoint always-inserted on");
    gdb.run("break exit");
    let stop = gdb.run("output $pc");
    let is_ssh =
        |pid: &i32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "ssh\n");
    let pipe = gdb.process.descendants().iter().map(|it| it.pid).find(is_ssh).unwrap();
    kill(Pid::from_raw(pipe), Signal::SIGKILL).unwrap();
    gdb.process.expect("ssh has lost or not reached rank 0 on far");
    job.expect("has lost its gdb");
    let mut gdb = connect(&from_login("--job remote --rank 0"), &[])?;
    assert_eq!(gdb.run("output $pc"), stop);
    job.send_line("");
    gdb.check("continue", &["!SIGTRAP", "exited normally"]);
    assert_ends_with(&mut job, 0);
    ssh_reaches_a_kernel()
}

/// This gdb is given no file, and its side of the pipe runs nothing of ours.
fn ssh_reaches_a_kernel() -> Outcome {
    install("calls.hip")?;
    let here = path("");
    let mut gdb = connect(
        &format!("exec $WAVESTUB_SSH -T far {here}wavestub --gpu sim - {here}program 2>{here}log"),
        &[],
    )?;
    gdb.run("break calls.hip:8 if threadIdx.x == 5");
    gdb.check("continue", &["wave 0.* hit Breakpoint 1"]);
    gdb.check("backtrace", &["#0 +leaf", r"#1 .* middle \(id=5", "#2 .* calls"]);
    gdb.check("print total", &["= 27$"]);
    Ok(())
}
