//! The tables of gdb's `info os`: what runs on this machine, and what it has open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Group, Pid, User, getpgid};

use super::procfs::numbers_in;
use super::sockets;

/// Column names and values. gdb's front ends know the names.
pub type Row = Vec<(String, String)>;

/// A name, a title, what it lists, and its rows.
type Table = (&'static str, &'static str, &'static str, fn() -> Vec<Row>);

const TABLES: [Table; 10] = [
    ("cpus", "CPUs", "cpus/cores on the system", cpus),
    ("files", "File descriptors", "file descriptors", || each_process(files)),
    ("modules", "Kernel modules", "loaded kernel modules", modules),
    ("msg", "Message queues", "message queues", || ipc("msg", QUEUE)),
    ("processes", "Processes", "processes", || each_process(process)),
    ("procgroups", "Process groups", "process groups", process_groups),
    ("semaphores", "Semaphores", "semaphores", || ipc("sem", SEMAPHORE)),
    ("shm", "Shared-memory regions", "shared-memory regions", || ipc("shm", SEGMENT)),
    ("sockets", "Sockets", "internet-domain sockets", internet_sockets),
    ("threads", "Threads", "threads", || each_process(threads)),
];

/// `types` is the list of tables.
pub fn table(name: &str) -> Option<Vec<Row>> {
    let describe = |(name, title, what, _): Table| {
        let description = format!("Listing of all {what}");
        row([("Type", name.into()), ("Description", description), ("Title", title.into())])
    };
    match name {
        "types" => Some(TABLES.map(describe).into()),
        _ => TABLES.iter().find(|table| table.0 == name).map(|table| table.3()),
    }
}

fn row<'a>(columns: impl IntoIterator<Item = (&'a str, String)>) -> Row {
    columns.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn numbered(directory: &Path) -> Vec<(i32, PathBuf)> {
    let entry = |number: i32| (number, directory.join(number.to_string()));
    let mut entries = Vec::from_iter(numbers_in(directory).map(entry));
    entries.sort();
    entries
}

fn each_process(rows: fn(i32, &Path) -> Vec<Row>) -> Vec<Row> {
    numbered(Path::new("/proc")).iter().flat_map(|(pid, path)| rows(*pid, path)).collect()
}

fn text(path: impl AsRef<Path>) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', " ").trim_end().into()
}

fn core(thread: &Path) -> Option<u32> {
    text(thread.join("stat")).rsplit_once(") ")?.1.split(' ').nth(36)?.parse().ok()
}

