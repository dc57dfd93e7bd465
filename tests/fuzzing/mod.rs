//! The fuzz targets. `fuzz/` runs them under libFuzzer, and `tests/software_gpu` on seeded damage.

pub mod bundles;
pub mod bytecode;
pub mod code_objects;
pub mod core_dumps;
pub mod hip_calls;
pub mod instructions;
pub mod monitor;
pub mod packets;
pub mod sample;
pub mod session;
pub mod snapshots;
pub mod suppressions;
#[allow(dead_code, reason = "the server uses the other half")]
#[path = "../../src/gpu/sim/wire.rs"]
mod wire;

use std::ops::Range;

pub struct Target {
    pub name: &'static str,
    /// Panics if the input shows a bug.
    pub run: fn(&[u8]),
    /// Sound inputs, some of them made from these built test programs.
    pub seeds: fn(&[Vec<u8>]) -> Vec<Vec<u8>>,
    /// The parts of an input that should be changed in place, since offsets lead to them.
    pub parts: fn(&[u8]) -> Vec<Range<usize>>,
    /// How many inputs the tests have time for.
    pub quick_runs: usize,
}

pub const TARGETS: [Target; 10] = [
    bundles::TARGET,
    suppressions::TARGET,
    bytecode::TARGET,
    code_objects::TARGET,
    core_dumps::TARGET,
    hip_calls::TARGET,
    instructions::TARGET,
    monitor::TARGET,
    packets::TARGET,
    snapshots::TARGET,
];

fn no_parts(_: &[u8]) -> Vec<Range<usize>> {
    Vec::new()
}
