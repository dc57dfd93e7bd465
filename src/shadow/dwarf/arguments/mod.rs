//! Finds an optimized kernel's arguments in the launch's argument block, for as long as the kernel
//! cannot have changed them.
//!
//! Only the source tells how long that is: `p += i; *p = 0` and `p[i] = 0` give the same code and
//! the same DWARF. Without the source, an argument that is not `const` is known only at the start.

mod declarations;
mod macros;
mod rows;
mod source;
mod tokens;
mod uses;

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use super::input::{Input, Key};
use super::tables::Tables;
use crate::isa::expression::Op;
use crate::isa::{Space, memory};
pub use declarations::bare;
use declarations::{Declarations, Type, children, descend, number};
pub use rows::source_files;
use rows::{Row, Rows};
pub use source::{Source, Sources};
#[cfg(test)]
pub use tokens::Tokens;
pub use tokens::{Token, closer};
use uses::Body;

/// An argument as it was launched.
#[derive(Clone)]
pub struct Launched {
    /// The argument's place in the argument block.
    bytes: Range<u64>,
    /// The start of the kernel's code, in which it still has that value.
    pub code: Range<u64>,
}

impl Launched {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The argument's location, which is read-only since a write would miss the registers and reach
    /// other waves.
    pub fn location(&self) -> Vec<Op> {
        vec![Op::Constant(memory::READ_ONLY + self.bytes.start), Op::InSpace(Space::Constant)]
    }
}

pub struct Arguments<'i, 'a> {
    input: &'i Input<'a>,
    sources: Sources,
    /// The last unit that was asked about.
    unit: Option<Unit<'i, 'a>>,
    /// The arguments of the last kernel, in order.
    launched: Vec<(Key, Launched)>,
}

struct Unit<'i, 'a> {
    index: usize,
    rows: Rows,
    declarations: Declarations<'i, 'a>,
}

impl<'i, 'a> Arguments<'i, 'a> {
    pub fn new(input: &'i Input<'a>) -> Self {
        Self { input, sources: Sources::default(), unit: None, launched: Vec::new() }
    }

    /// Notes the arguments of a function that has this code, if it is a kernel.
    pub fn enter(&mut self, function: Key, code: &Range<u64>, tables: &Tables) {
        let (input, index) = (self.input, function.unit);
        let places = input.code.arguments(code.start);
        if places.is_empty() {
            return;
        }
        let has = |key, name| input.attribute(key, name).is_some();
        let is_optimized = [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites]
            .into_iter()
            .any(|name| has(function, name));
        let mut parameters = children(input, function);
        parameters.retain(|(_, tag)| *tag == gimli::DW_TAG_formal_parameter);
        let is_lacking = |key| {
            (is_optimized || !has(key, gimli::DW_AT_location))
                && !has(key, gimli::DW_AT_const_value)
        };
        if parameters.len() != places.len() || !parameters.iter().any(|(key, _)| is_lacking(*key)) {
            return;
        }
        self.unit.take_if(|unit| unit.index != index);
        let unit = self.unit.get_or_insert_with(|| Unit {
            index,
            rows: Rows::new(input, index),
            declarations: Declarations::new(input, index),
        });
        let names = parameters.iter().filter_map(|(key, _)| input.text(*key, gimli::DW_AT_name));
        let kernel = Kernel::new(input, unit, function, code);
        let source = kernel.file().and_then(|file| self.sources.get(file, &unit.rows.files));
        let source = source.as_deref();
        let tokens = source.and_then(|source| kernel.body(source, &names.collect::<Vec<_>>()));
        let (declarations, references) = (&unit.declarations, &kernel.references[..]);
        let scalar_types = &kernel.scalar_types[..];
        let body =
            |(source, tokens)| Body { tokens, source, declarations, references, scalar_types };
        let body = source.zip(tokens.as_deref()).map(body);
        let launched = |(&(key, _), bytes): (&(Key, _), &Range<u64>)| {
            let end = match (unit.declarations.type_of(key)?, &body) {
                (Type::Fixed, _) => code.end,
                (_, None) => kernel.first_stop(tables) + 1,
                (of_type, Some(body)) => kernel.end_of_launch_value(body, key, of_type),
            };
            is_lacking(key).then(|| (key, Launched { bytes: bytes.clone(), code: code.start..end }))
        };
        self.launched = parameters.iter().zip(places).filter_map(launched).collect();
    }

    /// A parameter's place at launch, if it is an argument of the last kernel that was entered.
    pub fn find(&self, parameter: Key) -> Option<&Launched> {
        // Nearly every entry that is asked about comes after them all.
        self.launched.last().filter(|(last, _)| parameter <= *last)?;
        self.launched.iter().find(|(key, _)| *key == parameter).map(|(_, launched)| launched)
    }

