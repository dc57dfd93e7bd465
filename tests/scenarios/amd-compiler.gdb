# With AMD's compiler, unoptimized locals are in memory that gdb finds by itself.
program narrow.hip
compiler rocm-7.2
arch gfx90a
only sim amd
(gdb) break narrow.hip:27 if id == 5
(gdb) continue
(gdb) info locals
^id = 5$
^sums = \{5, 1005\}$
!optimized out|unavailable
(gdb) info address id
DW_OP_breg6 \d+ \[\$rbp\]\s+\.$
(gdb) print row[58]
= 580$
(gdb) print most
= \{70, 80\}$
(gdb) print limits::most
= \{500, 600\}$
(gdb) print none
= \(int \*\) 0x0$
(gdb) print cursor
= \{at = 232, step = 7\}$
(gdb) set var sums[1] = 2000
(gdb) watch sums[1]
(gdb) continue
Old value = 2000
New value = 3740
(gdb) delete
(gdb) print weights
= \{3, 1, 4, 1\}$
(gdb) print *from
= 580$
(gdb) set $into = into
(gdb) up
(gdb) print $into == &sums[1]
= true$
(gdb) continue
exited with code 01

# Optimized, a pointer of 32 bits is in one register. A kernel's arguments have locations.
program narrow.hip
compiler rocm-7.2
arch gfx90a
only sim amd
flags -O2
(gdb) break gather if threadIdx.x == 5
(gdb) continue
(gdb) print *from
= 580$
(gdb) print *into
= 1005$
(gdb) print from[-1]
= 570$
(gdb) backtrace
^#1 .* narrow \(out=.*narrow.hip:27
!^#2
(gdb) up
(gdb) print sums
= \{5, 1005\}$
(gdb) print limits::most
= \{500, 600\}$
(gdb) continue
exited normally

# Upstream clang numbers the spaces of pointers in its own way.
program narrow.hip
arch gfx90a
only sim amd
(gdb) break narrow.hip:17 if threadIdx.x == 5
(gdb) continue
(gdb) print *from
= 580$
(gdb) print *into
= 2745$
(gdb) up
(gdb) print cursor
= \{at = 232, step = 7\}$
