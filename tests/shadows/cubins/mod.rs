//! Shadows of NVIDIA code, checked without a GPU.

mod calls;
mod classes;
mod containers;
mod decoding;
mod driver;
mod interpreted;
mod machine;
mod places;
mod results;
mod stores;
mod values;

use std::fs;
use std::sync::Arc;

use libtest_mimic::Trial;
use wavestub::isa::nvidia::Nvidia;
use wavestub::shadow::Shadow;

use crate::support::client::Client;
use crate::support::damage;
use crate::support::program::Program;
use crate::support::settings::{find_executable, is_thorough};
use crate::support::trial::{Outcome, Skip, missing, trial};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![];
    let mut add = |name: &str, test: Box<dyn FnOnce() -> Outcome + Send>| {
        trials.push(trial(format!("cubins/{name}"), test));
    };
    add("containers", Box::new(containers::check));
    for arch in ["sm_75", "sm_90", "sm_120"] {
        add(&format!("decoding/{arch}"), Box::new(move || decoding::check(arch)));
    }
    let generations = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"];
    for arch in generations.into_iter().step_by(if is_thorough() { 1 } else { 2 }) {
        add(&format!("interpreted/{arch}"), Box::new(move || interpreted::check(arch)));
        add(&format!("stores/{arch}"), Box::new(move || stores::check(arch)));
    }
    add("values", Box::new(values::along_the_way));
    add("values/clang", Box::new(values::from_clang));
    add("values/linked", Box::new(calls::linked));
    add("values/numba", Box::new(calls::numba));
    add("values/written", Box::new(values::written));
    add("values/spaces", Box::new(values::spaces));
    add("values/transcripts", Box::new(places::transcripts));
    add("results", Box::new(results::check));
    add("inlining/call-lines", Box::new(places::call_lines));
    for client in Client::all() {
        let (name, other) = (client.name.clone(), client.clone());
        let third = client.clone();
        add(&format!("classes/{name}"), Box::new(move || classes::check(&third)));
        add(&format!("scattered/{name}"), Box::new(move || places::scattered(&client)));
        add(&format!("inlining/{name}"), Box::new(move || places::inlining(&other)));
    }
    for (source, level) in
        [("cubins/spaces.cu", "-O0"), ("reduce.hip", "-O2"), ("types/classes.cu", "-G")]
    {
        let check = move || {
            let image = cubin(source, "sm_90", level)?;
            damage::check(&Nvidia, &image, false);
            damage::check(&Nvidia, &driver::load(&image, 0, |_| true), false);
            Ok(())
        };
        add(&format!("damage/{level}"), Box::new(check));
    }
    trials
}

fn cubin(source: &str, arch: &str, level: &str) -> Result<Arc<[u8]>, Skip> {
    let program = Program::new(source).arch(arch).flags(["-cubin", level]);
    Ok(fs::read(program.build_or_skip()?).unwrap().into())
}

fn shadow(image: &Arc<[u8]>) -> Shadow {
    let shadow = Shadow::new(&Nvidia, image.clone()).unwrap();
    assert_eq!(shadow.problems(), [""; 0]);
    shadow
}

fn need_nvdisasm() -> Outcome {
    find_executable("nvdisasm").map(drop).ok_or_else(|| missing("nvdisasm"))
}
