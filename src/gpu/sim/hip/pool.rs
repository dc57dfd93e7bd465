//! Calls about memory pools. No pool keeps memory back, so their settings have no effect.

use std::collections::HashMap;

use super::{Call, Result, Status, check_device, require};
use crate::gpu::sim::wire::Words;

const DEFAULT_POOL: u64 = 0xffff_9000_0000_0010;
/// The `hipMemPoolAttr` after three 32-bit switches, and before the statistics.
const RELEASE_THRESHOLD: usize = 4;

/// A pool's settings, by `hipMemPoolAttr`, less one.
type Settings = [u64; RELEASE_THRESHOLD];
const DEFAULTS: Settings = [1, 1, 1, 0];

pub struct Pools {
    all: HashMap<u64, Settings>,
    current: u64,
}

impl Default for Pools {
    fn default() -> Self {
        Self { all: [(DEFAULT_POOL, DEFAULTS)].into(), current: DEFAULT_POOL }
    }
}

impl Call<'_> {
    pub(super) fn pool_call(&mut self, [a, b, c, ..]: Words) -> Option<Result> {
        let current = self.runtime.pools.current;
        Some(match self.name {
            "hipDeviceGetDefaultMemPool" => {
                check_device(b).and_then(|()| self.store64(a, DEFAULT_POOL))
            }
            "hipDeviceGetMemPool" => check_device(b).and_then(|()| self.store64(a, current)),
            "hipDeviceSetMemPool" => {
                check_device(a).and(self.pool(b).map(drop)).map(|()| self.runtime.pools.current = b)
            }
            "hipMemPoolCreate" => self.create_pool(a),
            "hipMemPoolDestroy" => self.destroy_pool(a),
            "hipMemPoolTrimTo" => self.pool(a).map(drop),
            "hipMemPoolGetAttribute" => self.get_pool_setting(a, b as u32, c),
            "hipMemPoolSetAttribute" => self.set_pool_setting(a, b as u32, c),
            _ => return None,
        })
    }

    pub(super) fn pool(&mut self, handle: u64) -> Result<&mut Settings> {
        self.runtime.pools.all.get_mut(&handle).ok_or(Status::InvalidValue)
    }

    fn create_pool(&mut self, out: u64) -> Result {
        let handle = self.new_handle();
        self.store64(out, handle)?;
        self.runtime.pools.all.insert(handle, DEFAULTS);
        Ok(())
    }

    fn destroy_pool(&mut self, handle: u64) -> Result {
        let pools = &mut self.runtime.pools;
        require(
            handle != DEFAULT_POOL && pools.all.remove(&handle).is_some(),
            Status::InvalidValue,
        )?;
        if pools.current == handle {
            pools.current = DEFAULT_POOL;
        }
        Ok(())
    }

    /// A setting's place in [`Settings`], and its size.
    fn pool_setting(&mut self, attribute: u32) -> Result<(usize, usize)> {
        match attribute as usize {
            RELEASE_THRESHOLD => Ok((RELEASE_THRESHOLD - 1, 8)),
            number @ 1..RELEASE_THRESHOLD => Ok((number - 1, 4)),
            _ => Err(self.unsupported(&format!("memory pool attribute {attribute}"))),
        }
    }

    fn get_pool_setting(&mut self, handle: u64, attribute: u32, out: u64) -> Result {
        let (index, size) = self.pool_setting(attribute)?;
        let value = self.pool(handle)?[index];
        self.store(out, &value.to_le_bytes()[..size])
    }

    fn set_pool_setting(&mut self, handle: u64, attribute: u32, address: u64) -> Result {
        let ((index, size), mut bytes) = (self.pool_setting(attribute)?, [0; 8]);
        require(
            self.machine.memory.program.read(address, &mut bytes[..size]),
            Status::InvalidValue,
        )?;
        self.pool(handle)?[index] = u64::from_le_bytes(bytes);
        Ok(())
    }
}
