//! The AMD back end on AMD's own runtime and debug library, in what no transcript covers.

use libtest_mimic::Trial;

use crate::kfd::{Kfd, Model, Quirk};
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::settings::sample;
use crate::support::suite::{SID, Suite, TRIXIE};
use crate::support::trial::{Outcome, Skip, trial};

type Session = fn(&Client, Suite) -> Outcome;

const SESSIONS: [(&str, Session); 5] = [
    ("watch_before_the_runtime", watch_before_the_runtime),
    ("life_after_the_runtime", life_after_the_runtime),
    ("host_watchpoints_give_way", host_watchpoints_give_way),
    ("the_runtimes_kernels_are_no_launches", the_runtimes_kernels_are_no_launches),
    ("detach_and_attach_again", detach_and_attach_again),
];

const TROUBLE: &str = "!is lost|gave up|did not announce";

pub fn trials(client: &Client) -> Vec<Trial> {
    let plays = SESSIONS.into_iter().flat_map(|(name, session)| {
        sample(&[SID, TRIXIE], name).into_iter().map(move |suite| (name, session, suite))
    });
    let make = |(name, session, suite): (_, Session, Suite)| {
        let client = client.clone();
        trial(format!("sessions::{name}/{}", suite.0), move || session(&client, suite))
    };
    plays.map(make).collect()
}

fn open(client: &Client, suite: Suite, source: &str) -> Result<(Kfd, Gdb), Skip> {
    let mut program = Debuggee::new(&Program::new(source).arch("gfx90a"))?;
    let kfd = Kfd::under(&mut program, suite, Model::Gfx90a, Quirk::None)?;
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&program.target_remote().replacen("remote", "extended-remote", 1));
    Ok((kfd, gdb))
}

/// The driver takes no watchpoint until the program's first call of HIP.
fn watch_before_the_runtime(client: &Client, suite: Suite) -> Outcome {
    let (_kfd, mut gdb) = open(client, suite, "amd/lifetime.hip")?;
    gdb.run("tbreak main");
    gdb.check("continue", &["main"]);
    gdb.run("watch counters[0][0]");
    gdb.check("continue", &["New value = 1$", "main", TROUBLE]);
    gdb.run("break bump");
    gdb.check("continue", &["Breakpoint 3, bump", TROUBLE]);
    gdb.check("continue", &["New value = 3$", "main", TROUBLE]);
    gdb.check("continue", &["exited normally", TROUBLE]);
    Ok(())
}

/// The driver suspends no queue once the runtime has shut down, and the next program has a GPU too.
fn life_after_the_runtime(client: &Client, suite: Suite) -> Outcome {
    let (_kfd, mut gdb) = open(client, suite, "amd/lifetime.hip")?;
    gdb.run("break bump");
    gdb.run("break linger");
    for start in ["continue", "run"] {
        gdb.check(start, &["Breakpoint 1, bump", TROUBLE]);
        gdb.check("continue", &["Breakpoint 2, linger", TROUBLE]);
        gdb.run("watch counters[1][0]");
        gdb.check("continue", &["New value = 1$", TROUBLE]);
        gdb.run("delete $bpnum");
        gdb.check("continue", &["exited normally", TROUBLE]);
    }
    Ok(())
}

fn host_watchpoints_give_way(client: &Client, suite: Suite) -> Outcome {
    let (_kfd, mut gdb) = open(client, suite, "amd/lifetime.hip")?;
    gdb.run("tbreak bump");
    gdb.check("continue", &["bump "]);
    for row in 2..6 {
        gdb.run(&format!("watch -l host[{row} * 64]"));
    }
    gdb.run("watch -l *device");
    gdb.check("continue", &["only host threads will stop for", "New value = 7$", TROUBLE]);
    Ok(())
}

fn the_runtimes_kernels_are_no_launches(client: &Client, suite: Suite) -> Outcome {
    let (_kfd, mut gdb) = open(client, suite, "saxpy.hip")?;
    gdb.run("monitor break-on-launch on");
    gdb.check("continue", &["launch of saxpy", "!rocclr"]);
    gdb.check("continue", &["exited normally", TROUBLE]);
    Ok(())
}

fn detach_and_attach_again(client: &Client, suite: Suite) -> Outcome {
    let (_kfd, mut gdb) = open(client, suite, "endless.hip")?;
    gdb.run("break endless.hip:7");
    gdb.check("continue", &["Breakpoint 1, endless"]);
    let pid = gdb.capture("detach", r"process (\d+)\) detached");
    gdb.run("delete");
    gdb.run(&format!("attach {pid}"));
    let wave = gdb.capture("info threads", r"^[ *] (\d+) .*endless block");
    gdb.run(&format!("thread {wave}"));
    gdb.run("set var flags->released = 1");
    gdb.check("continue", &["exited normally", TROUBLE]);
    Ok(())
}
