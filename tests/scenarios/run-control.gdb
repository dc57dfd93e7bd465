# `advance` and `until` stay with one work-item, though five other waves run the same loop.
program loop.hip
(gdb) tbreak loop.hip:5 if id == 200
(gdb) continue
(gdb) advance 7
^7\t
(gdb) print k
= 1$
(gdb) until 9
^9\t
(gdb) print sum
= 2000$

program loop.hip
only sim amd
(gdb) tbreak loop.hip:7 if id == 65 && k == 2
(gdb) continue
(gdb) print sum
= 65$
(gdb) until
^8\t
(gdb) until
^6\t
(gdb) until
^9\t
(gdb) print sum
= 650$

# `step` goes into a call and out at its end; `next` goes over one.
program spaces.hip
(gdb) tbreak spaces.hip:21 if id == 70
(gdb) continue
(gdb) step
^add_to \(.*amount=5\) at .*spaces.hip:6
(gdb) step
^7\t
(gdb) print *target
= 1075$
(gdb) step
^spaces \(
^22\t
(gdb) next
^23\t
(gdb) print *slot
= 2415$

# `step` follows a call through a pointer.
program spaces.hip
(gdb) tbreak spaces.hip:22 if id == 70
(gdb) continue
(gdb) step
^identity \(value=2415\)
(gdb) finish
Value returned .* = 2415$
(gdb) print id
= 70$

# `next` over a barrier runs the block's other waves, and says which hits that costs.
program spaces.hip
(gdb) break spaces.hip:19
(gdb) continue
(gdb) set $me = id
(gdb) next
[37] waves of this block ran past the breakpoint at .*spaces.hip:19
^20\t
!Breakpoint 1
(gdb) print id == $me
= true$
(gdb) print tile[1] + tile[65] + tile[129] + tile[193]
= 3880$
(gdb) continue
exited normally

# A breakpoint that the user has not seen yet interrupts the step instead, and no hit is lost.
program spaces.hip
(gdb) tbreak spaces.hip:13 if threadIdx.x == 0
(gdb) break spaces.hip:18 if id == 200
(gdb) continue
(gdb) advance 19
(gdb) next
Breakpoint 2\b
(gdb) print id
= 200$

# Stepping off the end of a kernel leaves the session whole.
program loop.hip
(gdb) tbreak loop.hip:10 if blockIdx.x == 0 && threadIdx.x == 0
(gdb) continue
(gdb) next
!Remote connection closed
(gdb) tbreak loop.hip:9 if id == 2 && turns == 5
(gdb) continue
(gdb) print sum
= 30$
(gdb) continue
exited normally

# What a wave cannot do is refused, and harms nothing.
program spaces.hip
(gdb) tbreak spaces.hip:21 if id == 70
(gdb) continue
(gdb) jump spaces.hip:20
cannot jump|Could not write register
(gdb) print local
= 1070$
(gdb) continue
exited normally

# A wave that waits to report a breakpoint moves on at once when it is stepped by hand.
program loop.hip
only sim amd
(gdb) break loop.hip:9
(gdb) continue
(gdb) thread 4
(gdb) set $me = id
(gdb) next
^10\t
(gdb) print id == $me
= true$

# A wave that is being followed cannot keep the one that it waits for from running.
program handoff.hip
only sim amd
(gdb) tbreak handoff.hip:5
(gdb) continue
(gdb) advance 9
^9\t
(gdb) print flag
= 1$

# ... not even by stopping all the time, for a condition that never holds.
program handoff.hip
only sim amd
(gdb) tbreak handoff.hip:5
(gdb) continue
(gdb) break handoff.hip:8 if turns < 0
(gdb) continue
exited normally

# Holding one wave while another runs brings out a missing barrier.
program variety.hip
only sim amd
args unguarded
gdbinit
needs xml
(gdb) tbreak variety.hip:25
(gdb) continue
(gdb) set scheduler-locking on
(gdb) break variety.hip:28
(gdb) focus 0 127
(gdb) continue
Breakpoint 2\b
(gdb) print out[127]
= 1$

# The other order hides it.
program variety.hip
only sim amd
args unguarded
gdbinit
needs xml
(gdb) tbreak variety.hip:25
(gdb) continue
(gdb) set scheduler-locking on
(gdb) break variety.hip:28
(gdb) focus 0 0
(gdb) continue
Breakpoint 2\b
(gdb) focus 0 127
(gdb) continue
Breakpoint 2\b
(gdb) print out[127]
= 42$
