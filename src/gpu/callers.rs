//! Tells the program's own frames from those through which it has called a GPU's runtime.

use super::APIS;
use crate::host::symbols::{Frame, Site, Symbols};

/// No more calls than this lie between the program's own code and the runtime's.
const MAX_DEPTH: usize = 12;
/// Part of the name of the function that a compiler makes of `<<<...>>>`.
const STUB: &str = "__device_stub_";

/// The frames of a call into a runtime, innermost first.
pub struct Callers {
    /// The frames of the runtime, its headers and the compiler's stubs.
    passed: Vec<Frame>,
    /// The program's own, up to `main` or the first of Python's, each with the place of its site.
    pub own: Vec<(usize, Frame)>,
}

impl Callers {
    /// Each of the sites is a call.
    pub fn name(symbols: &mut Symbols, sites: &[Site]) -> Self {
        Self::among(symbols.of_calls(sites), MAX_DEPTH)
    }

    /// Each frame comes with the place of its site. Those from `depth` on are the program's own.
    pub fn among(mut frames: Vec<(usize, Frame)>, depth: usize) -> Self {
        let script = frames.iter().rposition(|(_, frame)| frame.is_python);
        if let Some(last) = script.or(frames.iter().position(|(_, it)| it.function == "main")) {
            frames.truncate(last + 1);
        }
        let is_passed = |(index, frame): &(usize, Frame)| *index < depth && is_plumbing(frame);
        let mut count = frames.iter().rposition(is_passed).map_or(0, |last| last + 1);
        // nvcc calls its stub, which has the kernel's mangled name, from a function with the plain one.
        if let Some((_, next)) = frames.get(count) {
            let mangled = mangled(&next.function);
            count += usize::from(frames[..count].iter().any(|it| it.1.function.contains(&mangled)));
        }
        let own = frames.split_off(count.min(frames.len().saturating_sub(1)));
        Self { passed: frames.into_iter().map(|(_, frame)| frame).collect(), own }
    }

    /// Whether the program has called a function that allocates. A runtime does for itself in others.
    pub fn is_allocation(&self) -> bool {
        self.passed.last().is_some_and(|it| it.function.to_lowercase().contains("alloc"))
    }

    /// Whether the call is not seen to launch some other kernel.
    pub fn may_launch(&self, kernel: &str) -> bool {
        let (plain, mangled) = (format!("{STUB}_{}", identifier(kernel)), mangled(kernel));
        let mut stubs =
            self.passed.iter().map(|it| &it.function).filter(|it| it.contains(STUB)).peekable();
        stubs.peek().is_none() || stubs.any(|it| identifier(it) == plain || it.contains(&mangled))
    }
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
