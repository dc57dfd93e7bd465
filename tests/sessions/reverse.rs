//! Walks through the software GPU's history at random, and checks its limits.

use std::collections::HashMap;

use crate::support::client::{Client, Feature};
use crate::support::gdb::{Gdb, assert_says};
use crate::support::process::pattern;
use crate::support::program::Program;
use crate::support::random::Random;
use crate::support::server::{Debuggee, save_gdbinit};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, named};

pub const SESSIONS: &[Session] = named![
    walk_through_barriers,
    walk_through_host_memory,
    walk_through_a_spin,
    walk_through_printf,
    walk_through_launches,
    back_through_a_large_grid,
    refused_in_non_stop_mode
];

fn debuggee(source: &str) -> Result<Debuggee, Skip> {
    if settings::gpu() != "sim" {
        return Err(Skip("only the software GPU runs backwards".into()));
    }
    Debuggee::to_run(&Program::new(source))
}

struct Walk {
    gdb: Gdb,
    random: Random,
    /// What each wave has shown after so many instructions of all, and whether that was live.
    seen: HashMap<(u64, String), (String, bool)>,
    live_revisits: usize,
    output: String,
    is_in_past: bool,
    is_in_wave: bool,
}

impl Walk {
    fn go(&mut self, command: &str) {
        let reply = self.gdb.run(command);
        assert_says(&reply, &["!Inferior .* exited", "!SIG", "!does not repeat"]);
        self.output += &reply;
        let history = self.gdb.run("monitor history");
        let number = |text| {
            pattern(text).unwrap().captures(&history).map(|it| it[1].parse::<u64>().unwrap())
        };
        let ahead = number(r"is (\d+) of them");
        let position = number(r"has (\d+) instructions").unwrap() - ahead.unwrap_or(0);
        let thread = self.gdb.run("info threads");
        let wave = pattern(r#"^\*.*"(.* block .*)""#)
            .unwrap()
            .captures(&thread)
            .map(|it| it[1].to_owned());
        self.is_in_past = ahead.is_some();
        self.is_in_wave = wave.is_some() && !self.gdb.run("frame").contains("__wave_ended");
        let Some(wave) = wave.filter(|_| self.is_in_wave) else { return };

        let lane = self.gdb.capture("output $lane", r"(\d+)");
        self.gdb.run("set $lane = 1");
        let parts = ["$pc", "$exec", "$vcc", "$s", "$v", "*$memory", "*(int (*)[3]) $private"];
        let state = parts.map(|part| self.gdb.run(&format!("output/x {part}"))).join("\n");
        self.gdb.run(&format!("set $lane = {lane}"));
        let first = self.seen.entry((position, wave)).or_insert((state.clone(), !self.is_in_past));
        assert_eq!(first.0, state, "after {command}, at {position}");
        self.live_revisits += usize::from(first.1 && self.is_in_past);
    }

    fn choose(&mut self, is_forward: bool) -> String {
        const MOVES: [&str; 8] =
            ["stepi", "stepi", "stepi", "stepi 3", "step", "next", "nexti", "continue"];
        let command =
            if self.is_in_wave { MOVES[self.random.below(MOVES.len())] } else { "continue" };
        format!("{}{command}", if is_forward { "" } else { "reverse-" })
    }
}

/// `lines` are a kernel's, and `end` is the host's once all have run. `memory` is an array that they write.
fn walk(
    client: &Client,
    source: &str,
    lines: &[u32],
    end: u32,
    memory: &str,
) -> Result<String, Skip> {
    let mut gdb = Gdb::over_stdio(client, &debuggee(source)?)?;
    for line in lines.iter().chain([&end]) {
        gdb.run(&format!("break {source}:{line}"));
    }
    gdb.run("set print elements unlimited");
    gdb.check("continue", &["Breakpoint 1"]);
    gdb.check(&format!("print $memory = &({memory})"), &["= .*0x"]);
    let (random, seen, output) = (Random::from_text(source), HashMap::new(), String::new());
    let mut walk =
        Walk { gdb, random, seen, live_revisits: 0, output, is_in_past: false, is_in_wave: true };
    let mut is_forward = true;
    for _ in 0..if settings::is_thorough() { 1500 } else { 120 } {
        is_forward ^= walk.random.below(if is_forward { 6 } else { 3 }) == 0;
        let has_ended =
            !walk.is_in_past && walk.gdb.run("frame").contains(&format!("{source}:{end}"));
        let command = walk.choose(is_forward && !has_ended);
        walk.go(&command);
    }
    assert!(walk.live_revisits >= 5, "only {} live stops were seen again", walk.live_revisits);
    walk.gdb.run("delete");
    Ok(walk.output + &walk.gdb.check("continue", &["Inferior .* exited"]))
}

fn walk_through_barriers(client: &Client) -> Outcome {
    let output = walk(client, "reduce.hip", &[11, 14, 18], 31, "*out@2")?;
    assert_says(&output, &["exited normally"]);
    Ok(())
}

fn walk_through_host_memory(client: &Client) -> Outcome {
    let output = walk(client, "histogram.hip", &[8, 12, 18], 29, "*(int *) t@22")?;
    assert_says(&output, &["exited normally"]);
    Ok(())
}

fn walk_through_a_spin(client: &Client) -> Outcome {
    let output = walk(client, "handoff.hip", &[6, 9], 16, "*out@128")?;
    assert_says(&output, &["exited normally"]);
    Ok(())
}

fn walk_through_printf(client: &Client) -> Outcome {
    let output = walk(client, "rounds-aloud.hip", &[6, 7], 15, "*v@2")?;
    assert_eq!(output.matches(" in 1\n").count(), 3, "{output}");
    Ok(())
}

fn walk_through_launches(client: &Client) -> Outcome {
    let output = walk(client, "origins.hip", &[7, 5], 19, "*to@1")?;
    assert_says(&output, &["exited normally"]);
    Ok(())
}

/// Its blocks run ahead on several cores, and its history has many epochs.
fn back_through_a_large_grid(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("million.hip")?)?;
    gdb.run("tbreak million.hip:14");
    gdb.check("continue", &["main"]);
    gdb.run("watch -location out[900000]");
    gdb.check("reverse-continue", &["Old value = 2700000\nNew value = 0$", "million.hip:6"]);
    gdb.check("print i", &["= 900000$"]);
    gdb.check("print {out[12345], out[1000000]}", &[r"= \{37035, 0\}"]);
    gdb.run("delete");
    gdb.run("tbreak million.hip:6 if blockIdx.x == 3400 && threadIdx.x == 5");
    gdb.check("reverse-continue", &["Temporary breakpoint"]);
    gdb.check("print {i, out[i]}", &[r"= \{870405, 0\}"]);
    gdb.check("continue", &["exited normally"]);

