program host/basics.c
(gdb) break main
(gdb) continue
(gdb) watch total
^Hardware watchpoint 2
(gdb) continue
Old value = 0\nNew value = 1$
(gdb) condition 2 total > 100
(gdb) continue
New value = 140$
(gdb) delete
(gdb) watch label[0]
(gdb) continue
New value = 100 'd'
(gdb) delete
(gdb) rwatch total
(gdb) continue
Value = 385$
(gdb) delete
(gdb) continue
exited normally

# A watchpoint on a local ends with its frame.
program host/basics.c
(gdb) tbreak square if value == 3
(gdb) continue
(gdb) watch result
(gdb) continue
New value = 9$
(gdb) continue
Watchpoint 2 deleted

# Threads that start later inherit the watchpoint.
program host/threads.c
(gdb) break main
(gdb) continue
(gdb) watch last_word
(gdb) continue
New value = 102$
(gdb) print id
= 2$
