//! What the test binaries share. `docs/internals/testing.md` describes the whole arrangement.

#![allow(dead_code, reason = "each test binary uses a different part")]

pub mod client;
pub mod damage;
pub mod gdb;
pub mod machine;
pub mod mi;
pub mod noise;
pub mod process;
pub mod program;
pub mod random;
pub mod server;
pub mod settings;
pub mod sim;
pub mod suite;
pub mod toolchain;
pub mod trial;
