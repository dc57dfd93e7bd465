//! The few fields that the server decodes agree with nvdisasm.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;

use object::{Object, ObjectSection, SectionKind};
use regex::Regex;
use wavestub::isa::nvidia::{Control, control, effects, is_conditional};

use super::{cubin, need_nvdisasm};
use crate::support::trial::Outcome;

pub fn check(arch: &str) -> Outcome {
    need_nvdisasm()?;
    let sm = arch["sm_".len()..].parse().unwrap();
    let mut code = vec![];
    for level in ["-O0", "-O2"] {
        let image = cubin("cubins/control.cu", arch, level)?;
        let file = object::File::parse(&*image).unwrap();
        let sections = file.sections().filter(|section| section.kind() == SectionKind::Text);
        code.extend(sections.flat_map(|section| section.data().unwrap()));
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&code).unwrap();
    let output =
        Command::new("nvdisasm").args(["-b", &format!("SM{sm}")]).arg(file.path()).output();
    let listing = String::from_utf8(output.unwrap().stdout).unwrap();

    let line = Regex::new(r"/\*(\w+)\*/\s+(@\S+)? *([\w.]+) *(.*?) *;").unwrap();
    let mut seen = BTreeSet::new();
    for found in line.captures_iter(&listing) {
        let address = u64::from_str_radix(&found[1], 16).unwrap();
        let bytes = code[address as usize..].first_chunk().unwrap();
        let (name, operands) = (&found[3], Vec::from_iter(found[4].split([',', ' '])));
        let operands = Vec::from_iter(operands.into_iter().filter(|word| !word.is_empty()));
        let expected = expected(found.get(2).is_some(), name, &operands);
        assert_eq!(control(sm, address, bytes), expected, "{}", &found[0]);
        if matches!(expected, Control::Call { .. } | Control::Return | Control::Trap) {
            assert_eq!(is_conditional(bytes), found.get(2).is_some(), "{}", &found[0]);
        }
        check_writes(&effects::writes(sm, bytes), name, &operands, &found[0]);
        seen.insert(name.split('.').next().unwrap().to_owned());
    }
    for name in ["BAR", "BPT", "BRA", "BRX", "CALL", "EXIT", "RET", "WARPSYNC"] {
        assert!(seen.contains(name), "there is no {name} among {seen:?}");
    }
    Ok(())
}

fn expected(is_guarded: bool, name: &str, operands: &[&str]) -> Control {
    let last = operands.last().and_then(|last| last.strip_prefix("0x"));
    let target = last.map(|digits| u64::from_str_radix(digits, 16).unwrap());
    match name.split('.').next().unwrap() {
        "BRA" => {
            let is_conditional = is_guarded || name != "BRA" || operands.len() > 1;
            Control::Branch { target: target.unwrap(), is_conditional }
        }
        "WARPSYNC" if name.contains("COLLECTIVE") => {
            Control::Branch { target: target.unwrap(), is_conditional: true }
        }
        "CALL" if operands.len() > 1 || name.contains("ABS") => Control::Call { target: None },
        "CALL" => Control::Call { target },
        "BRX" | "BRXU" => Control::IndirectBranch,
        "RET" => Control::Return,
        "EXIT" => Control::Exit { is_conditional: is_guarded || !operands.is_empty() },
        "BAR" if !name.contains("ARV") => Control::Barrier,
        "UCGABAR_WAIT" => Control::ClusterBarrier,
        "BPT" => Control::Trap,
        _ => Control::Next,
    }
}

/// A destination comes first, or after a predicate that is one too.
fn check_writes(writes: &effects::Writes, name: &str, operands: &[&str], text: &str) {
    let has = |any: &[&str]| any.iter().any(|part| name.contains(part));
    let only_reads = ["BRX", "CALL", "RET", "WARPSYNC", "NANOSLEEP", "BAR", "FCHK"];
    let skipped = usize::from(has(&["SHFL", "ATOM", "LOP3"]) && operands[0].starts_with('P'));
    let first = operands.get(skipped).and_then(|first| first.strip_prefix('R')?.parse().ok());
    let Some(first) = first.filter(|_| !has(&only_reads)) else {
        return assert!(writes.surely.is_empty(), "{text}: {writes:?}");
    };
    let is_pair = has(&[".64", ".WIDE", "DADD", "DMUL", "DFMA", "LEPC", "I2F.F64", "F2F.F64"]);
    let count = if has(&[".128"]) { 4 } else { 1 + u16::from(is_pair) };
    let written = first..first + count;
    assert!(written.clone().all(|one| writes.perhaps.contains(&one)), "{text}: {writes:?}");
    assert!(writes.surely.clone().all(|one| written.contains(&one)), "{text}: {writes:?}");
}
