//! How a client reaches the server.

mod access;
mod endpoint;
mod listener;
mod tcp;

pub use access::{Access, parse_network};
pub use endpoint::Endpoint;
pub use listener::{Connection, Listener};
