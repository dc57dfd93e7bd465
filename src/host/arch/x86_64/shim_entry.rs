//! The ways into the shim on x86-64. Only the shim compiles this file.

use core::arch::naked_asm;

use crate::arch::number;

/// The offsets of the PC and of the signal mask in a `ucontext_t`.
pub const CONTEXT_PC: usize = 168;
pub const CONTEXT_MASK: usize = 296;
/// How far behind a trap instruction the kernel leaves the PC.
pub const TRAP_SIZE: u64 = 1;

/// A redirected system call comes here with its registers set, and with the address of the program's
/// own `syscall` instruction in `rcx`. Like that instruction, this changes only `rax`, `rcx` and `r11`.
#[unsafe(export_name = "wavestub_enter")]
#[unsafe(naked)]
extern "C" fn enter() {
    naked_asm!(
        // The C library's `syscall` function brings all calls here, and most must not be slowed.
        ".irp number, {sigaction}, {sigaltstack}, {execve}, {execveat}, {prctl}, {seccomp}, {unshare}, {setns}, {mprotect}, {ioctl}, {exit}",
        "cmp rax, \\number",
        "je 2f",
        ".endr",
        "jmp rcx",
        // The caller may keep data below the stack pointer.
        "2: lea rsp, [rsp - 128]",
        "push rcx; push rbp; mov rbp, rsp",
        "push r9; push r8; push r10; push rdx; push rsi; push rdi; push rax",
        "mov rdi, rsp",
        "sub rsp, 512; and rsp, -16; fxsave64 [rsp]",
        "call {before_call}",
        "fxrstor64 [rsp]; lea rsp, [rbp - 56]",
        "movzx r11d, al",
        "pop rax; pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9",
        "pop rbp; pop rcx",
        "lea rsp, [rsp + 128]",
        // If the call has been made, the program's instruction of two bytes is skipped.
        "lea rcx, [rcx + 2 * r11]",
        "jmp rcx",
        sigaction = const number::RT_SIGACTION,
        sigaltstack = const number::SIGALTSTACK,
        execve = const number::EXECVE,
        execveat = const number::EXECVEAT,
        prctl = const number::PRCTL,
        seccomp = const number::SECCOMP,
        unshare = const number::UNSHARE,
        setns = const number::SETNS,
        mprotect = const number::MPROTECT,
        ioctl = const number::IOCTL,
        exit = const number::EXIT_GROUP,
        before_call = sym crate::before_call,
    )
}

/// The server sets a thread here, and takes it back at the system call that has no such number.
#[unsafe(export_name = "wavestub_control")]
#[unsafe(naked)]
extern "C" fn control() {
    naked_asm!(
        "sub rsp, 640; and rsp, -16; fxsave64 [rsp]",
        "call {control}",
        "fxrstor64 [rsp]",
        "mov rax, -1; syscall",
        "ud2",
        control = sym crate::control,
    )
}

/// The address of a handler that goes on to the program's own, and leaves no frame.
pub fn relay() -> u64 {
    #[unsafe(naked)]
    extern "C" fn relay() {
        naked_asm!(
            "push rdi; push rsi; push rdx",
            "call {before}",
            "pop rdx; pop rsi; pop rdi",
            // Another thread may have had the one use.
            "test rax, rax; jz 2f",
            "jmp rax",
            "2: ret",
            before = sym crate::signals::before_single_use,
        )
    }
    relay as *const () as u64
}

/// The address to which a handler returns. Unwinders know a signal's frame by these very bytes.
pub fn restorer() -> u64 {
    #[unsafe(naked)]
    extern "C" fn restorer() {
        naked_asm!("mov rax, {number}", "syscall", number = const number::RT_SIGRETURN)
    }
    restorer as *const () as u64
}
