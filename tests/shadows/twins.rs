//! Through the server and gdb, a lane must look like the host running the same unoptimized code.

use std::fs;

use regex::Regex;

use crate::Build;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::pattern;
use crate::support::server::Debuggee;
use crate::support::trial::{Outcome, Skip};

const MAX_STOPS: usize = 1000;

/// Compares the lines that `step` or `next` stops at, and the variables at each `return`.
pub fn steps(build: &Build, client: &Client, command: &str, lane: u8) -> Outcome {
    let (mut gdb, debuggee) = start(build, client, lane)?;
    let [host, gpu] = [(); 2].map(|()| walk(&mut gdb, command, lane, build));
    compare(&host, &gpu, &debuggee);
    gdb.quit();
    Ok(())
}

/// Compares the hits of a breakpoint on every statement.
pub fn breakpoints(build: &Build, client: &Client, lane: u8) -> Outcome {
    let (mut gdb, debuggee) = start(build, client, lane)?;
    let path = gdb.capture("continue", r" work .* at (\S+):\d+$");
    let source = fs::read_to_string(crate::support::settings::root().join(&path)).unwrap();
    let statement = pattern(r"^ +(if|for|switch|while|[^ ].*;$)").unwrap();
    let mut lines = Vec::from_iter((1..).zip(source.lines()));
    lines.retain(|(_, text)| statement.is_match(text) && !joints(build).is_match(text));
    let trace = |gdb: &mut Gdb, condition: &str| {
        for (line, _) in &lines {
            let number = gdb.capture(&format!(r#"dprintf {path}:{line},"@{line}\n""#), r"f (\d+)");
            gdb.run(&format!("condition {number} {condition}"));
        }
        let output = gdb.run("finish");
        gdb.run("delete 2-1000");
        Vec::from_iter(regex(r"@\d+\n").find_iter(&output).map(|hit| hit.as_str().to_owned()))
    };
    let host = trace(&mut gdb, "");
    gdb.check("continue", &[r"Breakpoint 1\b.* work "]);
    compare(&host, &trace(&mut gdb, &format!("threadIdx.x == {lane}")), &debuggee);
    gdb.quit();
    Ok(())
}

fn start(build: &Build, client: &Client, lane: u8) -> Result<(Gdb, Debuggee), Skip> {
    let debuggee = Debuggee::new(&build.with(&[]))?;
    let mut gdb = Gdb::over_stdio(client, &debuggee)?;
    gdb.run("skip -gfile /usr/include/hip/amd_detail/*");
    gdb.run("set debug-file-directory");
    gdb.run("set print static-members off");
    gdb.run(&format!("break work if t == {lane}"));
    Ok((gdb, debuggee))
}

fn compare(host: &[String], gpu: &[String], debuggee: &Debuggee) {
    let same = host.iter().zip(gpu).take_while(|(host, gpu)| host == gpu).count();
    let [on_host, on_gpu] =
        [host, gpu].map(|stops| stops[same.saturating_sub(2)..stops.len().min(same + 3)].concat());
    let path = &debuggee.path;
    assert!(host == gpu && host.len() > 5, "in {path}\n--- host\n{on_host}--- GPU\n{on_gpu}");
}

/// What gdb prints at each stop in the next call of `work`, without addresses.
fn walk(gdb: &mut Gdb, command: &str, lane: u8, build: &Build) -> Vec<String> {
    let (address, joint, undescribed) = (regex("0x[0-9a-f]+"), joints(build), undescribed(build));
    let outside = regex(&format!(r"twin\.h:\d+$|__wave_ended|^work \(t={},", lane + 1));
    let mut stops = vec![gdb.capture("continue", r"Breakpoint 1\b.* work (?s:.*?)^(\d+\t.*\n)")];
    for _ in 0..MAX_STOPS {
        let reply = gdb.run(command);
        if outside.is_match(&reply) {
            break;
        }
        let line = reply.lines().rfind(|line| line.contains('\t')).unwrap_or(&reply);
        if joint.is_match(line) || stops.last().is_some_and(|last| last.starts_with(line)) {
            continue;
        }
        let mut stop = format!("{line}\n");
        // Only at a function's last statement are all its locals initialized.
        for (command, sign) in [("info args", " return "), ("info locals", "\t  return ")] {
            if line.contains(sign) {
                stop += &gdb.run(command);
            }
        }
        let stop = address.replace_all(&stop, "ADDRESS").replace("(gdb) ", "");
        stops.push(undescribed.replace_all(&stop, "").into());
    }
    stops
}

/// Compilers differ in which braces, and which joints of an expression, they give code to.
fn joints(build: &Build) -> Regex {
    let more = if build.name.contains("clang-15") {
        "|continue;|break;|goto .*|while .true.*"
    } else {
        ""
    };
    regex(&format!(r"^(\d+\t)? *(\}}|do \{{|\}} else.*|bool either.*|int chosen.*{more})$"))
}

/// Objects in the caller's frame that the compiler loses track of.
fn undescribed(build: &Build) -> Regex {
    let more = if build.name.contains("clang-15") { "|^tracked = .*" } else { "" };
    regex(&format!(r"^made = (\{{items|<optimized).*|^No locals\.{more}"))
}

fn regex(text: &str) -> Regex {
    pattern(text).unwrap()
}
