//! `--suppressions`: lines of `CHECK:PATTERN` that silence reports, as the host's sanitizers have.

use clap::ValueEnum;

use crate::gpu::Check;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Suppressions(Vec<(Check, String)>);

impl Suppressions {
    /// An error begins with the number of its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines = (1..).zip(lines.split(['\n', '\r']).map(str::trim));
        let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let rule = |(number, line): (u32, &str)| {
            parse_rule(line).map_err(|why| {
                format!("{number}: {why}; write CHECK:PATTERN, as in `races:my_kernel`")
            })
        };
        rules.map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// `names` are a report's functions and files.
    pub fn silence<'a>(&self, check: Check, mut names: impl Iterator<Item = &'a str>) -> bool {
        names.any(|name| self.0.iter().any(|(of, pattern)| *of == check && matches(pattern, name)))
    }
}

fn parse_rule(line: &str) -> Result<(Check, String), String> {
    let (name, pattern) = line.split_once(':').ok_or("the line has no colon")?;
    let (name, pattern) = (name.trim(), pattern.trim());
    // The host's sanitizers write `race` and `leak`.
    let check = Check::from_str(name, true).or_else(|_| Check::from_str(&format!("{name}s"), true));
    let all = Vec::from_iter(Check::value_variants().iter().map(Check::to_string)).join(", ");
    let check = check.map_err(|_| format!("{name:?} is none of {all}"))?;
    if pattern.is_empty() {
        Err("the pattern is empty".into())
    } else {
        Ok((check, pattern.into()))
    }
}

/// A pattern may match anywhere. `*` stands for anything, a leading `^` for the start and a closing
/// `$` for the end.
fn matches(pattern: &str, mut text: &str) -> bool {
    let (is_at_start, is_at_end) = (pattern.starts_with('^'), pattern.ends_with('$'));
    let inner = pattern.strip_prefix('^').unwrap_or(pattern);
    let mut pieces = inner.strip_suffix('$').unwrap_or(inner).split('*').peekable();
    if let Some(first) = pieces.next_if(|_| is_at_start) {
        let Some(rest) = text.strip_prefix(first) else { return false };
        text = rest;
    }
    while let Some(piece) = pieces.next() {
        if is_at_end && pieces.peek().is_none() {
            return text.ends_with(piece);
        }
        let Some((_, rest)) = text.split_once(piece) else { return false };
        text = rest;
    }
    !is_at_end || text.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_as_the_hosts_sanitizers_have_them() {
        for pattern in ["scan", "*", "^ns::", "ns*<int>$", "^ns::scan<int>$", "s*s*t", "^*$"] {
            assert!(matches(pattern, "ns::scan<int>"), "{pattern}");
        }
        for pattern in ["^scan", "scan$", "^ns$", "int*scan", "ns::scan<int>*>$"] {
            assert!(!matches(pattern, "ns::scan<int>"), "{pattern}");
        }
    }

    #[test]
    fn a_file_may_be_as_people_save_it() {
        let clean = Suppressions::parse("races:ns::f\nleaks:g\n");
        assert_eq!(Suppressions::parse("\u{feff}# ours\r\n\r\n Race : ns::f\t\rleak:g"), clean);
        assert!(
            Suppressions::parse("\r\nraces:f\r\nspeed:g").unwrap_err().starts_with("3: \"speed\"")
        );
    }
}
