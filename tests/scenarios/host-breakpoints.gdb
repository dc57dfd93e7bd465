# Breakpoints, frames and variables in a program with no GPU.
program host/basics.c
args one two
prints ^argument 2: <two>
(gdb) break square
(gdb) continue
Breakpoint 1, square \(value=1\)
(gdb) continue
Breakpoint 1, square \(value=2\)
(gdb) backtrace
^#1 .*main \(argc=3, .*basics.c:17
(gdb) ignore 1 3
(gdb) continue
square \(value=6\)
(gdb) print total
= 55$
(gdb) delete
(gdb) tbreak make_pair
(gdb) continue
make_pair \(first=13\)
(gdb) continue
exited normally

# Conditions that the server evaluates, and one that only gdb can.
program host/basics.c
(gdb) break basics.c:18 if term > 40 && i % 2 == 0
(gdb) continue
(gdb) print term
= 64$
(gdb) delete
(gdb) break basics.c:18 if term / 8.0 > 12.4
(gdb) continue
(gdb) print i
= 10$
(gdb) set var term = 0
(gdb) continue
exited with code 03

program host/basics.c
(gdb) dprintf square,"square of %d\n", value
(gdb) hbreak make_pair
(gdb) continue
^square of 1$
^square of 10$
Breakpoint 2, make_pair

# An inserted breakpoint does not show in memory.
program host/basics.c
(gdb) set $before = *(unsigned char *) square
(gdb) break main
(gdb) continue
(gdb) set breakpoint always-inserted on
(gdb) break *square
(gdb) print *(unsigned char *) square == $before
= 1$
(gdb) print *(int *) 0
Cannot access memory at address 0x0
