//! The stacks of a job's ranks: as a server takes them, with names, and merged.

mod path;
mod symbols;
mod tree;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use symbols::name;
pub use tree::{describe, render};

use crate::debugger;
pub use crate::host::symbols::Frame;
use crate::host::symbols::Site;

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

/// A host frame as a server sends it. The node names the native ones, reading each file once for all
/// its ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Unnamed {
    /// A file, and an address in it.
    Native(Vec<u8>, u64),
    Interpreted(Frame),
}

pub type Sample = Stacks<Unnamed>;

impl From<debugger::Stacks> for Sample {
    fn from(stacks: debugger::Stacks) -> Self {
        let unnamed = |site: Site| match site.frame {
            Some(frame) => Unnamed::Interpreted(Arc::unwrap_or_clone(frame)),
            None => Unnamed::Native(site.file.into_os_string().into_encoded_bytes(), site.address),
        };
        let thread = |(index, stack): (usize, debugger::ThreadStack)| Thread {
            is_main: index == 0,
            frames: stack.sites.into_iter().map(unnamed).collect(),
            remark: stack.remark.map(Into::into),
        };
        let frame = |place: crate::shadow::Place| {
            let (file, line) = place.line.unzip();
            Frame { function: place.function.unwrap_or("??".into()), file, line, is_python: false }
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
