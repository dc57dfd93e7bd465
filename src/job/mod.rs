//! How a client reaches a server, and how the ranks of a job are found.
//!
//! Each rank's server has a `control_socket`. On one node these are found in `/proc`; `records`
//! tell which other nodes have any, and `remote` asks the wavestub there. `fan_out` puts the two
//! together.

mod access;
pub mod control_socket;
mod endpoint;
pub mod fan_out;
mod listener;
mod rank;
pub mod records;
pub mod remote;
pub mod stacks;
mod tcp;

pub use access::{Access, parse_network};
pub use endpoint::Endpoint;
pub use listener::{Connection, Listener};
pub use rank::{Choice, Rank, Ranks, State};
