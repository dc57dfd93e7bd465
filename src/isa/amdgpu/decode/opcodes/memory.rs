//! The opcodes of memory instructions, which come in regular families.
//!
//! A row's types are those of the result, the address, the data and the second data. Only `ds`
//! rows give the address, which elsewhere depends on the instruction's flags.

use super::super::encoding::Encoding;
use super::super::op::Atomic::{self, *};
use super::super::op::Type::{self, *};
use super::super::op::{Op, Program, Segment, Select, Shuffle, Transfer, Width};
use super::super::table::{Row, Table, row};
use super::NOP;
use crate::isa::amdgpu::target::Target;

const WHOLE: Select = Select::Whole;
const LOW: Select = Select::Half(0);
const HIGH: Select = Select::Half(1);

const fn load(bytes: u8, signed: bool, part: Select) -> Transfer {
    Transfer::Load(Width::Narrow { bytes, signed, part })
}

const fn store(bytes: u8, part: Select) -> Transfer {
    Transfer::Store(Width::Narrow { bytes, signed: false, part })
}

/// The loads and stores, each with its `flat` opcode and name, then its `ds` opcode and name.
const TRANSFERS: &[(Transfer, u16, &str, u16, &str)] = &[
    (load(1, false, WHOLE), 16, "load_ubyte", 58, "read_u8"),
    (load(1, true, WHOLE), 17, "load_sbyte", 57, "read_i8"),
    (load(2, false, WHOLE), 18, "load_ushort", 60, "read_u16"),
    (load(2, true, WHOLE), 19, "load_sshort", 59, "read_i16"),
    (Transfer::Load(Width::Words(1)), 20, "load_dword", 54, "read_b32"),
    (Transfer::Load(Width::Words(2)), 21, "load_dwordx2", 118, "read_b64"),
    (Transfer::Load(Width::Words(3)), 22, "load_dwordx3", 254, "read_b96"),
    (Transfer::Load(Width::Words(4)), 23, "load_dwordx4", 255, "read_b128"),
    (store(1, WHOLE), 24, "store_byte", 30, "write_b8"),
    (store(1, HIGH), 25, "store_byte_d16_hi", 84, "write_b8_d16_hi"),
    (store(2, WHOLE), 26, "store_short", 31, "write_b16"),
    (store(2, HIGH), 27, "store_short_d16_hi", 85, "write_b16_d16_hi"),
    (Transfer::Store(Width::Words(1)), 28, "store_dword", 13, "write_b32"),
    (Transfer::Store(Width::Words(2)), 29, "store_dwordx2", 77, "write_b64"),
    (Transfer::Store(Width::Words(3)), 30, "store_dwordx3", 222, "write_b96"),
    (Transfer::Store(Width::Words(4)), 31, "store_dwordx4", 223, "write_b128"),
    (load(1, false, LOW), 32, "load_ubyte_d16", 86, "read_u8_d16"),
    (load(1, false, HIGH), 33, "load_ubyte_d16_hi", 87, "read_u8_d16_hi"),
    (load(1, true, LOW), 34, "load_sbyte_d16", 88, "read_i8_d16"),
    (load(1, true, HIGH), 35, "load_sbyte_d16_hi", 89, "read_i8_d16_hi"),
    (load(2, false, LOW), 36, "load_short_d16", 90, "read_u16_d16"),
    (load(2, false, HIGH), 37, "load_short_d16_hi", 91, "read_u16_d16_hi"),
];

/// The atomic operations, in opcode order. The 64-bit forms are 32 further on.
const ATOMICS: &[(&str, Atomic, Type)] = &[
    ("swap", Swap, U32),
    ("cmpswap", CompareSwap, U32),
    ("add", Add, U32),
    ("sub", Sub, U32),
    ("smin", Min, I32),
    ("umin", Min, U32),
    ("smax", Max, I32),
    ("umax", Max, U32),
    ("and", And, U32),
    ("or", Or, U32),
    ("xor", Xor, U32),
    ("inc", Increment, U32),
    ("dec", Decrement, U32),
];

const GFX90A_ATOMICS: &[(u16, &str, Atomic, Type)] = &[
    (77, "add_f32", Add, F32),
    (78, "pk_add_f16", Add, F16x2),
    (79, "add_f64", Add, F64),
    (80, "min_f64", Min, F64),
    (81, "max_f64", Max, F64),
];

/// The atomic operations of `ds`, with the letter of the type's name. 32 further on is the form
/// that returns, and 64 further on the 64-bit one.
const SHARED_ATOMICS: &[(u16, &str, char, Atomic)] = &[
    (0, "add", 'u', Add),
    (1, "sub", 'u', Sub),
    (2, "rsub", 'u', SubReversed),
    (3, "inc", 'u', Increment),
    (4, "dec", 'u', Decrement),
    (5, "min", 'i', Min),
    (6, "max", 'i', Max),
    (7, "min", 'u', Min),
    (8, "max", 'u', Max),
    (9, "and", 'b', And),
    (10, "or", 'b', Or),
    (11, "xor", 'b', Xor),
    (12, "mskor", 'b', MaskOr),
    (16, "cmpst", 'b', CompareStore),
    (17, "cmpst", 'f', CompareStore),
    (18, "min", 'f', Min),
    (19, "max", 'f', Max),
];

