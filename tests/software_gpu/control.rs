//! The contract of the `Device` trait.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use libtest_mimic::Trial;
use wavestub::gpu::{Access, Event, FaultKind, Reason, Resume, Step, Stop, Watch, Waves};
use wavestub::isa::{Lane, LaneMask, Space, WaveId};

use crate::debuggee::{ALL, Debuggee, program};
use crate::support::sim;
use crate::support::trial::{Outcome, trial};

macro_rules! named {
    ($($test:ident),* $(,)?) => {
        vec![$(trial(concat!("control/", stringify!($test)).into(), $test)),*]
    };
}

pub fn trials() -> Vec<Trial> {
    named![
        hits_come_together_and_once,
        runs_repeat_exactly,
        a_large_grid_has_few_waves_at_a_time,
        steps_end_where_asked,
        a_lone_wave_stalls_at_a_barrier,
        an_endless_kernel_can_be_stopped,
        a_global_watch_names_the_lane,
        a_shared_watch_keeps_to_its_block,
        a_private_watch_keeps_to_its_lane,
        faults_name_their_lanes_and_abort,
        a_debug_trap_goes_on,
        reserved_code_loads_where_promised,
        a_detached_program_finishes,
        a_forked_child_has_its_own_gpu,
    ]
}

fn hits_come_together_and_once() -> Outcome {
    let mut it = Debuggee::start("count")?;
    let address = it.symbol("triple").start;
    it.device.insert_breakpoint(address).unwrap();
    let stops = it.stops(ALL, []);
    assert_eq!(stops.len(), 6);
    for Stop { wave, reason } in stops {
        assert_eq!((reason, it.pc(wave)), (Reason::Breakpoint, address));
    }
    let (later, outcome) = it.finish();
    assert_eq!((later, &*outcome.stdout), (vec![], "1152 0 0\n"));
    Ok(())
}

fn runs_repeat_exactly() -> Outcome {
    let run = || {
        let mut it = Debuggee::start("race")?;
        it.device.insert_breakpoint(it.symbol("triple").start).unwrap();
        let (stops, outcome) = it.finish();
        Ok((stops, outcome.stdout))
    };
    let first = run()?;
    assert_eq!(first.0.len(), (0..300).map(|block| block * 7 % 40).sum::<usize>());
    assert!(first == run()?);
    Ok(())
}

fn a_large_grid_has_few_waves_at_a_time() -> Outcome {
    let mut it = Debuggee::start("million")?;
    it.device.insert_breakpoint(it.symbol("triple").start).unwrap();
    let mut seen = BTreeSet::new();
    let outcome = loop {
        match it.go(ALL, &[]) {
            Ok(Event::Stopped(stops)) => assert!(stops.iter().all(|stop| seen.insert(stop.wave))),
            other => break other.unwrap_err(),
        }
        assert!(it.device.waves().unwrap().len() <= 256);
    };
    assert_eq!((seen.len(), &*outcome.stdout), (1 << 14, "3145728 0 0\n"));
    Ok(())
}

fn steps_end_where_asked() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("count", "triple")?;
    let (wave, triple) = (waves[1], it.symbol("triple"));
    let step = |it: &mut Debuggee, step, reason| {
        assert_eq!(it.stops(Waves::Only(vec![wave]), [(wave, step)]), [Stop { wave, reason }]);
    };
    it.device.insert_breakpoint(triple.start + 4).unwrap();
    step(&mut it, Step::Instruction, Reason::Stepped);
    assert_eq!(it.pc(wave), triple.start + 4);
    step(&mut it, Step::Leave(triple.clone()), Reason::Stepped);
    assert!(it.symbol("count").contains(&it.pc(wave)));
    step(&mut it, Step::Leave(0..u64::MAX), Reason::Ended);
    assert!(it.device.wave(wave).is_err());
    assert_eq!(it.pc(waves[0]), triple.start);
    let cut_short = it.stops(Waves::Only(vec![waves[0]]), [(waves[0], Step::Leave(triple))]);
    assert_eq!(cut_short, [Stop { wave: waves[0], reason: Reason::Breakpoint }]);
    Ok(())
}

fn a_lone_wave_stalls_at_a_barrier() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("exchange", "triple")?;
    let event = it.go(Waves::Only(vec![waves[0]]), &[]);
    assert!(matches!(event, Ok(Event::Stalled { at_barrier: true })), "{event:?}");
    let barrier = it.pc(waves[0]);
    let stops = it.stops(ALL, [(waves[0], Step::Instruction)]);
    assert_eq!(stops, [Stop { wave: waves[0], reason: Reason::Stepped }]);
    assert_eq!(it.pc(waves[0]), barrier + 4);
    let event = it.go(Waves::Only(vec![waves[0]]), &[]);
    assert!(matches!(event, Ok(Event::Stalled { at_barrier: false })), "{event:?}");
    assert_eq!(it.finish().1.stdout, "381 378 0\n");
    Ok(())
}

fn an_endless_kernel_can_be_stopped() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("spin", "spin")?;
    let event = it.go(Waves::Only(vec![waves[9]]), &[]);
    assert!(matches!(event, Ok(Event::Stalled { at_barrier: false })), "{event:?}");
    it.device.resume(&Resume { waves: ALL, steps: vec![] }).unwrap();
    assert!(it.device.waves().is_err());
    // One poll is too short for every wave to have a turn.
    assert!(it.poll().is_none());
    assert_eq!(it.device.suspend().unwrap(), []);
    let entry = it.symbol("spin").start;
    assert!((2..64).contains(&waves.iter().filter(|&&wave| it.pc(wave) != entry).count()));
    assert_eq!(it.device.write(it.symbol("released").start, &[1]), Ok(1));
    assert!(it.finish().1.status.success());
    Ok(())
}

