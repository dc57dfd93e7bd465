//! Every address that the server makes up, and whose memory each one names.
//!
//! All lie under one prefix, in the kernel's half of the address space. No process has memory there,
//! and gdb for x86-64 and for aarch64 both pass such addresses on unchanged.
//!
//! gdb believes that all threads see one memory. So whatever can become a value's address is a
//! [`Region`] that names its lane or block. The few fixed windows that answer for the selected lane
//! are only read on the way to a variable: see [`super::window`].

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::small_floats::Format;
use crate::isa::{Dim3, Error, FastMap, FastSet, Lane, Result, Space, WaveId, WaveInfo, memory};

const PREFIX: u64 = 0xffff << 48;
pub(super) const AREA_SIZE: u64 = 1 << 40;

const fn areas(first: u64, count: u64) -> Range<u64> {
    PREFIX + first * AREA_SIZE..PREFIX + (first + count) * AREA_SIZE
}

// The first area is left empty, since programs use the prefix alone as a mask.
const _: () = assert!(memory::CONSTANT.start == areas(1, 1).start);
/// The made-up `link_map`s of shadows, for a gdb that walks the loader's list.
pub const LINK_MAPS: Range<u64> = areas(2, 1);
/// The tombstones of code objects that have no room for one of their own.
pub(super) const TOMBSTONES: Range<u64> = areas(3, 1);
pub(super) const WINDOWS: Range<u64> = areas(4, 12);
/// Where code objects are listed until they are loaded.
pub const PLACEHOLDERS: Range<u64> = areas(16, 48);
/// The areas above are left out, since a GPU with 48-bit addresses has global memory there.
const REGIONS: Range<u64> = areas(64, 64);

/// The most bytes in a value that is not in memory.
pub(super) const MAX_VALUE: u64 = 1 << 10;
/// The size of a region that shows an address space. No GPU gives a lane or a block more.
const SPACE_SIZE: u64 = 1 << 24;
/// With fewer regions than this, those of ended waves are not worth looking for.
const MIN_CROWD: usize = 1 << 16;

/// The start of the next region. All processes share it, as gdb keeps values from run to run.
static NEXT_REGION: AtomicU64 = AtomicU64::new(REGIONS.start);

/// The ranges that hold data which only the server can supply.
pub fn data_ranges() -> [Range<u64>; 3] {
    [memory::CONSTANT, WINDOWS, REGIONS]
}

/// Whether an address is in a region, of a wave that may have ended since.
pub fn is_issued(address: u64) -> bool {
    (REGIONS.start..NEXT_REGION.load(Ordering::Relaxed).min(REGIONS.end)).contains(&address)
}

/// The offset and the value of each issued address among these bytes, aligned or not.
pub fn issued_addresses(data: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    let words = data.windows(size_of::<u64>()).map(crate::bytes::little_endian);
    words.enumerate().filter(|(_, word)| is_issued(*word))
}

/// What a lane has at some made-up addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// Private, shared or constant memory.
    Memory(Space),
    /// Constant memory that holds the arguments of an optimized kernel, and refuses writes.
    Arguments,
    /// `threadIdx` and its kin.
    Builtins,
    /// The value of a variable that is not in memory. Frames are counted from the innermost.
    Value { frame: usize, slot: usize },
    /// The small float at this generic address, as a `float`.
    Float { format: Format, address: u64 },
    /// What a function has just returned, by its index in the innermost frame's shadow.
    Result { index: usize },
    /// Where gdb looks for the variables of a lane that is not in their frame. Nothing can be read.
    Absent,
}

impl Content {
    /// The address space that this shows, offset for offset.
    pub fn space(self) -> Option<Space> {
        match self {
            Self::Memory(space) => Some(space),

            Self::Arguments => Some(Space::Constant),
            _ => None,
        }
    }

    fn size(self) -> u64 {
        if self.space().is_some() || self == Self::Absent { SPACE_SIZE } else { MAX_VALUE }
    }
}

