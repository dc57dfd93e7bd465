//! Puts the frames of CPython's threads in place of the interpreter's own. py-spy reads them.

use std::ffi::OsStr;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use object::{Object, ObjectSymbol};
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use super::elf::Elf;
use super::files::Root;
use super::symbols::{Frame, Site};
use super::{Host, Pid, ThreadId, maps, namespace, procfs};

/// The function that runs bytecode. Even a stripped interpreter exports it.
const EVALUATOR: &str = "_PyEval_EvalFrameDefault";

/// The Python frames of one call of the evaluator, innermost first.
pub type Run = Vec<Frame>;

/// The interpreter in a process.
pub struct Python {
    pid: Pid,
    /// The file that has it, and the evaluator's parts there.
    file: PathBuf,
    evaluator: Vec<Range<u64>>,
    /// Made at the first use, when the interpreter has started.
    spy: Option<PythonSpy>,
}

/// The Python frames of a process's threads at one moment.
#[derive(Default)]
pub struct Threads(Vec<StackTrace>);

impl Python {
    /// `thread` is any that is alive.
    pub fn of(thread: ThreadId) -> Option<Self> {
        let process = PathBuf::from(format!("/proc/{}", thread.tid));
        let (root, program) = (Root::of(&process), std::fs::read_link(process.join("exe")).ok());
        let is_library = |name: &OsStr| name.as_encoded_bytes().starts_with(b"libpython");
        let code =
            maps::read(thread.tid).into_iter().filter(|it| it.is_executable).map(|it| it.name);
        let mut candidates = code
            .filter(|it| Some(it) == program.as_ref() || it.file_name().is_some_and(is_library));
        candidates.find_map(|file| {
            let evaluator = evaluator_in(&Elf::map(&maps::open(thread.tid, &root, &file)?)?)?;
            let pid = if procfs::is_dead(thread.pid) { thread.tid } else { thread.pid };
            Some(Self { pid, file, evaluator, spy: None })
        })
    }

    /// Whether a native stack is in Python code.
    pub fn runs_in(&self, sites: &[Site]) -> bool {
        sites.iter().any(|site| self.is_evaluator(site))
    }

    fn is_evaluator(&self, site: &Site) -> bool {
        site.file == self.file && self.evaluator.iter().any(|part| part.contains(&site.address))
    }

    /// The threads of interest must be stopped.
    pub fn threads(&mut self) -> Threads {
        let read = || {
            let blocking = LockingStrategy::AlreadyLocked;
            let config = Config { blocking, collect_thread_names: false, ..Config::default() };
            let spy =
                self.spy.take().map_or_else(|| PythonSpy::new(self.pid.as_raw(), &config), Ok);
            self.spy.insert(spy?).get_stack_traces()
        };
        // The program may have overwritten any of the interpreter's data.
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(Ok(traces)) => return Threads(traces),
            Ok(Err(error)) => log::info!("process {} has no Python frames: {error:#}", self.pid),
            Err(_) => {}
        }
        Threads::default()
    }

    /// A native stack with a thread's Python frames, and without the interpreter's own.
    pub fn merge(&self, native: &[Site], runs: Vec<Run>) -> Vec<Site> {
        if runs.is_empty() {
            return native.into();
        }
        let is_other = |site: &&Site| site.file != self.file;
        if native.iter().filter(|site| self.is_evaluator(site)).count() != runs.len() {
            // The unwinding has ended early, or a part of the evaluator has lost its name. It is not
            // known where the native frames between Python's belong.
            let (inner, outer) = (
                native.iter().take_while(|it| !self.is_evaluator(it)),
                native.rsplit(|it| it.file == self.file).next(),
            );
            let outer = outer.filter(|_| self.runs_in(native)).unwrap_or_default();
            let python = runs.into_iter().flatten().map(Site::from);
            return inner
                .filter(is_other)
                .cloned()
                .chain(python)
                .chain(outer.iter().cloned())
                .collect();
        }
        let (mut merged, mut runs) = (Vec::new(), runs.into_iter());
        for site in native {
            if self.is_evaluator(site) {
                merged.extend(runs.next().into_iter().flatten().map(Site::from));
            }
            merged.extend(Some(site).filter(is_other).cloned());
        }
        merged
    }
}

impl Threads {
    /// One thread's frames, innermost first.
    pub fn runs(&self, host: &mut dyn Host, thread: ThreadId) -> Vec<Run> {
        // Before 3.11 the interpreter knows a thread only by its `pthread_t`.
        let handle = host.describe(thread).handle;
        let is_it = |trace: &&StackTrace| match handle {
            Some(handle) => trace.thread_id == handle,
            None => {
                trace.os_thread_id == namespace::ids(thread.tid).last().map(|id| id.as_raw() as u64)
            }
        };
        let frames = self.0.iter().find(is_it).map(|trace| &trace.frames[..]).unwrap_or_default();
        let frame = |it: &py_spy::Frame| Frame {
            function: it.name.clone(),
            file: Some(it.filename.clone()),
            line: u32::try_from(it.line).ok().filter(|line| *line > 0),
            is_python: true,
        };
        let runs = frames.split_inclusive(|frame| frame.is_entry || frame.is_shim_entry);
        runs.map(|run| run.iter().map(frame).collect()).collect()
    }
}

fn evaluator_in(file: &Elf) -> Option<Vec<Range<u64>>> {
    let file = file.parse()?;
    let symbols = file.dynamic_symbols().chain(file.symbols()).filter(|it| it.is_definition());
    let parts = symbols.filter(|it| it.name().is_ok_and(|name| name.starts_with(EVALUATOR)));
    Some(Vec::from_iter(parts.map(|it| it.address()..it.address().saturating_add(it.size()))))
        .filter(|parts| !parts.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sites are `e` for the evaluator, `i` for the rest of the interpreter, or another file's name.
    fn merged(native: &str, runs: &[&str]) -> String {
        let python =
            Python { pid: Pid::this(), file: "i".into(), evaluator: vec![1..2, 5..6], spy: None };
        let site = |name: char| Site {
            file: name.to_string().replace('e', "i").into(),
            address: (name == 'e').into(),
            frame: None,
        };
        let runs = runs.iter().map(|run| run.chars().map(Frame::named).collect()).collect();
        let sites = python.merge(&Vec::from_iter(native.chars().map(site)), runs);
        let name = |site: &Site| {
            site.frame.as_ref().map_or(site.file.display().to_string(), |it| it.function.clone())
        };
        sites.iter().map(name).collect()
    }

    #[test]
    fn each_run_takes_the_place_of_its_evaluator() {
        assert_eq!(merged("aieibieic", &["12", "3"]), "a12b3c");
        assert_eq!(merged("aiec", &[]), "aiic");
    }

    #[test]
    fn no_python_frame_is_lost_where_the_two_do_not_fit() {
        assert_eq!(merged("aieibiiic", &["12", "3"]), "a123c");
        assert_eq!(merged("ab", &["12", "3"]), "ab123");
    }
}
