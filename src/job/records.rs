//! Files that tell other nodes, through a shared home directory, where a user's ranks are.
//!
//! A record is only a hint: what is shown comes from the server that it leads to.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::{Rank, State};

const DIRECTORY_VARIABLE: &str = "WAVESTUB_RECORDS";
const MAX_RECORD_SIZE: u64 = 1 << 16;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub rank: Rank,
    /// A name that is the same for processes that see the same processes.
    view: String,
    #[serde(skip)]
    path: PathBuf,
}

fn directory() -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state =
        || variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    std::path::absolute(variable(DIRECTORY_VARIABLE).or_else(|| Some(state()?.join("wavestub")))?)
        .ok()
}

fn view() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{}/{}", boot.trim(), fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino()))
}

/// Whether no other user can have written a file.
fn is_private(file: &fs::Metadata) -> bool {
    file.uid() == geteuid().as_raw() && file.mode() & 0o022 == 0
}

impl Record {
    pub fn write(rank: &Rank) -> io::Result<Self> {
        let directory = directory().ok_or(io::ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        if !is_private(&fs::metadata(&directory)?) {
            return Err(io::Error::other(format!("others may write to {}", directory.display())));
        }
        let path = directory.join(format!("{}.{}.{}.json", rank.job, rank.rank, rank.server));
        let record =
            Self { rank: Rank { state: State::Unreachable, ..rank.clone() }, view: view(), path };
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(&record.path)?;
        io::Write::write_all(&mut file, &serde_json::to_vec(&record)?)?;
        Ok(record)
    }

    /// The records that are this user's own.
    pub fn all() -> Vec<Self> {
        let directory =
            directory().filter(|path| fs::metadata(path).is_ok_and(|it| is_private(&it)));
        let entries = directory.into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter_map(|entry| Self::read(&entry.path())).collect()
    }

    fn read(path: &Path) -> Option<Self> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)
            .ok()?;
        file.metadata().ok().filter(|file| file.is_file() && is_private(file))?;
        let record: Self =
            serde_json::from_reader(io::BufReader::new(file.take(MAX_RECORD_SIZE))).ok()?;
        let names = [&record.rank.job, &record.rank.node, &record.rank.launch()];
        let is_plain = names.iter().all(|name| !name.is_empty() && Rank::plain(name) == **name);
        is_plain.then(|| Self { path: path.into(), ..record })
    }

    /// Whether the record's server would be among this process's neighbours, if it lived.
    pub fn is_from_here(&self) -> bool {
        self.view == view()
    }

    pub fn age(&self) -> Duration {
        let written = fs::metadata(&self.path).and_then(|file| file.modified());
        written.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
