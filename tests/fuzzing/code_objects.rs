//! Every vendor's ELF and DWARF, through to the shadow and the values of its variables.

use wavestub::isa::Isa;
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::intel::Intel;
use wavestub::isa::nvidia::Nvidia;

use super::Target;
use super::bundles::SECTIONS;
use super::sample::{self, Sample};
use crate::support::noise::{exercise, parts};

pub const TARGET: Target = Target { name: "code-objects", run, seeds, parts, quick_runs: 6 };

const SEEDS_OF_A_VENDOR: usize = 32;

fn isa_of(image: &[u8]) -> Option<&'static dyn Isa> {
    match image.get(18..20)? {
        [224, 0] => Some(&Amdgpu),
        [190, 0] => Some(&Nvidia),
        [205, 0] => Some(&Intel),
        _ => None,
    }
}

/// NVIDIA's disassembler is another program, which would be started for each function.
fn run(input: &[u8]) {
    let Some(isa) = isa_of(input) else { return };
    exercise(isa, input.into(), isa.name() != Nvidia.name(), 332);
}

fn seeds(programs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut images = programs.to_vec();
    images.extend([sample::AMD, sample::NVIDIA].map(|file| Sample::new(file).code_object()));
    for (program, (isa, _)) in programs.iter().flat_map(|it| SECTIONS.map(|kind| (it, kind))) {
        let bundled = isa.bundles(program).flatten().flat_map(|bundle| bundle.images);
        images.extend(bundled.filter_map(|image| Some(image.bytes().ok()?.to_vec())));
    }
    let opens = |image: &[u8]| isa_of(image).is_some_and(|isa| isa.open(image.into()).is_ok());
    images.retain(|image| image.len() < 128 << 10 && opens(image));
    images.sort_by_key(|image| (image[18], image.len()));
    let vendors = images.chunk_by(|one, other| one[18] == other[18]);
    vendors
        .flat_map(|all| all.iter().step_by(all.len().div_ceil(SEEDS_OF_A_VENDOR)))
        .cloned()
        .collect()
}
