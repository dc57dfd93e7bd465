//! Cubins come out of a program however they are packed, and are known again once loaded.

use std::fs;

use wavestub::isa::nvidia::{Nvidia, fatbin};
use wavestub::isa::{Detail, Isa};

use super::{cubin, driver, shadow};
use crate::support::program::Program;
use crate::support::trial::Outcome;

pub fn check() -> Outcome {
    let spaces = |arch| Program::new("cubins/spaces.cu").arch(arch);
    let plain = cubin("cubins/spaces.cu", "sm_90", "-O0")?;
    let identity = Nvidia.identity(&plain);
    assert_ne!(identity, Nvidia.identity(&cubin("reduce.hip", "sm_90", "-O2")?));

    let loaded = driver::load(&plain, 0, |name| name == "first");
    assert_eq!(Nvidia.identity(&loaded), identity);

    for (arch, flags, detail) in [
        ("sm_90a", ["-O0", "--compress-mode=speed"], Detail::Full),
        ("sm_75", ["-O2", "--compress-mode=size"], Detail::Lines),
        ("sm_100f", ["-O2", "-g0"], Detail::None),
    ] {
        let file = fs::read(spaces(arch).flags(flags).flags(["-fatbin"]).build_or_skip()?).unwrap();
        let (bundle, rest) = fatbin::parse(&file).unwrap();
        let [image] = &bundle.images[..] else { panic!("{arch}: {bundle:?}") };
        assert_eq!((&*image.target, rest.len()), (arch, 0));
        assert_eq!(image.may_have_debug_information, detail != Detail::None, "{arch}");
        assert_eq!(Nvidia.identity(&image.bytes().unwrap()), identity, "{arch}");
        assert_eq!(shadow(&image.bytes().unwrap()).debug_level().detail, detail);
        for cut in (0..file.len()).step_by(97) {
            assert!(fatbin::parse(&file[..cut]).is_err());
        }
        for at in 0..file.len().min(400) {
            let mut damaged = file.clone();
            damaged[at] ^= 0xa5;
            let images = fatbin::parse(&damaged).into_iter().flat_map(|(bundle, _)| bundle.images);
            images.for_each(|image| drop(image.bytes()));
        }
    }

    let library = fs::read(spaces("sm_90").flags(["-shared", "-fPIC"]).build_or_skip()?).unwrap();
    let images = Nvidia.bundles(&library).flat_map(|bundle| bundle.unwrap().images);
    let same = images.filter(|image| Nvidia.identity(&image.bytes().unwrap()) == identity);
    assert_eq!(same.count(), 1);
    Ok(())
}
