//! Says whose memory an address is. Reads, writes, conditions and watchpoints all ask here.

use super::code::{CodeObjects, LoadState, Storage, StorageKind};
use crate::debugger::{Result, refuse};
use crate::isa::{Lane, WaveId};
use crate::shadow::address_map::{self, AddressMap, Content, Region};
use crate::shadow::window;

/// A stopped lane that looks at memory.
pub type Viewer = (WaveId, Lane);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// At an offset in a region, which names its lane or block.
    Region(Region, u64),
    /// In a region whose lane or block has ended.
    Expired,
    /// At an offset in the copy of whichever lane is looking.
    Relative(Content, u64),
    /// In a window that leads the lane that is looking to its variables.
    Window,
    /// Among the instructions of a code object.
    Code,
    /// At this address in the data of a code object that the device does not have yet.
    Placeholder(u64),
    /// At this address of the program's, which either the device or the host has. `storage` is there
    /// if the client knows the bytes as part of a variable, perhaps by another address.
    Global { address: u64, storage: Option<Storage> },
}

/// What the router must ask of the one who is looking.
pub trait Viewpoint {
    /// What the lane that is looking has at a hardware address or in a relative window, if anything.
    fn content_at(&mut self, address: u64) -> Option<(Content, u64)>;

    /// Reads a pointer from global memory.
    fn read_pointer(&mut self, address: u64) -> Option<u64>;
}

pub fn locate(
    code: &CodeObjects,
    addresses: &AddressMap,
    viewpoint: &mut dyn Viewpoint,
    address: u64,
) -> Result<Location> {
    if address_map::is_issued(address) {
        let found = addresses.find(address);
        return Ok(
            found.map_or(Location::Expired, |(region, offset)| Location::Region(region, offset))
        );
    }
    let storage = code.doubles().storage(address, &mut |at| viewpoint.read_pointer(at))?;
    let address = storage.map_or(address, |storage| storage.address);
    if code.is_code(address) {
        return Ok(Location::Code);
    } else if code.at(address).is_some_and(|object| object.state == LoadState::Placeholder) {
        return Ok(Location::Placeholder(address));
    }
    Ok(match viewpoint.content_at(address) {
        Some((content, offset)) => Location::Relative(content, offset),
        None if window::contains(address) => Location::Window,
        None => Location::Global { address, storage },
    })
}

/// Refuses to write or watch what only holds the value that a variable will start with.
pub fn check_live(storage: Option<Storage>) -> Result<()> {
    if storage.is_some_and(|storage| storage.kind == StorageKind::Initializer) {
        return refuse("the program has not made this managed variable yet; try at a later stop");
    }
    Ok(())
}
