//! Each target's opcodes. `scalar`, `vector` and `memory` hold gfx9's, on which the others build.

mod gfx10;
mod gfx11;
mod gfx940;
mod memory;
mod scalar;
mod vector;

use std::ops::Range;
use std::sync::OnceLock;

use super::encoding::Encoding;
use super::op::{Op, Predicate, Program, Type};
use super::table::{Table, row};
use crate::isa::amdgpu::target::{Family, Generation, Target};

const NOP: Op = Op::Program(Program::Nop);
const INTEGER_TESTS: &str = "f lt eq le gt ne ge t";
const FLOAT_TESTS: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";

/// A GPU that lacks a few of its family's instructions has them all the same.
pub fn of(target: Target) -> &'static Table {
    static TABLES: [[OnceLock<Box<Table>>; 2]; 256] =
        [const { [const { OnceLock::new() }; 2] }; 256];
    TABLES[usize::from(target.machine())][usize::from(target.wave_size() / 64)].get_or_init(|| {
        Box::new(match target.generation() {
            Generation::Gfx9 => gfx9(target),
            Generation::Gfx10 => gfx10::table(target),
            Generation::Gfx11 => gfx11::table(target),
            Generation::Gfx12 => Table::default(),
        })
    })
}

fn gfx9(target: Target) -> Table {
    use Type::*;
    let mut table = Table::default();
    table.add(Encoding::Sop1, scalar::SOP1);
    table.add(Encoding::Sop2, scalar::SOP2);
    table.add(Encoding::Sopk, scalar::SOPK);
    table.add(Encoding::Sopc, scalar::SOPC);
    table.add(Encoding::Sopp, scalar::SOPP);
    table.add(Encoding::Vop1, vector::VOP1);
    table.add(Encoding::Vop2, vector::VOP2);
    table.add(Encoding::Vop3, vector::VOP3);
    table.add(Encoding::Vop3p, vector::VOP3P);
    if target.has_accumulators() {
        table.add(Encoding::Vop1, vector::GFX90A_VOP1);
        table.add(Encoding::Vop2, vector::GFX90A_VOP2);
        table.add(Encoding::Vop3, vector::GFX90A_VOP3);
        table.add(Encoding::Vop3p, vector::GFX90A_VOP3P);
    }
    if !target.has_unified_registers() {
        table.add(Encoding::Vop2, vector::GFX906_VOP2);
    }
    memory::add_to(&mut table, target);
    for (opcode, of) in [(16, F32), (18, F64), (20, F16)] {
        add_comparison(&mut table, [opcode, opcode + 1], None, [of, U32]);
    }
    #[rustfmt::skip]
    const ORDERS: [(u16, Type); 9] = [
        (32, F16), (64, F32), (96, F64),
        (160, I16), (168, U16), (192, I32), (200, U32), (224, I64), (232, U64),
    ];
    for (first, of) in ORDERS {
        add_orders(&mut table, first, 16, of, 0..16);
    }
    match target.family() {
        Family::Gfx900 => table.add(Encoding::Vop3p, vector::GFX900_VOP3P),
        Family::Gfx940 => gfx940::amend(&mut table),
        _ => {}
    }
    table
}

/// Some of a type's comparisons. That which never holds would have the opcode `first`, and those
/// that also write `exec` are `to_exec` further on.
fn add_orders(table: &mut Table, first: u16, to_exec: u16, of: Type, wanted: Range<u8>) {
    let tests = if of.is_float() { FLOAT_TESTS } else { INTEGER_TESTS };
    for test in tests.split(' ').zip(0..).filter(|(_, bits)| wanted.contains(bits)) {
        let opcode = first + u16::from(test.1);
        add_comparison(table, [opcode, opcode + to_exec], Some(test), [of, of]);
    }
}

/// `test` has an order's name and bits; with none it is a test of a float's class.
fn add_comparison(table: &mut Table, opcodes: [u16; 2], test: Option<(&str, u8)>, of: [Type; 2]) {
    let (test, predicate) =
        test.map_or(("class", Predicate::Class), |(name, bits)| (name, Predicate::from_bits(bits)));
    let (name, types) = (format!("{test}_{:?}", of[0]).to_lowercase(), [Type::Void, of[0], of[1]]);
    let rows = [
        row(opcodes[0], format!("v_cmp_{name}"), Op::Compare(predicate), &types),
        row(opcodes[1], format!("v_cmpx_{name}"), Op::CompareExec(predicate), &types),
    ];
    table.add(Encoding::Vopc, &rows);
}
