//! gdb's machine interface, as an IDE uses it.

use crate::support::client::{Client, Feature};
use crate::support::gdb::check_reply;
use crate::support::process::{Process, pattern};
use crate::support::server::{Debuggee, TcpServer};
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![whole_session, float_condition, interrupt];

struct Mi {
    gdb: Process,
    server: TcpServer,
}

impl Mi {
    fn connect(client: &Client, program: &Debuggee) -> Result<Self, Skip> {
        let mut command = client.command()?;
        command.args(["--interpreter=mi", &program.path]);
        let server = TcpServer::start(&program.launch(TcpServer::COMM));
        let select = format!("-target-select remote {}", server.address);
        let mut mi = Self { gdb: Process::spawn(command), server };
        mi.request("-gdb-set mi-async on", &[]);
        mi.request("-gdb-set sysroot /", &[]);
        mi.request(&select, &[]);
        Ok(mi)
    }

    /// Sends a command that must succeed, and checks its result record.
    fn request(&mut self, command: &str, expected: &[&str]) {
        self.gdb.send_line(command);
        let result = self.gdb.capture(r"^\^(.*)\n");
        self.judge(command, &result, &[&["^(done|running|connected)"], expected].concat());
    }

    /// Sends a command that resumes the program, and checks the stop that follows.
    fn resume(&mut self, command: &str, expected: &[&str]) -> String {
        self.request(command, &[]);
        let stop = self.gdb.capture(r"^\*stopped,(.*)\n");
        self.judge(command, &stop, expected);
        stop
    }

    fn evaluate(&mut self, expression: &str, value: &str) {
        let command = format!(r#"-data-evaluate-expression "{expression}""#);
        self.request(&command, &[&format!(r#"value="{value}""#)]);
    }

    fn judge(&mut self, command: &str, record: &str, expected: &[&str]) {
        if let Err(problem) = check_reply(record, expected) {
            self.gdb.fail(&format!("`{command}` {problem}"));
        }
    }
}

fn whole_session(client: &Client) -> Outcome {
    let mut mi = Mi::connect(client, &debuggee("spaces.hip")?)?;
    let xml = client.has(Feature::Xml)?;
    let lane = if xml { "$lane" } else { "$r15" };
    mi.request(r#"-break-insert -c "id == 70" spaces.hip:21"#, &[r#"line="21""#]);
    let stop = mi.resume("-exec-continue", &["breakpoint-hit", r#"func="spaces""#]);
    let thread = &pattern(r#"thread-id="(\d+)""#).unwrap().captures(&stop).unwrap()[1];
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
    mi.server.process.expect(r"^out\[73\] is 1370\n");
    mi.server.expect_clean_exit();
    Ok(())
}

/// The server offers such a condition to gdb lane by lane, and must tell a stop that MI reported
/// from one that it passed over.
fn float_condition(client: &Client) -> Outcome {
    let mut mi = Mi::connect(client, &debuggee("saxpy.hip")?)?;
    mi.request(r#"-break-insert -c "scaled > 340.5 && scaled < 344.5" saxpy.hip:7"#, &[]);
    mi.resume("-exec-continue", &["breakpoint-hit"]);
    mi.evaluate("i", "171");
    mi.resume("-exec-continue", &["exited-normally"]);
    Ok(())
}

fn interrupt(client: &Client) -> Outcome {
    let mut mi = Mi::connect(client, &debuggee("endless.hip")?)?;
    mi.request("-break-insert -t endless.hip:6", &[]);
    let stop = mi.resume("-exec-continue", &["breakpoint-hit"]);
    let thread = &pattern(r#"thread-id="(\d+)""#).unwrap().captures(&stop).unwrap()[1];
    mi.request("-exec-continue", &[]);
    mi.server.process.expect("spinning\n");
    mi.resume("-exec-interrupt", &[r#"signal-name="SIGINT""#]);
    mi.request(&format!("-thread-select {thread}"), &[r#"func="endless".*line="7""#]);
    mi.evaluate("flags->released = 1", "1");
    mi.resume("-exec-continue", &["exited-normally"]);
    Ok(())
}
