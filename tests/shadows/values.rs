//! Holds an optimized program to the same program without optimization, at every instruction.
//!
//! - The backtrace lists the calls that the wave was seen to make.
//! - A caller's variable is what it was at the call, or is refused.
//! - A variable has a value wherever the compiler gives it a location.
//! - Each value is one that the same work-item's variable takes without optimization.

use std::collections::{BTreeMap, HashMap, HashSet};

use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::{Lane, LaneMask};
use wavestub::shadow::{Shadow, active_lanes, window};

use crate::Build;
use crate::debug_info::{self, Scalar, Variable};
use crate::frames::{Bytes, Frame, Inspector};
use crate::probe::{self, Moment};
use crate::support::program::Program;
use crate::support::trial::{Outcome, Skip};

const LANES: [Lane; 5] = [Lane(0), Lane(1), Lane(6), Lane(11), Lane(60)];
/// Deeper callers are compared only by their return addresses.
const CALLERS: usize = 3;
/// Of the values that an optimizer claims to have, the code belies some. In a small program one
/// object that is never where it is said to be can be a tenth of them.
const MAX_REFUSED_PERCENT: usize = 15;

pub fn check(build: &Build) -> Outcome {
    let plain = record(&build.with(&[]), None)?;
    let mut optimized = record(&build.with(&["-O2"]), Some(&plain))?;
    let mut faults = plain.faults;
    faults.append(&mut optimized.faults);
    for (name, _) in plain.tallies.iter().filter(|(_, tally)| tally.missing > 0) {
        faults.insert(format!("{name} is refused"), "without optimization".into());
    }
    let total = |count: fn(&Tally) -> usize| optimized.tallies.values().map(count).sum::<usize>();
    let (shown, missing) = (total(|tally| tally.shown), total(|tally| tally.missing));
    let refused = Vec::from_iter(optimized.tallies.iter().filter(|(_, tally)| tally.missing > 0));
    if crate::is_thorough() {
        let (all, kept) = (plain.known.len(), plain.known.intersection(&optimized.known).count());
        println!("{}: {kept} of {all} variables have a value when optimized", build.name);
        println!("{shown} values shown and {missing} refused: {refused:?}");
    }
    if missing * 100 > MAX_REFUSED_PERCENT * (shown + missing) {
        faults.insert("too much is refused".into(), format!("{refused:?}"));
    }
    for ((name, lane, index), seen) in &optimized.values {
        let Some(truth) = plain.values.get(&(name.clone(), *lane, *index)) else { continue };
        let is_true = |value: &u128| truth.has(*value);
        // Memory holds something before the program first writes to it.
        if seen.is_in_memory && seen.at.keys().any(is_true) {
            continue;
        }
        for (value, address) in seen.at.iter().filter(|(value, _)| !is_true(value)) {
            let truth = Vec::from_iter(truth.at.keys().take(8));
            faults.entry(format!("{name} is wrong")).or_insert(format!(
                "scalar {index} of lane {lane} is {value:#x} at {address:#x}, not in {truth:x?}"
            ));
        }
    }
    assert!(!plain.values.is_empty(), "no variable has a value");
    let faults = Vec::from_iter(faults.iter().map(|(what, how)| format!("{what}: {how}")));
    let paths = [build.with(&[]).build(), build.with(&["-O2"]).build()];
    assert!(faults.is_empty(), "in {paths:?}:\n{}", faults.join("\n"));
    Ok(())
}

/// The values of one scalar.
struct Seen {
    scalar: Scalar,
    /// Where each was first seen.
    at: BTreeMap<u128, u64>,
    is_in_memory: bool,
}

impl Seen {
    /// An optimizer may fuse floating-point operations.
    fn has(&self, value: u128) -> bool {
        let real = |bits: u128| match self.scalar.bits.end - self.scalar.bits.start {
            _ if self.scalar.encoding != gimli::DW_ATE_float => f64::NAN,
            32 => f32::from_bits(bits as u32).into(),
            64 => f64::from_bits(bits as u64),
            _ => f64::NAN,
        };
        let is_near = |known: &u128| (real(*known) / real(value) - 1.0).abs() < 1e-4;
        self.at.contains_key(&value) || self.at.keys().any(is_near)
    }
}

