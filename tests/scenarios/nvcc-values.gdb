# A variable keeps its value in an `else`, where nvcc names the register that the `then` assigned.
program cubins/values.cu
only nvidia
(gdb) break values.cu:28 if threadIdx.x == 3
(gdb) continue
(gdb) print x
= 207$
(gdb) set var x = 1
(gdb) next
^29\t
(gdb) next
^31\t
(gdb) print io[51]
= 1$

# A caller's registers, and an early return that must not stop on the other branch's line.
program cubins/values.cu
only nvidia
(gdb) break values.cu:7 if threadIdx.x == 3
(gdb) continue
(gdb) up
(gdb) print/x wide
= 0x100000065$
(gdb) delete
(gdb) break values.cu:12 if count == 0
(gdb) continue
(gdb) delete
(gdb) next
^1[34]\t
(gdb) print count
= 1$

# Spilled variables.
program cubins/values.cu
only nvidia
(gdb) break values.cu:49
(gdb) continue
(gdb) print/x h
= 0x7300000072$
(gdb) print/x n
= 0x7f0000007e$
