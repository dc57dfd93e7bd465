//! Every instruction that decodes is executed, or refused by name.

use std::collections::BTreeSet;

use libtest_mimic::Trial;
use wavestub::isa::amdgpu::decode::{decode, mnemonics};
use wavestub::isa::amdgpu::exec::FaultKind;
use wavestub::isa::amdgpu::exec::{self, Wave};
use wavestub::isa::amdgpu::target::Target;
use wavestub::isa::{Lane, Register};

use crate::encodings::samples;
use crate::support::random::Random;
use crate::support::trial::{Outcome, trial};
use crate::waves::{Everywhere, fresh_wave};

/// What is never executed, by a part of the name. These serve graphics, the trap handler or
/// hand-written code.
const REFUSED: &[&str] = &[
    "_format_",
    "_fork",
    "ds_append",
    "ds_condxchg32",
    "ds_consume",
    "s_cbranch_join",
    "s_code_end",
    "s_rfe_",
    "s_sendmsghalt",
    "s_sethalt",
    "s_setkill",
    "s_setvskip",
    "v_mullit",
    "v_screen_partition",
];

/// Reads and writes of the `MODE` register, which random operands seldom name.
const MODE_ACCESSES: [u128; 5] = [0xb880_f801, 0xb900_f801, 0xb980_f801, 0xba00_f801, 0xba80_f801];

pub fn trials() -> Vec<Trial> {
    // gfx1031 has the same instructions as gfx1030.
    let targets = Target::SIMULATED.into_iter().filter(|target| *target != Target::GFX1031);
    targets.map(|target| trial(format!("instructions/{target}"), move || sweep(target))).collect()
}

fn sweep(target: Target) -> Outcome {
    let fresh = fresh_wave(target);
    let waves = [scrambled(&fresh, target), fresh];
    let mut lds = vec![0; 1 << 17];
    let mut never_ran: BTreeSet<_> = mnemonics(target).collect();
    let words = samples(target, 48).chain(MODE_ACCESSES);
    for it in words.filter_map(|bits| decode(target, &bits.to_le_bytes()).ok()) {
        for before in &waves {
            let mut wave = before.clone();
            let Err(fault) = exec::execute(&it, &mut wave, &mut lds, &mut Everywhere) else {
                it.operations().iter().for_each(|one| _ = never_ran.remove(one.mnemonic));
                continue;
            };
            assert!(wave == *before, "`{it}` faulted and changed the wave");
            let is_refusal = fault.kind == FaultKind::BadInstruction;
            assert!(!is_refusal || fault.text.contains(it.mnemonic), "{fault:?}");
        }
    }
    never_ran.retain(|name| !REFUSED.iter().any(|part| name.contains(part)));
    assert!(never_ran.is_empty(), "{never_ran:?}");
    Ok(())
}

fn scrambled(wave: &Wave, target: Target) -> Wave {
    let (mut wave, mut random) = (wave.clone(), Random(1));
    let registers = (0..target.scalar_registers())
        .chain(106..128)
        .map(Register::Scalar)
        .chain((0..256).map(Register::Vector));
    for (register, lane) in
        registers.flat_map(|register| (0..target.wave_size()).map(move |n| (register, Lane(n))))
    {
        wave.set_register(register, lane, random.bits() as u32).unwrap();
    }
    wave
}
