//! `__shared__` variables are where the shadow says, in programs that are made up from a seed.
//!
//! Each variable is filled with its own number, which is also in its name.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use libtest_mimic::Trial;
use wavestub::isa::Lane;
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::shadow::Shadow;

use crate::frames::Inspector;
use crate::support::program::Program;
use crate::support::settings;
use crate::support::trial::{Outcome, trial};
use crate::{debug_info, probe};

const KERNELS: usize = 6;
const TYPES: [&str; 8] = ["char", "short", "int", "float", "double", "long", "Odd", "float4"];
const COUNTS: [usize; 9] = [1, 1, 1, 2, 3, 5, 8, 16, 33];
const PRELUDE: &str = r#"#include "check.h"
struct Odd { short a, b, c; };
#define FILL(v, n) for (int k = threadIdx.x; k < sizeof v; k += 64) ((volatile char *)&v)[k] = n
#define SUM(v) ((volatile char *)&v)[threadIdx.x % sizeof v]
"#;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![];
    for seed in 0..if crate::is_thorough() { 6 } else { 1 } {
        let (text, expected) = Generator::new(seed).program();
        let path = settings::program_cache().join(format!("layouts-{seed}.hip"));
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
        }
        for build in crate::builds(path.to_str().unwrap()) {
            for level in ["-O0", "-O2"] {
                let (program, expected) = (build.with(&[level]), expected.clone());
                let name = format!("{}/{level}", build.name);
                trials.push(trial(name, move || check(&program, &expected)));
            }
        }
    }
    trials
}

/// `expected` has the numbers of the variables that each kernel fills.
fn check(program: &Program, expected: &[BTreeSet<u8>]) -> Outcome {
    let shadow = Shadow::new(&Amdgpu, crate::image(program)?).unwrap();
    let variables = debug_info::variables(&shadow.elf());
    let number = |name: &str| name.split_once("_n")?.1.split(' ').next()?.parse::<u8>().ok();
    let mut found = vec![];
    probe::follow(program, |mut moment| {
        if !shadow.disassemble(moment.address, 0).unwrap().1.starts_with("s_endpgm") {
            return;
        }
        let mut inspector = Inspector::new(&mut moment, Lane(0));
        let (frame, mut shown) = (inspector.innermost(), BTreeSet::new());
        for variable in &variables {
            // The kernel may have room for others, which it does not fill.
            let is_filled = |number: &u8| expected[found.len()].contains(number);
            let Some(number) = number(&variable.name).filter(is_filled) else { continue };
            let value = inspector.value(frame, &variable.locations[0].1, variable.size);
            let Some((bytes, _)) = value else { continue };
            let is_right = bytes.iter().all(|byte| *byte == Some(number));
            assert!(is_right, "in {:?}, {} holds {bytes:?}", program.build(), variable.name);
            shown.insert(number);
        }
        found.push(shown);
    })?;
    // Variables of one size can make a kernel ambiguous. The first seed has no such kernel.
    let refused = Vec::from_iter(expected.iter().zip(&found).filter(|(all, shown)| all != shown));
    let allowed = usize::from(crate::is_thorough());
    assert!(
        found.len() == KERNELS && refused.len() <= allowed,
        "{:?}: {refused:?}",
        program.build()
    );
    refused
        .iter()
        .for_each(|(all, shown)| println!("refused: {:?}", all.difference(shown).count()));
    Ok(())
}

struct Generator {
    state: u64,
    count: u8,
}

/// A variable's number and name.
type Named = (u8, String);

impl Generator {
    fn new(seed: u64) -> Self {
        Self { state: seed, count: 0 }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e);
        (self.state >> 33) as usize % limit
    }

    fn declare(&mut self, count: usize, text: &mut String) -> Vec<Named> {
        let declare = |_| {
            self.count += 1;
            let name = format!("{}_n{}", &"tilezapbuf"[self.below(9)..], self.count);
            let (kind, count) = (TYPES[self.below(TYPES.len())], COUNTS[self.below(COUNTS.len())]);
            let bounds = if count == 1 { String::new() } else { format!("[{count}]") };
            writeln!(text, "  __shared__ {kind} {name}{bounds};").unwrap();
            (self.count, name)
        };
        (0..count).map(declare).collect()
    }

    /// Writes a body up to its last statement, and returns the numbers of all that it fills.
    fn body(&mut self, most: usize, globals: &[Named], text: &mut String) -> BTreeSet<u8> {
        let count = 1 + self.below(most);
        let mut used = self.declare(count, text);
        used.extend(globals.iter().filter(|_| self.below(5) == 0).cloned());
        used.iter().for_each(|(n, name)| writeln!(text, "  FILL({name}, {n});").unwrap());
        *text += "  __syncthreads();\n  int sum = 0;\n";
        used.iter().for_each(|(_, name)| writeln!(text, "  sum += SUM({name});").unwrap());
        used.into_iter().map(|(number, _)| number).collect()
    }

    fn program(mut self) -> (String, Vec<BTreeSet<u8>>) {
        let mut text = PRELUDE.to_owned();
        let globals = self.declare(2, &mut text);
        let mut helpers = vec![];
        for (index, how) in ["noinline", "noinline", "always_inline"].into_iter().enumerate() {
            writeln!(text, "__device__ __attribute__(({how})) inline int helper{index}() {{")
                .unwrap();
            helpers.push(self.body(2, &globals, &mut text));
            text += "  return sum;\n}\n";
        }
        let (mut expected, mut launches) = (vec![], String::new());
        for kernel in 0..KERNELS {
            writeln!(text, "__global__ void kernel{kernel}(int *out) {{").unwrap();
            let mut filled = self.body(5, &globals, &mut text);
            for (index, helper) in helpers.iter().enumerate().filter(|_| self.below(4) == 0) {
                writeln!(text, "  sum += helper{index}();").unwrap();
                filled.extend(helper);
            }
            text += "  out[threadIdx.x] = sum;\n}\n";
            writeln!(launches, "  kernel{kernel}<<<1, 64>>>(out);").unwrap();
            expected.push(filled);
        }
        text += "int main() {\n  int *out;\n  OK(hipMalloc(&out, 256));\n";
        (
            text + &launches + "  return verdict(hipDeviceSynchronize() == hipSuccess);\n}\n",
            expected,
        )
    }
}
