//! One violation as the user gets it, in words and as JSON.

use std::fmt;

use serde::Serialize;

use crate::gpu::Check;
use crate::isa::{Dim3, shortened};

/// How many frames of a stack are put into words.
const MAX_DEPTH: usize = 6;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub check: Check,
    pub message: String,
    pub fatal: bool,
    pub threads: Vec<Thread>,
    pub calls: Vec<Call>,
    /// A line of a suppressions file that would silence it.
    pub suppression: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Thread {
    pub action: String,
    #[serde(serialize_with = "as_array")]
    pub thread: Dim3,
    #[serde(serialize_with = "as_array")]
    pub block: Dim3,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub action: String,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The compiler has merged several lines there, and this one comes just before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub near: bool,
    /// From the start of a function that has no lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

fn as_array<S: serde::Serializer>(it: &Dim3, serializer: S) -> Result<S::Ok, S::Error> {
    [it.x, it.y, it.z].serialize(serializer)
}

impl Frame {
    fn place(&self) -> Option<String> {
        self.file.as_ref().zip(self.line).map(|(file, line)| format!("{file}:{line}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for Thread { action, thread, block, frames } in &self.threads {
            write!(f, "\n  {action} by thread {thread} of block {block}")?;
            for (depth, frame) in frames.iter().take(MAX_DEPTH).enumerate() {
                let lead = if depth == 0 { " in " } else { "\n    called from " };
                write!(f, "{lead}{}", shortened(&frame.function))?;
                match (frame.place(), frame.offset) {
                    (Some(place), _) => {
                        write!(f, " {} {place}", if frame.near { "near" } else { "at" })?
                    }
                    (None, offset) => write!(f, "+{:#x}", offset.unwrap_or(0))?,
                }
            }
        }
        if self.threads.iter().any(|it| it.frames.iter().all(|frame| frame.line.is_none())) {
            f.write_str("\n  build with -g to see files and lines")?;
        }
        for Call { action, frames } in &self.calls {
            for (depth, frame) in frames.iter().take(MAX_DEPTH).enumerate() {
                let lead = if depth == 0 { action } else { "  called" };
                write!(f, "\n  {lead} from {}", shortened(&frame.function))?;
                frame.place().map_or(Ok(()), |place| write!(f, " ({place})"))?;
            }
        }
        self.suppression.iter().try_for_each(|line| write!(f, "\n  to suppress: {line}"))
    }
}
