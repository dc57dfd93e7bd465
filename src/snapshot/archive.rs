//! The container: a header, compressed and checksummed chunks, and a trailer that leads to the index.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{self, AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::Mode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{Error, Result};
use crate::bytes::little_endian;

const MAGIC: &[u8; 8] = b"WAVESNAP";
const VERSION: u32 = 1;
const HEADER: u64 = 12;
/// A chunk's length and checksum.
const CHUNK_HEADER: usize = 8;
/// Where the index starts, its size, their checksum, and the magic again.
const TRAILER: usize = 28;
/// Each chunk of a blob but the last holds this many bytes.
pub const CHUNK: usize = 1 << 18;
/// The offset of a chunk that holds only zeros.
const ZEROS: u64 = 0;
/// The most that is unpacked in one piece, which real code objects and indexes stay far below.
const MAX_WHOLE_SIZE: u64 = 4 << 30;
/// LZ4 shrinks nothing further than this.
const BEST_RATIO: u64 = 256;
/// Chunks of zeros take no room, so this much more is allowed.
const SPARE: u64 = 64 << 20;

/// A row of bytes in the archive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub size: u64,
    chunks: Vec<u64>,
}

impl Blob {
    /// Adds another blob's bytes. This blob must have only full chunks so far.
    pub fn append(&mut self, other: Self) {
        self.size += other.size;
        self.chunks.extend(other.chunks);
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

/// Writes an archive. Until [`Writer::finish`] the file has no name, so that nothing is left
/// however the server ends.
pub struct Writer {
    file: File,
    /// The file's name meanwhile, on a file system that cannot do without one, as NFS cannot. It
    /// goes with the writer.
    passing_name: Option<TempPath>,
    path: PathBuf,
    size: u64,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        if path.file_name().is_none() || path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
            let reason = "it is not a plain file; name a new one";
            return Err(cannot_write(path, &io::Error::other(reason)));
        }
        let mut head = Vec::new();
        match File::open(path).and_then(|old| old.take(MAGIC.len() as u64).read_to_end(&mut head)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            // An empty file is what `mktemp` makes.
            Ok(_) if head.is_empty() || head == MAGIC => {}
            _ => {
                let reason = "a file that is no snapshot has that name; name a new one";
                return Err(cannot_write(path, &io::Error::other(reason)));
            }
        }
        let flags = OFlag::O_TMPFILE | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        let (file, passing_name) =
            match fcntl::open(directory(path), flags, Mode::S_IRUSR | Mode::S_IWUSR) {
                Ok(file) => (file.into(), None),
                Err(errno) => {
                    let file = hidden().tempfile_in(directory(path));
                    let (file, name) =
                        file.map_err(|_| cannot_write(path, &errno.into()))?.into_parts();
                    (file, Some(name))
                }
            };
        let mut writer = Self { file, passing_name, path: path.into(), size: 0 };
        writer.append(&[MAGIC, &VERSION.to_le_bytes()[..]].concat())?;
        Ok(writer)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Takes back all that was added since the archive had this size.
    pub fn rewind(&mut self, size: u64) {
        self.size = size;
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, self.size);
        self.size += bytes.len() as u64;
        written.map_err(|error| cannot_write(&self.path, &error))
    }

