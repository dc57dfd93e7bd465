//! What the test binaries share. `docs/testing.md` describes the whole arrangement.

#![allow(dead_code, reason = "each test binary uses a different part")]

pub mod program;
pub mod settings;
pub mod toolchain;
