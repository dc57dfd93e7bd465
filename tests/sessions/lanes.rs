//! No lane's stop is lost, and no lane shows another's values: the cases that no transcript can say.
//!
//! In `owners.hip`, work-item `i` has `x` = 10 * `i` at line 13, and block `b` has `common` = 100 + `b`.

use crate::support::client::{Client, Feature};
use crate::support::gdb::{Gdb, assert_says};
use crate::support::mi::{Mi, field};
use crate::support::process::{Process, pattern};
use crate::support::server::{self, pipe_command_with};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, mi, named};

pub const SESSIONS: &[Session] = named![
    an_interrupt_keeps_the_untested_lanes,
    an_interrupt_keeps_the_lanes_of_a_dprintf,
    thread_listings_in_non_stop_mode_keep_the_lanes,
    a_plain_breakpoint_hides_no_condition,
    an_edit_goes_to_its_own_wave,
    a_variable_object_keeps_its_lane,
    a_variable_object_keeps_its_block,
    a_watchpoint_stays_on_its_wave,
    each_wave_has_its_own_watchpoint,
    each_block_has_its_own_watchpoint,
    a_stored_address_is_refused_or_translated,
    an_address_that_the_program_cannot_use_is_refused,
    break_on_launch_ends_with_its_connection,
    the_log_tells_of_run_control,
];

const WORK_ITEMS: usize = 256;
/// What gdb prints for a write that the server has refused.
const REFUSED: &str = "Cannot access memory|Remote failure|only in the debugger";

/// A gdb that has stopped at a line of `owners.hip`, and has no breakpoint left.
fn stopped_at(client: &Client, line: usize, condition: &str) -> Result<Gdb, Skip> {
    let mut gdb = Gdb::over_stdio(client, &debuggee("owners.hip")?)?;
    gdb.run(&format!("tbreak owners.hip:{line} if {condition}"));
    gdb.check("continue", &["Temporary breakpoint 1, owners"]);
    Ok(gdb)
}

/// A gdb in which every wave is between the first barrier and line 13, as on the software GPU
/// they are when the first gets there.
fn all_waves_initialized(client: &Client) -> Result<Gdb, Skip> {
    need_software_gpu()?;
    let mut gdb = Gdb::over_stdio(client, &debuggee("owners.hip")?)?;
    gdb.run("tbreak owners.hip:13");
    gdb.check("continue", &["Temporary breakpoint 1, owners"]);
    Ok(gdb)
}

fn need_software_gpu() -> Outcome {
    if settings::gpu() != "sim" {
        return Err(Skip("runs on the software GPU only".into()));
    }
    Ok(())
}

/// Selects the kernel's frame in a work-item that has not changed `x` yet.
fn select(gdb: &mut Gdb, block: usize, thread: usize) {
    let width: usize = gdb.capture("print warpSize", r"= (\d+)$").parse().unwrap();
    let row = format!(r"^[ *] (\d+) .*block \({block},0,0\) wave {}\b", thread / width);
    let number = gdb.capture("info threads", &row);
    gdb.run(&format!("thread {number}"));
    gdb.run(&format!("set $lane = {}", thread % width));
    gdb.run("frame function owners");
    gdb.check("print x", &[&format!("= {}$", 10 * (128 * block + thread))]);
}

/// Continues until the program exits, and returns all that gdb printed.
fn continue_to_the_end(gdb: &mut Gdb) -> String {
    let mut output = String::new();
    while !output.contains("[Inferior 1 ") {
        output += &gdb.check("continue", &[r"hit |received signal|Watchpoint \d+ deleted|exited"]);
    }
    assert_says(&output, &["exited normally"]);
    output
}

/// The numbers that the first group of `expected` matches in `output`, in ascending order.
fn numbers(output: &str, expected: &str) -> Vec<usize> {
    let regex = pattern(expected).unwrap();
    let mut found = Vec::from_iter(regex.captures_iter(output).map(|it| it[1].parse().unwrap()));
    found.sort();
    found
}

/// Each change that a watchpoint reported, as `OLD NEW`, in alphabetical order.
fn changes(output: &str) -> Vec<String> {
    let regex = pattern(r"^Old value = (.*)\nNew value = (.*)$").unwrap();
    let found = regex.captures_iter(output).map(|it| format!("{} {}", &it[1], &it[2]));
    let mut found = Vec::from_iter(found);
    found.sort();
    found
}

