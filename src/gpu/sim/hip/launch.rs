//! Calls that launch kernels, and that ask what a kernel needs.

use std::rc::Rc;

use super::{Call, Result, Status, require};
use crate::gpu::sim::check::Defect;
use crate::gpu::sim::scheduler::{
    Arguments, Job, MAX_BLOCK, MAX_PRIVATE, MAX_RESIDENT_WAVES, MAX_SHARED, PROCESSORS,
    WAVES_PER_PROCESSOR, signature, wave_slots,
};
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::Words;
use crate::gpu::{Check, Deed};
use crate::isa::Dim3;
use crate::isa::amdgpu::metadata::Kernel;

const EXT_MODULE_LAUNCH: &str = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";
const HCC_MODULE_LAUNCH: &str = "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_";

const MAX_ARGUMENTS: u32 = 1 << 20;
/// How deep `<<<...>>>` may nest.
const MAX_CONFIGURATIONS: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Launch {
    function: u64,
    grid_dim: Dim3,
    block_dim: Dim3,
    dynamic_shared: u64,
    stream: u64,
    /// An array with the address of each argument, or else a list that names one packed buffer.
    parameters: u64,
    extra: u64,
    /// Events to record before and after the launch.
    events: [u64; 2],
    is_cooperative: bool,
}

