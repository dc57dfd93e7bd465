# What follows `(snapshot)` is played on the live stop and then on its snapshot, with the same replies.

program faults.hip
args null
(gdb) continue
SIGSEGV
(snapshot)
(gdb) backtrace
^#0 .*faults.hip:9
(gdb) info args
^mode = 110
(gdb:xml) x/2000xw $constant
Cannot access memory
(gdb) monitor waves
faults.hip:9
(gdb) thread 1
(gdb) backtrace
main .*faults.hip:1[45]

# Every address space, the other lanes, and the other waves of the block.
program spaces.hip
(gdb) break spaces.hip:21 if id == 70
(gdb) continue
(snapshot)
(gdb) info locals
^id = 70$
^seen = 1340$
(gdb) print {*own, *neighbour, *prime, *slot, finished}
= \{1070, 1340, 5, 0, 0\}$
(gdb) print primes
= \{2, 3, 5, 7\}$
(gdb) print out[0] + out[255] >= 0
= true$
(gdb) print tile[100000]
Cannot access memory
(gdb) print *tile@16000
Cannot access memory
(gdb:xml) x/dw $constant + 60000
Cannot access memory
(gdb) print *(int *) 0
Cannot access memory
(gdb) set $lane = 9
(gdb) print local
= 1073$
(gdb) monitor lanes
(gdb) monitor kernels
spaces
(gdb:xml) print/x $exec
(gdb) thread 1
(gdb) print primes
= \{2, 3, 5, 7\}$

# Calls, a lane that sits out, and what the host has written to the device.
program calls.hip
(gdb) break calls.hip:7 if threadIdx.x == 5
(gdb) continue
(snapshot)
(gdb) backtrace full
^#0 +leaf
^#1 .* middle \(id=5
^#2 .* calls
(gdb) print {p.x, scratch[3]}
= \{5, 40\}$
(gdb) print table
= \{10, 20, 30, 40\}$
(gdb) set $lane = 4
(gdb) backtrace
calls|factorial|leaf
(gdb) print threadIdx.x
= 4$

# At -O2: inlined frames, and values in pieces and in callers' registers.
program optimized.hip
only sim
arch gfx90a
flags -O2
(gdb) break record if at == 7
(gdb) continue
(snapshot)
(gdb) backtrace full
^#0 +record \(log=0x.*, at=7,
^#1 .* weigh
^#2 +outer
(gdb) frame 2
(gdb) print {t, span.low, log[64]}
= \{7, 21, 9\}$
(gdb) set $lane = 9
(gdb) print span.low
= 27$

# Host threads with their own storage, and code with no trace of a breakpoint.
program host/threads.c
(gdb) break count
(gdb) break all_started
(gdb) continue
(snapshot)
(gdb) backtrace
all_started
(gdb) thread apply all -s -q print mine
= -1$
(gdb) x/8i count
!int3
(gdb) print/x $xmm0.uint128
(gdb:gdb13) print **(char ***) &environ
= 0x
(gdb) info proc mappings
\[stack\]
