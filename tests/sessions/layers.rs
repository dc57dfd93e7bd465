//! The source keeps to the layers of `docs/internals/architecture.md`, and each back end to its own folders.
//! Sibling modules form no cycle, and no type is spread over many files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::{Captures, Regex};

use crate::support::client::Client;
use crate::support::settings::root;
use crate::support::trial::{Outcome, Skip, read_from_checkout};
use crate::{Session, named};

pub const SESSIONS: &[Session] = named![
    paths_are_found_in_every_form,
    the_source_keeps_to_them,
    a_cycle_is_found_through_a_reexport,
    sibling_modules_form_no_cycle,
    methods_are_counted_by_type,
    no_type_is_spread_over_many_files
];

/// How many files may have inherent methods of one type.
const MAX_FILES_OF_A_TYPE: usize = 3;
/// The types that are tables of an API's calls, with one file for each part of the API.
const API_TABLES: [&str; 1] = ["gpu::sim::hip::Call"];

/// The modules that have a folder for each vendor, and the list of those.
const FAMILIES: [&str; 2] = ["gpu", "isa"];
/// The software GPU is no vendor's: `gpu` chooses it by name.
const SOFTWARE: &str = "sim";
/// The sources of the libraries that go into programs, which are crates of their own.
const EMBEDDED: [&str; 4] = ["standin", "shim/program", "freestanding.rs", "shim_entry.rs"];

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
        if EMBEDDED.iter().any(|name| path.ends_with(name)) {
            return Vec::new();
        } else if path.is_dir() {
            return modules(&path, &module);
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
    import: Regex,
    inherent_impl: Regex,
}

