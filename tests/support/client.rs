//! The builds of gdb that the server is tested with.

use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::settings::{find_executable, is_thorough, list, root, tool_cache};
use super::trial::{Outcome, Skip, missing};

/// The gdb on `PATH`, then the ones that `scripts/test` unpacks.
const DEFAULT_CLIENTS: [&str; 5] = ["gdb", "debian-16", "debian-18", "conda-16", "conda-18"];
const OLDEST_CLIENT: &str = "debian-10";

/// Something that a gdb can lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Xml,
    Python,
    /// Version 13 or later.
    Gdb13,
}

impl FromStr for Feature {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "xml" => Ok(Self::Xml),
            "python" => Ok(Self::Python),
            "gdb13" => Ok(Self::Gdb13),
            _ => Err(format!("unknown gdb feature `{name}`")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Client {
    pub name: String,
    configuration: Arc<OnceLock<String>>,
}

impl Client {
    /// The clients to test with. The first is the one for tests that use only one.
    pub fn all() -> Vec<Self> {
        Self::chosen_or(&DEFAULT_CLIENTS)
    }

    /// [`Self::all`] and the oldest gdb, for tests that take a sample.
    pub fn with_oldest() -> Vec<Self> {
        Self::chosen_or(&[&DEFAULT_CLIENTS[..], &[OLDEST_CLIENT]].concat())
    }

    fn chosen_or(usual: &[&str]) -> Vec<Self> {
        let chosen = list("WAVESTUB_TEST_GDBS").filter(|names| !names.is_empty());
        let names = chosen.unwrap_or_else(|| usual.iter().map(|name| name.to_string()).collect());
        names.into_iter().map(|name| Self { name, configuration: Arc::default() }).collect()
    }

    pub fn executable(&self) -> Result<PathBuf, Skip> {
        self.find().ok_or_else(|| missing(&self.name))
    }

    fn find(&self) -> Option<PathBuf> {
        let unpacked = tool_cache().join(&self.name).join("bin/gdb");
        if unpacked.is_file() { Some(unpacked) } else { find_executable(&self.name) }
    }

    /// A command that starts this gdb untouched by the user's own settings.
    pub fn command(&self) -> Result<Command, Skip> {
        let mut command = Command::new(self.executable()?);
        command.args(["-nx", "-q"]).current_dir(root()).env_remove("DEBUGINFOD_URLS");
        // Where the C library's debug information is installed, reading it is most of a session.
        if !is_thorough() {
            command.arg("--init-eval-command=set debug-file-directory");
        }
        Ok(command)
    }

    pub fn has(&self, feature: Feature) -> Result<bool, Skip> {
        let mut gdb = self.command()?;
        let configuration = self.configuration.get_or_init(|| {
            let output = gdb.arg("--configuration").output().expect("gdb starts");
            String::from_utf8_lossy(&output.stdout).into_owned()
        });
        Ok(configuration.contains(match feature {
            Feature::Xml => "--with-expat",
            Feature::Python => "--with-python",
            // Version 13 began to list this choice, whichever way it was made.
            Feature::Gdb13 => "able-threading",
        }))
    }

    /// Whether this gdb is installed, and was built without `feature`.
    pub fn lacks(&self, feature: Feature) -> bool {
        self.find().is_some() && matches!(self.has(feature), Ok(false))
    }

    pub fn require(&self, feature: Feature) -> Outcome {
        match self.has(feature)? {
            true => Ok(()),
            false => Err(Skip(format!("{} lacks {feature:?}", self.name))),
        }
    }
}
