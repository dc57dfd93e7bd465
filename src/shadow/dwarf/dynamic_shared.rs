//! Gives `extern __shared__` arrays their names, and as many elements as their launch has room for.
//!
//! nvcc describes one as empty. clang says nothing at all, so its declaration is read in the source.

use std::collections::BTreeMap;

use super::arguments::{Source, Sources, Token, bare, closer, source_files};
use super::draft::{Draft, Id, Value};
use super::input::{Input, Key};
use super::inventory::{Inventory, ScopeKind};
use super::revisions::{Plan, named, reference};
use super::shared::{DYNAMIC_SLOT, END_SLOT, slot_location};
use super::survey::Survey;
use super::types::{self, Types};
use crate::isa::FastMap;
use crate::shadow::bytecode::Expression;

const KEYWORD: &str = "__shared__";
/// Takes a type and a name.
const MACRO: &str = "HIP_DYNAMIC_SHARED";
/// The words of a declaration that say nothing of the elements, and those that take an argument.
const QUALIFIERS: [&str; 8] =
    ["extern", KEYWORD, "__device__", "volatile", "const", "struct", "class", "typename"];
const ATTRIBUTES: [&str; 3] = ["__align__", "alignas", "__attribute__"];

pub fn plan(plan: &mut Plan<'_, '_>, survey: &Survey<'_>, inventory: &Inventory, stamp: u32) {
    let mut planner = Planner { types: Types::new(plan.input), plan, inventory, stamp };
    for unplaced in survey.unplaced.iter().filter(|it| it.offset.is_some()) {
        _ = planner.resize(unplaced.key);
    }
    let input = planner.plan.input;
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for &function in survey.copies.keys().filter(|it| !survey.units[it.unit].is_lowered) {
        let file = input.number(function, gimli::DW_AT_decl_file);
        by_file.entry((function.unit, file)).or_default().push(function);
    }
    let (mut sources, mut paths) = (Sources::default(), FastMap::default());
    for ((unit, file), mut functions) in by_file {
        let paths = paths.entry(unit).or_insert_with(|| source_files(input, unit));
        let path = file.and_then(|file| paths.get(file as usize));
        let Some(source) = path.and_then(|path| sources.get_if_it_has(path, &[KEYWORD, MACRO]))
        else {
            continue;
        };
        functions.sort_unstable();
        functions.into_iter().for_each(|function| _ = planner.declare_in(function, &source));
        for declaration in declarations(&source.outside_functions()) {
            if let Some(variable) = planner.variable(&declaration, unit, None) {
                planner.plan.add(unit, variable, Vec::new());
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Declaration {
    name: String,
    /// The words of the elements' type.
    element: Vec<String>,
}

/// The arrays that some code declares. Two that have one name are left out, unless they agree.
fn declarations(code: &[Token]) -> Vec<Declaration> {
    let statements = code.split(|it| it.text.starts_with([';', '{', '}', '#']));
    let mut all = Vec::from_iter(statements.filter_map(declaration));
    all.dedup();
    let is_alone = |name: &str| all.iter().filter(|other| other.name == name).count() == 1;
    let mut are_alone = Vec::from_iter(all.iter().map(|it| is_alone(&it.name))).into_iter();
    all.retain(|_| are_alone.next() == Some(true));
    all
}

fn declaration(statement: &[Token]) -> Option<Declaration> {
    let has = |word| statement.iter().any(|token| token.is(word));
    let mut rest = match statement {
        [first, _, ..] if first.is(MACRO) => &statement[2..closer(statement, 1)?],
        [rest @ .., open, close]
            if open.is("[") && close.is("]") && has("extern") && has(KEYWORD) =>
        {
            rest
        }
        _ => return None,
    };
    let mut words = Vec::new();
    while let Some(first) = rest.first() {
        let is_attribute = ATTRIBUTES.contains(&&*first.text);
        rest = &rest[if is_attribute { closer(rest, 1)? + 1 } else { 1 }..];
        if !is_attribute && !QUALIFIERS.contains(&&*first.text) && !first.is(",") {
            words.push(first.text.to_string());
        }
    }
    Some(Declaration { name: words.pop()?, element: words })
}

/// The encoding and the size of a type that the language or `stdint.h` has.
fn number_type(words: &[String]) -> Option<(gimli::DwAte, u8)> {
    let has = |word: &str| words.iter().any(|other| other == word);
    let integer = |size, is_unsigned| {
        Some((if is_unsigned { gimli::DW_ATE_unsigned } else { gimli::DW_ATE_signed }, size))
    };
    let is_keyword =
        |word: &String| ["signed", "unsigned", "short", "int", "long"].contains(&&**word);
    match words.last()?.as_str() {
        "float" => Some((gimli::DW_ATE_float, 4)),
        "double" => Some((gimli::DW_ATE_float, 8)),
        "bool" => Some((gimli::DW_ATE_boolean, 1)),
        "char" if has("unsigned") => Some((gimli::DW_ATE_unsigned_char, 1)),
        "char" => Some((gimli::DW_ATE_signed_char, 1)),
        _ if words.iter().all(is_keyword) => {
            integer(if has("short") { 2 } else { 4 << u8::from(has("long")) }, has("unsigned"))
        }
        last => {
            let bits: u8 = last
                .trim_start_matches('u')
                .strip_prefix("int")?
                .strip_suffix("_t")?
                .parse()
                .ok()?;
            integer(bits / 8, last.starts_with('u'))
        }
    }
}

struct Planner<'r, 'p, 'a> {
    plan: &'r mut Plan<'p, 'a>,
    inventory: &'r Inventory,
    types: Types<'p, 'a>,
    stamp: u32,
}

impl Planner<'_, '_, '_> {
    /// Gives a shared variable its length, if it is an array that has none.
    fn resize(&mut self, variable: Key) -> Option<()> {
        let input = self.plan.input;
        let (array, entry) = types::underlying(input, input.type_of(variable)?)?;
        let is_empty = entry.tag() == gimli::DW_TAG_array_type
            && input.children(array).count() == 1
            && types::element_count(input, array).is_none_or(|count| count == 0);
        let element = self.element(variable.unit, input.type_of(array).filter(|_| is_empty)?)?;
        let resized = self.array(variable.unit, element)?;
        self.plan.amend(
            variable,
            gimli::DW_TAG_variable,
            [(gimli::DW_AT_type, Value::Near(resized))],
        );
        Some(())
    }

    fn declare_in(&mut self, function: Key, source: &Source) -> Option<()> {
        let input = self.plan.input;
        let line = input.number(function, gimli::DW_AT_decl_line)?.try_into().ok()?;
        let body = source.body(bare(input.text(function, gimli::DW_AT_name)?), line)?;
        for declaration in declarations(&body) {
            if child(input, function, &declaration.name).is_none()
                && let Some(variable) = self.variable(&declaration, function.unit, Some(function))
            {
                self.plan.add_member(function, variable, Vec::new());
            }
        }
        Some(())
    }

    fn variable(
        &mut self,
        declaration: &Declaration,
        unit: usize,
        function: Option<Key>,
    ) -> Option<Draft> {
        let element = match number_type(&declaration.element) {
            Some((encoding, size)) => {
                let number = Draft::base_type(
                    &declaration.element.join(" ").replace(" :: ", "::"),
                    encoding,
                    size,
                );
                (Value::Near(self.plan.add(unit, number, Vec::new())), size.into())
            }
            None => self.element(unit, self.named_type(&declaration.element, unit, function)?)?,
        };
        let attributes = [
            named(&declaration.name),
            (gimli::DW_AT_type, Value::Near(self.array(unit, element)?)),
            (gimli::DW_AT_location, Value::Expression(self.address(&[DYNAMIC_SLOT]))),
        ];
        Some(Draft::new(gimli::DW_TAG_variable, attributes))
    }

    /// A parameter of the function's template, or the one type of this name in a unit.
    fn named_type(&self, words: &[String], unit: usize, function: Option<Key>) -> Option<Key> {
        let (input, (name, scopes)) = (self.plan.input, words.split_last()?);
        if let Some(parameter) =
            function.and_then(|it| child(input, it, name)).filter(|_| scopes.is_empty())
        {
            return input.type_of(parameter);
        }
        let classes = self.inventory.classes().filter(|it| it.kind == ScopeKind::Definition);
        let all = self.inventory.typedefs.iter().copied().chain(classes.map(|it| it.key));
        let is_it =
            |key: &Key| key.unit == unit && input.text(*key, gimli::DW_AT_name) == Some(name);
        let mut found = all.filter(is_it);
        let first = found.next()?;
        found.all(|other| input.unqualified(other) == input.unqualified(first)).then_some(first)
    }

    /// A reference to a type from a unit, and the type's size.
    fn element(&mut self, unit: usize, key: Key) -> Option<(Value<'static>, u64)> {
        Some((reference(unit, self.plan.place(key)?), self.types.layout(key)?.size))
    }

    fn array(&mut self, unit: usize, (element, size): (Value<'_>, u64)) -> Option<Id> {
        let mut count = self.address(&[END_SLOT, DYNAMIC_SLOT]);
        count.op(gimli::DW_OP_minus);
        count.constant(Some(size).filter(|size| *size > 0)?);
        count.op(gimli::DW_OP_div);
        let range = Draft::new(
            gimli::DW_TAG_subrange_type,
            [(gimli::DW_AT_count, Value::Expression(count))],
        );
        Some(self.plan.add(
            unit,
            Draft::new(gimli::DW_TAG_array_type, [(gimli::DW_AT_type, element)]),
            vec![range],
        ))
    }

    /// Pushes the addresses that these slots hold.
    fn address(&self, slots: &[usize]) -> Expression {
        let mut expression = Expression::default();
        for slot in slots {
            expression.0.extend(slot_location(self.stamp, *slot).0);
            expression.op(gimli::DW_OP_deref);
        }
        expression
    }
}

fn child(input: &Input<'_>, parent: Key, name: &str) -> Option<Key> {
    input.children(parent).find(|child| input.text(*child, gimli::DW_AT_name) == Some(name))
}

#[cfg(test)]
mod tests {
    use super::super::arguments::Tokens;
    use super::*;

    #[test]
    fn declarations_are_found_in_each_spelling() {
        let code = "{ extern __shared__ float a[]; __shared__ int fixed[4]; extern int other[];
            __shared__ extern volatile __align__(sizeof(T)) unsigned char b[];
            HIP_DYNAMIC_SHARED(ns::Cell, c)
            ; if (x) { extern __shared__ int twice[]; } else { extern __shared__ T twice[]; } }";
        let found = declarations(&Tokens::new(code, true).code);
        let found =
            Vec::from_iter(found.iter().map(|it| format!("{} {}", it.element.join(" "), it.name)));
        assert_eq!(found, ["float a", "unsigned char b", "ns :: Cell c"]);
    }
}
