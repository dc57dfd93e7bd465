//! A prepared instruction has the very effect that the general interpreter gives it.

use libtest_mimic::Trial;
use wavestub::isa::amdgpu::decode::decode;
use wavestub::isa::amdgpu::exec::{self, Prepared};
use wavestub::isa::amdgpu::target::Target;

use crate::encodings::samples;
use crate::support::random::Random;
use crate::support::settings::is_thorough;
use crate::support::trial::{Outcome, trial};
use crate::waves::{Everywhere, FILLINGS, USUAL_MODE, filled};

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
