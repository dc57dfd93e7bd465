//! gdb's own debug adapter, `gdb -i=dap`.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::support::client::Client;
use crate::support::process::Process;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![waves_as_threads, lanes_as_threads, float_condition, pause];

/// The builds that have the adapter and can read threads' names.
pub fn can_be_used(client: &Client) -> bool {
    ["debian-16", "debian-18"].contains(&client.name.as_str())
}

struct Dap {
    gdb: Process,
    server: TcpServer,
    sent: u64,
    /// What has come while something else was awaited.
    unread: VecDeque<Value>,
}

impl Dap {
    /// Attaches with one breakpoint in `tests/programs`, as `docs/clients.md` says.
    fn attach(
        client: &Client,
        mut program: Debuggee,
        options: &[&str],
        (source, breakpoint): (&str, Value),
    ) -> Result<Self, Skip> {
        if !can_be_used(client) {
            return Err(Skip("it takes Debian's gdb 16 or 18".into()));
        }
        let mut gdb = client.command()?;
        let script = tempfile::NamedTempFile::new().unwrap();
        server::save_gdbinit(script.path());
        gdb.args(["-i=dap", "-iex", "set sysroot /", "-ix"]).arg(script.path());

        program.server_options.extend(options.iter().map(|option| option.to_string()));
        let server = TcpServer::start(&program.launch(TcpServer::COMM));
        let target = server.address.clone();
        let mut dap = Self { gdb: Process::spawn(gdb), server, sent: 0, unread: VecDeque::new() };
        dap.request("initialize", json!({"adapterID": "gdb"}));
        dap.event("initialized");
        let attach = dap.send("attach", json!({"program": program.path, "target": target}));
        dap.request(
            "setBreakpoints",
            json!({"source": {"path": source}, "breakpoints": [breakpoint]}),
        );
        dap.request("configurationDone", json!({}));
        dap.response(attach);
        dap.event("stopped");
        Ok(dap)
    }

    fn send(&mut self, command: &str, arguments: Value) -> u64 {
        self.sent += 1;
        let request = json!({"seq": self.sent, "type": "request", "command": command, "arguments": arguments});
        let text = request.to_string();
        self.gdb.send_line(&format!("Content-Length: {}\r\n\r\n{text}", text.len() + 1));
        self.sent
    }

    fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(index).unwrap();
            }
            let length = self.gdb.capture(r"Content-Length: (\d+)\r\n\r\n").parse().unwrap();
            self.unread.push_back(serde_json::from_str(&self.gdb.take(length)).unwrap());
        }
    }

    fn response(&mut self, request: u64) -> Value {
        let mut response = self.receive(|message| message["request_seq"] == request);
        if response["success"] != true {
            self.gdb.fail(&format!("a request failed: {response}"));
        }
        response["body"].take()
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        let request = self.send(command, arguments);
        self.response(request)
    }

    fn event(&mut self, name: &str) -> Value {
        self.receive(|message| message["event"] == name)["body"].take()
    }

    /// Returns the thread that stops.
    fn resume(&mut self, command: &str, thread: &Value, reason: &str) -> Value {
        self.request(command, json!({"threadId": thread}));
        let mut stop = self.event("stopped");
        assert_eq!(stop["reason"], reason, "after {command}: {stop}");
        stop["threadId"].take()
    }

    fn threads_named(&mut self, name: &str) -> Vec<Value> {
        let all = self.request("threads", json!({}));
        let named = all["threads"].as_array().unwrap().iter();
        let named = named.filter(|thread| thread["name"].as_str().unwrap().contains(name));
        named.map(|thread| thread["id"].clone()).collect()
    }

    fn frame(&mut self, thread: &Value, level: usize) -> Value {
        self.request("stackTrace", json!({"threadId": thread}))["stackFrames"][level].take()
    }

    fn check_place(&mut self, thread: &Value, function: &str, line: u32) {
        let frame = self.frame(thread, 0);
        assert_eq!([&frame["name"], &frame["line"]], [&json!(function), &json!(line)]);
    }

    fn check_variable(&mut self, thread: &Value, level: usize, name: &str, value: &str) {
        let frame = self.frame(thread, level);
        let scopes = self.request("scopes", json!({"frameId": frame["id"]}));
        let mut values = vec![];
        for scope in scopes["scopes"].as_array().unwrap() {
            if scope["name"] == "Arguments" || scope["name"] == "Locals" {
                let reference = json!({"variablesReference": scope["variablesReference"]});
                let list = self.request("variables", reference);
                let named = list["variables"].as_array().unwrap().iter();
                values.extend(named.filter(|it| it["name"] == name).map(|it| it["value"].clone()));
            }
        }
        assert_eq!(values, [value], "{name} in thread {thread}");
    }

    fn finish(mut self, thread: &Value) {
        self.request("continue", json!({"threadId": thread}));
        assert_eq!(self.event("exited")["exitCode"], 0);
        self.server.process.expect("^PASS\n");
    }
}

