# The exit code is the sum of the handled signals, in octal: SIGUSR1 is 012 and SIGUSR2 is 014.
program host/signals.c
needs gdb13
(gdb) continue
received signal SIGUSR1
(gdb) break handler
(gdb) continue
handler \(number=10\)
(gdb) backtrace
<signal handler called>
main .*signals.c:12
(gdb) continue
exited with code 012

program host/signals.c
(gdb) continue
(gdb) signal 0
exited normally

program host/signals.c
(gdb) continue
(gdb) signal SIGUSR2
exited with code 014

program host/signals.c
(gdb) handle SIGUSR1 nostop noprint pass
(gdb) continue
!received signal
exited with code 012

program host/signals.c
args crash
(gdb) continue
received signal SIGSEGV
^10\t
(gdb) print $_siginfo._sifields._sigfault.si_addr
= \(void \*\) 0x10$
(gdb) continue
terminated with signal SIGSEGV

program host/signals.c
args abort
(gdb) continue
received signal SIGABRT
(gdb) backtrace
main .*signals.c:11
