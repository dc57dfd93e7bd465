//! The gdb commands that show one lane, and the parser of what they print.

use std::sync::LazyLock;

use regex::Regex;

use super::source::triple;

/// Defines `by-backtrace` and `by-frame`, which show the same things in two ways.
pub const DEFINITIONS: [&str; 4] = [
    "define position\n\
     printf \"lane %d of %d, active %d\\n\", $lane, warpSize, $exec >> $lane & 1\n\
     printf \"threadIdx %d,%d,%d \", threadIdx.x, threadIdx.y, threadIdx.z\n\
     printf \"blockIdx %d,%d,%d\\n\", blockIdx.x, blockIdx.y, blockIdx.z\n\
     end",
    "define variables\ninfo args\ninfo locals\nend",
    "define by-backtrace\nposition\nbacktrace -full\nend",
    "define by-frame\nposition\nframe apply all -c variables\nend",
];
pub const COMMANDS: [&str; 2] = ["by-backtrace", "by-frame"];

static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#" block \(([\d,]+)\) wave (\d+)""#));
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"lane (\d+) of (\d+), active (\d)\nthreadIdx ([\d,]+) blockIdx ([\d,]+)")
});
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^#\d+ +(0x\w+ in )?(\w+) \((.*)\) at (\S+):(\d+)$"));

fn regex(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// A scalar or an array. A refused element is `None`.
pub type Value = Vec<Option<f64>>;

pub struct ShownFrame {
    pub function: String,
    pub line: usize,
    pub variables: Vec<(String, Value)>,
}

pub struct View {
    /// The block in the name of gdb's thread.
    pub named_block: [usize; 3],
    /// The flat index that follows from that name's wave and from `$lane`.
    pub index: usize,
    pub width: usize,
    pub thread_idx: [usize; 3],
    pub block_idx: [usize; 3],
    pub is_active: bool,
    /// The frames in the program's own file, the kernel's first.
    pub frames: Vec<ShownFrame>,
    /// Whether the last of those is frame 0, and not the caller of code in a header.
    pub is_innermost: bool,
    /// Whether it is also at the start of a line.
    pub is_at_line_start: bool,
}

impl View {
    /// Reads what `thread apply` prints for one thread, unless it shows no work-item.
    pub fn parse(text: &str, file: &str) -> Option<Self> {
        let [block, wave] = NAME.captures(text)?.extract().1;
        let [lane, width, active, thread_idx, block_idx] = POSITION.captures(text)?.extract().1;
        let number = |text: &str| text.parse::<usize>().unwrap();
        let mut view = Self {
            named_block: triple(block),
            index: number(wave) * number(width) + number(lane),
            width: number(width),
            thread_idx: triple(thread_idx),
            block_idx: triple(block_idx),
            is_active: active == "1",
            frames: vec![],
            is_innermost: false,
            is_at_line_start: false,
        };
        let mut is_in_file = false;
        for line in text.lines() {
            if line.starts_with('#') {
                let frame = FRAME.captures(line).filter(|frame| frame[4].ends_with(file));
                is_in_file = frame.is_some();
                let Some(frame) = frame else { continue };
                if line.starts_with("#0 ") {
                    (view.is_innermost, view.is_at_line_start) = (true, frame.get(1).is_none());
                }
                let variables = frame[3].split(", ").filter_map(|it| variable(it, "=")).collect();
                let (function, line) = (frame[2].into(), number(&frame[5]));
                view.frames.insert(0, ShownFrame { function, line, variables });
            } else if is_in_file && let Some(variable) = variable(line.trim_start(), " = ") {
                view.frames[0].variables.push(variable);
            }
        }
        Some(view)
    }
}

fn variable(text: &str, separator: &str) -> Option<(String, Value)> {
    let (name, text) = text.split_once(separator)?;
    name.chars().all(char::is_alphabetic).then(|| (name.into(), value(text)))
}

/// What is neither a number nor a refusal becomes NaN, which equals no right value.
pub fn value(text: &str) -> Value {
    if text.starts_with('<') {
        return vec![None];
    }
    let element = |text: &str| (!text.starts_with('<')).then(|| text.parse().unwrap_or(f64::NAN));
    text.trim_matches(['{', '}']).split(", ").map(element).collect()
}
