# Each launch of a graph meets the breakpoint.
program nvidia/launches.cu
only nvidia
args graph
recorded graph
(gdb) break launches.cu:6 if threadIdx.x == 7
(gdb) continue
(gdb) print product
= 14$
(gdb) continue
(gdb) print product
= 14$
(gdb) continue
(gdb) print product
= 21$
(gdb) continue
exited normally

# A breakpoint outlives its context.
program nvidia/launches.cu
only nvidia
args reset
recorded reset
(gdb) break launches.cu:6 if threadIdx.x == 7
(gdb) continue
(gdb) print product
= 14$
(gdb) continue
(gdb) print product
= 21$
(gdb) continue
exited normally

# Two contexts each have a copy of the kernel.
program nvidia/launches.cu
only nvidia
args contexts
recorded contexts
(gdb) break launches.cu:6 if threadIdx.x == 7
(gdb) continue
(gdb) print product
= 14$
(gdb) continue
(gdb) print product
= 21$
(gdb) continue
exited normally

# Code from NVRTC resolves a pending breakpoint before it runs, at each load.
program nvidia/runtime-compiled.cu
only nvidia
recorded nvrtc
(gdb) break made.cu:3 if threadIdx.x == 7
pending
(gdb) continue
Breakpoint 1\b.* made .*factor=2
(gdb) print product
= 14$
(gdb) continue
Breakpoint 1\b.* made .*factor=3
(gdb) print product
= 21$
(gdb) continue
exited normally

# The GPU cannot watch shared memory, and says so when asked to.
program spaces.hip
only nvidia
recorded watch
(gdb) tbreak spaces.hip:20 if id == 70
(gdb) continue
(gdb) watch tile[3]
(gdb) continue
only global memory
Could not insert hardware watchpoint
(gdb) delete
(gdb) continue
exited normally

# Going on after a fault must not turn it into a success.
program faults.hip
only nvidia
args null
prints !PASS
(gdb) continue
SIGSEGV
(gdb) continue
killed
terminated with signal SIGKILL

# Registers, and instructions if nvdisasm is there.
program saxpy.hip
only nvidia
needs xml
recorded registers
(gdb) tbreak saxpy.hip:6 if i == 199
(gdb) continue
(gdb) print warpSize
= 32$
(gdb) print $lane
= 7$
(gdb) print/x $exec
= 0xff$
(gdb) print/x $P & 0x80
= 0x80$
(gdb) set $start = $pc
(gdb) stepi
(gdb) print $pc - $start
= 16$
(gdb) monitor disassemble
<\+16>:\t|nvdisasm

# A breakpoint stops once in each of the eight warps, and only there.
program saxpy.hip
only nvidia
recorded every-warp
(gdb) break saxpy
(gdb) set $warps = 0
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) continue
(gdb) set $warps |= 1 << blockIdx.x * 4 + threadIdx.x / 32
(gdb) print $warps
= 255$
(gdb) continue
exited normally

# Variables in shared memory begin after the driver's kilobyte. One in a register has no address.
program spaces.hip
only nvidia
needs xml
recorded spaces
(gdb) break spaces.hip:20 if id == 70
(gdb) continue
"spaces block \(0,0,0\) wave 2" hit Breakpoint 1
(gdb) x/4dw $shared + 0x400 + 64
\t160\t170\t180\t190$
(gdb) print (char *) &local - (char *) $private < 1 << 24
= true$
(gdb) set var own = &spare
exists only in the debugger
(gdb) print *own
= 1070$

# `step` does not get lost in the driver's `printf`, and `next` gets over a long call.
program nvidia/mixed.cu
only nvidia
prints ^item 70$
(gdb) tbreak mixed.cu:11 if id == 70
(gdb) continue
(gdb) print staged[6]
= 210$
(gdb) step
^12\t
(gdb) next
^13\t
(gdb) print id
= 70$
(gdb) continue
exited normally

# A line that begins where a branch joins is met by the lane that comes late.
program reduce.hip
only nvidia
recorded join
(gdb) break reduce.hip:17 if blockIdx.x == 0 && threadIdx.x == 0
(gdb) continue
Breakpoint 1\b
(gdb) print threadIdx.x
= 0$

# Optimized code has lines and inlined frames.
program nvidia-bench.cu
only nvidia
flags -O2
args basic
recorded lineinfo
(gdb) tbreak nvidia-bench.cu:13 if blockIdx.x == 1 && threadIdx.x == 5
(gdb) continue
(gdb) backtrace
^#0 .*twice .*nvidia-bench.cu:13
^#1 .*leaf .*nvidia-bench.cu:18
^#2 .*mid .*nvidia-bench.cu:23
^#3 .*basic .*nvidia-bench.cu:41
(gdb) continue
exited normally

# The line of a bad store, not the one that the warp has reached since.
program nvidia-bench.cu
only nvidia
args oob
(gdb) continue
illegal address
SIGSEGV
^68\t

# One server debugs the kernels of several processes.
program nvidia/family.cu
only nvidia
prints PASS
(gdb) set detach-on-fork off
(gdb) set schedule-multiple on
(gdb) break family.cu:9
(gdb) continue
hit Breakpoint 1\b.* work
(gdb) print doubled
= 2$
(gdb) continue
Inferior 2 .* exited normally
(gdb) inferior 1
(gdb) continue
hit Breakpoint 1\b.* work
(gdb) print doubled
= 0$
(gdb) continue
hit Breakpoint 1\b.* work
(gdb) print doubled
= 4$
(gdb) continue
Inferior 3 .* exited normally
(gdb) inferior 1
(gdb) continue
Inferior 1 .* exited normally
