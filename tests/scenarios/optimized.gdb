# At -O2: inlined frames, values in registers and in pieces, and callers' registers.
program optimized.hip
only sim amd
arch gfx90a gfx906
flags -O2
(gdb) break record if at == 7
(gdb) continue
(gdb) backtrace
^#0 +record \(log=0x.*, at=7, .*optimized.hip:5
^#1 .* weigh .*optimized.hip:11
^#2 +outer \(log=0x.*optimized.hip:17
^#3 .* optimized .*optimized.hip:24
!^#4
(gdb) print log[64]
= 9$
(gdb) frame 2
(gdb) print t
= 7$
(gdb) print span.low
= 21$
(gdb) set $lane = 9
(gdb) print span.low
= 27$
(gdb) frame 0
(gdb) set var at = 60
(gdb) finish
Value returned .* = 69$

# clang 19 says that `t` and `in` are in registers that hold something else here.
program twins/flow.hip
only sim amd
arch gfx90a gfx906
flags -O2
(gdb) break flow.hip:30 if t == 6
(gdb) disable 1.1
(gdb) continue
 work \(t=6, 
(gdb) stepi 2
(gdb) print t * 100 + in[2]
= 603$

# __shared__ variables are found in optimized code too.
program shared-layout.hip
only sim amd
flags -O2
(gdb) break shared-layout.hip:44
(gdb) continue
(gdb) print a
= \{1, 2, 3\}

# Types in units of their own.
program twins/classes.hip
only sim amd
flags -O2 -fdebug-types-section
needs gdb13
(gdb) break classes.hip:32
(gdb) disable 1.1
(gdb) continue
(gdb) up
(gdb) print box.id
= 0$

# Units that refer to each other: the variables' names and types are in the later one.
program linked/caller.hip linked/callee.hip
only sim amd
compiler clang-19
arch gfx90a
flags -O2 -fgpu-rdc --hip-link
(gdb) break callee.hip:8 if threadIdx.x == 5
(gdb) continue
Breakpoint 1\b.* weigh .*callee.hip:8
(gdb) print plain
= 5$
(gdb) whatis plain
type = Weight$
(gdb) backtrace
#1 .*kernel .*caller.hip:7

# A kernel's array in a frame with no base register; an inlined function's locals, each listed once.
program inlined.hip
only sim amd
flags -O2
(gdb) break inlined.hip:9 if threadIdx.x == 5
(gdb) continue
(gdb) info locals
^total = 14$
!(?s)^k = .*^k = 
(gdb) print turns
= 4$
(gdb) up
inlined .*inlined.hip:17
(gdb) print table[0]@4
= \{5, 8, 11, 14\}
