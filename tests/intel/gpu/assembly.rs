//! Instructions, read from the text that Intel's `iga64` prints.

use std::collections::HashMap;
use std::process::Command;

use regex::Regex;

use crate::support::settings::tool_cache;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    /// Eight signed numbers of four bits.
    Nibbles,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Null,
    Immediate(u64),
    /// The register's letters, number and element.
    Register(String, usize, usize),
    /// The element of `a0` that holds a byte's offset in the general registers, and more to add.
    Indirect(usize, i64),
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub place: Place,
    pub kind: Kind,
    pub size: usize,
    /// The elements between rows, in a row, and between neighbours.
    pub region: [usize; 3],
    pub is_negated: bool,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub length: u64,
    pub mnemonic: String,
    pub ignores_mask: bool,
    /// The first bit of its flag register, and the value that a lane's bit must have.
    pub predicate: Option<(usize, bool)>,
    pub lanes: usize,
    pub first_lane: usize,
    /// A comparison, and the first bit of the flag register that takes the outcome.
    pub condition: Option<(String, usize)>,
    pub operands: Vec<Operand>,
    pub options: String,
    /// What a message does, in the disassembler's words.
    pub remark: String,
}

/// By their offsets.
pub fn disassemble(text: &[u8], platform: &str) -> HashMap<u64, Instruction> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut iga = Command::new(tool_cache().join("ocloc/bin/iga64"));
    iga.args(["-d", "-n", "-Xprint-pc", "-Xprint-hex-floats", "-Xno-print-bfnexprs"]);
    let output = iga.arg(format!("-p={platform}")).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{iga:?}: {}", String::from_utf8_lossy(&output.stderr));
    let line = Regex::new(
        r"(?mx) ^/\*\ \[(?<at>\w+)\]\ +\*/\ + (\((?<all>W)?&?((?<not>~)?(?<flag>f\d\.\d))?\)\ +)?
          (?<name>\S+)\ * (\((?<lanes>\d+)\|M(?<first>\d+)\)\ *)?
          (\((?<test>[a-z]+)\)(?<outcome>f\d\.\d)\ +)?
          (?<operands>[^{/\n]*) (\{(?<options>[^}]*)\})?\ * (//(?<remark>.*))?$",
    );
    let operand = Regex::new(
        r"(?x) ^(?<minus>[-~])? ( (?<null>null) | 0x(?<hex>[0-9A-F]+) | (?<decimal>\d+)
            | r\[a0\.(?<pointer>\d+)(,(?<plus>-?\d+))?\] | (?<file>[a-z]+)(?<number>\d*)(\.(?<sub>\d+))? )
          (<(?<region>[\d;,]+)>)? (:(?<type>\w+))?",
    );
    let (line, operand) = (line.unwrap(), operand.unwrap());
    let read = |parts: regex::Captures<'_>| {
        let text = |name| parts.name(name).map_or("", |part| part.as_str());
        let flag = |flag: &str| 32 * (flag.as_bytes()[1] - b'0') + 16 * (flag.as_bytes()[3] - b'0');
        let flag = |name| parts.name(name).map(|part| usize::from(flag(part.as_str())));
        let words =
            text("operands").split_whitespace().filter(|_| !text("name").starts_with("sync"));
        let instruction = Instruction {
            length: if text("options").contains("Compacted") { 8 } else { 16 },
            mnemonic: text("name").into(),
            ignores_mask: text("all") == "W",
            predicate: flag("flag").map(|first| (first, text("not").is_empty())),
            lanes: text("lanes").parse().unwrap_or(1),
            first_lane: text("first").parse().unwrap_or(0),
            condition: flag("outcome").map(|first| (text("test").into(), first)),
            operands: words
                .map(|word| Operand::read(&operand.captures(word).expect(word)))
                .collect(),
            options: text("options").into(),
            remark: text("remark").into(),
        };
        (u64::from_str_radix(text("at"), 16).unwrap(), instruction)
    };
    line.captures_iter(&String::from_utf8(output.stdout).unwrap()).map(read).collect()
}

impl Operand {
    fn read(parts: &regex::Captures<'_>) -> Self {
        let text = |name| parts.name(name).map_or("", |part| part.as_str());
        let number = |name| text(name).parse().unwrap_or(0);
        let mut is_negated = !text("minus").is_empty();
        let immediate = u64::from_str_radix(text("hex"), 16).or(text("decimal").parse());
        let place = match immediate {
            Ok(value) if std::mem::take(&mut is_negated) => Place::Immediate(value.wrapping_neg()),
            Ok(value) => Place::Immediate(value),
            _ if text("null") == "null" => Place::Null,
            _ if text("file").is_empty() => {
                Place::Indirect(number("pointer"), text("plus").parse().unwrap_or(0))
            }
            _ => Place::Register(text("file").into(), number("number"), number("sub")),
        };
        let (kind, letter) = match text("type") {
            "v" => (Kind::Nibbles, "d"),
            "hf" => (Kind::Float, "w"),
            "f" => (Kind::Float, "d"),
            name => name.strip_prefix('u').map_or((Kind::Signed, name), |it| (Kind::Unsigned, it)),
        };
        let size = ["b", "w", "d", "q"].iter().position(|it| *it == letter).map_or(4, |n| 1 << n);
        let steps: Vec<usize> = text("region").split([';', ',']).flat_map(str::parse).collect();
        let region = match steps[..] {
            [rows, width, step] => [rows, width, step],
            [step, 0] | [_, step] | [step] => [step, 1, 0],
            _ => [0, 1, 0],
        };
        Self { place, kind, size, region, is_negated }
    }
}
