# A managed variable is one and the same to the host and to waves, from the first instruction on.
program doubles/managed.hip
only sim
prints ^tickets 59, sold 6 and 43, price 65$
prints ^cursor 5$
(gdb) print tickets
= 4$
(gdb) set var sold[0] = 6
(gdb) watch tickets
(gdb) continue
Old value = 4$
New value = 100$
open_shop \(\)
(gdb) print shop::stock
= \{count = 1, price = 2.5\}$
(gdb) continue
Old value = 100$
New value = 108$
sell \(same=
(gdb) print threadIdx.x
= 2$
(gdb) delete
(gdb) tbreak managed.hip:21 if tickets == 108 && shop::stock.count == 30 && id == 3
(gdb) continue
Temporary breakpoint 2\b.* sell
(gdb) print same == &tickets
= true$
(gdb) set var tickets = 50
(gdb) set var shop::stock.count = 40
(gdb) break managed.hip:28 if tickets == 50 && visits == 6
(gdb) watch visits
(gdb) continue
Old value = 5$
New value = 6$
(gdb) continue
Breakpoint 3\b.* main
(gdb) set var shop::stock.price = 65
(gdb) set var cursor = &sold[5]
(gdb) set var tickets = 58
(gdb) watch tickets
(gdb) continue
Old value = 58$
New value = 59$
main \(\)
(gdb) delete
(gdb) continue
exited normally

# The same where the runtime makes them only as the program starts, as a GPU's own does.
program doubles/managed.hip
only sim amd
(gdb) print tickets
= 4$
(gdb) tbreak main
(gdb) continue
(gdb) print sold
= \{7, 0 <repeats 19 times>\}$
(gdb) print queue
Cannot access memory
(gdb) watch visits
(gdb) continue
Old value = 5$
New value = 6$
(gdb) print tickets
= 108$
(gdb) delete
(gdb) break managed.hip:29
(gdb) continue
Breakpoint 3\b.* main
(snapshot)
(gdb) print tickets
= 109$
(gdb) print sold
= \{7, 8, 30, 31, 32, 33, 0 <repeats 14 times>\}$
(gdb) print shop::stock
= \{count = 30, price = 113\}$

# Each file has its own variables, from its host code and from its waves.
program doubles/left.hip doubles/right.hip
prints ^right 642$
prints ^left 139$
(gdb) tbreak left.hip:9
(gdb) continue
(gdb) print table
= \{1, -1\}$
(gdb) tbreak right.hip:9
(gdb) continue
Temporary breakpoint 2\b.* right
(gdb) print table
= \{40, 41\}$
(gdb) up
(gdb) print table
= \{3, 4\}$
(gdb) set var table[0] = 7
(gdb) break own.h:15 if table[0] == 7 && index == 1
(gdb) continue
"mirror block .*Breakpoint 3\b.* pick \(index=1\)
(gdb) print calls
= 102$
(gdb) print hidden
= 30$
(gdb) delete
(gdb) continue
exited normally

# A watchpoint that is set on a double at the first instruction follows its variable to the device.
program doubles/managed.hip
only sim amd
(gdb) watch 'managed.hip'::visits
(gdb) continue
Old value = 5$
New value = 6$

# Separate compilation gives those other symbols, which never show.
program doubles/left.hip doubles/right.hip
only sim amd
needs xml
flags -O1 -fgpu-rdc --hip-link
(gdb) break mirror
(gdb) continue
"mirror block .*Breakpoint 1\b.* mirror \(
(gdb) delete
(gdb) tbreak own.h:22
(gdb) continue
(gdb) info symbol $pc
^mirror\(int\*\) \+ \d+ in
(snapshot)
(gdb) backtrace
^#0 .*mirror \(
(gdb) print staged
= \{642, 643\}$
(gdb) print table
= \{40, 41\}$
(gdb) print &hidden
<\(anonymous namespace\)::hidden>$
(gdb) monitor kernels
mirror
!intern
(gdb) thread 1
(gdb) frame function right
(gdb) print table
= \{40, 41\}$
(gdb) print hidden
= 400$
(gdb) frame function main
(gdb) print table
= \{3, 4\}$
(gdb) print hidden
= 30$
(gdb) print scale<float>
= 0.5$
