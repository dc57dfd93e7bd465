//! The server's own output: lines for the user, and a log that can be switched on while it runs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use log::{Level, LevelFilter, Log, Metadata, Record};

/// The log target for packets.
pub const PACKETS: &str = "packets";
/// Takes an `env_logger` filter, for more choice than gdbserver's switches give.
const VARIABLE: &str = "WAVESTUB_LOG";

#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// Everything but packets.
    Threads,
    Packets,
}

static TOPICS: [AtomicBool; 2] = [AtomicBool::new(false), AtomicBool::new(false)];
static TIMESTAMPS: AtomicBool = AtomicBool::new(false);
static FILE: Mutex<Option<File>> = Mutex::new(None);

type Writer = Box<dyn Fn(&[u8]) + Send + Sync>;
/// What takes the place of standard error.
static REDIRECTION: OnceLock<Writer> = OnceLock::new();

/// Whether the environment asks for a log.
pub fn is_asked_for() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// Writes to standard error, which may well be closed.
pub fn tell(text: &(impl AsRef<[u8]> + ?Sized)) {
    match (text.as_ref(), REDIRECTION.get()) {
        ([], _) => {}
        (bytes, Some(write)) => write(bytes),
        (bytes, None) => drop(io::stderr().write_all(bytes)),
    }
}

/// From now on, hands what would go to standard error to a function, a panic's message included.
pub fn redirect(write: impl Fn(&[u8]) + Send + Sync + 'static) {
    let _ = REDIRECTION.set(Box::new(write));
    std::panic::set_hook(Box::new(|panic| tell(&printable(&format!("wavestub: {panic}\n")))));
}

/// Text that cannot give orders to a terminal.
pub fn printable(text: &str) -> String {
    let tame = |c: char| {
        if c.is_control() && c != '\n' && c != '\t' {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    text.chars().map(tame).collect()
}

struct Logger(env_logger::Logger);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let topic = match metadata.target() {
            PACKETS => Some(Topic::Packets),
            target => target.starts_with("wavestub").then_some(Topic::Threads),
        };
        topic.is_some_and(|topic| TOPICS[topic as usize].load(Relaxed)) || self.0.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().ok().filter(|_| TIMESTAMPS.load(Relaxed));
        let now = now.map(|now| format!("{:.6} ", now.as_secs_f64())).unwrap_or_default();
        let source = if record.level() <= Level::Warn { "wavestub" } else { record.target() };
        let line = printable(&format!("{now}{source}: {}\n", record.args()));
        match FILE.lock().as_deref_mut() {
            Ok(Some(file)) => drop(file.write_all(line.as_bytes())),
            _ => tell(&line),
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    let chosen = env_logger::Env::new().filter_or(VARIABLE, "wavestub=error");
    let logger = env_logger::Builder::from_env(chosen).build();
    log::set_max_level(logger.filter());
    let _ = log::set_logger(Box::leak(Box::new(Logger(logger))));
}

pub fn enable(topic: Topic, enabled: bool) {
    TOPICS[topic as usize].store(enabled, Relaxed);
    if enabled {
        log::set_max_level(LevelFilter::Trace);
    }
}

/// Takes gdbserver's list of components, in which a leading `-` turns one off.
pub fn choose(components: &str) -> Result<(), String> {
    for item in components.split(',') {
        let name = item.strip_prefix('-').unwrap_or(item);
        let topics: &[Topic] = match name {
            "all" => &[Topic::Threads, Topic::Packets],
            "threads" | "event-loop" => &[Topic::Threads],
            "remote" => &[Topic::Packets],
            _ => {
                return Err(format!(
                    "unknown debug option '{name}'; there are all, threads, remote and event-loop"
                ));
            }
        };
        for topic in topics.iter() {
            enable(*topic, name == item);
        }
    }
    Ok(())
}

/// Returns gdbserver's words for what it did.
pub fn set_format(options: &str) -> Result<String, String> {
    let mut text = String::new();
    TIMESTAMPS.store(false, Relaxed);
    for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        text += match option {
            "all" => "All extra debug format options enabled.\n",
            "none" => "All extra debug format options disabled.\n",
            "timestamp" => "Timestamps will be added to debug output.\n",
            _ => return Err(format!("Unknown debug-format argument: \"{option}\"")),
        };
        TIMESTAMPS.store(option != "none", Relaxed);
    }
    Ok(text)
}

/// An empty path means standard error.
pub fn set_file(path: &Path) -> Result<(), String> {
    let file = (!path.as_os_str().is_empty()).then(|| File::create(path)).transpose();
    let file =
        file.map_err(|error| format!("cannot write the log to {}: {error}", path.display()))?;
    FILE.lock()
        .into_iter()
        .next()
        .map(|mut slot| *slot = file)
        .ok_or_else(|| "the log is broken".into())
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn an_escape_sequence_becomes_text() {
        assert_eq!(printable("a\x1b[2Jb\n"), "a\\u{1b}[2Jb\n");
    }
}
