//! What a check of this machine or of a program finds, and the files that checks read.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Ok,
    /// Debugging works, with less to show or with less hardware.
    Warning,
    Problem,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        }
    }
}

/// Something that debugging needs.
#[derive(Clone, Copy, Debug)]
pub struct Check<'a> {
    /// `AREA.SUBJECT`. Scripts go by it, so it never changes.
    pub name: &'static str,
    pub needed: &'a str,
}

impl Check<'_> {
    pub fn ok(self, found: impl Into<String>) -> Finding {
        let (needed, found) = (self.needed.into(), found.into());
        Finding { check: self.name, status: Status::Ok, found, needed, remedy: None }
    }

    pub fn warning(self, found: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { status: Status::Warning, remedy: Some(remedy.into()), ..self.ok(found) }
    }

    pub fn problem(self, found: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { status: Status::Problem, ..self.warning(found, remedy) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub found: String,
    pub needed: String,
    pub remedy: Option<String>,
}

impl Finding {
    /// Makes a problem a warning, where the user can do without what it concerns.
    pub fn soften(&mut self) {
        self.status = self.status.min(Status::Warning);
    }
}

/// One line, or three if there is something to do.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<8} {}", self.status.name(), self.found)?;
        match &self.remedy {
            Some(remedy) => write!(f, "\n{0:9}needed: {1}\n{0:9}remedy: {remedy}", "", self.needed),
            None => Ok(()),
        }
    }
}

pub fn has_problem(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.status == Status::Problem)
}

/// The findings for several GPUs, of which one that works is enough.
pub fn any_one_of(gpus: Vec<Vec<Finding>>) -> Vec<Finding> {
    let is_one_usable = gpus.iter().any(|findings| !has_problem(findings));
    let mut findings = gpus.concat();
    if is_one_usable {
        findings.iter_mut().for_each(Finding::soften);
    }
    findings
}

/// The kernel's account of the hardware.
#[derive(Clone, Debug)]
pub struct Machine {
    root: Option<PathBuf>,
}

impl Machine {
    pub fn here() -> Self {
        // Tests name a directory whose `sys`, `dev` and `proc` stand in for the real ones.
        #[cfg(debug_assertions)]
        if let Some(root) = std::env::var_os("WAVESTUB_MACHINE").filter(|root| !root.is_empty()) {
            return Self { root: Some(root.into()) };
        }
        Self { root: None }
    }

    /// Whether the machine's devices are plain files, which answer no `ioctl`.
    pub fn is_made_up(&self) -> bool {
        self.root.is_some()
    }

    fn locate(&self, path: &str) -> PathBuf {
        self.root.as_deref().unwrap_or(Path::new("/")).join(path.trim_start_matches('/'))
    }

    /// The machine's name, for a finding that must be mended on this node of many.
    pub fn name(&self) -> String {
        self.read("/proc/sys/kernel/hostname").unwrap_or_else(|| "this node".into())
    }

    pub fn has(&self, path: &str) -> bool {
        self.locate(path).exists()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        Some(fs::read_to_string(self.locate(path)).ok()?.trim().to_owned())
    }

    /// The paths of a directory's entries, in the order in which the kernel numbers them.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.locate(directory)).into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| format!("{directory}/{}", entry.file_name().display())).collect();
        paths.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
        paths
    }

    /// The bus addresses of a vendor's display controllers and accelerators.
    pub fn gpus_on_bus(&self, vendor: u16) -> Vec<String> {
        let is_gpu = |device: &String| {
            let class = self.read(&format!("{device}/class")).unwrap_or_default();
            self.read(&format!("{device}/vendor")) == Some(format!("{vendor:#06x}"))
                && (class.starts_with("0x03") || class.starts_with("0x12"))
        };
        let devices = self.list("/sys/bus/pci/devices").into_iter().filter(is_gpu);
        devices.filter_map(|device| Some(device.rsplit_once('/')?.1.to_owned())).collect()
    }

    /// Opens a device as a GPU's runtime would. `passing` says how to give it to a container.
    pub fn open_device(
        &self,
        name: &'static str,
        path: &str,
        passing: &str,
    ) -> (Finding, Option<File>) {
        let check = Check { name, needed: &format!("{path}, open to reading and writing") };
        let error = match File::options().read(true).write(true).open(self.locate(path)) {
            Ok(file) => return (check.ok(format!("{path} can be opened")), Some(file)),
            Err(error) => error,
        };
        let finding = match error.raw_os_error() {
            Some(libc::ENOENT) => check.problem(
                format!("{path} does not exist, though the driver is loaded"),
                format!("pass it to the container: {passing}"),
            ),
            Some(libc::EACCES) => {
                check.problem(format!("this user may not open {path}"), self.way_in(path))
            }
            Some(libc::EPERM) => check.problem(
                format!("the device rules of this container or job forbid {path}"),
                format!("run inside the job step that has the GPU, or in a container: {passing}"),
            ),
            _ => check.problem(
                format!("{path} cannot be opened: {}", describe(&error)),
                "look for the driver's complaint in `dmesg`",
            ),
        };
        (finding, None)
    }

    fn way_in(&self, path: &str) -> String {
        use std::os::unix::fs::MetadataExt;
        let id = fs::metadata(self.locate(path)).map_or(0, |file| file.gid());
        let group = nix::unistd::Group::from_gid(id.into()).ok().flatten();
        let name = group.map_or(id.to_string(), |group| group.name);
        format!(
            "join its group with `sudo usermod -aG {name} $USER` and log in again; for a \
             container, --group-add {id}"
        )
    }
}

/// The system's words for an error, without its number.
pub fn describe(error: &io::Error) -> String {
    let errno = error.raw_os_error().map(nix::errno::Errno::from_raw);
    errno.map_or_else(|| error.to_string(), |errno| errno.desc().into())
}
