//! A prepared instruction has the very effect that the general interpreter gives it.

use libtest_mimic::Trial;
use wavestub::gpu::sim::exec::{self, PRIVATE_BASE, Prepared, SHARED_BASE, Wave};
use wavestub::isa::amdgpu::decode::{decode, scalar};
use wavestub::isa::amdgpu::target::{Target, special};
use wavestub::isa::{Lane, Register};

use crate::encodings::{Random, samples};
use crate::instructions::{Everywhere, fresh_wave};
use crate::support::settings::is_thorough;
use crate::support::trial::{Outcome, trial};

/// What compilers ask for: denormals, rounding to nearest, `DX10_CLAMP` and `IEEE`.
const USUAL_MODE: u32 = 0x3f0;

/// Zeros, denormals and the ends of each range, as an f32 or as the high word of an f64.
const EDGES: [u32; 12] = [
    0,
    1,
    0x0010_0000,
    0x007f_ffff,
    0x0080_0000,
    0x2a80_0000,
    0x3f80_0000,
    0x5480_0000,
    0x7e80_0001,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7ff0_0000,
];

/// Gives a register's value in a lane, from random bits.
type Filling = fn(u32, u32, u32) -> u32;

/// Shortcuts decline a wave in which any lane is unusual, so each wave has one kind of value.
const FILLINGS: [Filling; 8] = [
    |_, _, bits| bits,
    |_, _, bits| bits & 0x81ff_ffff | 0x3e00_0000,
    |_, _, bits| EDGES[bits as usize % EDGES.len()] | bits & 1 << 31,
    |register, _, _| EDGES[(register * register / 3) as usize % EDGES.len()],
    |_, _, bits| bits % 5000,
    |register, lane, _| if register % 2 == 0 { lane * (register / 2 % 5) * 4 } else { 0 },
    |register, _, _| if register % 2 == 0 { 32 * register } else { (PRIVATE_BASE >> 32) as u32 },
    |register, lane, _| if register % 2 == 0 { 4 * lane } else { (SHARED_BASE >> 32) as u32 },
];

pub fn trials() -> Vec<Trial> {
    let targets = Target::SIMULATED.into_iter().filter(|target| *target != Target::GFX1031);
    targets.map(|target| trial(format!("shortcuts/{target}"), move || compare(target))).collect()
}

fn compare(target: Target) -> Outcome {
    let mut random = Random(2);
    let mut waves = Vec::new();
    for (filling, exec) in FILLINGS.into_iter().flat_map(|f| [(f, u64::MAX), (f, random.bits())]) {
        waves.push(filled(target, filling, exec, USUAL_MODE));
    }
    for (exec, mode) in [(0, USUAL_MODE), (1 << 40 | 1, 0x3c0), (!0, 0x330), (!0, 0x3f5)] {
        waves.push(filled(target, FILLINGS[2], exec, mode));
    }
    let mut shared: [Vec<u8>; 2] =
        [(); 2].map(|()| (0..1 << 15).map(|n| (n % 253) as u8).collect());
    let (count, tries) = if is_thorough() { (256, waves.len()) } else { (48, 2) };
    let mut compared = 0;
    for it in samples(target, count).filter_map(|bits| decode(target, &bits.to_le_bytes()).ok()) {
        let prepared = Prepared::new(it);
        if !prepared.has_shortcut() {
            continue;
        }
        compared += 1;
        let first = random.bits() as usize % waves.len();
        for index in (first..first + tries).map(|index| index % waves.len()) {
            let (mut general, mut quick) = (waves[index].clone(), waves[index].clone());
            let expected = exec::execute(&it, &mut general, &mut shared[0], &mut Everywhere);
            assert_eq!(prepared.execute(&mut quick, &mut shared[1], &mut Everywhere), expected);
            assert!(quick == general && shared[0] == shared[1], "`{it}` differs in wave {index}");
        }
    }
    assert!(compared > 3000, "only {compared} instructions have a shortcut");
    Ok(())
}

fn filled(target: Target, filling: Filling, exec: u64, mode: u32) -> Wave {
    let (mut wave, mut random) = (fresh_wave(target), Random(exec));
    let mut set = |register, lane, value| wave.set_register(register, Lane(lane), value).unwrap();
    let mut value =
        |number: u16, lane: u8| filling(number.into(), lane.into(), random.bits() as u32);
    for number in (0..target.scalar_registers()).chain(scalar::VCC..scalar::EXEC) {
        set(Register::Scalar(number), 0, value(number, 0));
    }
    for (number, lane) in (0..256).flat_map(|n| (0..target.wave_size()).map(move |lane| (n, lane)))
    {
        set(Register::Vector(number), lane, value(number, lane));
    }
    set(Register::Scalar(scalar::EXEC), 0, exec as u32);
    set(Register::Scalar(scalar::EXEC + 1), 0, (exec >> 32) as u32);
    set(special::MODE, 0, mode);
    for lane in 0..target.wave_size() {
        wave.write_private(Lane(lane), 0, &random.bits().to_le_bytes().repeat(32)).unwrap();
    }
    wave
}
