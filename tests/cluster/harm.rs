//! What a server must leave alone, whom the software GPU must serve, and when silence is a failure.

use nix::sys::signal::{Signal, kill};

use crate::site::*;
use crate::support::program::Program;
use crate::support::trial::Outcome;
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    another_tool_can_attach,
    a_debugger_finds_the_programs_own_code_and_handlers,
    a_look_at_the_stacks_interrupts_no_call,
    a_crash_is_not_overtaken_by_an_exit,
    a_process_without_its_main_thread_ends,
    the_server_keeps_no_descriptor,
    the_server_writes_into_no_data,
    the_server_outlives_the_signals_that_the_job_survives,
    a_set_user_id_program_keeps_its_privilege,
    hip_is_found_by_any_name,
    a_program_behind_the_loader_is_debugged,
    a_plugin_without_the_software_gpu_is_pointed_out,
    a_hip_program_keeps_its_habits,
    a_hip_program_runs_under_the_sanitizers,
    children_that_use_no_gpu_notice_nothing,
    atomics_on_registered_memory_are_atomic,
    descriptors_suffice_or_their_lack_is_told,
    stacks_needs_few_descriptors,
    a_check_says_what_it_has_checked,
    a_child_with_no_variables_is_checked,
    the_doctor_passes_only_programs,
    a_snapshot_replaces_only_a_snapshot,
    a_snapshot_leaves_untouched_memory_alone,
    a_wide_watchpoint_changes_nothing,
];

const JOB: &str = "host/job.c";
const OBSERVER: &str = "observer.c -w -g -pthread -o program";
const HABITS: &str = "harm/habits.hip";
const SIM: &str = "wavestub run --gpu sim --wait 0s";
const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

fn install_plugin() -> Outcome {
    let plugin = Program::new("harm/plugin.hip").flags(["-shared", "-fPIC"]).build_or_skip()?;
    std::fs::copy(plugin, path("plugin.so")).unwrap();
    build("cc", "opener.c -g -o opener")
}

fn another_tool_can_attach() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    let mut gdb = connect_here(&format!("wavestub --attach - {}", job.pid()))?;
    gdb.check("bt", &["await_line"]);
    assert_says(&call("wavestub stacks").1, &["already tracing"]);
    gdb.quit();
    await_reply("wavestub stacks", &["await_line"]);
    Ok(())
}

fn a_debugger_finds_the_programs_own_code_and_handlers() -> Outcome {
    install(JOB)?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    let status = format!("cat /proc/{}/status", job.pid());
    for _ in 0..2 {
        let mut gdb = connect_here(&format!("wavestub connect --pid {}", job.pid()))?;
        gdb.check("x/2i execve", &["syscall", "!jmp"]);
        assert_says(&succeed(&status), &[r"SigCgt:\s\w*000$"]);
        gdb.quit();
        await_reply(&status, &[r"TracerPid:\s0"]);
    }
    kill(job.pid(), Signal::SIGBUS).unwrap();
    job.expect("has crashed with SIGBUS");
    Ok(())
}

fn a_look_at_the_stacks_interrupts_no_call() -> Outcome {
    let script = "import ctypes; c = ctypes.CDLL(None); e = c.epoll_create1(0); b = ctypes.c_buffer(b'\\1', 12); \
                  c.epoll_ctl(e, 1, 0, b); print('waiting', flush=True); print('result', c.epoll_wait(e, b, 1, -1))";
    let mut job = start(&format!("wavestub run /usr/bin/python3 -c \"{script}\""));
    job.expect("waiting");
    await_reply("wavestub stacks", &["epoll_wait"]);
    job.send_line("");
    assert_eq!(job.capture(r"result (\S+)\n"), "1");
    Ok(())
}

/// The server is stopped until the main thread has come to its end.
fn a_crash_is_not_overtaken_by_an_exit() -> Outcome {
    build("cc", OBSERVER)?;
    let mut job = start("wavestub run ./program race");
    job.expect("waiting");
    let server = server_of(&job);
    kill(server, Signal::SIGSTOP).unwrap();
    job.send_line("");
    job.expect("ending");
    kill(server, Signal::SIGCONT).unwrap();
    job.expect("has crashed with SIGSEGV");
    Ok(())
}

