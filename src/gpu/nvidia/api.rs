//! The CUDA Debugger API's calls, with types.

use std::time::Instant;

use super::interface::Interface;
use super::request::{Answer, Argument, Driver, Function, Request, status};
use super::types::{
    EVENT_SIZE, Event, Fields, Grid, Image, Queue, Resources, Slot, parse_event, predicate_mask,
};
use crate::gpu::{Error, Result};
use crate::isa::{Lane, LaneMask, Space};
use Argument::{In, Out, Value};
use Function as F;

const GRID_INFO_SIZE: usize = 112;
const WARP_STATE_SIZE: usize = 820;
const ORIGIN_GPU: u32 = 1;
const MAX_CALL_DEPTH: usize = 1024;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn values<const N: usize>(values: [u64; N]) -> Vec<Argument> {
    values.map(Value).into()
}

impl Slot {
    fn with(self, more: impl IntoIterator<Item = Argument>) -> Vec<Argument> {
        [self.device, self.sm, self.warp].map(|n| Value(n.into())).into_iter().chain(more).collect()
    }
}

fn lane(lane: Lane) -> Argument {
    Value(lane.0.into())
}

pub struct Api {
    pub driver: Box<dyn Driver>,
    pub interface: Interface,
    /// The failure after which the GPU's state is unknown, so that no more calls may be made.
    lost: Option<Error>,
}

impl Api {
    pub fn new(driver: Box<dyn Driver>, interface: Interface) -> Self {
        Self { driver, interface, lost: None }
    }

    /// Fails once the device has been lost.
    pub fn check(&self) -> Result<()> {
        self.lost.clone().map_or(Ok(()), Err)
    }

    fn try_call(&mut self, function: Function, arguments: Vec<Argument>) -> Result<Answer> {
        self.check()?;
        let text =
            log::log_enabled!(log::Level::Debug).then(|| format!("{function:?}{arguments:x?}"));
        let start = Instant::now();
        let answer = self.driver.call(Request { function, arguments }).and_then(|answer| {
            match answer.status {
                code if status::is_fatal(code) => Err(Error::Lost(failure(function, code))),
                _ => Ok(answer),
            }
        });
        if let (Some(text), Ok(answer)) = (text, &answer) {
            log::debug!("{text} = {:#x} in {:?}", answer.status, start.elapsed());
        }
        answer.inspect_err(|error| self.lost = Some(error.clone()))
    }

    /// Makes a call and returns its outputs, or `None` for the status that the caller expects at
    /// times.
    fn call_unless(
        &mut self,
        expected: u32,
        function: Function,
        arguments: Vec<Argument>,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        match self.try_call(function, arguments)? {
            Answer { status: status::OK, outputs } => Ok(Some(outputs)),
            answer if answer.status == expected => Ok(None),
            answer => Err(Error::Request(failure(function, answer.status))),
        }
    }

    /// Makes a call and returns its outputs, end to end.
    fn call(&mut self, function: Function, arguments: Vec<Argument>) -> Result<Vec<u8>> {
        let mut outputs = self.call_unless(status::OK, function, arguments)?.unwrap_or_default();
        Ok(if outputs.len() == 1 { outputs.remove(0) } else { outputs.concat() })
    }

    /// Makes many calls of one function at little more than the cost of one.
    fn call_each(
        &mut self,
        function: Function,
        arguments: impl Iterator<Item = Vec<Argument>>,
    ) -> Result<Vec<Vec<u8>>> {
        self.check()?;
        let requests = Vec::from_iter(arguments.map(|arguments| Request { function, arguments }));
        let (count, start) = (requests.len(), Instant::now());
        let answers = self.driver.call_all(requests);
        log::debug!("{count} calls of {function:?} in {:?}", start.elapsed());
        let answers = self.must(answers)?;
        let unpack = |mut answer: Answer| match answer.status {
            status::OK => Ok(answer.outputs.pop().unwrap_or_default()),
            code if status::is_fatal(code) => self.must(Err(Error::Lost(failure(function, code)))),
            code => Err(Error::Request(failure(function, code))),
        };
        answers.into_iter().map(unpack).collect()
    }

