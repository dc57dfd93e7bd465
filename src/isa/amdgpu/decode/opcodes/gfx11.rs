//! gfx11's opcodes. Most instructions are gfx10's under new numbers, and many under new names:
//! see [`Table::renumber`].

use super::super::encoding::Encoding;
use super::super::op::Type::{self, *};
use super::super::op::Vector::*;
use super::super::op::{Atomic, Element, Op, Program, Scalar, Transfer};
use super::super::table::{Form, Row, Table, new, row};
use super::{NOP, add_comparison, add_orders, gfx10};
use crate::isa::amdgpu::target::Target;
use Op::Vector as V;

const SOP1: &str = "
    mov_b32 mov_b64 cmov_b32 cmov_b64 brev_b32 brev_b64 8 ctz_i32_b32=ff1_i32_b32
    ctz_i32_b64=ff1_i32_b64 clz_i32_u32=flbit_i32_b32 clz_i32_u64=flbit_i32_b64 cls_i32=flbit_i32
    cls_i32_i64=flbit_i32_i64 sext_i32_i8 sext_i32_i16 bitset0_b32 bitset0_b64 bitset1_b32
    bitset1_b64 bitreplicate_b64_b32 abs_i32 bcnt0_i32_b32 bcnt0_i32_b64 bcnt1_i32_b32 bcnt1_i32_b64
    quadmask_b32 quadmask_b64 wqm_b32 wqm_b64 not_b32 not_b64 and_saveexec_b32 and_saveexec_b64
    or_saveexec_b32 or_saveexec_b64 xor_saveexec_b32 xor_saveexec_b64 nand_saveexec_b32
    nand_saveexec_b64 nor_saveexec_b32 nor_saveexec_b64 xnor_saveexec_b32 xnor_saveexec_b64
    and_not0_saveexec_b32=andn1_saveexec_b32 and_not0_saveexec_b64=andn1_saveexec_b64
    or_not0_saveexec_b32=orn1_saveexec_b32 or_not0_saveexec_b64=orn1_saveexec_b64
    and_not1_saveexec_b32=andn2_saveexec_b32 and_not1_saveexec_b64=andn2_saveexec_b64
    or_not1_saveexec_b32=orn2_saveexec_b32 or_not1_saveexec_b64=orn2_saveexec_b64
    and_not0_wrexec_b32=andn1_wrexec_b32 and_not0_wrexec_b64=andn1_wrexec_b64
    and_not1_wrexec_b32=andn2_wrexec_b32 and_not1_wrexec_b64=andn2_wrexec_b64 64 movrels_b32
    movrels_b64 movreld_b32 movreld_b64 71 getpc_b64 setpc_b64 swappc_b64 rfe_b64 76 sendmsg_rtn_b32
    sendmsg_rtn_b64";

const SOP2: &str = "
    add_u32 sub_u32 add_i32 sub_i32 addc_u32 subb_u32 absdiff_i32 8 lshl_b32 lshl_b64 lshr_b32
    lshr_b64 ashr_i32 ashr_i64 lshl1_add_u32 lshl2_add_u32 lshl3_add_u32 lshl4_add_u32 min_i32
    min_u32 max_i32 max_u32 and_b32 and_b64 or_b32 or_b64 xor_b32 xor_b64 nand_b32 nand_b64 nor_b32
    nor_b64 xnor_b32 xnor_b64 and_not1_b32=andn2_b32 and_not1_b64=andn2_b64 or_not1_b32=orn2_b32
    or_not1_b64=orn2_b64 bfe_u32 bfe_i32 bfe_u64 bfe_i64 bfm_b32 bfm_b64 mul_i32 mul_hi_u32
    mul_hi_i32 48 cselect_b32 cselect_b64 pack_ll_b32_b16 pack_lh_b32_b16 pack_hh_b32_b16
    pack_hl_b32_b16";

