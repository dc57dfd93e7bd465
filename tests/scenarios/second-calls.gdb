# A kernel calls one function three times on a line. `step` off its end stops in the body of the
# next call, and `next` passes over that.
program captures.hip
recorded second-calls
(gdb) tbreak captures.hip:42 if threadIdx.x == 2
(gdb) continue
twice \(v=3\)
(gdb) step
^twice \(v=7\) at .*captures.hip:41
(gdb) backtrace
^#1 .* in kernel .*captures.hip:49
!#2|stopped
(gdb) next 2
^kernel \(.*captures.hip:50
!twice
(gdb) print pair
= 42$
