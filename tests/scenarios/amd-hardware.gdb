# The hardware cannot watch shared memory, and says so.
program spaces.hip
only amd
(gdb) tbreak spaces.hip:13
(gdb) continue
(gdb) watch tile[134]
(gdb) continue
Could not insert hardware
(gdb) delete
(gdb) continue
exited normally

# It has four watchpoints.
program spaces.hip
only amd
(gdb) tbreak spaces.hip:13
(gdb) continue
(gdb) watch -location out[0]
(gdb) watch -location out[50]
(gdb) watch -location out[100]
(gdb) watch -location out[150]
(gdb) watch -location out[200]
(gdb) continue
Could not insert hardware watchpoint 6
(gdb) delete 2 3 4 5
(gdb) continue
New value = 1282$

# With precise memory, the instruction's registers tell the lane that wrote.
program spaces.hip
only amd
arch gfx90a gfx942
(gdb) tbreak spaces.hip:13
(gdb) continue
(gdb) watch -location out[201]
(gdb) continue
!does not say
Old value = 0\nNew value = 1294$
(gdb) print id
= 201$

# ... and the lane that faulted.
program faults.hip
args null
only amd
arch gfx90a gfx942
(gdb) continue
store to 0x0, which is not device memory$
SIGSEGV
faults.hip:9
(gdb) print threadIdx.x
= 7$

# Without, no lane is blamed.
program spaces.hip
only amd
arch gfx1031
(gdb) tbreak spaces.hip:13
(gdb) continue
(gdb) watch -location out[201]
(gdb) continue
within the 128 bytes around the watched value; the GPU does not say
Old value = 0\nNew value = 1294$

program faults.hip
args null
only amd
arch gfx1031
(gdb) continue
here or some instructions before \(the device does not say in which lane\)
SIGSEGV

# Watchpoints set from a host thread, before the launch, see the kernel's writes.
program spaces.hip
only amd
(gdb) tbreak spaces.hip:30
(gdb) continue
(gdb) watch -location out[201]
(gdb) watch finished
(gdb) continue
Old value = 0\nNew value = 1294$
(gdb) continue
Old value = 0\nNew value = 5000$
(gdb) delete
(gdb) continue
exited normally

# A read is reported, though the load may have overwritten the address that it came from.
program saxpy.hip
only amd
(gdb) tbreak saxpy.hip:4
(gdb) continue
(gdb) rwatch -location x[150]
(gdb) continue
^Value = 150$
(gdb) print i / 32
= 4$
