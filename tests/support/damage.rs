//! A damaged code object gets an error or a poorer shadow: never a panic, never a hang.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;

use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wavestub::bytes::little_endian;
use wavestub::isa::Isa;

use crate::support::noise::{exercise, parts};
use crate::support::settings;

/// Which part of the file, where in it, and what to write there.
type Wound = (Index, Index, Vec<u8>);

pub fn check(isa: &'static dyn Isa, image: &[u8], disassembles: bool) {
    let parts = parts(image);
    let bytes = prop_oneof![
        3 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => (0u8..8).prop_map(|byte| vec![byte]),
        1 => (prop_oneof![Just(0), Just(0x7f), Just(0xff)], 1..10usize).prop_map(|(b, n)| vec![b; n]),
    ];
    let wounds = prop::collection::vec((any::<Index>(), any::<Index>(), bytes), 1..6);
    let cases = if settings::is_thorough() { 20_000 } else { 400 };
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&wounds, |wounds| {
        let damaged = damage(image, &parts, &wounds);
        let (done, wait) = mpsc::channel();
        let worker = thread::spawn(move || {
            exercise(isa, damaged, disassembles, 76);
            done.send(())
        });
        let waited = wait.recv_timeout(settings::timeout());
        prop_assert!(waited != Err(mpsc::RecvTimeoutError::Timeout), "it hangs");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).unwrap();
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
}

fn damage(image: &[u8], parts: &[Range<usize>], wounds: &[Wound]) -> Arc<[u8]> {
    let mut image = image.to_vec();
    for (part, at, bytes) in wounds {
        let part = part.get(parts);
        let rest = &mut image[part.start + at.index(part.len())..];
        rest.iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    image.into()
}

/// Changes a section's header, as words: 1 has its flags, 3 its offset and 4 its size.
pub fn edit_section(file: &mut [u8], name: &str, edit: impl FnOnce(&mut [u64; 8])) {
    let index = object::File::parse(&*file).unwrap().section_by_name(name).unwrap().index().0;
    let start = little_endian(&file[40..]) as usize + 64 * index;
    let mut words = std::array::from_fn(|word| little_endian(&file[start + 8 * word..]));
    edit(&mut words);
    file[start..start + 64].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

/// Gives a section other contents, at the file's end.
pub fn with_section(mut file: Vec<u8>, name: &str, contents: &[u8]) -> Vec<u8> {
    file.resize(file.len().next_multiple_of(8), 0);
    let place = [file.len() as u64, contents.len() as u64];
    file.extend(contents);
    edit_section(&mut file, name, |header| header[3..5].copy_from_slice(&place));
    file
}
