//! Tells what a load is for, from what its wave would go on to do.

use std::ops::Range;

use super::Sandbox;
use crate::bytes::overlap;
use crate::isa::Space;
use crate::isa::amdgpu::decode::{Atomic, Instruction, Op, Transfer};
use crate::isa::amdgpu::exec::{self, Flow, Wave};

/// How many instructions may lie between a load and its compare-and-swap, without optimization.
const ATOMIC_REACH: usize = 1 << 12;
/// How many may lie between a load and a sign of its value.
const USE_REACH: usize = 1 << 16;

/// Whether the next access to the shared memory that the wave is about to load is a
/// compare-and-swap. That is how compilers and programs make the atomics that the hardware lacks.
pub fn starts_atomic(wave: &Wave, sandbox: &mut Sandbox<'_>) -> bool {
    let (mut wave, mut loaded, mut verdict) = (wave.clone(), Vec::new(), None);
    sandbox.reset();
    let mut flow = sandbox.step(&mut wave, |it, wave| loaded = shared_bytes(it, wave));
    for _ in 0..ATOMIC_REACH {
        if verdict.is_some() || flow != Some(Flow::Next) {
            break;
        }
        flow = sandbox.step(&mut wave, |it, wave| {
            let is_loaded = |at: &Range<u64>| loaded.iter().any(|other| overlap(other, at));
            let swaps = matches!(
                it.op,
                Op::Memory(_, Transfer::Atomic(Atomic::CompareSwap | Atomic::CompareStore, _))
            );
            verdict = shared_bytes(it, wave).iter().any(is_loaded).then_some(swaps);
        });
    }
    verdict == Some(true)
}

fn shared_bytes(it: &Instruction, wave: &Wave) -> Vec<Range<u64>> {
    let mut all = Vec::new();
    exec::preview_accesses(it, wave, |access| {
        let shared = access.iter().filter(|_| access.space == Space::Shared);
        all.extend(shared.map(|(_, at)| at..at + access.size as u64));
        None::<()>
    });
    all
}

/// Whether what these global addresses hold makes a difference to the wave's path or its stores.
pub fn uses(addresses: Range<u64>, wave: &Wave, sandbox: &mut Sandbox<'_>) -> bool {
    let outcome = |filler: u8| {
        let mut wave = wave.clone();
        sandbox.reset();
        addresses.clone().for_each(|address| sandbox.global.plant(address, filler));
        let mut flows = (0..USE_REACH).map(|_| sandbox.step(&mut wave, |_, _| {}));
        let last = flows.find(|flow| !matches!(flow, Some(Flow::Next | Flow::Barrier)));
        (last, wave.pc(), wave.executed(), sandbox.global.digest(), sandbox.shared.clone())
    };
    // As numbers of any type, these are zero, large, and negative or NaN.
    let [zero, large, negative] = [0, 0x7f, 0xff].map(outcome);
    zero != large || zero != negative
}
