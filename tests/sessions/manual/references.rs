//! What the pages point at must be there: pages, headings, files, options and messages.

use std::fs;
use std::path::{Path, PathBuf};

use super::Test;
use super::markdown::Page;
use super::player::{resembling, steps};
use super::unplayed::unknown_options;
use crate::named;
use crate::support::process::pattern;
use crate::support::settings::root;
use crate::support::trial::Outcome;

pub const TESTS: &[Test] = named![
    links_lead_somewhere,
    the_readme_lists_every_page,
    named_files_exist,
    named_modules_exist,
    named_options_exist,
    quoted_messages_are_in_the_source,
    the_picture_shows_the_readmes_session,
];

const LINK: &str = r"\]\(([^):]+)\)";

fn on_every_page(faults: impl Fn(&Page) -> Vec<String>) -> Outcome {
    on_pages(&Page::all(), faults)
}

fn on_pages(pages: &[Page], faults: impl Fn(&Page) -> Vec<String>) -> Outcome {
    let place =
        |page: &Page| Vec::from_iter(faults(page).iter().map(|it| format!("{}: {it}", page.path)));
    let all = Vec::from_iter(pages.iter().flat_map(place));
    assert!(all.is_empty(), "not found:\n{}", all.join("\n"));
    Ok(())
}

fn links_lead_somewhere() -> Outcome {
    let mut pages = Page::all();
    pages.extend(["CHANGELOG.md", "tests/use-cases.md"].map(Page::read));
    on_pages(&pages, |page| {
        let is_broken = |link: &String| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let here = Path::new(&page.path);
            let target = if file.is_empty() { here.into() } else { here.with_file_name(file) };
            let has_anchor =
                || Page::read(target.to_str().unwrap()).anchors().contains(&anchor.into());
            !(root().join(&target).exists() && (anchor.is_empty() || has_anchor()))
        };
        page.find(LINK).into_iter().filter(is_broken).collect()
    })
}

fn the_readme_lists_every_page() -> Outcome {
    let links = Page::read("README.md").find(LINK);
    on_every_page(|page| match page.path == "README.md" || links.contains(&page.path) {
        true => vec![],
        false => vec!["its row in the README's table".into()],
    })
}

fn named_files_exist() -> Outcome {
    let path = pattern(r"(?:^|[ `])((?:scripts|src|tests|examples|docs)/[\w./-]*\w)").unwrap();
    on_every_page(|page| {
        let blocks = page.blocks.iter().map(|block| block.lines.join("\n"));
        let text = Vec::from_iter(blocks.chain([page.prose.clone()])).join("\n");
        let named = path.captures_iter(&text).map(|found| found[1].to_owned());
        // A word in capitals stands for any name.
        let is_pattern = |name: &str| name.contains(|c: char| c.is_ascii_uppercase());
        named.filter(|it| !is_pattern(it) && !root().join(it).exists()).collect()
    })
}

/// A page may name a Rust file by the end of its path, as in `agent/references.rs`.
fn named_modules_exist() -> Outcome {
    let files = ["src", "tests"].map(|directory| files_under(&root().join(directory))).concat();
    on_every_page(|page| {
        let mut names = page.find(r"`([\w/]+\.rs)`");
        names.retain(|name| !files.iter().any(|file| file.ends_with(name)));
        names
    })
}

fn named_options_exist() -> Outcome {
    on_every_page(|page| {
        let lines = page.blocks.iter().flat_map(|block| block.lines.clone());
        let synopses = lines.filter(|line| line.starts_with("wavestub ") && line.contains(" ["));
        let fragments = page.find("`(wavestub [^`]*)`").into_iter().chain(synopses);
        fragments.flat_map(|fragment| unknown_options(&fragment)).collect()
    })
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

/// A message is a quotation of one line, with `…` for what varies.
fn quoted_messages_are_in_the_source() -> Outcome {
    let files = files_under(&root().join("src"));
    let source = String::from_iter(files.iter().filter_map(|file| fs::read_to_string(file).ok()));
    let source = pattern(r"\\\n *").unwrap().replace_all(&source, "").replace("\\\"", "\"");
    let messages = Page::read("docs/troubleshooting.md").find("^> (.*)");
    assert!(messages.len() > 20, "the quotations were not recognized");
    let parts = messages.iter().flat_map(|message| message.split('…').map(str::trim));
    let absent = Vec::from_iter(parts.filter(|part| !source.contains(part)));
    assert!(absent.is_empty(), "docs/troubleshooting.md quotes what is not in src: {absent:#?}");
    Ok(())
}

fn the_picture_shows_the_readmes_session() -> Outcome {
    let picture = fs::read_to_string(root().join("docs/session.svg")).unwrap();
    let text = pattern("<[^>]*>").unwrap().replace_all(&picture, "");
    let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let readme = Page::read("README.md");
    let session = readme.blocks.iter().find(|block| block.language == "console").unwrap();
    let typed = steps(session).into_iter().skip_while(|step| !step.command.starts_with("wavestub"));
    for step in typed.filter(|step| step.command != "quit") {
        let expected = pattern(&resembling(&format!("{}\n{}", step.command, step.shown))).unwrap();
        assert!(
            expected.is_match(&text),
            "`{}` differs; run scripts/package/session-picture",
            step.command
        );
    }
    Ok(())
}
