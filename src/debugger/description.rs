//! The registers that a process's threads have, host threads and waves alike, in gdb's order.

use super::{Error, Result};
use crate::host::arch;
use crate::isa::{Isa, Register, Space};
use crate::tdesc::{Feature, RegisterSpec};

const WAVE_FEATURE: &str = include_str!("../../xml-targets/gpu/wave.xml");

/// What a register holds in a wave.
#[derive(Clone, Copy, Debug)]
pub enum InWave {
    Nothing,
    /// What the shadow makes up for the host register with this DWARF number.
    Disguise(u16),
    Lane,
    ActiveLanes,
    Base(Space),
    /// The ISA's own registers, from this one on.
    Words(fn(u16) -> Register, u16),
}

#[derive(Clone, Debug)]
pub struct RegisterInfo {
    pub size: usize,
    pub in_host: bool,
    pub in_wave: InWave,
    /// Worth sending with every stop.
    pub expedite: bool,
}

impl RegisterInfo {
    /// The register's bytes, if it holds this number.
    pub fn bytes_of(&self, value: u64) -> Vec<u8> {
        let mut bytes = value.to_le_bytes().to_vec();
        bytes.resize(self.size, 0);
        bytes
    }
}

#[derive(Debug)]
pub struct Description {
    pub xml: String,
    pub registers: Vec<RegisterInfo>,
    /// How many registers, from the first, a client that cannot read XML assumes.
    assumed: usize,
}

impl Description {
    pub fn new(host: &[Feature], isa: Option<&dyn Isa>) -> Self {
        let gpu = isa.map(|isa| [WAVE_FEATURE, isa.description()].map(Feature::parse));
        let features = || host.iter().chain(gpu.iter().flatten());
        let xml = format!(
            "<?xml version=\"1.0\"?>\n<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n<target>\n\
             <architecture>{}</architecture>\n<osabi>GNU/Linux</osabi>\n{}\n</target>\n",
            arch::NAME,
            features().map(|feature| feature.xml).collect::<Vec<_>>().join("\n"),
        );
        let count = |features: &[Feature]| features.iter().map(|f| f.registers.len()).sum();
        let in_host: usize = count(host);
        let registers = features().flat_map(|feature| &feature.registers).enumerate();
        let registers = registers.map(|(number, spec)| RegisterInfo {
            size: spec.size,
            in_host: number < in_host,
            in_wave: in_wave(spec),
            expedite: spec.text("expedite").is_some(),
        });
        Self {
            xml,
            registers: registers.collect(),
            assumed: count(&host[..arch::ASSUMED_FEATURES]),
        }
    }

    /// The register with this number. With `size`, it must have that many bytes.
    pub fn register(&self, number: usize, size: Option<usize>) -> Result<&RegisterInfo> {
        let register = self.registers.get(number);
        let register = register.filter(|register| size.is_none_or(|size| size == register.size));
        register
            .ok_or_else(|| Error::Refused(format!("there is no register {number} of that size")))
    }

    /// The registers that travel together. A wave's are large, and go only when asked for.
    pub fn bulk(&self, reads_xml: bool) -> &[RegisterInfo] {
        let in_host = self.registers.partition_point(|register| register.in_host);
        &self.registers[..if reads_xml { in_host } else { self.assumed }]
    }
}

fn in_wave(spec: &RegisterSpec) -> InWave {
    let words = |file| InWave::Words(file, spec.number("first").unwrap_or(0) as u16);
    match spec.text("role").or(spec.text("file")) {
        Some("lane") => InWave::Lane,
        Some("active") => InWave::ActiveLanes,
        Some("shared") => InWave::Base(Space::Shared),
        Some("private") => InWave::Base(Space::Private),
        Some("constant") => InWave::Base(Space::Constant),
        Some("scalar") => words(Register::Scalar),
        Some("vector") => words(Register::Vector),
        Some("accumulator") => words(Register::Accumulator),
        Some("special") => words(Register::Special),
        _ => spec.number("dwarf").map_or(InWave::Nothing, |n| InWave::Disguise(n as u16)),
    }
}
