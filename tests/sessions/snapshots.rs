//! Snapshots away from their programs: taken at a fault, cut short, damaged, and from earlier releases.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use crate::support::client::Client;
use crate::support::gdb::{Gdb, check_reply};
use crate::support::process::{Process, pattern};
use crate::support::program::Program;
use crate::support::server::{self, pipe_command};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    a_fault_outlives_its_program,
    a_correct_program_leaves_none,
    a_checks_report_is_no_crash,
    what_is_left_out_is_unavailable,
    device_variables_are_never_the_hosts,
    unused_pages_cost_nothing_and_libraries_travel,
    a_large_library_is_unwound_through,
    failures_are_explained,
];
pub const SAMPLES: &[Session] = named![version_1_opens];

pub fn open(client: &Client, file: &Path, expected: &[&str]) -> Result<Gdb, Skip> {
    let mut gdb = Gdb::spawn(client.command()?);
    gdb.run("set width 0");
    gdb.check(&pipe_command("remote", &["open".into(), file.display().to_string()]), expected);
    Ok(gdb)
}

fn run(program: &Path, argument: &str, directory: &Path) -> Process {
    let mut command = server::command();
    command.args(["run", "--gpu", &settings::gpu(), "--snapshot"]).arg(directory);
    command.arg(program).arg(argument);
    Process::spawn(command)
}

fn a_fault_outlives_its_program(client: &Client) -> Outcome {
    let (built, elsewhere) = (debuggee("faults.hip")?, tempfile::tempdir().unwrap());
    let mut live = Gdb::over_stdio(client, &built.clone().args(["null"]))?;
    live.check("continue", &["SIGSEGV"]);
    // Only addresses differ between the two runs.
    let variables = |gdb: &mut Gdb| {
        let reply = gdb.check("backtrace full", &[r"mode=110 'n'\) at \S*faults.hip:9$", "id = "]);
        pattern(r"0x\w\w+").unwrap().replace_all(&reply, "").into_owned()
    };
    let shown = variables(&mut live);
    live.quit();

    let home = tempfile::tempdir().unwrap();
    let (program, moved) = (home.path().join("faults"), elsewhere.path().join("moved"));
    // A copy that this process wrote could still be open in another test's child.
    assert!(
        std::process::Command::new("cp").arg(&built.path).arg(&program).status().unwrap().success()
    );
    let mut job = run(&program, "null", &home.path().join("snapshots"));
    job.expect("has crashed with SIGSEGV, and left a snapshot");
    let file = job.capture(r" open (\S+)'\n");
    assert!(!job.wait().success());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    fs::rename(file, &moved).unwrap();
    drop(home);

    let mut gdb = open(client, &moved, &["snapshot of .*/faults", "faults block .*: "])?;
    assert_eq!(variables(&mut gdb), shown);
    gdb.check("continue", &["a snapshot, which cannot run"]);
    gdb.check("set var *(int *) $pc = 1", &["Cannot access memory"]);
    gdb.check("monitor snapshot again", &["a snapshot already"]);
    gdb.check("thread apply 1 backtrace", &["main .*faults.hip:1[45]"]);
    gdb.quit();
    Ok(())
}

fn a_correct_program_leaves_none(_: &Client) -> Outcome {
    let (built, directory) = (debuggee("faults.hip")?, tempfile::tempdir().unwrap());
    let mut job = run(built.path.as_ref(), "well", directory.path());
    job.expect("PASS");
    assert!(job.wait().success());
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    Ok(())
}

