//! Calls about the device as a whole.

use std::ffi::OsString;

use super::properties::{self, Layout};
use super::{Call, Result, Status, check_device, require};
use crate::gpu::sim::hostcall::HEAP_SIZE;
use crate::gpu::sim::memory::{CAPACITY, Kind};
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::{NAME, Words};
use crate::isa::amdgpu::target::Target;

/// The handle of the one context.
const CONTEXT: u64 = 0xffff_9000_0000_0000;
const BUS_ID: &str = "0000:00:00.0";
const MAX_STACK: u64 = 128 << 10;
const LIMIT_STACK_SIZE: usize = 0;

pub struct Settings {
    /// The limits by `hipLimit_t`: the stack, the `printf` buffer and the heap. Only the first has
    /// an effect.
    limits: [u64; 3],
    flags: u32,
    /// Whether a launch returns only when its kernel has ended.
    pub is_launch_blocking: bool,
    /// Whether a launch waits for the earlier work of its stream.
    pub is_launch_serialized: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: [8 << 10, 1 << 20, CAPACITY],
            flags: 0,
            is_launch_blocking: false,
            is_launch_serialized: false,
        }
    }
}

impl Settings {
    pub fn read_environment(&mut self, environment: &[(OsString, OsString)]) {
        const WAIT_BEFORE: u32 = 1;
        const WAIT_AFTER: u32 = 2;
        let number = |name: &str| {
            let value = environment.iter().find(|it| it.0 == name);
            value.and_then(|it| it.1.to_str()?.trim().parse().ok()).unwrap_or(0u32)
        };
        let serialize = number("AMD_SERIALIZE_KERNEL");
        self.is_launch_serialized = serialize & WAIT_BEFORE != 0;
        self.is_launch_blocking = serialize & WAIT_AFTER != 0 || number("HIP_LAUNCH_BLOCKING") != 0;
    }

    pub fn stack_size(&self) -> u32 {
        self.limits[LIMIT_STACK_SIZE] as u32
    }
}

