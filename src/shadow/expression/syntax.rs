//! The syntax of C's expressions, without assignments, and with gdb's `@`.

use super::number::{Number, Value};
use super::operator::Operator;
use super::{Result, refuse};

/// The most tokens in an expression, which limits the depth of its tree.
const MAX_TOKENS: usize = 400;
const TYPE_WORDS: [&str; 11] = [
    "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "_Float16",
    "__bf16",
];
/// The longer ones come first.
const PUNCTUATION: [&str; 35] = [
    "<<=", ">>=", "++", "--", "->", "::", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-",
    "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "?", ":", "(", ")", "[", "]", ".", "@", ",",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Syntax {
    Literal(Number, Value),
    /// The parts of a name that may be qualified.
    Name(Vec<String>),
    /// One of `+ - ! ~ * &`.
    Prefix(char, Box<Self>),
    /// To a type of number, with so many levels of pointers.
    Cast(Number, usize, Box<Self>),
    Binary(Operator, Box<Self>, Box<Self>),
    Choice(Box<[Self; 3]>),
    Index(Box<Self>, Box<Self>),
    /// gdb takes `.` and `->` alike.
    Member(Box<Self>, String),
    IsNan(Box<Self>),
    IsInfinite(Box<Self>),
}

impl Syntax {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser(&tokens(text)?);
        let syntax = parser.choice()?;
        if parser.0.is_empty() { Ok(syntax) } else { parser.unexpected() }
    }
}

fn tokens(mut text: &str) -> Result<Vec<&str>> {
    let mut tokens = Vec::new();
    while let Some(first) = {
        text = text.trim_start();
        text
    }
    .chars()
    .next()
    {
        let is_number = first.is_ascii_digit()
            || first == '.' && text[1..].starts_with(|c: char| c.is_ascii_digit());
        let is_part = |&(at, c): &(usize, char)| {
            let is_exponents_sign =
                || "+-".contains(c) && text[..at].ends_with(['e', 'E']) && !text.starts_with("0x");
            c.is_ascii_alphanumeric() || c == '_' || is_number && (c == '.' || is_exponents_sign())
        };
        let length = match text.as_bytes() {
            [b'\'', b' '..=b'~', b'\'', ..] if !text.starts_with("'\\") => 3,
            _ => text.char_indices().take_while(is_part).count(),
        };
        let sign = || PUNCTUATION.iter().find(|it| text.starts_with(*it)).map(|it| it.len());
        let Some(length) = Some(length).filter(|length| *length > 0).or_else(sign) else {
            return refuse(format!("the server takes no {first} in an expression"));
        };
        if tokens.len() == MAX_TOKENS {
            return refuse(format!("the expression has more than {MAX_TOKENS} tokens"));
        }
        tokens.push(&text[..length]);
        text = &text[length..];
    }
    Ok(tokens)
}

