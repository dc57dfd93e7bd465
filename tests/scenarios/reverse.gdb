# Back through a kernel, and on to the launch and lane that wrote the bad value.
program relay.hip
only sim
(gdb) break relay.hip:11 if threadIdx.x == 7
(gdb) continue
(gdb) print got
= -2$
(gdb) reverse-next
^10\t
(gdb) print got
= -3$
(gdb) set var got = 5
past
(gdb) delete
(gdb) watch -l v[7]
(gdb) reverse-continue
Old value = -1\nNew value = 7$
spoil.*relay.hip:5
(gdb) print t
= 41$
(gdb) monitor launch
main at relay.hip:17$
(gdb) reverse-continue
Old value = 7\nNew value = 0$
seed
(gdb) reverse-continue
(No more reverse-execution|Reached end of recorded) history
(gdb) continue
Old value = 0\nNew value = 7$
(gdb) continue
Old value = 7\nNew value = -1$
(gdb) continue
Old value = -1\nNew value = -2$

# Out of a function backwards, into it again, and across a barrier.
program reduce.hip
only sim
(gdb) tbreak reduce.hip:18 if blockIdx.x == 1
(gdb) continue
(gdb) reverse-next
\b17\t
(gdb) tbreak reduce.hip:5 if blockIdx.x == 1 && threadIdx.x == 0
(gdb) reverse-continue
wave_sum .*reduce.hip:5
(gdb) reverse-finish
reduce .*reduce.hip:12
(gdb) print mine
= 2048$
(gdb) next
^13\t
(gdb:wave64) print mine
= 139136$
(gdb:wave32) print mine
= 67520$
(gdb) continue
exited normally

# Back from a host thread, across copies and fills.
program copies.hip
only sim
(gdb) tbreak queued
(gdb) continue
(gdb) watch -location *cell
(gdb) reverse-continue
Old value = 10\nNew value = 9$
(gdb) reverse-continue
Old value = 9\nNew value = 8$
(gdb) reverse-continue
Old value = 8\nNew value = 7$
(gdb) reverse-continue
Old value = 7\nNew value = 0$
stamp
(gdb) reverse-continue
Old value = 0\nNew value = 7$
(gdb) continue
Old value = 7\nNew value = 0$
(gdb) delete
(gdb) continue
exited normally

# Back from a fault, and on to it again.
program faults.hip
args null
only sim
(gdb) continue
SIGSEGV
(gdb) watch -location id
(gdb) reverse-continue
Old value = 7\nNew value = 0$
faults.hip:5
(gdb) print threadIdx.x
= 7$
(gdb) delete
(gdb) continue
SIGSEGV
faults.hip:9

# A GPU with no history says which has one.
program relay.hip
only nvidia amd
(gdb) tbreak spoil
(gdb) continue
(gdb) reverse-stepi
only the software GPU runs backwards
(gdb) next
^5\t
