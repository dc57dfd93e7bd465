//! gfx10's opcodes. Most instructions are gfx9's under new numbers: see [`Table::renumber`].

use super::super::encoding::Encoding;
use super::super::op::Type::*;
use super::super::op::{Atomic, Op, Program, Scalar, Segment, Transfer, Vector};
use super::super::table::{Catalog, Form, Row, Table, new, row};
use super::{NOP, add_comparison, add_orders, memory, scalar, vector};
use crate::isa::amdgpu::target::{Family, Target};

const SOP1: &str = "
    3 mov_b32 mov_b64 cmov_b32 cmov_b64 not_b32 not_b64 wqm_b32 wqm_b64 brev_b32 brev_b64
    bcnt0_i32_b32 bcnt0_i32_b64 bcnt1_i32_b32 bcnt1_i32_b64 ff0_i32_b32 ff0_i32_b64 ff1_i32_b32
    ff1_i32_b64 flbit_i32_b32 flbit_i32_b64 flbit_i32 flbit_i32_i64 sext_i32_i8 sext_i32_i16
    bitset0_b32 bitset0_b64 bitset1_b32 bitset1_b64 getpc_b64 setpc_b64 swappc_b64 rfe_b64
    36 and_saveexec_b64 or_saveexec_b64 xor_saveexec_b64 andn2_saveexec_b64 orn2_saveexec_b64
    nand_saveexec_b64 nor_saveexec_b64 xnor_saveexec_b64 quadmask_b32 quadmask_b64 movrels_b32
    movrels_b64 movreld_b32 movreld_b64 52 abs_i32 55 andn1_saveexec_b64 orn1_saveexec_b64
    andn1_wrexec_b64 andn2_wrexec_b64 bitreplicate_b64_b32 and_saveexec_b32 or_saveexec_b32
    xor_saveexec_b32 andn2_saveexec_b32 orn2_saveexec_b32 nand_saveexec_b32 nor_saveexec_b32
    xnor_saveexec_b32 andn1_saveexec_b32 orn1_saveexec_b32 andn1_wrexec_b32 andn2_wrexec_b32";

const SOP2: &str = "
    add_u32 sub_u32 add_i32 sub_i32 addc_u32 subb_u32 min_i32 min_u32 max_i32 max_u32 cselect_b32
    cselect_b64 14 and_b32 and_b64 or_b32 or_b64 xor_b32 xor_b64 andn2_b32 andn2_b64 orn2_b32
    orn2_b64 nand_b32 nand_b64 nor_b32 nor_b64 xnor_b32 xnor_b64 lshl_b32 lshl_b64 lshr_b32 lshr_b64
    ashr_i32 ashr_i64 bfm_b32 bfm_b64 mul_i32 bfe_u32 bfe_i32 bfe_u64 bfe_i64 44 absdiff_i32
    46 lshl1_add_u32 lshl2_add_u32 lshl3_add_u32 lshl4_add_u32 pack_ll_b32_b16 pack_lh_b32_b16
    pack_hh_b32_b16 mul_hi_u32 mul_hi_i32";

const SOPK: &str = "
    movk_i32 2 cmovk_i32 cmpk_eq_i32 cmpk_lg_i32 cmpk_gt_i32 cmpk_ge_i32 cmpk_lt_i32 cmpk_le_i32
    cmpk_eq_u32 cmpk_lg_u32 cmpk_gt_u32 cmpk_ge_u32 cmpk_lt_u32 cmpk_le_u32 addk_i32 mulk_i32
    18 getreg_b32 setreg_b32 21 setreg_imm32_b32 call_b64 waitcnt_vscnt waitcnt_vmcnt waitcnt_expcnt
    waitcnt_lgkmcnt";

const SOPC: &str = "
    cmp_eq_i32 cmp_lg_i32 cmp_gt_i32 cmp_ge_i32 cmp_lt_i32 cmp_le_i32 cmp_eq_u32 cmp_lg_u32
    cmp_gt_u32 cmp_ge_u32 cmp_lt_u32 cmp_le_u32 bitcmp0_b32 bitcmp1_b32 bitcmp0_b64 bitcmp1_b64
    18 cmp_eq_u64 cmp_lg_u64";

