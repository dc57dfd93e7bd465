//! Tells the program's own frames from those through which it has called a GPU's runtime.

use crate::gpu::APIS;
use crate::host::symbols::{Frame, Symbols};
use crate::host::unwind::{Site, Stack, Unwinder};
use crate::host::{Host, ThreadId, arch};

/// No more calls than this lie between the program's own code and the runtime's.
const MAX_DEPTH: usize = 12;
/// Part of the name of the function that a compiler makes of `<<<...>>>`.
const STUB: &str = "__device_stub_";

/// The frames of a call into a runtime, innermost first.
pub struct Callers {
    /// The frames of the runtime, its headers and the compiler's stubs.
    passed: Vec<Frame>,
    /// The program's own, up to `main`, each with the place of its site.
    pub own: Vec<(usize, Frame)>,
}

impl Callers {
    /// Each of the sites is a call.
    pub fn name(symbols: &mut Symbols, sites: &[Site]) -> Self {
        let mut frames = Vec::new();
        for (index, Site { file, address }) in sites.iter().enumerate() {
            frames.extend(symbols.frames(file, *address, true).into_iter().map(|it| (index, it)));
        }
        if let Some(main) = frames.iter().position(|(_, frame)| frame.function == "main") {
            frames.truncate(main + 1);
        }
        let is_passed = |(index, frame): &(usize, Frame)| *index < MAX_DEPTH && is_plumbing(frame);
        let mut count = frames.iter().rposition(is_passed).map_or(0, |last| last + 1);
        // nvcc calls its stub, which has the kernel's mangled name, from a function with the plain one.
        if let Some((_, next)) = frames.get(count) {
            let mangled = mangled(&next.function);
            count += usize::from(frames[..count].iter().any(|it| it.1.function.contains(&mangled)));
        }
        let own = frames.split_off(count.min(frames.len().saturating_sub(1)));
        Self { passed: frames.into_iter().map(|(_, frame)| frame).collect(), own }
    }

    /// Whether the call is not seen to launch some other kernel.
    pub fn may_launch(&self, kernel: &str) -> bool {
        let (plain, mangled) = (format!("{STUB}_{}", identifier(kernel)), mangled(kernel));
        let mut stubs =
            self.passed.iter().map(|it| &it.function).filter(|it| it.contains(STUB)).peekable();
        stubs.peek().is_none() || stubs.any(|it| identifier(it) == plain || it.contains(&mangled))
    }
}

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
        let Stack { mut sites, returns, .. } = Unwinder::new(host, thread).unwind(thread);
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

/// A runtime's headers wrap its functions in templates of the same names.
fn is_plumbing(frame: &Frame) -> bool {
    let name = identifier(&frame.function);
    let is_of_api = APIS.iter().any(|api| api.has_function(name));
    let is_in_source = frame.file.as_ref().is_some_and(|file| !file.contains("/include/"));
    name.contains(STUB) || (is_of_api && !is_in_source)
}

/// A function's name without its namespaces and arguments.
fn identifier(function: &str) -> &str {
    let name = function.split('<').next().unwrap_or(function);
    let name = name.rsplit("::").next().unwrap_or(name);
    name.split('(').next().unwrap_or(name)
}

fn mangled(function: &str) -> String {
    format!("{}{}", identifier(function).len(), identifier(function))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_rules_out_other_kernels() {
        let through = |name| Callers { passed: vec![Frame::named(name)], own: Vec::new() };
        for stub in ["grid::__device_stub__fill<float>", "__device_stub__ZN4grid4fillIfEEvPT_"] {
            assert!(through(stub).may_launch("grid::fill<float>"));
            assert!(!through(stub).may_launch("fil") && !through(stub).may_launch("refill"));
        }
        assert!(through("cuLaunchKernel").may_launch("fill"));
    }
}
