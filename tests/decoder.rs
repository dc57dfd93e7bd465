//! The AMD decoder against LLVM's disassembler: every opcode of every encoding, with seeded
//! random operands.

#[path = "support/encodings.rs"]
mod encodings;
#[allow(dead_code, reason = "other tests use more of it")]
mod support {
    pub mod random;
}

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Failed, Trial};
use wavestub::isa::amdgpu::decode::{decode, length, mnemonics};
use wavestub::isa::amdgpu::target::{Generation, Target};

const ORACLE: &str = "llvm-mc-19";

/// What LLVM knows and the decoder refuses, by a part of the text. No compiler emits these for
/// compute code.
const LEFT_OUT: &[&str] = &[
    "v_interp_",
    "_src2_",
    "ds_gws_sema",
    "ds_ordered_count",
    "s_scratch_",
    "s_atc_probe",
    "s_dcache_discard",
    "format_d16_hi",
    "buffer_store_lds",
    " tfe",
    "lds_direct",
    "src_pops_exiting_wave_id",
    "sendmsg(",
    "_load_lds_",
    "_smfmac_",
    "v_cvt_sr_",
    "PERF_SNAPSHOT",
];

/// The same for gfx10 and gfx11 alone.
const LEFT_OUT_OF_RDNA: &[&str] = &[
    "_format_",
    "_gs_reg_",
    "_movrelsd_2_",
    "ds_bvh_",
    "global_load_addtid",
    "global_store_addtid",
    "_dword_addtid",
    "s_subvector_loop",
    "s_version",
    "v_illegal",
    "v_swaprel",
    "POPS_PACKER",
    "XNACK_MASK",
    "s_buffer_store",
    "s_dcache_wb",
    "s_get_waveid",
    "s_singleuse",
    "s_store",
    "v_mul_lo_i32",
];

/// What the decoder knows and LLVM 19 does not.
const TOO_NEW: &[&str] = &["v_dual_dot2acc_f32_bf16"];

/// LLVM's text for operands that the hardware does not have.
const NONSENSE: &[&str] = &["/*", "invalid", ":103]"];