const SOPP: &str = "
    nop endpgm branch wakeup cbranch_scc0 cbranch_scc1 cbranch_vccz cbranch_vccnz cbranch_execz
    cbranch_execnz barrier setkill waitcnt sethalt sleep setprio sendmsg sendmsghalt trap icache_inv
    incperflevel decperflevel ttracedata cbranch_cdbgsys cbranch_cdbguser cbranch_cdbgsys_or_user
    cbranch_cdbgsys_and_user endpgm_saved 30 endpgm_ordered_ps_done code_end inst_prefetch clause
    wait_idle waitcnt_depctr round_mode denorm_mode 40 ttracedata_imm";

const SMEM: &str = "
    load_dword load_dwordx2 load_dwordx4 load_dwordx8 load_dwordx16 8 buffer_load_dword
    buffer_load_dwordx2 buffer_load_dwordx4 buffer_load_dwordx8 buffer_load_dwordx16 31 gl1_inv
    dcache_inv 36 memtime memrealtime";

const VOP1: &str = "
    nop mov_b32 readfirstlane_b32 cvt_i32_f64 cvt_f64_i32 cvt_f32_i32 cvt_f32_u32 cvt_u32_f32
    cvt_i32_f32 10 cvt_f16_f32 cvt_f32_f16 cvt_rpi_i32_f32 cvt_flr_i32_f32 cvt_off_f32_i4
    cvt_f32_f64 cvt_f64_f32 cvt_f32_ubyte0 cvt_f32_ubyte1 cvt_f32_ubyte2 cvt_f32_ubyte3 cvt_u32_f64
    cvt_f64_u32 trunc_f64 ceil_f64 rndne_f64 floor_f64 pipeflush 32 fract_f32 trunc_f32 ceil_f32
    rndne_f32 floor_f32 exp_f32 39 log_f32 42 rcp_f32 rcp_iflag_f32 46 rsq_f32 rcp_f64 49 rsq_f64
    51 sqrt_f32 sqrt_f64 sin_f32 cos_f32 not_b32 bfrev_b32 ffbh_u32 ffbl_b32 ffbh_i32
    frexp_exp_i32_f64 frexp_mant_f64 fract_f64 frexp_exp_i32_f32 frexp_mant_f32 clrexcp movreld_b32
    movrels_b32 movrelsd_b32 80 cvt_f16_u16 cvt_f16_i16 cvt_u16_f16 cvt_i16_f16 rcp_f16 sqrt_f16
    rsq_f16 log_f16 exp_f16 frexp_mant_f16 frexp_exp_i16_f16 floor_f16 ceil_f16 trunc_f16 rndne_f16
    fract_f16 sin_f16 cos_f16 sat_pk_u8_i16 cvt_norm_i16_f16 cvt_norm_u16_f16 swap_b32";

const VOP2: &str = "
    1 cndmask_b32 dot2c_f32_f16 add_f32 sub_f32 subrev_f32 fmac_legacy_f32 mul_legacy_f32 mul_f32
    mul_i32_i24 mul_hi_i32_i24 mul_u32_u24 mul_hi_u32_u24 dot4c_i32_i8 15 min_f32 max_f32 min_i32
    max_i32 min_u32 max_u32 22 lshrrev_b32 24 ashrrev_i32 26 lshlrev_b32 and_b32 or_b32 xor_b32
    xnor_b32 37 add_nc_u32=add_u32 sub_nc_u32=sub_u32 subrev_nc_u32=subrev_u32
    add_co_ci_u32=addc_co_u32 sub_co_ci_u32=subb_co_u32 subrev_co_ci_u32=subbrev_co_u32 fmac_f32
    fmamk_f32 fmaak_f32 47 cvt_pkrtz_f16_f32 50 add_f16 sub_f16 subrev_f16 mul_f16 fmac_f16
    fmamk_f16 fmaak_f16 max_f16 min_f16 ldexp_f16 pk_fmac_f16";

