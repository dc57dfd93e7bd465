//! What runs on this machine, for a user who is looking for something to attach to.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::User;

/// Column names and values.
pub type Row = Vec<(&'static str, String)>;

/// One of gdb's `info os` tables; with no name, the list of them.
pub fn table(name: &str) -> Option<Vec<Row>> {
    let kind = |name: &str, description: &str, title: &str| {
        vec![("Type", name.into()), ("Description", description.into()), ("Title", title.into())]
    };
    let processes = || numbered(Path::new("/proc"));
    Some(match name {
        "" => vec![
            kind("processes", "Listing of all processes", "Processes"),
            kind("threads", "Listing of all threads", "Threads"),
        ],
        "processes" => processes().iter().map(|(pid, path)| process(*pid, path)).collect(),
        "threads" => processes().iter().flat_map(|(pid, path)| threads(*pid, path)).collect(),
        _ => return None,
    })
}

fn numbered(directory: &Path) -> Vec<(u32, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.filter_map(|e| Some((e.file_name().to_str()?.parse().ok()?, e.path()))).collect();
    entries.sort();
    entries
}

fn text(path: PathBuf) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default())
        .replace('\0', " ")
        .trim_end()
        .into()
}

fn core(thread: &Path) -> Option<u32> {
    text(thread.join("stat")).rsplit_once(") ")?.1.split(' ').nth(36)?.parse().ok()
}

fn process(pid: u32, path: &Path) -> Row {
    let owner = fs::metadata(path).ok().and_then(|file| User::from_uid(file.uid().into()).ok()?);
    let command = Some(text(path.join("cmdline"))).filter(|command| !command.is_empty());
    let mut cores: Vec<_> =
        numbered(&path.join("task")).iter().filter_map(|(_, path)| core(path)).collect();
    cores.sort_unstable();
    cores.dedup();
    vec![
        ("pid", pid.to_string()),
        ("user", owner.map_or("UNKNOWN".into(), |user| user.name)),
        ("command", command.unwrap_or_else(|| format!("[{}]", text(path.join("comm"))))),
        ("cores", cores.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
    ]
}

fn threads(pid: u32, path: &Path) -> Vec<Row> {
    let row = |(tid, thread): &(u32, PathBuf)| {
        vec![
            ("pid", pid.to_string()),
            ("command", text(path.join("comm"))),
            ("tid", tid.to_string()),
            ("core", core(thread).map_or("-1".into(), |core| core.to_string())),
        ]
    };
    numbered(&path.join("task")).iter().map(row).collect()
}
