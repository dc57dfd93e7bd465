//! gdbserver's ways to be started and reached.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use nix::pty::openpty;
use nix::sys::termios;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::program::Program;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Test, debuggee, named, run_basics};

pub const TESTS: &[Test] = named![
    named_gdbserver,
    selftest,
    started_with_sigchld_ignored,
    serial_line,
    bare_name_and_expanded_wrapper,
    waiting_for_the_port_ends_nothing,
    programs_of_32_bits_are_refused,
];

fn named_gdbserver(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    // Beside the server, so that a hard link can stand for a copy.
    let directory = tempfile::tempdir_in(settings::server().parent().unwrap()).unwrap();
    let name = directory.path().join("gdbserver");
    let links: [fn(&Path, &Path) -> std::io::Result<()>; 2] =
        [|from, to| fs::hard_link(from, to), |from, to| std::os::unix::fs::symlink(from, to)];
    for link in links {
        link(&settings::server(), &name).unwrap();
        let version = Command::new(&name).arg("--version").output().unwrap().stdout;
        assert!(version.starts_with(b"GNU gdbserver (replaced by wavestub"));
        let target = format!("| {} - {}", name.display(), program.path);
        run_basics(&mut Gdb::open(client, &program)?, &target);
        fs::remove_file(&name).unwrap();
    }
    Ok(())
}

fn selftest(_: &Client) -> Outcome {
    for (option, count) in [("--selftest", 4), ("--selftest=breakpoint", 2)] {
        let output = server::command().arg(option).output().unwrap();
        let last = format!("Ran {count} unit tests, 0 failed\n");
        assert!(output.status.success() && output.stdout.ends_with(last.as_bytes()), "{output:?}");
    }
    Ok(())
}

fn started_with_sigchld_ignored(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let server = settings::server();
    let target = format!("| env --ignore-signal=CHLD {} - {}", server.display(), program.path);
    run_basics(&mut Gdb::open(client, &program)?, &target);
    Ok(())
}

/// Two pseudo-terminals, and a cable between them.
fn serial_line(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let ends = [(); 2].map(|()| openpty(None, None).unwrap());
    for (from, to) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
        let mut settings = termios::tcgetattr(&from.slave).unwrap();
        settings.local_flags.remove(termios::LocalFlags::ECHO);
        termios::tcsetattr(&from.slave, termios::SetArg::TCSANOW, &settings).unwrap();
        let [mut from, mut to] = [from, to].map(|end| File::from(end.master.try_clone().unwrap()));
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    }
    let [ours, theirs] = [0, 1].map(|end| nix::unistd::ttyname(&ends[end].slave).unwrap());
    let mut command = server::command();
    command.arg(&ours).arg(&program.path);
    let mut server = Process::spawn(command);
    server.expect("^Remote debugging using /dev/pts/");
    run_basics(&mut Gdb::open(client, &program)?, theirs.to_str().unwrap());
    server.expect("^Child exited with status 0\n");
    Ok(())
}

fn bare_name_and_expanded_wrapper(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let mut command = server::command();
    command.current_dir(Path::new(&program.path).parent().unwrap()).env("OUTER", "value");
    command.args(["--wrapper", "env INNER=$OUTER", "--", TcpServer::COMM, "basics"]);
    let mut server = Process::spawn(command);
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&format!("target remote 127.0.0.1:{}", server.capture(r"port (\d+)\n")));
    gdb.run("tbreak main");
    gdb.run("continue");
    gdb.check(r#"print (char *) getenv("INNER")"#, &[r#""value""#]);
    Ok(())
}

fn waiting_for_the_port_ends_nothing(client: &Client) -> Outcome {
    let mut server = TcpServer::start(&["--allow-other-users", "--multi", TcpServer::COMM]);
    drop(TcpStream::connect(&server.address).unwrap());
    server.process.expect("^Listening on port");
    let mut gdb = Gdb::spawn(client.command()?);
    gdb.run(&format!("target extended-remote {}", server.address));
    gdb.run("monitor exit");
    server.expect_clean_exit();
    Ok(())
}

fn programs_of_32_bits_are_refused(client: &Client) -> Outcome {
    let program =
        Debuggee::to_run(&Program::new("host/narrow.c").flags(["-m32", "-static", "-nostdlib"]))?;
    if !Command::new(&program.path).status().is_ok_and(|status| status.code() == Some(32)) {
        return Err(Skip("this kernel runs no 32-bit programs".into()));
    }
    let output = server::command().args([TcpServer::COMM, &program.path]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"32-bit programs are not supported"), "{output:?}");

    let mut server = TcpServer::start(&[TcpServer::COMM, "/usr/bin/env", &program.path]);
    let mut gdb = Gdb::spawn(client.command()?);
    gdb.run(&format!("target remote {}", server.address));
    gdb.check("continue", &["32-bit programs are not supported"]);
    gdb.quit();
    server.expect_clean_exit();
    Ok(())
}
