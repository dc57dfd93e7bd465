//! Checks shadow libraries against oracles that need no expected values. See `docs/internals/shadows.md`.

mod arguments;
mod cubins;
mod damage;
mod debug_info;
mod frames;
mod layouts;
mod loading;
mod operators;
mod probe;
#[path = "../support/mod.rs"]
mod support;
mod twins;
mod undecoded;
mod values;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use libtest_mimic::Trial;
use wavestub::isa::Isa;
use wavestub::isa::amdgpu::Amdgpu;

use support::client::Client;
use support::program::Program;
use support::settings::{self, is_thorough};
use support::toolchain::AMD_RELEASES;
use support::trial::{self, Skip, trial};

const UPSTREAM: [&str; 3] = ["clang-15", "clang-19", "clang-22"];

/// These run the same code on the host and on the GPU.
const TWINS: [&str; 4] =
    ["twins/classes.hip", "twins/flow.hip", "twins/numbers.hip", "twins/objects.hip"];
const USUAL: [&str; 4] = ["halves.hip", "inlined.hip", "optimized.hip", "returns.hip"];
const MORE: [&str; 12] = [
    "arguments.hip",
    "bits.hip",
    "calls.hip",
    "hello.hip",
    "histogram.hip",
    "joins.hip",
    "mandel.hip",
    "matmul.hip",
    "nbody.hip",
    "reduce.hip",
    "spaces.hip",
    "unfinished.hip",
];
/// All that AMD's compiler builds unless the tests are thorough.
const USUAL_FOR_AMD: [&str; 5] = ["arguments", "classes", "numbers", "optimized", "layouts-0"];

/// The usual target of each upstream compiler, and then of AMD's.
const SAMPLED: [&str; 4] = ["gfx906", "gfx90a", "gfx1100", "gfx90a"];
/// Programs that a compiler also builds for another target.
const ALSO: [(&str, &str, &str); 3] = [
    ("classes", "clang-19", "gfx1030"),
    ("optimized", "clang-19", "gfx1030"),
    ("returns", "clang-19", "gfx942"),
];

/// Between them, these take every path through `flow.hip`.
const LANES: [u8; 3] = [6, 11, 8];

/// A source file with a compiler and a target.
#[derive(Clone)]
pub struct Build {
    name: String,
    program: Program,
}

impl Build {
    pub fn with(&self, flags: &[&str]) -> Program {
        self.program.clone().flags(flags.iter().copied())
    }
}

fn main() {
    let more = if is_thorough() { &MORE[..] } else { &[] };
    let mut trials = vec![];
    // clang 22 cannot link the one with Debian's device library, and clang 19's IR for the other is
    // miscompiled.
    let can_build = |build: &Build| {
        !["nbody/clang-22", "calls/clang-19", "calls/rocm"]
            .iter()
            .any(|bad| build.name.starts_with(bad))
    };
    for build in [&TWINS[..], &USUAL, more].concat().into_iter().flat_map(builds).filter(can_build)
    {
        add(&mut trials, "loading", &build, |build| loading::check(build, &Client::all()));
        add(&mut trials, "values", &build, values::check);
    }
    for build in TWINS.into_iter().flat_map(builds) {
        let lanes =
            if is_thorough() || build.name.starts_with("flow") { &LANES[..] } else { &LANES[..1] };
        for (&lane, client) in lanes.iter().zip(Client::all().into_iter().cycle()) {
            let name = |kind| format!("twins/{kind}/lane-{lane}/{}", client.name);
            for command in ["step", "next"] {
                let client = client.clone();
                add(&mut trials, &name(command), &build, move |build| {
                    twins::steps(build, &client, command, lane)
                });
            }
            add(&mut trials, &name("break"), &build, move |build| {
                twins::breakpoints(build, &client, lane)
            });
        }
    }
    for build in builds("optimized.hip") {
        add(&mut trials, "compressed", &build, loading::compressed);
    }
    let levels = if is_thorough() { &["-O1", "-O2", "-O3"][..] } else { &["-O2"] };
    for build in builds(arguments::SOURCE) {
        for level in levels {
            add(&mut trials, &format!("arguments/{level}"), &build, |it| {
                arguments::check(it, level)
            });
        }
    }
    trials.push(trial("arguments/edited".into(), arguments::edited));
    trials.push(trial("arguments/damaged".into(), arguments::damaged));
    trials.extend(layouts::trials());
    trials.extend(operators::trials());
    trials.extend(undecoded::trials());
    trials.extend(damage::trials());
    trials.extend(cubins::trials());
    trial::run(trials)
}

fn add(
    trials: &mut Vec<Trial>,
    name: &str,
    build: &Build,
    test: impl FnOnce(&Build) -> trial::Outcome + Send + 'static,
) {
    let build = build.clone();
    trials.push(trial(format!("{name}/{}", build.name), move || test(&build)));
}

/// Every compiler with every target if the tests are thorough, and otherwise with one each;
/// the oldest and the newest clang then take turns.
fn builds(source: &str) -> Vec<Build> {
    let archs = settings::archs();
    let stem = source.rsplit('/').next().unwrap().trim_end_matches(".hip");
    let mut builds = vec![];
    let releases = match is_thorough() {
        true => &AMD_RELEASES[..],
        false => &AMD_RELEASES[..usize::from(USUAL_FOR_AMD.contains(&stem))],
    };
    let is_sampled = !is_thorough() && settings::chosen_archs().is_none();
    for (index, name) in UPSTREAM.iter().chain(releases).enumerate() {
        if is_sampled && *name == ["clang-15", "clang-22"][stem.len() % 2] {
            continue;
        }
        let also = ALSO.iter().filter(|build| (build.0, build.1) == (stem, *name));
        let archs: Vec<&str> = match is_thorough() {
            true => archs.iter().map(String::as_str).collect(),
            false if is_sampled => also.map(|build| build.2).chain([SAMPLED[index]]).collect(),
            false => vec![&archs[(index + 1) % archs.len()]],
        };
        for arch in archs {
            let program = Program::new(source).compiler(name.parse().unwrap()).arch(arch);
            builds.push(Build { name: format!("{stem}/{name}/{arch}"), program });
        }
    }
    builds
}

/// The one code object in a program.
fn image(program: &Program) -> Result<Arc<[u8]>, Skip> {
    Ok(image_in(&program.build_or_skip()?))
}

fn image_in(program: &Path) -> Arc<[u8]> {
    let file = fs::read(program).unwrap();
    let bundle = Amdgpu.bundles(&file).next().unwrap().unwrap();
    bundle.images[0].bytes().unwrap()
}
