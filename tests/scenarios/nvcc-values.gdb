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

# The same variables in clang's build.
program cubins/values.cu
only nvidia
compiler clang-cuda
(gdb) break values.cu:7 if threadIdx.x == 3
(gdb) break values.cu:28 if threadIdx.x == 3
(gdb) continue
(gdb) print left + both.second
= 106$
(gdb) up
(gdb) print/x wide
= 0x100000065$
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

# Each address space in clang's build.
program spaces.hip
only nvidia
compiler clang-cuda
(gdb) break spaces.hip:21 if id == 70
(gdb) continue
(gdb) print {id, local, seen, *own, *neighbour, *prime, tile[3], primes[3]}
= \{70, 1070, 1340, 1070, 1340, 5, 30, 7\}$
(gdb) step
^add_to \(.*amount=5\)
(gdb) continue
exited normally
