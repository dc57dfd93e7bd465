//! Runs each fuzz target on seeded damage to its seeds.

use std::ops::Range;

use libtest_mimic::Trial;

use crate::fuzzing::{TARGETS, Target};
use crate::limits::capped;
use crate::support::random::Random;
use crate::support::settings::is_thorough;

pub fn trials() -> Vec<Trial> {
    Vec::from(
        TARGETS.map(|target| capped(format!("fuzzed/{}", target.name), move || check(&target))),
    )
}

fn check(target: &Target) {
    let run = |input: &[u8]| {
        let result = std::panic::catch_unwind(|| (target.run)(input));
        result
            .inspect_err(|_| eprintln!("the input: {}", input.escape_ascii()))
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    };
    let (seeds, mut random) = ((target.seeds)(&[]), Random(1));
    for _ in 0..target.quick_runs * if is_thorough() { 10 } else { 1 } {
        let mut input = seeds[random.below(seeds.len())].clone();
        let parts = (target.parts)(&input);
        (0..random.bits() % 3).for_each(|_| wound(&mut input, &parts, &mut random));
        run(&input);
    }
}

/// Most inputs begin alike, so the end is hit more often.
fn wound(input: &mut Vec<u8>, parts: &[Range<usize>], random: &mut Random) {
    let mut below = |limit| random.below(limit);
    if !parts.is_empty() {
        let part = &mut input[parts[below(parts.len())].clone()];
        let at = below(part.len());
        return part[at..]
            .iter_mut()
            .take(1 + below(8))
            .for_each(|it| *it = [0, 1, 0xff][below(3)]);
    }
    let at = below(input.len()).max(below(input.len()));
    let bytes = match below(4) {
        0 => b"ffffffffffffffff"[below(16)..].to_vec(),
        1 => vec![[0, 0x7f, 0xff][below(3)]; 1 + below(8)],
        _ => vec![below(256) as u8],
    };
    let replaced = [0, bytes.len(), bytes.len(), below(20)][below(4)];
    input.splice(at..input.len().min(at + replaced), bytes);
}
