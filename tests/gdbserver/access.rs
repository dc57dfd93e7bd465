//! Who may connect. Whatever is not loopback happens in network namespaces of the test's own.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, thread};

use nix::sched::{CloneFlags, unshare};

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::server::{self, TcpServer};
use crate::support::settings::find_executable;
use crate::support::trial::{Outcome, Skip, missing, need_root};
use crate::{Test, debuggee, named, run_basics};

pub const TESTS: &[Test] = named![
    only_the_address_given_is_bound,
    a_bare_port_is_everywhere,
    other_users_are_refused,
    other_users_can_be_let_in,
    allow_limits_other_machines,
    a_unix_socket_is_its_owners,
];

const NOBODY: u32 = 65534;
const REFUSED: &str = "Connection reset|Connection refused|connection closed|Broken pipe";

fn ip(arguments: &str) -> Outcome {
    let tool = find_executable("ip").ok_or_else(|| missing("ip"))?;
    let output = Command::new(tool).args(arguments.split(' ')).output().unwrap();
    let problem = String::from_utf8_lossy(&output.stderr);
    output.status.success().then_some(()).ok_or(Skip(format!("ip {arguments}: {problem}")))
}

/// Runs `work`, and what it starts, in a new network that has only loopback.
fn isolated<T: Send>(work: impl FnOnce() -> Result<T, Skip> + Send) -> Result<T, Skip> {
    let inside = || {
        unshare(CloneFlags::CLONE_NEWNET).map_err(|e| Skip(format!("no new network: {e}")))?;
        ip("link set lo up")?;
        work()
    };
    let result = thread::scope(|scope| scope.spawn(inside).join());
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Returns the server, and what it said up to `Listening on`.
fn listen(arguments: &[&str]) -> (Process, String) {
    let mut command = server::command();
    command.args(arguments);
    let mut server = Process::spawn(command);
    let said = server.expect("^Listening on .*\n");
    server.descendants();
    (server, said)
}

fn bare_gdb(client: &Client, user: u32) -> Result<Gdb, Skip> {
    let mut command = client.command()?;
    command.uid(user).current_dir("/").env("HOME", "/");
    command.args(["-ex", "set tcp auto-retry off"]);
    Ok(Gdb::spawn(command))
}

fn expect_admitted(gdb: &mut Gdb, address: &str) {
    gdb.run(&format!("target extended-remote {address}"));
    gdb.check("monitor help", &["monitor commands"]);
    gdb.run("disconnect");
}

fn expect_refused(gdb: &mut Gdb, address: &str) {
    gdb.check(&format!("target extended-remote {address}"), &[REFUSED]);
}

fn only_the_address_given_is_bound(client: &Client) -> Outcome {
    isolated(|| {
        let mut gdb = bare_gdb(client, 0)?;
        for (comm, open) in [
            ("127.0.0.1:2345", &["127.0.0.1", "localhost"][..]),
            ("[::1]:2345", &["[::1]"]),
            ("localhost:2345", &["127.0.0.1", "[::1]", "localhost"]),
            ("tcp6:localhost:2345", &["[::1]"]),
        ] {
            let (_server, said) = listen(&["--multi", comm]);
            assert_eq!(said, "Listening on port 2345\n");
            open.iter().for_each(|host| expect_admitted(&mut gdb, &format!("{host}:2345")));
            for host in ["127.0.0.1", "127.0.0.2", "[::1]"].iter().filter(|h| !open.contains(h)) {
                expect_refused(&mut gdb, &format!("{host}:2345"));
            }
        }
        Ok(())
    })
}

fn a_bare_port_is_everywhere(client: &Client) -> Outcome {
    isolated(|| {
        let (mut server, _) = listen(&["--multi", ":2345"]);
        let mut gdb = bare_gdb(client, 0)?;
        for host in ["", "localhost", "127.0.0.2", "[::1]"] {
            expect_admitted(&mut gdb, &format!("{host}:2345"));
        }
        server.expect(r"^Remote debugging from host ::1, port \d+\n");
        Ok(())
    })
}

/// A refusal does not use up `--once`.
fn other_users_are_refused(client: &Client) -> Outcome {
    need_root()?;
    let program = debuggee("host/basics.c")?;
    let mut server = TcpServer::start(&["--once", "localhost:0", &program.path]);
    let mut stranger = bare_gdb(client, NOBODY)?;
    for host in ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"] {
        expect_refused(&mut stranger, &server.address.replace("127.0.0.1", host));
        server.process.expect("refused a connection .*--allow-other-users");
    }
    run_basics(&mut Gdb::open(client, &program)?, &server.address);
    server.expect_clean_exit();
    Ok(())
}