    fn append_chunk(&mut self, bytes: &[u8]) -> Result<u64> {
        let (offset, packed) = (self.size, lz4_flex::block::compress(bytes));
        let length = (packed.len() as u32).to_le_bytes();
        self.append(&[&length[..], &checksum(&packed), &packed].concat())?;
        Ok(offset)
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<Blob> {
        static BLANK: [u8; CHUNK] = [0; CHUNK];
        let mut blob = Blob::default();
        for piece in bytes.chunks(CHUNK) {
            let is_blank = *piece == BLANK[..piece.len()];
            blob.chunks.push(if is_blank { ZEROS } else { self.append_chunk(piece)? });
            blob.size += piece.len() as u64;
        }
        Ok(blob)
    }

    /// Makes the file appear, whole, and returns its size.
    pub fn finish(mut self, index: &impl Serialize) -> Result<u64> {
        let (start, text) = (self.size, to_json(index));
        text.chunks(CHUNK).try_for_each(|piece| self.append_chunk(piece).map(drop))?;
        let place = [start, text.len() as u64].map(u64::to_le_bytes).concat();
        self.append(&[&place[..], &checksum(&place), MAGIC].concat())?;
        let Self { file, passing_name, path, size } = self;
        let link = |name: &Path| {
            let ours = format!("/proc/self/fd/{}", file.as_raw_fd());
            Ok(nix::unistd::linkat(AT_FDCWD, &*ours, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?)
        };
        let publish = || {
            file.set_len(size).and_then(|()| file.sync_all())?;
            let name = match passing_name {
                Some(name) => name,
                None => hidden().make_in(directory(&path), link)?.into_temp_path(),
            };
            name.persist(&path).map_err(|failure| failure.error)
        };
        publish().map(|()| size).map_err(|error| cannot_write(&path, &error))
    }
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".wavestub-");
    builder
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the index has only numbers, strings and lists of them")
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let remedy = match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "; free some space, choose another place, or set a smaller limit"
        }
        _ => "",
    };
    Error(format!("cannot write the snapshot {}: {error}{remedy}", path.display()))
}

#[derive(Debug)]
pub struct Reader {
    file: File,
    path: PathBuf,
    /// Where the chunks end.
    end: u64,
}

impl Reader {
    /// Opens an archive, and returns it with its index.
    pub fn open<T: DeserializeOwned>(path: &Path) -> Result<(Self, T)> {
        let failed = |why: &str| Error(format!("cannot open {}: {why}", path.display()));
        let file = crate::host::files::Root::default().open_to_read(path);
        let file = file.map_err(|error| failed(&error.to_string()))?;
        let size = file.metadata().map_or(0, |it| it.len());
        let (mut header, mut trailer) = ([0; HEADER as usize], [0; TRAILER]);
        if file.read_exact_at(&mut header, 0).is_err() || !header.starts_with(MAGIC) {
            return Err(failed("it is not a snapshot of wavestub's, nor a GPU's core dump"));
        }
        let version = little_endian(&header[MAGIC.len()..]);
        if version != u64::from(VERSION) {
            return Err(failed(&format!(
                "it has format version {version}, and this wavestub knows only {VERSION}; use the \
                 release that wrote it, or a later one"
            )));
        }
        let reader = Self { file, path: path.into(), end: size.saturating_sub(TRAILER as u64) };
        if reader.file.read_exact_at(&mut trailer, reader.end).is_err() || !trailer.ends_with(MAGIC)
        {
            return Err(reader.damaged("its end is missing"));
        }
        let (place, sum) = trailer.split_at(16);
        if !sum.starts_with(&checksum(place)) {
            return Err(reader.damaged("its trailer has a wrong checksum"));
        }
        let chunks = reader.walk(little_endian(&place[..8]))?;
        let index = reader.parse(&Blob { size: little_endian(&place[8..]), chunks })?;
        Ok((reader, index))
    }

    pub fn damaged(&self, how: &str) -> Error {
        let path = self.path.display();
        Error(format!(
            "the snapshot {path} is damaged: {how}; copy it again from where it was made"
        ))
    }

    pub fn size(&self) -> u64 {
        self.end + TRAILER as u64
    }

    /// Tests every chunk's checksum.
    pub fn verify(&self) -> Result<()> {
        self.walk(HEADER).map(drop)
    }

    /// The offsets of the chunks from this one on.
    fn walk(&self, mut offset: u64) -> Result<Vec<u64>> {
        let mut offsets = Vec::new();
        while offset < self.end {
            offsets.push(offset);
            offset += (CHUNK_HEADER + self.packed(offset)?.len()) as u64;
        }
        Ok(offsets)
    }

