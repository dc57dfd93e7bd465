# In a replay the host never gets past its first call of the driver. So the recorded runs look at
# host frames only from a wave's stop, and the others need a GPU.

# Waves see the managed variables that the host has written, and write them.
program doubles/managed.hip
only nvidia
recorded managed
(gdb) break managed.hip:21 if tickets == 108 && shop::stock.count == 30 && id == 3
(gdb) continue
Breakpoint 1\b.* sell
(gdb) print sold[1]
= 8$
(gdb) print same == &tickets
= true$
(gdb) set var tickets = 50
(gdb) set var shop::stock.count = 40
(gdb) print *same
= 50$
(gdb) delete
(gdb) continue
^tickets 51, sold 7 and 43, price 55$
exited normally

# Separate compilation gives static kernels and variables other symbols, which never show.
program doubles/left.hip doubles/right.hip
only nvidia
flags -rdc=true
recorded static-names
(gdb) break mirror
(gdb) continue
"mirror block .*Breakpoint 1\b.* mirror \(out=
(gdb) delete
(gdb) tbreak own.h:21
(gdb) continue
(gdb) backtrace
^#0 .*mirror \(out=
(gdb) info symbol $pc
^mirror\(int\*\) \+ \d+ in
(gdb) print staged
= \{642, 643\}$
(gdb) print table
= \{40, 41\}$
(gdb) print hidden
= 400$
(gdb) monitor kernels
mirror
!__nv_static

# A host frame shows its own file's. Those symbols depend on the directory of the build, so a
# recording would not fit the program.
program doubles/left.hip doubles/right.hip
only nvidia
flags -rdc=true
(gdb) tbreak own.h:21
(gdb) continue
(gdb) thread 1
(gdb) frame function main
(gdb) print table
= \{3, 4\}$
(gdb) print (float) scale<float>
= 0.5$

# nvcc gives host code a pointer under a managed variable's name, which must stay as it is.
program doubles/managed.hip
only nvidia
(gdb) break managed.hip:29
(gdb) continue
Breakpoint 1\b.* main
(gdb) set var tickets = 1
Cannot access memory|set `\*NAME`
(snapshot)
(gdb) print *tickets
= 109$
(gdb) print *shop::stock
= \{count = 30, price = 113\}$
(gdb) print visits
= 6$

# With the script, the name is the variable's own.
program doubles/managed.hip
only nvidia
gdbinit
prints ^tickets 7, sold 7 and 33, price 113$
(gdb) break managed.hip:29 if tickets == 109
(gdb) continue
Breakpoint 1\b.* main
(gdb) print tickets
= 109$
(gdb) print sold
= \{7, 8, 30, 31, 32, 33, 0 <repeats 14 times>\}$
(gdb) print cursor == &sold[0]
= true$
(gdb) set var tickets = 7
(gdb) continue
exited normally

# A library with no debug information for its kernels has some for its doubles.
program doubles/plugins.hip
only nvidia
build three doubles/right.hip -shared -fPIC -DNUMBER=3 -g0 -Xcompiler=-g
build four doubles/right.hip -shared -fPIC -DNUMBER=4 -g0 -Xcompiler=-g
args {three} {four}
(gdb) break right.hip:11
pending
(gdb) continue
(gdb) print table
= \{80, 81\}$
(gdb) continue
(gdb) print table
= \{60, 61\}$
