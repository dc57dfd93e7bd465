# `ignore`, hit counts and `dprintf` go per lane. 200 of the 256 work-items reach line 7.
program saxpy.hip
(gdb) break saxpy.hip:7
(gdb) ignore 1 1000
(gdb) continue
exited normally
(gdb) info breakpoints
already hit 200 times

program calls.hip
(gdb) break calls.hip:21
(gdb) ignore 1 5
(gdb) continue
Breakpoint 1\b
(gdb) print id
= 5$
(gdb) info breakpoints
already hit 6 times

# Only odd lanes call `middle`.
program calls.hip
(gdb) dprintf calls.hip:17,"item %d has %d\n", id, below
(gdb) continue
^item 1 has 26$
^item 3 has 48$
^item 63 has 108$
!^item \d*[02468] has
!(?s)(?:item \d+ has.*){33}
exited normally

# A condition that holds in two lanes each of two waves.
program saxpy.hip
(gdb) dprintf saxpy.hip:7,"item %d has %g\n", i, scaled
(gdb) condition 1 i >= 62 && i <= 65
(gdb) continue
(?s)(?:item (?:62 has 124|63 has 126|64 has 128|65 has 130)\n.*){4}
!(?s)(?:item \d+ has.*){5}
