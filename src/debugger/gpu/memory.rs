//! Reads and writes the part of a process's addresses that the GPU answers for.

use std::borrow::Cow;
use std::ops::Range;

use super::code::{Storage, StorageKind};
use super::device_control::DeviceControl;
use super::inspector::Inspector;
use super::router::{self, Location, Viewer, Viewpoint};
use crate::debugger::{Error, Result, refuse};
use crate::gpu;
use crate::host::{Host, Pid, unreachable_memory};
use crate::isa::{Lane, Space, memory};
use crate::shadow::address_map::{self, Content, Owner, Region};
use crate::shadow::{self, window};

/// How far the GPU has got with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// So many leading bytes have been read or written.
    Done(usize),
    /// So many leading bytes are in the host's memory, at this address.
    Host { address: u64, length: usize },
}

/// The viewpoint of one of the client's threads.
struct ThreadViewpoint<'a> {
    device: &'a mut DeviceControl,
    host: &'a dyn Host,
    pid: Pid,
    viewer: Option<Viewer>,
}

impl Viewpoint for ThreadViewpoint<'_> {
    fn content_at(&mut self, address: u64) -> Option<(Content, u64)> {
        if let Some((wave, _)) = self.viewer
            && let Ok(mut state) = self.device.wave(wave)
        {
            return shadow::content_at(state.as_mut(), address);
        }
        match self.device.raw().apertures()?.resolve(address) {
            (Space::Global, _) => None,
            (space, offset) => Some((Content::Memory(space), offset)),
        }
    }

    fn read_pointer(&mut self, address: u64) -> Option<u64> {
        if self.host.can_access(self.pid, address) {
            return self.host.read_u64(self.pid, address).ok();
        }
        let mut word = [0; 8];
        let count = self.device.read(address, &mut word);
        (count == Ok(word.len())).then(|| u64::from_le_bytes(word))
    }
}

impl Inspector {
    pub fn locate(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: u64,
    ) -> Result<Location> {
        let mut viewpoint =
            ThreadViewpoint { device: &mut self.device, host, pid: self.pid, viewer };
        router::locate(&self.code, &self.addresses.borrow(), &mut viewpoint, address)
    }

    /// The region that has a made-up address, and the offset in it.
    pub fn region_at(&self, address: u64) -> Option<(Region, u64)> {
        self.addresses.borrow().find(address)
    }

    /// The made-up address for what a lane has at a hardware address. Any other stays as it is.
    pub fn lasting_address(&mut self, (wave, lane): Viewer, address: u64) -> u64 {
        if self.code.at(address).is_some() || window::contains(address) {
            return address;
        }
        let shown = self.with_lane(wave, lane, |view, _, state| view.shown_address(state, address));
        shown.ok().and_then(|shown| shown.ok()).unwrap_or(address)
    }

    /// Reads from whichever has the first byte, as far as its part goes.
    pub fn read(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<Access> {
        let ((wave, lane), content, offset) = match self.locate(host, viewer, address)? {
            Location::Region(region, offset) => {
                (self.holder(region, viewer)?, region.content, offset)
            }
            Location::Relative(content, offset) => (required(viewer)?, content, offset),
            Location::Expired => return Err(expired()),
            Location::Window => {
                let (wave, lane) = required(viewer)?;
                let count = self.with_lane(wave, lane, |view, code, state| {
                    view.read_window(code, state, address, buffer)
                })?;
                return Ok(Access::Done(count?));
            }
            Location::Code => return self.read_image(address, buffer),
            Location::Placeholder(address) => return self.read_image(address, buffer),
            Location::Global { address, storage } => {
                return self.access_global(
                    host,
                    address,
                    storage,
                    buffer.len(),
                    |device, length| device.read(address, &mut buffer[..length]),
                );
            }
        };
        let count = self.with_lane(wave, lane, |view, code, state| {
            view.read_content(code, state, content, offset, buffer)
        })?;
        Ok(Access::Done(count?))
    }

    /// Writes to whichever has the first byte, as far as its part goes.
    pub fn write(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: u64,
        data: &[u8],
    ) -> Result<Access> {
        if self.code.doubles().is_managed_pointer(address) {
            return refuse(
                "in host code this name is a pointer to the managed variable; set `*NAME`",
            );
        }
        let ((wave, lane), content, offset) = match self.locate(host, viewer, address)? {
            Location::Region(region, offset) => {
                (self.holder(region, viewer)?, region.content, offset)
            }
            Location::Relative(content, offset) => (required(viewer)?, content, offset),
            Location::Expired => return Err(expired()),
            Location::Window => {
                return refuse("a wave's x86 stack is made up, and cannot be changed");
            }
            Location::Code => return refuse("GPU code cannot be changed"),
            Location::Placeholder(_) => {
                return refuse(
                    "the program has not loaded this GPU variable yet; set it at a later stop",
                );
            }
            Location::Global { address, storage } => {
                router::check_live(storage)?;
                self.invalidate_view();
                return self.access_global(host, address, storage, data.len(), |device, length| {
                    device.raw_mut().write(address, &data[..length])
                });
            }
        };
        let result = self.with_lane(wave, lane, |view, code, state| {
            view.write_content(code, state, content, offset, data)
        })?;
        self.invalidate_view();
        Ok(result.map(|()| Access::Done(data.len()))?)
    }

    /// These bytes as the program must have them at `address`, or in a register: with the hardware's form of each
    /// pointer that only the debugger could follow.
    pub fn for_program<'a>(
        &mut self,
        host: &dyn Host,
        viewer: Option<Viewer>,
        address: Option<u64>,
        data: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        // The address that a managed variable has in a host frame is that of its double.
        if let Ok(pointer) = data.try_into().map(u64::from_le_bytes)
            && let Ok(Location::Global { storage: Some(storage), .. }) =
                self.locate(host, None, pointer)
            && storage.kind == StorageKind::Managed
        {
            return Ok(storage.address.to_le_bytes().to_vec().into());
        }
        // A pointer in the hardware's form means the memory of whichever lane loads it.
        let user = match address.and_then(|address| self.region_at(address)) {
            Some((Region { owner: Owner::Lane(wave, lane), .. }, _)) => Some((wave, lane)),
            Some((region, _)) => self.holder(region, viewer).ok(),
            None => viewer,
        };
        let mut bytes = Cow::Borrowed(data);
        for (at, pointer) in address_map::issued_addresses(data) {
            let generic = self.hardware_address(pointer, user)?.to_le_bytes();
            bytes.to_mut()[at..at + generic.len()].copy_from_slice(&generic);
        }
        Ok(bytes)
    }

