//! The vocabulary of waves, and the view of a stopped one that every back end provides.

use std::fmt;
use std::ops::Range;

use super::Result;

/// Names one wave for its whole life. Hardware reuses slots; a device never reuses an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaveId(pub u64);

/// A work-item's place in its wave, below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u8);

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of lanes; bit N stands for lane N.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneMask(pub u64);

impl LaneMask {
    pub fn only(lane: Lane) -> Self {
        Self(1u64.checked_shl(lane.0.into()).unwrap_or(0))
    }

    pub fn contains(self, lane: Lane) -> bool {
        self.0 & Self::only(lane).0 != 0
    }

    pub fn without(self, lane: Lane) -> Self {
        Self(self.0 & !Self::only(lane).0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn first(self) -> Option<Lane> {
        (!self.is_empty()).then(|| Lane(self.0.trailing_zeros() as u8))
    }

    /// The lanes, lowest first.
    pub fn iter(mut self) -> impl Iterator<Item = Lane> {
        std::iter::from_fn(move || {
            let lane = self.first()?;
            self.0 &= self.0 - 1;
            Some(lane)
        })
    }
}

impl FromIterator<Lane> for LaneMask {
    fn from_iter<I: IntoIterator<Item = Lane>>(lanes: I) -> Self {
        Self(lanes.into_iter().fold(0, |mask, lane| mask | Self::only(lane).0))
    }
}

/// A size or a position in a grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    /// What is left of a block of this size at a place in a grid of so many work-items.
    pub fn cut_short(self, place: Self, work_items: Self) -> Self {
        let [full, place, all] = [self, place, work_items].map(|it| [it.x, it.y, it.z]);
        std::array::from_fn(|axis| full[axis].min(all[axis] - place[axis] * full[axis])).into()
    }

    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// How many positions a grid of this size has.
    pub fn count(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }

    /// The `index`th position in a grid of this size, with x changing fastest.
    pub fn position(self, index: u64) -> Self {
        let (width, height) = (u64::from(self.x.max(1)), u64::from(self.y.max(1)));
        let row = index / width;
        Self::new((index % width) as u32, (row % height) as u32, (row / height) as u32)
    }

    /// The inverse of [`Dim3::position`].
    pub fn index(self, position: Self) -> u64 {
        let row = u64::from(position.z) * u64::from(self.y) + u64::from(position.y);
        row.wrapping_mul(self.x.into()).wrapping_add(position.x.into())
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

/// An order of x, y and z, which are 0, 1 and 2. The first changes fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axes([u8; 3]);

impl Axes {
    pub const USUAL: Self = Self([0, 1, 2]);
    pub const ALL: [Self; 6] = [
        Self::USUAL,
        Self([0, 2, 1]),
        Self([1, 0, 2]),
        Self([1, 2, 0]),
        Self([2, 0, 1]),
        Self([2, 1, 0]),
    ];

    pub fn order(self) -> [u8; 3] {
        self.0
    }

    /// The `index`th position in a grid of this size.
    fn position(self, size: Dim3, index: u64) -> Dim3 {
        let [first, second, third] = self.0.map(|axis| [size.x, size.y, size.z][usize::from(axis)]);
        let Dim3 { x, y, z } = Dim3::new(first, second, third).position(index);
        let mut position = [0; 3];
        self.0.into_iter().zip([x, y, z]).for_each(|(axis, at)| position[usize::from(axis)] = at);
        Dim3::new(position[0], position[1], position[2])
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}

/// One 32-bit register. `xml-targets/gpu` gives each ISA's names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    /// A register for the whole wave. AMD: the scalar operand number, so 106 is `vcc_lo`, 124 is
    /// `m0` and 126 is `exec_lo`.
    Scalar(u16),
    /// A register with a value for each lane.
    Vector(u16),
    /// A register with a value for each lane, in a second file.
    Accumulator(u16),
    /// Status and mode words, numbered by the ISA's description.
    Special(u16),
}

impl Register {
    pub fn is_per_lane(self) -> bool {
        matches!(self, Self::Vector(_) | Self::Accumulator(_))
    }
}

/// An address space of a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The program's own virtual addresses, which every wave and host thread shares.
    Global,
    /// Offsets in the block's shared memory (LDS). Those of the other blocks of a [`Cluster`] lie
    /// before and after it: see [`WaveInfo::shared_owner`].
    Shared,
    /// Offsets in one lane's stack memory.
    Private,
    /// Offsets in the launch's read-only block, which holds the kernel's arguments.
    Constant,
}

/// Where shared and private memory appear among a wave's generic addresses, which are what its
/// pointer variables hold. Every other generic address is global.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Apertures {
    pub shared: Range<u64>,
    pub private: Range<u64>,
}

impl Apertures {
    /// The space that a generic address falls in, and its address there.
    pub fn resolve(&self, generic: u64) -> (Space, u64) {
        if self.shared.contains(&generic) {
            (Space::Shared, generic - self.shared.start)
        } else if self.private.contains(&generic) {
            (Space::Private, generic - self.private.start)
        } else {
            (Space::Global, generic)
        }
    }
}

/// A group of blocks that run together and can reach each other's shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// The cluster's position among the grid's clusters.
    pub index: Dim3,
    /// The cluster's size in blocks.
    pub dim: Dim3,
}