const SOPK: &str = "
    movk_i32 2 cmovk_i32 cmpk_eq_i32 cmpk_lg_i32 cmpk_gt_i32 cmpk_ge_i32 cmpk_lt_i32 cmpk_le_i32
    cmpk_eq_u32 cmpk_lg_u32 cmpk_gt_u32 cmpk_ge_u32 cmpk_lt_u32 cmpk_le_u32 addk_i32 mulk_i32
    getreg_b32 setreg_b32 setreg_imm32_b32 call_b64 24 waitcnt_vscnt waitcnt_vmcnt waitcnt_expcnt
    waitcnt_lgkmcnt";

const SOPC: &str = "
    cmp_eq_i32 cmp_lg_i32 cmp_gt_i32 cmp_ge_i32 cmp_lt_i32 cmp_le_i32 cmp_eq_u32 cmp_lg_u32
    cmp_gt_u32 cmp_ge_u32 cmp_lt_u32 cmp_le_u32 bitcmp0_b32 bitcmp1_b32 bitcmp0_b64 bitcmp1_b64
    cmp_eq_u64 cmp_lg_u64";

const SOPP: &str = "
    nop setkill sethalt sleep set_inst_prefetch_distance=inst_prefetch clause 7 delay_alu
    waitcnt_depctr waitcnt wait_idle wait_event 16 trap round_mode denorm_mode 31 code_end branch
    cbranch_scc0 cbranch_scc1 cbranch_vccz cbranch_vccnz cbranch_execz cbranch_execnz
    cbranch_cdbgsys cbranch_cdbguser cbranch_cdbgsys_or_user cbranch_cdbgsys_and_user 48 endpgm
    endpgm_saved 52 wakeup setprio sendmsg sendmsghalt incperflevel decperflevel ttracedata
    ttracedata_imm icache_inv barrier";

const SMEM: &str = "
    load_b32=load_dword load_b64=load_dwordx2 load_b128=load_dwordx4 load_b256=load_dwordx8
    load_b512=load_dwordx16 8 buffer_load_b32=buffer_load_dword buffer_load_b64=buffer_load_dwordx2
    buffer_load_b128=buffer_load_dwordx4 buffer_load_b256=buffer_load_dwordx8
    buffer_load_b512=buffer_load_dwordx16 32 gl1_inv dcache_inv";

const VOP1: &str = "
    nop mov_b32 readfirstlane_b32 cvt_i32_f64 cvt_f64_i32 cvt_f32_i32 cvt_f32_u32 cvt_u32_f32
    cvt_i32_f32 10 cvt_f16_f32 cvt_f32_f16 cvt_nearest_i32_f32=cvt_rpi_i32_f32
    cvt_floor_i32_f32=cvt_flr_i32_f32 cvt_off_f32_i4 cvt_f32_f64 cvt_f64_f32 cvt_f32_ubyte0
    cvt_f32_ubyte1 cvt_f32_ubyte2 cvt_f32_ubyte3 cvt_u32_f64 cvt_f64_u32 trunc_f64 ceil_f64
    rndne_f64 floor_f64 pipeflush mov_b16 32 fract_f32 trunc_f32 ceil_f32 rndne_f32 floor_f32
    exp_f32 39 log_f32 42 rcp_f32 rcp_iflag_f32 46 rsq_f32 rcp_f64 49 rsq_f64 51 sqrt_f32 sqrt_f64
    sin_f32 cos_f32 not_b32 bfrev_b32 clz_i32_u32=ffbh_u32 ctz_i32_b32=ffbl_b32 cls_i32=ffbh_i32
    frexp_exp_i32_f64 frexp_mant_f64 fract_f64 frexp_exp_i32_f32 frexp_mant_f32 66 movreld_b32
    movrels_b32 movrelsd_b32 80 cvt_f16_u16 cvt_f16_i16 cvt_u16_f16 cvt_i16_f16 rcp_f16 sqrt_f16
    rsq_f16 log_f16 exp_f16 frexp_mant_f16 frexp_exp_i16_f16 floor_f16 ceil_f16 trunc_f16 rndne_f16
    fract_f16 sin_f16 cos_f16 sat_pk_u8_i16 cvt_norm_i16_f16 cvt_norm_u16_f16 swap_b32
    103 permlane64_b32 105 not_b16 cvt_i32_i16 cvt_u32_u16";

