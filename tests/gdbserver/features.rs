//! What gdbserver can do for a host program.

use std::fs;
use std::process::Command;

use crate::packets::frame;
use crate::support::client::{Client, Feature};
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::server::{Debuggee, TcpServer, pipe_command};
use crate::support::trial::{Outcome, Skip, need_root};
use crate::{Test, debuggee, named};

pub const TESTS: &[Test] = named![
    avx,
    avx_512,
    core_file,
    false_conditions_change_no_result,
    detach_ends_a_wide_watch,
    files_in_another_mount_namespace,
    file_status,
    binary_reads_and_error_texts,
    arguments_as_one_string,
    thread_handles,
    info_os,
    agent_dprintf,
    dprintf_outlasts_detach,
    signals_pass_while_no_client_is_there,
    a_vfork_child_stops_while_its_parent_waits,
    tracing_is_refused,
    a_fork_in_flight_is_not_resumed,
    run_warns_of_nothing,
];

fn at(client: &Client, program: &Debuggee, place: &str) -> Result<(Gdb, TcpServer), Skip> {
    let (mut gdb, server) = Gdb::over_tcp(client, program)?;
    gdb.run(&format!("tbreak {place}"));
    gdb.check("continue", &["Temporary breakpoint 1"]);
    Ok((gdb, server))
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

/// A gdb of version `oldest` or later, with `host/basics.c` launched in extended mode.
fn extended_since(client: &Client, oldest: u32) -> Result<(Gdb, Debuggee), Skip> {
    let program = debuggee("host/basics.c")?.args(["a b"]);
    let mut gdb = Gdb::open(client, &program)?;
    if gdb.capture("print $_gdb_major", r"= (\d+)").parse::<u32>().unwrap() < oldest {
        return Err(Skip(format!("{} is older than gdb {oldest}", client.name)));
    }
    gdb.run(&pipe_command("extended-remote", &program.launch("-")));
    Ok((gdb, program))
}

fn avx(client: &Client) -> Outcome {
    is_x86_feature_detected!("avx").then_some(()).ok_or(Skip("no AVX here".into()))?;
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("host/vectors.c")?)?;
    gdb.check("continue", &["SIGTRAP"]);
    gdb.check("print $ymm9.v8_int32", &[r"\{1, 2, 3, 4, 5, 6, 7, 8\}"]);
    gdb.run("set var $ymm9.v8_int32[7] = 80");
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^low 1 80 0,");
    Ok(())
}

/// The values also survive a call, which saves and restores every register.
fn avx_512(client: &Client) -> Outcome {
    is_x86_feature_detected!("avx512f").then_some(()).ok_or(Skip("no AVX-512 here".into()))?;
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("host/vectors.c")?.args(["512"]))?;
    gdb.check("continue", &["SIGTRAP"]);
    gdb.check("print $zmm9.v16_int32", &[r"\{1, 2, 3, .* 15, 16\}"]);
    gdb.check("print $zmm27.v16_int32", &[r"\{1, 2, 3, .* 15, 16\}"]);
    gdb.check("print/x $k5", &["= 0x1234$"]);
    for change in ["zmm9.v16_int32[15] = 90", "zmm27.v16_int32[7] = 70", "k5 = 0x77"] {
        gdb.run(&format!("set var ${change}"));
    }
    gdb.check(r#"print (int) strlen("call")"#, &["= 4$"]);
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^low 1 8 90, high 1 70 16, mask 0x77\n");
    Ok(())
}

fn core_file(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let core = directory.path().join("core").display().to_string();
    let program = debuggee("host/basics.c")?;
    let (mut gdb, _server) = at(client, &program, "make_pair")?;
    gdb.check(&format!("gcore {core}"), &["Saved corefile"]);
    let mut reader = Gdb::open(client, &program)?;
    reader.check(&format!("core-file {core}"), &[r"make_pair \(first=13\)"]);
    reader.check("backtrace", &["#1 .* main"]);
    reader.check("print total", &["= 385$"]);
    Ok(())
}

