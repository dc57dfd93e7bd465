//! The waves that the library has told of.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::abi::{self, DispatchId, DisplacedSteppingId};
use super::architecture::Architecture;
use super::library::{Attachment, Location, unless};
use super::registers::Table;
use crate::gpu::driver::resume::Goal;
use crate::gpu::{Error, Result};
use crate::isa::{Dim3, Lane, WaveId, WaveInfo};

/// Where a kernel's descriptor has the size of its arguments.
const ARGUMENT_SIZE_OFFSET: u64 = 8;

/// What the waves of one launch have in common.
#[derive(Default)]
pub struct Dispatch {
    entry: u64,
    /// The size of the grid in work-items, which need not fill the last blocks.
    grid: [u32; 3],
    block: [u32; 3],
    pub arguments: Range<u64>,
    pub shared_size: Option<u64>,
    pub registers: OnceCell<Table>,
}

impl Dispatch {
    fn new(process: &Attachment, id: DispatchId) -> Result<Self> {
        let library = &process.library;
        let start = library.info(id, abi::DISPATCH_INFO_KERNEL_ARGUMENT_SEGMENT_ADDRESS)?;
        let descriptor = library.info(id, abi::DISPATCH_INFO_KERNEL_DESCRIPTOR_ADDRESS)?;
        let mut size = [0; 4];
        process.read(Location::global(descriptor.wrapping_add(ARGUMENT_SIZE_OFFSET)), &mut size)?;
        Ok(Self {
            entry: library.info(id, abi::DISPATCH_INFO_KERNEL_CODE_ENTRY_ADDRESS)?,
            grid: library.info(id, abi::DISPATCH_INFO_GRID_SIZES)?.map(|size| size.max(1)),
            block: library.info(id, abi::DISPATCH_INFO_WORKGROUP_SIZES)?.map(|s| s.max(1).into()),
            arguments: start..start.saturating_add(u32::from_le_bytes(size).into()),
            shared_size: Some(library.info(id, abi::DISPATCH_INFO_GROUP_SEGMENT_SIZE)?),
            registers: OnceCell::new(),
        })
    }

    fn blocks(&self) -> Dim3 {
        Dim3::from(std::array::from_fn(|axis| self.grid[axis].div_ceil(self.block[axis])))
    }

    fn size_of_block(&self, at: [u32; 3]) -> Dim3 {
        Dim3::from(std::array::from_fn(|axis| {
            let before = at[axis].saturating_mul(self.block[axis]);
            self.block[axis].min(self.grid[axis].saturating_sub(before))
        }))
    }
}

pub struct Wave {
    pub info: WaveInfo,
    pub architecture: Architecture,
    pub dispatch: Rc<Dispatch>,
    pub goal: Goal,
    /// Whether the library has reported the wave stopped, and it has not been resumed since.
    pub is_stopped: bool,
    /// Where the wave last stopped.
    pub pc: u64,
    /// The address of the faulting access, which the wave has stopped just after.
    pub faulting_pc: Option<u64>,
    /// Whether a breakpoint at the wave's PC has been reported.
    pub passes_breakpoint: bool,
    pub displaced: Option<DisplacedSteppingId>,
    /// The exceptions that the runtime must hear of when the wave goes on.
    pub exceptions: i32,
}

impl Wave {
    pub fn handle(&self) -> abi::WaveId {
        abi::WaveId(self.info.id.0)
    }
}

#[derive(Default)]
pub struct Waves {
    pub all: BTreeMap<WaveId, Wave>,
    dispatches: HashMap<DispatchId, Weak<Dispatch>>,
}

impl Waves {
    pub fn get(&self, id: WaveId) -> Result<&Wave> {
        self.all.get(&id).ok_or_else(Error::wave_ended)
    }

    pub fn get_mut(&mut self, id: WaveId) -> Result<&mut Wave> {
        self.all.get_mut(&id).ok_or_else(Error::wave_ended)
    }

    /// Takes note of a wave, which runs if it is new. Returns whether it still exists, on a GPU
    /// that is debugged.
    pub fn add(
        &mut self,
        process: &Attachment,
        agents: &[Architecture],
        handle: abi::WaveId,
    ) -> Result<bool> {
        let (library, id) = (&process.library, WaveId(handle.0));
        let kind = library.info(handle, abi::WAVE_INFO_ARCHITECTURE);
        let Some(kind) = unless(abi::STATUS_ERROR_INVALID_WAVE_ID, kind)? else { return Ok(false) };
        if self.all.contains_key(&id) {
            return Ok(true);
        }
        let Some(&architecture) = agents.iter().find(|agent| agent.id == kind) else {
            return Ok(false);
        };
        let (info, dispatch) = self.describe(process, handle)?;
        let wave = Wave {
            info,
            architecture,
            dispatch,
            goal: Goal::Run,
            is_stopped: false,
            pc: 0,
            faulting_pc: None,
            passes_breakpoint: false,
            displaced: None,
            exceptions: 0,
        };
        self.all.insert(id, wave);
        Ok(true)
    }

    fn describe(
        &mut self,
        process: &Attachment,
        handle: abi::WaveId,
    ) -> Result<(WaveInfo, Rc<Dispatch>)> {
        let library = &process.library;
        let width = library.info(handle, abi::WAVE_INFO_LANE_COUNT)?.min(64) as u8;
        let mut info = WaveInfo::unplaced(WaveId(handle.0), width);
        // A wave that began before any debugger came may have no record of where it belongs.
        let place = library.info(handle, abi::WAVE_INFO_DISPATCH).and_then(|id| {
            let block = library.info(handle, abi::WAVE_INFO_WORKGROUP_COORD)?;
            Ok((id, block, library.info(handle, abi::WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP)?))
        });
        let Some((id, block, index)) = unless(abi::STATUS_ERROR_NOT_AVAILABLE, place)? else {
            return Ok((info, Rc::default()));
        };
        let dispatch = match self.dispatches.get(&id).and_then(Weak::upgrade) {
            Some(known) => known,
            None => {
                let new = Rc::new(Dispatch::new(process, id)?);
                self.dispatches.retain(|_, dispatch| dispatch.strong_count() > 0);
                self.dispatches.insert(id, Rc::downgrade(&new));
                new
            }
        };
        info.launch = id.0;
        info.entry = dispatch.entry;
        info.grid_dim = dispatch.blocks();
        info.block = block.into();
        info.block_dim = dispatch.size_of_block(block);
        info.index = index;
        let work_items = info.block_dim.count().saturating_sub(u64::from(index) * u64::from(width));
        info.lanes = (0..work_items.min(width.into()) as u8).map(Lane).collect();
        Ok((info, dispatch))
    }
}
