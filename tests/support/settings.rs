//! Where things are, and the environment variables that move them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::random::Random;

const SIMULATED: [&str; 6] = ["gfx90a", "gfx906", "gfx942", "gfx1030", "gfx1031", "gfx1100"];

/// The checkout. Compilers and gdb run here, so that source paths can stay relative.
pub fn root() -> PathBuf {
    path_from("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into())
}

/// The server under test.
pub fn server() -> PathBuf {
    path_from("WAVESTUB_TEST_SERVER").unwrap_or_else(|| env!("CARGO_BIN_EXE_wavestub").into())
}

/// The back end that runs GPU programs, as `--gpu` names it.
pub fn gpu() -> String {
    env::var("WAVESTUB_TEST_GPU").unwrap_or_else(|_| "sim".into())
}

/// The targets to compile for. The first is the one for tests that use only one.
pub fn archs() -> Vec<String> {
    let usual: &[&str] = if gpu() == "nvidia" { &["sm_90"] } else { &SIMULATED };
    chosen_archs().unwrap_or_else(|| usual.iter().map(|arch| arch.to_string()).collect())
}

pub fn chosen_archs() -> Option<Vec<String>> {
    list("WAVESTUB_TEST_ARCHS").filter(|archs| !archs.is_empty())
}

/// Whether to run every combination, where tests otherwise take a sample.
pub fn is_thorough() -> bool {
    env::var_os("WAVESTUB_TEST_THOROUGH").is_some()
}

/// All of `choices` in a thorough test. Otherwise one, which depends on `key` alone, so that adding
/// a test changes no other's sample. Choices that should be independent need different keys.
pub fn sample<T: Clone>(choices: &[T], key: &str) -> Vec<T> {
    if is_thorough() || choices.is_empty() {
        return choices.to_vec();
    }
    vec![choices[Random::from_text(key).below(choices.len())].clone()]
}

/// The compiler for HIP sources, if not the usual one.
pub fn hip_compiler() -> Option<String> {
    env::var("WAVESTUB_TEST_COMPILER").ok()
}

/// How long to wait before calling something a hang. No passing test waits this long.
pub fn timeout() -> Duration {
    let chosen = env::var("WAVESTUB_TEST_TIMEOUT").ok();
    Duration::from_secs(chosen.map_or(120, |seconds| seconds.parse().expect("whole seconds")))
}

/// How long the differential test plays, if not just its usual seeds.
pub fn duration() -> Option<Duration> {
    let seconds = env::var("WAVESTUB_TEST_SECONDS").ok()?;
    Some(Duration::from_secs(seconds.parse().expect("whole seconds")))
}

/// The seed of the differential test's first session.
pub fn first_seed() -> u64 {
    env::var("WAVESTUB_TEST_SEED").map_or(0, |seed| seed.parse().expect("a whole number"))
}

/// Whether to build the programs and run nothing, in preparation for another machine.
pub fn build_only() -> bool {
    env::var_os("WAVESTUB_TEST_BUILD_ONLY").is_some()
}

/// Where to write recordings of the GPU's driver, if new ones are wanted.
pub fn new_recordings() -> Option<PathBuf> {
    path_from("WAVESTUB_TEST_RECORD")
}

/// Where built programs are kept. One found here needs no compiler.
pub fn program_cache() -> PathBuf {
    path_from("WAVESTUB_TEST_PROGRAMS")
        .unwrap_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs"))
}

/// Where `scripts/test` puts the tools that it does not install on the system.
pub fn tool_cache() -> PathBuf {
    path_from("WAVESTUB_TEST_CACHE").unwrap_or_else(|| {
        let home = || path_from("HOME").unwrap_or_default().join(".cache");
        path_from("XDG_CACHE_HOME").unwrap_or_else(home).join("wavestub")
    })
}

/// The words of a comma-separated variable, if it is set.
pub fn list(variable: &str) -> Option<Vec<String>> {
    let value = env::var(variable).ok()?;
    Some(value.split(',').filter(|word| !word.is_empty()).map(String::from).collect())
}

/// The executable that `name` stands for: itself if it has a slash, else its match on `PATH`.
pub fn find_executable(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(|path| path.is_file());
    }
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}

/// The copy of a tool that `scripts/test` has put in the cache, or else the one on `PATH`.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let cached = tool_cache().join(name).join("bin").join(name);
    cached.is_file().then_some(cached).or_else(|| find_executable(name))
}

fn path_from(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty())?;
    std::path::absolute(value).ok()
}
