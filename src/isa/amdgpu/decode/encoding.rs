//! The formats of instructions.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Sdwa,
    Dpp,
    Ds,
    Mubuf,
    Mtbuf,
    Flat,
    Global,
    Scratch,
}
