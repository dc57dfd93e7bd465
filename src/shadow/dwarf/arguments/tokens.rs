//! Cuts C++ into tokens, and finds their brackets.

use std::rc::Rc;

/// The operators of several characters, longest first.
const OPERATORS: [&str; 24] = [
    "<<=", ">>=", "...", "->*", "++", "--", "->", "::", "<<", ">>", "<=", ">=", "==", "!=", "&&",
    "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

#[derive(Clone, Debug)]
pub struct Token {
    pub text: Rc<str>,
    pub line: u32,
    /// The column in bytes, from 1.
    pub column: u32,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| is_in_word(first) && !first.is_ascii_digit())
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$".contains(character) || !character.is_ascii()
}

/// A file, without its comments.
#[derive(Default)]
pub struct Tokens {
    /// A directive leaves one token here, such as `#if`.
    pub code: Vec<Token>,
    /// The preprocessor's directives, each from its name on.
    pub directives: Vec<Vec<Token>>,
}

impl Tokens {
    pub fn new(source: &str, keeps_code: bool) -> Self {
        let mut tokens = Self::default();
        let (mut at, mut line, mut line_start, mut is_in_directive) = (0, 1, 0, false);
        while at < source.len() {
            let (length, is_token) = next(&source[at..]);
            let text = &source[at..at + length];
            let token = |text: &str| Token {
                text: text.into(),
                line,
                column: (at - line_start) as u32 + 1,
            };
            match tokens.directives.last_mut() {
                _ if !is_token => is_in_directive &= text != "\n",
                Some(directive) if is_in_directive => {
                    if directive.is_empty() && keeps_code {
                        tokens.code.push(token(&format!("#{text}")));
                    }
                    directive.push(token(text));
                }
                _ if text == "#" => {
                    tokens.directives.push(Vec::new());
                    is_in_directive = true;
                }
                _ if keeps_code => tokens.code.push(token(text)),
                _ => {}
            }
            for (offset, _) in text.match_indices('\n') {
                line += 1;
                line_start = at + offset + 1;
            }
            at += length;
        }
        tokens
    }
}

/// The length of what a text starts with, and whether that is a token.
fn next(text: &str) -> (usize, bool) {
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |found| from + found + end.len())
    };
    let word = text.find(|character| !is_in_word(character)).unwrap_or(text.len());
    match text.as_bytes() {
        [b'/', b'/', ..] => (text.find('\n').unwrap_or(text.len()), false),
        [b'/', b'*', ..] => (through(2, "*/"), false),
        [b'\\', b'\n', ..] | [b'\\', b'\r', b'\n', ..] => (through(0, "\n"), false),
        [first, ..] if first.is_ascii_whitespace() => (1, false),
        [b'#', b'#', ..] => (2, true),
        [quote @ (b'"' | b'\''), ..] => (quoted(text, *quote), true),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let end = text.find(|it| !is_in_word(it) && !".'".contains(it));
            (end.unwrap_or(text.len()), true)
        }
        _ if text[..word].ends_with('R') && text[word..].starts_with('"') => {
            let start = through(word, "(");
            let delimiter = text[word + 1..start].trim_end_matches('(');
            (through(start, &format!("){delimiter}\"")), true)
        }
        _ if word > 0 => (word, true),
        _ => (OPERATORS.iter().find(|it| text.starts_with(*it)).map_or(1, |it| it.len()), true),
    }
}

/// A quote that is never closed, as in the text of `#error`, ends with its line.
fn quoted(text: &str, quote: u8) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'\n' => return index,
            _ if byte == quote => return index + 1,
            _ => {}
        }
    }
    text.len()
}

/// By how much a token changes the depth of brackets.
pub fn nesting(token: &Token) -> isize {
    match &*token.text {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// The index of the bracket that closes the one at `open`.
pub fn closer(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|index| {
        depth += nesting(&tokens[*index]);
        depth == 0
    })
}

/// The indices of the tokens before `end` that are in no bracket which closes before it, last
/// first. They end with the bracket that is open there.
pub fn siblings_before(tokens: &[Token], end: usize) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    let with_depth = (0..end).rev().map_while(move |index| {
        let after = depth;
        depth -= nesting(&tokens[index]);
        (after >= 0).then_some((index, after == 0))
    });
    with_depth.filter_map(|(index, is_outside)| is_outside.then_some(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_directives_hide_no_code_and_add_none() {
        let source = "a /* b\n*/ >>= \"c\\\"\" // d\n#define E \\\n f\n  R\"x(g)\")x\" 1'0 '\"' é";
        let Tokens { code, directives } = Tokens::new(source, true);
        let texts = |tokens: &[Token]| Vec::from_iter(tokens.iter().map(|it| it.text.to_string()));
        let raw = "R\"x(g)\")x\"";
        assert_eq!(texts(&code), ["a", ">>=", "\"c\\\"\"", "#define", raw, "1'0", "'\"'", "é"]);
        assert_eq!(texts(&directives[0]), ["define", "E", "f"]);
        assert_eq!((code[4].line, code[4].column), (5, 3));
    }
}
