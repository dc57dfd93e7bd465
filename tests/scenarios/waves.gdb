# Waves are named threads, all listed when there are few; each has a place and variables of its own.
program spaces.hip
only sim amd
needs xml
(gdb) break spaces.hip:20 if id == 130
(gdb) continue
"spaces block \(0,0,0\) wave [24]" hit Breakpoint 1
(gdb) info threads
^\* .*"spaces block \(0,0,0\) wave [24]"
(gdb) thread apply all -s -q print threadIdx.x / warpSize * 111
(?s)(?:= (?:0|111|222|333)\n.*){4}
(gdb) thread find wave 3
spaces block \(0,0,0\) wave 3
(gdb) thread 1
(gdb) backtrace
main .*spaces.hip:3[01]

program matmul.hip
(gdb) break matmul.hip:8 if blockIdx.y == 1 && blockIdx.x == 0 && threadIdx.y == 7 && threadIdx.x == 6
(gdb) continue
(gdb) print threadIdx
= \{x = 6, y = 7, z = 0\}
(gdb) print blockIdx
= \{x = 0, y = 1, z = 0\}
(gdb) print gridDim
= \{x = 2, y = 2, z = 1\}

program saxpy.hip
only sim
(gdb) break saxpy.hip:6 if i == 199
(gdb) continue
(gdb:wave64) print warpSize
= 64$
(gdb:wave32) print warpSize
= 32$
(gdb) print $lane
= 7$
(gdb:xml) print/x $exec
= 0xff$
