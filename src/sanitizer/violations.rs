//! Puts what checks find into words, and tells a new finding from one more of the same.

use std::collections::BTreeSet;

use super::sources::{self, Frame, Sources, Spot};
use crate::gpu::{Act, Fault, Site, Violation};
use crate::isa::shortened;

/// How many frames of a site are shown.
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub struct Violations {
    sources: Sources,
    /// An unrolled loop has many instructions for one line, so these go by lines.
    seen: BTreeSet<BTreeSet<(Act, Vec<Frame>)>>,
}

impl Violations {
    /// False if the wave can go on, and its fault has the lines and acts of an earlier one, or the
    /// source allows it: two accesses are atomic there, or a thread may have returned before a barrier.
    pub fn is_news(&mut self, fault: &Fault) -> bool {
        let Some(violation) = &fault.violation else { return true };
        let mut is_atomic = |site: &Site| match site.act {
            Act::Read | Act::Write => sources::is_atomic(&self.all_frames(violation, site)),
            act => act == Act::Atomic,
        };
        if matches!(&violation.sites[..], [one, other] if is_atomic(one) && is_atomic(other)) {
            return false;
        }
        let site = |act| violation.sites.iter().find(|site| site.act == act);
        if let Some(barrier) = site(Act::End).and(site(Act::Wait))
            && !sources::has_no_return(&self.all_frames(violation, barrier))
        {
            return false;
        }
        let sites = violation.sites.iter().map(|site| (site.act, self.frames(violation, site)));
        let sites = sites.collect();
        self.seen.insert(sites) || violation.is_fatal
    }

    /// The fault's text, and a line for each site and for each call that led to it.
    pub fn describe(&mut self, fault: &Fault) -> String {
        let mut text = fault.text.clone();
        let Some(violation) = &fault.violation else { return text };
        let mut lacks_lines = false;
        for site in &violation.sites {
            let (Site { act, wave, lane, .. }, frames) = (site, self.frames(violation, site));
            let thread = wave.thread(*lane);
            text += &format!("\n  {act} by thread {thread} of block {}", wave.block);
            for (depth, frame) in frames.iter().enumerate() {
                text += if depth == 0 { " in " } else { "\n    called from " };
                let function = shortened(&frame.function);
                text += &match &frame.spot {
                    Spot::Line(file, line) => format!("{function} at {file}:{line}"),
                    Spot::Near(file, line) => format!("{function} near {file}:{line}"),
                    Spot::Offset(offset) => format!("{function}+{offset:#x}"),
                };
            }
            lacks_lines |= frames.iter().all(|frame| matches!(frame.spot, Spot::Offset(_)));
        }
        if lacks_lines {
            text += "\n  build with -g to see files and lines";
        }
        text
    }

    /// A site's frames to show, from the innermost that is in the user's own source, if any is.
    fn frames(&mut self, violation: &Violation, site: &Site) -> Vec<Frame> {
        let frames = self.all_frames(violation, site);
        let first = frames.iter().position(Frame::is_users).unwrap_or(0);
        frames.into_iter().skip(first).take(MAX_DEPTH).collect()
    }

    fn all_frames(&mut self, violation: &Violation, site: &Site) -> Vec<Frame> {
        site.call_stack.iter().flat_map(|at| self.sources.frames(&violation.code, *at)).collect()
    }
}
