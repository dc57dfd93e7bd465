//! Merges ranks' stacks into trees, and points out the ranks that differ from the rest.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::path::path;
use super::{Frame, Stacks};
use crate::job::Ranks;

const NO_KERNEL: &str = "(no kernel is running)";

#[derive(Default)]
struct Node {
    ranks: Ranks,
    waves: usize,
    children: BTreeMap<Frame, Node>,
}

impl Node {
    /// `frames` are outermost first.
    fn insert(&mut self, rank: u32, frames: &[Frame], waves: usize) {
        self.ranks.0.insert(rank);
        match frames.split_first() {
            Some((first, rest)) => {
                self.children.entry(first.clone()).or_default().insert(rank, rest, waves)
            }
            None => self.waves += waves,
        }
    }

    /// Makes one node of the lines of a function that calls nothing there, if there are several:
    /// those are ranks in one loop.
    fn join_leaves(&mut self) {
        self.children.values_mut().for_each(Self::join_leaves);
        let mut leaves: BTreeMap<String, Vec<(Frame, Node)>> = BTreeMap::new();
        for (frame, node) in self.children.extract_if(.., |_, node| node.children.is_empty()) {
            leaves.entry(frame.function.clone()).or_default().push((frame, node));
        }
        for (function, mut group) in leaves {
            let lines = Ranks(group.iter().filter_map(|(frame, _)| frame.line).collect());
            let (mut frame, mut joined) = group.swap_remove(0);
            for (_, node) in &group {
                joined.ranks.0.extend(&node.ranks.0);
                joined.waves += node.waves;
            }
            if !group.is_empty() {
                let file = frame.file.as_deref().and_then(|file| file.rsplit('/').next());
                frame = Frame::named(
                    file.map_or(function.clone(), |file| format!("{function} at {file}:{lines}")),
                );
            }
            self.children.insert(frame, joined);
        }
    }

    /// The largest first.
    fn branches(&self) -> Vec<(&Frame, &Self)> {
        let mut branches: Vec<_> = self.children.iter().collect();
        branches.sort_by_key(|(_, node)| (std::cmp::Reverse(node.ranks.0.len()), &node.ranks));
        branches
    }

    /// Where the stacks first part, the smallest branch, if it is a minority and the only such.
    fn odd_one_out(&self) -> Option<(&Frame, &Self)> {
        match self.branches()[..] {
            [(_, only)] => only.odd_one_out(),
            [(_, largest), .., (frame, smallest)] => {
                let is_as_small = |node: &&Self| node.ranks.0.len() == smallest.ranks.0.len();
                let is_apart = smallest.ranks.0.is_disjoint(&largest.ranks.0)
                    && self.children.values().filter(is_as_small).count() == 1;
                (is_apart && 2 * largest.ranks.0.len() > self.ranks.0.len())
                    .then_some((frame, smallest))
            }
            [] => None,
        }
    }

    /// The innermost frame below this one that has source, as far as the stacks agree.
    fn last_source<'a>(&'a self, own: &'a Frame) -> &'a Frame {
        let only = self.children.iter().next().filter(|_| self.children.len() == 1);
        let inner = only.map(|(frame, node)| node.last_source(frame));
        inner
            .filter(|inner| {
                inner.line.is_some() || inner.function.contains(" at ") || own.line.is_none()
            })
            .unwrap_or(own)
    }

    fn write(&self, text: &mut String, indent: usize, odd: Option<&Self>, is_top: bool) {
        let branches = self.branches();
        for &(frame, node) in &branches {
            let is_new = is_top || branches.len() > 1 || node.ranks != self.ranks;
            let inner = if is_new { indent + 2 } else { indent };
            if is_new {
                let mark = if odd.is_some_and(|odd| std::ptr::eq(odd, node)) {
                    "    <-- the odd one out"
                } else {
                    ""
                };
                let _ = writeln!(text, "{:indent$}{}{mark}", "", describe(&node.ranks));
            }
            let waves = match node.waves {
                0 => String::new(),
                1 => " (1 wave)".into(),
                count => format!(" ({count} waves)"),
            };
            let _ = writeln!(text, "{:inner$}{frame}{waves}", "");
            node.write(text, inner, odd, false);
        }
    }
}

pub fn describe(ranks: &Ranks) -> String {
    match ranks.0.len() {
        1 => format!("rank {ranks}"),
        count => format!("{count} ranks: {ranks}"),
    }
}

