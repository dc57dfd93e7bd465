//! The gfx9 generation: its opcodes, and where the fields lie in each encoding.

mod fields;
mod memory;
mod memory_fields;
mod scalar;
mod vector;
mod vector_fields;

pub use fields::{decode, length};

use super::instruction::Encoding;
use super::op::{Op, Predicate, Type};
use super::table::{Row, Table, row};
use crate::isa::amdgpu::target::Target;

pub fn table(target: Target) -> Table {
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
    table.add(Encoding::Vopc, &comparisons());
    match target {
        Target::GFX906 => table.add(Encoding::Vop2, vector::GFX906_VOP2),
        _ => {
            table.add(Encoding::Vop1, vector::GFX90A_VOP1);
            table.add(Encoding::Vop2, vector::GFX90A_VOP2);
            table.add(Encoding::Vop3, vector::GFX90A_VOP3);
            table.add(Encoding::Vop3p, vector::GFX90A_VOP3P);
        }
    }
    memory::add_to(&mut table, target);
    table
}

fn comparisons() -> Vec<Row<String>> {
    use Type::*;
    const INTEGER: &str = "f lt eq le gt ne ge t";
    const FLOAT: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";
    #[rustfmt::skip]
    const ORDERS: [(u16, Type); 9] = [
        (32, F16), (64, F32), (96, F64),
        (160, I16), (168, U16), (192, I32), (200, U32), (224, I64), (232, U64),
    ];

    let mut rows = Vec::new();
    let mut add = |[plain, with_exec]: [u16; 2], test: &str, predicate, left: Type, right| {
        let (name, types) = (format!("{test}_{left:?}").to_lowercase(), [Void, left, right]);
        rows.push(row(plain, format!("v_cmp_{name}"), Op::Compare(predicate), &types));
        rows.push(row(with_exec, format!("v_cmpx_{name}"), Op::CompareExec(predicate), &types));
    };
    for (opcode, operand) in [(16, F32), (18, F64), (20, F16)] {
        add([opcode, opcode + 1], "class", Predicate::Class, operand, U32);
    }
    for (first, operand) in ORDERS {
        let tests = if operand.is_float() { FLOAT } else { INTEGER };
        for (test, bits) in tests.split(' ').zip(0..) {
            let opcode = first + u16::from(bits);
            add([opcode, opcode + 16], test, Predicate::from_bits(bits), operand, operand);
        }
    }
    rows
}