    /// The address by which a lane reaches what a made-up address names.
    pub(super) fn hardware_address(&mut self, pointer: u64, user: Option<Viewer>) -> Result<u64> {
        let (region, offset) = self.region_at(pointer).ok_or_else(expired)?;
        let Some(space @ (Space::Private | Space::Shared)) = region.content.space() else {
            return refuse(
                "that address exists only in the debugger; the program could not use it",
            );
        };
        if let Some((wave, lane)) = user {
            let mut state = self.device.wave(wave)?;
            let is_own = match region.owner {
                Owner::Lane(..) => region.owner == Owner::Lane(wave, lane),
                Owner::Block { .. } => region.is_seen_by(&state.info()),
            };
            if is_own {
                return Ok(memory::generic(state.as_mut(), space, offset)?);
            }
        }
        refuse(
            "that address is in the memory of another lane or block, which this one cannot reach",
        )
    }

    /// A lane that has a region's memory.
    pub(super) fn holder(&mut self, region: Region, viewer: Option<Viewer>) -> Result<Viewer> {
        let first = match region.owner {
            Owner::Lane(wave, lane) => (wave, lane),
            Owner::Block { .. } => (region.wave, Lane(0)),
        };
        let may_serve = viewer.filter(|_| matches!(region.owner, Owner::Block { .. }));
        for (wave, lane) in may_serve.into_iter().chain([first]) {
            if self.device.wave(wave).is_ok_and(|state| region.is_seen_by(&state.info())) {
                return Ok((wave, lane));
            }
        }
        match region.owner {
            Owner::Lane(..) => Err(expired()),
            Owner::Block { .. } => {
                let wave = region.find_wave(&self.device.waves());
                Ok((wave.ok_or_else(expired)?, Lane(0)))
            }
        }
    }

    /// Reads code, or the data of a code object that the device does not have.
    fn read_image(&self, address: u64, buffer: &mut [u8]) -> Result<Access> {
        let count = self.code.at(address).map_or(0, |object| {
            let (shadow, offset) =
                (&object.placed.shadow, address.wrapping_sub(object.placed.bias));
            if shadow.is_code(offset) {
                shadow.read_code(offset, buffer)
            } else if self.device.is_lost() || self.code.is_partly_loaded(object) {
                0
            } else {
                shadow.read_data(offset, buffer)
            }
        });
        if count == 0 {
            return refuse("this part of the GPU code has no value until the program loads it");
        }
        Ok(Access::Done(count))
    }

    /// Tries an access on the device, and otherwise leaves it to the host.
    fn access_global(
        &mut self,
        host: &dyn Host,
        address: u64,
        storage: Option<Storage>,
        length: usize,
        on_device: impl FnOnce(&mut DeviceControl, usize) -> gpu::Result<usize>,
    ) -> Result<Access> {
        let length = storage.map_or(length, |storage| storage.part_of(length));
        match on_device(&mut self.device, length) {
            Ok(0) | Err(gpu::Error::Lost(_)) => {}
            result => return Ok(Access::Done(result?)),
        }
        // Where a device has its memory, the host would read zeros, and lose what is written.
        let may_be_hidden = storage.is_some() || self.device.raw().hides_in_host();
        if may_be_hidden && !host.can_access(self.pid, address) {
            return Err(unreachable_memory(address).into());
        }
        Ok(Access::Host { address, length: self.code.doubles().host_extent(address, length) })
    }

    /// The addresses of the managed variables that the runtime has made.
    pub(super) fn managed_variables(&mut self, host: &dyn Host) -> Vec<Range<u64>> {
        let mut viewpoint =
            ThreadViewpoint { device: &mut self.device, host, pid: self.pid, viewer: None };
        self.code.doubles().managed_variables(&mut |at| viewpoint.read_pointer(at))
    }

    /// The address ranges that are not the host's.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let apertures = self.device.raw().apertures();
        let apertures = apertures.into_iter().flat_map(|it| [it.shared, it.private]);
        apertures.chain(address_map::data_ranges()).collect()
    }
}

fn required(viewer: Option<Viewer>) -> Result<Viewer> {
    viewer.map_or_else(
        || refuse("only a stopped wave has this address; select one with `thread`"),
        Ok,
    )
}

fn expired() -> Error {
    Error::Refused("the lane or block that had this address has ended".into())
}