/// Draws the merged stacks. Without `is_full`, start-up code and the inside of MPI's and the GPU's
/// calls are left out.
pub fn render(ranks: &[(u32, &Stacks)], is_full: bool) -> String {
    let (mut main, mut kernels, mut others) = (Node::default(), Node::default(), Node::default());
    let has_kernels = ranks.iter().any(|(_, stacks)| !stacks.kernels.is_empty());
    for &(rank, stacks) in ranks {
        for thread in &stacks.threads {
            if thread.is_main { &mut main } else { &mut others }.insert(
                rank,
                &path(thread, is_full),
                0,
            );
        }
        for kernel in &stacks.kernels {
            kernels.insert(
                rank,
                &Vec::from_iter(kernel.frames.iter().rev().cloned()),
                kernel.waves,
            );
        }
        if has_kernels && stacks.kernels.is_empty() {
            kernels.insert(rank, &[Frame::named(NO_KERNEL)], 0);
        }
    }
    [&mut main, &mut kernels, &mut others].into_iter().for_each(Node::join_leaves);
    let (mut text, mut verdicts) = (String::new(), String::new());
    for (title, tree, is_judged) in [
        ("Main threads", &main, true),
        ("Kernels", &kernels, true),
        ("Other threads", &others, false),
    ] {
        let odd = tree.odd_one_out().filter(|_| is_judged);
        if !tree.children.is_empty() {
            let _ = writeln!(text, "\n{title}:");
            tree.write(&mut text, 2, odd.map(|(_, node)| node), true);
        }
        if let Some((frame, node)) = odd {
            let _ = writeln!(
                verdicts,
                "Odd one out: {}, in {}",
                describe(&node.ranks),
                node.last_source(frame)
            );
        }
    }
    if verdicts.is_empty() { text } else { format!("{text}\n{verdicts}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::stacks::Thread;

    fn file_of(function: &str) -> &str {
        match function.split('_').next() {
            Some("py") => "a.py",
            Some("pylib") => "/site-packages/b.py",
            _ => "/src/a.c",
        }
    }

    /// Frames are given outermost first, each as `function` or `function:line`.
    fn stacks(frames: &str) -> Stacks {
        let frame = |text: &str| match text.split_once(':') {
            Some((function, line)) => Frame {
                function: function.into(),
                file: Some(file_of(function).into()),
                line: line.parse().ok(),
                is_python: function.starts_with("py"),
            },
            None => Frame::named(text),
        };
        let frames = frames.split(' ').rev().map(frame).collect();
        Stacks {
            threads: vec![Thread { is_main: true, frames, remark: None }],
            kernels: Vec::new(),
        }
    }

    fn merge(all: &[&str]) -> String {
        let all: Vec<_> = all.iter().map(|frames| stacks(frames)).collect();
        render(&Vec::from_iter((0..).zip(&all)), false)
    }

    #[test]
    fn ranks_that_spin_inside_mpi_are_one_branch() {
        let text = merge(&[
            "_start main:9 MPI_Barrier poll",
            "_start main:9 MPI_Barrier yield",
            "_start main:7 work:3 read",
            "_start main:9 MPI_Barrier",
        ]);
        let expected = "\nMain threads:\n  3 ranks: 0-1,3\n    main at a.c:9\n    MPI_Barrier\n  rank 2    <-- the odd one out\n    \
                        main at a.c:7\n    work at a.c:3\n    read\n\nOdd one out: rank 2, in work at a.c:3\n";
        assert_eq!(text, expected);
    }

    #[test]
    fn a_gpu_library_is_not_entered_and_a_users_function_is() {
        let text =
            merge(&["main:9 cudaSolve:4 cudaMemcpy spin", "main:9 cudaSolve:4 cudaMemcpy poll"]);
        assert!(text.ends_with("    cudaSolve at a.c:4\n    cudaMemcpy\n"), "{text}");
    }

    #[test]
    fn python_ranks_are_grouped_by_the_users_lines() {
        let text = merge(&[
            "_start py_main:9 pylib_call:5 glue py_step:3 pylib_barrier:70 pylib_wait:8 spin",
            "_start py_main:9 pylib_call:6 glue py_step:3 pylib_barrier:71 poll",
            "_start py_main:9 pylib_call:5 glue py_step:2 glue read",
        ]);
        let expected = "\nMain threads:\n  3 ranks: 0-2\n    py_main at a.py:9\n    2 ranks: 0-1\n      \
            py_step at a.py:3\n      pylib_barrier\n    rank 2    <-- the odd one out\n      \
            py_step at a.py:2\n      read\n\nOdd one out: rank 2, in py_step at a.py:2\n";
        assert_eq!(text, expected);
        let own = merge(&["py_main:9 glue solve:4 cudaMemcpy spin"]);
        assert!(own.ends_with("a.py:9\n    solve at a.c:4\n    cudaMemcpy\n"), "{own}");
    }

    #[test]
    fn ranks_in_one_loop_or_evenly_split_have_no_odd_one() {
        let in_loop = merge(&["main:9 spin:3", "main:9 spin:3", "main:9 spin:4"]);
        assert!(in_loop.contains("spin at a.c:3-4") && !in_loop.contains("dd one"), "{in_loop}");
        assert!(!merge(&["main:9 send", "main:8 receive"]).contains("dd one"));
    }
}
