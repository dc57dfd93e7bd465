//! Reads one lane's frames and variables as gdb would: by x86-64 registers, memory and DWARF.

use gimli::{
    Encoding, EndianSlice, EvaluationResult, Format, LittleEndian, Location, Value, X86_64,
};
use wavestub::isa::{Lane, Space, WaveState};
use wavestub::shadow::{CodeMap, LaneView, Naming};

use crate::probe::Moment;

/// The registers that the shadow's call frame information restores.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub pc: u64,
    pub rbp: Option<u64>,
    rbx: Option<u64>,
}

/// Each byte of a value, or `None` for one that is optimized out.
pub type Bytes = Vec<Option<u8>>;

pub struct Inspector<'a> {
    code: &'a CodeMap,
    wave: &'a mut dyn WaveState,
    bias: u64,
    lane: Lane,
    view: LaneView,
}

impl<'a> Inspector<'a> {
    pub fn new(moment: &'a mut Moment<'_>, lane: Lane) -> Self {
        let (code, bias) = (moment.code, moment.placed.bias);
        Self { code, wave: moment.wave, bias, lane, view: LaneView::new(lane, Naming::Relative) }
    }

    pub fn innermost(&mut self) -> Frame {
        let pc = self.register(X86_64::RA).unwrap();
        Frame { pc, rbp: self.register(X86_64::RBP), rbx: self.register(X86_64::RBX) }
    }

    /// The `index`th caller, counted from zero.
    pub fn caller(&mut self, index: usize) -> Option<Frame> {
        let record = self.register(X86_64::RSP)? + 32 * index as u64;
        let [pc, rbp, rbx] =
            [0, 8, 16].map(|at| self.word(record + at, 8).filter(|word| *word > 0));
        Some(Frame { pc: pc?, rbp, rbx })
    }

    /// A variable's bytes and its address, or `None` if gdb would call it unavailable.
    pub fn value(&mut self, frame: Frame, location: &[u8], size: u64) -> Option<(Bytes, u64)> {
        let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
        let mut machine =
            gimli::Expression(EndianSlice::new(location, LittleEndian)).evaluation(encoding);
        let mut progress = machine.evaluate();
        loop {
            progress = match progress.unwrap() {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    machine.resume_with_memory(Value::Generic(self.word(address, size.into())?))
                }
                EvaluationResult::RequiresRegister { register, .. } => machine
                    .resume_with_register(Value::Generic(match register {
                        X86_64::RBP => frame.rbp?,
                        X86_64::RBX => frame.rbx?,
                        other => self.register(other)?,
                    })),
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    machine.resume_with_relocated_address(address + self.bias)
                }
                other => panic!("gdb would need {other:?}"),
            };
        }
        let (mut bytes, mut place) = (Bytes::new(), 0);
        for piece in machine.result() {
            let size = piece.size_in_bits.map_or(size, |bits| bits / 8) as usize;
            match piece.location {
                Location::Empty => bytes.extend(vec![None; size]),
                Location::Address { address } => {
                    bytes.extend(self.read(address, size)?.into_iter().map(Some));
                    place = address;
                }
                other => panic!("a variable is at {other:?}"),
            }
        }
        Some((bytes, place))
    }

    fn register(&mut self, register: gimli::Register) -> Option<u64> {
        self.view.register(self.code, self.wave, register.0)
    }

    fn word(&mut self, address: u64, size: usize) -> Option<u64> {
        Some(self.read(address, size)?.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)))
    }

    fn read(&mut self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        let is_whole = match self.view.read(self.code, self.wave, address, &mut bytes) {
            Some(count) => count == Ok(size),
            None => self.wave.read(Space::Global, self.lane, address, &mut bytes).is_ok(),
        };
        is_whole.then_some(bytes)
    }
}