const VOP2: &str = "
    1 cndmask_b32 dot2acc_f32_f16=dot2c_f32_f16 add_f32 sub_f32 subrev_f32
    fmac_dx9_zero_f32=fmac_legacy_f32 mul_dx9_zero_f32=mul_legacy_f32 mul_f32 mul_i32_i24
    mul_hi_i32_i24 mul_u32_u24 mul_hi_u32_u24 15 min_f32 max_f32 min_i32 max_i32 min_u32 max_u32
    24 lshlrev_b32 lshrrev_b32 ashrrev_i32 and_b32 or_b32 xor_b32 xnor_b32 32 add_co_ci_u32
    sub_co_ci_u32 subrev_co_ci_u32 37 add_nc_u32 sub_nc_u32 subrev_nc_u32 43 fmac_f32 fmamk_f32
    fmaak_f32 47 cvt_pk_rtz_f16_f32=cvt_pkrtz_f16_f32 50 add_f16 sub_f16 subrev_f16 mul_f16 fmac_f16
    fmamk_f16 fmaak_f16 max_f16 min_f16 ldexp_f16 pk_fmac_f16";

const VOP3: &str = "
    521 fma_dx9_zero_f32=fma_legacy_f32 mad_i32_i24 mad_u32_u24 cubeid_f32 cubesc_f32 cubetc_f32
    cubema_f32 bfe_u32 bfe_i32 bfi_b32 fma_f32 fma_f64 lerp_u8 alignbit_b32 alignbyte_b32 mullit_f32
    min3_f32 min3_i32 min3_u32 max3_f32 max3_i32 max3_u32 med3_f32 med3_i32 med3_u32 sad_u8
    sad_hi_u8 sad_u16 sad_u32 cvt_pk_u8_f32 div_fixup_f32 div_fixup_f64 567 div_fmas_f32
    div_fmas_f64 msad_u8 qsad_pk_u16_u8 mqsad_pk_u16_u8 573 mqsad_u32_u8 576 xor3_b32 mad_u16
    580 perm_b32 xad_u32 lshl_add_u32 add_lshl_u32 fma_f16 min3_f16 min3_i16 min3_u16 max3_f16
    max3_i16 max3_u16 med3_f16 med3_i16 med3_u16 595 mad_i16 div_fixup_f16 add3_u32 lshl_or_b32
    and_or_b32 or3_b32 mad_u32_u16 mad_i32_i16 permlane16_b32 permlanex16_b32 cndmask_b16 maxmin_f32
    minmax_f32 maxmin_f16 minmax_f16 maxmin_u32 minmax_u32 maxmin_i32 minmax_i32 dot2_f16_f16
    dot2_bf16_bf16 764 div_scale_f32 div_scale_f64 mad_u64_u32 mad_i64_i32 add_co_u32 sub_co_u32
    subrev_co_u32 add_nc_u16 sub_nc_u16 mul_lo_u16 cvt_pk_i16_f32 cvt_pk_u16_f32 777 max_u16 max_i16
    min_u16 min_i16 add_nc_i16 sub_nc_i16 785 pack_b32_f16 cvt_pk_norm_i16_f16=cvt_pknorm_i16_f16
    cvt_pk_norm_u16_f16=cvt_pknorm_u16_f16 796 ldexp_f32 bfm_b32 bcnt_u32_b32 mbcnt_lo_u32_b32
    mbcnt_hi_u32_b32 cvt_pk_norm_i16_f32=cvt_pknorm_i16_f32 cvt_pk_norm_u16_f32=cvt_pknorm_u16_f32
    cvt_pk_u16_u32 cvt_pk_i16_i32 sub_nc_i32 add_nc_i32 add_f64 mul_f64 min_f64 max_f64 ldexp_f64
    mul_lo_u32 mul_hi_u32 mul_hi_i32 trig_preop_f64 824 lshlrev_b16 lshrrev_b16 ashrrev_i16
    828 lshlrev_b64 lshrrev_b64 ashrrev_i64 864 readlane_b32 writelane_b32 and_b16 or_b16 xor_b16";

