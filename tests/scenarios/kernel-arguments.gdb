# An optimized kernel's arguments come from the launch's argument block until it may change them.
program arguments.hip
only sim amd
flags -O2
(gdb) break twice
(gdb) continue
(gdb) backtrace
^#1 .* scalars \(out=0x\w+, count=70, tiny=5 '.005', scale=2.5, nothing=\.\.\., flag=true, unused=-8\)
(gdb) up
(gdb) print out[69]
= 357$
(snapshot)
(gdb) frame 1
(gdb) print count * scale
= 175$

program arguments.hip
only sim amd
flags -O2
(gdb) break arguments.hip:43 if pair.high == 11
(gdb) continue
(gdb) print table
= \{cells = 0x\w+, rows = \{\{1, 2, 3\}, \{4, 5, 6\}\}, pair = \{low = 7, high = 8\}\}$
(gdb) print big.words[499]
= 1497$
(gdb) set var pair.low = 1
cannot be set|Cannot access memory
(gdb) print pair.low
= 10$
(gdb) tbreak arguments.hip:98
(gdb) continue
(gdb) up
(gdb) print {work.base, count}
= \{40, 33\}$
(gdb) tbreak changes
(gdb) continue
(gdb) frame function changes
 changes \(out=0x\w+, count=20, pair=\.\.\., step=1\)
(gdb) print pair
= \{low = 30, high = 31\}$
(gdb) tbreak arguments.hip:59
(gdb) continue
(gdb) info args
^count = (19|<optimized out>)$
^step = 1$
!low = 30
