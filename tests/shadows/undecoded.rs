//! Code for a GPU that cannot be decoded shows what it would if it could be, or else refuses.
//!
//! The software GPU runs code for gfx1100, which a second shadow takes for that of a later GPU.

use std::rc::Rc;

use libtest_mimic::Trial;
use wavestub::isa::Lane;
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::shadow::{CodeMap, Placed, Shadow, active_lanes};

use crate::debug_info::{self, Variable};
use crate::frames::{Bytes, Inspector};
use crate::probe::{self, Moment};
use crate::support::program::Program;
use crate::support::toolchain::{AMD_RELEASES, Compiler};
use crate::support::trial::{Outcome, trial};

/// Where an ELF header has the low byte of its flags.
const MACHINE: usize = 48;
const MACHINES: [(&str, u8); 2] = [("gfx1201", 0x4e), ("future", 0xee)];
const LANE: Lane = Lane(11);
/// Unoptimized code spends much of its time in the prologues and epilogues of tiny functions.
const MIN_SHOWN_PERCENT: usize = 70;

pub fn trials() -> Vec<Trial> {
    let test = |((name, machine), level): ((&str, u8), &'static str)| {
        let program = build("gfx1100").flags((level != "-O0").then_some(level));
        trial(format!("undecoded/{name}/{level}"), move || check(&program, machine))
    };
    let opens = trial("undecoded/variables".into(), has_variables);
    MACHINES.into_iter().zip(["-O0", "-O2"]).map(test).chain([opens]).collect()
}

fn build(arch: &str) -> Program {
    Program::new("twins/classes.hip").compiler(Compiler::Amd(AMD_RELEASES[0])).arch(arch)
}

/// True code for gfx12 cannot be run, but it has lines, and the same variables in stack slots.
fn has_variables() -> Outcome {
    let slots = |arch| {
        let shadow = Shadow::new(&Amdgpu, crate::image(&build(arch))?).unwrap();
        let start = shadow.place(shadow.kernels()[0].body);
        let variables = debug_info::variables(&shadow.elf()).into_iter();
        let own = variables.filter(|one| one.is_own && !one.scope.is_empty());
        Ok((start, Vec::from_iter(own.map(|one| (one.name, one.locations[0].1[0])))))
    };
    let (new, known) = (slots("gfx1201")?, slots("gfx1100")?);
    assert!(known.1.iter().filter(|one| one.1 == gimli::DW_OP_breg6.0).count() > 30);
    assert_eq!(new, known);
    Ok(())
}

fn check(program: &Program, machine: u8) -> Outcome {
    let mut image = crate::image(program)?.to_vec();
    let known = Shadow::new(&Amdgpu, image.clone().into()).unwrap();
    image[MACHINE] = machine;
    let shadow = Rc::new(Shadow::new(&Amdgpu, image.into()).unwrap());
    let variables = [&known, &shadow].map(|one| debug_info::variables(&one.elf()));
    let (mut shown, mut all) = ([0; 2], [0; 2]);
    probe::follow(program, |mut moment| {
        if !active_lanes(moment.code, moment.wave).unwrap().contains(LANE) {
            return;
        }
        let truth = look(&mut moment, &variables[0]);
        let mut code = CodeMap::default();
        code.insert(Placed { shadow: shadow.clone(), bias: moment.placed.bias });
        let address = moment.address;
        let mut other = Moment { code: &code, wave: &mut *moment.wave, ..moment };
        let seen = look(&mut other, &variables[1]);
        assert!(seen.len() <= truth.len(), "there are too many frames at {address:#x}");
        shown[0] += usize::from(seen.len() == truth.len());
        all[0] += 1;
        for ((pc, values), (true_pc, true_values)) in seen.iter().zip(&truth) {
            assert_eq!(pc, true_pc, "at {address:#x}");
            for (variable, bytes) in true_values {
                let is_same =
                    |one: &Variable| (&one.name, &one.scope) == (&variable.name, &variable.scope);
                let other = values.iter().find(|(other, _)| is_same(other));
                let agrees =
                    |(a, b): (&Option<u8>, &Option<u8>)| a.zip(*b).is_none_or(|(a, b)| a == b);
                let is_right = other.is_none_or(|(_, other)| other.iter().zip(bytes).all(agrees));
                assert!(is_right, "{} differs at {address:#x}", variable.name);
                shown[1] += usize::from(other.is_some());
                all[1] += 1;
            }
        }
    })?;
    let is_enough = |kind: usize| 100 * shown[kind] > MIN_SHOWN_PERCENT * all[kind];
    let counts = format!("of {all:?} backtraces and values, {shown:?} are shown");
    assert!(is_enough(0) && is_enough(1), "{counts}");
    if crate::is_thorough() {
        println!("{counts}");
    }
    Ok(())
}

/// Each frame's PC, and the variables that have a value in it.
fn look<'v>(
    moment: &mut Moment<'_>,
    variables: &'v [Variable],
) -> Vec<(u64, Vec<(&'v Variable, Bytes)>)> {
    let bias = moment.placed.bias;
    let mut inspector = Inspector::new(moment, LANE);
    let mut frames = vec![inspector.innermost()];
    frames.extend((0..).map_while(|index| inspector.caller(index)));
    let describe = |(index, frame): (usize, crate::frames::Frame)| {
        let address = frame.pc - bias - u64::from(index > 0);
        let value = |variable: &'v Variable| {
            Some((variable, inspector.value(frame, variable.location(address)?, variable.size)?.0))
        };
        (frame.pc, variables.iter().filter_map(value).collect())
    };
    frames.into_iter().enumerate().map(describe).collect()
}
