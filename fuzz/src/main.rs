//! Runs the target that `WAVESTUB_FUZZ` names under libFuzzer. See `scripts/ci/fuzzing`.

#![no_main]
#![allow(dead_code, reason = "the tests use more of these modules")]

#[path = "../../tests/support/encodings.rs"]
mod encodings;
#[path = "../../tests/fuzzing/mod.rs"]
mod fuzzing;
#[path = "../../tests/support"]
mod support {
    pub mod noise;
    pub mod random;
}
#[path = "../../tests/support/waves.rs"]
mod waves;

use std::io::stdin;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use fuzzing::{TARGETS, Target};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("WAVESTUB_FUZZ").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("set WAVESTUB_FUZZ to one of: {}", TARGETS.map(|it| it.name).join(" "));
        process::exit(2)
    })
});

/// Writes the target's seeds, from the programs that standard input lists, and exits.
fn sow(corpus: &Path) {
    let programs: Vec<_> = stdin().lines().map(|path| fs::read(path.unwrap()).unwrap()).collect();
    for (index, seed) in (TARGET.seeds)(&programs).iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
    process::exit(0)
}

fuzz_target!(
    init: env::var_os("WAVESTUB_FUZZ_SOW").inspect(|corpus| sow(corpus.as_ref())),
    |input: &[u8]| (TARGET.run)(input)
);

fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, random: u32| {
    let parts = (TARGET.parts)(&input[..size]);
    match parts.get(random as usize % parts.len().max(1)) {
        Some(part) if size <= most => {
            fuzzer_mutate(&mut input[part.clone()], part.len(), part.len());
            size
        }
        _ => fuzzer_mutate(input, size, most),
    }
});