fn other_users_can_be_let_in(client: &Client) -> Outcome {
    need_root()?;
    let mut stranger = bare_gdb(client, NOBODY)?;
    let server = TcpServer::start(&["--allow-other-users", "--multi", TcpServer::COMM]);
    expect_admitted(&mut stranger, &server.address);

    let mut command = server::command();
    command.args(["--multi", TcpServer::COMM]).env("SUDO_UID", NOBODY.to_string());
    let mut under_sudo = Process::spawn(command);
    let address = format!("127.0.0.1:{}", under_sudo.capture(r"port (\d+)\n"));
    expect_admitted(&mut stranger, &address);
    expect_refused(&mut bare_gdb(client, NOBODY - 1)?, &address);
    Ok(())
}

fn allow_limits_other_machines(client: &Client) -> Outcome {
    isolated(|| {
        let mut remote = isolated(|| bare_gdb(client, 0))?;
        ip(&format!("link add near type veth peer name far netns {}", remote.process.pid()))?;
        ip("address add 10.9.0.1/24 dev near")?;
        ip("link set near up")?;
        remote.run("shell ip address add 10.9.0.2/24 dev far && ip link set far up");

        for comm in [":2344", "10.9.0.1:2344"] {
            let (mut server, _) = listen(&["--multi", comm]);
            remote.check(
                "target extended-remote 10.9.0.1:2344",
                &["refused.*--allow 10.9.0.2 or WAVESTUB_ALLOW=10.9.0.2"],
            );
            server.expect("refused a connection from host 10.9.0.2, .*--allow 10.9.0.2 ");
            server.kill();
            server.wait();
        }
        let (mut server, _) = listen(&["--multi", "--allow", "10.9.1.0/24", ":2345"]);
        expect_refused(&mut remote, "10.9.0.1:2345");
        server.expect("refused a connection from host 10.9.0.2, .*--allow");
        // This machine's own address makes a peer no less local.
        expect_admitted(&mut bare_gdb(client, 0)?, "10.9.0.1:2345");
        expect_refused(&mut bare_gdb(client, NOBODY)?, "10.9.0.1:2345");

        let _server = listen(&["--multi", "--allow=10.9.1.0/24,10.9.0.2", ":2346"]);
        expect_admitted(&mut remote, "10.9.0.1:2346");
        let _server = TcpServer::start_with(
            &["WAVESTUB_ALLOW=fd00::/8, 10.9.0.0/24".into()],
            &["--multi", ":2347"],
        );
        expect_admitted(&mut remote, "10.9.0.1:2347");
        Ok(())
    })
}

fn a_unix_socket_is_its_owners(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket").display().to_string();
    let comm = format!("unix:{path}");
    drop(listen(&["--multi", &comm]));

    // The killed server's file is taken over, and a live server's is not.
    let program = debuggee("host/basics.c")?;
    let (mut server, _) = listen(&["--once", &comm, &program.path]);
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
    let second = server::command().args(["--multi", &comm]).output().unwrap();
    assert!(String::from_utf8_lossy(&second.stderr).contains("Address already in use"));
    if need_root().is_ok() {
        for file in [directory.path(), path.as_ref()] {
            fs::set_permissions(file, fs::Permissions::from_mode(0o777)).unwrap();
        }
        expect_refused(&mut bare_gdb(client, NOBODY)?, &path);
        server.expect("refused user 65534");
    }
    run_basics(&mut Gdb::open(client, &program)?, &path);
    assert!(server.wait().success() && !fs::exists(&path).unwrap());
    Ok(())
}
