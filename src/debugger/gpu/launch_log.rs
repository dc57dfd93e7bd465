//! The host stacks from which a process has launched kernels.
//!
//! Each stack is kept once, however often it launches. A device that cannot tell which call has
//! made a launch leaves all those that have launched the same kernel with the same sizes.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::rc::Rc;

use crate::gpu::Launch;
use crate::gpu::callers::Callers;
use crate::host::Pid;
use crate::host::symbols::{Site, Symbols};
use crate::isa::Dim3;

const MAX_STACKS: usize = 4096;
/// A stack that has launched with more sizes than this is taken to have used all.
const MAX_SIZES: usize = 256;
/// How many stacks are shown of a launch that may have come from several.
const MAX_SHOWN: usize = 8;

/// The grid's size and the block's.
pub type Sizes = (Dim3, Dim3);

struct Entry {
    sites: Rc<[Site]>,
    /// `None` stands for any.
    sizes: Option<HashSet<Sizes>>,
    /// The number of its latest launch.
    latest: u64,
}

#[derive(Default)]
pub struct LaunchLog {
    /// By their tags.
    entries: Vec<Entry>,
    tags: HashMap<Rc<[Site]>, usize>,
    launches: u64,
    /// There may have been launches that are not here.
    pub has_gaps: bool,
}

impl LaunchLog {
    /// The tag of a stack, unless the log is full.
    pub fn tag(&mut self, sites: &[Site]) -> Option<usize> {
        if !self.tags.contains_key(sites) && self.entries.len() < MAX_STACKS {
            let sites = Rc::from(sites);
            self.tags.insert(Rc::clone(&sites), self.entries.len());
            self.entries.push(Entry { sites, sizes: Some(HashSet::new()), latest: 0 });
        }
        self.has_gaps |= !self.tags.contains_key(sites);
        self.tags.get(sites).copied()
    }

    pub fn note(&mut self, tag: usize, sizes: Option<Sizes>) {
        self.launches += 1;
        let entry = &mut self.entries[tag];
        entry.latest = self.launches;
        match entry.sizes.as_mut().zip(sizes).filter(|(all, _)| all.len() < MAX_SIZES) {
            Some((all, sizes)) => drop(all.insert(sizes)),
            None => entry.sizes = None,
        }
    }

    pub fn tagged(&self, pid: Pid, tag: usize) -> Option<Origins> {
        let stack = Callers::name(&mut Symbols::of(pid), &self.entries.get(tag)?.sites);
        Some(Origins { stacks: vec![stack], has_gaps: false })
    }

    /// The stacks that a launch may have come from, the latest first. `kernel` is its name.
    pub fn origins(
        &self,
        pid: Pid,
        launch: &Launch,
        kernel: Option<&str>,
        tag: Option<usize>,
    ) -> Origins {
        if let Some(origins) = tag.and_then(|tag| self.tagged(pid, tag)) {
            return origins;
        }
        let mut symbols = Symbols::of(pid);
        let name = |entry: &Entry| Callers::name(&mut symbols, &entry.sites);
        let sizes = (launch.grid_dim, launch.block_dim);
        let fits = |it: &&Entry| it.sizes.as_ref().is_none_or(|all| all.contains(&sizes));
        let mut entries = Vec::from_iter(self.entries.iter().filter(fits));
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.latest));
        let stacks = entries
            .into_iter()
            .map(name)
            .filter(|it| kernel.is_none_or(|name| it.may_launch(name)));
        Origins { stacks: stacks.collect(), has_gaps: self.has_gaps }
    }
}

pub struct Origins {
    stacks: Vec<Callers>,
    has_gaps: bool,
}

impl Origins {
    /// The innermost of the user's lines in each, or the nearest thing, for a line of a message.
    pub fn places(&self) -> Option<String> {
        let mut places = Vec::new();
        for Callers { own, .. } in &self.stacks {
            let with_line = || own.iter().filter(|(_, frame)| frame.file.is_some());
            let users = with_line().find(|(_, frame)| !frame.is_installed());
            let Some((_, frame)) = users.or(with_line().next()).or(own.first()) else { continue };
            places.extend(Some(frame.in_short()).filter(|place| !places.contains(place)));
        }
        if places.len() > MAX_SHOWN || (self.has_gaps && !places.is_empty()) {
            places.truncate(MAX_SHOWN);
            places.push("elsewhere".into());
        }
        (!places.is_empty()).then(|| places.join(", or "))
    }

    pub fn in_full(&self) -> String {
        let mut text = String::from(match self.stacks.len() {
            0 => return "No call was seen to launch it.\n".into(),
            1 => "Launched from:\n",
            _ => "Launched from one of these, of which the first has done so last:\n",
        });
        for (index, stack) in self.stacks.iter().take(MAX_SHOWN).enumerate() {
            text += if index > 0 { "or from:\n" } else { "" };
            for (depth, (_, frame)) in stack.own.iter().enumerate() {
                let _ = writeln!(text, "  #{depth:<2} {}", frame.in_short());
            }
        }
        if let more @ 1.. = self.stacks.len().saturating_sub(MAX_SHOWN) {
            let _ = writeln!(text, "or from {more} more.");
        }
        text + if self.has_gaps { "or by a call that was not seen.\n" } else { "" }
    }
}
