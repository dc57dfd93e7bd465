# Each copy or fill is a hit of its own, in the thread that issued it and before the stream's later work.
program copies.hip
only sim
(gdb) tbreak ready
(gdb) continue
(gdb) watch -location *cell
(gdb) continue
Old value = 0\nNew value = 7$
stamp
(gdb) continue
Old value = 7\nNew value = 0$
(gdb) backtrace
fills \(\) at .*copies.hip:17$
(gdb) continue
Old value = 0\nNew value = 7$
(gdb) continue
Old value = 7\nNew value = 8$
(gdb) continue
Old value = 8\nNew value = 9$
(gdb) backtrace
copies \(\) at .*copies.hip:24$
(gdb) continue
Old value = 9\nNew value = 10$
(gdb) continue
Old value = 10\nNew value = 11$
(gdb) continue
Old value = 11\nNew value = 12$
(gdb) continue
Old value = 12\nNew value = 13$
(gdb) continue
Old value = 13\nNew value = 10$
(gdb) continue
Old value = 10\nNew value = 16$
(gdb) backtrace
worker \(\) at
(gdb) continue
exited normally

# Host memory of every kind, variables, and rows with gaps between them.
program copies.hip
only sim
(gdb) tbreak ready
(gdb) continue
(gdb) watch pageable
(gdb) continue
Old value = 0\nNew value = 10$
(gdb) continue
Old value = 10\nNew value = 13$
(gdb) delete
(gdb) watch -location *pinned
(gdb) watch -location *unified
(gdb) watch registered
(gdb) continue
\*pinned\n\nOld value = 0\nNew value = 10$
(gdb) continue
\*unified\n\nOld value = 0\nNew value = 16843009$
(gdb) continue
\*unified\n\nOld value = 16843009\nNew value = 10$
(gdb) continue
registered\n\nOld value = 0\nNew value = 14$
(gdb) continue
registered\n\nOld value = 14\nNew value = 10$
(gdb) delete
(gdb) watch on_device
(gdb) watch managed
(gdb) continue
on_device\n\nOld value = 0\nNew value = 15$
(gdb) continue
on_device\n\nOld value = 15\nNew value = 10$
(gdb) continue
managed\n\nOld value = 0\nNew value = 10$
(gdb) delete
(gdb) awatch -location grid[26]
(gdb) watch -location grid[25]
(gdb) continue
Old value = 0\nNew value = 16843009$
(gdb) continue
Old value = 16843009\nNew value = 8$
(gdb) continue
Old value = 8\nNew value = 0$
(gdb) continue
exited normally

# A copy reads its source once, and one transfer may hit several watchpoints.
program copies.hip
only sim
(gdb) tbreak copies
(gdb) continue
(gdb) rwatch -location *other
(gdb) rwatch -location *cell
(gdb) continue
\*other\n\nValue = 10$
(gdb) continue
\*cell\n\nValue = 10$
(gdb) continue
\*cell\n\nValue = 13$
(gdb) watch -location *cell
(gdb) continue
(gdb) continue
(gdb) info watchpoints
\*other\n\s+breakpoint already hit 2 times
hw watchpoint .*\*cell\n\s+breakpoint already hit 1 time
(gdb) delete
(gdb) continue
exited normally

# A hit ends a `next`, and a watchpoint that is deleted at its hit holds nothing up.
program copies.hip
only sim
(gdb) tbreak copies.hip:19
(gdb) continue
(gdb) watch -location *cell if *cell == 8
(gdb) next
New value = 8$
(gdb) delete
(gdb) continue
exited normally
