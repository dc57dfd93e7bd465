//! Expands macros, so that what they do to a variable can be seen.
//!
//! Conditions are not evaluated: a macro with several definitions becomes all of them in a row.

use std::rc::Rc;

use super::tokens::{Token, closer, nesting};
use crate::isa::FastMap;

/// A function that grows by more tokens than this is given up.
const MAX_GROWTH: usize = 200_000;
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Macros(FastMap<Rc<str>, Vec<Definition>>);

struct Definition {
    /// The macro's parameters, if it is used like a function. Any `...` is `__VA_ARGS__` here.
    parameters: Option<Vec<Rc<str>>>,
    replacement: Vec<Token>,
}

impl Macros {
    /// Takes the tokens after `#define`.
    pub fn define(&mut self, directive: &[Token]) {
        let [name, rest @ ..] = directive else { return };
        let is_call = |open: &Token| {
            open.is("(") && open.column as usize == name.column as usize + name.text.len()
        };
        let end = rest.first().filter(|open| is_call(open)).and_then(|_| closer(rest, 0));
        let parameter = |tokens: &[Token]| {
            let first = tokens.first()?;
            Some(if first.is("...") { "__VA_ARGS__".into() } else { first.text.clone() })
        };
        let list = end.map(|end| rest[1..end].split(|token| token.is(",")));
        self.0.entry(name.text.clone()).or_default().push(Definition {
            parameters: list.map(|list| list.filter_map(parameter).collect()),
            replacement: rest[end.map_or(0, |end| end + 1)..].to_vec(),
        });
    }

    /// What a macro becomes has the line of its name. The names in `kept` are not macros here.
    pub fn expand(&self, tokens: &[Token], kept: &[&str]) -> Option<Vec<Token>> {
        let mut expansion = Expansion { macros: self, kept, room: MAX_GROWTH, active: Vec::new() };
        expansion.expand(tokens)
    }
}

struct Expansion<'m> {
    macros: &'m Macros,
    kept: &'m [&'m str],
    room: usize,
    /// The macros that are being expanded; `None` stands for an argument.
    active: Vec<Option<Rc<str>>>,
}

impl Expansion<'_> {
    fn expand(&mut self, mut tokens: &[Token]) -> Option<Vec<Token>> {
        let mut expanded = Vec::with_capacity(tokens.len());
        while let [name, rest @ ..] = tokens {
            tokens = rest;
            let is_free = || {
                !self.kept.contains(&&*name.text) && !self.active.contains(&Some(name.text.clone()))
            };
            let definitions = self.macros.0.get(&name.text).filter(|_| is_free());
            let definitions = definitions.map_or(&[][..], Vec::as_slice);
            let is_call = definitions.iter().any(|definition| definition.parameters.is_some());
            if definitions.is_empty() || (is_call && !rest.first().is_some_and(|it| it.is("("))) {
                expanded.push(name.clone());
                continue;
            }
            let mut arguments = &rest[..0];
            if is_call {
                (arguments, tokens) = rest.split_at(closer(rest, 0)? + 1);
            }
            for definition in definitions {
                let replaced = self.substitute(definition, arguments)?;
                self.room = self.room.checked_sub(replaced.len() + 1)?;
                let replaced = self.within(Some(name.text.clone()), &replaced)?;
                expanded.extend(replaced.into_iter().map(|it| Token { line: name.line, ..it }));
            }
        }
        Some(expanded)
    }

    fn within(&mut self, name: Option<Rc<str>>, tokens: &[Token]) -> Option<Vec<Token>> {
        self.active.push(name);
        let expanded = if self.active.len() < MAX_DEPTH { self.expand(tokens) } else { None };
        self.active.pop();
        expanded
    }

    /// Expands one use of a macro. `arguments` has its parentheses, unless it is empty.
    fn substitute(&mut self, definition: &Definition, arguments: &[Token]) -> Option<Vec<Token>> {
        let (Some(parameters), [_, inside @ .., _]) = (&definition.parameters, arguments) else {
            return Some([&definition.replacement, arguments].concat());
        };
        let mut depth = 0;
        let separates = |token: &Token| {
            depth += nesting(token);
            depth == 0 && token.is(",")
        };
        let arguments: Vec<_> = inside.splitn(parameters.len(), separates).collect();
        let (mut replaced, mut is_pasting) = (Vec::<Token>::new(), false);
        for token in &definition.replacement {
            if token.is("##") {
                is_pasting = true;
                continue;
            }
            let mut added = match parameters.iter().position(|name| *name == token.text) {
                Some(index) => self.within(None, arguments.get(index).copied().unwrap_or(&[]))?,
                None => vec![token.clone()],
            };
            self.room = self.room.checked_sub(added.len())?;
            if std::mem::take(&mut is_pasting)
                && let Some(first) = added.first_mut()
                && let Some(last) = replaced.pop_if(|last| !last.is(","))
            {
                self.room = self.room.checked_sub(last.text.len() + first.text.len())?;
                first.text = format!("{}{}", last.text, first.text).into();
            }
            replaced.extend(added);
        }
        Some(replaced)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tokens::Tokens;
    use super::*;

    fn expand(source: &str) -> Option<String> {
        let (tokens, mut macros) = (Tokens::new(source, true), Macros::default());
        for directive in &tokens.directives {
            macros.define(&directive[1..]);
        }
        let expanded = macros.expand(&tokens.code[tokens.directives.len()..], &[])?;
        Some(expanded.iter().map(|token| &*token.text).collect())
    }

    #[test]
    fn arguments_are_substituted_and_pasted() {
        let definitions = "#define A(x, ...) x##1 += B(__VA_ARGS__)\n#define B (B)\n";
        assert_eq!(expand(&format!("{definitions}A(n, f(1, 2), 3)")).unwrap(), "n1+=(B)(f(1,2),3)");
    }

    #[test]
    fn a_macro_that_explodes_is_given_up() {
        let calls = format!("{}1{}", "A(".repeat(40), ")".repeat(40));
        assert_eq!(expand(&format!("#define A(x) x x x\n{calls}")), None);
    }
}