    fn packed(&self, offset: u64) -> Result<Vec<u8>> {
        let read = || {
            let mut header = [0; CHUNK_HEADER];
            self.file.read_exact_at(&mut header, offset).ok()?;
            let length = Some(little_endian(&header[..4]) as usize).filter(|it| *it < 2 * CHUNK)?;
            let mut packed = vec![0; length];
            self.file.read_exact_at(&mut packed, offset + CHUNK_HEADER as u64).ok()?;
            (header.ends_with(&checksum(&packed)) && length > 0).then_some(packed)
        };
        read().ok_or_else(|| self.damaged(&format!("the chunk at {offset} has a wrong checksum")))
    }

    /// The bytes of a blob from `index` times [`CHUNK`] on, as far as that chunk goes.
    pub fn chunk(&self, blob: &Blob, index: u64) -> Result<Vec<u8>> {
        let size = blob.size.saturating_sub(index.saturating_mul(CHUNK as u64));
        let mut bytes = vec![0; size.min(CHUNK as u64) as usize];
        let is_whole = match blob.chunks.get(index as usize).filter(|_| size > 0) {
            None => false,
            Some(&ZEROS) => true,
            Some(&offset) => lz4_flex::block::decompress_into(&self.packed(offset)?, &mut bytes)
                .is_ok_and(|count| count == bytes.len()),
        };
        is_whole.then_some(bytes).ok_or_else(|| self.damaged("its index does not fit its contents"))
    }

    /// Refuses to unpack more bytes than the file can hold, as when its parts share their chunks.
    pub fn admit(&self, size: u64) -> Result<()> {
        let fits = size <= self.end * BEST_RATIO + SPARE;
        fits.then_some(()).ok_or_else(|| self.damaged("it claims to be larger than it can be"))
    }

    /// Each chunk that holds more than zeros, with its offset in the blob.
    pub fn chunks(&self, blob: &Blob) -> Result<impl Iterator<Item = Result<(u64, Vec<u8>)>>> {
        if blob.size.div_ceil(CHUNK as u64) != blob.chunks.len() as u64 {
            return Err(self.damaged("its index does not fit its contents"));
        }
        let stored = (0..).zip(&blob.chunks).filter(|(_, offset)| **offset != ZEROS);
        self.admit((stored.clone().count() * CHUNK) as u64)?;
        Ok(stored.map(move |(index, _)| Ok((index * CHUNK as u64, self.chunk(blob, index)?))))
    }

    pub fn whole(&self, blob: &Blob) -> Result<Vec<u8>> {
        self.admit(blob.size)?;
        if blob.size > MAX_WHOLE_SIZE {
            return Err(self.damaged("a part of it is larger than 4 GiB"));
        }
        let (chunks, mut bytes) = (self.chunks(blob)?, vec![0; blob.size as usize]);
        for chunk in chunks {
            let (offset, chunk) = chunk?;
            bytes[offset as usize..][..chunk.len()].copy_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub fn parse<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T> {
        serde_json::from_slice(&self.whole(blob)?).map_err(|error| self.damaged(&error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(path: &Path) -> Result<Vec<u8>> {
        let (reader, blob) = Reader::open::<Blob>(path)?;
        reader.verify()?;
        reader.whole(&blob)
    }

    #[test]
    fn every_changed_or_missing_byte_is_noticed() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("snapshot");
        let bytes = [&vec![0; CHUNK][..], b"the last chunk is short"].concat();
        let mut writer = Writer::create(&path).unwrap();
        let blob = writer.add(&bytes).unwrap();
        assert!(!path.exists());
        writer.finish(&blob).unwrap();
        assert_eq!(contents(&path), Ok(bytes));

        let sound = std::fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 0x10;
            for damaged in [&changed[..], &sound[..at]] {
                std::fs::write(&path, damaged).unwrap();
                assert!(contents(&path).is_err(), "byte {at}");
            }
        }
    }
}