const VOP3P: &str = "
    pk_mad_i16 pk_mul_lo_u16 pk_add_i16 pk_sub_i16 pk_lshlrev_b16 pk_lshrrev_b16 pk_ashrrev_i16
    pk_max_i16 pk_min_i16 pk_mad_u16 pk_add_u16 pk_sub_u16 pk_max_u16 pk_min_u16 pk_fma_f16
    pk_add_f16 pk_mul_f16 pk_min_f16 pk_max_f16 dot2_f32_f16 22 dot4_i32_iu8 dot4_u32_u8
    dot8_i32_iu4 dot8_u32_u4 dot2_f32_bf16 32 fma_mix_f32 fma_mixlo_f16 fma_mixhi_f16
    64 wmma_f32_16x16x16_f16 wmma_f32_16x16x16_bf16 wmma_f16_16x16x16_f16 wmma_bf16_16x16x16_bf16
    wmma_i32_16x16x16_iu8 wmma_i32_16x16x16_iu4";

const TRANSFERS: &str = "
    16 load_u8=load_ubyte load_i8=load_sbyte load_u16=load_ushort load_i16=load_sshort
    load_b32=load_dword load_b64=load_dwordx2 load_b96=load_dwordx3 load_b128=load_dwordx4
    store_b8=store_byte store_b16=store_short store_b32=store_dword store_b64=store_dwordx2
    store_b96=store_dwordx3 store_b128=store_dwordx4 load_d16_u8=load_ubyte_d16
    load_d16_i8=load_sbyte_d16 load_d16_b16=load_short_d16 load_d16_hi_u8=load_ubyte_d16_hi
    load_d16_hi_i8=load_sbyte_d16_hi load_d16_hi_b16=load_short_d16_hi
    store_d16_hi_b8=store_byte_d16_hi store_d16_hi_b16=store_short_d16_hi";

const ATOMICS: &str = "
    51 atomic_swap_b32=atomic_swap atomic_cmpswap_b32=atomic_cmpswap atomic_add_u32=atomic_add
    atomic_sub_u32=atomic_sub atomic_csub_u32=atomic_csub atomic_min_i32=atomic_smin
    atomic_min_u32=atomic_umin atomic_max_i32=atomic_smax atomic_max_u32=atomic_umax
    atomic_and_b32=atomic_and atomic_or_b32=atomic_or atomic_xor_b32=atomic_xor
    atomic_inc_u32=atomic_inc atomic_dec_u32=atomic_dec atomic_swap_b64=atomic_swap_x2
    atomic_cmpswap_b64=atomic_cmpswap_x2 atomic_add_u64=atomic_add_x2 atomic_sub_u64=atomic_sub_x2
    atomic_min_i64=atomic_smin_x2 atomic_min_u64=atomic_umin_x2 atomic_max_i64=atomic_smax_x2
    atomic_max_u64=atomic_umax_x2 atomic_and_b64=atomic_and_x2 atomic_or_b64=atomic_or_x2
    atomic_xor_b64=atomic_xor_x2 atomic_inc_u64=atomic_inc_x2 atomic_dec_u64=atomic_dec_x2
    80 atomic_cmpswap_f32=atomic_fcmpswap atomic_min_f32=atomic_fmin atomic_max_f32=atomic_fmax
    86 atomic_add_f32";

const VOPD: &str = "
    fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32=mul_legacy_f32
    mov_b32 cndmask_b32 max_f32 min_f32 dot2acc_f32_f16=dot2c_f32_f16 dot2acc_f32_bf16
    16 add_nc_u32 lshlrev_b32 and_b32";

/// The parts of `ds` names that have changed.
const DS_WORDS: [(&str, &str); 7] = [
    ("2st64", "2_stride64"),
    ("write2", "write_2addr"),
    ("read2", "read_2addr"),
    ("wrxchg2", "wrxchg_2addr"),
    ("write", "store"),
    ("read", "load"),
    ("wrxchg", "storexchg"),
];

