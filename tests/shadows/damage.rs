//! Damaged AMD code objects.

use libtest_mimic::Trial;
use wavestub::isa::amdgpu::Amdgpu;

use crate::support::damage::check;
use crate::support::trial::trial;

pub fn trials() -> Vec<Trial> {
    let builds = ["optimized.hip", "shared-layout.hip"].into_iter().flat_map(crate::builds);
    let test = |build: crate::Build| {
        trial(format!("damage/{}", build.name), move || {
            check(&Amdgpu, &crate::image(&build.with(&["-O2"]))?, true);
            Ok(())
        })
    };
    builds.map(test).collect()
}
