# The line of a launch, where the kernel and its sizes tell it.
program origins.hip
(gdb) tbreak origins.hip:5
(gdb) continue
(gdb) monitor launch
^grid::mark<int>  grid \(1,1,1\), block \(1,1,1\)\nLaunched from:\n  #0  main at origins.hip:15$
!#1
(snapshot)
(gdb) monitor launch
Launched from:\n  #0  main at origins.hip:15$

# Another kernel of the same sizes is not taken for it.
program origins.hip
(gdb) tbreak origins.hip:5 if value == 2
(gdb) continue
(gdb) monitor launch
#0  helper at origins.hip:9\n  #1  main at origins.hip:16$
!origins.hip:1[45]

# Optimized host code has its stubs inlined.
program origins.hip
flags -O2
(gdb) monitor break-on-launch on
(gdb) continue
launch of other
(gdb) monitor launch
#0  main at origins.hip:14$
!origins.hip:15

# A fault names the launch.
program origins.hip
args fault
(gdb) continue
launched from helper at origins.hip:9$
SIGSEGV
(gdb) monitor launch
main at origins.hip:17$

# Failed calls and launches stop, and the program still hears of them.
program origins.hip
(gdb) monitor break-on-error on
(gdb) continue
(hip|cuda)SetDevice failed with status 101 \(InvalidDevice\), in main at origins.hip:19$
SIGTRAP
(gdb) frame
^#0 .*main .* at .*origins.hip:19$
(gdb) continue
LaunchKernel failed with status (9 \(InvalidConfiguration|1 \(InvalidValue)\), in main at origins.hip:21$
(gdb) backtrace
main .* at .*origins.hip:21$
(gdb) continue
3 failed
exited normally

# Stops for errors end when switched off, and steps pass the calls.
program origins.hip
(gdb) monitor break-on-error
(gdb) tbreak origins.hip:18
(gdb) continue
(gdb) next
^19\t
(gdb) monitor break-on-error off
(gdb) continue
3 failed
exited normally

# A blocking launch keeps its thread in the call.
program origins.hip
only sim
options --wrapper env HIP_LAUNCH_BLOCKING=1 --
(gdb) tbreak origins.hip:5 if value == 3
(gdb) continue
(gdb) thread 1
(gdb) backtrace
helper \(to=.*, value=3\)

# So does one that is serialized.
program origins.hip
only sim
options --wrapper env AMD_SERIALIZE_KERNEL=3 --
(gdb) tbreak origins.hip:5 if value == 2
(gdb) continue
(gdb) thread 1
(gdb) backtrace
helper \(to=.*, value=2\)