const fn shared(transfer: Transfer) -> Op {
    Op::Memory(Segment::Shared, transfer)
}

const SHARED_OTHERS: &[Row] = &[
    row(20, "ds_nop", NOP, &[]),
    row(21, "ds_add_f32", shared(Transfer::Atomic(Add, F32)), &[Void, U32, F32]),
    row(53, "ds_add_rtn_f32", shared(Transfer::Atomic(Add, F32)), &[F32, U32, F32]),
    row(52, "ds_wrap_rtn_b32", shared(Transfer::Atomic(Wrap, U32)), &[U32, U32, U32, U32]),
    row(61, "ds_swizzle_b32", Op::Shuffle(Shuffle::Swizzle), &[U32, U32]),
    row(62, "ds_permute_b32", Op::Shuffle(Shuffle::Push), &[U32, U32, U32]),
    row(63, "ds_bpermute_b32", Op::Shuffle(Shuffle::Pull), &[U32, U32, U32]),
    row(29, "ds_write_addtid_b32", shared(Transfer::Store(Width::Words(1))), &[Void, Void, U32]),
    row(182, "ds_read_addtid_b32", shared(Transfer::Load(Width::Words(1))), &[U32]),
    row(126, "ds_condxchg32_rtn_b64", Op::Exotic, &[U64, U32, U64]),
    // A grid barrier counts the waves that come to it, and needs no setting up.
    row(153, "ds_gws_init", NOP, &[Void, U32]),
    row(157, "ds_gws_barrier", Op::Program(Program::GridBarrier), &[Void, U32]),
    row(189, "ds_consume", Op::Exotic, &[U32]),
    row(190, "ds_append", Op::Exotic, &[U32]),
];

const GFX90A_SHARED: &[Row] = &[
    row(92, "ds_add_f64", shared(Transfer::Atomic(Add, F64)), &[Void, U32, F64]),
    row(124, "ds_add_rtn_f64", shared(Transfer::Atomic(Add, F64)), &[F64, U32, F64]),
];

const SCALAR_OTHERS: &[Row] = &[
    row(32, "s_dcache_inv", NOP, &[]),
    row(33, "s_dcache_wb", NOP, &[]),
    row(34, "s_dcache_inv_vol", NOP, &[]),
    row(35, "s_dcache_wb_vol", NOP, &[]),
    row(36, "s_memtime", Op::Program(Program::Clock), &[U64]),
    row(37, "s_memrealtime", Op::Program(Program::Clock), &[U64]),
];

const BUFFER_OTHERS: &[Row] =
    &[row(62, "buffer_wbinvl1", NOP, &[]), row(63, "buffer_wbinvl1_vol", NOP, &[])];

const GFX90A_BUFFER: &[Row] =
    &[row(40, "buffer_wbl2", NOP, &[]), row(41, "buffer_invl2", NOP, &[])];

/// The segments that each lane addresses with the same opcodes, with the prefixes of their names.
pub const SEGMENTS: [(Encoding, Segment, &str); 4] = [
    (Encoding::Flat, Segment::Flat, "flat"),
    (Encoding::Global, Segment::Global, "global"),
    (Encoding::Scratch, Segment::Scratch, "scratch"),
    (Encoding::Mubuf, Segment::Buffer, "buffer"),
];

pub fn add_to(table: &mut Table, target: Target) {
    let is_cdna = target.has_accumulators();
    for (encoding, segment, prefix) in SEGMENTS {
        for &(transfer, opcode, name, ..) in TRANSFERS {
            table.add(encoding, &[plain(opcode, format!("{prefix}_{name}"), segment, transfer)]);
        }
        if segment == Segment::Scratch {
            continue;
        }
        table.add(encoding, &atomics(64, prefix, segment));
        for &(opcode, name, atomic, of) in GFX90A_ATOMICS {
            if is_cdna && (segment != Segment::Flat || of == F64) {
                let name = format!("{prefix}_atomic_{name}");
                table.add(encoding, &[plain(opcode, name, segment, Transfer::Atomic(atomic, of))]);
            }
        }
    }
    table.add(Encoding::Mubuf, BUFFER_OTHERS);
    table.add(Encoding::Mubuf, &formatted("buffer"));
    table.add(Encoding::Mtbuf, &formatted("tbuffer"));
    table.add(Encoding::Smem, SCALAR_OTHERS);
    table.add(Encoding::Smem, &scalar_transfers());
    table.add(Encoding::Smem, &atomics(64, "s_buffer", Segment::ScalarBuffer));
    table.add(Encoding::Smem, &atomics(128, "s", Segment::Scalar));
    table.add(Encoding::Ds, SHARED_OTHERS);
    table.add(Encoding::Ds, &shared_transfers());
    table.add(Encoding::Ds, &shared_atomics());
    if is_cdna {
        table.add(Encoding::Ds, GFX90A_SHARED);
        table.add(Encoding::Mubuf, GFX90A_BUFFER);
    }
}

