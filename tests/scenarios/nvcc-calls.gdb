# Device code that is linked from two files: callers' arguments, arguments where `step` stops, and
# variables that have not been assigned.
program cubins/caller.cu cubins/callee.cu
only nvidia
recorded linked
flags -rdc=true
(gdb) break caller.cu:24 if threadIdx.x == 3
(gdb) continue
(gdb) print own
= 3$
(gdb) print pair
= <optimized out>$
(gdb) next
^25\t
(gdb) print pair
= \{first = 100, second = 101\}$
(gdb) delete
(gdb) tbreak callee.cu:5 if other == 108
(gdb) continue
(gdb) backtrace
^#0 +local \(other=108\)
^#1 .* far \(io=0x\w+, seen=108, extra=3\)
^#2 .* relay \(io=0x\w+, slot=3, extra=3\)
^#3 .* linked \(io=0x\w+, limit=3\)
(gdb) frame 3
(gdb) print counter.count
= 7$
(gdb) tbreak caller.cu:28 if threadIdx.x == 3
(gdb) continue
(gdb) step
^by_value \(pair=.*, wide=.*, same=.*callee.cu:15
(gdb) print {pair.second, wide.parts[5], same.first}
= \{101, 6, 100\}$
(gdb) tbreak many
(gdb) continue
many \(a=1, b=2, .* l=12, m=13, .* v=22\)
(gdb) tbreak caller.cu:34 if threadIdx.x == 3
(gdb) continue
(gdb) step
operator\(\).*more=20, small=5\)
