//! Chooses the frames by which a thread is compared with other ranks'.

use super::{Frame, Thread};
use crate::gpu::VENDORS;

/// Where a thread's own frames begin.
const FIRST_FUNCTIONS: [&str; 2] = ["main", "MAIN__"];
/// What runs before a thread's own frames.
const START_UP: [&str; 9] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "__libc_start_main_impl",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
];
/// How the calls of MPI and its like begin.
const MESSAGE_CALLS: [&str; 5] = ["MPI_", "PMPI_", "mpi_", "pmpi_", "shmem_"];

/// Ranks that wait in such a call spin, each at another place inside.
fn is_library_call(frame: &Frame) -> bool {
    let is_gpu_call = |start: &&str| {
        frame.function.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    MESSAGE_CALLS.iter().any(|start| frame.function.starts_with(start))
        || (frame.line.is_none() && VENDORS.iter().flat_map(|vendor| vendor.calls).any(is_gpu_call))
}

/// Outermost first.
pub fn path(thread: &Thread<Frame>, is_full: bool) -> Vec<Frame> {
    let mut frames: Vec<_> = thread.frames.iter().rev().cloned().collect();
    let first = frames.iter().position(|frame| FIRST_FUNCTIONS.contains(&&*frame.function));
    let has_python = frames.iter().any(|frame| frame.is_python);
    if !is_full && has_python {
        frames = python_path(&frames);
    } else if !is_full {
        let is_start_up = |frame: &&Frame| {
            frame.function.starts_with("?? in libc.") || START_UP.contains(&&*frame.function)
        };
        // In a stripped program `_start` has no name.
        let entry = usize::from(frames.get(1).is_some_and(|it| it.function == "__libc_start_main"));
        let own = entry + frames[entry..].iter().take_while(is_start_up).count();
        frames.drain(..first.unwrap_or(if own < frames.len() { own } else { 0 }));
        let call = frames.iter().position(is_library_call);
        frames.truncate(call.map_or(frames.len(), |call| call + 1));
    }
    let remark = thread.remark.iter().filter(|_| is_full || has_python || first.is_none());
    remark.map(|remark| Frame::named(format!("({remark})"))).chain(frames).collect()
}

/// The user's own lines, and what the last of them has called. Both are outermost first.
fn python_path(frames: &[Frame]) -> Vec<Frame> {
    let frames = &frames[frames.iter().take_while(|frame| !frame.is_python).count()..];
    let innermost = frames.iter().rposition(|frame| frame.is_python).unwrap_or(0);
    let call = frames[innermost..].iter().position(|it| !it.is_python && is_library_call(it));
    let (frames, call) = frames.split_at(call.map_or(frames.len(), |call| innermost + call));
    // The whole program may be an installed package.
    let has_own = frames.iter().any(|frame| frame.is_python && !frame.is_installed());
    let last =
        frames.iter().rposition(|it| it.is_python && !(has_own && it.is_installed())).unwrap_or(0);
    let (outer, inner) = frames.split_at(last + 1);
    let own = outer.iter().filter(|it| it.is_python && !(has_own && it.is_installed()));
    let mut path = Vec::from_iter(own.cloned());
    if let Some(called) = inner.iter().find(|frame| frame.is_python) {
        path.push(Frame::named(&called.function));
    } else {
        path.extend(inner.iter().filter(|frame| frame.line.is_some()).cloned());
        path.extend(inner.last().filter(|it| it.line.is_none() && call.is_empty()).cloned());
    }
    path.into_iter().chain(call.first().cloned()).collect()
}
