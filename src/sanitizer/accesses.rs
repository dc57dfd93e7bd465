//! Reads in a line of source what an access goes through. Compilers give a load the column of its
//! operand's start, a store that of its operator, and a call that of its name.

use crate::gpu::Act;

/// What is indexed or dereferenced.
#[derive(Debug, PartialEq, Eq)]
pub enum Base<'a> {
    Variable(&'a str),
    /// A cast to a pointer to this type.
    Cast(&'a str),
}

/// `column` counts bytes from 0. Whatever is not one of the plain forms gives `None`.
pub fn base(line: &str, column: usize, act: Act) -> Option<Base<'_>> {
    let (before, rest) = line.split_at_checked(column)?;
    let operator = &rest[..rest.find(|it| !"=+-*/%&|^<>".contains(it)).unwrap_or(rest.len())];
    let assigns = ["++", "--"].iter().any(|it| operator.starts_with(it))
        || (operator.contains('=')
            && !["==", "<=", ">="].iter().any(|it| operator.starts_with(it)));
    let name = word(rest);
    match act {
        _ if name.starts_with("atomic") => {
            let argument = rest[name.len()..].trim_start().strip_prefix('(')?.trim_start();
            operand(argument.strip_prefix('&')?.trim_start()).filter(|_| act == Act::Atomic)
        }
        Act::Write if assigns && before.trim_end().ends_with(is_end_of_operand) => {
            operand(&before[start_of_operand(before.trim_end())?..])
        }
        Act::Write if assigns => operand(rest[operator.len()..].trim_start()),
        Act::Read if !assigns && !before.trim_end().ends_with(['.', '>', ':']) => operand(rest),
        Act::Read if before.ends_with(" > ") || before.ends_with(" : ") => operand(rest),
        _ => None,
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn is_end_of_operand(letter: char) -> bool {
    is_in_word(letter) || letter == ']' || letter == ')'
}

fn word(text: &str) -> &str {
    &text[..text.find(|it| !is_in_word(it)).unwrap_or(text.len())]
}

/// `text` begins with `name[`, `*name`, or either with a cast in place of the name.
fn operand(text: &str) -> Option<Base<'_>> {
    let pointer = text.strip_prefix('*').map(str::trim_start);
    let text = pointer.unwrap_or(text);
    if let Some(cast) = cast(text) {
        let is_wrapped = text.starts_with("((") || !text.starts_with('(');
        return (pointer.is_some() || is_wrapped).then_some(Base::Cast(cast));
    }
    let name = Some(word(text)).filter(|name| !name.is_empty())?;
    let mut rest = text[name.len()..].trim_start();
    let is_indexed = rest.starts_with('[');
    while rest.starts_with('[') {
        rest = rest[past_brackets(rest.char_indices(), "[", "]")? + 1..].trim_start();
    }
    let leads_further =
        rest.starts_with(['(', '.']) || rest.starts_with("->") || rest.starts_with("::");
    (is_indexed != pointer.is_some() && !leads_further).then_some(Base::Variable(name))
}

/// The type in `(type *)`, `((type *)` or `reinterpret_cast<type *>`.
fn cast(text: &str) -> Option<&str> {
    let inner = text
        .strip_prefix("reinterpret_cast<")
        .or_else(|| text.strip_prefix("(("))
        .or_else(|| text.strip_prefix('('))?;
    let (name, rest) = inner.split_once('*')?;
    let is_type = name.chars().all(|it| is_in_word(it) || it == ' ' || it == ':');
    (is_type && rest.trim_start().starts_with([')', '>'])).then_some(name.trim())
}

/// The place of the bracket that matches the first letter.
fn past_brackets(
    mut letters: impl Iterator<Item = (usize, char)>,
    opens: &str,
    closes: &str,
) -> Option<usize> {
    let mut depth = 0;
    let is_match = |(_, letter): &(usize, char)| {
        depth += i32::from(opens.contains(*letter)) - i32::from(closes.contains(*letter));
        depth == 0
    };
    letters.find(is_match).map(|(at, _)| at)
}

/// Where the operand starts that this text ends in.
fn start_of_operand(mut text: &str) -> Option<usize> {
    const KEYWORDS: [&str; 3] = ["if", "for", "while"];
    loop {
        let end = match text.chars().next_back() {
            Some(']' | ')') => past_brackets(text.char_indices().rev(), "])", "[(")?,
            Some('>') if !text.ends_with("->") => text.rfind("reinterpret_cast<")?,
            Some(last) if is_in_word(last) => text.trim_end_matches(is_in_word).len(),
            Some('*') => return Some(text.len() - 1),
            Some('.' | '>' | ':') => return None,
            _ => return Some(text.len()),
        };
        if text.ends_with(')') && KEYWORDS.iter().any(|it| text[..end].trim_end().ends_with(it)) {
            return Some(text.len());
        }
        text = &text[..end];
    }
}

/// That of a number or of one of HIP's vectors, by its name.
pub fn alignment_of(name: &str) -> Option<u64> {
    let is_telling = |word: &&str| !["const", "volatile", "signed"].contains(word);
    let mut words =
        name.split_whitespace().filter(is_telling).map(|it| it.trim_start_matches("std::"));
    let name = words.clone().find(|it| *it != "unsigned").or_else(|| words.next())?;
    let name = name.strip_prefix('u').filter(|_| name != "unsigned").unwrap_or(name);
    let (element, count) = match name.strip_suffix('2').or(name.strip_suffix('4')) {
        Some(element) => (element, if name.ends_with('2') { 2 } else { 4 }),
        None => (name, 1),
    };
    let size = match element {
        "char" => 1,
        "short" | "int16_t" | "half" | "__half" => 2,
        "int" | "unsigned" | "int32_t" | "float" => 4,
        "long" | "longlong" | "int64_t" | "size_t" | "double" => 8,
        _ => return None,
    };
    Some((size * count).min(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` marks the column.
    fn at(text: &str, act: Act) -> String {
        let line = text.replace('@', "");
        base(&line, text.find('@').unwrap(), act).map_or(String::new(), |it| format!("{it:?}"))
    }

    #[test]
    fn the_plain_forms_are_read() {
        for text in ["x = @a[i] + 1", "f(@a [b[i]][j])", "y > @*a", "c ? 0 : @a[1]"] {
            assert_eq!(at(text, Act::Read), "Variable(\"a\")", "{text}");
        }
        for text in
            ["a[b[i]] @= c[i]", "if (f(x)) a[i]@++", "{ @--a[i]", "else *a @<<= 2", "if (x)a[0]@=1"]
        {
            assert_eq!(at(text, Act::Write), "Variable(\"a\")", "{text}");
        }
        assert_eq!(at("@atomicAdd(&a[i], 1)", Act::Atomic), "Variable(\"a\")");
        for text in
            ["*(int *)(p + 1) @= 0", "((int*)p)[i] @= 0", "reinterpret_cast<int *>(p)[i] @= 0"]
        {
            assert_eq!(at(text, Act::Write), "Cast(\"int\")", "{text}");
        }
    }

    #[test]
    fn other_forms_are_not() {
        for text in [
            "s.@a[i]",
            "p->@a[i]",
            "@a[i].x",
            "@*a[i]",
            "@*f(x)",
            "a[i] @= 1",
            "@(int *)p[i]",
            "@a[",
        ] {
            assert_eq!(at(text, Act::Read), "", "{text}");
        }
        for text in ["s.a[i] @= 1", "p->a[i] @= 1", "a[i].x @= 1", "x @= a[i]", "@a[i]", "] @= é"]
        {
            assert_eq!(at(text, Act::Write), "", "{text}");
        }
    }

    #[test]
    fn a_vector_is_aligned_as_a_whole() {
        let names =
            ["const unsigned long long", "unsigned", "uint4", "std::uint16_t", "double4", "float3"];
        assert_eq!(names.map(alignment_of), [Some(8), Some(4), Some(16), Some(2), Some(16), None]);
    }
}
