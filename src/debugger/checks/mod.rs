//! What becomes of the findings of `--check`: they are held against the source, put into words, and
//! with no client there, printed.

mod exits;
mod sources;
mod unattended;
mod violations;

pub use unattended::Unattended;
pub use violations::Violations;
