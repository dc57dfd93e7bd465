# A fault in a kernel's last instruction is found, though its warp has ended and the driver says
# nothing. The program must not succeed.
program nvidia/failing.cu
only nvidia
flags -O2
args add wait
since 12.5
recorded ended-warp
(gdb) continue
illegal address .* just before the warp ended
SIGSEGV
(gdb) backtrace
add .*failing.cu:14$
(snapshot)
(gdb) print $pc
<add\(
(gdb) print threadIdx
Cannot access memory

# The same in a large grid, just before the program ends.
program nvidia/failing.cu
only nvidia
flags -O2
args scatter return
since 12.5
(gdb) continue
SIGSEGV
^10\t
(gdb) continue
terminated with signal SIGKILL

# With no exit handlers.
program nvidia/failing.cu
only nvidia
flags -O2
args add _exit
(gdb) continue
SIGSEGV

# A reset would erase the fault.
program nvidia/failing.cu
only nvidia
flags -O2
args add reset
since 12.5
(gdb) continue
SIGSEGV
(gdb) backtrace
failing.cu:14$

# The fault comes before a breakpoint that the host reaches afterwards.
program nvidia/failing.cu
only nvidia
flags -O2
args add return
(gdb) break failing.cu:40
(gdb) continue
SIGSEGV

# A fault in the middle of a command that follows its warp.
program nvidia/failing.cu
only nvidia
flags -O2
args add return
(gdb) tbreak failing.cu:14
(gdb) continue
(gdb) advance failing.cu:40
received signal SIGSEGV

# Looking for faults harms neither a sound program nor its child.
program nvidia/failing.cu
only nvidia
args none reset
(gdb) continue
exited normally

# A trap ends the kernel, and the program does not succeed.
program nvidia/failing.cu
only nvidia
args guard return
recorded trap
(gdb) continue
executed a trap
SIGABRT
(gdb) backtrace
guard .*failing.cu:19$
(gdb) print threadIdx.x
= 7$
(gdb) continue
terminated with signal SIGKILL

# A trap is no hit of the breakpoint right behind it.
program nvidia/failing.cu
only nvidia
flags -O2
args guard return
recorded trap-before-breakpoint
(gdb) break failing.cu:20 if threadIdx.x == 7
(gdb) continue
SIGABRT
^19\t

# Neither `continue` nor a step takes a warp past a trap that it has stopped at.
program nvidia/failing.cu
only nvidia
flags -O2
args guard return
recorded trap-under-breakpoint
(gdb) break failing.cu:19
(gdb) continue
Breakpoint 1\b
(gdb) delete
(gdb) continue
SIGABRT

program nvidia/failing.cu
only nvidia
args guard return
recorded trap-in-step
(gdb) tbreak failing.cu:19
(gdb) continue
(gdb) next
SIGABRT

# `__brkpt()` only stops.
program nvidia/failing.cu
only nvidia
args halt return
recorded brkpt
(gdb) continue
SIGTRAP
(gdb) continue
exited normally
