# Line 5 puts 0x1234 in s40 and 7 + threadIdx.x in v30; line 7 adds the two.
program assembly.hip
only sim amd
needs xml
prints ^lanes 2 and 3 gave 109 and 1100$
(gdb) tbreak assembly.hip:6 if id == 2
(gdb) continue
(gdb) print/x $s[40]
= 0x1234$
(gdb) print $v[30]
= 9$
(gdb) set $lane = 3
(gdb) print $v[30]
= 10$
(gdb) set $v[30] = 1000
(gdb) set $s[40] = 100
(gdb) set $lane = warpSize
.
(gdb) print $lane
= 3$
(gdb) thread 1
(gdb) print $exec
<unavailable>
(gdb) continue
exited normally

# Line 6 is an instruction of 8 bytes and then one of 4.
program assembly.hip
only sim amd
(gdb) tbreak assembly.hip:6 if id == 2
(gdb) continue
(gdb) set $start = $pc
(gdb) stepi
(gdb) print $pc - $start
= 8$
(gdb:xml) print/x $s[41]
= 0x5678$
(gdb) stepi
(gdb) print $pc - $start
= 12$
(gdb:xml) print $s[41]
= 1$
(gdb) print id
= 2$

# $exec follows divergence: odd lanes call `middle`.
program calls.hip
only sim amd
needs xml
(gdb) break calls.hip:21
(gdb) break middle
(gdb) continue
(gdb:wave64) print/x $exec
= 0xffffffffffffffff$
(gdb:wave32) print/x $exec
= 0xffffffff$
(gdb) delete 1
(gdb) continue
(gdb:wave64) print/x $exec
= 0xaaaaaaaaaaaaaaaa$
(gdb:wave32) print/x $exec
= 0xaaaaaaaa$
(gdb) print $lane
= 1$

# A bad instruction, which one lane of the second wave reaches.
program assembly.hip
only sim amd
args illegal
(gdb) continue
SIGILL
(gdb) backtrace
^#0 .*illegal .*assembly.hip:11
(gdb) print threadIdx.x
= 70$

# What a target lacks is unavailable. gfx9 has `flat_scratch` where gfx10 has s102 and s103.
program assembly.hip
only sim
arch gfx90a
needs xml
(gdb) tbreak assembly.hip:6
(gdb) continue
(gdb) print $s102
<unavailable>
(gdb) print $a[0]
= \d+$
(gdb) print/x $flat_scratch
= 0xffff00000000$

program assembly.hip
only sim
arch gfx1030 gfx1100
needs xml
(gdb) tbreak assembly.hip:6
(gdb) continue
(gdb) print $a[0]
<unavailable>
(gdb) set $s102 = 7
(gdb) print $s102
= 7$
(gdb) print/x $flat_scratch
= 0xffff00000000$
