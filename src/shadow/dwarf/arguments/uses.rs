//! Finds where a kernel's source may first change an argument.
//!
//! This is no parser. Each mention of the name is held against the few forms that are sure only to
//! read it, and every other form counts as a change.

use std::ops::Range;

use super::declarations::{Declarations, Type};
use super::source::Source;
use super::tokens::{Token, closer, is_name, nesting, siblings_before};

const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];
const STEPS: [&str; 2] = ["++", "--"];
/// The operators that only read their operands, unless they are overloaded.
const READERS: [&str; 20] = [
    "+", "-", "*", "/", "%", "<", ">", "<=", ">=", "==", "!=", "&&", "||", "!", "~", "&", "|", "^",
    "<<", ">>",
];
/// What reads an expression that follows it in parentheses, and has no entry in the DWARF.
const BUILT_IN: [&str; 7] = ["if", "while", "switch", "sizeof", "decltype", "assert", "printf"];
const CASTS: [&str; 2] = ["static_cast", "reinterpret_cast"];
/// The keywords after which an expression starts.
const OPENERS: [&str; 4] = ["return", "else", "do", "throw"];
/// A function that mentions an argument more often than this is taken to change it.
const MAX_MENTIONS: usize = 2000;

/// The body of a kernel.
pub struct Body<'b, 'a> {
    /// The kernel's body, with its braces, and with macros expanded.
    pub tokens: &'b [Token],
    pub source: &'b Source,
    pub declarations: &'b Declarations<'b, 'a>,
    /// The names of the kernel's references that can be written through.
    pub references: &'b [&'b str],
    /// The kernel's template parameters that stand for the type of a number or a pointer.
    pub scalar_types: &'b [&'b str],
}

/// What becomes of an expression that names an argument or a part of one.
enum Use {
    Read,
    /// The value is, or may be, changed.
    Change,
    /// The use is that of these tokens around the expression, which have this type.
    Within(Range<usize>, Type),
}

impl Body<'_, '_> {
    /// The first line that can run after a change of the argument, or that makes one.
    pub fn first_change(&self, name: &str, of_type: Type) -> Option<u32> {
        let mut mentions = 0;
        let may_change = |index: &usize| {
            let is_mention = self.text(*index) == name
                && ![".", "->", "::"].contains(&self.text(index.wrapping_sub(1)));
            mentions += usize::from(is_mention);
            (is_mention && (mentions > MAX_MENTIONS || !self.is_read(*index..index + 1, of_type)))
                || self.is_unknown_macro(*index)
        };
        let change = (0..self.tokens.len()).find(may_change)?;
        let has_jumps = self.tokens.iter().any(|token| token.is("goto"));
        Some(self.tokens[if has_jumps { 0 } else { self.statement_start(change) }].line)
    }

