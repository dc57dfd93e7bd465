# Pointers into each space print, dereference and compare.
program spaces.hip
recorded pointers
(gdb) break spaces.hip:21 if id == 70
(gdb) continue
(gdb) info locals
^id = 70$
^seen = 1340$
(gdb) print local
= 1070$
(gdb) print *own
= 1070$
(gdb) print own == &local
= true$
(gdb) print *neighbour
= 1340$
(gdb) print neighbour - tile
= 134$
(gdb) print *prime
= 5$
(gdb) print prime == &primes[2]
= true$
(gdb) print slot - out
= 70$
(gdb) x/3dw neighbour
\t1340\t1350\t1360$
(gdb) step
(gdb) up
(gdb) print own == &local
= true$

# Each space has a base and a region.
program spaces.hip
only sim amd
needs xml
(gdb) break spaces.hip:21 if id == 70
(gdb) continue
(gdb) x/4dw $shared + 64
\t160\t170\t180\t190$
(gdb) print $shared == &tile
= true$
(gdb) set $offset = (char *) &local - (char *) $private
(gdb) print $offset >= 0 && $offset < 4096
= true$
(gdb) set $lane = 9
(gdb) x/dw $private + $offset
\t1073$
(gdb) x/4dw $constant + ((char *) &primes - (char *) $constant)
\t2\t3\t5\t7$
(gdb) info mem
provided by the target
(?:^\d+ +y +\t0x.*\n){4}

# Memory that no variable occupies is refused, not shown as zeros.
program spaces.hip
(gdb) break spaces.hip:21 if id == 70
(gdb) continue
(gdb) print tile[100000]
Cannot access memory
(gdb) print *(int *) 0
Cannot access memory

# An address that gdb stores is one that the program can use.
program spaces.hip
only sim amd
prints ^out\[70\] is 1100$
(gdb) tbreak spaces.hip:20 if id == 70
(gdb) continue
(gdb) set var own = &spare
(gdb) set var neighbour = &tile[3]
(gdb) advance 22
(gdb) print spare
= 5005$
(gdb) print local
= 1070$
(gdb) print seen
= 30$
(gdb) continue
exited with code 01

# Writes to shared and global memory, which a host thread sees too.
program spaces.hip
prints ^out\[70\] is 1082$
(gdb) tbreak spaces.hip:20 if id == 70
(gdb) continue
(gdb) set var tile[134] = 7
(gdb) set var finished = 11
(gdb) print primes
= \{2, 3, 5, 7\}
(gdb) thread 1
(gdb) print finished
= 11$
(gdb) print threadIdx
Cannot access memory|No symbol "threadIdx"
!^\$\d+ = \{x = \d
(gdb) continue
exited with code 01

# Function pointers and code addresses are the program's own.
program spaces.hip
prints ^out\[70\] is -2415$
(gdb) tbreak spaces.hip:22 if id == 70
(gdb) continue
(gdb) print op
= \(int \(\*\)\(int\)\) 0x[0-9a-f]+ <identity\(int\)>
(gdb) set var op = negate
(gdb) tbreak *op
(gdb) continue
Temporary breakpoint 2, .*negate
(gdb) print $pc
<negate\(int\)>
(gdb) backtrace
^#1 .*spaces .*spaces.hip:22
(gdb) continue
exited with code 01
