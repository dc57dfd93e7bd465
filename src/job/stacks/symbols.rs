//! Names the host frames of a node's ranks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Sample, Stacks, Thread};
use crate::host::Pid;
use crate::host::symbols::Symbols;
use crate::job::Rank;

pub fn name(sample: Sample, rank: &Rank) -> Stacks {
    let mut symbols = Symbols::of(Pid::from_raw(rank.pid));
    // A call's address is the same in ranks that are in one place, and the PC is not.
    let mut name = |(depth, (file, address)): (usize, (Vec<u8>, u64))| {
        symbols.frames(Path::new(OsStr::from_bytes(&file)), address, depth > 0)
    };
    let thread = |Thread { is_main, frames, remark }: Thread<_>| Thread {
        is_main,
        frames: frames.into_iter().enumerate().flat_map(&mut name).collect(),
        remark,
    };
    Stacks { threads: sample.threads.into_iter().map(thread).collect(), kernels: sample.kernels }
}
