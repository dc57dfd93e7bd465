//! Watchpoints by comparison. The program's loader cannot wait for an immediate list.

use crate::gpu::Script;
use crate::named;
use crate::rig::{Module, Rig, host_program};
use crate::sessions::Session;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::trial::{Outcome, Skip};

pub const SESSIONS: &[Session] = named![
    each_change_names_its_work,
    a_kernel_may_wait_for_the_host,
    work_that_was_queued_before,
    the_lane_on_dg2,
    the_lane_on_bmg,
    detach_while_a_thread_waits_for_work,
];

fn rig(target: &str, args: &[&str]) -> Result<Rig, Skip> {
    let module = Module::new("intel/relay.cl", target, &[""; 0]);
    let mut rig = Rig::scripted(&module, args, Script::default())?;
    rig.debuggee.path = host_program("intel/relay.c")?.display().to_string();
    Ok(rig)
}

/// A session of `relay.c`, which has stopped before its first launch.
fn relay(client: &Client, target: &str, args: &[&str], session: impl FnOnce(&mut Gdb)) -> Outcome {
    let rig = rig(target, args)?;
    let mut gdb = Gdb::over_stdio(client, &rig.debuggee)?;
    rig.judge(|| {
        gdb.run("tbreak relay.c:40");
        gdb.check("continue", &["Temporary breakpoint 1, main"]);
        session(&mut gdb);
    });
    Ok(())
}

fn changes(gdb: &mut Gdb, culprit: &str, new: i32) -> String {
    gdb.check("continue", &[&format!("changed by {culprit}"), &format!("New value = {new}$")])
}

fn each_change_names_its_work(client: &Client) -> Outcome {
    relay(client, "bmg", &[], |gdb| {
        gdb.run("watch -location v[7]");
        let first = changes(
            gdb,
            "a command list, launched from main at .*relay.c:42, or by work that was queued before the watchpoint$",
            7,
        );
        assert!(first.contains("exact to the launch"), "{first}");
        gdb.check("frame", &["main .*relay.c:42"]);
        changes(gdb, "a command list, launched from main at .*relay.c:43,", -1);
        gdb.run("set var v[7] = 7");
        changes(gdb, "spoil, launched from main at .*relay.c:47", -1);
        changes(gdb, "a fill, issued from main at .*relay.c:48", 0x0101_0101);
        gdb.check("continue", &["last -2", "exited normally", "!changed by"]);
    })
}

fn a_kernel_may_wait_for_the_host(client: &Client) -> Outcome {
    relay(client, "bmg", &["await"], |gdb| {
        gdb.run("watch -location v[7]");
        for (kernel, value) in [("await", 99), ("seed", 7), ("spoil", -1), ("seed", 7)] {
            changes(gdb, &format!(".*\\b{kernel}\\b"), value);
        }
        gdb.run("delete");
        gdb.check("continue", &["last -2", "exited normally"]);
    })
}

fn work_that_was_queued_before(client: &Client) -> Outcome {
    relay(client, "pvc", &["await"], |gdb| {
        gdb.run("tbreak relay.c:45");
        gdb.run("continue");
        gdb.run("watch -location v[7]");
        // The driver may not have shown the first kernel yet.
        changes(gdb, r".*(\bawait\b|work that was queued before the watchpoint)", 99);
        for (kernel, value) in [("seed", 7), ("spoil", -1), ("seed", 7)] {
            changes(gdb, &format!(".*\\b{kernel}\\b"), value);
        }
    })
}

fn the_lane(client: &Client, target: &str) -> Outcome {
    relay(client, target, &[], |gdb| {
        gdb.run("watch -location v[7]");
        gdb.check("monitor watch-kernel spoil", &["stop at the stores of spoil"]);
        gdb.run("break relay.cl:7 if t == 22");
        changes(gdb, "a command list", 7);
        gdb.check("continue", &["New value = -1$", "spoil .*relay.cl:[67]", "!changed by"]);
        gdb.check("print t", &["= 21$"]);
        gdb.check("continue", &["Breakpoint 3, spoil"]);
        gdb.check("monitor watch-kernel off", &["exact to the launch"]);
        changes(gdb, "a command list, launched from main at .*relay.c:44\\b", 7);
    })
}

fn the_lane_on_dg2(client: &Client) -> Outcome {
    the_lane(client, "dg2")
}

fn the_lane_on_bmg(client: &Client) -> Outcome {
    the_lane(client, "bmg")
}

/// The thread is in a call of the server's, whose answer would be that the work is not ready.
fn detach_while_a_thread_waits_for_work(client: &Client) -> Outcome {
    let rig = rig("bmg", &["await"])?;
    let (mut gdb, mut server) = Gdb::over_tcp(client, &rig.debuggee)?;
    rig.judge(|| {
        gdb.run("tbreak relay.c:40");
        gdb.run("continue");
        gdb.run("watch -location v[7]");
        gdb.run("break await");
        gdb.check("continue", &["Breakpoint 3, await"]);
        gdb.run("thread 1");
        gdb.check("backtrace", &["main .*relay.c:41"]);
        gdb.run("delete");
        gdb.run("detach");
        server.process.expect("last -2");
    });
    Ok(())
}
