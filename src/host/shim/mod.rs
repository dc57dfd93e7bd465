//! Puts the shim into a process, so that the server hears of its crash without tracing it.
//!
//! The shim (`program`) is a few pages of code that need no library, variable or descriptor. The server
//! maps it beside the C library, and redirects that library's calls (`sites`). When it has something to
//! tell, it calls the server's `listener`. `docs/internals/architecture.md` has the whole course.

mod image;
mod listener;
mod sites;
#[allow(dead_code, reason = "the shim uses the rest")]
mod wire;

use std::mem::offset_of;

use image::Image;
use listener::Listener;
pub use listener::{Call, IoctlFilter};
use sites::{Found, Placed, Search, Sites, Use};
pub use wire::Reason;
use wire::{STACK_SIZE, Settings};

use super::arch::{JUMP_REACH, JUMP_SIZE, PAGE};
use super::maps::Mapping;
use super::{Error, Host, Pid, Result, Signal, ThreadId, procfs};

/// The room for thunks, before the image.
const THUNKS_SIZE: u64 = PAGE;
/// The kernel maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// What a shim calls the server for, besides the process's own `exec`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Duties {
    /// Comes back in each [`Call`], also in those of the process's children.
    pub tag: u64,
    pub crashes: bool,
    pub children: bool,
    pub exit: bool,
    /// Also for the `ioctl`s that the server then asks for.
    pub libraries: bool,
}

/// The outcome of [`Shims::install`].
pub enum Installation {
    Done(Shim),
    /// The loader has yet to map the C library.
    TooEarly,
    /// The program would notice a shim, or could not call the server.
    Unsupported,
}

/// All that one server's shims have in common.
pub struct Shims {
    pub listener: Listener,
    image: Image,
    sites: Sites,
}

/// The shim of one process.
#[derive(Debug)]
pub struct Shim {
    token: u64,
    settings: u64,
    control: u64,
    patches: Vec<Patch>,
    /// Whether the shim can change the process's exit status.
    pub sees_exit: bool,
}

#[derive(Debug)]
struct Patch {
    address: u64,
    original: [u8; JUMP_SIZE],
    jump: [u8; JUMP_SIZE],
}

impl Shims {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { listener: Listener::new()?, image: Image::new(), sites: Sites::default() })
    }

    /// Maps a shim into a process whose threads are all stopped. It does nothing until it is activated.
    /// `signal` is the one that the thread is about to get, and is taken if it has been queued again.
    pub fn install(
        &mut self,
        host: &mut dyn Host,
        id: ThreadId,
        signal: &mut Option<Signal>,
        duties: Duties,
    ) -> Installation {
        if procfs::has_own_seccomp_filter(id.tid) {
            return Installation::Unsupported;
        }
        let mut found = match self.sites.search(host, id.pid) {
            Search::Found(found) => found,
            Search::TooEarly => return Installation::TooEarly,
            Search::Unsupported => return Installation::Unsupported,
        };
        found.sites.retain(|placed| match placed.used_for {
            Use::Handlers | Use::Always => true,
            Use::Exit => duties.exit || duties.crashes,
            Use::Libraries | Use::Ioctls => duties.libraries,
        });
        let shim =
            host.requeue(id, signal.take()).and_then(|()| self.map(host, id, &found, duties));
        shim.inspect_err(|error| log::info!("process {} gets no shim: {error}", id.pid))
            .map_or(Installation::Unsupported, Installation::Done)
    }

    /// Whether a thread that is stopped at a system call has left the loader.
    pub fn is_past_loader(host: &mut dyn Host, id: ThreadId) -> bool {
        !host.pc(id).is_ok_and(|pc| sites::is_in_loader(host, id.pid, pc))
    }

    fn map(
        &mut self,
        host: &mut dyn Host,
        id: ThreadId,
        found: &Found,
        duties: Duties,
    ) -> Result<Shim> {
        let sites = &found.sites;
        let too_far = || Error::request("there is no room near its C library");
        self.listener.reach(host, id).map_err(|error| Error::request(error.to_string()))?;
        let addresses =
            Vec::from_iter(sites.iter().map(|it| it.site.address.wrapping_add(it.bias)));
        let size = THUNKS_SIZE + self.image.size() + STACK_SIZE;
        let start = find_room(&host.mappings(id.pid), &addresses, size).ok_or_else(too_far)?;
        let image = start + THUNKS_SIZE;

        let (mut bytes, mut patches) = (Vec::new(), Vec::new());
        for (Placed { site, bias, .. }, address) in sites.iter().zip(addresses) {
            let place = start + bytes.len() as u64;
            let (jump, thunk) =
                site.redirect(*bias, place, image + self.image.enter).ok_or_else(too_far)?;
            bytes.extend(thunk);
            patches.push(Patch { address, original: site.original, jump });
        }
        if bytes.len() as u64 > THUNKS_SIZE {
            return Err(too_far());
        }
        bytes.resize(THUNKS_SIZE as usize, 0);
        bytes.extend(self.image.placed_at(image));
        let settings = self.settings(duties, found, image + self.image.size());
        bytes[(THUNKS_SIZE + self.image.settings) as usize..][..settings.len()]
            .copy_from_slice(&settings);

        let writable = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let kind = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as u64;
        let mapped =
            host.system_call(id, libc::SYS_mmap, &[start, size, writable, kind, u64::MAX, 0])?;
        let code =
            [start, THUNKS_SIZE + self.image.data, (libc::PROT_READ | libc::PROT_EXEC) as u64];
        let result =
            if mapped == start { host.write(id.pid, start, &bytes) } else { Err(too_far()) };
        if let Err(error) = result.and_then(|()| host.system_call(id, libc::SYS_mprotect, &code)) {
            host.system_call(id, libc::SYS_munmap, &[mapped, size])?;
            return Err(error);
        }
        Ok(Shim {
            token: self.listener.token,
            settings: image + self.image.settings,
            control: image + self.image.control,
            patches,
            sees_exit: duties.exit && sites.iter().any(|placed| placed.used_for == Use::Exit),
        })
    }

    fn settings(&self, duties: Duties, found: &Found, stack: u64) -> Vec<u8> {
        let sees_ioctls = found.sites.iter().any(|placed| placed.used_for == Use::Ioctls);
        let mut bytes = vec![0; size_of::<Settings<u64>>()];
        for (offset, value) in [
            (offset_of!(Settings<u64>, token), self.listener.token),
            (offset_of!(Settings<u64>, tag), duties.tag),
            (offset_of!(Settings<u64>, catches_crashes), duties.crashes.into()),
            (offset_of!(Settings<u64>, follows_children), duties.children.into()),
            (offset_of!(Settings<u64>, calls_at_exit), duties.exit.into()),
            (offset_of!(Settings<u64>, calls_at_libraries), duties.libraries.into()),
            (offset_of!(Settings<u64>, sees_ioctls), sees_ioctls.into()),
            (offset_of!(Settings<u64>, register_at_exit), found.register_at_exit.unwrap_or(0)),
            (offset_of!(Settings<u64>, stack), stack),
        ] {
            bytes[offset..][..8].copy_from_slice(&value.to_ne_bytes());
        }
        bytes[offset_of!(Settings<u64>, name)..].copy_from_slice(&self.listener.name);
        bytes
    }
}

