//! At every instruction of a kernel, each value and frame that gdb shows for a lane is a true one.

use std::collections::BTreeSet;

use libtest_mimic::Trial;

use crate::gpu::{Script, UNSET};
use crate::rig::{Module, Rig};
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::pattern;
use crate::support::settings;
use crate::support::trial::{Outcome, trial};

/// The work-item that is followed. In 32 lanes it is in the upper half.
const ID: i64 = 19;
const MOST_STEPS: usize = 5000;
/// The low bits of an address in shared memory are its offset.
const SHARED_SIZE: u64 = 1 << 24;

struct Kernel {
    source: &'static str,
    name: &'static str,
    /// The backtraces that it can have.
    stacks: &'static [&'static str],
    /// All the values that each variable ever has, worked out from the source.
    truth: fn(&str) -> Vec<f64>,
    /// Those that even optimized code must show at some time.
    shown: &'static [&'static str],
}

const KERNELS: [Kernel; 3] = [
    Kernel {
        source: "intel/tiles.cl",
        name: "mykernel",
        stacks: &["mykernel", "__intel_memfence_optnone mykernel"],
        truth: |name| match name {
            "mine" => vec![57.],
            "next" => vec![80.],
            "sum" => vec![117.],
            _ => vec![],
        },
        shown: &["mine", "sum", "scale"],
    },
    Kernel {
        source: "intel/calls.cl",
        name: "calls",
        stacks: &["calls", "add_up calls", "triple add_up calls"],
        truth: |name| match name {
            "count" | "limit" => vec![3.],
            "half_of" => vec![9.5],
            "wide" => vec![(ID << 33) as f64],
            "kept" => vec![22.],
            "spare" => vec![76.],
            "total" => vec![0., 3., 9., 109.],
            "odd" => vec![109.],
            "i" => vec![0., 1., 2., 3.],
            "n" => vec![0., 1., 2.],
            "result" => vec![0., 3., 6.],
            _ => vec![],
        },
        shown: &["limit", "total", "n"],
    },
    Kernel {
        source: "intel/kinds.cl",
        name: "narrow",
        stacks: &["narrow"],
        truth: |name| match name {
            "small" => vec![1057.],
            "tiny" => vec![22.],
            "is_odd" => vec![1.],
            "wide" => vec![105_700_000.],
            _ => vec![],
        },
        shown: &["tiny", "is_odd"],
    },
];

pub fn trials(client: &Client) -> Vec<Trial> {
    let mut trials = Vec::new();
    for kernel in &KERNELS {
        for (level, flags) in [("O0", &[][..]), ("O2", &["-O2", "-DLANES=32"])] {
            let mut targets = crate::targets(&format!("{} at {level}", kernel.name));
            // That compiler describes neither a module with globals nor optimized calls.
            let is_described = kernel.name == "mykernel" || (kernel.name, level) == ("calls", "O0");
            let old = ["dg2-2022", "pvc-2022"].map(String::from);
            if is_described {
                targets.extend(settings::sample(&old, &format!("old {}/{level}", kernel.name)));
            }
            for target in targets {
                // A pvc's thread spins at a barrier, so `stepi` gets past only in a group's one wave.
                let flags =
                    if target == "pvc" { &[flags, &["-DLANES=32"]].concat() } else { flags };
                let (module, client) = (Module::new(kernel.source, &target, flags), client.clone());
                let name = format!("values/{}/{level}/{target}", kernel.name);
                trials.push(trial(name, move || follow(&client, &module, kernel)));
            }
        }
    }
    trials
}

fn follow(client: &Client, module: &Module, kernel: &Kernel) -> Outcome {
    let rig = Rig::scripted(module, &[kernel.name, "1", "32", "1"], Script::default())?;
    let mut gdb = Gdb::over_stdio(client, &rig.debuggee)?;
    let frame = pattern(r"^#\d+ +(?:0x\w+ in )?(\S+) \(").unwrap();
    let variable = pattern(r"(\w+) ?= ?(0x[0-9a-f]+|-?[\d.e+]+|true|false)").unwrap();
    let is_over = pattern("__wave_ended|exited|not being run").unwrap();
    let mut shown = BTreeSet::new();
    rig.judge(|| {
        gdb.check(&format!("tbreak {}", kernel.name), &["pending"]);
        gdb.check("continue", &["Temporary breakpoint"]);
        // The group's last wave is the second, if it has two.
        let last = gdb.capture("info threads", r"(?s).*^[* ] +(\d+) +Thread");
        gdb.run(&format!("thread {last}"));
        let width = if gdb.capture("print/x $exec", r"= 0x(f+)").len() == 8 { 32 } else { 16 };
        gdb.run(&format!("set $lane = {}", ID % width));
        for steps in 0.. {
            assert!(steps < MOST_STEPS, "the kernel does not end");
            if is_over.is_match(&gdb.check("stepi", &["!SIG"])) {
                break;
            }
            let text = gdb.check("backtrace -full", &["#0"]);
            let stack: Vec<_> = frame.captures_iter(&text).map(|it| it[1].to_owned()).collect();
            assert!(kernel.stacks.contains(&stack.join(" ").as_str()), "wrong frames:\n{text}");
            for found in variable.captures_iter(&text) {
                let (name, value) = (&found[1], &found[2]);
                let truth = match name {
                    "id" => vec![ID as f64],
                    "scale" => vec![3.],
                    "out" | "own" => continue,
                    name => (kernel.truth)(name),
                };
                if truth.contains(&number(value)) {
                    shown.insert(name.to_owned());
                } else {
                    assert!(is_unset(value), "{name} is never {value}:\n{text}");
                }
            }
        }
    });
    assert!(kernel.shown.iter().all(|name| shown.contains(*name)), "only {shown:?} were shown");
    Ok(())
}

/// A pointer into local memory counts as its offset.
fn number(text: &str) -> f64 {
    match (text, text.strip_prefix("0x")) {
        ("true" | "false", _) => f64::from(text == "true"),
        (_, Some(digits)) => (u64::from_str_radix(digits, 16).unwrap() % SHARED_SIZE) as f64,
        _ => text.parse().unwrap(),
    }
}

/// Whether a variable in memory has yet to be given a value.
fn is_unset(text: &str) -> bool {
    let word = u32::from_le_bytes([UNSET; 4]);
    let integers = [i64::from_le_bytes([UNSET; 8]), (word as i32).into(), (word as i16).into()];
    let pointer = f64::from(word % SHARED_SIZE as u32);
    let all = integers.map(|it| it as f64).into_iter().chain([UNSET.into(), pointer]);
    all.into_iter().any(|it| it == number(text)) || number(text) as f32 == f32::from_bits(word)
}