fn a_checks_report_is_no_crash(client: &Client) -> Outcome {
    if settings::gpu() != "sim" {
        return Err(Skip("only the software GPU has checks".into()));
    }
    let (built, directory) = (debuggee("checks/bugs.hip")?, tempfile::tempdir().unwrap());
    let start = |script: &str| {
        let mut command = server::command();
        command.args(["run", "--gpu=sim", "--check=memory", "--snapshot"]).arg(directory.path());
        command.args(["--snapshot-limit=1", "sh", "-c", script, &built.path]);
        Process::spawn(command)
    };
    let mut job = start("$0 off_by_one; echo status $?");
    let output = job.expect(r"^status \d+\n");
    let expected = ["invalid write", "has failed a check, and left", "status 66$", "!crashed"];
    assert_eq!(check_reply(&output, &expected), Ok(()), "{output}");
    assert_eq!(job.wait().code(), Some(66));

    // The first two go on after their reports, and the third cannot.
    let mut job = start("exec $0 '@(off_by_one|managed|underrun)'");
    let report = job.capture(r"has failed a check, and left .*\n.* open (\S+)'\n");
    let crash = job.capture(r"has crashed with SIGSEGV, and left .*\n.* open (\S+)'\n");
    assert_eq!(job.wait().signal(), Some(libc::SIGABRT));
    open(client, report.as_ref(), &["invalid write", r"fill \(out="])?;
    open(client, crash.as_ref(), &["invalid read", r"shift \(out="])?;
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 3);
    Ok(())
}

fn what_is_left_out_is_unavailable(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("small");
    let mut live = Gdb::over_stdio(client, &debuggee("million.hip")?)?;
    live.run("break million.hip:6 if i == 777");
    live.check("continue", &["Breakpoint 1, million"]);
    let report = r"left out: the variables of \d+ of \d+ waves.*device memory.*host memory";
    live.check(&format!("monitor snapshot --limit 1 {}", file.display()), &[report]);
    live.run("delete");
    live.check("continue", &["exited normally"]);

    let mut gdb =
        open(client, &file, &["left out, and so unavailable", "!Error|Could not|BFD|Failed"])?;
    gdb.check("print i", &["= 777$"]);
    gdb.check("print out[777]", &["Cannot access memory"]);
    gdb.run("monitor show block 4");
    // A wave that was left out has its place and its coordinates, and no variables.
    let wave =
        gdb.capture("info threads", r#"^ +(\d+) .*"million block \(4,0,0\) wave 0".*:[456]$"#);
    gdb.check(&format!("thread {wave}"), &["Switching to thread"]);
    gdb.check("print blockIdx.x", &["= 4$"]);
    gdb.check("print i", &["Cannot access memory|<optimized out>|<unavailable>"]);
    gdb.check("thread apply all -c -q print i", &["= 777$", r"!= (?:0|1\d\d\d)$"]);
    Ok(())
}

fn device_variables_are_never_the_hosts(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("small");
    let mut live = Gdb::over_stdio(client, &debuggee("calls.hip")?)?;
    live.run("break leaf");
    live.check("continue", &[r"Breakpoint 1\S* leaf"]);
    live.check(&format!("monitor snapshot --limit=1 {}", file.display()), &["Wrote"]);
    live.quit();
    let mut gdb = open(client, &file, &["leaf"])?;
    gdb.check("thread apply all -c -q print table", &["Cannot access memory", r"!= \{"]);
    Ok(())
}

fn unused_pages_cost_nothing_and_libraries_travel(client: &Client) -> Outcome {
    let (built, directory) = (debuggee("host/sparse.c")?, tempfile::tempdir().unwrap());
    let library = Program::new("host/plugin.c").build_as_library("libplugin.so")?;
    let mut command = server::command();
    command.current_dir(library).args(["run", "--gpu=none", "--snapshot-limit=100M", "--snapshot"]);
    command.arg(directory.path()).args([&built.path, "./libplugin.so"]);
    let mut job = Process::spawn(command);
    let file = job.capture(r"left a snapshot .*\n.* open (\S+)'\n");
    let mut gdb = open(client, file.as_ref(), &["main"])?;
    gdb.check(
        "print {own[0], own[size / 2], own[size - 1], shared[size - 1]}",
        &[r"\{1, 0, 2, 3\}"],
    );
    gdb.check("print secret[0]", &["Cannot access memory"]);
    gdb.check("info sharedlibrary plugin", &["Yes +target:/.*/libplugin.so"]);
    Ok(())
}

/// LLVM's library is ten times as large as the limit.
fn a_large_library_is_unwound_through(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let script = "import ctypes; ctypes.CDLL('libLLVM.so.19.1').LLVMDisposeModule(16)";
    let mut command = server::command();
    command.args(["run", "--gpu=none", "--snapshot-limit=12M", "--snapshot"]).arg(directory.path());
    command.args(["/usr/bin/python3", "-c", script]);
    let file = Process::spawn(command).capture(r"left a snapshot .*\n.* open (\S+)'\n");
    let mut gdb =
        open(client, file.as_ref(), &["library or debug files", "!Error|Could not|BFD|Failed"])?;
    gdb.check("backtrace", &["^#0 .*libLLVM", "LLVMDisposeModule", "ffi_call", "Py_BytesMain"]);
    gdb.check("x/x $pc", &["Cannot access memory"]);
    Ok(())
}

fn failures_are_explained(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("snapshot");
    let mut live = Gdb::over_stdio(client, &debuggee("host/basics.c")?)?;
    for (arguments, complaint) in [
        (String::new(), "usage: monitor snapshot"),
        ("--limit lots file".into(), "expected a size"),
        (directory.path().display().to_string(), "not a plain file"),
        (format!("{}/below", file.display()), "cannot write the snapshot .*No such file"),
    ] {
        live.check(&format!("monitor snapshot {arguments}"), &[complaint]);
    }
    live.check(&format!("monitor snapshot {}", file.display()), &[r"Wrote .* \([\d.]+ .iB\)"]);
    live.check("continue", &["exited"]);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);

    let mut gdb = Gdb::spawn(client.command()?);
    gdb.run("set non-stop on");
    let connect = pipe_command("remote", &["open".into(), file.display().to_string()]);
    gdb.check(&connect, &["use `set non-stop off`"]);

    let sound = fs::read(&file).unwrap();
    let changed = |at: usize| [&sound[..at], &[sound[at] ^ 2], &sound[at + 1..]].concat();
    for (bytes, complaint) in [
        (b"\x7fELF".to_vec(), "is not a snapshot"),
        (changed(8), "has format version 3"),
        (changed(sound.len() / 2), "is damaged: the chunk at"),
        (sound[..sound.len() / 2].to_vec(), "is damaged: its end is missing"),
    ] {
        fs::write(&file, bytes).unwrap();
        let output = server::command().arg("open").arg(&file).output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && text.contains(complaint), "{text}");
    }
    Ok(())
}