impl Reader {
    fn new() -> Self {
        Self {
            prose: pattern(r##"(?s-u)//[ -~\t]*|r#"(?u:.)*?"#|'\\?"'|"(?u:\\.|[^"\\])*""##),
            start: pattern(r"(?-u)\b(?:crate|super)::"),
            token: pattern(r"(?-u)\w+|::|[!-~]"),
            import: pattern(r"(?m-u)^(?:pub(?:\([a-z: ]+\))? )?use "),
            inherent_impl: pattern(
                r"(?m-u)^ *impl(?:<[ -z|-~]*?>)? ([\w:]+)(?:<[\w', ]*>)?\s*(?:\{|where)",
            ),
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

    /// The paths in the tree that `code` starts with, each with the name that `use` would give it.
    fn tree(&self, module: &[String], code: &str) -> Vec<(String, Item)> {
        let mut found: Vec<(String, Item)> = Vec::new();
        let (mut path, mut groups) = (module.to_vec(), Vec::new());
        let mut tokens = self.token.find_iter(code).map(|it| it.as_str()).peekable();
        while let Some(token) = tokens.next() {
            match token {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "{" => groups.push(path.clone()),
                "}" => drop(groups.pop()),
                "," => path.clone_from(groups.last().unwrap()),
                "as" => found.last_mut().unwrap().0 = tokens.next().unwrap().into(),
                "::" => continue,
                "self" => {}
                name => path.push(name.into()),
            }
            if !["{", "}", ",", "as"].contains(&token) && tokens.peek() != Some(&"::") {
                found.push((path.last().cloned().unwrap_or_default(), path.clone()));
            }
            if groups.is_empty() && !matches!(tokens.peek(), Some(&"::" | &"as")) {
                break;
            }
        }
        found
    }

    /// What a module's code names through `crate::` and `super::`.
    fn uses(&self, module: &[String], code: &str) -> Vec<Item> {
        let starts = self.start.find_iter(code).map(|it| it.start());
        let starts = starts.filter(|start| !code[..*start].ends_with("::"));
        starts.flat_map(|start| self.tree(module, &code[start..])).map(|(_, path)| path).collect()
    }

    /// The names that a module imports. One from another crate seems to be from a child module.
    fn imports(&self, module: &[String], code: &str) -> BTreeMap<String, Item> {
        self.import.find_iter(code).flat_map(|it| self.tree(module, &code[it.end()..])).collect()
    }
}

/// The modules of a crate, with their code and their imports.
struct Source {
    reader: Reader,
    code: BTreeMap<Item, String>,
    imports: BTreeMap<Item, BTreeMap<String, Item>>,
}

impl Source {
    fn new(modules: Vec<(Item, String)>) -> Self {
        let reader = Reader::new();
        let code: BTreeMap<_, _> =
            modules.into_iter().map(|(it, text)| (it, reader.code(&text))).collect();
        let imports =
            code.iter().map(|(it, code)| (it.clone(), reader.imports(it, code))).collect();
        Self { reader, code, imports }
    }

    /// A made-up crate, from the paths of its modules and their texts.
    fn of_texts(texts: &[(&str, &str)]) -> Self {
        let path = |name: &str| name.split("::").map(String::from).collect();
        Self::new(texts.iter().map(|(name, text)| (path(name), text.to_string())).collect())
    }

    /// The module that defines what a path names, through any imports, and the rest of the path.
    fn resolve(&self, path: &[String]) -> (Item, Item) {
        let length = (1..=path.len()).take_while(|n| self.code.contains_key(&path[..*n])).count();
        let (module, rest) = path.split_at(length);
        let import = rest.first().and_then(|name| self.imports.get(module)?.get(name));
        match import {
            Some(import) if !import.starts_with(&path[..=length]) => {
                self.resolve(&[import, &rest[1..]].concat())
            }
            _ => (module.to_vec(), rest.to_vec()),
        }
    }

    /// For each module whose children form a cycle, the uses that are part of one. A module uses
    /// all that its descendants do.
    fn cycles(&self) -> BTreeMap<String, Vec<String>> {
        let mut edges = BTreeSet::new();
        for (user, code) in &self.code {
            for path in self.reader.uses(user, code) {
                let (used, _) = self.resolve(&path);
                if let Some(fork) = user.iter().zip(&used).position(|(one, other)| one != other) {
                    edges.insert((user[..=fork].to_vec(), used[..=fork].to_vec()));
                }
            }
        }
        let leads_to = |start: &Item, end: &Item| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
            while let Some(module) = next.pop() {
                if seen.insert(module) {
                    next.extend(edges.iter().filter(|(from, _)| from == module).map(|(_, to)| to));
                }
            }
            seen.contains(end)
        };
        let mut cycles = BTreeMap::<_, Vec<_>>::new();
        for (user, used) in edges.iter().filter(|(user, used)| leads_to(used, user)) {
            let last = user.len() - 1;
            let edge = format!("{} uses {}", user[last], used[last]);
            cycles.entry(user[..last].join("::")).or_default().push(edge);
        }
        cycles
    }

    /// For each type, the modules that have inherent methods of it.
    fn homes_of_types(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut homes = BTreeMap::<_, BTreeSet<_>>::new();
        for (module, code) in &self.code {
            for found in self.reader.inherent_impl.captures_iter(code) {
                let (_, path) = self.reader.tree(module, &found[1]).remove(0);
                let (home, name) = self.resolve(&path);
                homes
                    .entry([home, name].concat().join("::"))
                    .or_default()
                    .insert(module.join("::"));
            }
        }
        homes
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

fn a_cycle_is_found_through_a_reexport(_: &Client) -> Outcome {
    let source = Source::of_texts(&[
        ("top", "pub use one::{Thing as Other};\nuse std::fmt;\npub struct Own;"),
        ("top::one", "use super::{Own, two::{self, inner}};"),
        ("top::two", ""),
        ("top::two::inner", "fn f() { crate::top::Other::new() }"),
        ("top::three", "use super::{Other, Own, two};"),
    ]);
    let expected = ["one uses two", "two uses one"].map(String::from).to_vec();
    assert_eq!(source.cycles(), [("top".to_owned(), expected)].into());
    Ok(())
}

fn sibling_modules_form_no_cycle(_: &Client) -> Outcome {
    read_from_checkout("src/lib.rs")?;
    let cycles = Source::new(modules(&root().join("src"), &[])).cycles();
    assert!(cycles.is_empty(), "{cycles:#?}");
    Ok(())
}

fn methods_are_counted_by_type(_: &Client) -> Outcome {
    let source = Source::of_texts(&[
        ("top", "use one::Thing;\nimpl Drop for Thing {}"),
        ("top::one", "impl<'a, T: Into<u8>> Thing<'a, T> {}\nimpl Thing<'_, u8> {}"),
        ("top::two", "use super::Thing;\nimpl Thing {}"),
        ("top::three", "impl super::one::Thing {}\nimpl Thing {}\nimpl<T> From<T> for Thing {}"),
    ]);
    let counts = source.homes_of_types().into_iter().map(|(name, homes)| (name, homes.len()));
    assert_eq!(
        Vec::from_iter(counts),
        [("top::one::Thing".into(), 3), ("top::three::Thing".into(), 1)]
    );
    Ok(())
}

fn no_type_is_spread_over_many_files(_: &Client) -> Outcome {
    read_from_checkout("src/lib.rs")?;
    let mut types = Source::new(modules(&root().join("src"), &[])).homes_of_types();
    types.retain(|name, homes| homes.len() > MAX_FILES_OF_A_TYPE && !API_TABLES.contains(&&**name));
    assert!(types.is_empty(), "{types:#?}");
    Ok(())
}
