# __shared__ variables of kernels, of the functions that they call, and at file scope.
program shared-layout.hip
only sim amd
(gdb) break shared-layout.hip:26 if t == 0
(gdb) break shared-layout.hip:36 if t == 0
(gdb) break shared-layout.hip:43 if t == 0
(gdb) continue
(gdb) print letters
= "abc\\000efgh
(gdb) print halves
= \{0.5, 1.5, 2.5, 3.5\}
(gdb) print zebra * 10 + apple
= 12$
(gdb) print everywhere
= \{10, 11, 12\}
(gdb) print tally::counts
= \{50, 51, 52, 53, 54\}
(gdb) print own::mine
= 77$
(gdb) continue
(gdb) print pad
= \{0, 1, 2, 3, 4, 5, 6\}
(gdb) print everywhere
= \{20, 21, 22\}
(gdb) print *(int *) dynamicShared@3
= \{100, 101, 102\}
# This kernel does not have it.
(gdb) print own::mine
Cannot access memory
(gdb) continue
(gdb) info locals
^b = \{7, 8, 9\}
^a = \{1, 2, 3\}
(gdb) continue
(gdb) info locals
^b = \{7, 8\}
^a = \{1, 2\}
