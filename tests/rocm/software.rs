//! Programs that bring ROCm with them, on the software GPU.

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;

use crate::support::client::Client;
use crate::support::gdb::{Gdb, assert_says};
use crate::support::process::output_of;
use crate::support::program::Program;
use crate::support::server::{self, Debuggee};
use crate::support::settings::{self, sample};
use crate::support::suite::{SID, Suite, TRIXIE};
use crate::support::toolchain::Compiler;
use crate::support::trial::{Outcome, Skip, missing, trial};

type Test = fn(&Client, Suite) -> Outcome;

const BOTH: &[Suite] = &[SID, TRIXIE];
/// Triton needs HIP 6, and only sid's rocBLAS is installed.
const TESTS: [(&str, Test, &[Suite]); 9] = [
    ("hiprtc", hiprtc, BOTH),
    ("openmp", openmp, BOTH),
    ("triton", triton, &[SID]),
    ("rocblas", rocblas, &[SID]),
    ("services", services, BOTH),
    ("checks", checks, BOTH),
    ("watch_on_registered_memory", watch_on_registered_memory, &[SID]),
    ("a_breakpoint_in_hip_stops_once", a_breakpoint_in_hip_stops_once, &[SID]),
    ("a_plain_program_keeps_the_stand_in", a_plain_program_keeps_the_stand_in, &[SID]),
];
/// Programs of `tests/programs/sim` that check themselves, and suit HIP of any release.
const PROGRAMS: [&str; 4] = ["grids", "lambdas", "streams", "templates"];
const OVERRUN: &str =
    "invalid write of 4 bytes at .*, 0 bytes past the end of the 400-byte device allocation";

pub fn trials(client: &Client) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (name, test, suites) in TESTS {
        for &suite in suites {
            let client = client.clone();
            trials
                .push(trial(format!("software::{name}/{}", suite.0), move || test(&client, suite)));
        }
    }
    for name in PROGRAMS {
        for arch in sample(&["gfx90a", "gfx906", "gfx942", "gfx1030", "gfx1100"], name) {
            trials.push(trial(format!("software::{name}/{arch}"), move || passes(name, arch)));
        }
    }
    trials
}

fn debuggee(program: &Program, suite: Suite) -> Result<Debuggee, Skip> {
    let mut debuggee = Debuggee::new(program)?;
    suite.prepare_for_software(&mut debuggee)?;
    Ok(debuggee)
}

/// Runs a program to its end under `wavestub run`, and holds its status and all its output against these.
fn run(debuggee: &Debuggee, options: &[&str], arguments: &[&str], status: i32, expected: &[&str]) {
    let mut command = server::command();
    command.args(["run", "--wait", "0"]).args(options).arg("env").args(&debuggee.server_variables);
    let wrapper = debuggee.server_options.iter().skip_while(|it| *it != "--wrapper").skip(1);
    command.args(wrapper.filter(|it| *it != "--")).arg(&debuggee.path).args(&debuggee.args);
    let output = output_of(command.args(arguments));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_says(&text, expected);
    let signal = std::os::unix::process::ExitStatusExt::signal(&output.status);
    assert_eq!(output.status.code().or(signal.map(|it| 128 + it)), Some(status), "{text}");
}

/// With an argument, the program overruns its array at this place.
fn finds_the_overrun(debuggee: &Debuggee, place: &str, right: &str) {
    run(
        debuggee,
        &["--check", "memory,races,uninit"],
        &[],
        0,
        &[right, "checked 1 launch$", "!invalid"],
    );
    run(debuggee, &["--check", "memory"], &["overrun"], 66, &[OVERRUN, place]);
}

fn stop_at(client: &Client, debuggee: &Debuggee, place: &str) -> Result<Gdb, Skip> {
    let mut gdb = Gdb::over_stdio(client, debuggee)?;
    gdb.check(&format!("break {place}"), &["^Breakpoint 1"]);
    gdb.check("continue", &["block \\(0,0,0\\) wave 0\" hit Breakpoint 1"]);
    Ok(gdb)
}