/// A gdb with `$ctrl_c(i)`, which is true, and interrupts the program when `i` is first 10.
fn with_ctrl_c_function(client: &Client) -> Result<Gdb, Skip> {
    client.require(Feature::Python)?;
    let mut gdb = Gdb::over_stdio(client, &debuggee("owners.hip")?)?;
    let script = tempfile::Builder::new().suffix(".py").tempfile().unwrap();
    let text = "\
class CtrlC(gdb.Function):
    pressed = False
    def invoke(self, i):
        if int(i) == 10 and not self.pressed:
            self.pressed = True
            gdb.post_event(lambda: gdb.execute('interrupt'))
        return 1
CtrlC('ctrl_c')
";
    std::fs::write(&script, text).unwrap();
    gdb.run(&format!("source {}", script.path().display()));
    Ok(gdb)
}

fn an_interrupt_keeps_the_untested_lanes(client: &Client) -> Outcome {
    let mut gdb = with_ctrl_c_function(client)?;
    gdb.run("break owners.hip:13 if $ctrl_c(i) && f == 25.0");
    gdb.check("continue", &["SIGINT"]);
    gdb.check("continue", &["Breakpoint 1, owners"]);
    gdb.check("print x", &["= 250$"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

fn an_interrupt_keeps_the_lanes_of_a_dprintf(client: &Client) -> Outcome {
    let mut gdb = with_ctrl_c_function(client)?;
    gdb.run(r#"dprintf owners.hip:13,"item %d\n", i"#);
    gdb.run("condition 1 $ctrl_c(i)");
    let mut output = gdb.check("continue", &["SIGINT"]);
    gdb.run("info threads");
    output += &gdb.check("continue", &["exited normally"]);
    assert_eq!(numbers(&output, r"^item (\d+)$"), Vec::from_iter(0..WORK_ITEMS));
    Ok(())
}

/// An IDE lists the threads while the program runs.
fn thread_listings_in_non_stop_mode_keep_the_lanes(client: &Client) -> Outcome {
    let (mut mi, _server) = mi::connect(client, &debuggee("owners.hip")?, true)?;
    mi.request(r#"-dprintf-insert owners.hip:13 "item %d\n" i"#, &[]);
    mi.gdb.send_line("-exec-continue --all");
    for count in 1.. {
        if mi.gdb.expect(r#"^~"item |^\*stopped,reason="exited"#).ends_with("exited") {
            break;
        }
        if count % 5 == 0 {
            mi.gdb.send_line("-thread-info");
        }
    }
    assert_eq!(numbers(&mi.gdb.said(), r#"^~"item (\d+)"#), Vec::from_iter(0..WORK_ITEMS));
    Ok(())
}

/// gdb sends no condition for an address at which one breakpoint has none.
fn a_plain_breakpoint_hides_no_condition(client: &Client) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee("owners.hip")?)?;
    gdb.run("break owners.hip:13");
    gdb.run("break owners.hip:13 if i == 7 || i == 201");
    gdb.run(r#"dprintf owners.hip:13,"item %d\n", i"#);
    let output = continue_to_the_end(&mut gdb);
    assert_eq!(numbers(&output, r"^item (\d+)$"), Vec::from_iter(0..WORK_ITEMS));
    gdb.check("info breakpoints 2", &["already hit 2 times"]);
    Ok(())
}

/// Stops at line 13 in one work-item and then in the other. Returns the thread and `i` of each.
fn two_stops(mi: &mut Mi, one: usize, other: usize) -> [(String, usize); 2] {
    mi.request(&format!(r#"-break-insert -c "i == {one} || i == {other}" owners.hip:13"#), &[]);
    [(); 2].map(|()| {
        let thread = field(&mi.resume("-exec-continue", &["breakpoint-hit"]), "thread-id");
        let item = field(&mi.request("-data-evaluate-expression i", &[]), "value");
        (thread, item.parse().unwrap())
    })
}

/// `-var-assign` names no thread. The first wave waits for the second at a barrier.
fn an_edit_goes_to_its_own_wave(client: &Client) -> Outcome {
    let (mut mi, _server) = mi::connect(client, &debuggee("owners.hip")?, false)?;
    let [(first, _), (second, item)] = two_stops(&mut mi, 0, 64);
    let frames = mi.request(&format!("-stack-list-frames --thread {first}"), &[]);
    let kernel = frames.split("frame=").find(|frame| frame.contains(r#"func="owners""#));
    let in_first = format!("--thread {first} --frame {}", field(kernel.unwrap(), "level"));
    mi.request(&format!("-var-create {in_first} edited * spare"), &[]);
    mi.request(&format!("-thread-select {second}"), &[]);
    mi.request("-var-assign edited 777", &[r#"value="777""#]);
    mi.evaluate("spare + i", "0");
    mi.evaluate("i", &item.to_string());
    mi.request(&format!("-data-evaluate-expression {in_first} spare"), &[r#"value="777""#]);
    Ok(())
}

fn a_variable_object_keeps_its_lane(client: &Client) -> Outcome {
    let (mut mi, _server) = mi::connect(client, &debuggee("owners.hip")?, false)?;
    mi.request(r#"-break-insert -c "i == 198" owners.hip:13"#, &[]);
    mi.resume("-exec-continue", &["breakpoint-hit"]);
    mi.request("-var-create edited * spare", &[r#"value="-198""#]);
    mi.request("-var-create expanded * &x", &[]);
    mi.evaluate("$lane = 3", "3");
    mi.request("-var-list-children --all-values expanded", &[r#"value="1980""#]);
    mi.request("-var-assign edited 777", &[]);
    mi.evaluate("spare", "-195");
    mi.evaluate("$lane = 6", "6");
    mi.evaluate("spare", "777");
    Ok(())
}

fn a_variable_object_keeps_its_block(client: &Client) -> Outcome {
    need_software_gpu()?;
    let (mut mi, _server) = mi::connect(client, &debuggee("owners.hip")?, false)?;
    mi.request("-break-insert owners.hip:13", &[]);
    mi.resume("-exec-continue", &["breakpoint-hit"]);
    let threads = mi.request("-thread-info", &[]);
    let [first, second] = [0, 1].map(|block| {
        let name = format!("block ({block},0,0) wave 0");
        field(threads.split("},{").find(|thread| thread.contains(&name)).unwrap(), "id")
    });
    let mut select = |thread: &str, commands: &[(&str, &str)]| {
        mi.request(&format!("-thread-select {thread}"), &[]);
        mi.request(r#"-interpreter-exec console "frame function owners""#, &[]);
        for (command, expected) in commands {
            mi.request(command, &[expected]);
        }
    };
    select(
        &second,
        &[
            ("-var-create edited * common", r#"value="101""#),
            ("-var-create expanded * &common", "0x"),
        ],
    );
    select(
        &first,
        &[
            ("-var-list-children --all-values expanded", r#"value="101""#),
            ("-var-assign edited 777", r#"value="777""#),
            ("-data-evaluate-expression common", r#"value="100""#),
        ],
    );
    select(&second, &[("-data-evaluate-expression common", r#"value="777""#)]);
    Ok(())
}

fn a_watchpoint_stays_on_its_wave(client: &Client) -> Outcome {
    for (command, block, thread) in
        [("watch -l x", 0, 65), ("watch -l x", 1, 1), ("watch x", 1, 70)]
    {
        let mut gdb = all_waves_initialized(client)?;
        select(&mut gdb, 0, 1);
        gdb.run(command);
        select(&mut gdb, block, thread);
        assert_eq!(changes(&continue_to_the_end(&mut gdb)), ["10 11", "11 13"], "{command}");
    }
    Ok(())
}

fn each_wave_has_its_own_watchpoint(client: &Client) -> Outcome {
    for command in ["watch -l x", "watch x"] {
        let mut gdb = all_waves_initialized(client)?;
        for thread in [1, 65] {
            select(&mut gdb, 0, thread);
            gdb.run(command);
        }
        let seen = changes(&continue_to_the_end(&mut gdb));
        assert_eq!(seen, ["10 11", "11 13", "650 651", "651 653"], "{command}");
    }
    Ok(())
}

fn each_block_has_its_own_watchpoint(client: &Client) -> Outcome {
    let mut gdb = all_waves_initialized(client)?;
    for block in [0, 1] {
        select(&mut gdb, block, 1);
        gdb.run("watch -l common");
    }
    assert_eq!(changes(&continue_to_the_end(&mut gdb)), ["100 1100", "101 1101"]);
    Ok(())
}

/// Stores an address in the kernel's pointer, alone or with the 80 bytes of its struct. Returns
/// whether the server refused.
fn store_pointer(gdb: &mut Gdb, address: &str, in_struct: bool) -> bool {
    let mut command = format!("set var parcel.pointer = {address}");
    if in_struct {
        gdb.run("set $copy = parcel");
        gdb.run(&format!("set $copy.pointer = {address}"));
        command = "set var parcel = $copy".into();
    }
    let reply = gdb.check(&command, &[&format!(r"{REFUSED}|\A\(gdb\) \z")]);
    pattern(REFUSED).unwrap().is_match(&reply)
}

/// `out[70]` is what that work-item's pointer points to, plus 100. Left alone, it points to 703.
fn a_stored_address_is_refused_or_translated(client: &Client) -> Outcome {
    for (address, value) in [("&spare", -70), ("&common", 1100)] {
        for in_struct in [false, true] {
            let mut gdb = stopped_at(client, 13, "i == 70")?;
            let value = if store_pointer(&mut gdb, address, in_struct) { 703 } else { value };
            let result = format!(r"out\[70\] is {},", value + 100);
            gdb.check("continue", &["!signal", "exited normally"]);
            gdb.process.close_input();
            assert_says(&gdb.process.said_in_all(), &[&result]);
        }
    }
    Ok(())
}

/// No lane can reach another's private memory, nor the host any lane's; `threadIdx` is in no memory.
fn an_address_that_the_program_cannot_use_is_refused(client: &Client) -> Outcome {
    let mut gdb = stopped_at(client, 13, "i == 70")?;
    gdb.run("set $lane = 3");
    gdb.run("set $others = &spare");
    gdb.run("set $lane = 6");
    for address in ["(int *) &threadIdx", "$others"] {
        for in_struct in [false, true] {
            assert!(store_pointer(&mut gdb, address, in_struct), "{address} was stored");
            gdb.check("print *parcel.pointer", &["= 700$"]);
        }
    }
    gdb.run("thread 1");
    gdb.run("frame function main");
    gdb.check("set var kept = $others", &[REFUSED]);
    gdb.check("print kept", &[r"= \(int \*\) 0x0$"]);
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

/// With no gdb there, a stop at the launch would pass for a crash, and use up the snapshot.
fn break_on_launch_ends_with_its_connection(client: &Client) -> Outcome {
    let (program, directory) = (debuggee("faults.hip")?, tempfile::tempdir().unwrap());
    let records = directory.path().join("records");
    // Other tests have jobs on this node too.
    let name = directory.path().file_name().unwrap().to_str().unwrap().replace('.', "");
    let mut command = server::command();
    command.env("WAVESTUB_RECORDS", &records);
    command.args(["run", "--gpu", &settings::gpu(), "--hold", "--job", &name, "--snapshot"]);
    command.arg(directory.path().join("snapshots")).args([&program.path, "null"]);
    let mut job = Process::spawn(command);
    job.expect("is held");

    let mut gdb = Gdb::open(client, &program)?;
    let variable = format!("WAVESTUB_RECORDS={}", records.display());
    let arguments = ["connect", "--job", &name, "--rank", "0"].map(String::from);
    gdb.run(&pipe_command_with("remote", &[variable], &arguments));
    gdb.run("monitor break-on-launch on");
    gdb.check("detach", &["detached"]);
    assert_eq!(job.capture(r"has crashed with (\w+), and left a snapshot"), "SIGSEGV");
    assert!(!job.wait().success());
    Ok(())
}

fn the_log_tells_of_run_control(client: &Client) -> Outcome {
    let mut program = debuggee("owners.hip")?;
    program.server_options.push("--debug".into());
    let (mut gdb, mut server) = Gdb::over_tcp(client, &program)?;
    gdb.run("break owners.hip:13 if i == 70");
    gdb.check("continue", &["Breakpoint 1, owners"]);
    gdb.check("next", &[r"^14\t"]);
    gdb.check("next", &[r"^15\t"]);
    gdb.check("continue", &["exited normally"]);
    let log = server.process.said_in_all();
    // A wave's stop, its resumption, and a guess at what gdb meant.
    for topic in [r"debugger\S*: .*(?i:wave)", r"debugger\S*: .*(?i:resum|step)", r"intent\S*: "] {
        assert_says(&log, &[&format!("^wavestub::.*{topic}")]);
    }
    Ok(())
}
