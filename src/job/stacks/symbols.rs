//! Names the host frames of a node's ranks.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::{Sample, Stacks, Thread, Unnamed};
use crate::host::Pid;
use crate::host::symbols::{Site, Symbols};
use crate::job::Rank;

pub fn name(sample: Sample, rank: &Rank) -> Stacks {
    let mut symbols = Symbols::of(Pid::from_raw(rank.pid));
    let site = |frame| match frame {
        Unnamed::Native(file, address) => {
            Site { file: OsString::from_vec(file).into(), address, frame: None }
        }
        Unnamed::Interpreted(frame) => frame.into(),
    };
    let thread = |Thread { is_main, frames, remark }: Thread<_>| Thread {
        is_main,
        frames: symbols.of_stack(&Vec::from_iter(frames.into_iter().map(site))),
        remark,
    };
    Stacks { threads: sample.threads.into_iter().map(thread).collect(), kernels: sample.kernels }
}