fn hiprtc(client: &Client, suite: Suite) -> Outcome {
    let flags = ["-D__HIP_PLATFORM_AMD__", "-lamdhip64"];
    let mut program = debuggee(&Program::new("rocm/hiprtc.cpp").flags(flags), suite)?;
    if suite == SID {
        program.path = suite.link_with(&program.path, "libhiprtc.so.6")?;
    }
    // These runs also fill the compiler's cache, whose code would name a directory of theirs.
    finds_the_overrun(&program, "in cubes at .*cubes.hip:6$", r"results\[99\] = 970306$");
    let mut gdb = stop_at(client, &program, "cubes.hip:6 if index == 3")?;
    gdb.check("print value", &["= 34$"]);
    gdb.check("list 5,5", &[r"^5\s+int value = cube\(index\) \+ OFFSET;"]);
    gdb.check("list cube", &[r"return x \* x \* x;"]);
    let source = PathBuf::from(gdb.capture("info source", "Located in (.*)$"));
    let directory = tempfile::tempdir().unwrap();
    let snapshot = directory.path().join("snapshot");
    gdb.run(&format!("monitor snapshot {}", snapshot.display()));
    gdb.check("continue", &["exited normally"]);
    gdb.quit();
    assert!(crate::support::process::eventually(|| !source.exists()), "{source:?} is left");

    let mut gdb = Gdb::open(client, &program)?;

    gdb.run(&server::pipe_command("remote", &["open".into(), snapshot.display().to_string()]));

    gdb.check("print value", &["= 34$"]);
    Ok(())
}