    /// The first of two functions that the interface has.
    fn either(&self, new: Function, old: Function) -> Function {
        if self.interface.has(new) { new } else { old }
    }

    /// Turns a failure into the loss of the device, for a call after which nobody would know what
    /// state the GPU is in.
    fn must<T>(&mut self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.lost.get_or_insert(error.lost()).clone())
    }

    pub fn initialize(&mut self) -> Result<()> {
        const DEFERRED: u64 = 1;
        self.call(F::Initialize, Vec::new())?;
        self.call(F::SetNotifyCallback, vec![Argument::Callback])?;
        self.call(F::SetKernelLaunchNotificationMode, values([DEFERRED])).map(drop)
    }

    /// Ends the session. That is tried even for a lost device, so that the next process can have one.
    pub fn finalize(&mut self) -> Result<()> {
        self.lost = None;
        self.call(F::Finalize, Vec::new()).map(drop)
    }

    pub fn request_cleanup(&mut self, flag: u32) -> Result<()> {
        self.call(F::RequestCleanupOnDetach, values([flag.into()])).map(drop)
    }

    pub fn clear_attach_state(&mut self) -> Result<()> {
        self.call(F::ClearAttachState, Vec::new()).map(drop)
    }

    pub fn suspend(&mut self, device: u32) -> Result<()> {
        let result =
            self.call_unless(status::ALREADY_SUSPENDED, F::SuspendDevice, values([device.into()]));
        self.must(result).map(drop)
    }

    pub fn resume(&mut self, device: u32) -> Result<()> {
        let result =
            self.call_unless(status::ALREADY_RUNNING, F::ResumeDevice, values([device.into()]));
        self.must(result).map(drop)
    }

    pub fn next_event(&mut self, queue: Queue) -> Result<Option<Event>> {
        let result = self.call_unless(
            status::NO_EVENT,
            F::GetNextEvent,
            vec![Value(queue as u64), Out(EVENT_SIZE)],
        );
        let event = self.must(result)?.and_then(|outputs| parse_event(Fields(outputs.first()?)));
        Ok(event.inspect(|event| log::debug!("{event:x?}")))
    }

    pub fn acknowledge(&mut self) -> Result<()> {
        let result = self.call(F::AcknowledgeSyncEvents, Vec::new());
        self.must(result).map(drop)
    }

    pub fn relocated_image(&mut self, image: Image) -> Result<Vec<u8>> {
        let Image { device, handle, size, .. } = image;
        self.call(
            F::GetElfImageByHandle,
            vec![Value(device.into()), Value(handle), Value(1), Out(size as usize), Value(size)],
        )
    }

    pub fn sm_type(&mut self, device: u32) -> Result<String> {
        let bytes = self.call(F::GetSmType, vec![Value(device.into()), Out(64), Value(64)])?;
        Ok(bytes.iter().take_while(|byte| **byte != 0).map(|byte| char::from(*byte)).collect())
    }

    pub fn sm_count(&mut self, device: u32) -> Result<u32> {
        Ok(Fields(&self.call(F::GetNumSms, vec![Value(device.into()), Out(4)])?).u32())
    }

    pub fn uniform_register_count(&mut self, device: u32) -> Result<u32> {
        let arguments = vec![Value(device.into()), Out(4)];
        Ok(Fields(&self.call(F::GetNumUniformRegisters, arguments)?).u32())
    }

    /// The SMs on which a warp has faulted, even if it has ended since. The device may be running.
    pub fn faulted_sms(&mut self, device: u32, sm_count: u32) -> Result<Vec<u32>> {
        let words = sm_count.div_ceil(u64::BITS);
        let arguments = vec![Value(device.into()), Out(8 * words as usize), Value(words.into())];
        let outputs =
            self.call_unless(status::INVALID_CONTEXT, F::ReadDeviceExceptionState, arguments)?;
        let mask = outputs.unwrap_or_default().concat();
        Ok((0..sm_count).filter(|sm| Fields(&mask).has_bit(*sm)).collect())
    }

    /// The code of an SM's exception, if it has one, and the faulting instruction if that is known.
    pub fn sm_exception(&mut self, device: u32, sm: u32) -> Result<Option<(u32, Option<u64>)>> {
        let arguments = vec![Value(device.into()), Value(sm.into()), Out(4), Out(8), Out(1)];
        let outputs = self.call_unless(status::INVALID_CONTEXT, F::ReadSmException, arguments)?;
        let bytes = outputs.unwrap_or_default().concat();
        let mut fields = Fields(&bytes);
        let (code, pc) = (fields.u32(), fields.u64());
        Ok((code != 0).then(|| (code, fields.has_bit(0).then_some(pc))))
    }

    pub fn set_breakpoint(&mut self, device: u32, address: u64, is_set: bool) -> Result<()> {
        let function = if is_set { F::SetBreakpoint } else { F::UnsetBreakpoint };
        self.call(function, values([device.into(), address])).map(drop)
    }

    pub fn device_info_sizes(&mut self, device: u32) -> Result<Vec<u32>> {
        Ok(words(&self.call(F::GetDeviceInfoSizes, vec![Value(device.into()), Out(133 * 4)])?))
    }

    pub fn device_info(&mut self, device: u32, is_delta: bool, size: usize) -> Result<Vec<u8>> {
        let arguments = vec![
            Value(device.into()),
            Value(is_delta.into()),
            Out(size),
            Value(size as u64),
            Out(4),
        ];
        let result = self.call_unless(status::OK, F::GetDeviceInfo, arguments);
        let mut outputs = self.must(result)?.unwrap_or_default().into_iter();
        let mut bytes = outputs.next().unwrap_or_default();
        bytes.truncate(Fields(&outputs.next().unwrap_or_default()).u32() as usize);
        Ok(bytes)
    }

    /// For each of these SMs, the warps that are resident and those that have trapped.
    pub fn warp_masks(&mut self, device: u32, sms: &[u32]) -> Result<Vec<(u64, u64)>> {
        let arguments =
            || sms.iter().map(|sm| vec![Value(device.into()), Value((*sm).into()), Out(8)]);
        let valid = self.call_each(F::ReadValidWarps, arguments());
        let broken = self.call_each(F::ReadBrokenWarps, arguments());
        let both = self.must(valid)?.into_iter().zip(self.must(broken)?);
        Ok(both.map(|(valid, broken)| (Fields(&valid).u64(), Fields(&broken).u64())).collect())
    }

    pub fn warp_states(&mut self, slots: &[Slot]) -> Result<Vec<Vec<u8>>> {
        let arguments = slots.iter().map(|slot| slot.with([Out(WARP_STATE_SIZE)]));
        let states = self.call_each(F::ReadWarpState, arguments);
        self.must(states)
    }

    pub fn grid(&mut self, device: u32, id: u64) -> Result<Grid> {
        let function = self.either(F::GetGridInfo, F::GetGridInfo120);
        let bytes =
            self.call(function, vec![Value(device.into()), Value(id), Out(GRID_INFO_SIZE)])?;
        let mut fields = Fields(&bytes);
        fields.take(16);
        let (context, _module, _function) = (fields.u64(), fields.u64(), fields.u64());
        let (entry, grid_dim, block_dim) = (fields.u64(), fields.dim3(), fields.dim3());
        let (_kind, parent, origin) = (fields.u32(), fields.u64(), fields.u32());
        let parent = (origin == ORIGIN_GPU).then_some(parent);
        // From when there is a call for all warps, that has each one's cluster. A GPU without clusters refuses.
        let cluster_dim = match self.interface.has(F::GetDeviceInfo) {
            true => fields.dim3(),
            false => {
                let arguments = vec![Value(device.into()), Value(id), Out(12)];
                Fields(&self.call(F::GetClusterDim, arguments).unwrap_or_default()).dim3()
            }
        };
        Ok(Grid { context, entry, grid_dim, block_dim, cluster_dim, parent })
    }

    /// The address and size of the bank that holds a launch's arguments.
    pub fn first_constant_bank(&mut self, device: u32, grid: u64) -> Result<(u64, u32)> {
        let bytes = self.call(
            F::GetConstBankAddress,
            vec![Value(device.into()), Value(grid), Value(0), Out(8), Out(4)],
        )?;
        let mut fields = Fields(&bytes);
        Ok((fields.u64(), fields.u32()))
    }

    /// Steps a warp by one instruction. At a barrier the driver runs the other warps of the block
    /// or cluster too.
    pub fn step(&mut self, slot: Slot) -> Result<()> {
        const ANY_LANE: u64 = u32::MAX as u64;
        const STOP_AT_WARP_BARRIERS: u64 = 1;
        let function = self.either(F::SingleStepWarp, F::SingleStepWarp65);
        let how = match function {
            F::SingleStepWarp => values([ANY_LANE, 1, STOP_AT_WARP_BARRIERS]),
            _ => values([1]),
        };
        let result = self.call(function, slot.with(how.into_iter().chain([Out(8)])));
        self.must(result).map(drop)
    }

    /// Runs warps of one SM to `pc`, and never returns if one loops without meeting that or a
    /// breakpoint. Says whether they ran: the driver refuses if the first of them was waiting at a
    /// barrier when it was suspended.
    pub fn run_until(&mut self, device: u32, sm: u32, warps: u64, pc: u64) -> Result<bool> {
        let arguments = values([device.into(), sm.into(), warps, pc]);
        let result =
            self.call_unless(status::WARP_RESUME_NOT_POSSIBLE, F::ResumeWarpsUntilPc, arguments);
        Ok(self.must(result)?.is_some())
    }

    pub fn resources(&mut self, slot: Slot) -> Result<Resources> {
        let bytes = self.call(F::ReadWarpResources, slot.with([Out(8)]))?;
        let mut fields = Fields(&bytes);
        Ok(Resources { shared: fields.u32(), registers: fields.u32() })
    }

    /// One register of each lane in turn. The call for a range of registers takes twice as long.
    pub fn register(&mut self, slot: Slot, lanes: LaneMask, number: u16) -> Result<Vec<u32>> {
        let arguments = |of| slot.with([lane(of), Value(number.into()), Out(4)]);
        let values = self.call_each(F::ReadRegister, lanes.iter().map(arguments))?;
        Ok(values.iter().map(|bytes| Fields(bytes).u32()).collect())
    }

    /// Reads a lane's first `count` registers.
    pub fn registers(&mut self, slot: Slot, of: Lane, count: u32) -> Result<Vec<u32>> {
        let arguments = [lane(of), Value(0), Value(count.into()), Out(4 * count as usize)];
        Ok(words(&self.call(F::ReadRegisterRange, slot.with(arguments))?))
    }

    pub fn uniform_registers(&mut self, slot: Slot, count: u32) -> Result<Vec<u32>> {
        let arguments = slot.with([Value(0), Value(count.into()), Out(4 * count as usize)]);
        Ok(words(&self.call(F::ReadUniformRegisterRange, arguments)?))
    }

    /// Writes a lane's register, or with no lane a uniform register.
    pub fn set_register(
        &mut self,
        slot: Slot,
        of: Option<Lane>,
        number: u16,
        value: u32,
    ) -> Result<()> {
        let function = of.map_or(F::WriteUniformRegister, |_| F::WriteRegister);
        let arguments = of.map(lane).into_iter().chain(values([number.into(), value.into()]));
        self.call(function, slot.with(arguments)).map(drop)
    }

    /// Reads a lane's eight predicates, or with no lane the uniform ones, as one bit each.
    pub fn predicates(&mut self, slot: Slot, of: Option<Lane>) -> Result<u32> {
        let function = of.map_or(F::ReadUniformPredicates, |_| F::ReadPredicates);
        let bytes =
            self.call(function, slot.with(of.map(lane).into_iter().chain([Value(8), Out(32)])))?;
        Ok(predicate_mask(&bytes))
    }

    pub fn set_predicates(&mut self, slot: Slot, of: Option<Lane>, mask: u32) -> Result<()> {
        let function = of.map_or(F::WriteUniformPredicates, |_| F::WritePredicates);
        let bytes = (0..8).flat_map(|bit| (mask >> bit & 1).to_le_bytes()).collect();
        self.call(function, slot.with(of.map(lane).into_iter().chain([Value(8), In(bytes)])))
            .map(drop)
    }

    /// A lane's return addresses, innermost first.
    pub fn return_addresses(&mut self, slot: Slot, of: Lane) -> Result<Vec<u64>> {
        if !self.interface.has(F::ReadAllVirtualReturnAddresses) {
            let depth = Fields(&self.call(F::ReadCallDepth, slot.with([lane(of), Out(4)]))?).u32();
            let levels = 0..u64::from(depth).min(MAX_CALL_DEPTH as u64);
            let arguments = levels.map(|level| slot.with([lane(of), Value(level), Out(8)]));
            let addresses = self.call_each(F::ReadVirtualReturnAddress, arguments)?;
            return Ok(addresses.iter().map(|bytes| Fields(bytes).u64()).collect());
        }
        let arguments = slot.with([
            lane(of),
            Out(8 * MAX_CALL_DEPTH),
            Value(MAX_CALL_DEPTH as u64),
            Out(4),
            Out(4),
        ]);
        let bytes = self.call(F::ReadAllVirtualReturnAddresses, arguments)?;
        let mut fields = Fields(&bytes);
        let mut addresses = fields.take(8 * MAX_CALL_DEPTH);
        Ok((0..(fields.u32() as usize).min(MAX_CALL_DEPTH)).map(|_| addresses.u64()).collect())
    }

    /// Which of these lanes are in routines of the driver's.
    pub fn lanes_in_driver(&mut self, slot: Slot, lanes: LaneMask) -> Result<LaneMask> {
        let arguments = lanes.iter().map(|of| slot.with([lane(of), Out(4)]));
        let depths = lanes.iter().zip(self.call_each(F::ReadSyscallCallDepth, arguments)?);
        Ok(depths.filter(|(_, depth)| Fields(depth).u32() > 0).map(|(of, _)| of).collect())
    }

    pub fn read_code(&mut self, device: u32, address: u64, size: usize) -> Result<Vec<u8>> {
        self.call(
            F::ReadCodeMemory,
            vec![Value(device.into()), Value(address), Out(size), Value(size as u64)],
        )
    }

    pub fn read_global(&mut self, address: u64, size: usize) -> Result<Vec<u8>> {
        self.call(F::ReadGlobalMemory, vec![Value(address), Out(size), Value(size as u64)])
    }

    pub fn write_global(&mut self, address: u64, data: &[u8]) -> Result<()> {
        self.call(
            F::WriteGlobalMemory,
            vec![Value(address), In(data.into()), Value(data.len() as u64)],
        )
        .map(drop)
    }

    pub fn read_generic(
        &mut self,
        slot: Slot,
        of: Lane,
        address: u64,
        size: usize,
    ) -> Result<Vec<u8>> {
        self.call(
            F::ReadGenericMemory,
            slot.with([lane(of), Value(address), Out(size), Value(size as u64)]),
        )
    }

    /// Reads a warp's memory. Of constant memory, only the arguments can be read so.
    pub fn read(
        &mut self,
        slot: Slot,
        space: Space,
        of: Lane,
        address: u64,
        size: usize,
    ) -> Result<Vec<u8>> {
        let (function, of) = match space {
            Space::Global => return self.read_global(address, size),
            Space::Constant => (F::ReadParamMemory, None),
            Space::Shared => (F::ReadSharedMemory, None),
            Space::Private => (F::ReadLocalMemory, Some(lane(of))),
        };
        self.call(
            function,
            slot.with(of.into_iter().chain([Value(address), Out(size), Value(size as u64)])),
        )
    }

    pub fn write(
        &mut self,
        slot: Slot,
        space: Space,
        of: Lane,
        address: u64,
        data: &[u8],
    ) -> Result<()> {
        let (function, of) = match space {
            Space::Global => return self.write_global(address, data),
            Space::Shared => (F::WriteSharedMemory, None),
            Space::Constant => (F::WriteParamMemory, None),
            Space::Private => (F::WriteLocalMemory, Some(lane(of))),
        };
        let rest = [Value(address), In(data.into()), Value(data.len() as u64)];
        self.call(function, slot.with(of.into_iter().chain(rest))).map(drop)
    }
}

fn failure(function: Function, code: u32) -> String {
    format!("the driver's {function:?} failed: {}", status::meaning(code))
}
