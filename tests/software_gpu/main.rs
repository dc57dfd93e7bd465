//! The software GPU by itself, with no gdb. See `docs/internals/back-ends.md`.

mod checks;
mod control;
mod debuggee;
#[path = "../support/encodings.rs"]
mod encodings;
mod fuzzed;
#[path = "../fuzzing/mod.rs"]
mod fuzzing;
mod instructions;
mod leading;
mod limits;
mod planted;
mod programs;
mod shortcuts;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/waves.rs"]
mod waves;

fn main() {
    let trials = [
        programs::trials(),
        checks::trials(),
        planted::trials(),
        control::trials(),
        leading::trials(),
        instructions::trials(),
        shortcuts::trials(),
        fuzzed::trials(),
        limits::trials(),
    ];
    support::trial::run(trials.into_iter().flatten().collect())
}
