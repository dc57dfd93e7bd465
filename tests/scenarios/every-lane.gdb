# Each active lane meets each breakpoint once. Two breakpoints on one line, for lanes of one wave.
program owners.hip
(gdb) break owners.hip:13 if i == 5
(gdb) break owners.hip:13 if i == 7
(gdb) continue
Breakpoint 1\b
(gdb) print x
= 50$
(gdb) continue
Breakpoint 2\b
(gdb) print x
= 70$
(gdb) continue
exited normally

# The focus may move between the stops of one wave's lanes.
program owners.hip
(gdb) break owners.hip:13 if i == 197
(gdb) break owners.hip:13 if i == 199
(gdb) break owners.hip:13 if i == 220
(gdb) continue
Breakpoint 1\b
(gdb) set $sum = x
(gdb) set $lane = 28
(gdb) continue
Breakpoint 3\b
(gdb) set $sum += x
(gdb) set $lane = 5
(gdb) info threads
(gdb) continue
Breakpoint 2\b
(gdb) print $sum + x
= 6160$
(gdb) continue
exited normally

# One breakpoint stops once in a wave, however many lanes its condition holds in.
program owners.hip
(gdb) break owners.hip:13 if i == 69 || i == 71
(gdb) break owners.hip:14 if f == 69.0 || f == 71.0
(gdb) continue
Breakpoint 1\b
(gdb) continue
Breakpoint 2\b
(gdb) print x
= 691$
(gdb) continue
exited normally

# Two conditions on one line that only gdb can test.
program owners.hip
(gdb) break owners.hip:13 if f == 69.0
(gdb) break owners.hip:13 if f == 71.0
(gdb) continue
Breakpoint 1\b
(gdb) print x
= 690$
(gdb) continue
Breakpoint 2\b
(gdb) print x
= 710$
(gdb) continue
exited normally

# ... also where one holds in the first lane that gdb is asked about.
program owners.hip
(gdb) break owners.hip:13 if f == 0.0
(gdb) break owners.hip:13 if f == 7.0
(gdb) continue
Breakpoint 1\b
(gdb) continue
Breakpoint 2\b
(gdb) print x
= 70$
(gdb) continue
exited normally

# A stop in one lane does not hide the wave's later lanes from a `dprintf` on that line.
program owners.hip
(gdb) break owners.hip:13 if i == 69
(gdb) dprintf owners.hip:13,"item %d has %d\n", i, x
(gdb) continue
Breakpoint 1\b
(gdb) continue
^item 70 has 700$
^item 95 has 950$
exited normally
(gdb) info breakpoints
already hit 1 time$
already hit 256 times

# A breakpoint with no condition stops once in each wave.
program owners.hip
(gdb) break owners.hip:13
(gdb) continue
(gdb) set $lane = 9
(gdb) continue
(gdb) continue
(gdb:wave32) continue
(gdb:wave32) continue
(gdb:wave32) continue
(gdb:wave32) continue
(gdb) continue
Breakpoint 1\b
(gdb) continue
exited normally

# A step of lane 5 ends on a breakpoint whose condition holds in lane 9.
program owners.hip
(gdb) break owners.hip:12 if i == 5
(gdb) break owners.hip:13 if i == 9
(gdb) continue
Breakpoint 1\b
(gdb) next
^13\t
(gdb) print i
= 5$
(gdb) continue
Breakpoint 2\b
(gdb) print x
= 90$
(gdb) continue
exited normally

# The next step honours that lane first, though it is a lower one and only gdb can test it.
program owners.hip
(gdb) break owners.hip:13 if i == 201
(gdb) break owners.hip:14 if f == 195.0
(gdb) continue
Breakpoint 1\b
(gdb) next
^14\t
(gdb) next
Breakpoint 2\b
^14\t
(gdb) print x
= 1951$
(gdb) continue
exited normally

