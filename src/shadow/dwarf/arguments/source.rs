//! Finds a kernel's body in its source file.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::macros::Macros;
use super::tokens::{Token, Tokens, closer, nesting};
use crate::isa::{FastMap, FastSet};

/// The most bytes of source that are read for one code object.
const MAX_BYTES: u64 = 32 << 20;
/// The macros of the headers here know no variable of the program's.
const SYSTEM: [&str; 3] = ["/usr/include", "/usr/lib", "/opt/rocm"];

/// The files that have been read.
#[derive(Default)]
pub struct Sources {
    with_kernels: FastMap<PathBuf, Option<Rc<Source>>>,
    /// The headers that have been read, of which only the directives are kept.
    headers: FastMap<PathBuf, Option<Rc<Tokens>>>,
    bytes: u64,
}

pub struct Source {
    code: Vec<Token>,
    /// The macros of the file, and of the headers that could be found.
    pub macros: Macros,
    /// The tokens of the parameters of each function that the file defines, by name. The DWARF
    /// lacks a function that has left no instruction.
    functions: FastMap<Rc<str>, Vec<Range<usize>>>,
}

impl Sources {
    /// `others` are the files of the same compilation. Headers are looked for beside them.
    pub fn get(&mut self, path: &Path, others: &[PathBuf]) -> Option<Rc<Source>> {
        if let Some(source) = self.with_kernels.get(path) {
            return source.clone();
        }
        let tokens = self.read(path, true);
        let source = tokens.map(|Tokens { code, .. }| Source {
            functions: functions(&code),
            macros: self.macros(path, others),
            code,
        });
        self.with_kernels.entry(path.into()).or_insert(source.map(Rc::new)).clone()
    }

    /// One of the program's own files, without its macros, if it has one of these texts.
    pub fn get_if_it_has(&mut self, path: &Path, texts: &[&str]) -> Option<Source> {
        let text = is_own(path).then(|| self.text(path))??;
        let code =
            texts.iter().any(|it| text.contains(it)).then(|| Tokens::new(&text, true).code)?;
        Some(Source { code, macros: Macros::default(), functions: FastMap::default() })
    }

    fn macros(&mut self, path: &Path, others: &[PathBuf]) -> Macros {
        let mut pending: Vec<_> = others.iter().filter(|it| is_own(it)).cloned().collect();
        let directories = pending.iter().filter_map(|file| file.parent());
        let mut directories: Vec<_> = directories.map(Path::to_owned).collect();
        directories.sort_unstable();
        directories.dedup();
        pending.push(path.into());
        let (mut macros, mut seen) = (Macros::default(), FastSet::default());
        while let Some(file) = pending.pop() {
            let file = file.canonicalize().ok().filter(|file| seen.insert(file.clone()));
            let Some((tokens, file)) = file.and_then(|it| Some((self.header(&it)?, it))) else {
                continue;
            };
            for directive in &tokens.directives {
                match &directive[..] {
                    [kind, rest @ ..] if kind.is("define") => macros.define(rest),
                    [kind, rest @ ..] if kind.is("include") => {
                        let name: String = rest.iter().map(|token| &*token.text).collect();
                        let name = name.trim_matches(['"', '<', '>']);
                        let places =
                            file.parent().into_iter().chain(directories.iter().map(|it| &**it));
                        pending
                            .extend(places.map(|place| place.join(name)).find(|it| it.is_file()));
                    }
                    _ => {}
                }
            }
        }
        macros
    }

    fn header(&mut self, path: &Path) -> Option<Rc<Tokens>> {
        if let Some(tokens) = self.headers.get(path) {
            return tokens.clone();
        }
        let tokens = self.read(path, false).map(Rc::new);
        self.headers.entry(path.into()).or_insert(tokens).clone()
    }

    fn read(&mut self, path: &Path, keeps_code: bool) -> Option<Tokens> {
        Some(Tokens::new(&self.text(path)?, keeps_code))
    }

    fn text(&mut self, path: &Path) -> Option<String> {
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        self.bytes = self.bytes.checked_add(size).filter(|total| *total <= MAX_BYTES)?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(size).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into())
    }
}

fn is_own(file: &Path) -> bool {
    file.to_str().is_some_and(|it| !SYSTEM.iter().any(|system| it.starts_with(system)))
}

