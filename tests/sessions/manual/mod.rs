//! The manual, the help and the packages. `docs/internals/testing.md` says how code blocks are marked.

mod help;
mod markdown;
mod options;
mod packages;
mod player;
mod references;
mod unplayed;

use libtest_mimic::Trial;

use crate::support::settings;
use crate::support::trial::{Outcome, Skip, trial};
use markdown::Page;

type Test = (&'static str, fn() -> Outcome);

pub fn trials() -> Vec<Trial> {
    if !settings::root().join("README.md").exists() || settings::build_only() {
        return vec![trial("manual".into(), || Err(Skip("it needs a whole checkout".into())))];
    }
    let tests = [help::TESTS, options::TESTS, packages::TESTS, references::TESTS].concat();
    let named = |(name, test): Test| trial(name.trim_start_matches("sessions::").into(), test);
    let mut trials = Vec::from_iter(tests.into_iter().map(named));
    for page in Page::all() {
        trials.extend(unplayed::trials(&page));
        if page.blocks.iter().any(|block| block.is_played()) {
            trials
                .push(trial(format!("manual::played/{}", page.path), move || player::play(&page)));
        }
    }
    trials
}
