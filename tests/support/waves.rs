//! Waves of the software GPU that are ready for any instruction.

use wavestub::isa::amdgpu::decode::scalar;
use wavestub::isa::amdgpu::exec::{Descriptor, Launch, Memory, PRIVATE_BASE, SHARED_BASE, Wave};
use wavestub::isa::amdgpu::target::{Target, special};
use wavestub::isa::{Dim3, Lane, Register};

use crate::support::random::Random;

/// What compilers ask for: denormals, rounding to nearest, `DX10_CLAMP` and `IEEE`.
pub const USUAL_MODE: u32 = 0x3f0;

/// Zeros, denormals and the ends of each range, as an f32 or as the high word of an f64.
const EDGES: [u32; 12] = [
    0,
    1,
    0x0010_0000,
    0x007f_ffff,
    0x0080_0000,
    0x2a80_0000,
    0x3f80_0000,
    0x5480_0000,
    0x7e80_0001,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7ff0_0000,
];

/// Gives a register's value in a lane, from random bits.
type Filling = fn(u32, u32, u32) -> u32;

/// Shortcuts decline a wave in which any lane is unusual, so each wave has one kind of value.
pub const FILLINGS: [Filling; 8] = [
    |_, _, bits| bits,
    |_, _, bits| bits & 0x81ff_ffff | 0x3e00_0000,
    |_, _, bits| EDGES[bits as usize % EDGES.len()] | bits & 1 << 31,
    |register, _, _| EDGES[(register * register / 3) as usize % EDGES.len()],
    |_, _, bits| bits % 5000,
    |register, lane, _| if register % 2 == 0 { lane * (register / 2 % 5) * 4 } else { 0 },
    |register, _, _| if register % 2 == 0 { 32 * register } else { (PRIVATE_BASE >> 32) as u32 },
    |register, lane, _| if register % 2 == 0 { 4 * lane } else { (SHARED_BASE >> 32) as u32 },
];

/// Memory at every address.
pub struct Everywhere;

impl Memory for Everywhere {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        for (byte, offset) in buffer.iter_mut().zip(0..) {
            *byte = (address.wrapping_add(offset) % 251) as u8;
        }
        true
    }

    fn is_writable(&mut self, _: u64, _: usize) -> bool {
        true
    }

    fn write(&mut self, _: u64, _: &[u8]) {}
}

pub fn fresh_wave(target: Target) -> Wave {
    let launch = Launch {
        target,
        descriptor: Descriptor([0; 64]),
        entry: 0,
        dispatch_packet: 0,
        queue: 0,
        kernarg: 0,
        dispatch_id: 0,
        block_dim: Dim3::new(64, 1, 1),
        private_limit: 1 << 13,
    };
    Wave::start(&launch, Dim3::default(), 0).unwrap()
}

pub fn filled(target: Target, filling: Filling, exec: u64, mode: u32) -> Wave {
    let (mut wave, mut random) = (fresh_wave(target), Random(exec));
    let mut set = |register, lane, value| wave.set_register(register, Lane(lane), value).unwrap();
    let mut value =
        |number: u16, lane: u8| filling(number.into(), lane.into(), random.bits() as u32);
    for number in (0..target.scalar_registers()).chain(scalar::VCC..scalar::EXEC) {
        set(Register::Scalar(number), 0, value(number, 0));
    }
    for (number, lane) in (0..256).flat_map(|n| (0..target.wave_size()).map(move |lane| (n, lane)))
    {
        set(Register::Vector(number), lane, value(number, lane));
    }
    set(Register::Scalar(scalar::EXEC), 0, exec as u32);
    set(Register::Scalar(scalar::EXEC + 1), 0, (exec >> 32) as u32);
    set(special::MODE, 0, mode);
    for lane in 0..target.wave_size() {
        wave.write_private(Lane(lane), 0, &random.bits().to_le_bytes().repeat(32)).unwrap();
    }
    wave
}
