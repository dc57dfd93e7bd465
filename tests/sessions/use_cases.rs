//! `tests/use-cases.md` names only tests that exist.

use std::fs;

use crate::support::client::Client;
use crate::support::process::pattern;
use crate::support::settings::root;
use crate::support::trial::{Outcome, read_from_checkout};
use crate::{Session, named};

pub const SESSIONS: &[Session] = named![every_test_exists];

/// A link's text is the name of a function, or how the comment above a transcript begins.
fn every_test_exists(_: &Client) -> Outcome {
    let page = read_from_checkout("tests/use-cases.md")?;
    let link = pattern(r"\[([^]]+)\]\(([^)]+\.(?:rs|gdb))\)").unwrap();
    let rows: Vec<_> = page.lines().filter(|line| line.starts_with("| ")).collect();
    assert!(!rows.is_empty(), "the tables were not recognized");
    for row in rows.iter().filter(|row| !row.starts_with("| Situation")) {
        assert!(link.is_match(row), "this names no test: {row}");
        for (_, [name, file]) in link.captures_iter(row).map(|link| link.extract()) {
            let text = fs::read_to_string(root().join("tests").join(file)).unwrap_or_default();
            let mark = if file.ends_with(".rs") {
                format!("fn {}(", name.trim_matches('`'))
            } else {
                format!("# {name}")
            };
            assert!(text.contains(&mark), "{file} has no test `{name}`");
        }
    }
    Ok(())
}