impl Call<'_> {
    pub(super) fn launch_call(&mut self, words: Words) -> Option<Result> {
        let [a, b, c, d, e, f, s0, s1, s2, s3, s4, s5, s6, ..] = words;
        let by_address = Launch {
            function: a,
            grid_dim: packed_dim(b, c),
            block_dim: packed_dim(d, e),
            parameters: f,
            dynamic_shared: s0,
            stream: s1,
            ..Launch::default()
        };
        let by_handle = Launch {
            function: a,
            grid_dim: Dim3::new(b as u32, c as u32, d as u32),
            block_dim: Dim3::new(e as u32, f as u32, s0 as u32),
            dynamic_shared: narrow(s1),
            stream: s2,
            parameters: s3,
            extra: s4,
            ..Launch::default()
        };
        Some(match self.name {
            "__hipPushCallConfiguration" => self.push_configuration(words),
            "__hipPopCallConfiguration" => self.pop_configuration(a, b, c, d),
            "hipLaunchKernel" => self.launch(by_address),
            "hipExtLaunchKernel" => self.launch(Launch { events: [s2, s3], ..by_address }),
            "hipLaunchCooperativeKernel" => self.launch(Launch {
                dynamic_shared: narrow(s0),
                is_cooperative: true,
                ..by_address
            }),
            "hipModuleLaunchKernel" => self.launch(by_handle),
            "hipModuleLaunchCooperativeKernel" => {
                self.launch(Launch { extra: 0, is_cooperative: true, ..by_handle })
            }
            "hipExtModuleLaunchKernel"
            | "hipHccModuleLaunchKernel"
            | EXT_MODULE_LAUNCH
            | HCC_MODULE_LAUNCH => self.launch_work_items(Launch { events: [s5, s6], ..by_handle }),
            "hipFuncGetAttributes" => self.function_attributes(a, b),
            "hipFuncGetAttribute" => self.function_attribute(a, b as u32, c),
            "hipFuncSetAttribute" => self.kernel(a).map(drop),
            name => match name.strip_suffix("WithFlags").unwrap_or(name) {
                "hipOccupancyMaxActiveBlocksPerMultiprocessor"
                | "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor" => {
                    self.active_blocks(a, b, c as i32, d)
                }
                "hipOccupancyMaxPotentialBlockSize" | "hipModuleOccupancyMaxPotentialBlockSize" => {
                    self.best_block_size(a, b, c, d, e as i32)
                }
                _ => return None,
            },
        })
    }

    fn push_configuration(&mut self, words: Words) -> Result {
        require(self.thread.configurations.len() < MAX_CONFIGURATIONS, Status::OutOfMemory)?;
        self.thread.configurations.push(words);
        Ok(())
    }

    fn pop_configuration(&mut self, grid: u64, block: u64, shared: u64, stream: u64) -> Result {
        let words = self.thread.configurations.pop().ok_or(Status::MissingConfiguration)?;
        let bytes = words.map(u64::to_le_bytes);
        self.store(grid, &bytes[0..2].as_flattened()[..12])?;
        self.store(block, &bytes[2..4].as_flattened()[..12])?;
        self.store(shared, &bytes[4])?;
        self.store(stream, &bytes[5])
    }

    /// Takes a `hipKernelNodeParams`.
    pub(super) fn launch_described(&mut self, description: u64) -> Result {
        let [block_xy, block_z, extra, function, grid_xy, grid_z, parameters, shared] =
            self.load(description)?;
        self.launch(Launch {
            function,
            grid_dim: packed_dim(grid_xy, grid_z),
            block_dim: packed_dim(block_xy, block_z),
            dynamic_shared: narrow(shared),
            parameters,
            extra,
            ..Launch::default()
        })
    }

    /// Launches a grid whose size is given in work-items.
    fn launch_work_items(&mut self, launch: Launch) -> Result {
        let (items, block) = (launch.grid_dim, launch.block_dim);
        let axes = [(items.x, block.x), (items.y, block.y), (items.z, block.z)];
        require(block.count() > 0, Status::InvalidConfiguration)?;
        if axes.iter().any(|(items, block)| items % block != 0) {
            return Err(self.unsupported("a grid that ends in a partial block"));
        }
        let [x, y, z] = axes.map(|(items, block)| items / block);
        self.launch(Launch { grid_dim: Dim3::new(x, y, z), ..launch })
    }

    fn launch(&mut self, launch: Launch) -> Result {
        let tags = self.machine.debugged.as_ref().map(|it| &it.launch_tags);
        let tag = tags.zip(self.thread.id).and_then(|(tags, thread)| tags.get(&thread).copied());
        self.unload_abandoned();
        let (code, kernel) = self.kernel(launch.function)?;
        let (target, bias) = (code.target, code.bias);
        self.check(&launch, &kernel)?;
        let job = Job {
            arguments: Arguments::Block(self.arguments(&launch, &kernel)?),
            stack_size: if kernel.dynamic_stack { self.runtime.settings.stack_size() } else { 0 },
            kernel,
            target,
            bias,
            grid_dim: launch.grid_dim,
            block_dim: launch.block_dim,
            dynamic_shared: launch.dynamic_shared as u32,
            is_cooperative: launch.is_cooperative,
            tag,
        };
        let [before, after] = launch.events.map(|event| Some(event).filter(|&event| event != 0));
        before.map_or(Ok(()), |event| self.record_event(event, launch.stream))?;
        let runs = self.node_work.is_none() && !self.is_capturing(launch.stream);
        if runs && self.runtime.settings.is_launch_serialized {
            self.wait_for_stream(launch.stream)?;
        }
        self.enqueue(launch.stream, Work::Kernel(Rc::new(job)))?;
        if runs && self.runtime.settings.is_launch_blocking {
            self.wait_for_stream(launch.stream)?;
        }
        after.map_or(Ok(()), |event| self.record_event(event, launch.stream))
    }

    /// `<<<...>>>` drops the status, so a kernel that never starts gets a message too.
    fn check(&mut self, launch: &Launch, kernel: &Kernel) -> Result {
        let (grid, block) = (launch.grid_dim, launch.block_dim);
        let axes = [(grid.x, block.x), (grid.y, block.y), (grid.z, block.z)];
        let shared = launch.dynamic_shared.saturating_add(kernel.shared_size.into());
        let (status, why) = if grid.count() == 0 || block.count() == 0 {
            (Status::InvalidConfiguration, "a size is zero".into())
        } else if block.count() > MAX_BLOCK {
            (Status::InvalidConfiguration, format!("a block holds at most {MAX_BLOCK} threads"))
        } else if axes.iter().any(|(grid, block)| grid.checked_mul(*block).is_none()) {
            (Status::InvalidConfiguration, "an axis holds fewer than 2^32 threads".into())
        } else if block.count() > kernel.max_block_size.into() {
            (Status::LaunchFailure, format!("its launch bound is {}", kernel.max_block_size))
        } else if shared > MAX_SHARED {
            (
                Status::InvalidValue,
                format!("it needs {shared} bytes of shared memory, of {MAX_SHARED}"),
            )
        } else if kernel.private_size > MAX_PRIVATE || kernel.kernarg_size > MAX_ARGUMENTS {
            (Status::LaunchOutOfResources, "its stack or its arguments are too large".into())
        } else if kernel.arguments.iter().any(|argument| argument.kind == "hidden_printf_buffer") {
            (
                Status::NotSupported,
                "it has a buffered printf; build with -mprintf-kind=hostcall".into(),
            )
        } else if launch.is_cooperative
            && grid.count() > (MAX_RESIDENT_WAVES / wave_slots(kernel, block.count())) as u64
        {
            (Status::CooperativeLaunchTooLarge, "its blocks cannot all be resident".into())
        } else {
            return Ok(());
        };
        let name = signature(kernel);
        let text = format!("cannot launch {name} with {grid} blocks of {block} threads: {why}");
        if !self.shadows().checks.memory || status == Status::NotSupported {
            return Err(self.refuse(status, text));
        }
        let defect = Defect::new(Check::Memory, text, Vec::new());
        let defect = defect.with_call(Deed::Call, self.shadows().caller.as_ref());
        self.machine.report(defect);
        Err(status)
    }

    fn arguments(&self, launch: &Launch, kernel: &Kernel) -> Result<Vec<u8>> {
        require(launch.parameters == 0 || launch.extra == 0, Status::InvalidValue)?;
        let packed =
            (launch.extra != 0).then(|| self.packed_arguments(launch.extra)).transpose()?;
        let mut block = vec![0; kernel.kernarg_size as usize];
        let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        for (index, argument) in (0..).zip(explicit) {
            let [address] = match packed {
                Some(buffer) => [buffer.wrapping_add(argument.offset.into())],
                None => self.load(launch.parameters.wrapping_add(8 * index))?,
            };
            let place = &mut block[argument.offset as usize..][..argument.size as usize];
            require(self.machine.memory.program.read(address, place), Status::InvalidValue)?;
        }
        Ok(block)
    }

    /// The buffer that a list of `HIP_LAUNCH_PARAM_*` names. The kernel tells its size.
    fn packed_arguments(&self, extra: u64) -> Result<u64> {
        const BUFFER_POINTER: u64 = 1;
        const BUFFER_SIZE: u64 = 2;
        match self.load(extra)? {
            [BUFFER_POINTER, buffer, BUFFER_SIZE, _] | [BUFFER_SIZE, _, BUFFER_POINTER, buffer] => {
                Ok(buffer)
            }
            _ => Err(Status::InvalidValue),
        }
    }

    /// A function's attributes, by `hipFunction_attribute`: threads per block; shared, constant and
    /// private bytes; registers; two versions; cache mode; dynamic shared bytes; carve-out.
    fn attributes(&mut self, function: u64) -> Result<[u32; 10]> {
        let (_, kernel) = self.kernel(function)?;
        let [major, minor, _] = self.target().version();
        let Kernel { max_block_size, shared_size, private_size, vector_registers, .. } = *kernel;
        let version = 10 * major + minor;
        let dynamic = (MAX_SHARED as u32).saturating_sub(shared_size);
        Ok([
            max_block_size,
            shared_size,
            0,
            private_size,
            vector_registers,
            0,
            version,
            0,
            dynamic,
            0,
        ])
    }

    fn function_attribute(&mut self, out: u64, attribute: u32, function: u64) -> Result {
        let value =
            *self.attributes(function)?.get(attribute as usize).ok_or(Status::InvalidValue)?;
        self.store32(out, value)
    }

    /// Fills a `hipFuncAttributes`, in which sizes take two words.
    fn function_attributes(&mut self, out: u64, function: u64) -> Result {
        let [threads, shared, constant, private, registers, ptx, binary, cache, dynamic, carve] =
            self.attributes(function)?;
        let fields = [
            binary, cache, constant, 0, private, 0, dynamic, threads, registers, carve, ptx, 0,
            shared, 0,
        ];
        self.store(out, fields.map(u32::to_le_bytes).as_flattened())
    }

    fn active_blocks(&mut self, out: u64, function: u64, threads: i32, shared: u64) -> Result {
        let (_, kernel) = self.kernel(function)?;
        require(threads > 0, Status::InvalidValue)?;
        self.store32(out, occupancy(&kernel, threads as u64, shared) as u32)
    }

    fn best_block_size(
        &mut self,
        grid_out: u64,
        out: u64,
        function: u64,
        shared: u64,
        limit: i32,
    ) -> Result {
        let (_, kernel) = self.kernel(function)?;
        let mut threads = MAX_BLOCK.min(kernel.max_block_size.into()).max(1);
        if limit > 0 {
            threads = threads.min(limit as u64);
        }
        let width = u64::from(kernel.wave_width);
        if threads > width {
            threads -= threads % width;
        }
        self.store32(grid_out, (occupancy(&kernel, threads, shared) * PROCESSORS) as u32)?;
        self.store32(out, threads as u32)
    }
}

/// How many such blocks one compute unit holds.
fn occupancy(kernel: &Kernel, threads: u64, dynamic_shared: u64) -> u64 {
    if threads > kernel.max_block_size.into() {
        return 0;
    }
    let shared = dynamic_shared.saturating_add(kernel.shared_size.into());
    (WAVES_PER_PROCESSOR / wave_slots(kernel, threads) as u64)
        .max(1)
        .min(MAX_SHARED / shared.max(1))
}

/// A `dim3` that was passed in two registers.
fn packed_dim(xy: u64, z: u64) -> Dim3 {
    Dim3::new(xy as u32, (xy >> 32) as u32, z as u32)
}

fn narrow(word: u64) -> u64 {
    (word as u32).into()
}