/// Stopped in work-item 70, before it calls `add_to`.
fn in_spaces(client: &Client, options: &[&str]) -> Result<(Dap, Value), Skip> {
    let breakpoint = ("spaces.hip", json!({"line": 20, "condition": "id == 70"}));
    let mut dap = Dap::attach(client, debuggee("spaces.hip")?, options, breakpoint)?;
    let thread = dap.resume("continue", &json!(1), "breakpoint");
    dap.check_place(&thread, "spaces", 20);
    dap.check_variable(&thread, 0, "local", "1070");
    Ok((dap, thread))
}

fn step_into_add_to(dap: &mut Dap, thread: &Value) {
    for (command, function, line) in [("next", "spaces", 21), ("stepIn", "add_to", 6)] {
        assert_eq!(dap.resume(command, thread, "step"), *thread);
        dap.check_place(thread, function, line);
    }
}

fn waves_as_threads(client: &Client) -> Outcome {
    let (mut dap, wave) = in_spaces(client, &[])?;
    assert!(dap.threads_named("spaces block (0,0,0) wave ").contains(&wave));
    assert!(dap.threads_named("lane").is_empty());
    step_into_add_to(&mut dap, &wave);
    dap.check_variable(&wave, 0, "amount", "5");
    dap.check_variable(&wave, 1, "seen", "1340");
    dap.finish(&wave);
    Ok(())
}

fn lanes_as_threads(client: &Client) -> Outcome {
    let (mut dap, first) = in_spaces(client, &["--lane-threads"])?;
    assert_eq!(dap.threads_named("thread (70,0,0)"), std::slice::from_ref(&first));
    let other = dap.threads_named("thread (73,0,0)").remove(0);
    dap.check_variable(&other, 0, "local", "1073");
    step_into_add_to(&mut dap, &other);
    for (thread, amount, seen) in [(&other, "3", "1370"), (&first, "5", "1340")] {
        dap.check_variable(thread, 0, "amount", amount);
        dap.check_variable(thread, 1, "seen", seen);
    }
    assert_eq!(dap.resume("stepOut", &first, "step"), first);
    dap.check_variable(&other, 0, "local", "1076");
    dap.finish(&first);
    Ok(())
}

/// The server offers such a condition to gdb lane by lane.
fn float_condition(client: &Client) -> Outcome {
    let condition = json!({"line": 7, "condition": "scaled > 340.5 && scaled < 344.5"});
    let breakpoint = ("saxpy.hip", condition);
    let mut dap = Dap::attach(client, debuggee("saxpy.hip")?, &["--lane-threads"], breakpoint)?;
    let thread = dap.resume("continue", &json!(1), "breakpoint");
    dap.check_variable(&thread, 0, "i", "171");
    assert_eq!(dap.threads_named("thread (43,0,0)"), std::slice::from_ref(&thread));
    dap.finish(&thread);
    Ok(())
}

fn pause(client: &Client) -> Outcome {
    let breakpoint = ("endless.hip", json!({"line": 5}));
    let mut dap = Dap::attach(client, debuggee("endless.hip")?, &[], breakpoint)?;
    let wave = dap.resume("continue", &json!(1), "breakpoint");
    dap.request("setBreakpoints", json!({"source": {"path": "endless.hip"}, "breakpoints": []}));
    dap.request("continue", json!({"threadId": wave}));
    dap.server.process.expect("spinning\n");
    let wave = dap.resume("pause", &wave, "pause");
    dap.check_place(&wave, "endless", 7);
    let frame = dap.frame(&wave, 0)["id"].take();
    dap.request("evaluate", json!({"expression": "flags->released = 1", "frameId": frame}));
    dap.finish(&wave);
    Ok(())
}
