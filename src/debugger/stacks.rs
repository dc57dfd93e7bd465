//! The call stacks of all of a process's threads and kernels.

use std::fmt::Write;

use super::gpu::KernelStack;
use crate::host::python::{Python, Threads};
use crate::host::symbols::{Frame, Site, Symbols};
use crate::host::unwind::Unwinder;
use crate::host::{Host, Pid, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// The leader first.
    pub threads: Vec<ThreadStack>,
    pub kernels: Vec<KernelStack>,
}

#[derive(Clone, Debug)]
pub struct ThreadStack {
    pub tid: Pid,
    /// Innermost first, with Python's frames in place of its interpreter's.
    pub sites: Vec<Site>,
    /// Why the sites are not all.
    pub remark: Option<&'static str>,
}

impl Stacks {
    /// Unwinds the `stopped` threads of a process. The `asleep` ones have no native frames.
    pub fn of_host(host: &mut dyn Host, pid: Pid, stopped: &[ThreadId], asleep: &[Pid]) -> Self {
        let any = stopped.first().copied().unwrap_or(ThreadId::leader(pid));
        let (mut unwinder, mut python) = (Unwinder::new(host, any), Python::of(any));
        let interpreted: Threads = python.as_mut().map(Python::threads).unwrap_or_default();
        let stack = |id: ThreadId| {
            let (mut sites, remark) = if asleep.contains(&id.tid) {
                (Vec::new(), Some("asleep in the kernel, where it cannot be stopped"))
            } else {
                let stack = unwinder.unwind(host, id);
                (stack.sites, (!stack.is_whole).then_some("the outer frames are not known"))
            };
            if let Some(python) = &python {
                sites = python.merge(&sites, interpreted.runs(host, id));
            }
            ThreadStack { tid: id.tid, sites, remark }
        };
        let all = stopped.iter().copied().chain(asleep.iter().map(|&tid| ThreadId { pid, tid }));
        let mut threads = Vec::from_iter(all.map(stack));
        threads.sort_by_key(|thread| (thread.tid != pid, thread.tid));
        Self { threads, kernels: Vec::new() }
    }

    /// Stacks whose frames have been named before.
    pub fn of_frames(threads: Vec<(Pid, Vec<Frame>)>) -> Self {
        let stack = |(tid, frames): (Pid, Vec<Frame>)| ThreadStack {
            tid,
            sites: frames.into_iter().map(Site::from).collect(),
            remark: None,
        };
        Self { threads: threads.into_iter().map(stack).collect(), kernels: Vec::new() }
    }

    /// A backtrace of each host thread.
    pub fn in_full(&self, pid: Pid) -> String {
        let (mut text, mut symbols) = (String::new(), Symbols::of(pid));
        for ThreadStack { tid, sites, remark } in &self.threads {
            let _ = writeln!(text, "Thread {pid}.{tid}:");
            for (depth, frame) in symbols.of_stack(sites).into_iter().enumerate() {
                let _ = writeln!(text, "  #{depth:<2} {}", frame.in_short());
            }
            text.extend(remark.map(|remark| format!("  ({remark})\n")));
        }
        text
    }

    /// Where the user's Python code is, in lines for a message: in one thread if that runs any, or
    /// else in the first that does.
    pub fn python_lines(&self, preferred: Option<Pid>) -> String {
        const MAX_SHOWN: usize = 8;
        let python = |thread: &ThreadStack| {
            let frames = Vec::from_iter(
                thread
                    .sites
                    .iter()
                    .filter_map(|it| it.frame.as_deref().filter(|it| it.is_python).cloned()),
            );
            let is_shown =
                |frame: &&Frame| !frame.is_installed() || frames.iter().all(Frame::is_installed);
            Some(Vec::from_iter(frames.iter().filter(is_shown).map(Frame::to_string)))
                .filter(|it| !it.is_empty())
        };
        let first = self.threads.iter().filter(|thread| Some(thread.tid) == preferred);
        let frames = first.chain(&self.threads).find_map(python).unwrap_or_default();
        let lead = |depth| if depth == 0 { "Python is in" } else { " called from" };
        let lines = frames.iter().take(MAX_SHOWN).enumerate();
        lines.map(|(depth, frame)| format!("\n  {} {frame}", lead(depth))).collect()
    }
}
