//! Turns what a lane has into the addresses that its reader gets, and back.

use std::cell::RefCell;
use std::rc::Rc;

use super::address_map::{AddressMap, Content};
use super::window;
use crate::isa::{Error, Lane, Result, Space, WaveState, memory};

/// The kind of addresses that a lane is shown with.
#[derive(Clone, Debug)]
pub enum Naming {
    /// The hardware's own and relative windows, for a reader that keeps none.
    Relative,
    /// Regions, which go on meaning that lane.
    Lasting(Rc<RefCell<AddressMap>>),
}

impl Naming {
    /// The address of content that is not in memory.
    pub(super) fn content(
        &self,
        wave: &dyn WaveState,
        lane: Lane,
        content: Content,
    ) -> Result<u64> {
        let address = match self {
            Self::Relative => window::relative_address(content),
            Self::Lasting(map) => map.borrow_mut().address(&wave.info(), lane, content, 0)?,
        };
        address.ok_or_else(|| Error::Refused("the value has no address here".into()))
    }

    /// As [`Self::memory`], for a frame or one of its variables.
    pub(super) fn local(&self, wave: &mut dyn WaveState, lane: Lane, generic: u64) -> Result<u64> {
        if let Self::Lasting(map) = self
            && wave.has_one_stack()
        {
            map.borrow_mut().note_private(generic);
        }
        self.memory(wave, lane, generic)
    }

    /// The address to show for a generic one.
    pub(super) fn memory(&self, wave: &mut dyn WaveState, lane: Lane, generic: u64) -> Result<u64> {
        let Self::Lasting(map) = self else { return Ok(generic) };
        let Some((content, offset)) = memory_at(wave, generic) else { return Ok(generic) };
        Ok(map.borrow_mut().address(&wave.info(), lane, content, offset)?.unwrap_or(generic))
    }
}

/// What a wave has at an address that does not name a lane, and the offset in that. `None` for an
/// ordinary global address, and for the windows that lead to variables.
pub fn content_at(wave: &mut dyn WaveState, address: u64) -> Option<(Content, u64)> {
    if window::contains(address) {
        window::relative_content(address)
    } else {
        memory_at(wave, address)
    }
}

/// The same for a generic address.
pub(super) fn memory_at(wave: &mut dyn WaveState, generic: u64) -> Option<(Content, u64)> {
    match memory::resolve(wave, generic).ok()? {
        (Space::Global, _) => None,
        (_, offset) if memory::is_read_only(generic) => Some((Content::Arguments, offset)),
        (space, offset) => Some((Content::Memory(space), offset)),
    }
}
