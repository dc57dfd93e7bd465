//! Names and writes the snapshots of a rank.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Result;
use crate::debugger::{Debugger, ThreadRef};
use crate::job::Rank;
use crate::snapshot::Summary;

/// Where a rank's snapshots go.
#[derive(Clone, Debug)]
pub struct SnapshotDirectory {
    directory: PathBuf,
    limit: Option<u64>,
}

impl SnapshotDirectory {
    /// Fails now, and not at the fault, if nothing can be written there.
    pub fn new(directory: &Path, limit: Option<u64>) -> Result<Self> {
        let prepare = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            nix::unistd::access(directory, nix::unistd::AccessFlags::W_OK)?;
            std::fs::canonicalize(directory)
        };
        let directory = prepare().map_err(|error: std::io::Error| {
            format!("wavestub: cannot put snapshots in {}: {error}", directory.display())
        })?;
        Ok(Self { directory, limit })
    }

    /// Writes a snapshot of `thread`'s process under a name that no file has yet.
    pub fn take(
        &self,
        debugger: &mut Debugger,
        thread: ThreadRef,
        rank: &Rank,
        progress: &mut dyn FnMut(&str),
    ) -> Result<(PathBuf, Summary)> {
        let program = debugger.host().executable(thread.pid()).unwrap_or_default();
        let program = Rank::plain(&program.file_name().unwrap_or_default().to_string_lossy());
        let stem =
            format!("{program}.{}.rank{}.{}", Rank::plain(&rank.node), rank.rank, thread.pid());
        // In a container, the same node and pid come again.
        let names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}.{n}") });
        let mut paths = names.map(|name| self.directory.join(name + ".wavesnap"));
        let path = paths.find(|path| !path.exists()).unwrap_or_default();
        let summary = debugger.snapshot(thread, None, &path, self.limit, progress);
        summary.map(|summary| (path, summary)).map_err(|error| error.to_string())
    }
}
