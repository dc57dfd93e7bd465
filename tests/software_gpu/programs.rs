//! Whole programs, with no debugger.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Act, Backend, Checks, Fault};
use wavestub::isa::amdgpu::target::Target;

use crate::support::program::Program;
use crate::support::sim::{self, Running};
use crate::support::toolchain::Compiler::{self, Clang15, Clang19, Clang22};
use crate::support::trial::{Outcome, trial};

type Build = (Compiler, &'static str, &'static str);

/// Self-checking programs, with the builds of them that are tried unless tests are thorough.
#[rustfmt::skip]
const PROGRAMS: &[(&str, &[Build])] = &[
    ("integers", &[(Clang19, "gfx90a", "-O2"), (Clang22, "gfx906", "-O0"), (Clang22, "gfx1100", "-O2")]),
    ("floats", &[(Clang19, "gfx90a", "-O2"), (Clang19, "gfx1030", "-O0"), (Clang22, "gfx1100", "-O2")]),
    ("maths", &[(Clang19, "gfx1031", "-O2"), (Clang15, "gfx90a", "-O0")]),
    ("lanes", &[(Clang19, "gfx90a", "-O2"), (Clang19, "gfx906", "-O0"), (Clang19, "gfx1100", "-O2")]),
    ("storage", &[(Clang22, "gfx906", "-O2"), (Clang19, "gfx90a", "-O0"), (Clang19, "gfx942", "-O2")]),
    ("runtime", &[(Clang15, "gfx1030", "-O2"), (Clang19, "gfx90a", "-O0")]),
    ("templates", &[(Clang19, "gfx90a", "-O2"), (Clang19, "gfx1030+wave64", "-O0")]),
    ("lambdas", &[(Clang19, "gfx906", "-O2"), (Clang19, "gfx1100", "-O0")]),
    ("grids", &[(Clang19, "gfx90a", "-O2"), (Clang19, "gfx1031", "-O0")]),
    ("halves", &[(Clang19, "gfx906", "-O2"), (Clang19, "gfx90a", "-O0"), (Clang19, "gfx1100", "-O2")]),
    ("streams", &[(Clang19, "gfx90a", "-O2"), (Clang19, "gfx942", "-O0")]),
    ("special", &[(Clang19, "gfx942", "-O2"), (Clang19, "gfx1100", "-O2"), (Clang19, "gfx1100+wave64", "-O2")]),
];

/// Every target with clang 19 at both levels, and with each other compiler at one.
fn every_build() -> Vec<Build> {
    let archs = Target::SIMULATED.map(Target::name).into_iter();
    let archs = archs.chain(["gfx1030+wave64", "gfx1100+wave64"]);
    let kinds = [(Clang19, "-O0"), (Clang19, "-O2"), (Clang15, "-O0"), (Clang22, "-O2")];
    let builds = archs.flat_map(|arch| kinds.map(|(compiler, level)| (compiler, arch, level)));
    builds.filter(|(compiler, arch, _)| compiler.builds_for(arch)).collect()
}

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("programs/printf".into(), printf_prints_once_for_each_lane),
        trial("programs/refusals".into(), a_refused_call_is_named),
        trial("programs/other target".into(), another_target_is_named),
        trial("programs/buffered printf".into(), buffered_printf_is_refused),
        trial("programs/bundle".into(), a_compressed_bundle_of_several_targets_runs),
        trial("programs/soname 6".into(), hip_6_needs_no_library),
    ];
    let is_thorough = crate::support::settings::is_thorough();
    for (name, usual) in PROGRAMS {
        let mut builds = if is_thorough { every_build() } else { usual.to_vec() };
        // clang 22 cannot read Debian's `hip_fp16.h`, or link all of its maths library.
        builds.retain(|build| build.0 != Clang22 || !["halves", "maths"].contains(name));
        // Debian's device library has DPP that RDNA lacks, and a `malloc` that needs gfx10's clock.
        builds.retain(|&(_, arch, level)| match *name {
            "lanes" => arch.starts_with("gfx9") || level != "-O0",
            "storage" => !arch.starts_with("gfx11"),
            _ => true,
        });
        trials.extend(builds.into_iter().map(|(compiler, arch, level)| {
            let program = Program::new(format!("sim/{name}.hip")).compiler(compiler).arch(arch);
            trial(format!("programs/{name}/{}/{arch}/{level}", compiler.executable()), move || {
                let path = program.flags([level, "-g0"]).build_or_skip()?;
                sim::run(&mut Command::new(&path)).assert_passed();
                passes_the_checks(&path);
                Ok(())
            })
        }));
    }
    trials
}