/// Whose copy of some content is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Lane(WaveId, Lane),
    Block { launch: u64, block: Dim3 },
}

/// The addresses of one owner's copy of some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub owner: Owner,
    pub content: Content,
    /// The wave through which the region was first seen, and that wave's number in its block.
    pub wave: WaveId,
    wave_index: u32,
}

impl Region {
    /// Whether this wave has the region's memory.
    pub fn is_seen_by(&self, info: &WaveInfo) -> bool {
        match self.owner {
            Owner::Lane(wave, _) => wave == info.id,
            Owner::Block { launch, block } => {
                (launch, block) == (info.launch, info.block) && !self.is_outlived_by(info)
            }
        }
    }

    /// A graph's kernel can keep its launch's number. Then another wave comes in the same place.
    fn is_outlived_by(&self, info: &WaveInfo) -> bool {
        self.owner == Owner::Block { launch: info.launch, block: info.block }
            && self.wave_index == info.index
            && self.wave != info.id
    }

    /// One of these waves that has the region's memory, unless its owner has ended.
    pub fn find_wave(&self, waves: &[WaveInfo]) -> Option<WaveId> {
        let is_over = waves.iter().any(|info| self.is_outlived_by(info));
        waves.iter().find(|info| !is_over && self.is_seen_by(info)).map(|info| info.id)
    }
}

/// The regions of one process. An address is never issued twice.
#[derive(Debug, Default)]
pub struct AddressMap {
    regions: BTreeMap<u64, Region>,
    starts: FastMap<(Owner, Content), u64>,
    /// How many regions were left when those of ended waves were last dropped.
    survivors: usize,
    /// The pages in which lanes' own variables have been found, where those have global addresses.
    private_pages: FastSet<u64>,
}

/// No GPU gives out memory in smaller pieces.
const PAGE: u64 = 1 << 12;

impl AddressMap {
    pub(super) fn note_private(&mut self, address: u64) {
        self.private_pages.insert(address / PAGE);
    }

    /// Whether a global address has been seen to be some lane's own, since [`Self::forget_private`].
    pub fn is_private(&self, address: u64) -> bool {
        self.private_pages.contains(&(address / PAGE))
    }

    pub fn forget_private(&mut self) {
        self.private_pages.clear();
    }

    /// The address that names an offset in a lane's copy of some content. `None` if it is too large.
    pub fn address(
        &mut self,
        info: &WaveInfo,
        lane: Lane,
        content: Content,
        offset: u64,
    ) -> Result<Option<u64>> {
        if offset >= content.size() {
            return Ok(None);
        }
        let owner = match content {
            Content::Memory(Space::Shared) => {
                Owner::Block { launch: info.launch, block: info.block }
            }
            _ => Owner::Lane(info.id, lane),
        };
        if let Some(start) = self.starts.get(&(owner, content))
            && self.regions[start].is_seen_by(info)
        {
            return Ok(Some(start + offset));
        }
        let start = issue(content.size())?;
        self.regions
            .insert(start, Region { owner, content, wave: info.id, wave_index: info.index });
        if let Some(outlived) = self.starts.insert((owner, content), start) {
            self.regions.remove(&outlived);
        }
        Ok(Some(start + offset))
    }

    /// The region that has an address, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(Region, u64)> {
        let (start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.content.size()).then_some((*region, address - start))
    }

    /// Whether it is time for [`Self::retain`].
    pub fn is_crowded(&self) -> bool {
        self.regions.len() > 2 * self.survivors + MIN_CROWD
    }

    /// Drops the regions that none of these waves has.
    pub fn retain(&mut self, alive: &[WaveInfo]) {
        let waves: HashSet<_> = alive.iter().map(|info| info.id).collect();
        let blocks: HashSet<_> = alive.iter().map(|info| (info.launch, info.block)).collect();
        let is_alive = |owner: &Owner| match *owner {
            Owner::Lane(wave, _) => waves.contains(&wave),
            Owner::Block { launch, block } => blocks.contains(&(launch, block)),
        };
        self.regions.retain(|_, region| is_alive(&region.owner));
        self.starts.retain(|(owner, _), _| is_alive(owner));
        self.survivors = self.regions.len();
    }
}

