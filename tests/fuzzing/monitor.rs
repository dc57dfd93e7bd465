//! `monitor` commands.

use super::session::{self, exchange, frame, hex};
use super::{Target, no_parts, sample};

pub const TARGET: Target = Target { name: "monitor", run, seeds, parts: no_parts, quick_runs: 300 };

/// Each line is a command. It gets one answer, and before that only text that a terminal just shows.
fn run(input: &[u8]) {
    session::with_waves(|session| {
        session::ask(session, "?");
        for line in input.split(|byte| *byte == b'\n').take(4) {
            let wire = frame(format!("qRcmd,{}", hex(line)).as_bytes());
            if session::reaches_out(&wire) || session.ending().is_some() {
                return;
            }
            let mut replies = exchange(session, &wire);
            let answer = replies.pop().expect("a command is answered");
            assert!(answer == b"OK" || answer == b"E01", "{}", answer.escape_ascii());
            for text in replies {
                let (digits, _) = text.strip_prefix(b"O").unwrap().as_chunks();
                let is_control = |it: &[u8; 2]| it[0] < b'2' && ![*b"09", *b"0a"].contains(it);
                assert!(!digits.iter().any(is_control), "{}", text.escape_ascii());
            }
        }
    });
}

const COMMANDS: &str = "help|waves|lanes|kernels|code-objects|doctor|exit|show block (1,0,0)|\
    show block 0|disassemble|disassemble @|disassemble @ 20|break-on-launch|break-on-launch off|\
    lane-threads on\nlanes\nlane-threads off|\
    snapshot --limit 5MiB file|snapshot --limit=1k ~/file|set debug off|set debug remote off|\
    set remote-debug 0|set event-loop-debug no|set debug-hw-points disable|\
    set debug-format all,timestamp,none|set libthread-db-search-path /lib";

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let session = &mut session::open(sample::AMD).unwrap();
    session::tour(session);
    let code = format!("{:#x}", session::register(session, 16));
    COMMANDS.split('|').map(|command| command.replace('@', &code).into()).collect()
}