const VOP3: &str = "
    320 fma_legacy_f32 322 mad_i32_i24 mad_u32_u24 cubeid_f32 cubesc_f32 cubetc_f32 cubema_f32
    bfe_u32 bfe_i32 bfi_b32 fma_f32 fma_f64 lerp_u8 alignbit_b32 alignbyte_b32 mullit_f32 min3_f32
    min3_i32 min3_u32 max3_f32 max3_i32 max3_u32 med3_f32 med3_i32 med3_u32 sad_u8 sad_hi_u8 sad_u16
    sad_u32 cvt_pk_u8_f32 div_fixup_f32 div_fixup_f64 356 add_f64 mul_f64 min_f64 max_f64 ldexp_f64
    mul_lo_u32 mul_hi_u32 364 mul_hi_i32 div_scale_f32 div_scale_f64 div_fmas_f32 div_fmas_f64
    msad_u8 qsad_pk_u16_u8 mqsad_pk_u16_u8 trig_preop_f64 mqsad_u32_u8 mad_u64_u32 mad_i64_i32
    xor3_b32 767 lshlrev_b64 lshrrev_b64 ashrrev_i64 771 add_nc_u16=add_u16 sub_nc_u16=sub_u16
    mul_lo_u16 775 lshrrev_b16 ashrrev_i16 max_u16 max_i16 min_u16 min_i16 add_nc_i16=add_i16
    sub_nc_i16=sub_i16 add_co_u32 sub_co_u32 pack_b32_f16 cvt_pknorm_i16_f16 cvt_pknorm_u16_f16
    lshlrev_b16 793 subrev_co_u32 832 mad_u16 836 perm_b32 xad_u32 lshl_add_u32 add_lshl_u32
    843 fma_f16 849 min3_f16 min3_i16 min3_u16 max3_f16 max3_i16 max3_u16 med3_f16 med3_i16 med3_u16
    862 mad_i16 div_fixup_f16 readlane_b32 writelane_b32 ldexp_f32 bfm_b32 bcnt_u32_b32
    mbcnt_lo_u32_b32 mbcnt_hi_u32_b32 872 cvt_pknorm_i16_f32 cvt_pknorm_u16_f32 cvt_pk_u16_u32
    cvt_pk_i16_i32 877 add3_u32 879 lshl_or_b32 881 and_or_b32 or3_b32 mad_u32_u16 885 mad_i32_i16
    sub_nc_i32=sub_i32 permlane16_b32 permlanex16_b32 895 add_nc_i32=add_i32";

const VOP3P: &str = "
    pk_mad_i16 pk_mul_lo_u16 pk_add_i16 pk_sub_i16 pk_lshlrev_b16 pk_lshrrev_b16 pk_ashrrev_i16
    pk_max_i16 pk_min_i16 pk_mad_u16 pk_add_u16 pk_sub_u16 pk_max_u16 pk_min_u16 pk_fma_f16
    pk_add_f16 pk_mul_f16 pk_min_f16 pk_max_f16 dot2_f32_f16 dot2_i32_i16 dot2_u32_u16 dot4_i32_i8
    dot4_u32_u8 dot8_i32_i4 dot8_u32_u4 32 fma_mix_f32 fma_mixlo_f16 fma_mixhi_f16";

const TRANSFERS: &str = "
    8 load_ubyte load_sbyte load_ushort load_sshort load_dword load_dwordx2 load_dwordx4
    load_dwordx3 24 store_byte store_byte_d16_hi store_short store_short_d16_hi store_dword
    store_dwordx2 store_dwordx4 store_dwordx3 load_ubyte_d16 load_ubyte_d16_hi load_sbyte_d16
    load_sbyte_d16_hi load_short_d16 load_short_d16_hi";

