//! How a client reaches a server, and how the ranks of a job are found.
//!
//! Each rank's server has a `door`. On one node the doors are found in `/proc`; `records` tell which
//! other nodes have any, and `remote` asks the wavestub there. `survey` puts the two together.

mod access;
pub mod door;
mod endpoint;
mod listener;
mod rank;
pub mod records;
pub mod remote;
pub mod stacks;
pub mod survey;
mod tcp;

pub use access::{Access, parse_network};
pub use endpoint::Endpoint;
pub use listener::{Connection, Listener};
pub use rank::{Choice, Rank, Ranks, State};
