//! A kernel launch: what the program asked for, and the memory that its waves start from.

use std::rc::Rc;
use std::sync::Arc;

use super::shuffle;
use crate::gpu::sim::check::Issued;
use crate::gpu::sim::hostcall::{Hostcalls, Services};
use crate::gpu::sim::memory::{Kind, Memory};
use crate::gpu::sim::ticket::Ticket;
use crate::gpu::{Checks, Launch};
use crate::isa::Dim3;
use crate::isa::amdgpu::exec::{self, APERTURES, Descriptor};
use crate::isa::amdgpu::metadata::{self, Kernel};
use crate::isa::amdgpu::target::Target;
use crate::isa::image::demangle_with;

/// How many waves are resident at once.
pub const MAX_RESIDENT_WAVES: usize = 256;
/// Offsets in a launch's block of memory, which starts with its packet.
const QUEUE: u64 = 0x100;
const GRID_INFO: u64 = 0x1c0;
const ARGUMENTS: u64 = 0x200;
/// Compilers widen scalar loads beyond the last argument.
const ARGUMENT_SLACK: u64 = 64;
/// Where a queue holds the high halves of the shared and private apertures.
const QUEUE_APERTURES: u64 = 0x40;
/// Shared memory is handed out in pieces of this size.
const SHARED_GRANULE: u32 = 512;
/// A wave counts once more towards the residency limit for each so many private bytes of a lane.
const PRIVATE_PER_SLOT: u32 = 20 << 10;

/// A launch as it waits in a stream. It has passed the runtime's checks.
pub struct Job {
    pub kernel: Rc<Kernel>,
    pub target: Target,
    pub bias: u64,
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
    pub dynamic_shared: u32,
    /// What a lane gets beyond the kernel's fixed private size.
    pub stack_size: u32,
    pub arguments: Arguments,
    /// All the launch's blocks must be resident together.
    pub is_cooperative: bool,
    /// The debugger's name for the call that has made the launch.
    pub tag: Option<usize>,
}

pub enum Arguments {
    /// The argument block, with the hidden arguments still to be filled in.
    Block(Vec<u8>),
    /// AMD's runtime has put all that waves start from in memory.
    Queued(Queued),
}

/// The addresses of a dispatch packet, its queue and its argument block.
#[derive(Clone, Copy)]
pub struct Queued {
    pub packet: u64,
    pub queue: u64,
    pub kernarg: u64,
    /// The grid's size in work-items, which need not fill its last blocks.
    pub work_items: Dim3,
}

impl Job {
    /// Whether the runtime does work of its own with this launch, such as a copy.
    pub fn is_internal(&self) -> bool {
        metadata::is_runtime_kernel(&self.kernel.name)
    }

    /// The size of the block at this place in the grid.
    pub fn block_dim_at(&self, place: Dim3) -> Dim3 {
        match self.arguments {
            Arguments::Block(_) => self.block_dim,
            Arguments::Queued(queued) => self.block_dim.cut_short(place, queued.work_items),
        }
    }

    /// How much of the residency limit a block takes.
    pub fn slots_per_block(&self) -> usize {
        wave_slots(&self.kernel, self.block_dim.count())
    }

    /// The static and the dynamic part.
    pub fn shared_asked(&self) -> u32 {
        self.kernel.shared_size + self.dynamic_shared
    }

    pub fn shared_size(&self) -> usize {
        self.shared_asked().next_multiple_of(SHARED_GRANULE) as usize
    }

    /// An HSA kernel dispatch packet.
    fn packet(&self, kernarg: u64) -> Vec<u8> {
        const KERNEL_DISPATCH: u16 = 2;
        let (items, block) = (self.work_items(), self.block_dim);
        let halves = [KERNEL_DISPATCH, 3, block.x as u16, block.y as u16, block.z as u16, 0];
        let words = [items.x, items.y, items.z, self.kernel.private_size, self.shared_asked()];
        let addresses = [self.bias.wrapping_add(self.kernel.descriptor_address), kernarg];
        [
            halves.map(u16::to_le_bytes).as_flattened(),
            words.map(u32::to_le_bytes).as_flattened(),
            addresses.map(u64::to_le_bytes).as_flattened(),
        ]
        .concat()
    }

    /// What the device library's grid groups read: a barrier among grids, this grid's number, the
    /// number of grids, the work-items before it and in all, a barrier of its own, and its blocks.
    fn grid_info(&self) -> Vec<u8> {
        let blocks = self.grid_dim.count();
        let words = [0, 1 << 32, 0, blocks.saturating_mul(self.block_dim.count()), 0, blocks];
        words.map(u64::to_le_bytes).concat()
    }

