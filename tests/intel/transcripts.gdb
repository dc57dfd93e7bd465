# Each run has tests/programs/intel/launch.c load the module and launch a kernel, with scale = 3.

# A pending breakpoint by name, lines, a local of each lane, local memory and instructions.
program intel/tiles.cl
args mykernel 2 32 1
arch bmg dg2 pvc ptl
(gdb) break mykernel
pending
(gdb) continue
Breakpoint 1, mykernel \(out=0x[0-9a-f]+, scale=3\) at .*tiles.cl:4
4\t  int id = get_local_id\(0\);
(gdb) monitor disassemble
^0x[0-9a-f]+ <\+16>:\t.*\(16\|M0\) r\d+
(gdb) set $before = $pc
(gdb) stepi
0x[0-9a-f]+\t4\t
(gdb) print $pc - $before
= 16$
(gdb) delete
(gdb) break tiles.cl:8 if blockIdx.x == 1 && id == 21
(gdb) continue
Breakpoint 2, mykernel .*tiles.cl:8
(gdb:xml) info threads
^\* .*mykernel block \(1,0,0\) wave 1
(gdb) print $lane
= 5$
(gdb) print mine
= 64$
(gdb) print tile
= \{1, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34, 37, 40, 43, 46, 49, 52, 55, 58, 61, 64, 67, 70, 73, 76, 79, 82, 85, 88, 91, 94\}$
(gdb) print {threadIdx.x, blockDim.x, gridDim.x, warpSize + 0u}
= \{21, 32, 2, 16\}$
(gdb:xml) print *(int *) ($shared + 8)
= 7$
(gdb) next
9\t
(gdb) print *next
= 67$
(gdb) print next - tile
= 22$
(gdb) set $lane = 15
(gdb) print mine
= 94$
(gdb) print next == tile
= 1$
(gdb) set var mine = 1000
(gdb) monitor code-objects
made at run time \(\w+\), loaded at
1 kernel; lines and variables$
!left out|not checked
(gdb) continue
first 3, last 1001, sum 6922
exited normally

# The same from the compiler of 2022, with the file that Intel's own driver has relocated: at
# sign-extended addresses for dg2, and zero-extended ones for pvc.
program intel/tiles.cl
args mykernel 1 32 1
arch dg2-2022 pvc-2022
(gdb) break mykernel
pending
(gdb) continue
Breakpoint 1, mykernel \(out=0x[0-9a-f]+, scale=3\) at .*tiles.cl:4
(gdb) monitor disassemble
^0x[0-9a-f]+ <\+16>:\t.*\|M0\)
(gdb) stepi
0x[0-9a-f]+\t4\t
(gdb) delete
(gdb) tbreak tiles.cl:7 if id == 21
(gdb) continue
Temporary breakpoint 2, mykernel .*tiles.cl:7
(gdb) next 2
9\t
(gdb) print mine
= 63$
(gdb) print tile[30]@2
= \{90, 93\}$
(gdb) print next
<optimized out>
(gdb) print threadIdx.x
Cannot access memory
(gdb) monitor code-objects
names no lane for a __local pointer
(gdb) continue
first 3, last 93, sum 2976

# Without DWARF there are still breakpoints, steps, registers and instructions.
program intel/tiles.cl
flags -g0 -O2
args mykernel 1 32 1
arch bmg pvc dg2-2022
gdbinit
(gdb) break mykernel
pending
(gdb) continue
Breakpoint 1, 0x[0-9a-f]+ in mykernel \(\)
(gdb) x/2i $pc
=> 0x[0-9a-f]+ <mykernel>:\t\(W\) \w+ \(\d+\|M0\)
<mykernel\+\d+>:\t.*(cr0\.0|sync)
(gdb) stepi
0x[0-9a-f]+ in mykernel \(\)
(gdb) info symbol $pc
^mykernel \+ (8|16) in
(gdb:xml) print/x $exec
= 0xffff$
(gdb:xml) print/x $r[1][1]
= 0x30002$
(gdb:xml) print $sba[4] + $cr0[2] == (unsigned long) $pc
= 1$
(gdb) backtrace
#0 .* in mykernel
!#1
(gdb) monitor code-objects
no debug information
with -g
(gdb) continue
Breakpoint 1, 0x[0-9a-f]+ in mykernel \(\)
(gdb:xml) print/x $r[1][1]
= 0x130012$
(gdb) continue
first 3, last 93, sum 2976

# A function that calls nothing has its caller even without DWARF.
program intel/calls.cl
flags -g0 -O2
args calls 1 16 1
(gdb) break calls
pending
(gdb) continue
Breakpoint 1, 0x[0-9a-f]+ in calls \(\)
(gdb) rbreak ^subroutine_
Breakpoint 3
(gdb) continue
Breakpoint 2, 0x[0-9a-f]+ in subroutine_
(gdb) backtrace
#1 .* in calls
(gdb) continue
Breakpoint 3, 0x[0-9a-f]+ in subroutine_
(gdb) stepi
(gdb) backtrace
#1 .* in subroutine_

# An address works in the form that the module has, and in the other.
program intel/tiles.cl
args mykernel 1 32 1
arch dg2 pvc
(gdb) tbreak mykernel
pending
(gdb) continue
Temporary breakpoint 1, mykernel
(gdb) info line tiles.cl:6
starts at address 0x(ffff)?8000[0-9a-f]{8} <
(gdb) tbreak *$_
(gdb) info line tiles.cl:10
starts at address
(gdb) set $other = (unsigned long) $_ ^ 0xffff000000000000
(gdb) continue
Temporary breakpoint 2, mykernel .*tiles.cl:6
(gdb) eval "monitor disassemble %lu 1", $other
<\+16>:\t.*\|M0\)
(gdb) break *$other
(gdb) continue
Breakpoint 3, mykernel \(out=0x[0-9a-f]+, scale=3\) at .*tiles.cl:10
(gdb) print (unsigned long) $pc == $other
= 1$
(gdb) print sum - 6 * id
= 3$
(gdb) next
11\t\}
(gdb) continue
Breakpoint 3, mykernel .*tiles.cl:10
(gdb) continue
first 3, last 93, sum 2976

