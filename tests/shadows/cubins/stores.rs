//! The stores that the server finds, and the bytes that each writes, agree with nvdisasm.

use std::ops::Range;

use regex::Regex;
use wavestub::isa::{Lane, Register, WaveState};

use super::{cubin, need_nvdisasm, shadow};
use crate::support::noise::Noise;
use crate::support::trial::Outcome;

pub fn check(arch: &str) -> Outcome {
    need_nvdisasm()?;
    let store = Regex::new(r"^(@\S+ +)?((?:STG?|ATOMG?|REDG?)\.\S+).*\[(.*?)\]").unwrap();
    let shadow = shadow(&cubin("cubins/stores.cu", arch, "-O2")?);
    let mut compared = 0;
    for function in shadow.functions().iter().filter(|it| it.is_kernel) {
        let stores = shadow.stores(function);
        for address in function.range.clone().step_by(16) {
            let Ok((_, text)) = shadow.disassemble(address, 0) else { continue };
            let found = store.captures(&text);
            assert_eq!(stores.contains(&address), found.is_some(), "{text}");
            let (Some(found), wave) = (found, &mut Noise(address, 0)) else { continue };
            if let Some((_, bytes)) = shadow.written(address, wave).unwrap().first() {
                assert_eq!(*bytes, expected(&found[2], &found[3], wave), "{text}");
                compared += 1;
            }
        }
    }
    assert!(compared >= 30, "only {compared} stores were compared");
    Ok(())
}

fn expected(name: &str, address: &str, wave: &mut Noise) -> Range<u64> {
    let mut word = |register| u64::from(wave.register(register, Lane(0)).unwrap());
    let term = |term: &str| {
        let number = term.trim_start_matches(['U', 'R']).split('.').next().unwrap().parse();
        match (term.split_once("0x"), number) {
            (Some((sign, digits)), _) => {
                i64::from_str_radix(&format!("{sign}{digits}"), 16).unwrap() as u64
            }
            (_, Ok(n)) if term.starts_with('U') => {
                word(Register::Scalar(n + 1)) << 32 | word(Register::Scalar(n))
            }
            (_, Ok(n)) if term.ends_with(".U32") => word(Register::Vector(n)),
            (_, Ok(n)) => word(Register::Vector(n + 1)) << 32 | word(Register::Vector(n)),
            (_, Err(_)) => 0,
        }
    };
    let start = address.split('+').map(term).fold(0, u64::wrapping_add);
    let sizes =
        [(".256", 32), ("128", 16), ("32x4", 16), ("32x2", 8), ("64", 8), ("U16", 2), ("U8", 1)];
    start..start + sizes.iter().find(|(part, _)| name.contains(part)).map_or(4, |it| it.1)
}
