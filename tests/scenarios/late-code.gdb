# Code loaded at run time resolves a pending breakpoint before it runs, at each load.
program late-loader.hip
only sim amd
build kernel late-kernel.hip --cuda-device-only
args {kernel}
(gdb) break late-kernel.hip:5 if threadIdx.x == 7
pending
(gdb) continue
Breakpoint 1\b.* late .*factor=2
(gdb) print product
= 14$
(gdb) continue
Breakpoint 1\b.* late .*factor=3
(gdb) print product
= 21$
(gdb) continue
exited normally

# By name, and from a bare code object rather than a bundle.
program late-loader.hip
only sim amd
build kernel late-kernel.hip --cuda-device-only --no-gpu-bundle-output
args {kernel}
(gdb) tbreak late
pending
(gdb) continue
Temporary breakpoint 1\b.* late .*factor=2.*late-kernel.hip:4
(gdb) continue
exited normally

# A load is not held up while gdb steps the host instruction by instruction.
program late-loader.hip
only sim amd
needs gdb13
build kernel late-kernel.hip --cuda-device-only
args {kernel}
(gdb) break late
pending
(gdb) tbreak hipModuleLoadData
(gdb) continue
Temporary breakpoint 2\b.*hipModuleLoadData
(gdb) stepi 100000
Breakpoint 1\b.* late
