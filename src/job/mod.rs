//! How a client reaches the server.

mod endpoint;
mod listener;

pub use endpoint::Endpoint;
pub use listener::{Connection, Listener};
