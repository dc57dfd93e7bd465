//! Finds the function that the client calls in a wave, and lets that see the lane's memory.

use std::rc::Rc;

use gimli::X86_64;

use super::inspector::Inspector;
use super::lane_context::{LaneContext, with_context};
use super::router::Viewer;
use crate::debugger::{Error, Result, refuse};
use crate::host::Host;
use crate::host::libraries::function_at;
use crate::isa::call::{Caller, Refusal};
use crate::isa::image::{demangle, plain_symbol};
use crate::isa::{self, FastMap, WaveState};
use crate::shadow::{DummyFrame, InferiorCall, Naming};

/// Interprets the function at `address` with the frame's arguments, and gives the frame its result.
pub fn call(
    inspector: &mut Inspector,
    host: &dyn Host,
    (wave, lane): Viewer,
    address: u64,
    frame: &mut DummyFrame,
) -> Result<()> {
    let (entry, map) = (inspector.device.wave(wave)?.info().entry, inspector.code.map());
    // For a function that has several copies, gdb may have taken any.
    let in_gpu = map.find(address).and_then(|placed| {
        let offset = address.wrapping_sub(placed.bias);
        placed.shadow.function_at(offset).filter(|it| it.range.start == offset)
    });
    let has_host_type = in_gpu.is_none();
    let symbol =
        in_gpu.map(|it| it.symbol.clone()).or_else(|| function_at(host, inspector.pid, address));
    let Some((placed, symbol)) = map.find(entry).cloned().zip(symbol) else {
        return refuse(format!(
            "cannot call {address:#x}: no function that this wave has is there"
        ));
    };
    let failed = |why: &dyn ToString| {
        Error::Refused(format!("cannot call {}: {}", demangle(&symbol), why.to_string()))
    };
    let own = || placed.shadow.functions().iter().filter(|it| !it.is_kernel);
    let function = own().find(|it| it.symbol == symbol);
    let function = function.or_else(|| own().find(|it| plain_symbol(&it.symbol) == symbol));
    let function = function.ok_or_else(|| failed(&"this kernel's code has no copy of it"))?;

    // gdb leaves out a write that would change nothing, as of a result that is passed on.
    for register in [X86_64::RDX, X86_64::XMM0, X86_64::XMM1] {
        let shown = inspector
            .with_lane(wave, lane, |view, code, state| view.register(code, state, register.0));
        frame.registers.entry(register.0).or_insert(shown?.unwrap_or(0));
    }
    frame.convert_pointers(|it| inspector.hardware_address(it, Some((wave, lane))).unwrap_or(it));
    let naming = Naming::Lasting(Rc::clone(&inspector.addresses));
    let call = InferiorCall { placed: &placed, function, has_host_type, lane, naming };
    let result = with_context(inspector, host, wave, |context| {
        call.run(
            frame,
            &mut LaneMemory { context: context.enter_lane(lane), known: FastMap::default() },
        )
    });
    result?.map_err(|why| failed(&why))
}

struct LaneMemory<'c, 'a> {
    context: &'c mut LaneContext<'a>,
    /// What has been read, by its address and length, since a loop may read it without end.
    known: FastMap<(u64, usize), Vec<u8>>,
}

impl Caller for LaneMemory<'_, '_> {
    fn wave(&mut self) -> &mut dyn WaveState {
        self.context.wave()
    }

    fn load(&mut self, address: u64, buffer: &mut [u8]) -> isa::Result<()> {
        if let Some(bytes) = self.known.get(&(address, buffer.len())) {
            buffer.copy_from_slice(bytes);
        } else if self.context.read_all(address, buffer).is_some() {
            self.known.insert((address, buffer.len()), buffer.into());
        } else {
            return Err(isa::Error::Refused(format!(
                "it reads {address:#x}, which this lane cannot"
            )));
        }
        Ok(())
    }

    fn store(&mut self, address: u64, _: &[u8]) -> isa::Result<()> {
        Err(Refusal::Stores(address).into())
    }
}
