//! Reads a code object from where AMD's runtime has loaded it: a file, or the program's memory.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use crate::diagnosis::describe;
use crate::host::files::Root;

/// A limit far above the size of any real code object.
const MAX_IMAGE_SIZE: u64 = 4 << 30;

/// Why a code object cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("its name is not understood")]
    Name,
    #[error("its size is not given")]
    NoSize,
    #[error("a size of {0} is absurd")]
    Size(u64),
    #[error("the program has freed it")]
    Freed,
    #[error("{0}")]
    Memory(String),
    #[error("{}", describe(.0))]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Elf(#[from] object::Error),
}

/// The bytes that a URI of the runtime's names. `read` fills a buffer from the program's memory, and says
/// whether all of it is there.
pub fn fetch(
    pid: Pid,
    uri: &[u8],
    read: impl FnOnce(u64, &mut [u8]) -> Result<bool, String>,
) -> Result<Vec<u8>, Unreadable> {
    let Source { file, offset, size } = Source::parse(uri).ok_or(Unreadable::Name)?;
    let buffer = |size| match size {
        ..=MAX_IMAGE_SIZE => Ok(vec![0; size as usize]),
        _ => Err(Unreadable::Size(size)),
    };
    let Some(path) = file else {
        let mut image = buffer(size.ok_or(Unreadable::NoSize)?)?;
        let is_whole = read(offset, &mut image).map_err(Unreadable::Memory)?;
        return if is_whole { Ok(image) } else { Err(Unreadable::Freed) };
    };
    let root = Root::of(Path::new(&format!("/proc/{pid}")));
    // A relative name is the program's own, from its own directory.
    let directory = std::fs::read_link(format!("/proc/{pid}/cwd"));
    let file = root.open_to_read(&directory.unwrap_or_default().join(path))?;
    let rest = file.metadata()?.len().saturating_sub(offset);
    let mut image = buffer(size.unwrap_or(rest))?;
    file.read_exact_at(&mut image, offset)?;
    Ok(image)
}

/// Where a code object's bytes are: in a file, or else in the program's memory.
#[derive(Debug, PartialEq, Eq)]
struct Source {
    file: Option<PathBuf>,
    offset: u64,
    size: Option<u64>,
}

impl Source {
    fn parse(uri: &[u8]) -> Option<Self> {
        let end = uri.iter().position(|byte| b"#?".contains(byte)).unwrap_or(uri.len());
        let (name, range) = (&uri[..end], uri.get(end + 1..).unwrap_or_default());
        let file = match name.strip_prefix(b"file://") {
            Some(path) => {
                Some(OsString::from_vec(percent_encoding::percent_decode(path).collect()))
            }
            None => name.starts_with(b"memory://").then_some(None)?,
        };
        let mut source = Self { file: file.map(Into::into), offset: 0, size: None };
        for setting in str::from_utf8(range).ok()?.split('&') {
            match setting.split_once('=') {
                Some(("offset", value)) => source.offset = c_number(value)?,
                Some(("size", value)) => source.size = Some(c_number(value)?),
                _ => {}
            }
        }
        Some(source)
    }
}

fn c_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_name_is_understood() {
        let source = |file: Option<&str>, offset, size| {
            Some(Source { file: file.map(Into::into), offset, size })
        };
        let parse = |uri: &str| Source::parse(uri.as_bytes());
        assert_eq!(parse("file:///a%20b/c%23"), source(Some("/a b/c#"), 0, None));
        assert_eq!(parse("file:///a#offset=4096&size=010"), source(Some("/a"), 4096, Some(8)));
        assert_eq!(parse("file:///a?size=7&offset=0"), source(Some("/a"), 0, Some(7)));
        assert_eq!(parse("memory://12#offset=0x7f00&size=64"), source(None, 0x7f00, Some(64)));
        assert_eq!(parse("memory://12#offset=zero&size=64"), None);
        assert_eq!(parse("http://a"), None);
    }
}
