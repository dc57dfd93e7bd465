//! Ctrl-C.

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::server::Debuggee;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    host_loop,
    host_loop_over_tcp,
    loop_that_blocks_sigint,
    endless_kernel,
    endless_kernel_under_scheduler_locking,
    endless_step,
];

fn host_loop(client: &Client) -> Outcome {
    interrupt_host(client, &debuggee("host/spin.c")?)
}

fn loop_that_blocks_sigint(client: &Client) -> Outcome {
    interrupt_host(client, &debuggee("host/spin.c")?.args(["block"]))
}

fn interrupt_host(client: &Client, program: &Debuggee) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, program)?;
    gdb.process.send_line("continue");
    gdb.process.expect("spinning\n");
    release_host(gdb)
}

fn host_loop_over_tcp(client: &Client) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("host/spin.c")?)?;
    gdb.process.send_line("continue");
    server.process.expect("spinning\n");
    release_host(gdb)
}

fn release_host(mut gdb: Gdb) -> Outcome {
    gdb.interrupt(&["received signal SIGINT"]);
    gdb.check("backtrace", &["main .*spin.c:1[45]"]);
    gdb.run("set var released = 1");
    gdb.check("continue", &["!SIGINT", "exited normally"]);
    Ok(())
}

fn endless_kernel(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("endless.hip")?)?;
    gdb.process.send_line("continue");
    gdb.process.expect("spinning\n");
    gdb.interrupt(&["received signal SIGINT"]);
    let wave = gdb.capture("info threads", r"^[ *] (\d+) .*endless.hip:7$");
    gdb.run(&format!("thread {wave}"));
    release_kernel(gdb)
}

fn endless_kernel_under_scheduler_locking(client: &Client) -> Outcome {
    let mut gdb = stopped_in_loop(client)?;
    gdb.run("set scheduler-locking on");
    gdb.begin("continue");
    gdb.interrupt(&["received signal SIGINT"]);
    gdb.run("set debug remote off");
    gdb.run("set scheduler-locking off");
    gdb.check("print threadIdx.x", &["= 9$"]);
    release_kernel(gdb)
}

/// The loop is all on one line, so `next` never ends by itself.
fn endless_step(client: &Client) -> Outcome {
    let mut gdb = stopped_in_loop(client)?;
    gdb.begin("next");
    gdb.interrupt(&["received signal SIGINT|Quit"]);
    gdb.run("set debug remote off");
    let wave = gdb.capture("info threads", r"^[ *] (\d+) .*endless.hip:7$");
    gdb.run(&format!("thread {wave}"));
    release_kernel(gdb)
}

fn stopped_in_loop(client: &Client) -> Result<Gdb, Skip> {
    let mut gdb = Gdb::over_stdio(client, &debuggee("endless.hip")?)?;
    gdb.run("tbreak endless.hip:7 if threadIdx.x == 9");
    gdb.check("continue", &["Temporary breakpoint 1, endless"]);
    Ok(gdb)
}

fn release_kernel(mut gdb: Gdb) -> Outcome {
    gdb.check("backtrace", &["^#0 .*endless .*endless.hip:7"]);
    gdb.check("print flags->started", &["= 1$"]);
    gdb.run("set var flags->released = 1");
    gdb.check("continue", &["!SIGINT", "exited normally"]);
    Ok(())
}
