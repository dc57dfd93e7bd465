//! How gfx940's opcodes differ from gfx90a's.

use super::super::encoding::Encoding;
use super::super::op::Type::*;
use super::super::op::Vector::*;
use super::super::op::{Atomic, Element, Op, Segment, Transfer};
use super::super::table::{Form, Row, Table, matrix, row};
use super::{NOP, memory, vector};
use Element::{Bf8, Fp8};
use Op::Vector as V;

const DROPPED: [&str; 3] = ["v_mac_f32", "v_mad_f32", "v_mad_legacy_f32"];

const VOP1: &[Row] = &[
    row(56, "v_mov_b64", V(Move), &[U64, U64]),
    row(84, "v_cvt_f32_fp8", V(FromByte(Fp8)), &[F32, U32]),
    row(85, "v_cvt_f32_bf8", V(FromByte(Bf8)), &[F32, U32]),
    row(86, "v_cvt_pk_f32_fp8", V(FromByte(Fp8)), &[F32x2, U32]),
    row(87, "v_cvt_pk_f32_bf8", V(FromByte(Bf8)), &[F32x2, U32]),
];

const VOP3: &[Row] = &[
    row(520, "v_lshl_add_u64", V(ShiftAdd), &[U64, U64, U32, U64]),
    row(674, "v_cvt_pk_fp8_f32", V(ToBytes(Fp8)), &[U16, F32, F32]).form(Form::Halves),
    row(675, "v_cvt_pk_bf8_f32", V(ToBytes(Bf8)), &[U16, F32, F32]).form(Form::Halves),
];

/// The opcode, the shape and the factors' type. The name follows from those.
const MATRICES: &[(u16, [u8; 3], Element)] = &[
    (62, [16, 8, 1], Element::Xf32),
    (63, [32, 4, 1], Element::Xf32),
    (64, [32, 1, 2], Element::F32),
    (65, [16, 1, 4], Element::F32),
    (66, [4, 1, 16], Element::F32),
    (68, [32, 2, 1], Element::F32),
    (69, [16, 4, 1], Element::F32),
    (72, [32, 4, 2], Element::F16),
    (73, [16, 4, 4], Element::F16),
    (74, [4, 4, 16], Element::F16),
    (76, [32, 8, 1], Element::F16),
    (77, [16, 16, 1], Element::F16),
    (80, [32, 4, 2], Element::I8),
    (81, [16, 4, 4], Element::I8),
    (82, [4, 4, 16], Element::I8),
    (86, [32, 16, 1], Element::I8),
    (87, [16, 32, 1], Element::I8),
    (93, [32, 4, 2], Element::Bf16),
    (94, [16, 4, 4], Element::Bf16),
    (95, [4, 4, 16], Element::Bf16),
    (96, [32, 8, 1], Element::Bf16),
    (97, [16, 16, 1], Element::Bf16),
    (110, [16, 4, 1], Element::F64),
    (111, [4, 4, 4], Element::F64),
];

pub fn amend(table: &mut Table) {
    table.retain(|row| !matches!(row.op, Op::Matrix(_)) && !DROPPED.contains(&&*row.name));
    table.add(Encoding::Vop1, VOP1);
    table.add(Encoding::Vop2, vector::GFX940_VOP2);
    table.add(Encoding::Vop3, VOP3);
    for &(opcode, shape, element) in MATRICES {
        table.add(Encoding::Vop3p, &[product(opcode, shape, [element; 2])]);
    }
    for (elements, offset) in [[Bf8, Bf8], [Bf8, Fp8], [Fp8, Bf8], [Fp8, Fp8]].into_iter().zip(0..)
    {
        let rows = [(112, [16, 32, 1]), (116, [32, 16, 1])];
        table.add(Encoding::Vop3p, &rows.map(|(at, shape)| product(at + offset, shape, elements)));
    }

    let add = |of| Transfer::Atomic(Atomic::Add, of);
    for (encoding, segment, opcode, name, of) in [
        (Encoding::Flat, Segment::Flat, 77, "flat_atomic_add_f32", F32),
        (Encoding::Flat, Segment::Flat, 78, "flat_atomic_pk_add_f16", F16x2),
        (Encoding::Flat, Segment::Flat, 82, "flat_atomic_pk_add_bf16", Bf16x2),
        (Encoding::Global, Segment::Global, 82, "global_atomic_pk_add_bf16", Bf16x2),
    ] {
        table.add(encoding, &[memory::plain(opcode, name.into(), segment, add(of))]);
    }
    for (opcode, name, of) in [(23, "f16", F16x2), (24, "bf16", Bf16x2)] {
        let op = Op::Memory(Segment::Shared, add(of));
        let rows = [
            row(opcode, format!("ds_pk_add_{name}"), op, &[Void, U32, of]),
            row(opcode + 160, format!("ds_pk_add_rtn_{name}"), op, &[of, U32, of]),
        ];
        table.add(Encoding::Ds, &rows);
    }
    table.add(Encoding::Mubuf, &[row(41, "buffer_inv", NOP, &[])]);
}

fn product(opcode: u16, shape: [u8; 3], [left, right]: [Element; 2]) -> Row<String> {
    let [size, depth, blocks] = shape;
    let (sums, factors) = match left {
        Element::I8 => ("i32", "i8".into()),
        Element::F64 => ("f64", "f64".into()),
        Fp8 | Bf8 => ("f32", format!("{left:?}_{right:?}")),
        _ => ("f32", format!("{left:?}")),
    };
    let blocks = if blocks > 1 { format!("{blocks}b_") } else { String::new() };
    let name = format!("v_mfma_{sums}_{size}x{size}x{depth}_{blocks}{factors}").to_lowercase();
    let mut row = matrix(opcode, "", shape, left).named(name);
    if let Op::Matrix(matrix) = &mut row.op {
        matrix.right = right;
    }
    row
}
