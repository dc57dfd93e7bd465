# An address means one thing, whichever lane is selected later.
program owners.hip
(gdb) break owners.hip:13 if i == 70
(gdb) continue
(gdb) set $p = &x
(gdb) set $lane = 3
(gdb) print x
= 670$
(gdb) print *$p
= 700$
(gdb) x/dw $p
\t700$
(gdb) print $p == &x
= false$
(gdb) set var *$p = 9000
(gdb) print x
= 670$
(gdb) set $lane = 6
(gdb) print $p == &x
= true$
(gdb) print x
= 9000$
(gdb) continue
exited normally

# A pointer that the program stored means what it would to the selected lane.
program owners.hip
(gdb) break owners.hip:13 if i == 198
(gdb) continue
(gdb) print *parcel.pointer
= 1980$
(gdb) set $lane = 3
(gdb) print *parcel.pointer
= 1950$

# Another wave of the block, for which the first waits at a barrier, has the same shared memory.
program owners.hip
(gdb) break owners.hip:13 if i == 133 || i == 198
(gdb) continue
(gdb) set $first = i
(gdb) set $p = &x
(gdb) set $q = &common
(gdb) continue
Breakpoint 1\b
(gdb) print $first + i
= 331$
(gdb) print *$p / 10 - $first
= 0$
(gdb) print $q == &common
= true$
(gdb) print *$q
= 101$

# Another block has its own. The first may have ended by then.
program owners.hip
(gdb) break owners.hip:13 if i == 70 || i == 130
(gdb) continue
(gdb) set $first = i
(gdb) set $p = &x
(gdb) set $q = &common
(gdb) continue
Breakpoint 1\b
(gdb) print $first + i
= 200$
(gdb) print *$p / 10 - $first
= 0$|Cannot access memory
(gdb) print *$q % 1000 - $first / 128
= 100$|Cannot access memory

# `display` follows the focus for a name, and stays for an address.
program owners.hip
(gdb) break owners.hip:13 if i == 70
(gdb) continue
(gdb) set $p = &x
(gdb) display x
(gdb) display *$p
(gdb) set $lane = 3
(gdb) next
^1: x = 671$
^2: \*\$p = 701$

# So does the value history, and a Python value that has not been read yet.
program owners.hip
needs python
(gdb) break owners.hip:13 if i == 198
(gdb) continue
(gdb) print &x
(gdb) python unread, pointer = gdb.parse_and_eval("spare"), gdb.parse_and_eval("x").address
(gdb) set $lane = 3
(gdb) print *$1
= 1980$
(gdb) python print(unread, pointer.dereference(), gdb.parse_and_eval("spare"))
^-198 1980 -195$

# A pointer into a wave or a block that has ended never shows the values of a later one.
program owners.hip
args again
(gdb) break owners.hip:13 if i == 70
(gdb) continue
(gdb) set $p = &x
(gdb) set $q = &common
(gdb) continue
Breakpoint 1\b
(gdb) print *$p
Cannot access memory
(gdb) print *$q
Cannot access memory
(gdb) set var *$p = 1
Cannot access memory|Remote failure|ended
(gdb) set var *$q = 1
Cannot access memory|Remote failure|ended
(gdb) print {x, common}
= \{50700, 50100\}$
(gdb) continue
exited normally

# An integer that only looks like one of the server's addresses can be stored.
program owners.hip
prints key is 0x7ff5a00000000000
(gdb) break owners.hip:25
(gdb) continue
(gdb) set var key = 0x7ff5a00000000000
(gdb) print/x key
= 0x7ff5a00000000000$
(gdb) continue
exited normally
