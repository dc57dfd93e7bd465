//! The limit on open descriptors, which a server raises for itself and not for its programs.

use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The soft and the hard limit that this process began with, once it has raised the first.
static ORIGINAL: OnceLock<(u64, u64)> = OnceLock::new();

pub fn raise_descriptor_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        ORIGINAL.get_or_init(|| (soft, hard));
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// May be called between `fork` and `exec`.
pub fn restore_descriptor_limit() {
    if let Some(&(soft, hard)) = ORIGINAL.get() {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
    }
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}
