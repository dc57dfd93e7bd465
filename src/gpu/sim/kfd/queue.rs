//! A queue of the runtime's, whose packets run one after another.

use std::rc::Rc;
use std::sync::atomic::{Ordering::Acquire, fence};

use super::packet::{self, Dispatch, Order, Packet, Ring};
use crate::gpu::sim::machine::Machine;
use crate::gpu::sim::memory::Memory;
use crate::gpu::sim::scheduler::{
    Arguments, Job, MAX_BLOCK, MAX_PRIVATE, MAX_SHARED, Queued, signature,
};
use crate::gpu::sim::streams::{StreamId, Work};
use crate::gpu::sim::ticket::Ticket;
use crate::gpu::sim::wire::kfd::SIGNAL_SLOT;
use crate::isa::amdgpu::exec::Descriptor;
use crate::isa::amdgpu::metadata::{Kernel, RUNTIME_PREFIX};
use crate::isa::amdgpu::target::Target;

/// The most packets that are completed in one call.
const SLICE: usize = 256;
/// The largest block that is taken for instructions with no image.
const MAX_BARE_CODE: u64 = 2 << 20;

pub struct Queue {
    ring: Ring,
    /// The GPU that instructions with no image are for.
    target: Target,
    pub is_cooperative: bool,
    /// The index of the packet at the head.
    index: u64,
    /// The launch that the packet at the head has made, and when.
    launch: Option<(Ticket, u64)>,
}

impl Queue {
    pub fn new(ring: Ring, target: Target) -> Self {
        Self { ring, target, is_cooperative: false, index: 0, launch: None }
    }

    /// Returns whether any packet has begun or ended.
    pub fn advance(&mut self, machine: &mut Machine) -> bool {
        (0..SLICE)
            .take_while(|_| machine.scheduler.failure().is_none() && self.step(machine))
            .count()
            > 0
    }

    fn step(&mut self, machine: &mut Machine) -> bool {
        let Some(packet) = self.head(&mut machine.memory) else { return false };
        let load = |address| machine.memory.words(address).map_or(0, |[word]| word);
        match (self.launch, packet.order(load)) {
            (Some((ticket, _)), _) if !machine.streams.is_finished(ticket) => return false,
            (Some(_), _) | (None, Order::Complete) => self.complete(&packet, &mut machine.memory),
            (None, Order::Wait) => return false,
            (None, Order::Launch(dispatch)) => match self.job(&dispatch, machine) {
                Ok(job) => {
                    // No handle of the stand-in's, which shares the streams, is an address.
                    let (stream, work) = (StreamId(self.ring.start), Work::Kernel(Rc::new(job)));
                    let ticket = machine.streams.push(stream, false, work, Vec::new());
                    self.launch = Some((ticket, super::now()));
                }
                Err(why) => machine.scheduler.fail(why),
            },
            (None, Order::Unknown(kind)) => {
                machine.scheduler.fail(format!("a GPU queue has a packet of unknown type {kind}"));
            }
        }
        true
    }

    /// The packet at the head, if the runtime has written it.
    fn head(&self, memory: &mut Memory) -> Option<Packet> {
        let address = self.ring.address_of(self.index);
        let ([written], [header]) =
            (memory.words(self.ring.write_pointer)?, memory.words(address)?);
        if written <= self.index || header as u8 == packet::INVALID[0] {
            return None;
        }
        // The runtime writes the header last.
        fence(Acquire);
        memory.words(address).map(Packet)
    }

    fn complete(&mut self, packet: &Packet, memory: &mut Memory) {
        memory.write(self.ring.address_of(self.index), &packet::INVALID);
        self.index += 1;
        memory.update(self.ring.read_pointer, 8, None, |_| self.index);
        let end = super::now();
        let start = self.launch.take().map_or(end - 1, |(_, start)| start);
        let Some(signal) = packet.completion_signal() else { return };
        // The runtime may use the signal for something else as soon as its value has changed.
        let Some([slot, event]) = memory.words(signal.wrapping_add(SIGNAL_SLOT)) else {
            return;
        };
        memory.write(
            signal + packet::SIGNAL_TIMES,
            [start, end].map(u64::to_le_bytes).as_flattened(),
        );
        memory.update(signal + packet::SIGNAL_VALUE, 8, Some(u64::MAX), |it| it.wrapping_sub(1));
        memory.write(slot, &u64::from(event as u32).to_le_bytes());
    }

    fn job(&self, dispatch: &Dispatch, machine: &mut Machine) -> Result<Job, String> {
        let Dispatch { block_dim, work_items, private_size, shared_size, descriptor, kernarg } =
            *dispatch;
        let (kernel, target, bias) = self.kernel_at(descriptor, machine).ok_or_else(|| {
            format!("a launch names a kernel at {descriptor:#x}, which is not device code")
        })?;
        let (shared_size, private_size) =
            (shared_size.max(kernel.shared_size), private_size.max(kernel.private_size));
        if block_dim.count() > MAX_BLOCK
            || u64::from(shared_size) > MAX_SHARED
            || private_size > MAX_PRIVATE
        {
            return Err(format!(
                "cannot launch {} with blocks of {block_dim} threads, {shared_size} bytes of shared memory \
                 and {private_size} bytes of stack",
                signature(&kernel)
            ));
        }
        let (packet, queue) = (self.ring.address_of(self.index), self.ring.structure());
        Ok(Job {
            target,
            bias,
            grid_dim: dispatch.grid_dim(),
            block_dim,
            dynamic_shared: shared_size - kernel.shared_size,
            stack_size: private_size - kernel.private_size,
            arguments: Arguments::Queued(Queued { packet, queue, kernarg, work_items }),
            is_cooperative: self.is_cooperative,
            tag: None,
            kernel,
        })
    }

    /// The kernel with this descriptor, its target, and the bias of its addresses.
    fn kernel_at(&self, address: u64, machine: &mut Machine) -> Option<(Rc<Kernel>, Target, u64)> {
        let block = machine.memory.find(address)?;
        if let Some(code) = machine.code.at(block.start)
            && let Some(kernel) = code.kernel_at(address)
        {
            return Some((Rc::clone(kernel), code.target, code.bias));
        }
        // The runtime has kernels for copies and fills that are in no code object.
        let mut descriptor = Descriptor([0; 64]);
        (block.size <= MAX_BARE_CODE && machine.memory.read(address, &mut descriptor.0))
            .then_some(())?;
        let target = self.target.with_wave_size(descriptor.wave_size().into()).ok()?;
        if machine.code.at(block.start).is_none() {
            machine.code.adopt_bare(target, block.start..block.end());
        }
        let kernel = Kernel {
            name: format!("{RUNTIME_PREFIX}blit"),
            entry: descriptor.entry(address),
            descriptor_address: address,
            descriptor: descriptor.0,
            arguments: Vec::new(),
            kernarg_size: 0,
            shared_size: 0,
            private_size: 0,
            dynamic_stack: false,
            max_block_size: MAX_BLOCK as u32,
            wave_width: target.wave_size().into(),
            vector_registers: 0,
        };
        Some((Rc::new(kernel), target, 0))
    }
}
