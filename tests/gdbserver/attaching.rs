//! A program that is attached to and left, again and again, does what it would have done anyway.

use std::process::Command;

use crate::packets::frame;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::settings::is_thorough;
use crate::support::trial::{Outcome, Skip};
use crate::{Test, debuggee, named};

pub const TESTS: &[Test] = named![by_packets, by_packets_in_non_stop_mode, by_gdb];

/// gdb's numbers for the program's signal, SIGRTMIN + 1, and for SIGCHLD.
const SIGNAL: &str = "2f";
const CHILD: &str = "14";

fn times(in_ci: usize) -> std::ops::Range<usize> {
    0..if is_thorough() { 200 } else { in_ci }
}

fn start() -> Result<(Debuggee, Process), Skip> {
    let program = debuggee("host/churn.c")?;
    let mut running = Process::spawn(Command::new(&program.path));
    running.expect("ready\n");
    Ok((program, running))
}

fn finish(mut running: Process) -> Outcome {
    running.send_line("");
    running.expect(r"^PASS: [1-9]\d* signals, [1-9]\d* threads\n");
    assert!(running.wait().success());
    Ok(())
}

/// A server, and the test as its client.
pub struct Wire(pub Process);

impl Wire {
    pub fn open() -> Self {
        let mut command = server::command();
        command.args(["--multi", "-"]);
        let mut wire = Self(Process::spawn(command));
        wire.ask("qSupported:multiprocess+", "PacketSize");
        wire.ask("!", "OK");
        wire
    }

    /// Returns the part of the reply that `expected` matches, from its start.
    pub fn ask(&mut self, packet: &str, expected: &str) -> String {
        self.0.send_line(&frame(packet));
        self.reply(expected)
    }

    fn reply(&mut self, expected: &str) -> String {
        // Notifications begin with `%`, and are passed over.
        let reply = self.0.capture(r"\$([^#]*)#");
        let found = regex::Regex::new(&format!("^(?:{expected})")).unwrap().find(&reply);
        found.map_or_else(|| self.0.fail(&format!("not {expected}")), |it| it.as_str().into())
    }
}

/// The thread that a stop names gets the signal that it stopped for.
fn resumption(stop: &str) -> String {
    stop.replace('T', "C")
}

fn by_packets(_: &Client) -> Outcome {
    let ((_, running), mut wire) = (start()?, Wire::open());
    let (pid, at_signal) = (running.pid().as_raw(), format!("T{SIGNAL}|T{CHILD}"));
    for turn in times(60) {
        let mut stop = wire.ask(&format!("vAttach;{pid:x}"), &format!("T00|{at_signal}"));
        // It is left at once, at one signal with others unreported, or after an interrupt.
        for _ in 0..turn % 4 {
            stop = wire.ask(&resumption(&stop), &at_signal);
        }
        if turn % 3 == 0 {
            wire.0.send_line(&(frame(&resumption(&stop)) + "\x03"));
            wire.reply("T02");
        }
        wire.ask(&format!("D;{pid:x}"), "OK");
    }
    finish(running)
}

fn by_packets_in_non_stop_mode(_: &Client) -> Outcome {
    let ((_, running), mut wire) = (start()?, Wire::open());
    let pid = running.pid().as_raw();
    wire.ask("QNonStop:1", "OK");
    for turn in times(60) {
        // It is left while it runs: with signals passing, or with a report on its way.
        let passed = if turn % 2 == 0 { SIGNAL } else { "" };
        wire.ask(&format!("QPassSignals:{CHILD};{passed}"), "OK");
        wire.ask(&format!("vAttach;{pid:x}"), "OK");
        if turn % 2 == 1 {
            wire.0.expect(&format!("%Stop:T{SIGNAL}"));
        }
        for _ in 0..turn % 5 {
            wire.ask("qfThreadInfo", "m");
        }
        wire.ask(&format!("D;{pid:x}"), "OK");
        wire.ask("vStopped", "OK");
    }
    finish(running)
}

fn by_gdb(client: &Client) -> Outcome {
    let (program, running) = start()?;
    let server = TcpServer::start(&["--multi", TcpServer::COMM]);
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run("set auto-solib-add off");
    gdb.run(&format!("target extended-remote {}", server.address));
    gdb.run("handle SIG35 nostop noprint pass");
    gdb.run("break brief");
    for turn in times(6) {
        gdb.check(&format!("attach {}", running.pid()), &["Attaching to", "!Cannot|failed"]);
        for _ in 0..turn % 3 {
            gdb.check("continue", &["hit Breakpoint 1, brief"]);
        }
        gdb.check("detach", &["detached"]);
    }
    finish(running)
}
