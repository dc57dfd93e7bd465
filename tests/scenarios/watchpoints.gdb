# Private memory. The write comes from a callee, through a pointer.
program spaces.hip
only sim amd
(gdb) tbreak spaces.hip:20 if id == 70
(gdb) continue
(gdb) watch local
^Hardware watchpoint 2
(gdb) continue
Old value = 1070\nNew value = 1075$
add_to
(gdb) print threadIdx.x
= 70$
(gdb) delete
(gdb) continue
exited normally

# Shared memory, written by another wave. The lane that wrote takes the focus.
program spaces.hip
only sim
(gdb) tbreak spaces.hip:13
(gdb) continue
(gdb) watch tile[134]
^Hardware watchpoint 2
(gdb) continue
New value = 1340$
(gdb) print id
= 134$
(gdb) delete
(gdb) continue
exited normally

# Global memory: a read, then a write.
program saxpy.hip
only sim
(gdb) tbreak saxpy.hip:4
(gdb) continue
(gdb) rwatch -location x[150]
(gdb) watch -location y[150]
(gdb) continue
^Value = 150$
(gdb) print i
= 150$
(gdb) continue
Old value = 1\nNew value = 301$
(gdb) print i
= 150$
(gdb) continue
!New value

# Watchpoints set from a host thread, before the launch, see the kernel's writes.
program spaces.hip
only sim
(gdb) tbreak spaces.hip:30
(gdb) continue
(gdb) watch -location out[201]
(gdb) watch finished
(gdb) continue
Old value = 0\nNew value = 1294$
(gdb) print id
= 201$
(gdb) continue
Old value = 0\nNew value = 5000$
(gdb) print id
= 200$
(gdb) delete
(gdb) continue
exited normally

# A watchpoint with a condition.
program loop.hip
only sim amd
(gdb) tbreak loop.hip:6 if id == 130
(gdb) continue
(gdb) watch sum if sum > 500
(gdb) continue
New value = 780$
(gdb) print k
= 3$
