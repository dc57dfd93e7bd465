//! The planted bugs of `tests/programs/checks`, and the correct kernels beside them.

use std::collections::BTreeSet;
use std::process::Command;

use libtest_mimic::Trial;
use regex::Regex;

use crate::support::gdb::assert_says;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::settings::{self, is_thorough, root};
use crate::support::trial::{Outcome, Skip, trial};

/// The status of a program that would have ended well, and of one whose launch has failed.
pub const FOUND: &str = "66";
pub const ABORTED: &str = "134";
pub const USUAL_CHECKS: &str = "memory,races,uninit";

/// A case with its status, and what its only report must say. That must also name exactly the lines of
/// kernels that are marked for it, or if there are none the line of the case's own calls.
type Bug = (&'static str, &'static str, &'static str);

/// Each file with its checks, its bugs, and the pattern of its correct cases.
const FILES: &[(&str, &str, &[Bug], Option<&str>)] = &[
    ("bugs", "memory,races", MEMORY, None),
    ("bugs", "memory,races", RACES, None),
    ("arrays", "memory", ARRAYS, Some("ok_*")),
    ("calls", "memory", CALLS, Some("ok_*")),
    ("calls", "leaks", LEAKS, Some("ok_@(freed*|copies|kernels_heap)")),
    ("races", USUAL_CHECKS, MORE_RACES, Some("ok_*")),
    ("uninit", USUAL_CHECKS, UNINIT, Some("ok_*")),
    ("nans", "nans", NANS, Some("ok_*")),
];

#[rustfmt::skip]
const MEMORY: &[Bug] = &[
    ("off_by_one", FOUND, r"write of 4 bytes at \w+, 0 bytes past the end of the 400-byte device allocation at \w+\n  write by thread \(100,0,0\) of block \(0,0,0\) in fill at"),
    ("managed", FOUND, r"0 bytes past the end of the 280-byte managed allocation .*\n.*thread \(70,"),
    ("pinned", FOUND, r"0 bytes past the end of the 12-byte pinned host allocation .*\n.*thread \(3,"),
    ("registered", FOUND, r"0 bytes past the end of the 40-byte registered host memory .*\n.*thread \(10,"),
    ("forked", FOUND, r"0 bytes past the end of the 400-byte device"),
    ("underrun", ABORTED, r"read of 4 bytes at \w+, 8 bytes before the start of the 256-byte device .*\n.*thread \(0,"),
    ("far", ABORTED, r"4096 bytes past the end of the 4096-byte device"),
    ("freed", ABORTED, r"12 bytes into the freed 256-byte device"),
    ("reused", ABORTED, r"0 bytes into the freed 256-byte device"),
    ("null", ABORTED, r"read of 4 bytes at 0x0, which is not in or near any allocation"),
    ("host_pointer", ABORTED, r"which is not in or near any allocation"),
    ("straddle", FOUND, r"read of 16 bytes at \w+, which runs 8 bytes past the end of the 40-byte .*\n.*thread \(2,"),
    ("scalar", FOUND, r"read of 4 bytes at \w+, 4 bytes past the end of the 32-byte"),
    ("merged_scalars", FOUND, r"read of .* past the end of the 12-byte"),
    ("atomic", FOUND, r"atomic operation of 4 bytes at \w+, 0 bytes past the end of the 64-byte .*\n.*thread \(48,.* in tally at"),
    ("one_byte", FOUND, r"write of 1 byte at \w+, 0 bytes past the end of the 5-byte .*\n.*thread \(5,"),
    ("header", FOUND, r"thread \(50,0,0\) .* in put at \S*helper.h:4\n    called from through_header at"),
    ("variable", FOUND, r"write .* 0 bytes past the end of the 40-byte variable `table` .*\n.*thread \(10,"),
    ("repeated", FOUND, r"past the end of the 256-byte"),
    ("late_overrun", FOUND, r"0 bytes past the end .*\n.*thread \(127,0,0\) of block \(298,0,0\)"),
    ("static_shared", FOUND, r"write of 4 bytes at shared offset 200, 0 bytes past the end of the block's 200 bytes of shared memory\n.*thread \(50,"),
    ("shared_underrun", ABORTED, r"shared offset -4, 4 bytes before the start of the block's 200 bytes .*\n.*thread \(0,"),
    ("dynamic_shared", FOUND, r"shared offset 64, 0 bytes past the end of the block's 64 bytes .*\n.*thread \(16,"),
];

#[rustfmt::skip]
const RACES: &[Bug] = &[
    ("write_read", FOUND, r"race on shared memory at offset 0.*\n  read by thread \(70,.*\n  write by thread \(3,"),
    ("read_write", FOUND, r"race .*\n  write by thread \(70,.*\n  read by thread \(3,"),
    ("write_write", FOUND, r"race .*\n  write by thread \(69,.*\n  write by thread \(5,"),
    ("several_readers", FOUND, r"race .*\n  write by thread \(0,.*\n  read by thread \(64,"),
    ("one_byte_race", FOUND, r"race .* offset 3,.*\n  write by thread \(100,.*\n  write by thread \(1,"),
    ("atomic_write", FOUND, r"race .*\n  atomic operation by thread \(64,.*\n  write by thread \(0,"),
    ("atomic_read", FOUND, r"race .*(\n  (atomic operation by thread \(64|read by thread \(0),.*){2}"),
    ("loop_race", FOUND, r"race on shared memory"),
    ("late_race", FOUND, r"race .*\n.* of block \(299,0,0\).*\n.* of block \(299,0,0\)"),
    ("two_barriers", FOUND, r"waits at two different ones\n  wait at a barrier by .*\n  wait at a barrier by"),
    ("divergent_barrier", FOUND, r"divergent code .*\n  read by thread \(16,.*\n  wait at a barrier by thread \(0,"),
    ("skipped_barrier", FOUND, r"divergent code .*\n  wait at a barrier by thread \(0,.*\n  wait at a barrier by thread \(1,"),
    ("last_wave_skips", FOUND, r"goes round it .*\n  end by thread \(64,.*\n  wait at a barrier by thread \(0,"),
    ("first_wave_skips", FOUND, r"goes round it .*(\n  (wait at a barrier by thread \(64|end by thread \(0),.*){2}"),
    ("lanes_skip", FOUND, r"goes round it .*\n  end by thread \(16,.*\n  wait at a barrier by thread \(0,"),
    ("barrier_in_branch", FOUND, r"goes round it "),
    ("shared_flag", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("global_flag", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("forgotten_flag", ABORTED, r"loop that never ends\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
    ("counted_spin", ABORTED, r"only set after it\n  wait at a barrier by thread \(0,.*\n  spin by thread \(64,"),
];

#[rustfmt::skip]
const ARRAYS: &[Bug] = &[
    ("shared_next", FOUND, r"write of 4 bytes, 0 bytes past the end of the 128-byte shared array `left`\n.*thread \(31,"),
    ("shared_back", FOUND, r"4 bytes before the start of the 128-byte shared array `right`\n.*thread \(0,"),
    ("shared_row", FOUND, r"read .* past the end of the 128-byte shared array `tile`"),
    ("shared_atomic", FOUND, r"atomic operation .* shared array `counts`\n.*thread \(15,"),
    ("device_next", FOUND, r"write .* past the end of the 64-byte (device array|variable) `first`"),
    ("local_next", FOUND, r"read .* past the end of the 32-byte local array `middle`\n.*thread \(8,"),
    ("odd_pointer", FOUND, r"read of 4 bytes at \w+1, which is misaligned for a type that needs 4"),
    ("odd_cast", FOUND, r"write of 8 bytes at \w+4, which is misaligned for a type that needs 8"),
    ("odd_vector", FOUND, r"read of 16 bytes .* needs 16"),
    ("odd_shared", FOUND, r"write of 2 bytes at shared offset 0x3, which is misaligned"),
    ("odd_reinterpret", FOUND, r"read of 8 bytes .* needs 8"),
];

#[rustfmt::skip]
const CALLS: &[Bug] = &[
    ("long_copy", FOUND, r"copy of 512 bytes at \w+, which runs 256 bytes past the end of the 256-byte(?s:.*)allocated from"),
    ("long_fill", FOUND, r"fill of 256 bytes at \w+, which runs 4 bytes past the end"),
    ("long_rows", FOUND, r"copy of 320 bytes at \w+, which runs 64 bytes past the end"),
    ("long_symbol", FOUND, r"copy of 44 bytes .* 40-byte variable `table`"),
    ("freed_copy", FOUND, r"copy of 4 bytes at \w+, 0 bytes into the freed 256-byte(?s:.*)freed from"),
    ("double_free", FOUND, r"free at \w+, 0 bytes into the freed 256-byte(?s:.*)freed from"),
    ("inner_free", FOUND, r"free at \w+, 4 bytes into the 256-byte"),
    ("host_free", FOUND, r"free at \w+, which is not in or near any allocation"),
    ("large_block", FOUND, r"cannot launch idle\(\) .* at most 1024 threads"),
    ("empty_grid", FOUND, r"cannot launch idle\(\) .* a size is zero"),
    ("launch_bound", FOUND, r"cannot launch narrow\(\) .* its launch bound is 64"),
];

#[rustfmt::skip]
const LEAKS: &[Bug] = &[
    ("leak", FOUND, r"leak of 100 bytes in 1 device allocation\n  allocated from fresh<int> "),
    ("leak_in_loop", FOUND, r"leak of 24 bytes in 3 device allocations"),
    ("leak_pinned", FOUND, r"leak of 4 bytes in 1 pinned host allocation"),
    ("leak_managed", FOUND, r"leak of 4 bytes in 1 managed allocation"),
    ("leak_pitched", FOUND, r"leak of 512 bytes in 1 device allocation"),
];

#[rustfmt::skip]
const MORE_RACES: &[Bug] = &[
    ("blocks_add", FOUND, r"race on global memory .* two blocks\n  read .* block \(1,.*\n  write .* block \(0,"),
    ("blocks_store", FOUND, r"two blocks\n  write .* block \(1,.*\n  write .* block \(0,"),
    ("waves_exchange", FOUND, r"race on global memory .* no barrier between two waves"),
    ("in_place", FOUND, r"30 bytes into the 61-byte .*\n  write by thread \(0,.*\n  read by thread \(29,"),
    ("early_total", FOUND, r"two blocks(\n  (atomic operation|read) by .*){2}"),
    ("no_fence", FOUND, r"no fence for the device between two blocks"),
    ("narrow_fence", FOUND, r"no fence for the device between two blocks"),
    ("two_locks", FOUND, r"nothing to order two blocks"),
    ("after_flag", FOUND, r"4 bytes into the 12-byte .* two blocks"),
    ("lanes_add", FOUND, r"lanes of one wave update it together"),
    ("lanes_bin", FOUND, r"lanes of one wave update it together"),
    ("lanes_shared", FOUND, r"race on shared memory at offset 0, where lanes of one wave"),
    ("lanes_max", FOUND, r"lanes of one wave store different values"),
    ("lanes_bits", FOUND, r"where lanes of one wave"),
    ("two_kernels", FOUND, r"two streams\n  read .* in get .*\n  write .* in put "),
    ("early_copy", FOUND, r"two streams\n  write (?s:.*)copied from"),
    ("blocking_copy", FOUND, r"two streams\n  write (?s:.*)copied from"),
    ("late_fill", FOUND, r"two streams\n  read (?s:.*)filled from"),
    ("two_copies", FOUND, r"124 bytes into .* two streams\n  copied from (?s:.*)filled from"),
    ("stream_free", FOUND, r"two streams\n  write (?s:.*)freed from"),
    ("wave_lock", ABORTED, r"a lock can never be given back.*\n  spin by thread \(1,"),
    ("wave_lock_shared", ABORTED, r"a lock can never be given back"),
    ("too_many_blocks", ABORTED, r"only \d+ of the launch's 5000 blocks can be resident"),
    ("last_block_sets", ABORTED, r"only \d+ of the launch's 5000 blocks can be resident"),
    ("nobody_sets", ABORTED, r"all waves spin while the host waits"),
];

#[rustfmt::skip]
const UNINIT: &[Bug] = &[
    ("no_memset", FOUND, r"an atomic operation depends on uninitialized global memory(?s:.*)launched from(?s:.*)allocated from fresh"),
    ("short_copy", FOUND, r"a stored result depends on .* 64 bytes into .*\n  use by thread \(16,.*\n  read by thread \(16,"),
    ("copied_gap", FOUND, r"240 bytes into .*\n  use by thread \(60,"),
    ("short_kernel", FOUND, r"252 bytes into .*\n  use by thread \(63,"),
    ("branch", FOUND, r"a branch depends on uninitialized global memory"),
    ("address", FOUND, r"an address depends on uninitialized global memory"),
    ("shared_bins", FOUND, r"an atomic operation depends on uninitialized shared memory at offset 0"),
    ("shared_halo", FOUND, r"uninitialized shared memory at offset 256\n  use by thread \(63,"),
    ("local_array", FOUND, r"an uninitialized local variable\n  use by thread \(30,"),
    ("dead_frame", FOUND, r"an uninitialized local variable"),
    ("absent_lane", FOUND, r"a shuffle from a lane that is not active\n  use by thread \(0,.*\n  shuffle by"),
    ("returned_lane", FOUND, r"not active\n  use by thread \(9,.*\n  shuffle by thread \(9,"),
    ("diverged_lane", FOUND, r"not active\n  use by thread \(1,"),
];

#[rustfmt::skip]
const NANS: &[Bug] = &[
    ("zero_by_zero", FOUND, r"NaN from 0.0 / 0.0\n  arithmetic by thread \(5,"),
    ("by_zero", FOUND, r" infinity from 3.0 / 0.0\n  arithmetic by thread \(5,"),
    ("overflow", FOUND, r" infinity from 1e30 \* 1e30"),
    ("negative_root", FOUND, r"NaN from sqrt\(-4.0\)"),
    ("log_of_zero", FOUND, r"-infinity from log2\(0.0\)"),
    ("large_exp", FOUND, r" infinity from "),
    ("double_log", FOUND, r"NaN from "),
    ("narrowed", FOUND, r"infinity from 1e300 as a 32-bit float"),
];

pub type Build = (&'static str, &'static str);

/// Each level and each width of wave once, unless tests are thorough.
pub fn builds() -> Vec<Build> {
    if !is_thorough() {
        return vec![("gfx90a", "-O0"), ("gfx1030", "-O2")];
    }
    let archs = ["gfx90a", "gfx1030", "gfx942", "gfx1100"];
    archs.iter().flat_map(|arch| [(*arch, "-O0"), (*arch, "-O2")]).collect()
}

/// As the transcripts build it.
pub fn build(source: &str, (arch, level): Build) -> Result<String, Skip> {
    let program = Program::new(source).arch(arch).flags((level != "-O0").then_some(level));
    Ok(program.build_or_skip()?.display().to_string())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for it @ (arch, level) in builds() {
        for &(file, checks, bugs, correct) in FILES {
            let title = |name: &str| format!("checks/{file}/{name}/{arch}/{level}");
            trials.extend(
                bugs.iter().map(|bug| trial(title(bug.0), move || is_found(file, checks, bug, it))),
            );
            trials.extend(correct.map(|cases| {
                trial(title(&format!("correct for {checks}")), move || {
                    are_correct(file, checks, cases, it)
                })
            }));
        }
    }
    trials
}

/// All that a shell prints which runs the server with these arguments, and the status that it sees.
pub fn shell(arguments: &[&str]) -> (String, String) {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -c 0; "$@"; echo "status $?""#, "sh"]);
    command.arg(settings::server()).args(arguments);
    let output = Process::spawn(command).expect(r"status \d+\n");
    let (text, status) = output.trim_end().rsplit_once("status ").unwrap();
    (text.into(), status.into())
}

pub fn checked(checks: &str, command: &[&str]) -> (String, String) {
    shell(&[&["run", "--gpu", "sim", "--check", checks], command].concat())
}

pub fn reports(output: &str) -> usize {
    let is_closing =
        |line: &&str| line.contains(": checked ") || line.contains("cannot go on after");
    output.lines().filter(|line| line.starts_with("wavestub: ") && !is_closing(line)).count()
}

fn is_found(file: &str, checks: &str, (name, status, report): &Bug, it: Build) -> Outcome {
    let source = format!("checks/{file}.hip");
    let (output, seen) = checked(checks, &["--allow-unchecked", &build(&source, it)?, name]);
    assert_says(&output, &[report]);
    assert!(!output.lines().next().unwrap().contains("cannot go on"), "{output}");
    let source = std::fs::read_to_string(root().join("tests/programs").join(source)).unwrap();
    let is_marked = |line: &str| {
        line.split_once(" // ").is_some_and(|(_, names)| names.split(' ').any(|it| it == *name))
    };
    let lines = || (1..).zip(source.lines());
    let marked: BTreeSet<u32> =
        lines().filter(|(_, line)| is_marked(line)).map(|it| it.0).collect();
    if marked.is_empty() {
        let (number, _) = lines().find(|(_, line)| line.contains(&format!("({name}, "))).unwrap();
        assert_says(&output, &[&format!(r" from .*{file}\.hip:{number}\)")]);
    }
    let place = Regex::new(&format!(r" at \S*{file}\.hip:(\d+)")).unwrap();
    let named = place.captures_iter(&output).map(|it| it[1].parse().unwrap()).collect();
    // Without optimization, an address just below shared memory is no shared one, and faults.
    let status = if *name == "shared_underrun" && it.1 != "-O0" { FOUND } else { status };
    assert_eq!((marked, 1, status), (named, reports(&output), &*seen), "{output}");
    Ok(())
}

fn are_correct(file: &str, checks: &str, cases: &str, it: Build) -> Outcome {
    let program = build(&format!("checks/{file}.hip"), it)?;
    for options in [&[][..], &["--seed", "1"], &["--seed", "2"]] {
        let (output, status) = checked(checks, &[options, &[&program, cases]].concat());
        assert_eq!((reports(&output), &*status), (0, "0"), "{options:?}\n{output}");
    }
    Ok(())
}
