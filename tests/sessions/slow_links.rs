//! What common commands cost in round trips, which is all that counts on a slow link.

use std::fs;
use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::server::pipe_command;
use crate::support::settings::{self, is_thorough};
use crate::support::trial::Outcome;
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    a_full_device_stops_in_forty_round_trips,
    next_costs_the_same_for_any_length,
    many_libraries,
];

/// At 50 ms each, that is two seconds.
fn a_full_device_stops_in_forty_round_trips(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("million.hip")?)?;
    gdb.run("tbreak million.hip:5");
    gdb.check("continue", &["Temporary breakpoint 1"]);
    gdb.run("break million.hip:6 if blockIdx.x > 0");
    for _ in 0..2 {
        let packets = gdb.packets("continue", &["Breakpoint 2, million"]);
        assert!(packets.len() <= 40, "{packets:#?}");
    }
    gdb.check("monitor waves", &[r"^million: \d{3,} waves", r"^ +\d{3,} .*million.hip:6"]);
    gdb.run("delete");
    // A block that must wait for one of those that are there now to end.
    let later = if settings::gpu() == "sim" { 100 } else { 3000 };
    gdb.run(&format!("break million.hip:5 if blockIdx.x == {later}"));
    let packets = gdb.packets("continue", &["!Breakpoint 2|SIGTRAP", "Breakpoint 3, million"]);
    assert!(packets.len() <= 40, "{packets:#?}");
    Ok(())
}

fn next_costs_the_same_for_any_length(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("variety.hip")?.args(["lines"]))?;
    gdb.run("tbreak variety.hip:14 if threadIdx.x == 3");
    gdb.check("continue", &["Temporary breakpoint 1"]);
    let pc = |gdb: &mut Gdb| gdb.capture("print/u $pc", r"= (\d+)$").parse::<u64>().unwrap();
    // nvcc 13.0 ends the variable's last location at address zero.
    let or_lost = if settings::gpu() == "nvidia" { "|<optimized out>" } else { "" };
    // Ten statements, and then two thousand; first on the line itself, and then inlined.
    for ends in [[(15, 13), (16, 3013)], [(17, 3023), (18, 6023)]] {
        let [short, long] = ends.map(|(line, value)| {
            let (start, packets) = (pc(&mut gdb), gdb.packets("next", &[]).len());
            gdb.check("frame", &[&format!("^#0 +lines .*variety.hip:{line}$")]);
            gdb.check("print value", &[&format!("= (?:{value}{or_lost})$")]);
            (pc(&mut gdb) - start, packets)
        });
        assert!(long.0 > 50 * short.0 && long.1 <= short.1 + 5, "{short:?}, then {long:?}");
    }
    // What gdb does want to see of an inlined call is not skipped.
    gdb.check("step", &[&format!(r"^few \(value=(?:6023{or_lost})\)")]);
    let start = pc(&mut gdb);
    gdb.run("stepi 3");
    assert!((12..=48).contains(&(pc(&mut gdb) - start)));
    // Nor is the rest of it, after a call that is inlined there in turn.
    gdb.check("next", &[r"^6\t"]);
    Ok(())
}

/// gdb keeps no file from one connection to the next, so only a sysroot saves fetching them.
fn many_libraries(client: &Client) -> Outcome {
    let count = if is_thorough() { 200 } else { 20 };
    let (program, directory) = (debuggee("host/spin.c")?, tempfile::tempdir().unwrap());
    let library = Program::new("host/plugin.c").build_as_library("libplugin.so")?;
    let copy = |number| {
        let path = format!("{}/libpart{number}.so", directory.path().display());
        fs::copy(library.join("libplugin.so"), &path).unwrap();
        path
    };
    let mut command = Command::new(&program.path);
    command.env("LD_PRELOAD", Vec::from_iter((0..count).map(copy)).join(":"));
    let mut running = Process::spawn(command);
    running.expect("spinning");
    let attach =
        pipe_command("remote", &["--attach", "-", &running.pid().to_string()].map(String::from));
    let attach_with = |sysroot: &str| {
        let mut gdb = Gdb::spawn(client.command()?);
        gdb.run(&format!("set sysroot {sysroot}"));
        let packets = gdb.packets(&attach, &["Remote debugging"]);
        assert_eq!(gdb.check("info sharedlibrary libpart", &["Yes"]).matches("Yes").count(), count);
        gdb.check("backtrace", &[r" main \(argc=1"]);
        gdb.quit();
        Ok(packets)
    };
    let fetching = attach_with("target:")?.len();
    assert!(fetching <= 250 + 10 * count, "{fetching} packets");
    let local = attach_with("/")?;
    // It still looks at `/proc`, and at the program's build id.
    assert!(local.iter().filter(|it| it.starts_with("vFile:open")).count() <= 5, "{local:#?}");
    assert!(local.len() <= 100 + count / 4, "{local:#?}");
    Ok(())
}
