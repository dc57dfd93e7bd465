//! Opens a vendor's core dump, which may be compressed with gzip.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::gpu::{CoreDump, CoreFormat, VENDORS};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::snapshot::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Enough to tell a format by.
const HEAD_SIZE: u64 = 64;

/// `None` if the file is no core dump.
pub fn read(path: &Path) -> Option<Result<CoreDump>> {
    let mut file = Root::default().open_to_read(path).ok()?;
    let mut head = head_of(&file)?;
    let is_packed = head.starts_with(&GZIP_MAGIC);
    if is_packed {
        file.rewind().ok()?;
        head = head_of(MultiGzDecoder::new(BufReader::new(&file)))?;
    }
    let mut formats = VENDORS.iter().filter_map(|vendor| vendor.core_format.as_ref());
    let CoreFormat { read, .. } = formats.find(|format| (format.is_one)(&head))?;
    let name = path.display();
    let damaged = |how: String| {
        Error(format!(
            "the core dump {name} is damaged: {how}; copy it again, and check that the program \
             lived to write all of it"
        ))
    };
    let not_unpacked = |error: io::Error| match error.raw_os_error() {
        Some(_) => Error(format!("cannot unpack {name} into the directory TMPDIR names: {error}")),
        None => damaged(error.to_string()),
    };
    let open = || {
        let file = if is_packed { unpack(file).map_err(not_unpacked)? } else { file };
        let file = Elf::map(&file).ok_or_else(|| damaged("its header is wrong".into()))?;
        read(Box::new(file)).map_err(damaged)
    };
    Some(open())
}

fn head_of(file: impl Read) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_SIZE).read_to_end(&mut head).ok().map(|_| head)
}

fn unpack(mut packed: File) -> io::Result<File> {
    packed.rewind()?;
    let mut file = tempfile::tempfile()?;
    io::copy(&mut MultiGzDecoder::new(BufReader::new(packed)), &mut file).map(|_| file)
}