fn files_in_another_mount_namespace(client: &Client) -> Outcome {
    need_root()?;
    let hidden = tempfile::tempdir().unwrap();
    let inside = hidden.path().display();
    let script = "mount -t tmpfs none $0 && cd $0 && cp $1 spin && echo secret >note && \
                  ln -s $0/note link && exec ./spin";
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", script]).arg(hidden.path());
    command.arg(debuggee("host/spin.c")?.path);
    let mut running = Process::spawn(command);
    if running.expect("spinning\n|not permitted").contains("permitted") {
        return Err(Skip("no new mount namespace can be made".into()));
    }
    let server = TcpServer::start(&["--attach", TcpServer::COMM, &running.pid().to_string()]);
    let mut gdb = Gdb::spawn(client.command()?);
    gdb.check(&format!("target remote {}", server.address), &[&format!("target:{inside}/spin")]);
    gdb.check("backtrace", &[r"main (?s:.*)spin.c"]);
    // `remote get` and its like always mean the server's own files.
    gdb.run(&format!("maint packet vFile:setfs:{:x}", running.pid().as_raw()));
    let mut ask = |request: &str, file: &str, rest: &str, reply: &str| {
        let name = hex(&format!("{inside}/{file}"));
        gdb.capture(&format!("maint packet vFile:{request}:{name}{rest}"), reply)
    };
    ask("readlink", "link", "", "(/note)\"");
    let link = ask("open", "link", ",0,0", r#""F(\w+)""#);
    let new = ask("open", "new", ",201,1a4", r#""F(\w+)""#);
    ask("unlink", "note", "", r#""F(0+)""#);
    gdb.check(&format!("maint packet vFile:pread:{link},6,0"), &[";secret"]);
    gdb.run(&format!("maint packet vFile:pwrite:{new},0,written"));
    let theirs = |name| format!("/proc/{}/cwd/{name}", running.pid());
    assert_eq!(fs::read_to_string(theirs("new")).unwrap(), "written");
    assert!(!fs::exists(theirs("note")).unwrap());
    assert_eq!(fs::read_dir(hidden.path()).unwrap().count(), 0);
    Ok(())
}

fn file_status(client: &Client) -> Outcome {
    let (mut gdb, program) = extended_since(client, 13)?;
    gdb.check(&format!("maint packet vFile:stat:{}", hex(&program.path)), &[r#"received: "F40;"#]);
    gdb.check(&format!("maint packet vFile:lstat:{}", hex("/no/such")), &[r#""F-1,2""#]);
    Ok(())
}

fn binary_reads_and_error_texts(client: &Client) -> Outcome {
    let (mut gdb, _) = extended_since(client, 16)?;
    gdb.run("set debug remote on");
    gdb.check("print label", &[r"\$x\w+,8#", r#""start"#]);
    gdb.check("print *(int *) 8", &["E.the program has no memory at 0x8"]);
    gdb.run("set debug remote off");
    gdb.check("monitor set debug nonsense on", &["unknown debug option 'nonsense'"]);
    Ok(())
}

fn arguments_as_one_string(client: &Client) -> Outcome {
    let (mut gdb, _) = extended_since(client, 18)?;
    gdb.check("show args", &["a b"]);
    gdb.run("kill");
    gdb.run("tbreak main");
    gdb.check("run 'c  d' $((6 * 7))", &["argc=3"]);
    gdb.check("print *argv@3", &[r#""c  d", 0x\w+ "42""#]);
    Ok(())
}

fn thread_handles(client: &Client) -> Outcome {
    client.require(Feature::Python)?;
    let (mut gdb, _server) = at(client, &debuggee("host/threads.c")?, "all_started")?;
    gdb.run("up");
    let thread = "gdb.selected_inferior().thread_from_handle(gdb.parse_and_eval('threads[2]'))";
    gdb.run(&format!("python {thread}.switch()"));
    gdb.check("print mine", &["= 102$"]);
    Ok(())
}

fn info_os(client: &Client) -> Outcome {
    let (mut gdb, server) = at(client, &debuggee("host/basics.c")?, "main")?;
    let pid = gdb.capture("info inferiors", r"process (\d+)");
    let port = server.address.rsplit(':').next().unwrap();
    gdb.check("info os", &["^cpus", "^modules", "^sockets", "^threads"]);
    gdb.check("info os processes", &[&format!(r"^{pid} +\S+ +\S+/basics +\d")]);
    gdb.check("info os procgroups", &[&format!("^{pid} +basics +{pid} ")]);
    gdb.check("info os files", &[&format!("^{pid} +basics +1 +pipe:")]);
    gdb.check(
        "info os sockets",
        &[&format!(r"^127.0.0.1 +{port} +0.0.0.0 +0 +LISTEN +\S+ +INET ")],
    );
    gdb.check("info os cpus", &["^processor ", "^0 "]);
    Ok(())
}

fn agent_dprintf(client: &Client) -> Outcome {
    let (mut gdb, mut server) = at(client, &debuggee("host/basics.c")?, "main")?;
    gdb.run("set dprintf-style agent");
    gdb.run(r#"dprintf square,"%d after %ld, %s\n", value, total, &label[0]"#);
    gdb.run("condition $bpnum value > 8");
    gdb.check("continue", &["!after", "exited normally"]);
    let said = server.process.expect("^9 after 204, start\n10 after 285, start\n");
    assert!(!said.contains("8 after"), "{said}");
    Ok(())
}

fn dprintf_outlasts_detach(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let enough = directory.path().join("enough").display().to_string();
    let program = debuggee("host/ticks.c")?.args([&enough]);
    let (mut gdb, mut server) = at(client, &program, "main")?;
    gdb.run("set dprintf-style agent");
    gdb.run("set breakpoint always-inserted on");
    gdb.run(r#"dprintf tick,"tick %d\n", number"#);
    gdb.check("detach", &["detached"]);
    server.process.expect("^tick 20\n");

    let mut second = Gdb::open(client, &program)?;
    second.run(&format!("target remote {}", server.address));
    second.check("print count >= 20", &["= 1$"]);
    fs::write(enough, "").unwrap();
    second.check("continue", &["exited with code 07"]);
    server.expect_clean_exit();
    Ok(())
}

fn signals_pass_while_no_client_is_there(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let enough = directory.path().join("enough").display().to_string();
    let program = debuggee("host/ticks.c")?.args([&enough]);
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run("set non-stop on");
    gdb.run(&format!("target remote {}", server.address));
    gdb.run("tbreak tick");
    gdb.check("continue", &["number=1"]);
    gdb.run("set dprintf-style agent");
    gdb.run(r#"dprintf tick,"tick %d\n", number"#);
    gdb.run("continue &");
    server.process.expect("^tick 5\n");
    gdb.run("disconnect");
    server.process.expect("^Listening on port");
    fs::write(enough, "").unwrap();
    server.process.expect("^Child exited with status 7\n");
    server.expect_clean_exit();
    Ok(())
}

fn a_vfork_child_stops_while_its_parent_waits(client: &Client) -> Outcome {
    let (mut gdb, _server) = at(client, &debuggee("host/borrower.c")?, "main")?;
    gdb.run("set detach-on-fork off");
    gdb.run("set schedule-multiple on");
    gdb.run("break in_child");
    gdb.check("continue", &[r"Thread 2\.1 .*in_child"]);
    gdb.check("info threads", &[r"^ +1\.1 .*vfork"]);
    gdb.check("continue", &["Inferior 2 .*exited normally"]);
    gdb.run("inferior 1");
    gdb.check("continue", &["Inferior 1 .*exited normally"]);
    Ok(())
}

fn run_warns_of_nothing(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&pipe_command("extended-remote", &["--multi".into(), "-".into()]));
    gdb.run(&format!("set remote exec-file {}", program.path));
    gdb.check("run", &["!warning", "exited normally"]);
    Ok(())
}

/// In non-stop mode gdb may resume everything just before it reads of a fork.
fn a_fork_in_flight_is_not_resumed(_: &Client) -> Outcome {
    let mut command = crate::support::server::command();
    command.args(debuggee("host/borrower.c")?.launch("-"));
    let mut server = Process::spawn(command);
    let opening = ["qSupported:multiprocess+;vfork-events+", "QNonStop:1", "vCont;c"];
    server.send_line(&opening.map(frame).concat());
    let child = server.capture(r"%Stop:T05vfork:(p\w+\.\w+);");
    // A thread that runs would be halted by this, and report that.
    for packet in ["vCont;c", &format!("vCont;t:{child}"), "vStopped", &format!("T{child}")] {
        server.send_line(&frame(packet));
        assert_eq!(server.capture(r"\$([^#]*)#"), "OK", "{packet}");
    }
    Ok(())
}

fn tracing_is_refused(client: &Client) -> Outcome {
    let (mut gdb, _server) = at(client, &debuggee("host/basics.c")?, "main")?;
    gdb.run("trace square");
    gdb.check("tstart", &["tracepoints are not supported"]);
    gdb.check("record btrace", &["does not support branch tracing"]);
    gdb.run("delete");
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

fn false_conditions_change_no_result(client: &Client) -> Outcome {
    let (mut gdb, _server) = at(client, &debuggee("host/instructions.c")?, "main")?;
    let count = gdb.capture("print sizeof sites / sizeof *sites", r"= (\d+)").parse().unwrap();
    for index in 0..count {
        gdb.check(&format!("break *sites[{index}] if never"), &["Breakpoint"]);
    }
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

/// In non-stop mode the program is being stepped as gdb leaves.
fn detach_ends_a_wide_watch(client: &Client) -> Outcome {
    let program = debuggee("host/wide.c")?;
    let mut command = Command::new(&program.path);
    command.arg("waits");
    let mut process = Process::spawn(command);
    process.expect("^waiting");
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run("set non-stop on");
    gdb.run(&pipe_command("remote", &["--attach".into(), "-".into(), process.pid().to_string()]));
    gdb.check("watch page.table", &["Hardware watchpoint"]);
    gdb.run("continue &");
    gdb.check("detach", &["detached"]);
    process.send_line("");
    process.expect("^written");
    Ok(())
}