const ATOMICS: &str = "
    48 atomic_swap atomic_cmpswap atomic_add atomic_sub atomic_csub atomic_smin atomic_umin
    atomic_smax atomic_umax atomic_and atomic_or atomic_xor atomic_inc atomic_dec atomic_fcmpswap
    atomic_fmin atomic_fmax 80 atomic_swap_x2 atomic_cmpswap_x2 atomic_add_x2 atomic_sub_x2
    85 atomic_smin_x2 atomic_umin_x2 atomic_smax_x2 atomic_umax_x2 atomic_and_x2 atomic_or_x2
    atomic_xor_x2 atomic_inc_x2 atomic_dec_x2 atomic_fcmpswap_x2 atomic_fmin_x2 atomic_fmax_x2";

/// What gfx10.3 has dropped.
const GFX1010_VOP2: &str = "6 mac_legacy_f32 31 mac_f32 madmk_f32 madak_f32";
const GFX1010_VOP3: &str = "320 mad_legacy_f32 mad_f32";

/// The `ds` instructions that gfx10 has moved. The rest of `ds` keeps its numbers.
const DS_MOVED: &str = "
    25 gws_init 29 gws_barrier 61 consume append 53 swizzle_b32 85 add_rtn_f32 160 write_b8_d16_hi
    write_b16_d16_hi read_u8_d16 read_u8_d16_hi read_i8_d16 read_i8_d16_hi read_u16_d16
    read_u16_d16_hi 176 write_addtid_b32 read_addtid_b32 permute_b32 bpermute_b32";

const fn v(op: Vector) -> Op {
    Op::Vector(op)
}

const fn indexed(source: bool, destination: bool) -> Op {
    Op::MoveIndexed { source, destination }
}

const NEW: &[Row] = &[
    new("s_waitcnt_vscnt", NOP, &[Void, U32]),
    new("s_waitcnt_vmcnt", NOP, &[Void, U32]),
    new("s_waitcnt_expcnt", NOP, &[Void, U32]),
    new("s_waitcnt_lgkmcnt", NOP, &[Void, U32]),
    new("s_waitcnt_depctr", NOP, &[Void, U16]),
    new("s_wait_idle", NOP, &[]),
    new("s_code_end", Op::Program(Program::Halt), &[]),
    new("s_inst_prefetch", NOP, &[Void, U16]).form(Form::Hexadecimal),
    new("s_clause", NOP, &[Void, U16]).form(Form::Hexadecimal),
    new("s_ttracedata_imm", NOP, &[Void, U16]).form(Form::Hexadecimal),
    new("s_round_mode", Op::Program(Program::RoundMode), &[Void, U16]).form(Form::Hexadecimal),
    new("s_denorm_mode", Op::Program(Program::DenormalMode), &[Void, U16]),
    new("s_gl1_inv", NOP, &[]),
    new("v_pipeflush", NOP, &[]),
    new("v_movreld_b32", indexed(false, true), &[U32, U32]),
    new("v_movrels_b32", indexed(true, false), &[U32, U32]),
    new("v_movrelsd_b32", indexed(true, true), &[U32, U32]),
    new("v_mac_legacy_f32", v(Vector::MadLegacy), &[F32; 4]).form(Form::Accumulate),
    new("v_fmac_legacy_f32", v(Vector::FmaLegacy), &[F32; 4]).form(Form::Accumulate),
    new("v_fma_legacy_f32", v(Vector::FmaLegacy), &[F32; 4]),
    new("v_fmac_f16", v(Vector::Fma), &[F16; 4]).form(Form::Accumulate),
    new("v_fmamk_f16", v(Vector::Fma), &[F16; 4]).form(Form::LiteralFactor),
    new("v_fmaak_f16", v(Vector::Fma), &[F16; 4]).form(Form::Literal),
    new("v_add_u16", v(Vector::Add), &[U16; 3]).form(Form::Halves),
    new("v_sub_u16", v(Vector::Sub), &[U16; 3]).form(Form::Halves),
    new("v_mullit_f32", Op::Exotic, &[F32; 4]),
    new("v_xor3_b32", v(Vector::Xor3), &[U32; 4]),
    new("v_permlane16_b32", v(Vector::Move), &[U32; 4]).form(Form::WithinRows),
    new("v_permlanex16_b32", v(Vector::Move), &[U32; 4]).form(Form::AcrossRows),
];