    let mut gdb = Gdb::over_stdio(client, &debuggee("million.hip")?)?;
    gdb.check("monitor history 64M", &["of 64.0 MiB"]);
    gdb.run("tbreak million.hip:6 if blockIdx.x == 4000 && threadIdx.x == 0");
    gdb.check("continue", &["Temporary breakpoint"]);
    gdb.check("monitor history", &[r"in [1-6]\d\.\d of 64.0 MiB"]);
    gdb.run("set $out = out");
    gdb.check("reverse-continue", &["(No more reverse-execution|Reached end of recorded) history"]);
    gdb.check("print {$out[1], $out[1000000]}", &[r"= \{3, 0\}"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

fn refused_in_non_stop_mode(client: &Client) -> Outcome {
    let debuggee = debuggee("relay.hip")?;
    let stop = |commands: &[&str]| {
        let mut gdb = Gdb::open(client, &debuggee)?;
        for command in
            [commands, &["set non-stop on", &debuggee.target_remote(), "tbreak relay.hip:10"]]
                .concat()
        {
            gdb.run(command);
        }
        let thread = gdb.capture("continue", r"Thread (\d+) .*hit Temporary breakpoint 1");
        gdb.run(&format!("thread {thread}"));
        Ok(gdb)
    };
    stop(&[])?.check("reverse-stepi", &["stopped"]);
    client.require(Feature::Python)?;
    let script = tempfile::Builder::new().suffix(".gdb").tempfile().unwrap();
    save_gdbinit(script.path());
    let mut gdb = stop(&[&format!("source {}", script.path().display())])?;
    gdb.check("reverse-stepi", &["does not support this command|not currently supported"]);
    gdb.check("next", &["^11\t"]);
    Ok(())
}
