//! The source keeps to the layers of `docs/internals/architecture.md`, and each back end to its own folders.

use std::fs;
use std::path::Path;

use regex::{Captures, Regex};

use crate::support::client::Client;
use crate::support::settings::root;
use crate::support::trial::{Outcome, Skip, read_from_checkout};
use crate::{Session, named};

pub const SESSIONS: &[Session] = named![paths_are_found_in_every_form, the_source_keeps_to_them];

/// The modules that have a folder for each vendor, and the list of those.
const FAMILIES: [&str; 2] = ["gpu", "isa"];
/// The software GPU is no vendor's: `gpu` chooses it by name.
const SOFTWARE: &str = "sim";
/// It is a crate of its own.
const STAND_IN: &str = "standin";

/// A path from the crate's root.
type Item = Vec<String>;

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

fn entries(directory: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

/// Each module under a directory, with its text up to its tests.
fn modules(directory: &Path, parent: &[String]) -> Vec<(Item, String)> {
    let module = |path: std::path::PathBuf| {
        let mut module = parent.to_vec();
        module.extend(Some(stem(&path)).filter(|name| !["mod", "lib", "main"].contains(&&**name)));
        if path.is_dir() {
            return if path.ends_with(STAND_IN) { Vec::new() } else { modules(&path, &module) };
        } else if path.extension().is_none_or(|extension| extension != "rs") {
            return Vec::new();
        }
        let text = fs::read_to_string(&path).unwrap();
        vec![(module, text.split("\n#[cfg(test)]\nmod tests").next().unwrap().into())]
    };
    entries(directory).flat_map(module).collect()
}

struct Reader {
    prose: Regex,
    start: Regex,
    token: Regex,
}

impl Reader {
    fn new() -> Self {
        Self {
            prose: pattern(r##"(?s-u)//[ -~\t]*|r#"(?u:.)*?"#|'\\?"'|"(?u:\\.|[^"\\])*""##),
            start: pattern(r"(?-u)\b(?:crate|super)::"),
            token: pattern(r"(?-u)\w+|::|[!-~]"),
        }
    }

    /// Without comments, and without strings of several words.
    fn code(&self, text: &str) -> String {
        let keep = |found: &Captures| {
            let is_word = found[0].starts_with('"') && !found[0].contains(' ');
            if is_word { found[0].to_owned() } else { String::new() }
        };
        self.prose.replace_all(text, keep).into()
    }

    /// What a module's code names through `crate::` and `super::`.
    fn uses(&self, module: &[String], code: &str) -> Vec<Item> {
        let mut found = Vec::new();
        let starts = self.start.find_iter(code).map(|it| it.start());
        for start in starts.filter(|start| !code[..*start].ends_with("::")) {
            let (mut path, mut groups) = (module.to_vec(), Vec::new());
            let mut tokens = self.token.find_iter(&code[start..]).map(|it| it.as_str()).peekable();
            while let Some(token) = tokens.next() {
                match token {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "{" => groups.push(path.clone()),
                    "}" => drop(groups.pop()),
                    "," => path.clone_from(groups.last().unwrap()),
                    "as" => drop(tokens.next()),
                    "::" => continue,
                    name => path.push(name.into()),
                }
                if !["{", "}", ",", "as"].contains(&token) && tokens.peek() != Some(&"::") {
                    found.push(path.clone());
                }
                if groups.is_empty() && tokens.peek() != Some(&"::") {
                    break;
                }
            }
        }
        found
    }
}

fn paths_are_found_in_every_form(_: &Client) -> Outcome {
    let (reader, module) = (Reader::new(), ["gpu", "one", "file"].map(String::from));
    let code = reader.code(
        "use crate::{cli, job::{a as b, c,}}; // crate::rsp\n\
         f('\"', super::super::two::G, \"not crate::host\");",
    );
    let found = reader.uses(&module, &code).into_iter().map(|path| path.join("::"));
    assert_eq!(Vec::from_iter(found), ["cli", "job::a", "job::c", "gpu::two::G"]);
    Ok(())
}

/// From the top down. Since each may use only later ones, there can be no cycle.
fn layers() -> Result<Vec<String>, Skip> {
    let text = read_from_checkout("docs/internals/architecture.md")?;
    let rows = text.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2);
    let cells = rows.map_while(|row| row.strip_prefix('|')?.split('|').next());
    Ok(cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(Into::into).collect())
}

/// The folders of `src/gpu` but the shared `driver`, and those of `src/isa` that have a description.
fn back_ends() -> Vec<Item> {
    let folders = |family: &'static str| {
        let folders = entries(&root().join("src").join(family)).filter(|path| path.is_dir());
        folders.map(move |path| vec![family.to_owned(), stem(&path)])
    };
    let is_described = |it: &Item| root().join(format!("xml-targets/gpu/{}.xml", it[1])).exists();
    let is_back_end = |it: &Item| it[1] != "driver";
    folders("gpu").filter(is_back_end).chain(folders("isa").filter(is_described)).collect()
}

fn the_source_keeps_to_them(_: &Client) -> Outcome {
    let (reader, layers, back_ends) = (Reader::new(), layers()?, back_ends());
    let depth = |path: &Item| {
        let depth = layers.iter().position(|layer| *layer == path[0]);
        depth.unwrap_or_else(|| {
            panic!("docs/internals/architecture.md lacks the module {}", path[0])
        })
    };
    let back_end = |path: &Item| back_ends.iter().find(|folder| path.starts_with(folder));
    let vendors = back_ends.iter().map(|folder| &*folder[1]).filter(|name| *name != SOFTWARE);
    let vendors = Vec::from_iter(vendors).join("|");
    let vendor = pattern(&format!(r"(?-u)(?:\b|_)(?i:{vendors})(?:\b|[_A-Z])"));
    let software = pattern(&format!(r"(?-u)\b(?i:{SOFTWARE})\b"));

    let mut faults = Vec::new();
    for (module, text) in modules(&root().join("src"), &[]).iter().filter(|it| !it.0.is_empty()) {
        let (name, code, home) = (module.join("::"), reader.code(text), back_end(module));
        for used in reader.uses(module, &code) {
            let is_sibling = home.zip(back_end(&used)).is_some_and(|(a, b)| a != b && a[0] == b[0]);
            if is_sibling || depth(&used) < depth(module) {
                faults.push(format!("{name} uses {}", used.join("::")));
            }
        }
        let may_name_vendors = home.is_some() || FAMILIES.contains(&&*name);
        let named = [(&vendor, may_name_vendors), (&software, module[0] == "gpu")];
        let named = named.iter().filter(|(_, may)| !may).filter_map(|(it, _)| it.find(&code));
        faults.extend(named.map(|found| format!("{name} names {}", found.as_str())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
    Ok(())
}