fn user(uid: u32) -> String {
    User::from_uid(uid.into()).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

fn command(pid: impl std::fmt::Display) -> String {
    text(format!("/proc/{pid}/comm"))
}

fn command_line(pid: i32) -> String {
    let line = text(format!("/proc/{pid}/cmdline"));
    if line.is_empty() { format!("[{}]", command(pid)) } else { line }
}

fn process(pid: i32, path: &Path) -> Vec<Row> {
    let Ok(directory) = fs::metadata(path) else { return Vec::new() };
    let mut cores: Vec<_> =
        numbered(&path.join("task")).iter().filter_map(|(_, path)| core(path)).collect();
    cores.sort_unstable();
    cores.dedup();
    vec![row([
        ("pid", pid.to_string()),
        ("user", user(directory.uid())),
        ("command", command_line(pid)),
        ("cores", cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
    ])]
}

fn process_groups() -> Vec<Row> {
    let member = |(pid, _)| Some((getpgid(Some(Pid::from_raw(pid))).ok()?.as_raw(), pid));
    let mut members: Vec<_> = numbered(Path::new("/proc")).into_iter().filter_map(member).collect();
    members.retain(|(group, _)| *group > 0);
    members.sort_by_key(|&(group, pid)| (group, pid != group));
    let describe = |(group, pid): (i32, i32)| {
        row([
            ("pgid", group.to_string()),
            ("leader command", command(group)),
            ("pid", pid.to_string()),
            ("command line", command_line(pid)),
        ])
    };
    members.into_iter().map(describe).collect()
}

fn threads(pid: i32, path: &Path) -> Vec<Row> {
    let describe = |(tid, thread): (i32, PathBuf)| {
        row([
            ("pid", pid.to_string()),
            ("command", command(pid)),
            ("tid", tid.to_string()),
            ("core", core(&thread).map_or("-1".into(), |core| core.to_string())),
        ])
    };
    numbered(&path.join("task")).into_iter().map(describe).collect()
}

fn files(pid: i32, path: &Path) -> Vec<Row> {
    let describe = |(descriptor, link): (i32, PathBuf)| {
        Some(row([
            ("pid", pid.to_string()),
            ("command", command(pid)),
            ("file descriptor", descriptor.to_string()),
            ("name", fs::read_link(link).ok()?.display().to_string()),
        ]))
    };
    numbered(&path.join("fd")).into_iter().filter_map(describe).collect()
}

fn cpus() -> Vec<Row> {
    let describe = |paragraph: &str| {
        let fields = paragraph.lines().filter_map(|line| line.split_once(':'));
        row(fields.map(|(name, value)| (name.trim(), value.trim().into())))
    };
    text("/proc/cpuinfo").split("\n\n").map(describe).collect()
}

fn modules() -> Vec<Row> {
    const COLUMNS: [&str; 6] = ["name", "size", "num uses", "dependencies", "status", "address"];
    let describe = |line: &str| {
        row(COLUMNS.into_iter().zip(line.split(' ').map(|v| v.trim_start_matches("0x").into())))
    };
    text("/proc/modules").lines().map(describe).collect()
}

fn internet_sockets() -> Vec<Row> {
    const STATES: &str = "UNKNOWN ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT \
                          CLOSE CLOSE_WAIT LAST_ACK LISTEN CLOSING";
    let describe = |socket: sockets::Socket, protocol: &str| {
        row([
            ("local address", socket.local.ip().to_string()),
            ("local port", socket.local.port().to_string()),
            ("remote address", socket.remote.ip().to_string()),
            ("remote port", socket.remote.port().to_string()),
            ("state", STATES.split(' ').nth(socket.state).unwrap_or("UNKNOWN").into()),
            ("user", user(socket.user.as_raw())),
            ("family", if socket.local.is_ipv4() { "INET" } else { "INET6" }.into()),
            ("protocol", protocol.into()),
        ])
    };
    let of = |(table, name)| sockets::list(table).into_iter().map(move |s| describe(s, name));
    [("tcp", "STREAM"), ("udp", "DGRAM")].into_iter().flat_map(of).collect()
}

/// The columns of the files in `/proc/sysvipc`, in order.
const SEGMENT: &str = "key,shmid,permissions,size,creator command,last op. command,num attached,\
    user,group,creator user,creator group,last shmat() time,last shmdt() time,last shmctl() time";
const SEMAPHORE: &str = "key,semid,permissions,num semaphores,user,group,creator user,\
    creator group,last semop() time,last semctl() time";
const QUEUE: &str = "key,msqid,permissions,num used bytes,num messages,last msgsnd() command,\
    last msgrcv() command,user,group,creator user,creator group,last msgsnd() time,\
    last msgrcv() time,last msgctl() time";

fn ipc(file: &str, columns: &'static str) -> Vec<Row> {
    let spell = |(name, value): (&'static str, &str)| {
        let value = match (name.rsplit(' ').next(), value.parse::<u32>()) {
            (Some("command"), _) => command(value),
            (Some("user"), Ok(uid)) => user(uid),
            (Some("group"), Ok(gid)) => {
                Group::from_gid(gid.into()).ok().flatten().map_or(value.into(), |group| group.name)
            }
            (Some("time"), Ok(0)) => String::new(),
            (Some("time"), Ok(seconds)) => {
                let elapsed = std::time::Duration::from_secs(seconds.into());
                humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + elapsed).to_string()
            }
            _ => value.into(),
        };
        (name, value)
    };
    let describe = |line: &str| row(columns.split(',').zip(line.split_whitespace()).map(spell));
    text(format!("/proc/sysvipc/{file}")).lines().skip(1).map(describe).collect()
}
