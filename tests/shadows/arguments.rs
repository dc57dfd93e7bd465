//! Which of an optimized kernel's arguments are taken from the launch's argument block.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::{Lane, Register, memory};
use wavestub::shadow::Shadow;

use crate::debug_info::{self, Variable};
use crate::frames::Inspector;
use crate::support::program::Program;
use crate::support::random::Random;
use crate::support::settings::root;
use crate::support::trial::{Outcome, Skip};
use crate::{Build, probe};

pub const SOURCE: &str = "arguments.hip";
const EXEC: Register = Register::Scalar(126);

/// When a kernel ends, just the arguments that its comment names must have their launch values.
pub fn check(build: &Build, level: &str) -> Outcome {
    let source = fs::read_to_string(root().join("tests/programs").join(SOURCE)).unwrap();
    let kernel = |text: &str| {
        let (names, rest) = text.split_once('\n').unwrap();
        let name = rest.split_once("void ").unwrap().1.split_once('(').unwrap().0;
        (name.to_owned(), names.split_whitespace().map(String::from).collect())
    };
    let expected: BTreeMap<_, _> = source.split("// keeps").skip(1).map(kernel).collect();
    assert_eq!(launched_at_end(&build.with(&[level]))?, expected);
    Ok(())
}

/// A source that has been edited since the build, or is gone, vouches for nothing.
pub fn edited() -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("edited.hip");
    let source = "#include \"check.h\"
        __global__ void edited(int *const out, int count, int kept) {
          count = 3 * count;
          out[threadIdx.x] = count + kept;
        }
        int main() {
          int *out;
          OK(hipMalloc(&out, 4));
          edited<<<1, 1>>>(out, 1, 2);
          OK(hipDeviceSynchronize());
          return verdict(true);
        }";
    fs::write(&path, source).unwrap();
    let built = Program::new(&path).flags(["-O2"]).build_or_skip()?;
    let launched = || {
        let image = crate::image_in(&built);
        let shadow = Shadow::new(&Amdgpu, image).unwrap();
        let variables = debug_info::variables(&shadow.elf());
        let is_whole = |one: &&Variable| one.locations.iter().any(|it| one.scope == [it.0.clone()]);
        let own = variables.iter().filter(|one| one.name.starts_with("edited:"));
        Vec::from_iter(own.filter(is_whole).map(name))
    };
    assert_eq!(launched(), ["out", "kept"]);
    fs::write(&path, source.replace("count = 3 * count;", "// count = 3 * count;")).unwrap();
    assert_eq!(launched(), ["out"]);
    fs::remove_file(&path).unwrap();
    assert_eq!(launched(), ["out"]);
    Ok(())
}

/// Seeded damage to the source causes no panic or hang. It keeps the columns, so that the file is
/// often still taken for the kernels' source.
pub fn damaged() -> Outcome {
    const PUNCTUATION: &[u8] = b"(){}[]<>&*=,;.#\"'\\/:?\n";
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(SOURCE);
    let source = fs::read(root().join("tests/programs").join(SOURCE)).unwrap();
    fs::write(&path, &source).unwrap();
    let image = crate::image(&Program::new(&path).flags(["-O2"]))?;
    let kernels = || Shadow::new(&Amdgpu, image.clone()).unwrap().kernels().len();
    let places = Vec::from_iter((0..source.len()).filter(|at| PUNCTUATION.contains(&source[*at])));
    let sound = kernels();
    for seed in 0..if crate::is_thorough() { 5000 } else { 100 } {
        let (mut random, mut damaged) = (Random(seed), source.clone());
        for _ in 0..=random.below(12) {
            damaged[places[random.below(places.len())]] =
                PUNCTUATION[random.below(PUNCTUATION.len())];
        }
        fs::write(&path, damaged).unwrap();
        assert_eq!(kernels(), sound, "seed {seed}");
    }
    Ok(())
}

/// By the kernel's name.
fn launched_at_end(program: &Program) -> Result<BTreeMap<String, BTreeSet<String>>, Skip> {
    let variables =
        debug_info::variables(&Shadow::new(&Amdgpu, crate::image(program)?).unwrap().elf());
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    probe::follow(program, |mut moment| {
        let (address, shadow) = (moment.address, &moment.placed.shadow);
        if shadow.disassemble(address, 0).unwrap().1 != "s_endpgm" {
            return;
        }
        let kernel = shadow.place(address).function.unwrap();
        let kernel = kernel.trim_start_matches("void ").split('<').next().unwrap();
        let names = found.entry(kernel.to_owned()).or_default();
        // The wave may end with no lane switched on.
        moment.wave.set_register(EXEC, Lane(0), 1).unwrap();
        let mut inspector = Inspector::new(&mut moment, Lane(0));
        let frame = inspector.innermost();
        for variable in &variables {
            let Some(location) = variable.location(address) else { continue };
            if inspector
                .value(frame, location, variable.size)
                .is_some_and(|it| memory::is_read_only(it.1))
            {
                names.insert(name(variable));
            }
        }
    })?;
    Ok(found)
}

fn name(variable: &Variable) -> String {
    variable.name.rsplit_once(": ").unwrap().1.split(' ').next().unwrap().into()
}
