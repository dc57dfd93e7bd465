# A small overrun stops in the guilty lane, before the store. Then the program goes on.
program checks/bugs.hip
options --check memory
args off_by_one
arch gfx90a
only sim
(gdb) continue
invalid write of 4 bytes at 0x\w+, 0 bytes past the end of the 400-byte device allocation
SIGSEGV
fill .*bugs.hip:8$
(gdb) print threadIdx.x
= 100$
(gdb) print out[99]
= 0$
(gdb) continue
exited normally

# The eight stores of an unrolled loop, in three launches, are one stop.
program checks/bugs.hip
flags -O2
options --check memory,races
args repeated
arch gfx1030
only sim
(gdb) continue
SIGSEGV
bugs.hip:74$
(gdb) continue
exited normally

# Freed memory is gone, so the launch cannot go on.
program checks/bugs.hip
options --check memory
args freed
arch gfx90a
only sim
(gdb) continue
invalid read of 4 bytes at 0x\w+, 12 bytes into the freed 256-byte device allocation
SIGSEGV
shift .*bugs.hip:18$
(gdb) continue
SIGABRT

# The race is met in every round of four blocks, and told once.
program checks/bugs.hip
options --check races
args loop_race
arch gfx90a
only sim
(gdb) continue
race on shared memory
read by thread \(64,0,0\) .* in rounds at .*bugs.hip:175$
write by thread \(63,0,0\) .* in rounds at .*bugs.hip:173$
SIGTRAP
rounds .*bugs.hip:175$
(gdb) print threadIdx.x
= 64$
(gdb) continue
exited normally

# A step that meets a race stops at it, and the next one goes on.
program checks/bugs.hip
options --check races
args write_read
arch gfx90a
only sim
(gdb) break bugs.hip:114
(gdb) continue
Breakpoint 1\b
(gdb) next
read by thread \(70,0,0\) of block \(0,0,0\) in exchange at .*bugs.hip:114$
write by thread \(3,0,0\) of block \(0,0,0\) in exchange at .*bugs.hip:112$
(gdb) print threadIdx.x
= 70$
(gdb) continue
exited normally

program checks/bugs.hip
options --check races
args shared_flag
arch gfx90a
only sim
(gdb) continue
a barrier can never complete
wait at a barrier by thread \(0,0,0\) .*bugs.hip:215$
spin by thread \(64,0,0\) .*bugs.hip:214$
SIGTRAP
(gdb) backtrace
spinning .*bugs.hip:215$
(gdb) continue
SIGABRT

# Lanes that have gone round a barrier are caught as their wave ends.
program checks/bugs.hip
options --check races
args lanes_skip
arch gfx90a
only sim
(gdb) continue
wait at a barrier by thread \(0,0,0\) .*bugs.hip:234$
SIGTRAP
bypass .*bugs.hip:236$
(gdb) print threadIdx.x
= 16$
(gdb) continue
exited normally