    /// A token's text; empty beyond either end.
    fn text(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &token.text)
    }

    fn before(&self, index: usize, count: usize) -> &str {
        self.text(index.wrapping_sub(count))
    }

    /// Whether a statement starts here with a name in capitals, of which nothing is known.
    fn is_unknown_macro(&self, index: usize) -> bool {
        let name = self.text(index);
        [";", "{", "}", ")", "else"].contains(&self.before(index, 1))
            && ["(", ";", "{"].contains(&self.text(index + 1))
            && is_name(name)
            && name.len() > 1
            && !name.contains(char::is_lowercase)
            && (self.before(index, 1) != ")" || self.follows_condition(index))
            && self.declarations.can_write(name, None).is_none()
    }

    fn follows_condition(&self, index: usize) -> bool {
        let keyword = self.opener(index - 1).map(|open| self.before(open, 1));
        keyword.is_some_and(|keyword| ["if", "for", "while"].contains(&keyword))
    }

    /// The start of the outermost statement that has this token, since that may be a loop.
    fn statement_start(&self, end: usize) -> usize {
        let (mut start, mut depth, mut awaits_while) = (1, 0, false);
        for index in 1..end {
            depth += nesting(&self.tokens[index]);
            let (text, next) = (self.text(index), self.text(index + 1));
            awaits_while |= depth == 0 && text == "do";
            let ends = text == ";" || (text == "}" && is_name(next));
            if depth == 0 && ends && next != "else" && !(awaits_while && next == "while") {
                start = index + 1;
                awaits_while = false;
            }
        }
        start.min(end)
    }

    /// The bracket that is open before this token.
    fn opener(&self, index: usize) -> Option<usize> {
        siblings_before(self.tokens, index).last()
    }

    fn is_read(&self, mut span: Range<usize>, mut of_type: Type) -> bool {
        while of_type != Type::Fixed {
            match self.postfix(&span, of_type).unwrap_or_else(|| self.context(&span, of_type)) {
                Use::Read => return true,
                Use::Change => return false,
                Use::Within(wider, _) if wider.len() <= span.len() => return false,
                Use::Within(wider, part) => (span, of_type) = (wider, part),
            }
        }
        true
    }

    /// What a subscript, a member's name or a call after an expression does, if there is one.
    fn postfix(&self, span: &Range<usize>, of_type: Type) -> Option<Use> {
        let method =
            |class, name: &str| read_if(self.declarations.has_only_const_methods(class, name));
        let part = |end: Option<usize>, part: Option<Type>| match end.zip(part) {
            Some((last, part)) => Use::Within(span.start..last + 1, part),
            None => Use::Change,
        };
        Some(match (self.text(span.end), of_type) {
            ("[" | "->" | "(", Type::Scalar) => Use::Read,
            ("[", Type::Array(array, 1)) => {
                part(closer(self.tokens, span.end), self.declarations.type_of(array))
            }
            ("[", Type::Array(array, rank @ 2..)) => {
                part(closer(self.tokens, span.end), Some(Type::Array(array, rank - 1)))
            }
            ("[", Type::Class(class)) => method(class, "operator[]"),
            ("(", Type::Class(class)) => method(class, "operator()"),
            ("->", Type::Class(class)) => method(class, "operator->"),
            (".", Type::Class(class)) => {
                let name = span.end + 1 + usize::from(self.text(span.end + 1) == "template");
                match self.declarations.member(class, self.text(name)) {
                    None => method(class, self.text(name)),
                    member => part(Some(name), member),
                }
            }
            ("[" | "->" | "(" | "." | "++" | "--", _) => Use::Change,
            _ => return None,
        })
    }

    /// What the tokens on either side of an expression do with it.
    fn context(&self, span: &Range<usize>, of_type: Type) -> Use {
        let (previous, next) = (self.before(span.start, 1), self.text(span.end));
        let is_scalar = of_type == Type::Scalar;
        let is_cast_to = |end| previous == ")" && self.before(span.start, 2) == end;
        if matches!(of_type, Type::Array(..))
            || STEPS.contains(&previous)
            || (previous == "&" && !self.ends_operand(span.start - 2))
            || is_cast_to("&")
            || is_cast_to("&&")
        {
            return Use::Change;
        }
        // An assignment that follows is to what the pointer leads to.
        if is_scalar && (previous == "*" || is_cast_to("*")) {
            return Use::Read;
        }
        if ASSIGNMENTS.contains(&next) {
            return Use::Change;
        }
        let reads =
            |operator: &&str| READERS.contains(operator) || ASSIGNMENTS[1..].contains(operator);
        let mut operators = [previous, next].into_iter().filter(reads).peekable();
        if operators.peek().is_some() {
            // `stream >> number` is the one overload that commonly writes to a scalar.
            let overload = || self.declarations.can_write("operator>>", None);
            return read_if(is_scalar && (previous != ">>" || overload() != Some(true)));
        }
        match (previous, next) {
            (_, "?") | ("[", "]") if is_scalar => Use::Read,
            (")", _) if is_scalar && !self.follows_condition(span.start) => Use::Read,
            ("=", ";" | "," | ")" | "]") => read_if(!self.binds_reference(span.start - 1)),
            ("?" | ":", _) => Use::Within(self.conditional(span), of_type),
            ("(" | ",", ")" | ",") => self.in_parentheses(span, of_type).unwrap_or(Use::Change),
            _ => Use::Change,
        }
    }

    /// Whether an `&` after this token is sure to be the binary operator.
    fn ends_operand(&self, index: usize) -> bool {
        let text = self.text(index);
        let closes_sum = || {
            let inside = || siblings_before(self.tokens, index);
            let is_arithmetic = |at| ["+", "-", "/", "%", "|", "^", "<<"].contains(&self.text(at));
            inside().any(is_arithmetic) && !inside().any(|at| self.text(at) == "<")
        };
        text == "]"
            || text.starts_with(|first: char| first.is_ascii_digit())
            || (is_name(text) && !OPENERS.contains(&text))
            || (text == ")" && !self.follows_condition(index + 1) && closes_sum())
    }

    /// Whether the `=` at this index may initialize a reference.
    fn binds_reference(&self, index: usize) -> bool {
        let start = match self.before(index, 1) {
            "]" => self.opener(index - 1).unwrap_or(0),
            _ => index - 1,
        };
        let is_designator = self.before(start, 1) == "." && "{,".contains(self.before(start, 2));
        ["&", "&&"].contains(&self.before(start, 1))
            || is_designator
            || self.references.contains(&self.text(start))
    }

    /// The whole of a conditional expression, given one of its arms.
    fn conditional(&self, arm: &Range<usize>) -> Range<usize> {
        let separates = |text: &str| [",", ";"].contains(&text) || ASSIGNMENTS.contains(&text);
        let is_start = |at: &usize| {
            let text = self.text(*at);
            separates(text)
                || nesting(&self.tokens[*at]) > 0
                || text == "}"
                || OPENERS.contains(&text)
        };
        let start = siblings_before(self.tokens, arm.start).find(is_start).map_or(0, |at| at + 1);
        let mut depth = 0;
        let is_end = |at: &usize| {
            depth += nesting(&self.tokens[*at]);
            depth < 0 || (depth == 0 && separates(self.text(*at)))
        };
        start..(arm.end..self.tokens.len()).find(is_end).unwrap_or(self.tokens.len())
    }

    /// The use of an expression that is all of an item in a list.
    fn in_parentheses(&self, span: &Range<usize>, of_type: Type) -> Option<Use> {
        let open = self.opener(span.start).filter(|open| self.text(*open) == "(")?;
        let whole = |start| Some(Use::Within(start..closer(self.tokens, open)? + 1, of_type));
        let mut name = open.checked_sub(1)?;
        if [">", ">>"].contains(&self.text(name)) {
            let Some(start @ 1..) = self.template_start(name) else { return whole(open) };
            name = start - 1;
            if CASTS.contains(&self.text(name)) {
                let is_reference = ["&", "&&"].contains(&self.before(open, 2));
                return Some(read_if(!is_reference && of_type == Type::Scalar));
            }
        }
        let function = self.text(name);
        if BUILT_IN.contains(&function) || self.is_scalar(function) {
            return Some(read_if(of_type == Type::Scalar));
        }
        if function == ")" && self.is_plain_cast(name) {
            return whole(open);
        }
        // An operand of `asm`.
        if function.starts_with('"') {
            return Some(read_if(!function.contains(['+', '='])));
        }
        if !is_name(function) || OPENERS.contains(&function) {
            let is_call = [")", "]", "}"].contains(&function);
            return if is_call { None } else { whole(open) };
        }
        // The commas of a template's arguments, or a pack, would throw the count off.
        let earlier = || siblings_before(self.tokens, span.start).map(|at| self.text(at));
        let is_countable = !earlier().any(|text| text == "<" || text == "...");
        let position = is_countable.then(|| earlier().filter(|text| *text == ",").count());
        let can_write = self.declarations.can_write(function, position);
        let only_reads = || {
            is_intrinsic(function)
                || self.source.only_reads(function, position, |it| self.declarations.is_scalar(it))
        };
        Some(read_if(can_write.map_or_else(only_reads, |can_write| !can_write)))
    }

    fn is_scalar(&self, name: &str) -> bool {
        self.scalar_types.contains(&name) || self.declarations.is_scalar(name)
    }

    /// Whether this parenthesis closes the name of a number's or a pointer's type.
    fn is_plain_cast(&self, close: usize) -> bool {
        let last = self.before(close, 1);
        last == "*" || self.is_scalar(last)
    }

    /// The `<` that the `>` or `>>` at this index closes.
    fn template_start(&self, close: usize) -> Option<usize> {
        let mut depth = 0;
        siblings_before(self.tokens, close + 1).take_while(|at| self.text(*at) != ";").find(|at| {
            depth += match self.text(*at) {
                "<" => -1,
                ">" => 1,
                ">>" => 2,
                _ => 0,
            };
            depth == 0
        })
    }
}

/// Whether the compiler or the runtime has a function of this name, such as `make_int2`, that takes
/// copies and may leave no instruction.
fn is_intrinsic(name: &str) -> bool {
    name.starts_with("__")
        || ["min", "max"].contains(&name)
        || (name.starts_with("make_") && name.ends_with(['1', '2', '3', '4']))
}

fn read_if(is_read: bool) -> Use {
    if is_read { Use::Read } else { Use::Change }
}
