//! Interprets calls in each generation's code, and compares the results with those of the same
//! formulas here. On a GPU, `tests/sessions/calls.rs` compares them with the kernel's own.

use std::rc::Rc;

use gimli::X86_64;
use wavestub::isa::call::{Caller, Refusal};
use wavestub::isa::image::demangle;
use wavestub::isa::memory::CONSTANT;
use wavestub::isa::{self, Space, WaveState};
use wavestub::shadow::{DummyFrame, InferiorCall, Naming, Placed};

use super::machine::{LANE, Machine};
use super::{cubin, shadow};
use crate::support::random::Random;
use crate::support::trial::Outcome;

const STACK: u64 = 0xffff_0400_0000_1000;
const ROUNDS: u32 = 40;

impl Caller for Machine {
    fn wave(&mut self) -> &mut dyn WaveState {
        self
    }

    fn load(&mut self, address: u64, buffer: &mut [u8]) -> isa::Result<()> {
        // The maths library's tables are no variables, so the machine lacks them.
        if self.placed.shadow.read_data(address.wrapping_sub(self.placed.bias), buffer) > 0 {
            return Ok(());
        }
        match address.checked_sub(CONSTANT.start) {
            Some(offset) => self.read(Space::Constant, LANE, offset, buffer),
            None => self.read(Space::Global, LANE, address, buffer),
        }
    }

    fn store(&mut self, address: u64, _: &[u8]) -> isa::Result<()> {
        Err(Refusal::Stores(address).into())
    }
}

/// Calls a function as gdb would, and returns `rax` and the low half of `xmm0`.
fn call(
    machine: &mut Machine,
    name: &str,
    integers: &[u64],
    floats: &[u64],
) -> isa::Result<[u64; 2]> {
    let placed = machine.placed.clone();
    let function =
        placed.shadow.functions().iter().find(|it| demangle(&it.symbol) == name).unwrap();
    let mut frame = DummyFrame::default();
    frame.write(STACK, &[&(STACK + 8).to_le_bytes()[..], &[0xcc]].concat());
    let numbers = [X86_64::RDI, X86_64::RSI, X86_64::RDX].map(|it| it.0);
    frame.registers.extend(numbers.into_iter().zip(integers.iter().copied()));
    frame.registers.extend((X86_64::XMM0.0..).zip(floats.iter().copied()));
    frame.registers.insert(X86_64::RSP.0, STACK);
    let naming = Naming::Relative;
    InferiorCall { placed: &placed, function, has_host_type: false, lane: LANE, naming }
        .run(&mut frame, machine)?;
    Ok([X86_64::RAX, X86_64::XMM0].map(|it| frame.register(it)))
}

pub fn check(arch: &str) -> Outcome {
    let shadow = Rc::new(shadow(&cubin("callees.hip", arch, "-O0")?));
    let machine = &mut Machine::new(Placed { shadow, bias: 0x7ff0 << 32 }, "call_all");
    let mut random = Random::from_text(arch);
    for round in 0..ROUNDS {
        let [k, l] = [round, round * 3 % 61].map(|shift| random.bits() as i64 >> shift);
        let [i, j] = [round % 24, round % 29].map(|shift| random.bits() as i32 >> shift);
        check_integers(machine, [i, j], [k, l]);
        check_reals(
            machine,
            [i as f32 / 4096.0, j as f32 / 64.0],
            [k as f64 / 1e9, j as f64 / 3.0],
        );
    }
    for (name, reason) in
        [("stores", "would store to"), ("waits", "other lanes"), ("shuffles", "other lanes")]
    {
        let refusal = call(machine, name, &[64], &[]).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{name}: {refusal}");
    }
    Ok(())
}

fn check_integers(machine: &mut Machine, [i, j]: [i32; 2], [k, l]: [i64; 2]) {
    let mut result = |name, arguments: &[i64]| {
        let arguments = Vec::from_iter(arguments.iter().map(|it| *it as u64));
        call(machine, name, &arguments, &[]).unwrap_or_else(|why| panic!("{name}: {why}"))[0]
    };
    let (small, a, b, m, n) = ([i.into(), j.into()], i as u32, j as u32, k as u64, l as u64);
    let sum = i.wrapping_mul(j).wrapping_add(i >> 3).wrapping_sub(j << 2);
    assert_eq!(result("integers", &small) as i32, sum ^ (i / (j | 1)) ^ ((i % 7) & !j));
    let parts = [a / (b | 1), a % (b | 3), a >> (b & 31), a.min(b)];
    assert_eq!(result("naturals", &small) as u32, parts.into_iter().fold(0, u32::wrapping_add));
    let parts = [k.wrapping_mul(l), k / (l | 1), -(k % (l | 5)), k >> (l & 63), (k > l).into()];
    let sum = parts.into_iter().fold(k << (l & 7), i64::wrapping_add);
    assert_eq!(result("longs", &[k, l]) as i64, sum);
    let parts = [m / (n >> 20 | 1), m >> (n & 63), if m <= n { m | n } else { m ^ n }];
    assert_eq!(result("magnitudes", &[k, l]), parts.into_iter().fold(0, u64::wrapping_add));
    let product = i32::from(i as i8) * i32::from(j as u16);
    assert_eq!(result("narrow", &[i.into(), j.into(), 1]) as i16, product as i16);
    assert_eq!(result("fibonacci", &[10]) as i32, 55);
    assert_eq!(result("chosen", &[1]) as i32, 20);
    let first = if a == 0 { 0 } else { a.trailing_zeros() + 1 };
    let counts = a.count_ones() + 100 * a.leading_zeros() + 10000 * first + (a.reverse_bits() >> 8);
    let high = (u64::from(a).pow(2) >> 32) as u32;
    assert_eq!(result("bits", &[i.into()]) as u32, counts.wrapping_add(high));
}

/// The compiler may fuse a product and a sum, so the last bits are left to the test on a GPU.
fn check_reals(machine: &mut Machine, [x, y]: [f32; 2], [u, v]: [f64; 2]) {
    let mut result = |name, arguments: &[u64]| {
        call(machine, name, &[], arguments).unwrap_or_else(|why| panic!("{name}: {why}"))[1]
    };
    let assert_near = |got: f64, right: f64, tolerance: f64| {
        assert!(got == right || (got / right - 1.0).abs() < tolerance, "{got} is not {right}");
    };
    let got = f32::from_bits(result("floats", &[x, y].map(|it| it.to_bits().into())) as u32);
    let right = if x < y { x / y + x.abs().sqrt() } else { x.max(-y) * y.floor() - x.min(3.0) };
    assert_near(got.into(), right.into(), 1e-6);
    let got = f64::from_bits(result("doubles", &[u, v].map(f64::to_bits)));
    let right = if u >= v { u / v - v.abs().sqrt() } else { u.max(-v) * u.ceil() + v.min(0.5) };
    assert_near(got, right, 1e-14);
    let w = v / 65536.0;
    let right = (-w.abs() / 64.0).exp() + (w.abs() + 1.0).ln() + w.sin();
    assert_near(f64::from_bits(result("series", &[w.to_bits()])), right, 1e-13);
}