/// These files are never made again: every release must open them as they are.
fn version_1_opens(client: &Client) -> Outcome {
    if settings::build_only() {
        return Err(Skip("built only".into()));
    }
    let sample = |name: &str| settings::root().join(format!("tests/snapshots/v1-{name}.wavesnap"));
    let lane = if client.has("xml".parse().unwrap())? { "$lane" } else { "$r15" };
    for name in ["gfx90a", "sm_90"] {
        let mut gdb = open(client, &sample(name), &["snapshot of .*/calls"])?;
        gdb.check(
            "backtrace",
            &["#0 +leaf .*calls.hip:8", r"middle \(id=5", "calls .*calls.hip:21"],
        );
        gdb.check("frame apply level 1 print p", &[r"\{x = 5, y = 2, weight = 0.5\}$"]);
        gdb.check("print {total, table[1], bias}", &[r"= \{27, 20, 3\}$"]);
        gdb.run(&format!("set {lane} = 7"));
        gdb.check("print total", &["= 49$"]);
        gdb.quit();
    }
    let mut gdb = open(client, &sample("host"), &["snapshot of .*/signals"])?;
    gdb.check("backtrace", &[r"#0 .*main \(argc=2, .*signals.c:10"]);
    gdb.check("print argv[1]", &["\"crash\"$"]);
    gdb.check("print $_siginfo._sifields._sigfault.si_addr", &["0x10$"]);
    Ok(())
}