impl Call<'_> {
    pub(super) fn device_call(&mut self, [a, b, c, ..]: Words) -> Option<Result> {
        Some(match self.name {
            "hipInit" => require(a as u32 == 0, Status::InvalidValue),
            "hipRuntimeGetVersion" | "hipDriverGetVersion" => self.store32(
                a,
                self.runtime.program.map_or(6, |(_, major)| major as u32).min(9) * 10_000_000
                    + 200_000,
            ),
            "hipDrvGetErrorName" => {
                let name = self.intern(super::status::describe(a as u32).0);
                self.store64(b, name)
            }
            "hipDrvGetErrorString" => {
                let text = self.error_string(a as u32);
                self.store64(b, text)
            }
            "hipGetDeviceCount" => self.store32(a, 1),
            "hipGetDevice"
            | "hipCtxGetDevice"
            | "hipChooseDevice"
            | "hipChooseDeviceR0000"
            | "hipChooseDeviceR0600"
            | "hipDeviceGetByPCIBusId" => self.store32(a, 0),
            "hipSetDevice" | "hipDevicePrimaryCtxRelease" | "hipDevicePrimaryCtxSetFlags" => {
                check_device(a)
            }
            "hipDeviceGet" => check_device(b).and_then(|()| self.store32(a, 0)),
            "hipGetDeviceProperties" | "hipGetDevicePropertiesR0000" => {
                self.properties(a, b, Layout::Hip5)
            }
            "hipGetDevicePropertiesR0600" => self.properties(a, b, Layout::Hip6),
            "hipDeviceGetAttribute" => self.attribute(a, b as u32, c),
            "hipDeviceGetName" => self.device_text(a, b as i32, c, &NAME.to_string_lossy()),
            "hipDeviceGetPCIBusId" => self.device_text(a, b as i32, c, BUS_ID),
            "hipDeviceGetUuid" => check_device(b).and_then(|()| self.store(a, &[0; 16])),
            "hipDeviceTotalMem" => check_device(b).and_then(|()| self.store64(a, CAPACITY)),
            "hipDeviceComputeCapability" => {
                let [major, minor, _] = self.target().version();
                check_device(c)
                    .and_then(|()| self.store32(a, major))
                    .and_then(|()| self.store32(b, minor))
            }
            "hipDeviceCanAccessPeer" => {
                check_device(b).and(check_device(c)).and_then(|()| self.store32(a, 0))
            }
            "hipDeviceEnablePeerAccess" | "hipDeviceDisablePeerAccess" => {
                Err(Status::InvalidDevice)
            }
            "hipDeviceGetLimit" => self.limit(b as u32).copied().and_then(|v| self.store64(a, v)),
            "hipDeviceSetLimit" => self.set_limit(a as u32, b),
            "hipSetDeviceFlags" => {
                self.runtime.settings.flags = a as u32;
                Ok(())
            }
            "hipGetDeviceFlags" | "hipCtxGetFlags" => self.store32(a, self.runtime.settings.flags),
            "hipDeviceSynchronize" | "hipCtxSynchronize" => {
                self.wait_for_device();
                Ok(())
            }
            "hipDeviceReset" | "hipDevicePrimaryCtxReset" => {
                self.reset();
                Ok(())
            }
            "hipCtxCreate" => check_device(c).and_then(|()| self.store64(a, CONTEXT)),
            "hipDevicePrimaryCtxRetain" => check_device(b).and_then(|()| self.store64(a, CONTEXT)),
            "hipCtxGetCurrent" => self.store64(a, CONTEXT),
            "hipCtxPopCurrent" => {
                self.offer64(a, CONTEXT);
                Ok(())
            }
            "hipCtxSetCurrent" | "hipCtxPushCurrent" | "hipCtxDestroy" => {
                require(a == CONTEXT || a == 0, Status::InvalidContext)
            }
            // AMD GPUs have nothing to configure here: no preference, and four-byte banks.
            "hipDeviceGetCacheConfig" => self.store32(a, 0),
            "hipDeviceGetSharedMemConfig" => self.store32(a, 1),
            "hipDeviceSetCacheConfig"
            | "hipDeviceSetSharedMemConfig"
            | "hipFuncSetCacheConfig"
            | "hipFuncSetSharedMemConfig"
            | "hipProfilerStart"
            | "hipProfilerStop" => Ok(()),
            _ => return None,
        })
    }

    /// The GPU that the device says it is.
    pub(super) fn target(&self) -> Target {
        self.machine.code.target().unwrap_or(Target::SIMULATED[0])
    }

    fn properties(&mut self, out: u64, device: u64, layout: Layout) -> Result {
        check_device(device)?;
        self.store(out, &properties::structure(layout, self.target()))
    }

    fn attribute(&mut self, out: u64, number: u32, device: u64) -> Result {
        check_device(device)?;
        let value = properties::attribute(number, self.target());
        self.store32(out, value.ok_or(Status::InvalidValue)?)
    }

    fn device_text(&mut self, out: u64, room: i32, device: u64, text: &str) -> Result {
        check_device(device)?;
        require(room > 0, Status::InvalidValue)?;
        self.store(out, &[&text.as_bytes()[..text.len().min(room as usize - 1)], &[0]].concat())
    }

    fn limit(&mut self, which: u32) -> Result<&mut u64> {
        self.runtime.settings.limits.get_mut(which as usize).ok_or(Status::UnsupportedLimit)
    }

    fn set_limit(&mut self, which: u32, value: u64) -> Result {
        require(which as usize != LIMIT_STACK_SIZE || value <= MAX_STACK, Status::InvalidValue)?;
        self.limit(which).map(|limit| *limit = value)
    }

    fn reset(&mut self) {
        let allocations = self.machine.memory.allocations();
        let theirs =
            allocations.filter(|found| found.kind.is_heap() || found.kind == Kind::Registered);
        for start in theirs.map(|allocation| allocation.start).collect::<Vec<_>>() {
            self.after_all_streams(Work::Free(start));
        }
        // The memory that kernels' `malloc` deals out has gone with the rest.
        if let Some(heap) = self.machine.hostcalls.heap() {
            self.clear_after_all_streams(heap, HEAP_SIZE);
        }
        self.wait_for_device();
        self.runtime.settings = Settings::default();
    }
}
