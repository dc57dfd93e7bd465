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
const MAX_IMAGES_READ: usize = 16;

pub fn check(path: &Path, backend: &dyn Backend) -> Vec<Finding> {
    let (name, isa, gpus) = (path.display().to_string(), backend.isa(), backend.targets());
    let file = Elf::open(&Root::default(), path);
    let runs = |code: &str| gpus.iter().any(|gpu| isa.runs_on(code, gpu));
    let (mut targets, mut details, mut has_images) = (BTreeSet::new(), Vec::new(), false);
    for bundle in file.iter().flat_map(|file| isa.bundles(file.bytes())) {
        let Bundle { images, portable } = match bundle {
            Ok(bundle) => bundle,
            Err(error) => return vec![CODE.problem(format!("{name}: {error}"), "build it again")],
        };
        let image = images.iter().find(|image| runs(&image.target)).or(images.last());
        has_images |= image.is_some();
        if let Some(image) = image
            && image.may_have_debug_information
            && details.len() < MAX_IMAGES_READ
        {
            details.push(detail(image));
        }
        targets.extend(images.into_iter().map(|image| image.target).chain(portable));
    }
    if targets.is_empty() {
        return vec![CODE.ok(format!(
            "{name} holds no code for this GPU itself; `monitor code-objects` judges what it loads"
        ))];
    }
    let mut findings = Vec::new();
    if !gpus.is_empty() {
        findings.push(target(&name, isa, &targets, &gpus, runs));
    }
    if has_images {
        let best = details.into_iter().max().unwrap_or(Detail::None);
        findings.push(debug_information(&name, isa, best));
    }
    findings
}

fn target(
    name: &str,
    isa: &dyn Isa,
    targets: &BTreeSet<String>,
    gpus: &[String],
    runs: impl Fn(&str) -> bool,
) -> Finding {
    let join =
        |names: BTreeSet<&String>, with| Vec::from_iter(names.into_iter().cloned()).join(with);
    let needed = format!("code for {}", join(gpus.iter().collect(), " or "));
    let check = Check { name: "program.target", needed: &needed };
    let found = format!("{name} is built for {}", join(targets.iter().collect(), ", "));
    if targets.iter().any(|code| runs(code)) {
        return check.ok(found);
    }
    let remedy = format!("rebuild it with {}", isa.target_option(&gpus[0]));
    check.problem(format!("{found}, which this GPU does not run"), remedy)
}

/// How much debug information an image has, as far as its sections tell.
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
