# Every thread is listed and stopped, and has thread-local variables of its own.
program host/threads.c
(gdb) break all_started
(gdb) continue
(gdb) info threads
^\* 1 .*all_started
^  5 +Thread
!^  6 |running
(gdb) print mine
= -1$
(gdb) thread apply 2-5 -q print mine >= 100 && mine < 104
(?:.* = 1\n){4}
(gdb) delete
(gdb) break count if id == 3 && round == 20
(gdb) continue
hit Breakpoint 2, count \(id=3, round=20\)
(gdb) print mine
= 103$
(gdb) continue
exited normally

# No hit is lost or counted twice when threads reach a breakpoint together.
program host/threads.c
(gdb) break count
(gdb) ignore 1 1000
(gdb) continue
exited normally
(gdb) info breakpoints
already hit 100 times

# With the others held, one thread's steps are all that changes the counter.
program host/threads.c
(gdb) tbreak threads.c:11
(gdb) continue
(gdb) set scheduler-locking on
(gdb) next
^12\t
(gdb) print counter
= 1$
(gdb) set scheduler-locking off
(gdb) continue
exited normally

# Nor is one lost when so many threads have news that the server asks each in turn.
program scale/threads.c
args 100
(gdb) break tick if n == 99
(gdb) break finished
(gdb) continue
tick \(n=99\)
(gdb) continue
finished \(good=1\)