/// Takes new addresses, aligned to their size so that they end in the hardware's offsets.
fn issue(size: u64) -> Result<u64> {
    let end_after = |next: u64| Some(next.next_multiple_of(size) + size);
    let fitting = |next| end_after(next).filter(|end| *end <= REGIONS.end);
    match NEXT_REGION.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fitting) {
        Ok(next) => Ok(next.next_multiple_of(size)),
        Err(_) => Err(Error::Refused(
            "the server has shown millions of lanes, and has no address for another; restart it"
                .into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE: Content = Content::Memory(Space::Private);
    const SHARED: Content = Content::Memory(Space::Shared);

    fn wave(id: u64, block: u32, index: u32) -> WaveInfo {
        let block = Dim3::new(block, 0, 0);
        WaveInfo { launch: 1, block, index, ..WaveInfo::unplaced(WaveId(id), 64) }
    }

    fn address(map: &mut AddressMap, info: WaveInfo, lane: u8, content: Content) -> u64 {
        map.address(&info, Lane(lane), content, 0x14).unwrap().unwrap()
    }

    #[test]
    fn private_memory_is_named_by_lane_and_shared_memory_by_block() {
        let mut map = AddressMap::default();
        let (first, mate, stranger) = (wave(1, 0, 0), wave(2, 0, 1), wave(3, 1, 0));
        let own = address(&mut map, first, 5, PRIVATE);
        assert_eq!(address(&mut map, first, 5, PRIVATE), own);
        assert_ne!(address(&mut map, first, 6, PRIVATE), own);
        assert_ne!(address(&mut map, mate, 5, PRIVATE), own);
        let (region, offset) = map.find(own).unwrap();
        assert_eq!((region.owner, offset), (Owner::Lane(WaveId(1), Lane(5)), 0x14));

        let tile = address(&mut map, first, 5, SHARED);
        assert_eq!(address(&mut map, mate, 9, SHARED), tile);
        assert_ne!(address(&mut map, stranger, 5, SHARED), tile);
        assert_eq!(map.find(tile).unwrap().0.find_wave(&[stranger, mate]), Some(mate.id));
    }

    #[test]
    fn an_address_is_never_given_to_another_owner() {
        let mut map = AddressMap::default();
        let (first, again) = (wave(1, 0, 0), wave(7, 0, 0));
        let [own, tile] = [PRIVATE, SHARED].map(|content| address(&mut map, first, 0, content));
        assert_eq!(map.find(tile).unwrap().0.find_wave(&[wave(8, 0, 1), again]), None);
        assert_ne!(address(&mut map, again, 0, SHARED), tile);
        assert_eq!(map.find(tile), None);
        map.retain(&[again]);
        assert!(map.find(own).is_none() && is_issued(own));
        assert_ne!(address(&mut AddressMap::default(), first, 0, PRIVATE), own);
    }

    #[test]
    fn only_issued_addresses_are_found_in_data() {
        let own = address(&mut AddressMap::default(), wave(1, 0, 0), 0, PRIVATE);
        let doubles = [f64::NAN, -f64::NAN, f64::NEG_INFINITY, -1.5].map(f64::to_bits);
        let numbers = [0, u64::MAX, PREFIX, 0x7ff5_a000_0000_0000, REGIONS.end - 1];
        let mut data =
            Vec::from_iter(doubles.iter().chain(&numbers).flat_map(|it| it.to_le_bytes()));
        assert_eq!(issued_addresses(&data).count(), 0);
        data.splice(3..3, own.to_le_bytes());
        assert_eq!(Vec::from_iter(issued_addresses(&data)), [(3, own)]);
    }
}