#[derive(Default)]
struct Record {
    /// By a variable's name, a lane and the index of a scalar.
    values: HashMap<(String, Lane, usize), Seen>,
    /// The program's own variables that had a value at some time.
    known: HashSet<String>,
    /// The kernels that were not followed to their end.
    unfinished: HashSet<Option<String>>,
    /// By a variable's name.
    tallies: BTreeMap<String, Tally>,
    /// The first instance of each kind of fault.
    faults: BTreeMap<String, String>,
}

/// What became of the moments at which the compiler gives a variable a location.
#[derive(Debug, Default)]
struct Tally {
    shown: usize,
    missing: usize,
}

/// A call that has not returned.
struct Call {
    return_address: u64,
    lanes: LaneMask,
    /// For each lane, the frame's base, and its variables that are not in memory, by index.
    before: HashMap<Lane, (Option<u64>, HashMap<usize, Bytes>)>,
}

struct Recorder {
    variables: Vec<Variable>,
    /// The compiler's own account of them.
    originals: Vec<Variable>,
    calls: Vec<Call>,
    /// The last instruction.
    previous: String,
    is_optimized: bool,
    record: Record,
}

fn record(program: &Program, plain: Option<&Record>) -> Result<Record, Skip> {
    let image = crate::image(program)?;
    let mut recorder = Recorder {
        variables: debug_info::variables(&Shadow::new(&Amdgpu, image.clone()).unwrap().elf()),
        originals: debug_info::variables(&image),
        calls: vec![],
        previous: String::new(),
        is_optimized: plain.is_some(),
        record: Record::default(),
    };
    let mut kernel = None;
    probe::follow(program, |moment| {
        if moment.step == 0 {
            kernel = moment.placed.shadow.place(moment.address).function;
        } else if moment.step == probe::MAX_STEPS {
            recorder.record.unfinished.insert(kernel.clone());
        }
        if !plain.is_some_and(|plain| plain.unfinished.contains(&kernel)) {
            recorder.visit(moment);
        }
    })?;
    Ok(recorder.record)
}

impl Recorder {
    fn visit(&mut self, mut moment: Moment<'_>) {
        let pc = moment.address + moment.placed.bias;
        if moment.step == 0 {
            self.calls.clear();
        }
        self.calls.pop_if(|call| self.previous.starts_with("s_setpc") && call.return_address == pc);
        let (length, text) = moment.placed.shadow.disassemble(moment.address, 0).unwrap();
        let is_call = text.starts_with("s_swappc");
        let previous = std::mem::replace(&mut self.previous, text);
        let may_have_news = self.is_optimized || is_call || previous.starts_with("flat_");
        let lanes = active_lanes(moment.code, moment.wave).unwrap();
        if self.calls.last().is_some_and(|call| lanes.0 & !call.lanes.0 != 0) {
            self.fault("lanes are in a function that they did not call", moment.address);
        }
        let mut before = HashMap::new();
        let present = Vec::from_iter(LANES.into_iter().filter(|lane| lanes.contains(*lane)));
        for &lane in present.iter().filter(|_| may_have_news) {
            before.insert(lane, self.innermost(&mut moment, lane));
        }
        if let Some(&lane) = present.get(moment.step % present.len().max(1)) {
            self.callers(&mut moment, lane);
        }
        if is_call {
            self.calls.push(Call { return_address: pc + length as u64, lanes, before });
        }
    }