const NEW: &[Row] = &[
    new("s_sendmsg_rtn_b32", Op::Program(Program::Ask), &[U32]),
    new("s_sendmsg_rtn_b64", Op::Program(Program::Ask), &[U64]),
    new("s_pack_hl_b32_b16", Op::Scalar(Scalar::Pack(true, false)), &[U32; 3]),
    new("s_delay_alu", NOP, &[Void, U16]),
    new("s_wait_event", NOP, &[Void, U16]).form(Form::Hexadecimal),
    new("v_mov_b16", V(Move), &[U16, U16]),
    new("v_swap_b16", Op::Swap, &[U16, U16]).form(Form::Short),
    new("v_not_b16", V(Not), &[U16, U16]),
    new("v_and_b16", V(And), &[U16; 3]),
    new("v_or_b16", V(Or), &[U16; 3]),
    new("v_xor_b16", V(Xor), &[U16; 3]),
    new("v_cndmask_b16", V(Select), &[U16, U16, U16, U64]).form(Form::MaskIn),
    new("v_cvt_i32_i16", V(Convert), &[I32, I16]),
    new("v_cvt_u32_u16", V(Convert), &[U32, U16]),
    new("v_sat_pk_u8_i16", V(SaturateBytes), &[U16, U32]),
    new("v_alignbit_b32", V(AlignBit), &[U32, U32, U32, U16]),
    new("v_alignbyte_b32", V(AlignByte), &[U32, U32, U32, U16]),
    new("v_permlane64_b32", V(Move), &[U32, U32]).form(Form::AcrossHalves),
    new("v_maxmin_f32", V(MaxMin), &[F32; 4]),
    new("v_minmax_f32", V(MinMax), &[F32; 4]),
    new("v_maxmin_f16", V(MaxMin), &[F16; 4]),
    new("v_minmax_f16", V(MinMax), &[F16; 4]),
    new("v_maxmin_u32", V(MaxMin), &[U32; 4]),
    new("v_minmax_u32", V(MinMax), &[U32; 4]),
    new("v_maxmin_i32", V(MaxMin), &[I32; 4]),
    new("v_minmax_i32", V(MinMax), &[I32; 4]),
    new("v_cvt_pk_i16_f32", V(PackTruncated), &[I16x2, F32, F32]),
    new("v_cvt_pk_u16_f32", V(PackTruncated), &[U16x2, F32, F32]),
    new("v_dot2_f16_f16", V(Dot(16)), &[F16, F16x2, F16x2, F16]).form(Form::Halves),
    new("v_dot2_bf16_bf16", V(Dot(16)), &[Bf16, Bf16x2, Bf16x2, Bf16]).form(Form::Halves),
    new("v_dot2_f32_bf16", V(Dot(16)), &[F32, Bf16x2, Bf16x2, F32]),
    new("v_dot2acc_f32_bf16", V(Dot(16)), &[F32, Bf16x2, Bf16x2, F32]).form(Form::Accumulate),
    new("v_dot4_i32_iu8", V(DotMixed(8)), &[I32; 4]),
    new("v_dot8_i32_iu4", V(DotMixed(4)), &[I32; 4]),
];

/// The matrix instructions, each with the type of its sums and of its factors.
const WAVE_MATRICES: [(&str, Type, Element); 6] = [
    ("v_wmma_f32_16x16x16_f16", F32, Element::F16),
    ("v_wmma_f32_16x16x16_bf16", F32, Element::Bf16),
    ("v_wmma_f16_16x16x16_f16", F16, Element::F16),
    ("v_wmma_bf16_16x16x16_bf16", Bf16, Element::Bf16),
    ("v_wmma_i32_16x16x16_iu8", I32, Element::I8),
    ("v_wmma_i32_16x16x16_iu4", I32, Element::I4),
];

const BUFFER: &[Row] = &[row(43, "buffer_gl0_inv", NOP, &[]), row(44, "buffer_gl1_inv", NOP, &[])];