impl Cluster {
    /// The cluster of a block that was launched without any.
    pub fn of_one(block: Dim3) -> Self {
        Self { index: block, dim: Dim3::new(1, 1, 1) }
    }
}

/// What stays the same for a wave's whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveInfo {
    pub id: WaveId,
    /// Tells one launch from every other on this device.
    pub launch: u64,
    /// The loaded address of the kernel's first instruction.
    pub entry: u64,
    /// The grid's size in blocks.
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
    pub block: Dim3,
    /// The wave's cluster; `None` on a device that has no clusters, or has not told.
    pub cluster: Option<Cluster>,
    /// How a block's work-items are dealt out to lanes.
    pub axes: Axes,
    /// The wave's number within its block.
    pub index: u32,
    /// `warpSize`.
    pub width: u8,
    /// The lanes that hold a work-item.
    pub lanes: LaneMask,
}

impl WaveInfo {
    /// Describes a wave whose place in its grid the device does not know. It counts as a launch of
    /// its own, and any address in its code serves as the entry.
    pub fn unplaced(id: WaveId, width: u8) -> Self {
        let (nothing, lanes) = (Dim3::default(), (0..width).map(Lane).collect());
        let (grid_dim, block_dim, block) = (nothing, nothing, nothing);
        let (launch, axes, cluster, entry, index) = (!id.0, Axes::USUAL, None, 0, 0);
        Self { id, launch, entry, grid_dim, block_dim, block, cluster, axes, index, width, lanes }
    }

    pub fn is_placed(&self) -> bool {
        self.grid_dim != Dim3::default()
    }

    /// The `threadIdx` of a lane.
    pub fn thread(&self, lane: Lane) -> Dim3 {
        let flat = u64::from(self.index) * u64::from(self.width) + u64::from(lane.0);
        self.axes.position(self.block_dim, flat)
    }

    pub fn shares_block_with(&self, other: &Self) -> bool {
        (self.launch, self.block) == (other.launch, other.block)
    }

    pub fn shares_cluster_with(&self, other: &Self) -> bool {
        (self.launch, self.block_of_rank(0)) == (other.launch, other.block_of_rank(0))
    }

    /// The block's number within its cluster.
    pub fn cluster_rank(&self) -> u64 {
        let (dim, Dim3 { x, y, z }) = (self.cluster_dim(), self.block);
        dim.index(Dim3::new(x % dim.x, y % dim.y, z % dim.z))
    }

    /// The block of this wave's cluster that has this number, if there are so many.
    pub fn block_of_rank(&self, rank: u64) -> Option<Dim3> {
        let dim = Some(self.cluster_dim()).filter(|dim| rank < dim.count())?;
        let (own, Dim3 { x, y, z }) = (self.block, dim.position(rank));
        let moved = |own: u32, size: u32, by: u32| (own - own % size).checked_add(by);
        Some(Dim3::new(moved(own.x, dim.x, x)?, moved(own.y, dim.y, y)?, moved(own.z, dim.z, z)?))
    }

