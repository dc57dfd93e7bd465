//! What becomes of the violations that `--check` finds: they are held against the source, told
//! from earlier ones, and put into words.

mod accesses;
mod exits;
mod policy;
mod report;
mod sources;
mod subscripts;
mod suppressions;
mod violations;

use std::path::{Path, PathBuf};

pub use policy::conclude;
pub use suppressions::Suppressions;
pub use violations::Violations;

/// The exit status of a command that has failed a check. The sanitizers for threads give it too.
pub const FAILURE_STATUS: u8 = 66;

/// Comes before any program is checked. `%p` in the name of the `report` stands for this process's id.
pub fn configure(suppressions: &[PathBuf], report: Option<&Path>) -> Result<(), String> {
    crate::gpu::SOURCE_READER.get_or_init(|| || Box::new(subscripts::Subscripts::default()));
    policy::configure(suppressions, report)
}
