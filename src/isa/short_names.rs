//! Names of templates that are short enough for a thread's name or a line of a report.

const MAX_LENGTH: usize = 88;
/// No short name has lists of arguments within more than so many others.
const MAX_DEPTH: usize = 6;

/// A long name loses its namespaces, then its innermost template arguments, and then all but the
/// first type in each list, which is mostly the user's functor.
pub fn shortened(name: &str) -> String {
    if name.len() <= MAX_LENGTH || !name.contains('<') {
        return name.into();
    }
    let name = without_namespaces(name).replace("(unsigned int)", "").replace(", >", ">");
    let whole = (2..=MAX_DEPTH).rev().map(|depth| pruned(&name, depth, false));
    let mut all = whole.chain((1..=MAX_DEPTH).rev().map(|depth| pruned(&name, depth, true)));
    all.find(|it| it.len() <= MAX_LENGTH).unwrap_or_else(|| pruned(&name, 0, true))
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
fn pruned(name: &str, depth: usize, keeps_one: bool) -> String {
    let (mut text, mut level, mut start, mut arguments) = (String::new(), 0, 0, Vec::new());
    for (index, character) in name.char_indices() {
        let is_operator =
            || name[..index].trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match character {
            '<' | '>' if is_operator() => {}
            '<' if level == 0 => {
                text += &name[start..index];
                (level, start) = (1, index + 1);
            }
            ',' | '>' if level == 1 => {
                arguments.push(name[start..index].trim());
                start = index + 1;
                if character == '>' {
                    text += &list(&std::mem::take(&mut arguments), depth, keeps_one);
                    level = 0;
                }
            }
            '<' | '(' if level > 0 => level += 1,
            '>' | ')' if level > 1 => level -= 1,
            _ => {}
        }
    }
    text + &name[start..]
}

fn list(arguments: &[&str], depth: usize, keeps_one: bool) -> String {
    let first_type = arguments.iter().position(|it| it.starts_with(char::is_alphabetic));
    let count = match first_type {
        _ if depth == 0 => 0,
        Some(index) if keeps_one => index + 1,
        _ => arguments.len(),
    };
    let kept = arguments[..count].iter().map(|it| pruned(it, depth - 1, keeps_one));
    let rest = (count < arguments.len()).then(|| "...".into());
    format!("<{}>", Vec::from_iter(kept.chain(rest)).join(", "))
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
                "Driver<main::{lambda(int)#1}, MDRangePolicy<HIP, Rank<2u>>, HIP>::operator<",
            ),
            (
                format!("{launch}heat::StepWithALongName<float>, {policy}, 1024u>"),
                "hip_parallel_launch_local_memory<ParallelFor<StepWithALongName<float>, ...>, ...>",
            ),
            (format!("f<4, {}int>", "long, ".repeat(20)), "f<4, long, ...>"),
        ] {
            assert_eq!(shortened(&name), short);
        }
    }
}
