//! What becomes of the violations that `--check` finds: they are held against the source, told
//! from earlier ones, and put into words.

mod exits;
mod policy;
mod report;
mod sources;
mod suppressions;
mod violations;

pub use policy::{conclude, configure};
pub use suppressions::Suppressions;
pub use violations::Violations;

/// The exit status of a command that has failed a check. The sanitizers for threads give it too.
pub const FAILURE_STATUS: u8 = 66;
