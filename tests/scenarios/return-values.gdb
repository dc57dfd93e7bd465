# `finish` shows scalars and plain structs. result-types.gdb has the harder kinds.
program returns.hip
only sim amd
(gdb) rbreak returns.hip:^get_
(gdb) tbreak returns.hip:38 if t == 5
(gdb) continue
(gdb) continue
(gdb) finish
Value returned .* = true$
(gdb) continue
(gdb) finish
Value returned .* = -5 
(gdb) continue
(gdb) finish
Value returned .* = -1099511627781$
(gdb) continue
(gdb) finish
Value returned .* = 5.5$
(gdb) continue
(gdb) finish
Value returned .* = 5.25$
(gdb) continue
(gdb) finish
(gdb) print *$
= 7$
(gdb) continue
(gdb) finish
Value returned .* = \{tag = 97 'a', count = 5, part = 1.5\}
(gdb) continue
(gdb) finish
Value returned .* = \{first = 5, second = -5\}
(gdb) continue
(gdb) finish
x = 5, y = 2, z = 3, w = 4
(gdb) continue
(gdb) finish
Value returned .* = \{id = 5, weight = 0.5\}
(gdb) continue
(gdb) finish
Value returned .* = \{items = \{5, 6, 7, .* 23, 24\}\}

# Arguments that come by a hidden pointer, a realigned frame and a deep recursion.
program returns.hip
only sim amd
(gdb) tbreak take if mixed.id == 5
(gdb) continue
(gdb) print big.items[19] * 100 + counted.n
= 2403$
(gdb) tbreak returns.hip:28 if threadIdx.x == 5
(gdb) continue
(gdb) frame function aligned
(gdb) print block
= \{5, 10\}
(gdb) tbreak returns.hip:28
(gdb) continue
(gdb) backtrace -2
^#100 .*descend \(n=100\)
^#101 .*returns
