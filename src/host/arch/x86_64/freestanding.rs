//! What code that runs inside a program and cannot rely on its C library needs of x86-64.
//! The libraries that `build.rs` makes compile this file.

#![allow(dead_code, reason = "each user takes a part")]

/// The numbers of system calls.
pub mod number {
    pub const READ: u64 = 0;
    pub const CLOSE: u64 = 3;
    pub const MPROTECT: u64 = 10;
    pub const RT_SIGACTION: u64 = 13;
    pub const RT_SIGPROCMASK: u64 = 14;
    pub const RT_SIGRETURN: u64 = 15;
    pub const IOCTL: u64 = 16;
    pub const NANOSLEEP: u64 = 35;
    pub const GETPID: u64 = 39;
    pub const SOCKET: u64 = 41;
    pub const CONNECT: u64 = 42;
    pub const SENDMSG: u64 = 46;
    pub const GETSOCKOPT: u64 = 55;
    pub const EXECVE: u64 = 59;
    pub const GETEUID: u64 = 107;
    pub const SIGALTSTACK: u64 = 131;
    pub const PRCTL: u64 = 157;
    pub const GETTID: u64 = 186;
    pub const GETXATTR: u64 = 191;
    pub const FUTEX: u64 = 202;
    pub const EXIT_GROUP: u64 = 231;
    pub const TGKILL: u64 = 234;
    pub const NEWFSTATAT: u64 = 262;
    pub const FACCESSAT: u64 = 269;
    pub const PPOLL: u64 = 271;
    pub const UNSHARE: u64 = 272;
    pub const RT_TGSIGQUEUEINFO: u64 = 297;
    pub const SETNS: u64 = 308;
    pub const SECCOMP: u64 = 317;
    pub const EXECVEAT: u64 = 322;
}

/// The types of relocation that put a function's address in a file's table of them.
pub const ADDRESS_RELOCATIONS: [u32; 2] = [6, 7];

/// The kernel's `struct stat`.
#[derive(Default)]
#[repr(C)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    links: u64,
    pub mode: u32,
    rest: [u32; 29],
}

/// Returns the result, or an errno with its sign changed.
///
/// # Safety
/// The arguments must be what the call expects.
#[inline(always)]
pub unsafe fn system_call(number: u64, [a, b, c, d, e, f]: [u64; 6]) -> i64 {
    let result;
    // SAFETY: passed on to the caller.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}

#[cfg(freestanding)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// The compiler takes these for granted.
#[cfg(freestanding)]
core::arch::global_asm!(
    ".globl memcpy, memset, bcmp, memcmp",
    ".hidden memcpy, memset, bcmp, memcmp",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "bcmp: memcmp: mov rcx, rdx; xor eax, eax; xchg rsi, rdi; repe cmpsb",
    "seta al; sbb eax, 0; ret",
);

/// Defines a function that lets `$before` change its first three arguments, and then jumps to the
/// address which that returns. The function there sees the same caller, as the loader must.
#[allow(unused_macros, reason = "each user takes a part")]
macro_rules! detour {
    ($name:ident, $before:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdx; push rsi; push rdi; .cfi_adjust_cfa_offset 24",
                "mov rdi, rsp",
                "call {before}",
                "pop rdi; pop rsi; pop rdx; .cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                before = sym $before,
            )
        }
    };
}
#[allow(unused_imports, reason = "each user takes a part")]
pub(crate) use detour;

/// The PC, the stack pointer and the frame pointer, in the function that this is written in.
#[inline(always)]
pub fn place() -> [u64; 3] {
    let (pc, stack, frame);
    // SAFETY: the instructions only copy registers.
    unsafe {
        core::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") pc, out("rcx") stack, out("rdx") frame,
            options(nomem, nostack, preserves_flags),
        );
    }
    [pc, stack, frame]
}
