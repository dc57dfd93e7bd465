# Questions about all the work-items of a block, in plain gdb. `value` is half the root of `i`.
# An H100 keeps 1,024 bytes of shared memory for itself.
program field.hip
recorded surveys
(gdb) break field.hip:19 if i == 900
(gdb) continue
(snapshot)
(gdb) print value
= 15$
(gdb) monitor lanes/x i
\(128,0,0\) +0x380 0x381
(gdb) monitor lanes -block i / 128
\Ablock \(3,0,0\)\n  \(0,0,0\) to \(127,0,0\): 6\n  \(128,0,0\) to \(255,0,0\): 7\n\z
(gdb) monitor stats *strip@256
256 elements:
least +13.856\d+ +at \[0\]
greatest +15.992\d+ +at \[255\]
NaNs +1 +first at \[232\]
(gdb) print sizeof strip
= 1200$
(gdb) print strip[132]
= 15$
(gdb) monitor kernels
(1200|2224) bytes of shared memory in each block, of which 1200 are dynamic
(gdb) monitor stats nothing
no variable "nothing"
(gdb) monitor heatmap i
that is one number

# The script's commands over the grid. The only block that is sure to be there is the one that has stopped.
program field.hip
gdbinit
needs xml
needs gdb13
(gdb) break field.hip:19 if i == 900
(gdb) continue
(snapshot)
(gdb) stats blockIdx.x == 3 ? value : 15.f
least +13.856\d+ +at block \(3,0,0\) thread \(0,0,0\)
NaNs +1 +first at block \(3,0,0\) thread \(232,0,0\)
(gdb) focus if value < 0
It holds in none of \d+ work-items of fill
(gdb) focus if isnan(value)
^\[Lane (8|40)\]
(gdb) print i
= 1000$
(gdb) lanes -block isnan(value)
\(0,0,0\) to \(231,0,0\): false
\(232,0,0\) +true +false

# An array in device memory, from a wave and from the host.
program field.hip
gdbinit
needs gdb13
(gdb) break field.hip:23
(gdb) continue
(gdb) heatmap *field@128@8
^ +0 \|\.\.
^ +7 \|[^N]{52}N[^N]{11}\|$
8 rows of 128, in cells of 1 by 2
NaNs +1 +first at \[7\]\[104\]
(gdb) delete
(gdb) break field.hip:37
(gdb) continue
(gdb) stats field[100]@801
801 elements:
least +5 +at \[0\]
greatest +15 +at \[800\]
NaNs +0
(gdb) stats *field@100000000000
cannot read element|Cannot read element

# A lane that sits out a branch has its own line and variables, while the others are in a call.
program field.hip
(gdb) break root if x == 3 && i == 3
(gdb) continue
(gdb) set $lane = 4
(gdb) backtrace
#0 .*split .*field.hip:2[5-7]
!root
(gdb) print t + quad.x
= 8$

# `step` passes over the vendors' headers, and short vectors print their components.
program field.hip
gdbinit
(gdb) tbreak field.hip:23 if threadIdx.x == 3
(gdb) continue
(gdb) step
^24\t
(gdb) step
^25\t
(gdb) print quad
= \{x = 3, y = 1, z = 2, w = 3\}$
(gdb) step
^26\t
(gdb) step
root \(x=3, i=3\)