fn passes_the_checks(program: &Path) {
    let mut gpu =
        Sim::new(Checks { memory: true, races: true, uninit: true, ..Checks::default() }).unwrap();
    let outcome = Running::start(&mut gpu, &mut Command::new(program)).finish(&mut gpu);
    // Whether a thread that ends has returned early is for the debugger to read in the source. The
    // programs make calls fail on purpose.
    let is_certain = |fault: &Fault| {
        let mut sites = fault.violation.iter().flat_map(|it| &it.sites).peekable();
        (sites.peek().is_some() || fault.text.starts_with("race"))
            && sites.all(|site| site.act != Act::End)
    };
    let faults = gpu.take_violations().into_iter().map(|(_, fault)| fault);
    let texts: Vec<_> = faults.filter(is_certain).map(|fault| fault.text).collect();
    assert!(texts.is_empty(), "{} has {texts:#?}", program.display());
    outcome.assert_passed();
}

fn printf_prints_once_for_each_lane() -> Outcome {
    let outcome = sim::run(&mut Command::new(Program::new("hello.hip").build_or_skip()?));
    let mut items: Vec<_> = outcome.stdout.lines().filter(|l| l.starts_with("item")).collect();
    items.sort_unstable();
    let expected = [0, 1, 2, 3].map(|n| format!("item {n} of grid: {:.2}", 1.5 * f64::from(n)));
    assert_eq!(items, expected);
    Ok(())
}

fn a_refused_call_is_named() -> Outcome {
    let program = Program::new("sim/runtime.hip").arch("gfx90a").flags(["-O0", "-g0"]);
    let stderr = sim::run(&mut Command::new(program.build_or_skip()?)).stderr;
    assert!(stderr.contains("the software GPU does not support hipIpcGetMemHandle"), "{stderr}");
    assert!(
        stderr.contains("cannot launch add(int*, int) with (1,1,1) blocks of (2000"),
        "{stderr}"
    );
    assert!(stderr.contains("cannot launch f with"), "{stderr}");
    Ok(())
}

fn another_target_is_named() -> Outcome {
    let program = Program::new("saxpy.hip").arch("gfx1010").flags(["-O2"]).build_or_skip()?;
    let sim::Outcome { status, stderr, .. } = sim::run(&mut Command::new(program));
    assert!(!status.success());
    assert!(stderr.contains("gfx1010") && stderr.contains("--offload-arch=gfx90a"), "{stderr}");
    Ok(())
}

fn buffered_printf_is_refused() -> Outcome {
    let program = Program::new("sim/buffered.hip").flags(["-O2", "-mprintf-kind=buffered"]);
    let stderr = sim::run(&mut Command::new(program.build_or_skip()?)).stderr;
    assert!(stderr.contains("build with -mprintf-kind=hostcall"), "{stderr}");
    Ok(())
}

fn a_compressed_bundle_of_several_targets_runs() -> Outcome {
    let flags = ["--offload-arch=gfx906:xnack-", "--offload-compress", "-O2"];
    let program = Program::new("saxpy.hip").arch("gfx1010").flags(flags);
    sim::run(&mut Command::new(program.build_or_skip()?)).assert_passed();
    Ok(())
}

fn hip_6_needs_no_library() -> Outcome {
    let link = "-Wl,-soname,libamdhip64.so.6,--version-script=tests/programs/sim/hip6.map";
    let stub = Program::new("sim/hip6.c").flags(["-DSTUB", "-shared", link]).build_or_skip()?;
    let program = Program::new("sim/hip6.c").flags([stub.display().to_string()]).build();
    let sim::Outcome { stdout, stderr, .. } = sim::run(&mut Command::new(program));
    assert_eq!((&*stdout, &*stderr), ("no error: gfx90a:sramecc+:xnack- has 64 lanes\n", ""));
    Ok(())
}