impl Source {
    /// The tokens that are in no braces.
    pub fn outside_functions(&self) -> Vec<Token> {
        let mut depth = 0;
        let is_outside = |token: &&Token| {
            depth += isize::from(token.is("{")) - isize::from(token.is("}"));
            depth == 0
        };
        self.code.iter().filter(is_outside).cloned().collect()
    }

    /// The body, with its braces and without directives, of the function that is named on this line.
    pub fn body(&self, name: &str, line: u32) -> Option<Vec<Token>> {
        let rest = &self.code[self.code.partition_point(|token| token.line < line)..];
        let on_line = rest.iter().take_while(|token| token.line == line).enumerate();
        let mut named = on_line.filter(|(_, token)| token.is(name));
        let (Some((name, _)), None) = (named.next(), named.next()) else { return None };
        let open = name + 1;
        let is_list = rest.get(open)?.is("(") || rest[open].is("<");
        let open =
            open + rest[open..].iter().position(|token| token.is("(")).filter(|_| is_list)?;
        let rest = &rest[closer(rest, open)? + 1..];
        let rest = &rest[usize::from(rest.first()?.is("noexcept"))..];
        let end = closer(rest, 0).filter(|_| rest[0].is("{"))?;
        without_directives(&rest[..=end])
    }

    /// Whether the source defines functions of this name, and none can write to the argument in
    /// this position, or with `None` to any. `is_scalar` knows the names of types.
    pub fn only_reads(
        &self,
        function: &str,
        position: Option<usize>,
        is_scalar: impl Fn(&str) -> bool,
    ) -> bool {
        let is_input = |parameter: &[Token]| {
            let has = |text| parameter.iter().any(|token| token.is(text));
            let first = parameter.first().map_or("", |token| &token.text);
            ((is_scalar(first) || has("*")) && !has("&") && !has("&&"))
                || (first == "const" && !has("*"))
        };
        let only_reads = |list: &Range<usize>| {
            let list = &self.code[list.clone()];
            let mut parameters = list.split(|token| token.is(","));
            let is_countable = !list.iter().any(|token| ["<", "(", "..."].contains(&&*token.text));
            match position {
                _ if !is_countable => false,
                Some(position) => parameters.nth(position).is_none_or(is_input),
                None => parameters.all(is_input),
            }
        };
        self.functions.get(function).is_some_and(|overloads| overloads.iter().all(only_reads))
    }

    /// Whether a token starts at this place. The compiler may also point into an operator, as it
    /// does where `>>` closes two templates.
    pub fn has_token_at(&self, line: u32, column: u32) -> bool {
        let after = self.code.partition_point(|it| (it.line, it.column) <= (line, column));
        self.code[..after]
            .last()
            .is_some_and(|token| token.line == line && (token.column == column || token.is(">>")))
    }
}

fn functions(code: &[Token]) -> FastMap<Rc<str>, Vec<Range<usize>>> {
    let (mut functions, mut open) = (FastMap::<_, Vec<_>>::default(), Vec::new());
    for (index, token) in code.iter().enumerate() {
        if token.is("(") {
            open.push(index);
        } else if token.is(")")
            && let Some(start @ 1..) = open.pop()
            && open.is_empty()
            && code.get(index + 1).is_some_and(|next| next.is("{") || next.is("const"))
            && !["for", "if", "while"].contains(&&*code[start - 1].text)
        {
            functions.entry(code[start - 1].text.clone()).or_default().push(start + 1..index);
        }
    }
    functions
}

/// Keeps all arms of each `#if`. `None` if the arms are not whole statements, or if a file is
/// included.
fn without_directives(tokens: &[Token]) -> Option<Vec<Token>> {
    let (mut open, mut conditions, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for token in tokens {
        let is_sound = match token.text.strip_prefix('#') {
            None => {
                match nesting(token) {
                    1 => open.push(token),
                    -1 => _ = open.pop(),
                    _ => {}
                }
                kept.push(token.clone());
                true
            }
            Some("if" | "ifdef" | "ifndef") => {
                conditions.push(open.len());
                open.last()?.is("{")
            }
            Some("else" | "elif") => conditions.last() == Some(&open.len()),
            Some("endif") => conditions.pop() == Some(open.len()),
            Some(directive) => !directive.starts_with("include"),
        };
        if !is_sound {
            return None;
        }
    }
    conditions.is_empty().then_some(kept)
}