fn main() {
    let is_missing = Command::new(ORACLE).arg("--version").output().is_err();
    // gfx1031 has the same instructions as gfx1030.
    let mut names = vec!["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100"];
    let mut targets = Vec::new();
    if std::env::var_os("WAVESTUB_TEST_THOROUGH").is_some() {
        names.extend(["gfx900", "gfx908", "gfx1012", "gfx1031", "gfx1150"]);
        targets.extend([Target::GFX1030, Target::GFX1100].map(|it| it.with_wave_size(64).unwrap()));
    }
    targets.extend(names.into_iter().map(|name| Target::from_name(name).unwrap()));
    let trials = targets.into_iter().map(|target| {
        let name = format!("{target} with {} lanes decodes as {ORACLE} does", target.wave_size());
        Trial::test(name, move || compare(target))
    });
    let trials = trials.chain([Trial::test("gfx12 has its lengths", lengths_of_gfx12)]);
    let trials = trials.map(|trial| trial.with_ignored_flag(is_missing));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

/// One instruction of each encoding and length.
fn lengths_of_gfx12() -> Result<(), Failed> {
    const SOURCE: &str = "s_mov_b32 s0, 999\n s_fmaak_f32 s0, s1, s2, 0x99\n s_barrier_wait -1
        s_setreg_imm32_b32 hwreg(1), 9\n s_load_b32 s0, s[0:1], 0\n v_fmamk_f32 v0, v1, 0x99, v2
        v_mov_b32 v0, v1 dpp8:[0,0,0,0,0,0,0,0]\n v_add3_u32 v0, v1, v2, v3\n ds_load_b32 v0, v1
        v_add3_u32 v0, v1, 999, v3\n v_add3_u32_e64_dpp v0, v1, v2, v3 row_shl:1
        v_pk_add_f16 v0, 0x1234, v1\n v_dual_mov_b32 v0, 999 :: v_dual_mov_b32 v1, v2
        global_load_b32 v0, v[0:1], off\n flat_load_b32 v0, v[0:1]\n scratch_load_b32 v0, v1, off
        buffer_load_b32 v0, off, s[0:3], null\n image_load v0, v0, s[0:7] dmask:1 dim:1D";
    let text = llvm(Target::from_name("gfx1200")?, "-show-encoding", SOURCE)?;
    let encodings: Vec<_> = text.lines().filter_map(|line| line.split_once("encoding: ")).collect();
    assert_eq!(encodings.len(), SOURCE.lines().count());
    for (instruction, list) in encodings {
        let bytes = list.split("0x").skip(1).map(|byte| u8::from_str_radix(&byte[..2], 16));
        let bytes: Vec<_> = bytes.collect::<Result<_, _>>()?;
        assert_eq!(length(Target::from_name("gfx1200")?, &bytes), bytes.len(), "{instruction}");
    }
    Ok(())
}

fn compare(target: Target) -> Result<(), Failed> {
    let samples: Vec<Vec<u8>> = encodings::samples(target, 48)
        .filter(|&bits| !crashes_llvm(bits))
        .map(u128::to_le_bytes)
        .map(|bytes| bytes[..length(target, &bytes)].to_vec())
        .collect();
    let mut unconfirmed: BTreeSet<_> = mnemonics(target).collect();
    unconfirmed.retain(|name| !TOO_NEW.contains(name));
    // A GPU's table may have more of its family's instructions than it does.
    unconfirmed.retain(|name| {
        target.is_simulated() && (target.wave_size() == 32 || !name.starts_with("v_dual"))
    });
    let mut differences = BTreeMap::new();
    let mut agreed = 0;
    let own = if target.generation() == Generation::Gfx9 { &["null"] } else { LEFT_OUT_OF_RDNA };
    let ignored = [LEFT_OUT, NONSENSE, own].concat();
    for (bytes, theirs) in samples.iter().zip(disassemble(target, &samples)?) {
        let ours = decode(target, bytes).map(|it| (it, it.to_string()));
        let Some(theirs) = theirs else { continue };
        match ours {
            Ok((it, ours)) if ours == theirs => {
                it.operations().iter().for_each(|one| _ = unconfirmed.remove(one.mnemonic));
                agreed += 1;
            }
            _ if ignored.iter().any(|part| theirs.contains(part)) => {}
            // LLVM takes these with any word of modifiers, and shows none.
            _ if ["v_nop", "v_clrexcp", "v_pipeflush"].contains(&&*theirs) => {}
            Ok((_, ours)) if is_only_worded_otherwise(&ours, &theirs) => {}
            Err(_) if needs_a_register_for_a_constant(&theirs) => {}
            ours => {
                let name = theirs.split(' ').next().unwrap_or_default().to_owned();
                let ours = ours.map_or_else(|error| error.to_string(), |(_, text)| text);
                differences.insert(name, format!("{bytes:02x?}: {theirs}  <>  {ours}"));
            }
        }
    }
    println!("{target}: {agreed} of {} samples are valid and agree", samples.len());
    if differences.is_empty() && unconfirmed.is_empty() {
        return Ok(());
    }
    let differences: Vec<_> = differences.into_values().collect();
    Err(format!("{}\nnever confirmed: {unconfirmed:?}", differences.join("\n")).into())
}

/// Encodings that no compiler emits, of which LLVM leaves out a part or shows another value.
fn is_only_worded_otherwise(ours: &str, theirs: &str) -> bool {
    let name = theirs.split(' ').next().unwrap_or_default();
    // These operands get the f32 form of an inline constant, and LLVM shows the f16 form.
    let is_float_as_integer =
        ["i16", "u16", "b16"].iter().any(|it| name.contains(it)) && ours.contains('.');
    let is_needless_literal = name.ends_with("_i64") && theirs.contains("0xfffffff")
        || name.starts_with("v_dot2_bf16") && theirs.contains("0x");
    let is_scalar_half = name.starts_with("s_") && name.contains("f16") && theirs.contains("0x");
    let selects_half_of_a_word = theirs.contains(",1]")
        && ["v_mad_u32", "v_mad_i32", "v_cvt_pknorm", "v_cvt_pk_norm", "v_pack"]
            .iter()
            .any(|it| name.starts_with(it));
    // Later compilers do emit gfx11's high halves, but LLVM 19 cannot show most of them.
    let names_high_half = ours.contains(".h") && !name.starts_with("v_mov_b16");
    let differs_in_halves = names_high_half && without_halves(ours) == without_halves(theirs);
    let has_signs_on_integer = name.starts_with("v_ldexp_f16") && theirs.contains(['|', '-'])
        || name.ends_with("_e64_dpp") && theirs.contains("sext(");
    is_float_as_integer
        || is_scalar_half
        || is_needless_literal
        || selects_half_of_a_word
        || differs_in_halves
        || has_signs_on_integer
}

fn without_halves(text: &str) -> Vec<String> {
    let words = text.split(' ').filter(|word| !word.starts_with("op_sel:"));
    words.map(|word| word.replace(".h", "")).collect()
}

/// LLVM lets `src_scc` and its like be destinations, and stand where only vector registers can.
fn needs_a_register_for_a_constant(theirs: &str) -> bool {
    let (name, operands) = theirs.split_once(' ').unwrap_or_default();
    let takes_vectors = ["v_mfma", "v_accvgpr", "v_swap", "v_movrels", "v_wmma"]
        .iter()
        .any(|it| name.starts_with(it));
    operands.starts_with("src_")
        || takes_vectors && (operands.contains("src_") || operands.contains("null"))
        || name == "v_movrelsd_b32_sdwa"
        || name == "v_movrels_b32_sdwa"
}

/// LLVM 19 dies on an SDWA word with a selector that does not exist.
fn crashes_llvm(bits: u128) -> bool {
    let has_bad_selector = [40, 48, 56].iter().any(|low| bits >> low & 7 == 7);
    bits & 0x8000_01ff == 0xf9 && (has_bad_selector || bits >> 43 & 3 == 3)
}

/// LLVM's text for each sample, if it takes the sample for exactly one sound instruction.
fn disassemble(target: Target, samples: &[Vec<u8>]) -> Result<Vec<Option<String>>, Failed> {
    // `s_nop 0x4321` parts the samples. Brackets keep LLVM from reading beyond one.
    const DIVIDER: &str = "[0x21,0x43,0x80,0xbf]";
    let lines: Vec<_> = samples.iter().map(|bytes| format!("{bytes:?}\n{DIVIDER}\n")).collect();
    let text = llvm(target, "-disassemble", &lines.concat())?.replacen("\t.text\n", "", 1);
    let texts: Vec<_> = text
        .split_terminator("\ts_nop 0x4321\n")
        .map(|text| {
            let is_sound = text.lines().count() == 1 && !text.contains("Warning");
            is_sound.then(|| text.split_whitespace().collect::<Vec<_>>().join(" "))
        })
        .collect();
    if texts.len() != samples.len() {
        return Err(format!("{ORACLE} ended after {} samples", texts.len()).into());
    }
    Ok(texts)
}

fn llvm(target: Target, action: &str, text: &str) -> Result<String, Failed> {
    let mut input = tempfile::tempfile()?;
    input.write_all(text.as_bytes())?;
    input.rewind()?;
    let output = Command::new(ORACLE)
        .args(["-triple=amdgcn-amd-amdhsa", action, &format!("-mcpu={target}")])
        .arg(format!("-mattr=+wavefrontsize{}", target.wave_size()))
        .stdin(input)
        .stderr(Stdio::null())
        .output()?;
    Ok(String::from_utf8(output.stdout)?)
}
