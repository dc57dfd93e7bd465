//! Arguments and unassigned variables where `step` stops, in code that is linked from several files.

use std::fs;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;

use tempfile::NamedTempFile;
use wavestub::shadow::Placed;

use super::machine::Machine;
use super::values::Client;
use super::{driver, need_nvdisasm, shadow};
use crate::support::settings::root;
use crate::support::toolchain::Compiler;
use crate::support::trial::{Outcome, Skip, missing};

/// A line, and what is to be seen when it starts: `NAME=VALUE`, with `^` before the name for each
/// frame further out, and `?` for a value that must be refused.
type Stop = (u32, &'static str);

const LINKED: [Stop; 17] = [
    (22, "limit=3"),
    (24, "own=3 pair=? counter=? late=?"),
    (26, "pair=0x6500000064 counter=?"),
    (9, "slot=3 extra=3 ^own=3 ^counter=7"),
    (5, "own=3 ^slot=3 ^extra=3 ^^limit=3 ^^pair=0x6500000064"),
    (7, "slot=4 ^slot=3 ^extra=3"),
    (9, "seen=108 extra=3 ^slot=3 ^extra=3 ^^own=3"),
    (7, "slot=3 ^seen=108 ^extra=3 ^^slot=3 ^^^own=3"),
    (5, "other=108 ^seen=108 ^^extra=3"),
    (15, "pair=0x6500000064 ^own=3"),
    (23, "a=1 b=2 l=12 m=13 q=17 v=22 ^own=3"),
    (16, "by=3 limit=9 ^counter=7"),
    (32, "more=20 small=5 ^counter=10"),
    (35, "late=?"),
    (19, "left=3 pair=0x6500000064 ^own=3"),
    (36, "own=3"),
    (37, "late=102"),
];

const NUMBA: [Stop; 9] = [
    (16, "io=0x7ffc00000000 limit=3 own=? first=?"),
    (17, "io=0x7ffc00000000 limit=3 own=3 first=?"),
    (18, "limit=3 first=100"),
    (8, "value=100 by=3 moved=? pair=? ^own=3"),
    (9, "value=100 by=3 moved=101 pair=?"),
    (10, "by=3 moved=101"),
    (11, "value=100 moved=104 pair=?"),
    // Numba has set `by` to zero.
    (12, "by=? value=100"),
    (19, "own=3"),
];

pub fn linked() -> Outcome {
    check(&link(["caller.cu", "callee.cu"])?, "linked", &LINKED, &[])
}

pub fn numba() -> Outcome {
    let constants = [("limit", 3), ("value", 100), ("by", 3), ("own", 3), ("first", 100)];
    check(&link(["numba/kernel.ptx", "numba/shift.ptx"])?, "kernel", &NUMBA, &constants)
}

fn link(sources: [&str; 2]) -> Result<Arc<[u8]>, Skip> {
    let nvcc = Compiler::Nvcc.find().ok_or_else(|| missing("nvcc"))?;
    let (mut command, output) = (Command::new(nvcc), NamedTempFile::new().unwrap());
    command.current_dir(root().join("tests/programs/cubins")).args(sources);
    command.args(["-G", "-arch=sm_90", "-rdc=true", "-dlink", "-cubin", "-o"]).arg(output.path());
    assert!(command.status().unwrap().success(), "{command:?}");
    Ok(fs::read(output).unwrap().into())
}

/// The `constants` must be right or refused at every instruction.
fn check(image: &Arc<[u8]>, kernel: &str, stops: &[Stop], constants: &[(&str, u64)]) -> Outcome {
    need_nvdisasm()?;
    for (image, bias) in [(image.clone(), 0x7ff0 << 32), (driver::load(image, 0, |_| true), 0)] {
        let client = Client::new(Placed { shadow: Rc::new(shadow(&image)), bias });
        let mut machine = Machine::new(client.placed.clone(), kernel);
        let (mut stops, mut lines) = (stops.iter().peekable(), vec![]);
        while machine.step() {
            for (name, value) in constants {
                let found = client.value(&mut machine, 0, name);
                assert!(found.is_none_or(|it| it == *value), "{name} is {found:?} in {lines:?}");
            }
            let Some(line) = client.line(&machine) else { continue };
            lines.push(line);
            let Some((_, values)) = stops.next_if(|stop| stop.0 == line) else { continue };
            for (name, value) in values.split(' ').map(|word| word.split_once('=').unwrap()) {
                let bare = name.trim_start_matches('^');
                let found = client.value(&mut machine, (name.len() - bare.len()) as u64, bare);
                assert_eq!(found, number(value), "{name} at the end of {lines:?}");
            }
        }
        assert_eq!(stops.next(), None, "{lines:?}");
    }
    Ok(())
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}
