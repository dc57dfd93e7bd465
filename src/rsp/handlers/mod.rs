//! The answers to packets, as functions with one file for each family of packets.
//!
//! To add a packet, write its handler in the family's file and give it a line in `dispatch.rs`. If
//! the client must be told of it, add it to the reply to `qSupported` in `queries.rs`.

mod breakpoints;
mod context;
mod dispatch;
mod files;
mod lldb;
mod memory;
pub mod monitor;
mod objects;
pub mod programs;
mod queries;
mod resume;
mod script;
pub mod snapshots;
pub mod stops;
mod surveys;
mod threads;

pub use context::Context;
pub use dispatch::dispatch;
