//! Keeps a session's calls of the driver in a file, and answers them from one with no GPU.
//! This is for tests, and is left out of a release build.
//!
//! A recording is a row of scenes. An event or a call that changes a warp or memory begins one,
//! and these must come again in the same order. Within a scene the other calls may come in any
//! order and number, since they depend on when host threads happen to stop.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::BorrowedFd;
use std::path::Path;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use nix::unistd::Pid;
use rmpv::Value;

use super::request::{Answer, Argument, Driver, Function, Request, status};
use super::types::EVENT_SIZE;
use crate::gpu::{Error, Result};

/// Names the file to record to.
const RECORD: &str = "WAVESTUB_NVIDIA_RECORD";
/// Names the recording that answers in place of the driver.
const REPLAY: &str = "WAVESTUB_NVIDIA_REPLAY";

/// The calls that ask about a whole device, whose answer may be that nothing is there.
const DEVICE_QUERIES: [Function; 3] =
    [Function::GetDeviceInfo, Function::ReadDeviceExceptionState, Function::ReadSmException];

/// The calls whose answers hold in any scene that has none of its own.
const LASTING: [Function; 2] = [Function::GetDeviceInfoSizes, Function::ReadCodeMemory];

pub fn is_replaying() -> bool {
    std::env::var_os(REPLAY).is_some()
}

/// A stand-in for the driver of this program, if a replay has been asked for.
pub fn replayer(program: Pid) -> Result<Option<Box<dyn Driver>>> {
    let Some(path) = std::env::var_os(REPLAY) else { return Ok(None) };
    Ok(Some(Box::new(Replayer::new(Path::new(&path), program)?)))
}

/// The driver, behind a recorder if a recording has been asked for.
pub fn record_if_asked(driver: Box<dyn Driver>) -> Result<Box<dyn Driver>> {
    let Some(path) = std::env::var_os(RECORD) else { return Ok(driver) };
    Ok(Box::new(Recorder::new(driver, Path::new(&path))?))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Event,
    Change,
    /// A call without which the next event cannot come.
    Prerequisite,
    Question,
}

fn role(function: u64) -> Role {
    use Function as F;
    let is = |functions: &[F]| functions.iter().any(|other| *other as u64 == function);
    let writes =
        [F::WriteParamMemory, F::WriteSharedMemory, F::WriteLocalMemory, F::WriteGlobalMemory];
    let sets =
        [F::WriteRegister, F::WritePredicates, F::WriteUniformRegister, F::WriteUniformPredicates];
    if is(&[F::GetNextEvent]) {
        Role::Event
    } else if is(&[F::SingleStepWarp, F::ResumeWarpsUntilPc]) || is(&writes) || is(&sets) {
        Role::Change
    } else if is(&[F::AcknowledgeSyncEvents, F::SetBreakpoint, F::UnsetBreakpoint]) {
        Role::Prerequisite
    } else {
        Role::Question
    }
}

/// A request as the file has it: the function, then a number or bytes for each argument.
fn encode(request: &Request) -> Vec<u8> {
    let arguments = request.arguments.iter().map(|argument| match argument {
        Argument::Value(value) => Value::from(*value),
        Argument::In(bytes) => Value::from(&bytes[..]),
        Argument::Out(size) => Value::from(*size),
        Argument::Callback => Value::Nil,
    });
    let mut bytes = Vec::new();
    let _ = rmpv::encode::write_value(&mut bytes, &arguments.collect());
    bytes
}

/// Writes a gzipped row of MessagePack arrays: function, arguments, status, outputs.
struct Recorder {
    driver: Box<dyn Driver>,
    file: GzEncoder<File>,
}

impl Recorder {
    fn new(driver: Box<dyn Driver>, path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|error| cannot("write", path, &error))?;
        Ok(Self { driver, file: GzEncoder::new(file, Compression::default()) })
    }
}

fn cannot(verb: &str, path: &Path, error: &dyn std::fmt::Display) -> Error {
    Error::Lost(format!("cannot {verb} the recording {}: {error}", path.display()))
}

impl Driver for Recorder {
    fn call(&mut self, request: Request) -> Result<Answer> {
        let (function, arguments) = (request.function as u64, encode(&request));
        let answer = self.driver.call(request)?;
        if role(function) != Role::Event || answer.status == status::OK {
            let outputs = answer.clone().trimmed().outputs.into_iter().map(Value::from).collect();
            let entry = Value::Array(vec![
                function.into(),
                arguments.into(),
                answer.status.into(),
                outputs,
            ]);
            rmpv::encode::write_value(&mut self.file, &entry)
                .map_err(|error| Error::Lost(format!("cannot write the recording: {error}")))?;
        }
        Ok(answer)
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        self.driver.notifier()
    }

    fn take_notification(&mut self) -> bool {
        self.driver.take_notification()
    }
}

type Key = (u64, Vec<u8>);

#[derive(Debug, Default)]
struct Scene {
    opening: Option<(Key, Answer)>,
    /// The answers to each call, of which the last serves again and again.
    answers: HashMap<Key, VecDeque<Answer>>,
    /// The calls that must still be made before the next event.
    prerequisites: HashSet<Key>,
    ends_running: bool,
}

struct Replayer {
    scene: Scene,
    coming: VecDeque<Scene>,
    /// The answers that hold in every scene.
    lasting: HashMap<Key, Answer>,
    is_running: bool,
    /// The program, until it has come to rest in the stand-in for the driver.
    starting: Option<Pid>,
}

