//! gfx instructions: their decoding, their text, and both ways to execute them.

use std::cell::RefCell;
use std::collections::HashMap;

use wavestub::isa::amdgpu::decode::{self, Instruction, decode};
use wavestub::isa::amdgpu::exec::{self, Prepared, Wave};
use wavestub::isa::amdgpu::target::Target as Gpu;

use super::{Target, no_parts};
use crate::encodings::samples;
use crate::waves::{Everywhere, FILLINGS, USUAL_MODE, filled};

pub const TARGET: Target =
    Target { name: "instructions", run, seeds, parts: no_parts, quick_runs: 500 };

const MOST_INSTRUCTIONS: usize = 12;

/// The input names a GPU and the kind of values in its wave, and then has code.
fn run(input: &[u8]) {
    let [machine, kind, ref code @ ..] = *input else { return };
    let Ok(gpu) = Gpu::from_elf_flags((machine & 0x7f).into()) else { return };
    let gpu = if machine < 0x80 { gpu } else { gpu.with_wave_size(64).unwrap_or(gpu) };
    let (mut wave, mut code) = (gpu.is_simulated().then(|| wave(gpu, kind % 32)), code);
    let (glance, mut shared) = (decode::glancer(gpu), vec![0x5a; 4096]);
    for _ in 0..MOST_INSTRUCTIONS {
        let length = decode::length(gpu, code);
        assert!((4..=decode::MAX_LENGTH).contains(&length));
        let glanced = glance(code).map(|glance| glance.length);
        if let Ok(it) = decode(gpu, code) {
            assert_eq!((usize::from(it.length), glanced), (length, Some(it.length)), "`{it}`");
            assert!(it.to_string().starts_with(it.mnemonic));
            wave.iter_mut().for_each(|wave| execute(it, wave, &mut shared));
        }
        let Some(rest) = code.get(length..) else { break };
        code = rest;
    }
}

/// The shortcut has the effect of the general interpreter, and a fault has none.
fn execute(it: Instruction, wave: &mut Wave, shared: &mut [u8]) {
    let (before, mut quick, mut quick_shared) = (wave.clone(), wave.clone(), shared.to_vec());
    let result = exec::execute(&it, wave, shared, &mut Everywhere);
    let quick_result = Prepared::new(it).execute(&mut quick, &mut quick_shared, &mut Everywhere);
    assert!(result.is_ok() || *wave == before, "`{it}` faulted and changed the wave");
    assert_eq!(quick_result, result, "`{it}`");
    assert!(quick == *wave && quick_shared == shared, "the shortcut for `{it}` differs");
}

fn wave(gpu: Gpu, kind: u8) -> Wave {
    thread_local!(static MADE: RefCell<HashMap<(u8, u8, u8), Wave>> = RefCell::default());
    let lanes = [(!0, USUAL_MODE), (0xf0f0_0f33_8001_c3a5, USUAL_MODE), (0, USUAL_MODE), (!0, 5)];
    let (filling, (exec, mode)) = (FILLINGS[usize::from(kind % 8)], lanes[usize::from(kind / 8)]);
    let (key, make) = ((gpu.machine(), gpu.wave_size(), kind), || filled(gpu, filling, exec, mode));
    MADE.with_borrow_mut(|made| made.entry(key).or_insert_with(make).clone())
}

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for gpu in Gpu::SIMULATED {
        let all = samples(gpu, 1).map(u128::to_le_bytes);
        let known: Vec<_> =
            all.filter_map(|it| Some((it, decode(gpu, &it).ok()?.length))).collect();
        for (some, kind) in known.chunks(MOST_INSTRUCTIONS).zip((0..32).cycle()) {
            let code = some.iter().flat_map(|(bytes, length)| &bytes[..usize::from(*length)]);
            seeds.push([gpu.machine(), kind].into_iter().chain(code.copied()).collect());
        }
    }
    seeds
}
