//! Holds what checks find against the source, and tells a new finding from one more of the same.

use std::collections::BTreeSet;

use super::policy;
use super::report::{self, Call, Report, Thread};
use super::sources::{self, Frame, Sources, Spot};
use crate::gpu::callers::Callers;
use crate::gpu::{Act, Check, Fault, HostCall, Proviso, Site, Violation};
use crate::host::symbols;

/// How many frames of a site tell it from others.
const MAX_DEPTH: usize = 6;

/// An unrolled loop has many instructions for one line, so findings go by lines. Those with fewer than
/// two sites in kernels may also go by the host's calls.
type Identity = (Check, BTreeSet<(Act, Vec<Frame>)>, Vec<Vec<report::Frame>>);

#[derive(Default)]
pub struct Violations {
    sources: Sources,
    seen: BTreeSet<Identity>,
}

impl Violations {
    /// False if the wave can go on, and its fault is as an earlier one, is suppressed, or is allowed
    /// by the source.
    pub fn is_news(&mut self, fault: &Fault) -> bool {
        let Some(violation) = &fault.violation else { return true };
        if violation.is_fatal {
            return true;
        }
        let identity = self.identity(violation);
        if self.is_allowed(violation) || !self.seen.insert(identity) {
            return false;
        }
        let sites = violation.sites.iter().flat_map(|site| self.all_frames(violation, site));
        let calls = violation.calls.iter().flat_map(|call| &call.frames).map(|(_, it)| on_host(it));
        let frames: Vec<_> = sites.map(on_device).chain(calls).collect();
        let names = frames.iter().flat_map(|it| it.file.iter().chain([&it.function]));
        !policy::silences(violation.check, names.map(String::as_str))
    }

    fn identity(&mut self, violation: &Violation) -> Identity {
        let Violation { check, sites, calls, .. } = violation;
        let mut site = |site: &Site| {
            let mut frames = self.frames(violation, site);
            frames.truncate(MAX_DEPTH);
            // A division or a maths function is a few steps on a line, and `x += 1` two accesses.
            let is_by_line = matches!(check, Check::Nans | Check::Races);
            frames.iter_mut().filter(|_| is_by_line).for_each(|it| it.column = None);
            (if is_by_line && site.act == Act::Read { Act::Write } else { site.act }, frames)
        };
        let calls = calls.iter().filter(|_| sites.is_empty()).map(own_frames);
        (*check, sites.iter().map(&mut site).collect(), calls.collect())
    }

    /// Two accesses are atomic in the source, a thread may have returned before a barrier, a leak is
    /// the runtime's own, or the violation's proviso is not met.
    fn is_allowed(&mut self, violation: &Violation) -> bool {
        if violation.check == Check::Leaks {
            let is_in_rocr =
                |call: &HostCall| call.frames.iter().any(|(_, it)| it.function.contains("hsa"));
            return violation
                .calls
                .iter()
                .any(|call| is_in_rocr(call) && !callers(call).is_allocation());
        }
        let mut is_atomic = |site: &Site| match site.act {
            Act::Read | Act::Write => {
                let frames = self.all_frames(violation, site);
                self.sources.is_atomic(&frames)
            }
            act => act == Act::Atomic,
        };
        if matches!(&violation.sites[..], [one, other] if is_atomic(one) && is_atomic(other)) {
            return true;
        }
        let site = |act| violation.sites.iter().find(|site| site.act == act);
        if let Some(barrier) = site(Act::End).and(site(Act::Wait)) {
            return !sources::has_no_return(&self.all_frames(violation, barrier));
        }
        let frames =
            site(Act::Arithmetic).map(|site| self.all_frames(violation, site)).unwrap_or_default();
        match violation.proviso {
            Proviso::None => false,
            Proviso::InOwnCode => !frames.first().is_some_and(Frame::is_users),
            Proviso::InMathsLibrary => !self.sources.is_in_maths_library(&frames),
        }
    }

    /// Puts a fault into words, and into the file of `--report`.
    pub fn report(&mut self, fault: &Fault) -> String {
        let Some(violation) = &fault.violation else { return fault.text.clone() };
        let thread = |site: &Site| Thread {
            action: site.act.to_string(),
            thread: site.wave.thread(site.lane),
            block: site.wave.block,
            frames: self.frames(violation, site).into_iter().map(on_device).collect(),
        };
        let threads: Vec<_> = violation.sites.iter().map(thread).collect();
        let call =
            |call: &HostCall| Call { action: call.deed.to_string(), frames: own_frames(call) };
        let calls: Vec<_> = violation.calls.iter().map(call).collect();
        let mut frames =
            threads.iter().flat_map(|it| &it.frames).chain(calls.iter().flat_map(|it| &it.frames));
        let (check, fatal) = (violation.check, violation.is_fatal);
        let suppression = frames
            .next()
            .filter(|_| !fatal)
            .map(|it| format!("{check}:{}", pattern_for(&it.function)));
        let report =
            Report { check, message: fault.text.clone(), fatal, threads, calls, suppression };
        let text = report.to_string();
        policy::keep(report);
        text
    }

    /// A site's frames to show, from the innermost that is in the user's own source, if any is.
    fn frames(&mut self, violation: &Violation, site: &Site) -> Vec<Frame> {
        let mut frames = self.all_frames(violation, site);
        let in_library = || frames.iter().position(|it| !it.is_in(&["/include/hip/"]));
        frames.split_off(frames.iter().position(Frame::is_users).or_else(in_library).unwrap_or(0))
    }

    fn all_frames(&mut self, violation: &Violation, site: &Site) -> Vec<Frame> {
        site.call_stack.iter().flat_map(|at| self.sources.frames(&violation.code, *at)).collect()
    }
}

/// Matches a function and no other, but for its template's other instances.
fn pattern_for(function: &str) -> String {
    match function.split_once('<') {
        Some((template, _)) => format!("^{template}<"),
        None => format!("^{function}$"),
    }
}

/// AMD's own runtime is many calls deep when it comes to the driver.
fn callers(call: &HostCall) -> Callers {
    Callers::among(call.frames.clone(), 32)
}

fn own_frames(call: &HostCall) -> Vec<report::Frame> {
    callers(call).own.iter().map(|(_, frame)| on_host(frame)).collect()
}

fn on_host(frame: &symbols::Frame) -> report::Frame {
    let symbols::Frame { function, file, line, .. } = frame.clone();
    report::Frame { function, file, line, ..Default::default() }
}

fn on_device(Frame { function, spot, .. }: Frame) -> report::Frame {
    let frame =
        report::Frame { function, near: matches!(spot, Spot::Near(..)), ..Default::default() };
    match spot {
        Spot::Line(file, line) | Spot::Near(file, line) => {
            report::Frame { file: Some(file), line: Some(line), ..frame }
        }
        Spot::Offset(offset) => report::Frame { offset: Some(offset), ..frame },
    }
}
