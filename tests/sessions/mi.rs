//! gdb's machine interface, as an IDE uses it.

use crate::support::client::{Client, Feature};
use crate::support::mi::{Mi, field};
use crate::support::server::{Debuggee, TcpServer};
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![whole_session, float_condition, interrupt];
pub const SAMPLED: &[Session] = named![fault, interrupt_with_sigint_blocked, interrupt_one_wave];

pub fn connect(
    client: &Client,
    program: &Debuggee,
    non_stop: bool,
) -> Result<(Mi, TcpServer), Skip> {
    let mut command = client.command()?;
    command.arg(&program.path);
    let server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut mi = Mi::spawn(command);
    mi.request("-gdb-set sysroot /", &[]);
    mi.request(&format!("-gdb-set non-stop {}", u8::from(non_stop)), &[]);
    mi.request(&format!("-target-select remote {}", server.address), &[]);
    Ok((mi, server))
}

fn whole_session(client: &Client) -> Outcome {
    let (mut mi, mut server) = connect(client, &debuggee("spaces.hip")?, false)?;
    let xml = client.has(Feature::Xml)?;
    let lane = if xml { "$lane" } else { "$r15" };
    mi.request(r#"-break-insert -c "id == 70" spaces.hip:21"#, &[r#"line="21""#]);
    let stop = mi.resume("-exec-continue", &["breakpoint-hit", r#"func="spaces""#]);
    let thread = field(&stop, "thread-id");
    if xml {
        mi.request(
            &format!("-thread-info {thread}"),
            &[r#"name="spaces block \(0,0,0\) wave [12]""#],
        );
    }
    mi.request(
        "-stack-list-variables --simple-values",
        &[r#"name="local",type="int",value="1070""#],
    );
    mi.request("-var-create watched * local", &[r#"value="1070""#]);

    mi.evaluate(lane, "6");
    mi.evaluate(&format!("{lane} = 9"), "9");
    mi.request("-var-update --all-values *", &[r#"name="watched",value="1073""#]);

    mi.resume("-exec-step", &["end-stepping-range", r#"func="add_to".*"amount",value="3""#]);
    mi.request("-stack-list-frames", &[r#"func="add_to""#, r#"func="spaces".*line="21""#]);
    mi.resume("-exec-finish", &["function-finished", r#"return-value="1076""#]);
    mi.request("-var-update --all-values *", &[r#"name="watched",value="1076""#]);
    mi.request("-var-assign watched 0", &[]);
    mi.request("-break-delete 1", &[]);
    mi.resume("-exec-continue", &[r#"reason="exited",exit-code="01""#]);
    server.process.expect(r"^out\[73\] is 1370\n");
    server.expect_clean_exit();
    Ok(())
}

/// The server offers such a condition to gdb lane by lane, and must tell a stop that MI reported
/// from one that it passed over.
fn float_condition(client: &Client) -> Outcome {
    let (mut mi, _server) = connect(client, &debuggee("saxpy.hip")?, false)?;
    mi.request(r#"-break-insert -c "scaled > 340.5 && scaled < 344.5" saxpy.hip:7"#, &[]);
    mi.resume("-exec-continue", &["breakpoint-hit"]);
    mi.evaluate("i", "171");
    mi.resume("-exec-continue", &["exited-normally"]);
    Ok(())
}

fn interrupt(client: &Client) -> Outcome {
    let (mut mi, mut server) = connect(client, &debuggee("endless.hip")?, false)?;
    mi.request("-break-insert -t endless.hip:6", &[]);
    let stop = mi.resume("-exec-continue", &["breakpoint-hit"]);
    let thread = field(&stop, "thread-id");
    mi.request("-exec-continue", &[]);
    server.process.expect("spinning\n");
    mi.resume("-exec-interrupt", &[r#"signal-name="SIGINT""#]);
    mi.request(&format!("-thread-select {thread}"), &[r#"func="endless".*line="7""#]);
    mi.evaluate("flags->released = 1", "1");
    mi.resume("-exec-continue", &["exited-normally"]);
    Ok(())
}

fn fault(client: &Client) -> Outcome {
    let (mut mi, _server) = connect(client, &debuggee("faults.hip")?.args(["assert"]), false)?;
    let thread = field(&mi.resume("-exec-continue", &[r#"signal-name="SIGABRT""#]), "thread-id");
    mi.request(&format!("-thread-info {thread}"), &[r"faults block \(0,0,0\) wave 0"]);
    let frames = mi.request(&format!("-stack-list-frames --thread {thread}"), &[]);
    let kernel = frames.split("frame=").find(|frame| frame.contains(r#"func="faults""#));
    let level = field(kernel.unwrap_or(&frames), "level");
    let list = format!("-stack-list-variables --thread {thread} --frame {level} --all-values");
    mi.request(&list, &[r#"name="id",value="(5|<unavailable>|<optimized out>)""#]);
    mi.evaluate("threadIdx.x", "5");
    Ok(())
}

fn interrupt_with_sigint_blocked(client: &Client) -> Outcome {
    for non_stop in [false, true] {
        let (mut mi, mut server) =
            connect(client, &debuggee("host/spin.c")?.args(["block"]), non_stop)?;
        mi.request("-exec-continue", &[]);
        server.process.expect("spinning\n");
        mi.resume("-exec-interrupt", &["signal-received", r#"thread-id="1""#]);
        mi.evaluate("released = 1", "1");
        mi.resume("-exec-continue", &["exited-normally"]);
    }
    Ok(())
}

/// Non-stop mode has no lanes as threads, and says so.
fn interrupt_one_wave(client: &Client) -> Outcome {
    let mut program = debuggee("endless.hip")?;
    program.server_options.push("--lane-threads".into());
    let (mut mi, mut server) = connect(client, &program, true)?;
    server.process.expect("lanes are listed as threads only in all-stop mode");
    mi.request(r#"-break-insert -t -c "threadIdx.x == 9" endless.hip:6"#, &[]);
    let thread = field(&mi.resume("-exec-continue", &["breakpoint-hit"]), "thread-id");
    mi.request(&format!("-exec-continue --thread {thread}"), &[]);
    server.process.expect("spinning\n");
    let stopped = format!(r#"stopped-threads=\["{thread}"\]"#);
    mi.resume(&format!("-exec-interrupt --thread {thread}"), &[r#"line="7""#, &stopped]);
    mi.request("-thread-info", &[r#"state="running""#, r#"state="stopped""#, r"!wave \d lane"]);
    mi.request(&format!("-thread-select {thread}"), &[]);
    mi.evaluate("flags->released = threadIdx.x", "9");
    mi.resume("-exec-continue", &["exited-normally"]);
    Ok(())
}