    /// Makes what a runtime would: a packet, a queue and a whole argument block, in one allocation.
    fn queue(&self, arguments: &[u8], services: Services, memory: &mut Memory) -> Option<Queued> {
        let size = ARGUMENTS + arguments.len() as u64 + ARGUMENT_SLACK;
        let packet = memory.allocate(Kind::Runtime, size, 0)?;
        let (queue, kernarg) = (packet + QUEUE, packet + ARGUMENTS);
        memory.write(packet, &self.packet(kernarg));
        let apertures = APERTURES.shared.start >> 32 | APERTURES.private.start;
        memory.write(queue + QUEUE_APERTURES, &apertures.to_le_bytes());
        memory.write(packet + GRID_INFO, &self.grid_info());
        memory.write(kernarg, arguments);
        for hidden in self.kernel.arguments.iter().filter(|argument| argument.is_hidden()) {
            let value = self.hidden_argument(&hidden.kind, packet, services).to_le_bytes();
            memory.write(kernarg + u64::from(hidden.offset), &value[..hidden.size.min(8) as usize]);
        }
        Some(Queued { packet, queue, kernarg, work_items: self.work_items() })
    }

    fn work_items(&self) -> Dim3 {
        let (grid, block) = (self.grid_dim, self.block_dim);
        Dim3::new(grid.x * block.x, grid.y * block.y, grid.z * block.z)
    }

    /// The value of a hidden argument. Kinds that are not named here, such as global offsets and
    /// remainders, are zero.
    fn hidden_argument(&self, kind: &str, allocation: u64, services: Services) -> u64 {
        match kind {
            "hidden_block_count_x" => self.grid_dim.x.into(),
            "hidden_block_count_y" => self.grid_dim.y.into(),
            "hidden_block_count_z" => self.grid_dim.z.into(),
            "hidden_group_size_x" => self.block_dim.x.into(),
            "hidden_group_size_y" => self.block_dim.y.into(),
            "hidden_group_size_z" => self.block_dim.z.into(),
            "hidden_grid_dims" => 3,
            "hidden_dynamic_lds_size" => self.dynamic_shared.into(),
            "hidden_hostcall_buffer" => services.hostcall,
            "hidden_heap_v1" => services.heap,
            "hidden_shared_base" => APERTURES.shared.start >> 32,
            "hidden_private_base" => APERTURES.private.start >> 32,
            "hidden_queue_ptr" => allocation + QUEUE,
            "hidden_multigrid_sync_arg" if self.is_cooperative => allocation + GRID_INFO,
            _ => 0,
        }
    }
}

/// A kernel's name for the user, with the types of its parameters.
pub fn signature(kernel: &Kernel) -> String {
    demangle_with(&kernel.name, Default::default())
}

/// How much of the residency limit a block of so many work-items takes.
pub fn wave_slots(kernel: &Kernel, work_items: u64) -> usize {
    let per_wave = 1 + (kernel.private_size / PRIVATE_PER_SLOT) as usize;
    work_items.div_ceil(kernel.wave_width.into()) as usize * per_wave
}

/// A launch that has begun.
#[derive(Clone)]
pub struct Dispatch {
    pub job: Rc<Job>,
    pub ticket: Ticket,
    pub start: exec::Launch,
    /// How many of the launch's blocks have started, and how many of those have not ended.
    pub started: u64,
    pub resident: usize,
    pub issued: Arc<Issued>,
    pub checks: Checks,
}

impl Dispatch {
    /// Prepares a launch. Returns `None` if there is no memory for its arguments.
    pub fn new(
        id: u64,
        ticket: Ticket,
        job: Rc<Job>,
        (issued, checks): (Arc<Issued>, Checks),
        hostcalls: &mut Hostcalls,
        memory: &mut Memory,
    ) -> Option<Self> {
        let Queued { packet, queue, kernarg, .. } = match &job.arguments {
            Arguments::Block(block) => job.queue(block, hostcalls.services(memory)?, memory)?,
            Arguments::Queued(queued) => *queued,
        };
        let start = exec::Launch {
            target: job.target,
            descriptor: Descriptor(job.kernel.descriptor),
            entry: job.bias.wrapping_add(job.kernel.entry),
            dispatch_packet: packet,
            queue,
            kernarg,
            dispatch_id: id,
            block_dim: job.block_dim,
            private_limit: job.kernel.private_size.saturating_add(job.stack_size),
        };
        Some(Self { job, ticket, start, started: 0, resident: 0, issued, checks })
    }

    pub fn id(&self) -> u64 {
        self.start.dispatch_id
    }

    /// Frees what [`Dispatch::new`] has allocated.
    pub fn release(&self, memory: &mut Memory) {
        if let Arguments::Block(_) = self.job.arguments {
            memory.free(self.start.dispatch_packet);
        }
    }

    pub fn describe(&self) -> Launch {
        let (id, entry) = (self.start.dispatch_id, self.start.entry);
        Launch { id, entry, grid_dim: self.job.grid_dim, block_dim: self.job.block_dim }
    }

    /// The number of the block that starts next.
    pub fn next_block(&self) -> u64 {
        let group = (MAX_RESIDENT_WAVES / self.job.slots_per_block()).max(1) as u64;
        let shuffled = |seed| shuffle::block(seed, self.started, self.job.grid_dim.count(), group);
        self.checks.seed.map_or(self.started, shuffled)
    }

    pub fn has_blocks_to_start(&self) -> bool {
        self.started < self.job.grid_dim.count()
    }
}