# Steps onto a `dprintf` and off it print each lane once.
program owners.hip
(gdb) break owners.hip:12 if i == 69
(gdb) dprintf owners.hip:13,"item %d has %d\n", i, x
(gdb) continue
Breakpoint 1\b
(gdb) next
^13\t
(gdb) next
^14\t
(gdb) print x
= 691$
(gdb) continue
exited normally
(gdb) info breakpoints 2
already hit 256 times

# An ignore count sees each lane once too.
program owners.hip
(gdb) break owners.hip:12 if i == 133
(gdb) break owners.hip:13
(gdb) ignore 2 1000
(gdb) continue
Breakpoint 1\b
(gdb) next
^13\t
(gdb) set $lane = 9
(gdb) continue
exited normally
(gdb) info breakpoints 2
already hit 256 times

# A step over a barrier meets another wave's breakpoint, which shares a line with the first.
program owners.hip
(gdb) break owners.hip:15 if i == 5
(gdb) break owners.hip:15 if i == 70
(gdb) continue
Breakpoint [12]\b
(gdb) set $first = i
(gdb) next
^16\t
(gdb) next
Breakpoint [12]\b
!ran past
(gdb) print $first + i
= 75$
(gdb) continue
exited normally

# With only one thread resumed, the step ends at the barrier and the other wave keeps its hit.
program owners.hip
(gdb) break owners.hip:15 if i == 5
(gdb) break owners.hip:15 if i == 70
(gdb) continue
Breakpoint [12]\b
(gdb) set $first = i
(gdb) set scheduler-locking step
(gdb) next
^16\t
(gdb) next
the barrier waits for another wave
!ran past
(gdb) continue
Breakpoint [12]\b
(gdb) print $first + i
= 75$
(gdb) continue
exited normally

# Waves that run to open a barrier print their lanes on the way.
program owners.hip
(gdb) break owners.hip:15 if i == 5
(gdb) dprintf owners.hip:15,"item %d has %d\n", i, x
(gdb) continue
Breakpoint 1\b
(gdb) next
^16\t
(gdb) next
^17\t
!ran past
(gdb) continue
exited normally
(gdb) info breakpoints 2
already hit 256 times

# A Python `stop` that lists the threads is asked about every lane.
program owners.hip
needs python
(gdb) python seen = []
(gdb) python stop = lambda _: (gdb.selected_inferior().threads(), seen.append(int(gdb.parse_and_eval("x")))) and False
(gdb) python type("Lister", (gdb.Breakpoint,), {"stop": stop})("owners.hip:13")
(gdb) continue
exited normally
(gdb) python print(len(seen), sorted(seen) == list(range(0, 2560, 10)))
^256 True$

# ... and can stop in one of them.
program owners.hip
needs python
(gdb) python stop = lambda _: bool(gdb.selected_inferior().threads()) and int(gdb.parse_and_eval("i")) == 154
(gdb) python type("Lister", (gdb.Breakpoint,), {"stop": stop})("owners.hip:13")
(gdb) continue
Breakpoint 1\b
(gdb) print x
= 1540$
(gdb) continue
exited normally

# `record` is refused in a wave, and the session stays sound.
program owners.hip
(gdb) tbreak owners.hip:13 if i == 70
(gdb) continue
(gdb) record
(gdb) next
cannot record
(gdb) reverse-next
.*
(gdb) print i
= 70$
(gdb) record stop
(gdb) next
^14\t

# `focus` gives the server's reason for a block that has not started.
program million.hip
only sim
gdbinit
needs xml
(gdb) break million.hip:6 if i == 5
(gdb) continue
(gdb) focus 3000,0,0 5
has no waves.*has not started
(gdb) print i
= 5$

# ... or is outside the grid.
program owners.hip
gdbinit
needs xml
(gdb) break owners.hip:13 if i == 70
(gdb) continue
(gdb) focus 300,0,0 5
has no waves.*outside the grid
(gdb) print i
= 70$