/// The waves and lanes that hit a watchpoint from now on.
fn hits(it: &mut Debuggee, watch: Watch) -> Vec<(WaveId, LaneMask)> {
    let watched = it.watch(watch);
    let hit = |stop: Stop| match stop.reason {
        Reason::Watch { id, lanes } if id == watched => (stop.wave, lanes),
        other => panic!("{other:?}"),
    };
    it.finish().0.into_iter().map(hit).collect()
}

fn a_global_watch_names_the_lane() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("exchange", "exchange")?;
    let cell = it.symbol("cells").start + 4 * 200;
    let (space, range) = (Space::Global, cell + 3..cell + 5);
    let watch = Watch { space, range, access: Access::Write, owner: None };
    assert_eq!(hits(&mut it, watch), [(waves[3], LaneMask(0b11 << 8))]);
    Ok(())
}

fn a_shared_watch_keeps_to_its_block() -> Outcome {
    for (access, expected) in [(Access::Read, &[(3, 58)][..]), (Access::Any, &[(2, 5), (3, 58)])] {
        let (mut it, waves) = Debuggee::stopped_in("exchange", "exchange")?;
        let owner = Some((waves[2], Lane(0)));
        let expected: Vec<_> =
            expected.iter().map(|&(n, l)| (waves[n], LaneMask(1 << l))).collect();
        assert_eq!(
            hits(&mut it, Watch { space: Space::Shared, range: 20..24, access, owner }),
            expected
        );
    }
    Ok(())
}

fn a_private_watch_keeps_to_its_lane() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("exchange", "exchange")?;
    let owner = Some((waves[1], Lane(9)));
    let watch = Watch { space: Space::Private, range: 0..64, access: Access::Write, owner };
    let hits = hits(&mut it, watch);
    assert!(!hits.is_empty() && hits.iter().all(|&hit| hit == (waves[1], LaneMask(1 << 9))));
    Ok(())
}

fn faults_name_their_lanes_and_abort() -> Outcome {
    for (kernel, kind, lanes, text) in [
        ("stray", FaultKind::BadAccess, 1 << 7 | 1 << 37, "store to 0x1000"),
        ("asserting", FaultKind::Abort, 1 << 5, "threadIdx.x != 5"),
        ("unknown", FaultKind::BadInstruction, 0, "s_setvskip"),
        ("overflow", FaultKind::BadAccess, 0, "stack overflow"),
    ] {
        let (stops, outcome) = Debuggee::start(kernel)?.finish();
        let [Stop { reason: Reason::Fault(fault), .. }] = &stops[..] else { panic!("{stops:?}") };
        assert_eq!((fault.kind, fault.lanes), (kind, LaneMask(lanes)));
        assert!(fault.text.contains(text), "{fault:?}");
        for outcome in [outcome, sim::run(Command::new(program()?).arg(kernel))] {
            assert_eq!((outcome.status.signal(), &*outcome.stdout), (Some(libc::SIGABRT), ""));
            assert!(outcome.stderr.contains(text), "{outcome:?}");
        }
    }
    Ok(())
}

fn a_debug_trap_goes_on() -> Outcome {
    let (stops, outcome) = Debuggee::start("trapping")?.finish();
    let [Stop { reason: Reason::Fault(fault), .. }] = &stops[..] else { panic!("{stops:?}") };
    assert_eq!((fault.kind, &*outcome.stdout), (FaultKind::DebugTrap, "9 0 0\n"));
    assert_eq!(sim::run(Command::new(program()?).arg("trapping")).stdout, "9 0 0\n");
    Ok(())
}

fn reserved_code_loads_where_promised() -> Outcome {
    let earlier = Debuggee::start("count")?;
    let code = earlier.code.as_ref().unwrap();
    let mut it = Debuggee::spawn("count")?;
    let bias = it.device.reserve(&code.image).unwrap();
    assert_ne!(it.device.reserve(&code.image), Some(bias));
    let address = |name| earlier.symbol(name).start - code.bias + bias;
    it.device.insert_breakpoint(address("triple")).unwrap();
    assert_eq!(it.device.write(address("cells") + 4, &[77]), Ok(1));
    it.await_code();
    assert_eq!(it.code.as_ref().unwrap().bias, bias);
    let (stops, outcome) = it.finish();
    assert_eq!((stops.len(), &*outcome.stdout), (6, "1152 77 0\n"));
    Ok(())
}

fn a_detached_program_finishes() -> Outcome {
    let (mut it, waves) = Debuggee::stopped_in("exchange", "exchange")?;
    it.device.insert_breakpoint(it.symbol("triple").start).unwrap();
    it.watch(Watch { space: Space::Shared, range: 0..4, access: Access::Any, owner: None });
    it.stops(Waves::Only(vec![waves[0]]), []);
    assert_eq!(it.detach_and_finish().stdout, "381 378 0\n");
    Ok(())
}

fn a_forked_child_has_its_own_gpu() -> Outcome {
    let mut it = Debuggee::start("fork")?;
    it.device.insert_breakpoint(it.symbol("triple").start).unwrap();
    let (stops, outcome) = it.finish();
    assert_eq!((stops.len(), &*outcome.stdout), (1, "3 0 0\n6 0 0\n"));
    Ok(())
}