    pub fn has(&self, parameter: Key) -> bool {
        self.find(parameter).is_some()
    }
}

struct Kernel<'k, 'a> {
    input: &'k Input<'a>,
    unit: &'k Unit<'k, 'a>,
    key: Key,
    code: &'k Range<u64>,
    /// The names of the kernel's references that can be written through.
    references: Vec<&'a str>,
    /// The kernel's template parameters that stand for the type of a number or a pointer.
    scalar_types: Vec<&'a str>,
    /// The calls in the kernel that are inlined.
    calls: Vec<Key>,
}

impl<'k, 'a> Kernel<'k, 'a> {
    fn new(input: &'k Input<'a>, unit: &'k Unit<'k, 'a>, key: Key, code: &'k Range<u64>) -> Self {
        let (mut references, mut scalar_types, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        descend(input, key, |key, tag| {
            if tag == gimli::DW_TAG_variable && unit.declarations.is_output(key) {
                references.extend(input.text(key, gimli::DW_AT_name));
            } else if tag == gimli::DW_TAG_template_type_parameter
                && unit.declarations.type_of(key) == Some(Type::Scalar)
            {
                scalar_types.extend(input.text(key, gimli::DW_AT_name));
            } else if tag == gimli::DW_TAG_inlined_subroutine {
                calls.push(key);
            }
            tag == gimli::DW_TAG_lexical_block
        });
        Self { input, unit, key, code, references, scalar_types, calls }
    }

    fn rows(&self) -> &'k [Row] {
        self.unit.rows.within(self.code)
    }

    /// Where a breakpoint on it stops. Some versions of gdb take its second row for that.
    fn first_stop(&self, tables: &Tables) -> u64 {
        let mut later =
            self.rows().iter().filter(|row| row.line > 0 && row.address > self.code.start);
        later.next().map_or(0, |row| row.address).max(tables.body(self.code.start))
    }

    fn file(&self) -> Option<&'k PathBuf> {
        self.unit.rows.files.get(number(self.input, self.key, gimli::DW_AT_decl_file)? as usize)
    }

    /// The kernel's rows that are within these lines of its own file.
    fn rows_on(&self, lines: RangeInclusive<u32>) -> impl Iterator<Item = &'k Row> {
        let (files, own) = (&self.unit.rows.files, self.file());
        let rows = self.rows().iter().filter(move |row| lines.contains(&row.line));
        rows.filter(move |row| files.get(row.file as usize) == own)
    }

    /// The kernel's body, with macros expanded. `None` if the source is not what was compiled:
    /// clang records no checksum for GPU code, but every row has to point at a token.
    fn body(&self, source: &Source, parameters: &[&str]) -> Option<Vec<Token>> {
        let line = number(self.input, self.key, gimli::DW_AT_decl_line)?.try_into().ok()?;
        let body = source.body(bare(self.input.text(self.key, gimli::DW_AT_name)?), line)?;
        let mut rows =
            self.rows_on(line..=body.last()?.line).filter(|row| row.column > 0).peekable();
        rows.peek()?;
        rows.all(|row| source.has_token_at(row.line, row.column)).then_some(())?;
        source.macros.expand(&body, parameters)
    }

    /// The end of the code before the first instruction that is from a line which may change an
    /// argument, or from a later one. A stop at that instruction is still before the line's work.
    fn end_of_launch_value(&self, body: &Body<'_, '_>, parameter: Key, of_type: Type) -> u64 {
        let name = self.input.text(parameter, gimli::DW_AT_name);
        let Some(line) = name.and_then(|name| body.first_change(name, of_type)) else {
            return self.code.end;
        };
        let last = body.tokens.last().map_or(line, |token| token.line);
        let rows = self.rows_on(line..=last).map(|row| (row.address, row.line));
        let calls = self.calls.iter().filter_map(|call| self.call_start(*call));
        let limit = |(address, own): (u64, u32)| address + u64::from(own == line);
        let end = rows.chain(calls.filter(|(_, own)| *own >= line)).map(limit).min();
        // Code that has no line may belong to the line after it.
        let end = end.unwrap_or(self.code.end);
        let earlier = self.unit.rows.within(&(self.code.start..end.max(self.code.start))).iter();
        earlier.rev().take_while(|row| row.line == 0).last().map_or(end, |row| row.address)
    }

    /// The first address of an inlined call, and the line that makes it.
    fn call_start(&self, call: Key) -> Option<(u64, u32)> {
        let mut ranges = Vec::new();
        self.input.ranges(call.unit, &self.input.entry(call)?, &mut ranges).ok()?;
        let line = number(self.input, call, gimli::DW_AT_call_line)?;
        Some((ranges.iter().map(|range| range.start).min()?, line as u32))
    }
}