/// Free addresses within reach of these. Those below come first, since a heap or a stack may grow
/// into what lies above.
fn find_room(mappings: &[Mapping], near: &[u64], size: u64) -> Option<u64> {
    let ends = [LOWEST_ADDRESS].into_iter().chain(mappings.iter().map(|it| it.range.end));
    let gaps = ends.zip(mappings).map(|(start, next)| start..next.range.start);
    let gaps = Vec::from_iter(gaps.filter(|gap| gap.end.saturating_sub(gap.start) >= size));
    let lowest = *near.iter().min()?;
    let below = gaps.iter().rev().filter(|gap| gap.end <= lowest).map(|gap| gap.end - size);
    let above = gaps.iter().filter(|gap| gap.end > lowest).map(|gap| gap.start);
    below.chain(above).find(|start| near.iter().all(|it| it.abs_diff(*start) < JUMP_REACH))
}

impl Shim {
    fn setting(&self, host: &dyn Host, pid: Pid, offset: usize) -> Option<u64> {
        host.read_u64(pid, self.settings + offset as u64).ok()
    }

    /// Whether the process still runs the program that the shim was put in.
    pub fn is_there(&self, host: &dyn Host, pid: Pid) -> bool {
        self.setting(host, pid, offset_of!(Settings<u64>, token)) == Some(self.token)
    }

    /// Turns the shim on, or off so that a debugger finds the program's own code and handlers. All
    /// threads must be stopped. `signal` is as for [`Shims::install`].
    pub fn set_active(
        &self,
        host: &mut dyn Host,
        id: ThreadId,
        signal: &mut Option<Signal>,
        is_wanted: bool,
    ) -> Result<()> {
        let is_active = self.setting(host, id.pid, offset_of!(Settings<u64>, is_active)) == Some(1);
        if is_wanted && !is_active && procfs::has_own_seccomp_filter(id.tid) {
            return Ok(());
        }
        for Patch { address, original, jump } in &self.patches {
            let (old, new) = if is_wanted { (original, jump) } else { (jump, original) };
            let mut found = [0; JUMP_SIZE];
            host.read_exact(id.pid, *address, &mut found)?;
            if found == *old {
                host.write(id.pid, *address, new)?;
            }
        }
        if is_active == is_wanted {
            return Ok(());
        }
        let handled = self.settings + offset_of!(Settings<u64>, handled_signals) as u64;
        host.write(id.pid, handled, &procfs::handled_signals(id.tid).to_ne_bytes())?;
        host.requeue(id, signal.take())?;
        host.run_code(id, self.control, is_wanted.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(ranges: &[std::ops::Range<u64>], near: u64) -> Option<u64> {
        let mapping =
            |range: &std::ops::Range<u64>| Mapping { range: range.clone(), ..Mapping::default() };
        find_room(&Vec::from_iter(ranges.iter().map(mapping)), &[near], 1 << 20)
    }

    #[test]
    fn the_shim_goes_below_the_library_unless_that_is_too_far() {
        let (library, stack) = (1 << 40, 1 << 41..(1 << 41) + PAGE);
        let top = library + (1 << 24);
        assert_eq!(room(&[library..top, stack.clone()], library), Some(library - (1 << 20)));
        assert_eq!(room(&[library - (3 << 30)..top, stack.clone()], library), Some(top));
        assert_eq!(room(&[library - (3 << 30)..top + (3 << 30), stack], library), None);
    }
}
