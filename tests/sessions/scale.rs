//! Large grids. `scripts/bench/memory` measures the server's memory on the same one.

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::trial::Outcome;
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![one_work_item_in_a_million];

fn one_work_item_in_a_million(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("million.hip")?)?;
    // Of 16,384 waves or more that reach each line, gdb hears of one. Its other stops are its own.
    let go_on = |gdb: &mut Gdb, expected: &[&str]| {
        let packets = gdb.packets("continue", expected);
        assert!(packets.iter().filter(|packet| packet.starts_with("vCont;")).count() < 20);
    };
    gdb.run("break million.hip:6 if i == 777777");
    gdb.run("break million.hip:5 if blockIdx.x == 37 && threadIdx.x == 5");
    go_on(&mut gdb, &["Breakpoint 2, million"]);
    gdb.check("print blockIdx.x * 1000 + threadIdx.x", &["= 37005$"]);
    go_on(&mut gdb, &["Breakpoint 1, million"]);
    gdb.check("print blockIdx.x * 1000 + threadIdx.x", &["= 3038049$"]);
    let threads: u32 = gdb.capture("print $_inferior_thread_count", r"= (\d+)$").parse().unwrap();
    assert!((2..=40).contains(&threads), "{threads} threads are listed");
    go_on(&mut gdb, &["!Breakpoint", "exited normally"]);
    gdb.check("info breakpoints", &["already hit 1 time$", "already hit 1 time$"]);
    Ok(())
}