const NEW_ATOMICS: &[(&str, Atomic, super::Type)] = &[
    ("csub", Atomic::SubSaturated, U32),
    ("fcmpswap", Atomic::CompareSwap, F32),
    ("fmin", Atomic::Min, F32),
    ("fmax", Atomic::Max, F32),
    ("fcmpswap_x2", Atomic::CompareSwap, F64),
    ("fmin_x2", Atomic::Min, F64),
    ("fmax_x2", Atomic::Max, F64),
    ("add_f32", Atomic::Add, F32),
];

const BUFFER: &[Row] =
    &[row(113, "buffer_gl0_inv", NOP, &[]), row(114, "buffer_gl1_inv", NOP, &[])];

/// gfx9's instructions, and those that gfx10 adds.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add(super::gfx9(Target::GFX90A).rows());
    catalog.add(vector::GFX940_VOP2);
    catalog.add(NEW);
    for wide in scalar::SOP1 {
        if let Op::Scalar(Scalar::SaveExec(_) | Scalar::WriteExec(_)) = wide.op {
            catalog.add(&[new(wide.name.replace("64", "32"), wide.op, &[U32, U32])]);
        }
    }
    for (_, segment, prefix) in memory::SEGMENTS {
        for &(name, atomic, of) in NEW_ATOMICS {
            let name = format!("{prefix}_atomic_{name}");
            catalog.add(&[memory::plain(0, name, segment, Transfer::Atomic(atomic, of))]);
        }
    }
    catalog
}

pub fn table(target: Target) -> Table {
    let (mut table, catalog) = (Table::default(), catalog());
    table.renumber_units(&catalog, [SOP1, SOP2, SOPK, SOPC, SOPP, SMEM], [VOP1, VOP2, VOP3, VOP3P]);
    if target.family() == Family::Gfx1010 {
        table.renumber(&catalog, Encoding::Vop2, "v", GFX1010_VOP2);
        table.renumber(&catalog, Encoding::Vop3, "v", GFX1010_VOP3);
    }
    add_vector_memory(&mut table, &catalog, TRANSFERS, ATOMICS);
    table.add(Encoding::Mubuf, BUFFER);
    table.add(Encoding::Ds, &shared(&catalog));
    for (first, of) in [(0, F32), (32, F64), (128, I32), (160, I64), (192, U32), (224, U64)] {
        add_orders(&mut table, first, 16, of, 0..16);
    }
    add_orders(&mut table, 200, 16, F16, 0..8);
    add_orders(&mut table, 224, 16, F16, 8..16);
    add_orders(&mut table, 136, 16, I16, 1..7);
    add_orders(&mut table, 168, 16, U16, 1..7);
    for (opcode, of) in [(136, F32), (168, F64), (143, F16)] {
        add_comparison(&mut table, [opcode, opcode + 16], None, [of, U32]);
    }
    table
}

/// `flat`, `global`, `scratch` and `buffer` share their numbers.
pub fn add_vector_memory(table: &mut Table, catalog: &Catalog, transfers: &str, atomics: &str) {
    for (encoding, segment, prefix) in memory::SEGMENTS {
        table.renumber(catalog, encoding, prefix, transfers);
        if segment != Segment::Scratch {
            table.renumber(catalog, encoding, prefix, atomics);
        }
    }
    table.retain(|row| !row.name.starts_with("flat_atomic_csub"));
}

pub fn shared(catalog: &Catalog) -> Vec<Row<String>> {
    let mut moved = Table::default();
    moved.renumber(catalog, Encoding::Ds, "ds", DS_MOVED);
    let is_kept = |row: &&Row<String>| {
        row.name.starts_with("ds_") && moved.names().all(|name| name != row.name)
    };
    super::gfx9(Target::GFX906).rows().filter(is_kept).chain(moved.rows()).cloned().collect()
}
