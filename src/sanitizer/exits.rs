//! Reads in a function's source whether a thread can leave it early.
//!
//! Returning before a barrier and branching round it give the same machine code, and only the
//! first is allowed. Whatever is in doubt here counts as a return.

/// Whether the function around this line, counted from 1, surely has no return before its last
/// statement. A kernel must say that it is one.
pub fn runs_to_its_end(source: &str, line: u32, is_kernel: bool) -> bool {
    let code = without_prose(source);
    let Some((head, body)) = function_around(&code, line) else { return false };
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
    let may_leave = |piece: &str| {
        let word = piece.trim_end_matches(|it| !is_in_word(it));
        let start = word.as_ptr().addr() - body.as_ptr().addr();
        let (before, after) = (body[..start].trim_end(), body[start + word.len()..].trim_start());
        let is_statement = before.ends_with([';', '{', '}', ')', ':']) || before.ends_with("else");
        let is_macro = word.len() > 2
            && word.starts_with(char::is_uppercase)
            && !word.contains(char::is_lowercase);
        word == "return" && after.split_once(';').is_none_or(|(_, rest)| !rest.trim().is_empty())
            || word.ends_with("endpgm")
            || word.trim_matches('_') == "asm"
            || is_statement && (is_macro || defines(&code, word))
    };
    (!is_kernel || head.contains("__global__"))
        && !body.split_inclusive(|it| !is_in_word(it)).any(may_leave)
}

/// Whether the file has a macro of this name with a return in it.
fn defines(code: &str, name: &str) -> bool {
    let mut rests = code.split("#define ").skip(1);
    !name.is_empty()
        && rests.any(|rest| {
            let rest = rest.strip_prefix(name).filter(|it| it.starts_with(['(', ' ']));
            let rest = rest.unwrap_or_default().replace("\\\n", " ");
            rest.lines().next().is_some_and(|text| text.contains("return"))
        })
}

/// The outermost pair of braces around a line that has parameters before it, and what has those.
fn function_around(code: &str, line: u32) -> Option<(&str, &str)> {
    let has_parameters = |head: &str| {
        let is_code = |text: &&str| !text.trim_start().starts_with('#');
        head.replace("\\\n", " ").lines().filter(is_code).any(|text| text.contains('('))
    };
    let (mut at_line, mut head, mut start, mut depth) = (1, 0, 0, 0);
    for (at, character) in code.char_indices() {
        match character {
            '\n' => at_line += 1,
            '{' if depth > 0 => depth += 1,
            '{' if at_line > line => return None,
            '{' if has_parameters(&code[head..at]) => (start, depth) = (at, 1),
            '}' if depth > 1 => depth -= 1,
            '}' if depth == 1 && at_line >= line => {
                return Some((&code[head..start], &code[start..at]));
            }
            '}' => (head, depth) = (at, 0),
            '{' | ';' if depth == 0 => head = at,
            _ => {}
        }
    }
    None
}

/// Of comments and literals only the line breaks stay.
fn without_prose(source: &str) -> String {
    let (mut code, mut rest) = (String::new(), source);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
        let length = match first {
            '/' if rest.starts_with("//") => until("\n"),
            '/' if rest.starts_with("/*") => until("*/"),
            // After a digit, a quote only groups digits.
            '"' | '\'' if !code.ends_with(|it: char| it.is_ascii_digit()) => {
                let mut is_escaped = true;
                let end = rest.bytes().position(|byte| {
                    let was_escaped = is_escaped;
                    is_escaped = !was_escaped && byte == b'\\';
                    !was_escaped && (char::from(byte) == first || byte == b'\n')
                });
                end.map_or(rest.len(), |at| at + 1)
            }
            _ => {
                code.push(first);
                rest = &rest[first.len_utf8()..];
                continue;
            }
        };
        code.push(' ');
        code.extend(rest[..length].matches('\n'));
        rest = &rest[length..];
    }
    code
}

#[cfg(test)]
mod tests {
    use super::runs_to_its_end;

    fn kernel(statements: &str) -> bool {
        let source = format!(
            "#define guard(x) \\\n if (x) return\nnamespace n {{ int f() {{ return 1; }}\n\
             __global__ void k(int *a) {{\n wait(); {statements}\n}}\nvoid g() {{ return; }} }}"
        );
        runs_to_its_end(&source, 5, true)
    }

    #[test]
    fn only_the_functions_own_code_counts() {
        for text in ["", "// return", "/* return }\n*/ é = TILE;", r#"f("\"return", '}', 1'0);"#] {
            assert!(kernel(text), "{text}");
        }
    }

    #[test]
    fn whatever_may_return_counts() {
        for text in [
            "if (a) { return; }",
            "f('}', 1'0); if (a) return g(); wait();",
            "if (a) LEAVE;",
            "CHECK_BOUNDS(a);",
            "guard(a);",
            "__builtin_amdgcn_endpgm();",
            r#"asm volatile("s_endpgm");"#,
            "{ { {",
        ] {
            assert!(!kernel(text), "{text}");
        }
    }

    #[test]
    fn a_helper_may_end_with_a_return_but_is_no_kernel() {
        let source = "int f() {\n return 1; }\n\nint g() { if (a) return 0; return f(); }";
        let lines = [2, 3, 4, 5].map(|line| runs_to_its_end(source, line, false));
        assert_eq!(lines, [true, false, false, false]);
        assert!(!runs_to_its_end("void f() {}", 1, true));
    }
}
