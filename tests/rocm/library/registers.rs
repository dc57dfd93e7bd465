//! Registers, with the names and sizes that AMD's library gives them.

use wavestub::isa::amdgpu::decode::scalar;
use wavestub::isa::amdgpu::target::special;
use wavestub::isa::{Lane, Register};

use crate::process::Process;
use crate::{Outcome, broken, require};

pub const PC: u64 = 1;
/// Bits of `status` that have nothing to do with `scc`.
const OTHER_STATUS: u32 = 0x0001_2060;

/// A handle holds the wave's width, the kind of register and its number.
fn handle(width: u8, kind: u8, number: u16) -> u64 {
    u64::from(width) << 32 | u64::from(kind) << 16 | u64::from(number)
}

/// Its name, and for each of its words the register and lane that it is.
pub fn describe(handle: u64) -> (String, Vec<(Register, Lane)>) {
    let (width, kind, number) = ((handle >> 32) as u8, (handle >> 16) as u8, handle as u16);
    let row = |register| (0..width).map(|lane| (register, Lane(lane))).collect();
    let plain = |name: &str, words: &[Register]| {
        (name.into(), words.iter().map(|r| (*r, Lane(0))).collect())
    };
    let mask = |name, first| {
        plain(name, &[first, first + 1].map(Register::Scalar)[..usize::from(width / 32)])
    };
    match (kind, number) {
        (b's', _) => plain(&format!("s{number}"), &[Register::Scalar(number)]),
        (b'v', _) => (format!("v{number}"), row(Register::Vector(number))),
        (b'a', _) => (format!("a{number}"), row(Register::Accumulator(number))),
        (b'x', 0) => mask("vcc", scalar::VCC),
        (b'x', 1) => mask("exec", scalar::EXEC),
        (b'x', 2) => plain("m0", &[Register::Scalar(scalar::M0)]),
        (b'x', 3) => plain("mode", &[special::MODE]),
        (b'x', 4) => plain("status", &[special::SCC]),
        (b'x', 5) => plain("flat_scratch", &[special::FLAT_SCRATCH_LO, special::FLAT_SCRATCH_HI]),
        _ => broken("no such register"),
    }
}

impl Process {
    pub fn registers(&mut self, wave: u64) -> Outcome<Vec<u64>> {
        self.pause();
        let info = self.wave(wave)?.info;
        let files = [(b's', scalar::VCC), (b'v', 256), (b'a', 256), (b'x', 6)];
        let all = files
            .into_iter()
            .flat_map(|(kind, count)| (0..count).map(move |n| handle(info.width, kind, n)));
        let mut state = self.device.wave(info.id).unwrap();
        Ok(all.filter(|handle| state.register(describe(*handle).1[0].0, Lane(0)).is_ok()).collect())
    }

    /// Reads one word, after writing it if a value is given.
    pub fn word(
        &mut self,
        wave: u64,
        handle: u64,
        offset: u64,
        value: Option<u32>,
    ) -> Outcome<u32> {
        let info = self.stopped(wave)?.info;
        require(
            (handle >> 32) as u8 == info.width && offset.is_multiple_of(4),
            "the wave has no such word",
        );
        let word = describe(handle).1.get(offset as usize / 4).copied();
        let (register, lane) = word.unwrap_or_else(|| broken("the offset is beyond the register"));
        let others = if register == special::SCC { OTHER_STATUS } else { 0 };
        let mut state = self.device.wave(info.id).unwrap();
        if let Some(value) = value {
            require(value & others == others, "a write of scc must keep the rest of status");
            state.set_register(register, lane, value & !others).unwrap();
        }
        Ok(state.register(register, lane).unwrap() | others)
    }
}
