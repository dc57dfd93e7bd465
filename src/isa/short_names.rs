//! Names of templates that are short enough for a thread's name or a line of a report.

const MAX_LENGTH: usize = 88;

/// A long name loses its namespaces, and then its innermost template arguments until it fits.
pub fn shortened(name: &str) -> String {
    if name.len() <= MAX_LENGTH || !name.contains('<') {
        return name.into();
    }
    let name = without_namespaces(name);
    let mut by_depth = (0..=name.matches('<').count().min(MAX_LENGTH)).rev().map(|it| pruned(&name, it));
    by_depth.find(|it| it.len() <= MAX_LENGTH).unwrap_or_else(|| pruned(&name, 0))
}

/// A lambda and an operator keep the name of what they are in, having none of their own.
fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut parts = name.split("::");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let before = text.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        let is_nameless = part.starts_with(['{', '$', '\'']) || part.starts_with("operator");
        match is_nameless || before.len() == text.len() {
            true => format!("{text}::{part}"),
            false => format!("{before}{part}"),
        }
    })
}

/// With `<...>` for each list of arguments that is within `depth` others.
fn pruned(name: &str, depth: usize) -> String {
    let (mut text, mut level) = (String::new(), 0);
    for (index, character) in name.char_indices() {
        let is_operator = name[..index].trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        if character == '>' && !is_operator {
            level = usize::saturating_sub(level, 1);
        }
        if level <= depth {
            text.push(character);
        }
        if character == '<' && !is_operator {
            text += if level == depth { "..." } else { "" };
            level += 1;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_what_tells_them_apart() {
        let launch = "Kokkos::Impl::hip_parallel_launch_local_memory<Kokkos::Impl::ParallelFor<";
        let policy = "Kokkos::MDRangePolicy<Kokkos::HIP, Kokkos::Rank<2u> >, Kokkos::HIP>";
        for (name, short) in [
            ("ns::fill<float, 3>".to_owned(), "ns::fill<float, 3>"),
            (
                format!("{launch}heat::Step, {policy}, 1024u>"),
                "hip_parallel_launch_local_memory<ParallelFor<Step, MDRangePolicy<...>, HIP>, 1024u>",
            ),
            (
                format!("Kokkos::Impl::Driver<main::{{lambda(int)#1}}, {policy}::operator<"),
                "Driver<main::{lambda(int)#1}, MDRangePolicy<HIP, Rank<2u> >, HIP>::operator<",
            ),
            (format!("f<{}>", "long, ".repeat(20)), "f<...>"),
        ] {
            assert_eq!(shortened(&name), short);
        }
    }
}