/// The tokens that are left.
struct Parser<'a>(&'a [&'a str]);

impl<'a> Parser<'a> {
    fn take_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        self.0.first().filter(|token| is_wanted(token))?;
        self.0.split_off_first().copied()
    }

    fn take(&mut self, token: &str) -> bool {
        self.take_if(|other| other == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { self.unexpected() }
    }

    fn unexpected<T>(&self) -> Result<T> {
        match self.0.first() {
            Some(token) => {
                refuse(format!("the server does not understand the expression at \"{token}\""))
            }
            None => refuse("the expression ends too soon"),
        }
    }

    fn identifier(&mut self) -> Result<String> {
        let word = self.take_if(|it| it.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'));
        word.map_or_else(|| self.unexpected(), |word| Ok(word.into()))
    }

    fn choice(&mut self) -> Result<Syntax> {
        let test = self.binary(0)?;
        if !self.take("?") {
            return Ok(test);
        }
        let first = self.enclosed(":")?;
        Ok(Syntax::Choice([test, first, self.choice()?].into()))
    }

    fn enclosed(&mut self, end: &str) -> Result<Syntax> {
        let inner = self.choice()?;
        self.expect(end).map(|()| inner)
    }

    /// Takes the operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Syntax> {
        let mut left = self.prefixed()?;
        while let Some(token) = self.take_if(|it| Operator::of(it).is_some_and(|it| it.1 > floor))
            && let Some((operator, strength)) = Operator::of(token)
        {
            left = Syntax::Binary(operator, left.into(), self.binary(strength)?.into());
        }
        Ok(left)
    }

    fn prefixed(&mut self) -> Result<Syntax> {
        if let Some(sign) = self.take_if(|it| it.len() == 1 && "+-!~*&".contains(it)) {
            return Ok(Syntax::Prefix(sign.as_bytes()[0].into(), self.prefixed()?.into()));
        }
        if matches!(self.0, ["(", word, ..] if TYPE_WORDS.contains(word)) {
            self.expect("(")?;
            let words =
                Vec::from_iter(std::iter::from_fn(|| self.take_if(|it| TYPE_WORDS.contains(&it))));
            let levels = std::iter::from_fn(|| self.take_if(|it| it == "*")).count();
            self.expect(")")?;
            return Ok(Syntax::Cast(type_named(&words)?, levels, self.prefixed()?.into()));
        }
        let mut syntax = self.primary()?;
        loop {
            syntax = if self.take("[") {
                Syntax::Index(syntax.into(), self.enclosed("]")?.into())
            } else if self.take(".") || self.take("->") {
                Syntax::Member(syntax.into(), self.identifier()?)
            } else if self.take("(") {
                return refuse("the server makes no calls in an expression");
            } else {
                return Ok(syntax);
            };
        }
    }

    fn primary(&mut self) -> Result<Syntax> {
        if self.take("(") {
            return self.enclosed(")");
        } else if let Some(token) = self.take_if(|it| {
            it != "." && it.starts_with(|c: char| c.is_ascii_digit() || "'.".contains(c))
        }) {
            let found = literal(token).map(|(number, value)| Ok(Syntax::Literal(number, value)));
            return found
                .unwrap_or_else(|| refuse(format!("the server does not take the number {token}")));
        }
        let mut parts = vec![self.identifier()?];
        while self.take("::") {
            parts.push(self.identifier()?);
        }
        Ok(match &*parts.join("::") {
            word @ ("true" | "false") => Syntax::Literal(Number::Bool, (word == "true").into()),
            "isnan" if self.take("(") => Syntax::IsNan(self.enclosed(")")?.into()),
            "isinf" if self.take("(") => Syntax::IsInfinite(self.enclosed(")")?.into()),
            _ => Syntax::Name(parts),
        })
    }
}

fn type_named(words: &[&str]) -> Result<Number> {
    let (is_signed, sized) = match words {
        ["bool"] => return Ok(Number::Bool),
        ["float"] => return Ok(Number::Float),
        ["double"] => return Ok(Number::Double),
        ["_Float16"] => return Ok(Number::Half),
        ["__bf16"] => return Ok(Number::Bfloat16),
        ["unsigned", rest @ ..] => (false, rest),
        ["signed", rest @ ..] | rest => (true, rest),
    };
    let size = match sized {
        ["char"] => 1,
        ["short"] | ["short", "int"] => 2,
        [] | ["int"] => 4,
        ["long"] | ["long", "int" | "long"] | ["long", "long", "int"] => 8,
        _ => return refuse(format!("the server has no type {}", words.join(" "))),
    };
    Ok(Number::Integer { size, is_signed })
}

fn literal(token: &str) -> Option<(Number, Value)> {
    let lower = token.to_ascii_lowercase();
    if let [b'\'', letter, b'\''] = *token.as_bytes() {
        return Some((Number::Integer { size: 1, is_signed: true }, Value::Integer(letter.into())));
    } else if !lower.starts_with("0x") && lower.contains(['.', 'e']) {
        let (number, value) = match lower.strip_suffix('f') {
            Some(digits) => (Number::Float, Value::Real(digits.parse::<f32>().ok()?.into())),
            None => (Number::Double, Value::Real(lower.parse().ok()?)),
        };
        return (!number.is_subnormal(value)).then_some((number, value));
    }
    let digits = lower.trim_end_matches(['u', 'l']);
    let (is_unsigned, is_long) = (lower.contains('u'), lower.contains('l'));
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (16, rest),
        Some(("0b", rest)) => (2, rest),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let value = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let types = [(4, true), (4, false), (8, true), (8, false)].into_iter();
    let mut allowed =
        types.filter(|&(size, is_signed)| (size == 8 || !is_long) && !(is_signed && is_unsigned));
    let (size, is_signed) =
        allowed.find(|&(size, is_signed)| value >> (8 * size - u8::from(is_signed)) == 0)?;
    // Releases of gdb differ on whether a decimal number can be unsigned without saying so.
    (is_signed || is_unsigned || radix != 10)
        .then_some((Number::Integer { size, is_signed }, Value::Integer(value)))
}
