# Calls in a wave. `tests/sessions/calls.rs` compares many more with the kernel's own results.
program callees.hip
recorded wave-calls
(gdb) break callees.hip:175 if blockIdx.x == 1 && t == 5
(gdb) continue
(gdb) print longs(in.k, in.l) == got[2] && doubles(in.u, in.v) == real[1]
= true$
(gdb) print table[3]
: 1.5$
(gdb) print table.operator()(1, 2)
= 3$
(gdb) print table.row(2).size() + fibonacci(10)
= 59$
(gdb) call spread(3)
= \{parts = \{3, 4, 5, 6, 7, 8, 9, 10, 11\}\}$
(gdb) print place()
= 126405$
(gdb) print stores(&n)
cannot call stores: it would store to 0x\w+, outside its own frames
(gdb) print counts(n)
cannot call counts: it would store
(gdb) print waits()
cannot call waits: it waits for other lanes
(gdb) print shuffles(1)
cannot call shuffles: it waits for other lanes
(gdb) print pointed(0, 0)
cannot call pointed: it reads 0x0, which this lane cannot
(gdb) print {n, t}
= \{1, 5\}$
(gdb) continue
exited normally

# An endless callee is given up, and a call takes the focus's lane.
program callees.hip
(gdb) break callees.hip:175 if blockIdx.x == 0 && t == 5
(gdb) continue
(gdb) print spins(1)
cannot call spins: it has not returned after
(gdb) set $lane = 9
(gdb) print pointed(own, 2)
= 11$
(snapshot)
(gdb) print table.at(row, column)
= 2.5$

# A call in a condition, and one that takes what `finish` has left in a register.
program callees.hip
(gdb) tbreak callees.hip:139 if blockIdx.x == 0 && maths::twice(t) == 14
(gdb) continue
(gdb) print t
= 7$
(gdb) tbreak series if blockIdx.x == 0 && threadIdx.x == 7
(gdb) continue
(gdb) finish
Value returned
(gdb) set $result = $
(gdb) print doubles($result, 1e9) == $result * (long) ($result + 1) + 0.5
= true$