/// A load, a store, or an atomic with all its data in one operand.
pub fn plain(opcode: u16, name: String, segment: Segment, transfer: Transfer) -> Row<String> {
    let (result, data) = match transfer {
        Transfer::Load(width) => (Words(width.registers()), Void),
        Transfer::Store(width) => (Void, Words(width.registers())),
        Transfer::Atomic(CompareSwap, of) => (of, Words(2 * of.registers())),
        Transfer::Atomic(_, of) => (of, of),
        _ => (Void, Void),
    };
    row(opcode, name, Op::Memory(segment, transfer), &[result, U32, data])
}

fn atomics(first: u16, prefix: &str, segment: Segment) -> Vec<Row<String>> {
    let mut rows = Vec::new();
    for (&(name, atomic, narrow), opcode) in ATOMICS.iter().zip(first..) {
        let wide = if narrow.is_signed() { I64 } else { U64 };
        for (opcode, suffix, of) in [(opcode, "", narrow), (opcode + 32, "_x2", wide)] {
            let name = format!("{prefix}_atomic_{name}{suffix}");
            rows.push(plain(opcode, name, segment, Transfer::Atomic(atomic, of)));
        }
    }
    rows
}

/// Transfers that convert pixels.
fn formatted(prefix: &str) -> Vec<Row<String>> {
    let mut rows = Vec::new();
    for (first, packing, per_register) in [(0, "", 1), (8, "d16_", 2)] {
        for count in 1..=4_u8 {
            let opcode = first + u16::from(count) - 1;
            let name = format!("format_{packing}{}", &"xyzw"[..count.into()]);
            let data = Words(count.div_ceil(per_register));
            rows.push(row(opcode, format!("{prefix}_load_{name}"), Op::Exotic, &[data]));
            let name = format!("{prefix}_store_{name}");
            rows.push(row(opcode + 4, name, Op::Exotic, &[Void, U32, data]));
        }
    }
    rows
}

fn scalar_transfers() -> Vec<Row<String>> {
    let mut rows = Vec::new();
    for (first, prefix, segment) in
        [(0, "s", Segment::Scalar), (8, "s_buffer", Segment::ScalarBuffer)]
    {
        for (suffix, log) in ["", "x2", "x4", "x8", "x16"].into_iter().zip(0..) {
            let width = Width::Words(1 << log);
            let name = format!("{prefix}_load_dword{suffix}");
            rows.push(plain(first + log, name, segment, Transfer::Load(width)));
            if log <= 2 {
                let name = format!("{prefix}_store_dword{suffix}");
                rows.push(plain(first + 16 + log, name, segment, Transfer::Store(width)));
            }
        }
    }
    rows
}

fn shared_transfers() -> Vec<Row<String>> {
    let single = |&(transfer, _, _, opcode, name): &(_, _, _, _, &str)| {
        plain(opcode, format!("ds_{name}"), Segment::Shared, transfer)
    };
    let mut rows: Vec<_> = TRANSFERS.iter().map(single).collect();
    for (first, one) in [(0, U32), (64, U64)] {
        let (bits, two) = (one.bits(), Words(2 * one.registers()));
        let swap = Transfer::Atomic(Swap, one);
        rows.push(plain(first + 45, format!("ds_wrxchg_rtn_b{bits}"), Segment::Shared, swap));
        for (first, infix, stride) in [(first, "2", 1), (first + 1, "2st64", 64)] {
            for (opcode, verb, tail, transfer, types) in [
                (14, "write", "", Transfer::StorePair(stride), [Void, U32, one, one]),
                (46, "wrxchg", "_rtn", Transfer::ExchangePair(stride), [two, U32, one, one]),
                (55, "read", "", Transfer::LoadPair(stride), [two, U32, Void, Void]),
            ] {
                let name = format!("ds_{verb}{infix}{tail}_b{bits}");
                rows.push(row(first + opcode, name, shared(transfer), &types));
            }
        }
    }
    rows
}

fn shared_atomics() -> Vec<Row<String>> {
    let mut rows = Vec::new();
    for &(opcode, name, letter, atomic) in SHARED_ATOMICS {
        let types = match letter {
            'i' => [I32, I64],
            'f' => [F32, F64],
            _ => [U32, U64],
        };
        for (opcode, of) in [opcode, opcode + 64].into_iter().zip(types) {
            let second = if matches!(atomic, MaskOr | CompareStore) { of } else { Void };
            let op = shared(Transfer::Atomic(atomic, of));
            for (opcode, infix, result) in [(opcode, "", Void), (opcode + 32, "_rtn", of)] {
                let name = format!("ds_{name}{infix}_{letter}{}", of.bits());
                rows.push(row(opcode, name, op, &[result, U32, of, second]));
            }
        }
    }
    rows
}
