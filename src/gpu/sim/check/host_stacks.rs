//! The stacks of the program's calls, for reports to name.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use nix::unistd::Pid;

use crate::gpu::sim::memory::ProgramMemory;
use crate::gpu::{Deed, HostCall};
use crate::host::symbols::{Frame, Site, Symbols};
use crate::host::unwind::Unwinder;

/// How much of a stack is read at once. Few calls lie deeper in it.
const TOP_OF_STACK: usize = 16 << 10;

#[derive(Debug)]
pub struct HostStack {
    pid: Pid,
    sites: Vec<Site>,
    frames: OnceLock<Vec<(usize, Frame)>>,
}

impl HostStack {
    /// The first time must be while the process lives.
    pub fn frames(&self) -> &[(usize, Frame)] {
        self.frames.get_or_init(|| Symbols::of(self.pid).of_calls(&self.sites))
    }

    pub fn call(&self, deed: Deed) -> HostCall {
        HostCall { deed, frames: self.frames().into() }
    }
}

/// Keeps each stack once.
#[derive(Default)]
pub struct HostStacks {
    unwinder: Option<Unwinder>,
    known: HashMap<Vec<Site>, Arc<HostStack>>,
}

impl HostStacks {
    /// `place` is the PC, the stack pointer and the frame pointer of a thread that waits in a call.
    pub fn take(&mut self, pid: Pid, place: [u64; 3], memory: &ProgramMemory) -> Arc<HostStack> {
        let top = memory.read_some(place[1], TOP_OF_STACK);
        let read = |address: u64, buffer: &mut [u8]| {
            let known = top.get(address.wrapping_sub(place[1]) as usize..);
            match known.and_then(|known| known.get(..buffer.len())) {
                Some(known) => buffer.copy_from_slice(known),
                None => return memory.read(address, buffer),
            }
            true
        };
        let mut stack = self.unwinder.as_mut().map(|it| it.unwind_from(place, &read));
        // A frame in no file is in one that has been loaded since the unwinder looked.
        stack.take_if(|it| it.sites.iter().any(|site| site.file.as_os_str().is_empty()));
        let fresh = || self.unwinder.insert(Unwinder::of(pid)).unwind_from(place, &read);
        let stack =
            self.known.entry(stack.unwrap_or_else(fresh).sites).or_insert_with_key(|sites| {
                Arc::new(HostStack { pid, sites: sites.clone(), frames: OnceLock::new() })
            });
        Arc::clone(stack)
    }
}
