//! A file for `--suppressions`, held against its own lines.

use wavestub::gpu::Check;
use wavestub::sanitizer::Suppressions;

use super::{Target, no_parts};

pub const TARGET: Target =
    Target { name: "suppressions", run, seeds, parts: no_parts, quick_runs: 1000 };

fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(suppressions) = Suppressions::parse(&text) {
        suppressions.silence(Check::Races, text.lines());
    }
}

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    vec!["\u{feff}# known\r\nraces:^ns::*é<$\r\n\r\n leak : *.hip\n".into()]
}
