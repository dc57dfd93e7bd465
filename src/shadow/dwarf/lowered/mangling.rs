//! Takes names apart.

/// The plain names that a mangled name begins with, up to the first template arguments. `mangled`
/// has no `_Z`. This is much quicker than demangling, and is done for every function.
pub fn leading_names(mangled: &str) -> Vec<&str> {
    let nested =
        mangled.strip_prefix('N').map(|it| it.trim_start_matches(['r', 'V', 'K', 'R', 'O']));
    let (mut rest, mut names) = (nested.unwrap_or(mangled), Vec::new());
    if let Some(after) = rest.strip_prefix("St") {
        names.push("std");
        rest = after;
    }
    while let Some((name, after)) = counted(rest.strip_prefix('L').unwrap_or(rest)) {
        names.push(name);
        rest = if nested.is_some() { after } else { "" };
    }
    names
}

/// Splits off a name that its length precedes.
fn counted(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok().filter(|length| *length > 0)?)
}

/// A name without its template arguments.
pub fn stem(name: &str) -> &str {
    name.split_once('<').map_or(name, |(stem, _)| stem)
}

/// The parts of a demangled name, outermost first.
pub fn components(name: &str) -> Vec<&str> {
    let (mut parts, mut rest) = (Vec::new(), Some(name));
    while let Some(name) = rest {
        let last = crate::isa::image::unqualified(name);
        parts.push(last);
        rest = name[..name.len() - last.len()].strip_suffix("::");
    }
    parts.reverse();
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_up_to_whatever_is_no_name() {
        assert_eq!(leading_names("NK3lib2In3getEv"), ["lib", "In", "get"]);
        assert_eq!(leading_names("N3lib3BoxIiE3getEv"), ["lib", "Box"]);
        assert_eq!(leading_names("N3libL4privE"), ["lib", "priv"]);
        assert_eq!(leading_names("St5arrayIiLm3EE"), ["std", "array"]);
        assert_eq!(leading_names("4draw5Shape"), ["draw"]);
        assert_eq!(leading_names("N3lib99x"), ["lib"]);
        assert!(leading_names("Z1kvE1x").is_empty());
    }

    #[test]
    fn arguments_do_not_split_a_name() {
        assert_eq!(components("lib::Box<a::b>::X"), ["lib", "Box<a::b>", "X"]);
        assert_eq!(components("X"), ["X"]);
    }
}
