# A breakpoint stops once in each wave of the 256 work-items.
program saxpy.hip
only sim amd
(gdb) break saxpy.hip:5
(gdb) set $waves = 0
(gdb) continue
(gdb) set $waves |= 1 << i / warpSize
(gdb) continue
(gdb) set $waves |= 1 << i / warpSize
(gdb) continue
(gdb) set $waves |= 1 << i / warpSize
(gdb) continue
(gdb) set $waves |= 1 << i / warpSize
(gdb:wave32) continue
(gdb:wave32) set $waves |= 1 << i / 32
(gdb:wave32) continue
(gdb:wave32) set $waves |= 1 << i / 32
(gdb:wave32) continue
(gdb:wave32) set $waves |= 1 << i / 32
(gdb:wave32) continue
(gdb:wave32) set $waves |= 1 << i / 32
(gdb) print $waves + 1 == 1 << 256 / warpSize
= true$
(gdb) continue
!Breakpoint 1
exited normally

program saxpy.hip
(gdb) tbreak saxpy.hip:6 if i == 131
(gdb) continue
Temporary breakpoint 1\b.* saxpy
(gdb) print i
= 131$
(gdb) info breakpoints
No breakpoints
(gdb) continue
exited normally

# A breakpoint outlives a launch, and its condition can change.
program loop.hip
(gdb) break loop.hip:9 if id == 300
(gdb) continue
(gdb) print sum
= 3000$
(gdb) condition 1 id == 10 && turns == 5
(gdb) continue
(gdb) print sum
= 150$
(gdb) disable
(gdb) continue
exited normally

# A condition is tested on active lanes alone: work-items from 200 up skip this line.
program saxpy.hip
(gdb) break saxpy.hip:6 if i >= 200
(gdb) continue
!Breakpoint 1
exited normally

# Two breakpoints at one address, each with a condition of its own.
program loop.hip
(gdb) break loop.hip:9 if id == 7 && turns == 4
(gdb) break loop.hip:9 if id == 9 && turns == 5
(gdb) continue
Breakpoint 1\b
(gdb) print sum
= 70$
(gdb) continue
Breakpoint 2\b
(gdb) print sum
= 135$

# Host and GPU breakpoints in one session.
program saxpy.hip
(gdb) break saxpy.hip:18
(gdb) break saxpy.hip:7 if i == 3
(gdb) break saxpy.hip:23
(gdb) continue
Breakpoint 1, main
(gdb) print *dx@4
= \{0, 1, 2, 3\}$
(gdb) continue
Breakpoint 2, saxpy
(gdb) continue
Breakpoint 3, main
(gdb) print y[3]
= 7$

# gdb passes over every lane for a float condition that never holds; the focus must not move.
program saxpy.hip
(gdb) tbreak saxpy.hip:5 if i == 70
(gdb) continue
(gdb) break saxpy.hip:6 if a < 0.5
(gdb) advance 7
^7\t
(gdb) print i
= 70$

# In a function that both sides have, a condition on coordinates holds only on the GPU.
program both-sides.hip
(gdb) break both-sides.hip:4 if threadIdx.x == 6
(gdb) continue
Breakpoint 1\b.* cube \(value=6\)
(gdb) continue
exited normally
