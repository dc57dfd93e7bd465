program host/basics.c
(gdb) tbreak basics.c:17
(gdb) continue
(gdb) step
^square \(value=1\)
(gdb) next
^9\t
(gdb) finish
Value returned .* = 1$
(gdb) next
^18\t
(gdb) next
^16\t
(gdb) until
^20\t
(gdb) print total
= 385$
(gdb) set $before = $pc
(gdb) stepi
(gdb) print $pc - $before > 0 && $pc - $before <= 15
= 1$
(gdb) advance make_pair
^make_pair \(first=13\)
(gdb) finish
Value returned .* = \{first = 13, second = 6.5\}

# Calls made by gdb, in integer and vector registers.
program host/basics.c
(gdb) break basics.c:21
(gdb) continue
(gdb) print square(12)
= 144$
(gdb) print scale(1.25, 4)
= 5$
(gdb) print make_pair(3)
= \{first = 3, second = 1.5\}
(gdb) continue
exited normally

program host/basics.c
(gdb) tbreak square if value == 10
(gdb) continue
(gdb) return 1
(gdb) continue
exited with code 03

# A line with a long loop runs freely, whatever it meets on the way.
program host/loops.c
(gdb) break loops.c:25
(gdb) continue
(gdb) next
^26\t
(gdb) print sum
= 40000000$
(gdb) print $eflags
!RF
(gdb) step
^rare \(i=10000000\)
(gdb) finish
(gdb) next
^27\t
(gdb) next
^28\t
(gdb) next
^29\t
(gdb) next
^30\t
(gdb) step
^count
(gdb) watch sum if sum == -9999990
(gdb) next
New value = -9999990$
(gdb) delete
(gdb) next
^15\t
(gdb) continue
exited normally

# Another thread that runs the same line does not notice.
program host/loops.c
args thread
(gdb) break loops.c:30
(gdb) continue
(gdb) step
^count
(gdb) next
^15\t
(gdb) print *to
= 10000000$
(gdb) continue
exited normally
