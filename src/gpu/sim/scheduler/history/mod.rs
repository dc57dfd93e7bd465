//! The software GPU's history, and how a debugger moves through it.
//!
//! The `log` has epochs: a checkpoint of the resident blocks, and the turns that waves then took.
//! Whatever else happens, such as a launch, a copy or a write of the debugger's, falls between two
//! epochs. A `replay` repeats those turns on copies, so the present stays as it is. `travel` uses that
//! to find where a resume stops.

mod log;
mod replay;
mod travel;

pub use log::{Entry, Log};
pub use replay::Stage;
pub use travel::{Outcome, Travel};
