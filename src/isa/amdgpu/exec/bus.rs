//! How the interpreter reaches global memory, and how its accesses are watched.

use super::LANES;
use super::rows::{map, mask, ones};
use crate::isa::{Lane, LaneMask, Space};

/// Global memory, and the observer of every data access.
///
/// One call may cover the accesses of many lanes. If it is refused, each lane is tried alone.
pub trait Memory {
    /// Fills `buffer`, or answers false if any of the range cannot be read.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool;

    /// Whether the whole range can be read and written.
    fn is_writable(&mut self, address: u64, size: usize) -> bool;

    /// The range has passed [`Memory::is_writable`].
    fn write(&mut self, address: u64, data: &[u8]);

    /// Replaces an aligned value of 4 or 8 bytes with what `change` makes of it, and returns the
    /// old one. The range has passed [`Memory::is_writable`]. Memory that host threads can change
    /// at the same time needs a version that is atomic; that may call `change` more than once.
    /// The number before `change` is what that adds, if it is a sum of integers.
    fn update(
        &mut self,
        address: u64,
        size: usize,
        _: Option<u64>,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size]);
        let old = u64::from_le_bytes(bytes);
        self.write(address, &change(old).to_le_bytes()[..size]);
        old
    }

    /// Hears of every access to any space, once its instruction is sure not to fault. One
    /// instruction may make several.
    fn observe(&mut self, _access: &DataAccess<'_>) {}

    /// Whether anything watches accesses. If not, [`Memory::observe`] may be left out.
    fn is_observed(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// An atomic, which both reads and writes.
    Update,
}

/// Some lanes' accesses to one space. A scalar access counts as made by every active lane, or
/// by lane 0 if none is active.
#[derive(Clone, Copy, Debug)]
pub struct DataAccess<'a> {
    pub space: Space,
    pub kind: AccessKind,
    pub lanes: LaneMask,
    /// Each lane's address within the space. Only those of `lanes` mean anything.
    pub addresses: &'a [u64; LANES],
    /// How many bytes each lane touches.
    pub size: usize,
}

impl DataAccess<'_> {
    /// Each lane, with its address.
    pub fn iter(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.lanes.iter().map(|lane| (lane, self.addresses[usize::from(lane.0)]))
    }

    /// The lanes that touch anything but the `length` bytes from `start` on.
    #[inline(never)]
    pub fn outside(&self, start: u64, length: u64) -> LaneMask {
        let Some(last) = length.checked_sub(self.size as u64) else { return self.lanes };
        let addresses = self.addresses;
        LaneMask(self.lanes.0 & mask(move |lane| addresses[lane].wrapping_sub(start) > last))
    }

    /// The accesses of neighbouring lanes, joined where they adjoin. A lane that repeats the address
    /// of the one before is left out.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let (addresses, size, all) = (self.addresses, self.size as u64, self.lanes.0);
        let step = |lane: usize| addresses[(lane + 1) % LANES].wrapping_sub(addresses[lane]);
        let mut left = all & !((all & mask(|lane| step(lane) == 0)) << 1);
        let joined = left >> 1 & mask(|lane| step(lane) == size);
        std::iter::from_fn(move || {
            let first = Some(left.trailing_zeros()).filter(|_| left != 0)?;
            let count = (joined >> first).trailing_ones() + 1;
            left &= !ones(first + count);
            let (lane, count, size) = (Lane(first as u8), count as u8, size as u8);
            Some(Run { address: addresses[first as usize], lane, count, size })
        })
    }

    /// Whether each lane's bytes are above those of the lane before, as in most accesses.
    pub fn is_ascending(&self) -> bool {
        let (mut end, mut count) = (0, 0);
        self.runs().all(|run| {
            count += u32::from(run.count);
            std::mem::replace(&mut end, run.bytes().end) <= run.address
        }) && count == self.lanes.0.count_ones()
    }

    /// The lanes whose addresses are no multiples of a power of two.
    pub fn misaligned(&self, alignment: u64) -> LaneMask {
        LaneMask(self.lanes.0 & mask(|lane| self.addresses[lane] & (alignment - 1) != 0))
    }

    /// Each lane's address in a space that 32 bits cover.
    #[inline]
    pub fn offsets(&self) -> [u32; LANES] {
        map(self.addresses, |address| address as u32)
    }
}

/// So many lanes from `lane` on, each of which touches the `size` bytes after those of the one before.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub address: u64,
    pub lane: Lane,
    pub count: u8,
    pub size: u8,
}

impl Run {
    #[inline]
    pub fn bytes(self) -> std::ops::Range<u64> {
        self.address..self.address.saturating_add(u64::from(self.count) * u64::from(self.size))
    }

    /// Each lane, with its address.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (Lane, u64)> {
        let offset = move |index: u8| u64::from(index) * u64::from(self.size);
        (0..self.count)
            .map(move |it| (Lane(self.lane.0 + it), self.address.wrapping_add(offset(it))))
    }
}