    fn innermost(
        &mut self,
        moment: &mut Moment<'_>,
        lane: Lane,
    ) -> (Option<u64>, HashMap<usize, Bytes>) {
        let (address, apertures) = (moment.address, moment.wave.apertures().unwrap());
        let extent = moment.placed.extent();
        let mut inspector = Inspector::new(moment, lane);
        let frame = inspector.innermost();
        let (mut shown, mut in_registers) = (HashSet::new(), HashMap::new());
        for (index, variable) in self.variables.iter().enumerate() {
            let Some((bytes, place)) = value(&mut inspector, frame, variable, address) else {
                continue;
            };
            shown.insert(&variable.name);
            if variable.is_own && !self.record.known.contains(&variable.name) {
                self.record.known.insert(variable.name.clone());
            }
            // Other waves write to shared memory, each time in another order.
            if apertures.shared.contains(&place) {
                continue;
            }
            // An optimizer may drop or delay the stores to what a pointer leads to, as on a CPU.
            if self.is_optimized && !window::contains(place) && self.is_pointee(variable) {
                continue;
            }
            for (index, scalar) in variable.scalars.iter().enumerate() {
                let Some(mut value) = extract(&bytes, scalar) else { continue };
                // Of an address that differs between builds, only the kind can be compared.
                let varies = [&apertures.private, &apertures.shared, &extent];
                if scalar.encoding == gimli::DW_ATE_address {
                    let kind = varies.iter().position(|range| range.contains(&(value as u64)));
                    value = kind.map_or(value, |kind| u128::MAX - kind as u128);
                }
                let new =
                    || Seen { scalar: scalar.clone(), at: BTreeMap::new(), is_in_memory: false };
                let key = (variable.name.clone(), lane, index);
                let seen = self.record.values.entry(key).or_insert_with(new);
                seen.at.entry(value).or_insert(address);
                seen.is_in_memory |= !window::contains(place);
            }
            if window::contains(place) {
                in_registers.insert(index, bytes);
            }
        }
        for original in self.originals.iter().filter(|one| one.is_whole_at(address)) {
            let tally = self.record.tallies.entry(original.name.clone()).or_default();
            match shown.contains(&original.name) {
                true => tally.shown += 1,
                false if original.is_fixed && tally.shown > 0 => {}
                false => tally.missing += 1,
            }
            // One location for a whole function need not hold before the variable's declaration.
            if original.is_fixed && tally.shown == 1 {
                tally.missing = 0;
            }
        }
        (frame.rbp, in_registers)
    }

    /// Whether the shadow has made this variable of a member of `*this`, or of a reference's target.
    fn is_pointee(&self, variable: &Variable) -> bool {
        let is_address = |one: &Variable| matches!(&one.scalars[..], [only] if only.encoding == gimli::DW_ATE_address);
        match self.originals.iter().find(|original| original.name == variable.name) {
            Some(original) => is_address(original) && !is_address(variable),
            None => variable.name.ends_with(" on line 0"),
        }
    }

    fn callers(&mut self, moment: &mut Moment<'_>, lane: Lane) {
        let (address, bias) = (moment.address, moment.placed.bias);
        let mut inspector = Inspector::new(moment, lane);
        let mut faults = vec![];
        for (depth, call) in self.calls.iter().rev().enumerate() {
            let frame = inspector.caller(depth).filter(|frame| frame.pc == call.return_address);
            let (Some(frame), Some((base, before))) = (frame, call.before.get(&lane)) else {
                faults.push("a caller is lost".into());
                break;
            };
            if base.is_some() && frame.rbp != *base {
                faults.push("a caller's frame base is lost".into());
            }
            for (index, old) in before.iter().filter(|_| depth < CALLERS) {
                let variable = &self.variables[*index];
                let now = value(&mut inspector, frame, variable, frame.pc - bias - 1);
                if now.is_some_and(|(bytes, _)| bytes != *old) {
                    faults.push(format!("{} changes during a call", variable.name));
                }
            }
        }
        faults.iter().for_each(|fault: &String| self.fault(fault, address));
    }

    fn fault(&mut self, what: &str, address: u64) {
        self.record.faults.entry(what.into()).or_insert_with(|| format!("at {address:#x}"));
    }
}

fn value(
    inspector: &mut Inspector<'_>,
    frame: Frame,
    variable: &Variable,
    address: u64,
) -> Option<(Bytes, u64)> {
    inspector.value(frame, variable.location(address)?, variable.size)
}

fn extract(bytes: &Bytes, scalar: &Scalar) -> Option<u128> {
    scalar.bits.clone().rev().try_fold(0, |value, bit| {
        Some(value << 1 | u128::from((*bytes.get(bit as usize / 8)?)? >> (bit % 8) & 1))
    })
}
