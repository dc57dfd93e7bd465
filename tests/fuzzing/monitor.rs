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
            let last = (answer != b"OK" && answer != b"E01").then_some(&answer[..]);
            for text in replies.iter().map(|it| it.strip_prefix(b"O").unwrap()).chain(last) {
                assert!(text.iter().all(u8::is_ascii_hexdigit), "{}", text.escape_ascii());
                let (digits, _) = text.as_chunks();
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
    stats total * 0.5f + table[id % 4]|stats table|lanes/x -grid (short) -id << 2u|\
    find isnan(p.weight) ? p.x >= 'a' : !&total && threadIdx.x != 0x10|heatmap *table@2@2|\
    stats -column-major *(char *) @@4@3|condition calls.hip:8 if id > 1e3\ncondition|\
    set remote-debug 0|set event-loop-debug no|set debug-hw-points disable|\
    set debug-format all,timestamp,none|set libthread-db-search-path /lib";

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let session = &mut session::open(sample::AMD).unwrap();
    session::tour(session);
    let code = format!("{:#x}", session::register(session, 16));
    COMMANDS.split('|').map(|command| command.replace(" @", &format!(" {code}")).into()).collect()
}