    /// The block that has an offset of [`Space::Shared`], and the offset in that block's own memory.
    /// The blocks of a cluster have apertures of one size, side by side in the order of their ranks.
    pub fn shared_owner(&self, apertures: &Apertures, offset: u64) -> Option<(Dim3, u64)> {
        let size = apertures.shared.end.wrapping_sub(apertures.shared.start);
        let from_first = offset.wrapping_add(self.cluster_rank().wrapping_mul(size));
        Some((self.block_of_rank(from_first.checked_div(size)?)?, from_first % size))
    }

    fn cluster_dim(&self) -> Dim3 {
        let dim = self.cluster.map(|cluster| cluster.dim).filter(|dim| dim.count() > 0);
        dim.unwrap_or(Dim3::new(1, 1, 1))
    }
}

/// A stopped wave. An access is done whole or refused: it never yields made-up bytes.
pub trait WaveState {
    fn info(&self) -> WaveInfo;

    /// The loaded address of the next instruction; after a fault, that of the guilty one.
    fn pc(&mut self) -> Result<u64>;

    /// The hardware's execution mask. Compilers borrow it at times, so it need not say which
    /// work-items are at this place in the source.
    fn exec(&mut self) -> Result<LaneMask>;

    /// Where a lane's registers say that it is, on a device that keeps a PC for each lane. After
    /// a fault this may be past [`WaveState::pc`].
    fn lane_pc(&mut self, _lane: Lane) -> Result<Option<u64>> {
        Ok(None)
    }

    /// A lane's return addresses, innermost first, on a device that unwinds by itself.
    fn return_addresses(&mut self, _lane: Lane) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }

    fn apertures(&mut self) -> Result<Apertures>;

    /// The offsets in private memory that a lane may be using. It need not have the last of them.
    fn stack(&mut self, _lane: Lane) -> Range<u64> {
        0..1 << 18
    }

    /// How many bytes of shared memory the wave's block has been launched with, if that is known.
    fn shared_size(&mut self) -> Option<u64> {
        None
    }

    /// The lowest offset of [`Space::Constant`] that can be read.
    fn first_constant(&mut self) -> u64 {
        0
    }

    /// Whether the wave's lanes have their private memory together.
    fn has_one_stack(&self) -> bool {
        false
    }

    /// Says that every register of every lane is about to be read.
    fn expect_all_registers(&mut self) {}

    /// `lane` matters only for registers that each lane has.
    fn register(&mut self, register: Register, lane: Lane) -> Result<u32>;

    fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> Result<()>;

    /// `lane` matters only for private memory. Global reads reach what the device can reach.
    fn read(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()>;

    fn write(&mut self, space: Space, lane: Lane, address: u64, data: &[u8]) -> Result<()>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_memories_of_a_cluster_lie_side_by_side() {
        let cluster = Some(Cluster { index: Dim3::new(1, 0, 0), dim: Dim3::new(2, 2, 1) });
        let alone = WaveInfo { block: Dim3::new(3, 0, 0), ..WaveInfo::unplaced(WaveId(1), 32) };
        let info = WaveInfo { cluster, ..alone };
        let apertures = Apertures { shared: 0x1100..0x1200, private: 0..0 };
        let owner = |info: &WaveInfo, offset: i64| {
            let (block, offset) = info.shared_owner(&apertures, offset as u64)?;
            Some((block.x, block.y, offset))
        };
        assert_eq!(info.cluster_rank(), 1);
        assert_eq!(owner(&info, 8), Some((3, 0, 8)));
        assert_eq!(owner(&info, -0xf8), Some((2, 0, 8)));
        assert_eq!(owner(&info, 0x2ff), Some((3, 1, 0xff)));
        assert_eq!([owner(&info, -0x101), owner(&info, 0x300)], [None, None]);
        assert_eq!([owner(&alone, 8), owner(&alone, 0x100)], [Some((3, 0, 8)), None]);
    }
}
