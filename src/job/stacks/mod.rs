//! The stacks of a job's ranks: as a server takes them, with names, and merged.

mod symbols;
mod tree;

use serde::{Deserialize, Serialize};

pub use symbols::name;
pub use tree::{describe, render};

use crate::debugger;
pub use crate::host::symbols::Frame;

/// Frames are innermost first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread<F> {
    pub is_main: bool,
    pub frames: Vec<F>,
    /// Why the frames end early.
    pub remark: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub waves: usize,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stacks<F = Frame> {
    pub threads: Vec<Thread<F>>,
    pub kernels: Vec<Kernel>,
}

/// Host frames are a file and an address in it. The node names them, reading each file once for
/// all its ranks.
pub type Sample = Stacks<(Vec<u8>, u64)>;

impl From<debugger::Stacks> for Sample {
    fn from(stacks: debugger::Stacks) -> Self {
        let thread = |(index, (_, stack)): (usize, (_, Option<crate::host::unwind::Stack>))| {
            let remark = match &stack {
                None => Some("asleep in the kernel, where it cannot be stopped"),
                Some(stack) => (!stack.is_whole).then_some("the outer frames are not known"),
            };
            let sites = stack.unwrap_or_default().sites.into_iter();
            let frames =
                sites.map(|site| (site.file.into_os_string().into_encoded_bytes(), site.address));
            Thread { is_main: index == 0, frames: frames.collect(), remark: remark.map(Into::into) }
        };
        let frame = |place: crate::shadow::Place| {
            let (file, line) = place.line.unzip();
            Frame { function: place.function.unwrap_or("??".into()), file, line }
        };
        let kernel = |stack: debugger::KernelStack| Kernel {
            waves: stack.waves,
            frames: stack.places.into_iter().map(frame).collect(),
        };
        Self {
            threads: stacks.threads.into_iter().enumerate().map(thread).collect(),
            kernels: stacks.kernels.into_iter().map(kernel).collect(),
        }
    }
}
