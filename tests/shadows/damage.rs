//! Damaged AMD code objects.

use libtest_mimic::Trial;
use object::{Object, ObjectSection};
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::shadow::Shadow;

use crate::support::damage::{check, edit_section};
use crate::support::trial::{Outcome, trial};

/// The flag of a section that is loaded.
const ALLOC: u64 = 2;

pub fn trials() -> Vec<Trial> {
    let builds = ["optimized.hip", "shared-layout.hip"].into_iter().flat_map(crate::builds);
    let test = |build: crate::Build| {
        trial(format!("damage/{}", build.name), move || {
            check(&Amdgpu, &crate::image(&build.with(&["-O2"]))?, true);
            Ok(())
        })
    };
    let loaded = trial("damage/loaded_debug_sections".into(), loaded_debug_sections);
    builds.map(test).chain([loaded]).collect()
}

/// Their names must not stand for the shadow's own.
fn loaded_debug_sections() -> Outcome {
    let image = crate::image(&crate::builds("optimized.hip")[0].with(&["-O2"]))?;
    for name in [".debug_abbrev", ".debug_str", ".debug_info"] {
        let mut image = image.to_vec();
        edit_section(&mut image, name, |header| header[1..3].copy_from_slice(&[ALLOC, 1 << 20]));
        let shadow = Shadow::new(&Amdgpu, image.into()).unwrap().elf();
        let file = object::File::parse(&*shadow).unwrap();
        assert_eq!(file.sections().filter(|it| it.name() == Ok(name)).count(), 1, "{name}");
    }
    Ok(())
}
