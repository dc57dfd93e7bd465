//! Calls that allocate, free and ask about memory.

use super::properties::PITCH_ALIGNMENT;
use super::{Call, Result, Status, require};
use crate::gpu::Deed;
use crate::gpu::sim::memory::{Allocation, CAPACITY, Kind};
use crate::gpu::sim::scheduler::Scheduler;
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::{Action, Extent, Words};

impl Call<'_> {
    pub(super) fn memory_call(
        &mut self,
        [a, b, c, d, _, _, s0, s1, s2, ..]: Words,
    ) -> Option<Result> {
        Some(match self.name {
            "hipMalloc" => self.allocate(a, Kind::Device, b, 0),
            "hipExtMallocWithFlags" => self.allocate(a, Kind::Device, b, c as u32),
            "hipMallocAsync" => self.allocate_in_stream(a, b, c),
            "hipMallocFromPoolAsync" => {
                self.pool(c).map(drop).and_then(|()| self.allocate_in_stream(a, b, d))
            }
            "hipHostMalloc" | "hipHostAlloc" | "hipExtHostAlloc" => {
                self.allocate(a, Kind::Pinned, b, c as u32)
            }
            "hipMallocHost" | "hipMemAllocHost" => self.allocate(a, Kind::Pinned, b, 0),
            "hipMallocManaged" => self.allocate(a, Kind::Managed, b, c as u32),
            "hipMallocPitch" | "hipMemAllocPitch" => {
                self.allocate_rows(a, b, Extent { width: c, height: d, depth: 1 })
            }
            "hipMalloc3D" => self.allocate_3d(a, Extent { width: s0, height: s1, depth: s2 }),
            "hipFree" | "hipHostFree" | "hipFreeHost" => self.free(a, None),
            "hipFreeAsync" => self.free(a, Some(b)),
            "hipHostRegister" => self.register(a, b, c as u32),
            "hipHostUnregister" => self.unregister(a),
            "hipHostGetDevicePointer" => self.host_memory(b).and_then(|_| self.store64(a, b)),
            "hipHostGetFlags" => self.host_memory(b).and_then(|found| self.store32(a, found.flags)),
            "hipMemGetInfo" => {
                self.offer64(a, self.machine.memory.available());
                self.offer64(b, CAPACITY);
                Ok(())
            }
            "hipMemPtrGetInfo" => self.allocation(a).and_then(|found| self.store64(b, found.size)),
            "hipMemGetAddressRange" => self.allocation(c).or(Err(Status::NotFound)).map(|found| {
                self.offer64(a, found.start);
                self.offer64(b, found.size);
            }),
            "hipPointerGetAttributes" => self.pointer_attributes(a, b),
            "hipPointerGetAttribute" => self.pointer_attribute(a, b as u32, c),
            // All memory is equally near, so hints are only checked.
            "hipMemPrefetchAsync" => self.stream(d).and_then(|_| self.check_hint(a, b, c)),
            "hipMemAdvise" => self.check_hint(a, b, d),
            "hipStreamAttachMemAsync" => self.stream(a).and_then(|_| self.check_hint(b, c, 0)),
            _ => return None,
        })
    }

    fn allocate(&mut self, out: u64, kind: Kind, size: u64, flags: u32) -> Result {
        self.make_allocation(out, kind, size, flags).map(drop)
    }

    /// Gives none for a size of zero.
    fn make_allocation(
        &mut self,
        out: u64,
        kind: Kind,
        size: u64,
        flags: u32,
    ) -> Result<Option<Allocation>> {
        require(out != 0, Status::InvalidValue)?;
        let start = self.machine.memory.allocate(kind, size, flags);
        self.store64(out, start.unwrap_or(0))?;
        require(start.is_some() || size == 0, Status::OutOfMemory)?;
        Ok(start
            .map(|start| Allocation { start, size, kind, flags })
            .inspect(|it| self.shadows().add(*it)))
    }

    /// The memory is there at once, but other streams must wait for it.
    fn allocate_in_stream(&mut self, out: u64, size: u64, stream: u64) -> Result {
        self.stream(stream)?;
        let allocation = self.make_allocation(out, Kind::Device, size, 0)?;
        if let Some(allocation) = allocation.filter(|_| !self.is_capturing(stream))
            && let Some(issued) = self.issue(None, stream, None)?
        {
            let Scheduler { shadows, checker, .. } = &mut self.machine.scheduler;
            shadows.touch_whole(allocation, Deed::Allocation, &issued, &checker.sites);
        }
        Ok(())
    }

    fn allocate_rows(&mut self, out: u64, pitch_out: u64, extent: Extent) -> Result {
        let pitch = extent.width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(u64::MAX);
        self.store64(pitch_out, pitch)?;
        let size = pitch.saturating_mul(extent.height).saturating_mul(extent.depth);
        self.allocate(out, Kind::Device, size, 0)
    }

    /// Fills a `hipPitchedPtr`.
    fn allocate_3d(&mut self, out: u64, extent: Extent) -> Result {
        require(out != 0, Status::InvalidValue)?;
        self.store64(out.wrapping_add(16), extent.width)?;
        self.store64(out.wrapping_add(24), extent.height)?;
        self.allocate_rows(out, out.wrapping_add(8), extent)
    }

    fn free(&mut self, start: u64, stream: Option<u64>) -> Result {
        if start == 0 {
            return Ok(());
        }
        if !self.allocation(start).is_ok_and(|found| found.start == start && found.kind.is_heap()) {
            return Err(self.reject("free", start..start));
        }
        let caller = self.shadows().caller.clone();
        if stream.is_none_or(|stream| !self.is_capturing(stream) && self.stream(stream).is_ok())
            && !self.shadows().heap.note_free(start, caller)
        {
            return Err(self.reject("second free", start..start));
        }
        match stream {
            // A graph would free it at every launch, having allocated it once.
            Some(stream) if self.is_capturing(stream) => {
                Err(self.unsupported("hipFreeAsync during stream capture"))
            }
            Some(stream) => self.enqueue(stream, Work::Free(start)),
            None => {
                self.after_all_streams(Work::Free(start));
                Ok(())
            }
        }
    }

    fn register(&mut self, start: u64, size: u64, flags: u32) -> Result {
        let memory = &mut self.machine.memory;
        let end = start.checked_add(size).filter(|_| size > 0).ok_or(Status::InvalidValue)?;
        let is_mapped = [start, end - 1].iter().all(|&byte| memory.program.read(byte, &mut [0]));
        require(is_mapped, Status::InvalidValue)?;
        require(self.machine.register(start..end, flags), Status::HostMemoryAlreadyRegistered)?;
        self.shadows().add(Allocation { start, size, kind: Kind::Registered, flags });
        let mailbox = self.machine.memory.first_mailbox();
        self.answer.actions.extend(mailbox.map(|mailbox| Action::StartAtomicsThread { mailbox }));
        Ok(())
    }

    fn unregister(&mut self, start: u64) -> Result {
        let is_it = |found: Allocation| found.start == start && found.kind == Kind::Registered;
        require(self.allocation(start).is_ok_and(is_it), Status::HostMemoryNotRegistered)?;
        self.after_all_streams(Work::Free(start));
        Ok(())
    }

    pub(super) fn allocation(&self, address: u64) -> Result<Allocation> {
        self.machine.memory.find(address).ok_or(Status::InvalidValue)
    }

    fn host_memory(&self, address: u64) -> Result<Allocation> {
        self.allocation(address).ok().filter(is_host_visible).ok_or(Status::InvalidValue)
    }

    fn check_hint(&self, start: u64, size: u64, device: u64) -> Result {
        const CPU: i32 = -1;
        require(size <= self.allocation(start)?.end() - start, Status::InvalidValue)?;
        require(matches!(device as i32, 0 | CPU), Status::InvalidDevice)
    }

    /// `hipMemoryType`, which HIP 6 renumbered.
    fn memory_type(&self, allocation: &Allocation) -> u32 {
        match (self.is_hip5(), is_host_visible(allocation)) {
            (true, is_host) => u32::from(!is_host),
            (false, true) if is_managed(allocation) => 3,
            (false, true) => 1,
            (false, false) => 2,
        }
    }

    /// Fills a `hipPointerAttribute_t`.
    fn pointer_attributes(&mut self, out: u64, address: u64) -> Result {
        const NO_DEVICE: u64 = -2i32 as u32 as u64;
        let words = match self.allocation(address) {
            Ok(found) => [
                self.memory_type(&found).into(),
                address,
                if is_host_visible(&found) { address } else { 0 },
                u64::from(is_managed(&found)) | u64::from(found.flags) << 32,
            ],
            Err(error) if self.is_hip5() || address == 0 => return Err(error),
            Err(_) => [NO_DEVICE << 32, 0, 0, 0],
        };
        self.store(out, words.map(u64::to_le_bytes).as_flattened())
    }

    fn pointer_attribute(&mut self, out: u64, attribute: u32, address: u64) -> Result {
        const MEMORY_TYPE: u32 = 2;
        const DEVICE_POINTER: u32 = 3;
        const HOST_POINTER: u32 = 4;
        const IS_MANAGED: u32 = 8;
        const DEVICE_ORDINAL: u32 = 9;
        const RANGE_START: u32 = 11;
        const RANGE_SIZE: u32 = 12;
        let found = self.allocation(address)?;
        match attribute {
            MEMORY_TYPE => self.store32(out, self.memory_type(&found)),
            DEVICE_POINTER => self.store64(out, address),
            HOST_POINTER => self.host_memory(address).and_then(|_| self.store64(out, address)),
            IS_MANAGED => self.store32(out, is_managed(&found).into()),
            DEVICE_ORDINAL => self.store32(out, 0),
            RANGE_START => self.store64(out, found.start),
            RANGE_SIZE => self.store32(out, found.size as u32),
            _ => Err(self.unsupported(&format!("pointer attribute {attribute}"))),
        }
    }
}

fn is_managed(allocation: &Allocation) -> bool {
    matches!(allocation.kind, Kind::Managed | Kind::Static)
}

fn is_host_visible(allocation: &Allocation) -> bool {
    is_managed(allocation) || matches!(allocation.kind, Kind::Pinned | Kind::Registered)
}