pub fn table(target: Target) -> Table {
    let (mut table, mut catalog) = (Table::default(), gfx10::catalog());
    catalog.add(gfx10::table(Target::GFX1030).rows());
    catalog.add(NEW);
    for (name, sum, element) in WAVE_MATRICES {
        // Every lane has a whole line of factors, and its share of 256 sums.
        let (sums, line) = (Words(128 / target.wave_size() * 2), Words(element.bits() / 2));
        catalog.add(&[new(name, Op::WaveMatrix(sum, element), &[sums, line, line, sums])]);
    }
    table.renumber_units(&catalog, [SOP1, SOP2, SOPK, SOPC, SOPP, SMEM], [VOP1, VOP2, VOP3, VOP3P]);
    let mut dual = Table::default();
    dual.renumber(&catalog, Encoding::Vopd, "v", VOPD);
    let renamed = |row: &Row<String>| row.named(row.name.replacen("v_", "v_dual_", 1));
    table.add(Encoding::Vopd, &dual.rows().map(renamed).collect::<Vec<_>>());
    gfx10::add_vector_memory(&mut table, &catalog, TRANSFERS, ATOMICS);
    table.add(Encoding::Mubuf, BUFFER);
    table.add(Encoding::Ds, &gfx10::shared(&catalog).into_iter().map(shared).collect::<Vec<_>>());

    for (first, of) in [(0, F16), (16, F32), (32, F64), (64, I32), (72, U32), (80, I64), (88, U64)]
    {
        add_orders(&mut table, first, 128, of, 0..16);
    }
    add_orders(&mut table, 48, 128, I16, 1..7);
    add_orders(&mut table, 56, 128, U16, 1..7);
    for (opcode, types) in [(125, [F16, U16]), (126, [F32, U32]), (127, [F64, U32])] {
        add_comparison(&mut table, [opcode, opcode + 128], None, types);
    }
    // The float comparison that always holds has lost two letters.
    let always = table.rows().filter(|row| row.name.contains("_tru_"));
    let always: Vec<_> = always.map(|row| row.named(row.name.replace("_tru_", "_t_"))).collect();
    table.add(Encoding::Vopc, &always);
    if target.has_scalar_floats() {
        add_scalar_floats(&mut table);
    }
    table
}

fn shared(mut row: Row<String>) -> Row<String> {
    row.name = DS_WORDS.iter().fold(row.name, |name, (old, new)| name.replace(old, new));
    // The two values have changed places.
    if let Op::Memory(_, Transfer::Atomic(atomic @ Atomic::CompareStore, _)) = &mut row.op {
        *atomic = Atomic::CompareSwap;
        row.name = row.name.replace("cmpst", "cmpstore");
    }
    if row.name == "ds_add_rtn_f32" {
        row.opcode = 121;
    }
    row
}

/// Only the operands are decoded, since the software GPU runs no target that has these.
fn add_scalar_floats(table: &mut Table) {
    const UNARY: &str = "ceil_f32 floor_f32 trunc_f32 rndne_f32 cvt_f32_i32 cvt_f32_u32 \
        cvt_i32_f32 cvt_u32_f32 cvt_f16_f32 cvt_f32_f16 cvt_hi_f32_f16 ceil_f16 floor_f16 \
        trunc_f16 rndne_f16";
    const BINARY: &str = "add_f32 sub_f32 min_f32 max_f32 mul_f32 fmaak_f32 fmamk_f32 fmac_f32 \
        cvt_pk_rtz_f16_f32 add_f16 sub_f16 min_f16 max_f16 mul_f16 fmac_f16";
    let of = |name: &str| if name.ends_with("f16") { F16 } else { F32 };
    for (name, opcode) in UNARY.split(' ').zip(96..) {
        table
            .add(Encoding::Sop1, &[row(opcode, format!("s_{name}"), Op::Exotic, &[U32, of(name)])]);
    }
    for (name, opcode) in BINARY.split(' ').zip(64..) {
        let mut row = row(opcode, format!("s_{name}"), Op::Exotic, &[U32, of(name), of(name)]);
        row.form = match name {
            "fmaak_f32" => Form::Literal,
            "fmamk_f32" => Form::LiteralFactor,
            _ => Form::Plain,
        };
        table.add(Encoding::Sop2, &[row]);
    }
    for (first, of) in [(64, F32), (80, F16)] {
        for (test, opcode) in super::FLOAT_TESTS.split(' ').zip(first..).take(15).skip(1) {
            let name = format!("s_cmp_{test}_{of:?}").to_lowercase();
            table.add(Encoding::Sopc, &[row(opcode, name, Op::Exotic, &[Void, of, of])]);
        }
    }
}
