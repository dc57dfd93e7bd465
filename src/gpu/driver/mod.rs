//! What the back ends for vendors' drivers have in common.
//!
//! A device has a `connection`, which holds its session with the driver once there is one. The
//! `run_loop` drives a session whose driver moves waves one by one, by the goals that `resume`
//! gives them. `events` queues what the debugger must hear, and holds the driver until the debugger
//! has acknowledged it. `breakpoints` keeps patched code out of reads, and `code_uri` fetches
//! the code objects that AMD's runtime names.

pub mod breakpoints;
pub mod code_uri;
pub mod connection;
pub mod events;
pub mod resume;
pub mod run_loop;
