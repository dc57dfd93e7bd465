# A watchpoint stays on the lane in which it was set.
program owners.hip
only sim amd
(gdb) tbreak owners.hip:12 if i == 1
(gdb) continue
(gdb) watch x
(gdb) set $lane = 9
(gdb) print x
= 90$
(gdb) continue
Old value = 10\nNew value = 11$
(gdb) print i
= 1$
(gdb) set $lane = 20
(gdb) continue
Old value = 11\nNew value = 13$

# The same by location, in a later block, with a `display` that reads the other lane's copy.
program owners.hip
only sim amd
(gdb) tbreak owners.hip:12 if i == 198
(gdb) continue
(gdb) watch -l x
(gdb) set $lane = 3
(gdb) display x
(gdb) print x
= 1950$
(gdb) continue
Old value = 1980\nNew value = 1981$
^1: x = 1981$
(gdb) continue
Old value = 1981\nNew value = 1983$
(gdb) continue
exited normally

# A step of another lane meets it too.
program owners.hip
only sim amd
(gdb) tbreak owners.hip:13 if i == 70
(gdb) continue
(gdb) watch -l x
(gdb) set $lane = 3
(gdb) next
Old value = 700\nNew value = 701$
(gdb) print i
= 70$

# The lane of a deleted watchpoint is watched no longer.
program owners.hip
only sim amd
(gdb) tbreak owners.hip:12 if i == 6
(gdb) continue
(gdb) watch x
(gdb) continue
Old value = 60\nNew value = 61$
(gdb) delete
(gdb) set $lane = 26
(gdb) watch x
(gdb) continue
Old value = 261\nNew value = 263$
(gdb) print i
= 26$
(gdb) continue
!New value

# One store changes the watched copies of two lanes.
program owners.hip
only sim
(gdb) tbreak owners.hip:14 if i == 70
(gdb) continue
(gdb) watch -l x
(gdb) set $lane = 9
(gdb) watch -l x
(gdb) continue
New value = 7[03]3$
(gdb) continue
New value = 7[03]3$|exited normally
(gdb) info watchpoints
^2 .*\n.*already hit 1 time$
^3 .*\n.*already hit 1 time$

# A read watchpoint stays on its lane.
program owners.hip
only sim
(gdb) tbreak owners.hip:15 if i == 198
(gdb) continue
(gdb) rwatch -l x
(gdb) set $lane = 3
(gdb) print x
= 1953$
(gdb) continue
^Value = 1983$
(gdb) print i
= 198$
(gdb) continue
exited normally

# A watchpoint on shared memory stays on its block, and is not met in the next launch.
program owners.hip
only sim
args again
(gdb) tbreak owners.hip:12 if i == 133
(gdb) continue
(gdb) watch -l common
(gdb) continue
Old value = 101\nNew value = 1101$
(gdb) print i
= 198$
(gdb) continue
exited normally

# Nor is one on private memory.
program owners.hip
only sim
args again
(gdb) tbreak owners.hip:14 if i == 70
(gdb) continue
(gdb) watch -l x
(gdb) continue
Old value = 701\nNew value = 703$
(gdb) continue
exited normally

# A condition is tested on every lane that wrote.
program owners.hip
only sim
(gdb) tbreak owners.hip:12
(gdb) continue
(gdb) watch total if threadIdx.x == 7
(gdb) continue
^New value
(gdb) print threadIdx.x
= 7$

# ... and holds once, in the last wave.
program owners.hip
only sim
(gdb) tbreak owners.hip:7
(gdb) continue
(gdb) watch total if threadIdx.x == 100 && blockIdx.x == 1
(gdb) continue
^New value
(gdb) print blockIdx.x * 128 + threadIdx.x
= 228$
(gdb) continue
exited normally

# It is tested on every lane that read, in the watchpoint's block alone.
program owners.hip
only sim
(gdb) tbreak owners.hip:11 if i == 128
(gdb) continue
(gdb) rwatch -l common if threadIdx.x == 71
(gdb) continue
^Value = 101$
(gdb) print i
= 199$
(gdb) continue
exited normally