fn a_process_without_its_main_thread_ends() -> Outcome {
    build("cc", OBSERVER)?;
    let mut job = start("wavestub run ./program leaderless");
    job.expect("waiting");
    await_reply(&format!("cat /proc/{}/status", job.pid()), &["zombie"]);
    let mut gdb = connect_here("wavestub connect --rank 0")?;
    job.send_line("");
    gdb.check("continue", &["exited with code 04"]);
    assert_ends_with(&mut job, 4);
    Ok(())
}

fn the_server_writes_into_no_data() -> Outcome {
    build("cc", OBSERVER)?;
    call(
        "wavestub run --wait 1ms ./program data; wavestub run --wait 1ms sh -c 'exec ./program null 2>log'",
    );
    assert_says(&succeed("cat data log"), &[r"\Adatawavestub: rank 0 .* has crashed"]);
    assert_eq!(succeed("cat data"), "data");
    Ok(())
}

fn the_server_keeps_no_descriptor() -> Outcome {
    install(HABITS)?;
    // The pipe must end, although the daemon needs its server for ever.
    let daemon = "setsid sleep 999 </dev/null >/dev/null 2>&1 &";
    assert_eq!(succeed(&format!("{SIM} program system '{daemon}' 2>&1 | cat")), "");
    let mut job =
        start("sh -c \"wavestub run sh -c 'exec sleep 999 >&- 2>&-' 2>&1 | (cat; echo ended)\"");
    job.expect("ended");
    Ok(())
}