# Frames, results, a structure, and lanes that part.
program intel/calls.cl
args calls 1 16 1
(gdb) break calls.cl:10 if n == 2
pending
(gdb) continue
Breakpoint 1, triple \(n=2\)
(gdb) backtrace
#0  triple \(n=2\) at .*calls.cl:10
#1  0x[0-9a-f]+ in add_up \(limit=3, spare=0xffff4[0-9a-f]{5}00000c\) at .*calls.cl:16
#2  0x[0-9a-f]+ in calls \(out=0x[0-9a-f]+, scale=3\) at .*calls.cl:28
!#3
(gdb) frame 2
(gdb) print facts
= \{count = 3, half_of = 1.5, wide = 25769803776\}$
(gdb) print *own
= 6$
(gdb) frame 0
(gdb) delete
(gdb) finish
in add_up .*calls.cl:16
Value returned is \$\d+ = 6$
(gdb) finish
in calls .*calls.cl:28
Value returned is \$\d+ = 9$
(gdb) print totals[0]@4
= \{0, 0, 3, 9\}$
(gdb) next
29\t
(gdb) next
30\t
(gdb:xml) print/x $exec
= 0xaaaa$
(gdb) next
31\t
(gdb) print odd
= 109$
(gdb) set $lane = 2
(gdb) print id
<unavailable>
(gdb) set $lane = 3
(gdb) next
36\t
(gdb) continue
first 203, last 149, sum 2792

# Steps go into calls, over barriers, and off the kernel's end. Slots are used again.
program intel/tiles.cl
args mykernel 20 32 1
(gdb) break tiles.cl:6 if blockIdx.x == 17 && id == 3
pending
(gdb) continue
Breakpoint 1, mykernel .*tiles.cl:6
(gdb) delete
(gdb) next
7\t
(gdb) step
8\t
(gdb) print tile[31]
= 110$
(gdb) next 3
11\t\}
(gdb) next
__wave_ended
(gdb) continue
first 3, last 131, sum 71680

# Every lane of every group hits, in each of two loads of the module.
program intel/tiles.cl
flags -O2 -DLANES=32
args mykernel 20 32 1 2
(gdb) break tiles.cl:10
pending
(gdb) ignore 1 10000
(gdb) continue
sum 71680
sum 71680
exited normally
(gdb) info breakpoints
already hit 1280 times

# Optimized values are parts of registers, in two halves on a dg2, and can be set.
program intel/tiles.cl
flags -O2 -DLANES=32
args mykernel 1 32 1
arch bmg dg2
(gdb) break tiles.cl:9 if mine == 63
pending
(gdb) continue
Breakpoint 1, mykernel \(.*scale=3\)
(gdb) print $lane
= 21$
(gdb) print *next
= 66$
(gdb) set var mine = 5
(gdb) print mine
= 5$
(gdb) set $lane = 20
(gdb) print mine
= 60$

# Work-items that are dealt out by columns, and a variable of the whole program.
program intel/others.cl
args columns 1 8 4
gdbinit
needs xml
(gdb) break others.cl:9
pending
(gdb) continue
Breakpoint 1, columns
(gdb) lanes threadIdx.x == x && threadIdx.y == y
^lanes 0-15: 1$
(gdb) focus 0 6,1
(gdb) print {x, y, factor}
= \{6, 1, 7\}$
(gdb) set var factor = 10
(gdb) delete
(gdb) continue
first 0, last 73, sum 1168

# A snapshot has the lanes' variables, local memory and global memory.
program intel/tiles.cl
args mykernel 2 32 1
(gdb) break tiles.cl:9 if blockIdx.x == 1 && id == 21
(gdb) continue
(snapshot)
(gdb) backtrace
mykernel .*tiles.cl:9
(gdb) info locals
^mine = 64$
(gdb) print *next
= 67$
(gdb) print *out@4
(gdb) set $lane = 15
(gdb) print mine
= 94$
(gdb:xml) print $r[3]

# Only writes to global memory can be watched.
program intel/tiles.cl
args mykernel 1 32 1
(gdb) tbreak tiles.cl:9
pending
(gdb) continue
(gdb) watch -location tile[5]
(gdb) continue
Could not insert hardware watchpoint
(gdb) delete
(gdb) watch -location sum
(gdb) continue
Could not insert hardware watchpoint
(gdb) delete
(gdb) rwatch -location out[5]
(gdb) continue
Could not insert hardware watchpoint
(gdb) delete
(gdb) watch -location out[5]
(gdb) continue
changed by mykernel, launched from run at .*launch.c
New value = 33$

# A result has a row of the lanes' values for each scalar. One that goes through memory is refused.
program intel/results.cl
args results 1 16 1
arch bmg pvc
(gdb) tbreak results.cl:18 if t == 11
pending
(gdb) continue
(gdb) rbreak results.cl:^get_
(gdb) continue
(gdb) finish
returned is \$\d+ = -11 '.*'$
(gdb) continue
(gdb) finish
returned is \$\d+ = 94489280512$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{11, 2, 3, -4\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 11, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 108 'l', count = -11, mark = 122 'z'\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{part = 11.5, wide = 94489280512\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{11, 2, -3\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{11, 2, 3, 4, 5, 6, 7, 11.5\}$
(gdb) continue
(gdb) finish
Cannot determine contents|<incomplete type>
