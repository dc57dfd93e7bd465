//! Finds where a thread's call into a GPU's runtime returns to.

use crate::gpu::callers::Callers;
use crate::host::symbols::{Frame, Symbols};
use crate::host::unwind::{Stack, Unwinder};
use crate::host::{Host, ThreadId, arch};

/// The innermost of the program's own frames, in a thread that has just returned from a runtime.
pub struct OwnCaller {
    /// How many calls have yet to return.
    pub depth: usize,
    pub frame: Frame,
    /// The PC and the stack pointer when they have.
    pub place: (u64, u64),
    /// Something of the call's line is left to do.
    pub goes_on: bool,
}

impl OwnCaller {
    pub fn find(host: &mut dyn Host, thread: ThreadId) -> Option<Self> {
        let Stack { mut sites, returns, .. } = Unwinder::new(host, thread).unwind(host, thread);
        sites.first_mut()?.address -= 1;
        let mut symbols = Symbols::of(thread.pid);
        let (depth, frame) = Callers::name(&mut symbols, &sites).own.into_iter().next()?;
        let after = symbols.frames(&sites[depth].file, sites[depth].address + 1, true);
        Some(Self { depth, goes_on: after.contains(&frame), frame, place: *returns.get(depth)? })
    }
}

/// As [`arch::return_place`], but not for a function that gdb has called, which returns to the stack.
pub fn return_place(host: &mut dyn Host, thread: ThreadId) -> Option<(u64, u64)> {
    arch::return_place(host, thread)
        .ok()
        .filter(|(pc, stack)| pc.wrapping_sub(*stack) >= arch::PAGE)
}

/// Whether the call that returns to `inner` is part of that which returns to `outer`. A jump or an
/// exception may have left that one.
pub fn is_inside(host: &dyn Host, thread: ThreadId, inner: (u64, u64), outer: (u64, u64)) -> bool {
    inner.1 <= outer.1 && host.read_u64(thread.pid, arch::return_slot(outer.1)) == Ok(outer.0)
}