impl Replayer {
    fn new(path: &Path, program: Pid) -> Result<Self> {
        let mut coming = read_scenes(path).map_err(|error| cannot("read", path, &error))?;
        let answers = coming.iter().flat_map(|scene| &scene.answers);
        let lasting = answers.filter(|(key, _)| LASTING.iter().any(|it| *it as u64 == key.0));
        let lasting =
            lasting.filter_map(|(key, all)| Some((key.clone(), all.front()?.clone()))).collect();
        Ok(Self {
            scene: coming.pop_front().unwrap_or_default(),
            coming,
            lasting,
            is_running: true,
            starting: Some(program),
        })
    }

    fn next_opening(&self) -> Option<&Key> {
        self.coming.front()?.opening.as_ref().map(|(key, _)| key)
    }

    fn answer(&mut self, key: &Key) -> Option<Answer> {
        let role = role(key.0);
        if self.next_opening() == Some(key) && (role == Role::Change || self.take_notification()) {
            self.scene = self.coming.pop_front()?;
            return self.scene.opening.take().map(|(_, answer)| answer);
        }
        self.scene.prerequisites.remove(key);
        self.is_running = running_after(key.0).unwrap_or(self.is_running);
        let recorded = self.scene.answers.get_mut(key);
        match role {
            // The driver is asked first about the host's addresses too, and those differ by machine.
            _ if recorded.is_none() && key.0 == Function::ReadGlobalMemory as u64 => {
                Some(Answer { status: status::BAD_ACCESS, outputs: Vec::new() })
            }
            Role::Event => {
                Some(Answer { status: status::NO_EVENT, outputs: vec![vec![0; EVENT_SIZE]] })
            }
            // Recordings from before this was asked are of GPUs that have so many.
            _ if recorded.is_none() && key.0 == Function::GetNumUniformRegisters as u64 => {
                Some(Answer { status: status::OK, outputs: vec![vec![63]] })
            }
            // A host thread has stopped between two events, when no warp was resident, or the clock
            // has called for a search for faults.
            _ if recorded.is_none() && DEVICE_QUERIES.iter().any(|it| *it as u64 == key.0) => {
                Some(Answer::default())
            }
            _ if recorded.is_none() && self.lasting.contains_key(key) => {
                self.lasting.get(key).cloned()
            }
            _ if running_after(key.0).is_some() => Some(Answer::default()),
            _ => recorded
                .and_then(|all| if all.len() > 1 { all.pop_front() } else { all.front().cloned() }),
        }
    }
}

fn running_after(function: u64) -> Option<bool> {
    let is = |other: Function| other as u64 == function;
    (is(Function::ResumeDevice) || is(Function::SuspendDevice)).then(|| is(Function::ResumeDevice))
}

fn read_scenes(path: &Path) -> io::Result<VecDeque<Scene>> {
    let mut file = BufReader::new(MultiGzDecoder::new(File::open(path)?));
    let (mut scenes, mut scene, mut is_running) = (VecDeque::new(), Scene::default(), true);
    while !io::BufRead::fill_buf(&mut file)?.is_empty() {
        let entry = rmpv::decode::read_value(&mut file).map_err(io::Error::other)?;
        let (key, answer) = decode(&entry).ok_or_else(|| io::Error::other("it is damaged"))?;
        is_running = running_after(key.0).unwrap_or(is_running);
        match role(key.0) {
            Role::Event | Role::Change => {
                let next = Scene { opening: Some((key, answer)), ..Scene::default() };
                scenes.push_back(Scene {
                    ends_running: is_running,
                    ..std::mem::replace(&mut scene, next)
                });
            }
            role => {
                if role == Role::Prerequisite {
                    scene.prerequisites.insert(key.clone());
                }
                scene.answers.entry(key).or_default().push_back(answer);
            }
        }
    }
    scenes.push_back(scene);
    Ok(scenes)
}

fn decode(entry: &Value) -> Option<(Key, Answer)> {
    let [function, arguments, status, outputs] = &entry.as_array()?[..] else { return None };
    let outputs = outputs.as_array()?.iter().map(|bytes| bytes.as_slice().map(<[u8]>::to_vec));
    let answer = Answer {
        status: status.as_u64()?.try_into().ok()?,
        outputs: outputs.collect::<Option<_>>()?,
    };
    Some(((function.as_u64()?, arguments.as_slice()?.to_vec()), answer))
}

impl Driver for Replayer {
    fn call(&mut self, request: Request) -> Result<Answer> {
        let answer = self.answer(&(request.function as u64, encode(&request)));
        let missing = || Error::Lost(format!("the recording has no answer here to {request:x?}"));
        Ok(answer.ok_or_else(missing)?.padded(&request))
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// No event comes while the program may yet stop in the loader. If it did so in the middle of
    /// a step, gdb would ask about the warp at a place where the recording has no answers.
    fn take_notification(&mut self) -> bool {
        if let Some(pid) = self.starting {
            let call = std::fs::read_to_string(format!("/proc/{pid}/syscall"));
            if call.map_or(true, |call| call.starts_with(&format!("{} ", libc::SYS_pause))) {
                self.starting = None;
            }
        }
        self.starting.is_none() && self.is_ready()
    }

    fn is_ready(&self) -> bool {
        self.next_opening().is_some_and(|key| role(key.0) == Role::Event)
            && self.scene.prerequisites.is_empty()
            && (self.is_running || !self.scene.ends_running)
    }
}