fn the_server_outlives_the_signals_that_the_job_survives() -> Outcome {
    install(HABITS)?;
    let mut job = start(&format!("{SIM} sh -c 'echo waiting; read line; program clearenv'"));
    job.expect("waiting");
    for signal in (1..=64).filter(|it| ![libc::SIGKILL, libc::SIGSTOP, 32, 33].contains(it)) {
        succeed(&format!("kill -{signal} {}", server_of(&job)));
    }
    assert_eq!(ranks()[0]["state"], "running");
    job.send_line("");
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn a_set_user_id_program_keeps_its_privilege() -> Outcome {
    need_root()?;
    succeed(
        "mkdir own && mount -t tmpfs -o mode=755 none own && cp $(command -v id) own && chmod u+s own/id",
    );
    assert_says(
        &succeed(&format!("{NOBODY} wavestub run own/id -u")),
        &["^0$", "cannot be debugged"],
    );
    assert_eq!(succeed(&format!("{NOBODY} wavestub run sh -c 'own/id -u; id -u'")), "0\n65534\n");
    Ok(())
}

fn hip_is_found_by_any_name() -> Outcome {
    install_plugin()?;
    for how in [
        "dlopen libamdhip64.so",
        "dlopen libamdhip64.so.7",
        "dlopen /opt/absent/lib/libamdhip64.so.6.2.60200",
        "dlopen ./plugin.so dlopen libamdhip64.so",
        "dlmopen ./plugin.so",
        "dlopen ./plugin.so dlmopen ./plugin.so",
    ] {
        succeed(&format!("{SIM} opener {how}"));
    }
    let script = "import ctypes; exit(ctypes.CDLL('./plugin.so').work(1))";
    assert_eq!(succeed(&format!("{SIM} /usr/bin/python3 -c \"{script}\"")), "finished\n");
    Ok(())
}

fn a_program_behind_the_loader_is_debugged() -> Outcome {
    install("saxpy.hip")?;
    succeed("mkdir machine");
    let (bare, command) =
        ("env WAVESTUB_MACHINE=machine wavestub", "/lib64/ld-linux-x86-64.so.2 ./program");
    assert_says(&succeed(&format!("{bare} run {command}")), &["PASS"]);
    let mut gdb = connect_here(&format!("{bare} - {command}"))?;
    gdb.check("break saxpy.hip:7 if i == 70", &["pending"]);
    gdb.check("continue", &["saxpy.hip:7"]);
    gdb.check("print threadIdx.x + blockIdx.x * blockDim.x", &["= 70$"]);
    Ok(())
}

fn a_plugin_without_the_software_gpu_is_pointed_out() -> Outcome {
    install_plugin()?;
    succeed("mkdir machine");
    let mut gdb =
        connect_here("env WAVESTUB_MACHINE=machine wavestub - ./opener dlopen ./plugin.so")?;
    gdb.check("continue", &["give --gpu sim"]);
    Ok(())
}

fn a_hip_program_keeps_its_habits() -> Outcome {
    install(HABITS)?;
    for habit in ["closefrom", "clearenv", "fork"] {
        succeed(&format!("{SIM} program {habit}"));
    }
    Ok(())
}

fn a_hip_program_runs_under_the_sanitizers() -> Outcome {
    let object = Program::new(HABITS).flags(["-c", "-fPIC"]).build_or_skip()?;
    for sanitizer in ["address", "thread"] {
        succeed(&format!("c++ -fsanitize={sanitizer} {} -lamdhip64 -o program", object.display()));
        for run in [SIM, "wavestub run --gpu sim --snapshot kept"] {
            assert_eq!(succeed(&format!("setarch -R {run} program clearenv")), "");
            assert_says(
                &succeed(&format!("setarch -R {run} program fork")),
                &["pinned value is 1 "],
            );
        }
    }
    Ok(())
}

fn children_that_use_no_gpu_notice_nothing() -> Outcome {
    need_root()?;
    install(HABITS)?;
    build("cc -fsanitize=address", "observer.c -w -pthread -o checked")?;
    build("musl-gcc", "observer.c -w -o other")?;
    for child in [
        "checked storm 1",
        "other storm 1",
        &format!("{NOBODY} true"),
        "unshare --pid --fork --mount-proc true",
    ] {
        assert_eq!(succeed(&format!("{SIM} program system '{child}'")), "", "{child}");
    }
    let (status, said) = call(&format!("wavestub run --check memory {NOBODY} ./program clearenv"));
    assert_says(&said, &["cannot reach the software GPU"]);
    assert_ne!(status, 0);
    Ok(())
}

fn atomics_on_registered_memory_are_atomic() -> Outcome {
    install("harm/registered.hip")?;
    assert_says(&succeed(&format!("{SIM} program")), &["^0 of [1-9]"]);
    Ok(())
}

fn descriptors_suffice_or_their_lack_is_told() -> Outcome {
    install(HABITS)?;
    assert_eq!(succeed(&format!("ulimit -n 256; {SIM} program team")), "");
    write("nest", "exec program system '. ./nest'");
    let (status, said) = call(&format!("ulimit -n 64; {SIM} sh nest"));
    assert_says(&said, &["raise `ulimit -Hn`"]);
    assert_ne!(status, 0);
    Ok(())
}

fn stacks_needs_few_descriptors() -> Outcome {
    install(JOB)?;
    let mut jobs = Vec::from_iter(
        (0..24).map(|n| start(&format!("wavestub run --job j --rank {n} program wait"))),
    );
    jobs.iter_mut().for_each(|job| drop(job.expect("waiting")));
    assert_says(&succeed("ulimit -n 20; wavestub stacks"), &["24 ranks: 0-23"]);
    Ok(())
}

fn a_check_says_what_it_has_checked() -> Outcome {
    install(HABITS)?;
    let check = |rest: &str| call(&format!("wavestub run --gpu sim --check memory {rest}"));
    let twice = "sh -c 'program clearenv; program closefrom'";
    assert_eq!(check(twice), (0, "wavestub: checked 2 launches\n".into()));
    let (status, said) = check("program overrun");
    assert_says(&said, &[r"(?s)invalid write.*\nwavestub: checked 1 launch\n\z"]);
    assert_eq!(status, 66);
    build("cc -static -s", "observer.c -w -pthread -o stripped")?;
    for idle in ["echo", "program nothing", "stripped storm 0"] {
        let (status, said) = check(idle);
        assert_says(&said, &["checked 0 launches, since no kernel ran", "--allow-unchecked"]);
        assert_eq!((status, check(&format!("--allow-unchecked {idle}")).0), (66, 0), "{idle}");
    }
    assert_eq!(check("sh -c 'exit 3'").0, 3);
    build("cc", "observer.c -w -pthread -o sandboxed")?;
    for hidden in
        ["sandboxed then 'program overrun'", "sandboxed then true", "wavestub run program overrun"]
    {
        assert_eq!(check(hidden).0, 66, "{hidden}");
    }
    let (status, said) =
        check("sh -c '(program system \"echo; sleep 999\" 2>/dev/null &) | read line'");
    assert_says(&said, &["1 process is still using the GPU"]);
    assert_eq!(status, 66);
    assert_says(&check("stripped null").1, &["checked 0 launches"]);
    Ok(())
}

fn a_child_with_no_variables_is_checked() -> Outcome {
    install(HABITS)?;
    let script =
        "import subprocess; print(subprocess.run(['./program', 'overrun'], env={}).returncode)";
    let (status, said) =
        call(&format!("wavestub run --gpu sim --check memory /usr/bin/python3 -c \"{script}\""));
    assert_says(&said, &["^66$", "invalid write", "checked 1 launch"]);
    assert_eq!(status, 66);
    Ok(())
}

fn the_doctor_passes_only_programs() -> Outcome {
    write("main.c", "int absent(void); int main() { return absent(); }");
    succeed(
        "cc -c main.c && echo 'int absent() {}' | cc -shared -x c - -o libabsent.so && cc main.o -L. -labsent -o lonely
         printf '#!/absent\\n' >script && chmod +x script && cp /bin/true plain && chmod -x plain",
    );
    for (file, why) in [
        ("main.c", "is no program"),
        ("main.o", "is no program"),
        ("plain", "may not be executed"),
        ("script", "needs /absent"),
        ("lonely", "needs libabsent.so"),
    ] {
        let (status, said) = call(&format!("wavestub doctor ./{file}"));
        assert_says(&said, &[why, "Not ready"]);
        assert_eq!(status, 1);
    }
    assert_says(&succeed("LD_LIBRARY_PATH=. wavestub doctor ./lonely"), &["Ready"]);
    Ok(())
}

fn a_snapshot_replaces_only_a_snapshot() -> Outcome {
    write("notes.txt", "precious");
    let mut gdb = connect_here("wavestub - /bin/true")?;
    gdb.check("monitor snapshot notes.txt", &["no snapshot has that name"]);
    for arguments in ["a b.wavesnap", "\"a b.wavesnap\" --limit 1M", "--limit=1M 'a b.wavesnap'"] {
        gdb.check(&format!("monitor snapshot {arguments}"), &[r"Wrote .*/a b.wavesnap \("]);
    }
    assert_eq!(succeed("cat notes.txt"), "precious");
    Ok(())
}

fn a_snapshot_leaves_untouched_memory_alone() -> Outcome {
    install("harm/pool.hip")?;
    let mut job = start("wavestub run --gpu sim --hold program");
    job.expect("is held");
    let mut gdb = connect_here("wavestub connect --rank 0")?;
    gdb.run("break pool.hip:3");
    gdb.check("continue", &["pool.hip:3"]);
    gdb.check("monitor snapshot pool.wavesnap", &["Wrote"]);
    let blocks = succeed(&format!(
        "find /proc/{}/fd -lname '*gpu-memory*' | xargs stat -Lc %b",
        server_of(&job)
    ));
    assert!(
        blocks.trim().parse::<u64>().unwrap() < 1 << 15,
        "the GPU's memory takes {blocks} blocks"
    );
    Ok(())
}

fn a_wide_watchpoint_changes_nothing() -> Outcome {
    for (name, expected) in
        [("wide-segv", "handler ran"), ("wide-uring", "read gave 5|no io_uring")]
    {
        build("cc", &format!("{name}.c -w -g -pthread -o program"))?;
        let mut gdb = connect_here("wavestub - ./program")?;
        gdb.run("handle SIGSEGV nostop noprint pass");
        gdb.run("tbreak main");
        gdb.run("continue");
        gdb.check("watch s.watched", &["Hardware watchpoint"]);
        gdb.check("continue", &[expected, "exited normally"]);
    }
    Ok(())
}
