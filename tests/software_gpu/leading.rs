//! Blocks that run ahead, on several cores, leave no trace of it.

use std::collections::BTreeSet;

use libtest_mimic::Trial;
use wavestub::gpu::{Reason, Resume, Stop};
use wavestub::isa::{Dim3, LaneMask};

use crate::debuggee::{ALL, Debuggee};
use crate::support::program::Program;
use crate::support::trial::{Outcome, Skip, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("leading/atomics".into(), atomics_keep_the_fixed_order),
        trial("leading/race".into(), a_race_repeats),
        trial("leading/fault".into(), a_fault_names_its_lane),
    ]
}

fn start(kernel: &str) -> Result<Debuggee, Skip> {
    let program = Program::new("sim/leading.hip").flags(["-O2", "-g0"]).build_or_skip()?;
    let mut it = Debuggee::spawn_from(&program, kernel);
    it.await_code();
    Ok(it)
}

/// Any breakpoint keeps blocks from leading.
fn atomics_keep_the_fixed_order() -> Outcome {
    let in_order_after = |polls: usize| {
        let mut it = start("ordered")?;
        it.device.resume(&Resume { waves: ALL, steps: vec![] }).unwrap();
        let mut busy_polls = 0;
        while busy_polls < polls {
            assert!(it.poll().is_none());
            assert_eq!(it.device.suspend().unwrap(), []);
            busy_polls += usize::from(!it.device.waves().unwrap().is_empty());
            it.device.resume(&Resume { waves: ALL, steps: vec![] }).unwrap();
        }
        it.device.suspend().unwrap();
        it.device.insert_breakpoint(it.symbol("unused").start).unwrap();
        Ok(it.finish().1.stdout)
    };
    let expected = in_order_after(0)?;
    assert_eq!(expected.lines().collect::<BTreeSet<_>>().len(), 161);
    assert_eq!(start("ordered")?.finish().1.stdout, expected);
    // By now some blocks have led, and have yet to be caught up with.
    assert_eq!(in_order_after(64)?, expected);
    Ok(())
}

fn a_race_repeats() -> Outcome {
    let run = || Ok(start("racing")?.finish().1.stdout);
    let first = run()?;
    assert_ne!(first.lines().last(), Some("0"));
    assert_eq!(run()?, first);
    Ok(())
}

fn a_fault_names_its_lane() -> Outcome {
    let mut it = start("stray")?;
    let stops = it.stops(ALL, []);
    let [Stop { wave, reason: Reason::Fault(fault) }] = &stops[..] else { panic!("{stops:?}") };
    assert!(fault.text.contains("store to 0x1000"), "{fault:?}");
    let info = it.device.wave(*wave).unwrap().info();
    let item = u32::from(info.width) * info.index;
    assert_eq!((info.block, fault.lanes), (Dim3::new(150, 0, 0), LaneMask(1 << (70 - item))));
    Ok(())
}
