//! Whether the GPU code in a program's file suits a back end's GPUs, and can be debugged by line.

use std::collections::BTreeSet;
use std::path::Path;

use object::Object;

use super::Backend;
use crate::diagnosis::{Check, Finding};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::isa::{Bundle, Detail, Image, Isa};

const CODE: Check<'_> = Check { name: "program.code", needed: "GPU code that can be read" };
const DEBUG_INFORMATION: Check<'_> =
    Check { name: "program.debug-info", needed: "lines and variables in the GPU code" };
/// In a large program most images come from libraries, and each has to be unpacked.
const MOST_IMAGES_READ: usize = 16;

pub fn check(path: &Path, backend: &dyn Backend) -> Vec<Finding> {
    let (name, isa, gpus) = (path.display().to_string(), backend.isa(), backend.targets());
    let file = Elf::open(&Root::default(), path);
    let bundles = match file.as_ref().map_or(Ok(Vec::new()), |file| isa.bundles(file.bytes())) {
        Ok(bundles) if bundles.is_empty() => {
            return vec![CODE.ok(format!(
                "{name} holds no code for this GPU itself; `monitor code-objects` judges what it loads"
            ))];
        }
        Ok(bundles) => bundles,
        Err(error) => return vec![CODE.problem(format!("{name}: {error}"), "build it again")],
    };
    let runs = |code: &str| gpus.iter().any(|gpu| isa.runs_on(code, gpu));
    let fit = (!gpus.is_empty()).then(|| target(&name, isa, &bundles, &gpus, runs));
    let images = bundles.iter().filter_map(|bundle| {
        bundle.images.iter().find(|image| runs(&image.target)).or(bundle.images.last())
    });
    let promising = images.clone().filter(|image| image.may_have_debug_information);
    let best = promising.take(MOST_IMAGES_READ).map(detail).max().unwrap_or(Detail::None);
    let told = (images.count() > 0).then(|| debug_information(&name, isa, best));
    fit.into_iter().chain(told).collect()
}

fn target(
    name: &str,
    isa: &dyn Isa,
    bundles: &[Bundle<'_>],
    gpus: &[String],
    runs: impl Fn(&str) -> bool,
) -> Finding {
    let join =
        |names: BTreeSet<&String>, with| Vec::from_iter(names.into_iter().cloned()).join(with);
    let needed = format!("code for {}", join(gpus.iter().collect(), " or "));
    let check = Check { name: "program.target", needed: &needed };
    let all = bundles.iter().flat_map(|b| b.images.iter().map(|i| &i.target).chain(&b.portable));
    let found = format!("{name} is built for {}", join(all.clone().collect(), ", "));
    if all.clone().any(|code| runs(code)) {
        return check.ok(found);
    }
    let remedy = format!("rebuild it with {}", isa.target_option(&gpus[0]));
    check.problem(format!("{found}, which this GPU does not run"), remedy)
}

/// As far as its sections tell.
fn detail(image: &Image<'_>) -> Detail {
    let Ok(bytes) = image.bytes() else { return Detail::None };
    let Ok(file) = object::File::parse(&*bytes) else { return Detail::None };
    match [".debug_info", ".debug_line"].map(|name| file.section_by_name(name).is_some()) {
        [true, _] => Detail::Full,
        [false, true] => Detail::Lines,
        [false, false] => Detail::None,
    }
}

fn debug_information(name: &str, isa: &dyn Isa, detail: Detail) -> Finding {
    let found = |what| format!("the GPU code in {name} has {what}");
    match (detail, isa.advice(detail)) {
        (Detail::None, Some(advice)) => {
            DEBUG_INFORMATION.warning(found("no debug information"), advice)
        }
        (Detail::Lines, _) => DEBUG_INFORMATION.ok(found("lines, but no variables")),
        _ => DEBUG_INFORMATION.ok(found("debug information")),
    }
}