fn openmp(client: &Client, suite: Suite) -> Outcome {
    // clang 19 crashes when it links a target region with debug information below -O2.
    let program =
        Program::new("rocm/openmp.c").compiler(Compiler::OpenMp).arch("gfx90a").flags(["-O2"]);
    let mut program = debuggee(&program, suite)?;
    finds_the_overrun(&program, "openmp.c:11$", "on the device: sum = 328350, squares.99. = 9801$");
    // The program's file is enough to choose the software GPU by.
    program.server_options.retain(|option| !["--gpu", "sim"].contains(&option.as_str()));
    let mut gdb = stop_at(client, &program, "openmp.c:11 if square == 49")?;
    gdb.check("print square", &["= 49$"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

/// Python runs through the suite's loader, and opens HIP by its path.
fn triton(client: &Client, suite: Suite) -> Outcome {
    let triton = Some(settings::tool_cache().join("triton/lib/python3.11/dist-packages"))
        .filter(|it| it.exists())
        .ok_or_else(|| missing("triton"))?;
    let (wrapper, cache) = (suite.wrapper()?, settings::program_cache().join("triton"));
    let script = settings::root().join("tests/programs/rocm/scale.py").display().to_string();
    let program = Debuggee {
        path: wrapper[0].clone(),
        args: [&wrapper[1..], &["/usr/bin/python3".into(), script]].concat(),
        server_options: vec!["--gpu".into(), "sim".into()],
        server_variables: vec![
            format!("PYTHONPATH={}", triton.display()),
            format!("TRITON_CACHE_DIR={}", cache.display()),
            format!("TRITON_LIBHIP_PATH={}/libamdhip64.so.6", suite.libraries()?),
            "LLVM_EXTRACT_DI_LOCAL_VARIABLES=1".into(),
        ],
        ..Debuggee::default()
    };
    finds_the_overrun(&program, "in scale at .*scale.py:22$", r"values\[99\] = 247.5$");
    let mut gdb = stop_at(client, &program, "scale.py:21")?;
    gdb.check("frame", &[r"^21\s+scaled = tl.load"]);
    gdb.run("set $lane = 5");
    gdb.check("print offsets", &["= 5$"]);
    gdb.check("continue", &["block \\(1,0,0\\)"]);
    gdb.check("print offsets / 64", &["= 1$"]);
    Ok(())
}

fn rocblas(_: &Client, suite: Suite) -> Outcome {
    if !settings::is_thorough() {
        return Err(Skip("rocBLAS is installed for thorough tests only".into()));
    }
    let libraries = PathBuf::from(suite.libraries()?);
    let kernels = std::fs::read_dir(libraries.join("rocblas")).map_err(|_| missing("rocBLAS"))?;
    let kernels = kernels.flatten().next().unwrap().path().join("library");
    let flags = [
        "-D__HIP_PLATFORM_AMD__".into(),
        format!("-idirafter{}/include", suite.usr()?.display()),
        libraries.join("librocblas.so").display().to_string(),
        libraries.join("libamdhip64.so.6").display().to_string(),
        "-Wl,--allow-shlib-undefined".into(),
    ];
    let mut program = debuggee(&Program::new("rocm/sgemm.cpp").flags(flags), suite)?;
    program.server_variables.push(format!("ROCBLAS_TENSILE_LIBPATH={}", kernels.display()));
    run(&program, &["--check", "memory"], &[], 0, &["^6720 of 6720 elements are right$"]);
    Ok(())
}

fn with_services(suite: Suite) -> Result<Debuggee, Skip> {
    debuggee(&Program::new("rocm/services.hip").arch("gfx90a"), suite)
}

fn services(_: &Client, suite: Suite) -> Outcome {
    let (program, sim) = (with_services(suite)?, ["--gpu", "sim"]);
    run(&program, &sim, &["wait"], 0, &["^waited 1, then added 1$"]);
    run(&program, &sim, &["print"], 0, &["^hello from thread 0\nhello from thread 1$"]);
    run(&program, &sim, &["fork"], 0, &["^child 7, then status 0$"]);
    run(&program, &sim, &["share"], 0, &["does not support sharing memory between processes"]);
    run(&program, &sim, &["freed"], 134, &[r"memory access fault in add\(int\*, int\) block"]);
    Ok(())
}

fn checks(_: &Client, suite: Suite) -> Outcome {
    let (program, check) = (with_services(suite)?, ["--check", "memory,races,uninit"]);
    run(&program, &check, &["registered"], 0, &["^registered 0 1 1$", "checked 1 launch$"]);
    let past = "0 bytes past the end of the 40-byte registered host memory";
    run(&program, &check, &["past-registered"], 66, &[past, r"thread \(9,0,0\)"]);
    run(&program, &check, &["freed"], 134, &["0 bytes into the freed 40-byte device allocation"]);
    let leaks = ["--gpu", "sim", "--check", "leaks"];
    run(&program, &leaks, &["print"], 0, &["!leak of"]);
    let leak = r"leak of 4 bytes in 1 device allocation\n  allocated from main .*services.hip:50";
    run(&program, &leaks, &["fork"], 66, &[leak, "!(?s)leak of.*leak of"]);
    // The runtime's own kernels are no launches.
    run(&program, &check, &["share"], 66, &["checked 0 launches"]);
    Ok(())
}

/// Waves reach such memory at other addresses than the host does.
fn watch_on_registered_memory(client: &Client, suite: Suite) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &with_services(suite)?.args(["registered"]))?;
    gdb.run("tbreak main");
    gdb.check("continue", &["main"]);
    gdb.run("watch registered[5]");
    gdb.check("continue", &["\"add block", "New value = 1$"]);
    gdb.check("print threadIdx.x", &["= 2$"]);
    gdb.check("monitor launch", &["#0  main at services.hip"]);
    gdb.check("reverse-continue", &["Old value = 1\nNew value = 0$"]);
    gdb.check("continue", &["\"add block", "New value = 1$"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

/// The stand-in, which is loaded too, has a function of the same name.
fn a_breakpoint_in_hip_stops_once(client: &Client, suite: Suite) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &with_services(suite)?.args(["registered"]))?;
    gdb.run("tbreak main");
    gdb.check("continue", &["main"]);
    gdb.run("break hipHostRegister");
    gdb.check("continue", &["Breakpoint 2.*libamdhip64.so.6$"]);
    gdb.check("up", &["in main"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

fn a_plain_program_keeps_the_stand_in(client: &Client, suite: Suite) -> Outcome {
    let mut gdb =
        stop_at(client, &debuggee(&Program::new("saxpy.hip").arch("gfx90a"), suite)?, "saxpy")?;
    gdb.check("info sharedlibrary", &["!libhsa-runtime64"]);
    Ok(())
}

fn passes(name: &str, arch: &str) -> Outcome {
    let program =
        Program::new(Path::new("sim").join(name).with_extension("hip")).arch(arch).flags(["-O2"]);
    let mut program = debuggee(&program, SID)?;
    program.server_variables.push(crate::support::suite::OWN_HIP.into());
    run(&program, &["--gpu", "sim"], &[], 0, &["^PASS$"]);
    Ok(())
}
