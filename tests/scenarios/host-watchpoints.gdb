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

# What the debug registers cannot hold is watched at full speed too.
program host/wide.c
args plain
(gdb) tbreak plain
(gdb) continue
(gdb) watch page.table
^Hardware watchpoint 2
(gdb) break wide.c:23 if page.neighbour == 0
(gdb) continue
New value = \{0 <repeats 40 times>, 7, 0
^24\t
(gdb) next
^25\t
(gdb) print spin()
(gdb) continue
New value = \{0, (1|257|65793|16843009), 0
(gdb) delete
(gdb) continue
exited normally

# System calls write to the watched page as ever, and children are left alone.
program host/wide.c
args calls
(gdb) tbreak calls
(gdb) continue
(gdb) watch page.table
(gdb) continue
New value = \{0, 0, 5, 0
(gdb) backtrace
read
(gdb) continue
New value = \{0, 0, 5, 4, 0
(gdb) continue
exited normally

program host/wide.c
args calls
(gdb) tbreak calls
(gdb) continue
(gdb) watch page.table
(gdb) catch syscall 1 0
(gdb) continue
call to syscall (write|1)
(gdb) continue
returned from syscall (write|1)
(gdb) continue
call to syscall (read|0)
(gdb) continue
New value = \{0, 0, 5, 0
(gdb) continue
returned from syscall (read|0)
(gdb) delete
(gdb) continue
exited normally

# The thread that wrote is named, while others run, sleep, and wait to write.
program host/wide.c
args threads
(gdb) tbreak threads
(gdb) continue
(gdb) watch page.table
(gdb) continue
New value = \{0, 0, 0, 0, 0, 55, 0
^writer
(gdb) continue
New value = \{0, 0, 0, 0, 0, 55, 6, 0
(gdb) backtrace
in reader
(gdb) continue
exited normally

# Signals reach a watched stack, and the program's own faults stay its own.
program host/wide.c
args signals
needs gdb13
(gdb) break wide.c:64
(gdb) continue
(gdb) handle SIGUSR1 nostop noprint
(gdb) watch local
(gdb) watch page.table
(gdb) continue
New value = \{0, 0, 0, 0, 0, 0, 0, 0, 0, 99, 0
^handler
(gdb) continue
SIGSEGV
^(0x\w+ in )?signals
(gdb) continue
New value = \{2, 0
(gdb) delete
(gdb) continue
exited normally

# The end of the stack, a semaphore for processes, and a page that the kernel writes to unasked.
program host/wide.c
args edges
(gdb) tbreak descend
(gdb) continue
(gdb) watch -location *on_stack@64
(gdb) watch page.table
(gdb) continue
New value = \{0, 1, 0
(gdb) watch own
(gdb) continue
New value = \{0, 0, 2, 0
(gdb) delete
(gdb) continue
exited normally

# A watch that is set at the start of a call, and a false condition on the instruction that calls.
program host/wide.c
args calls
(gdb) tbreak calls
(gdb) continue
(gdb) catch syscall 0
(gdb) continue
call to syscall (read|0)
(gdb) delete
(gdb) watch page.table
(gdb) continue
New value = \{0, 0, 5, 0
(gdb) find /b /1 wait4, +100, 0x0f, 0x05
1 pattern found
(gdb) break *$_ if far.spins == 0
(gdb) continue
New value = \{0, 0, 5, 4, 0
