# A library that was opened by a relative name from another directory is found, also by a gdb that
# reads the loader's list itself.
program host/wanderer.c
only sim
build first host/plugin.c -shared -fPIC
build second host/plugin.c -shared -fPIC -Dplugin_calls=other_calls
args {first} {second}
(gdb) break plugin.c:7
pending
(gdb) continue
Breakpoint 1\b.* plugin_triple \(value=1\)
!Could not load
(snapshot)
(gdb) print plugin_calls
= 1$
(gdb) backtrace
^#1 .* main

# Two of one name are told apart. Before version 13, gdb knows only the first namespace.
program host/wanderer.c
only sim
needs gdb13
needs xml
build first host/plugin.c -shared -fPIC
build second host/plugin.c -shared -fPIC -Dplugin_calls=other_calls
args {first} {second}
(gdb) break plugin.c:7 if value == 2
pending
(gdb) continue
Breakpoint 1\b.* plugin_triple \(value=2\)
(snapshot)
(gdb) print other_calls
= 1$

# Such libraries have kernels too, and each its own variables of one name.
program doubles/plugins.hip
build three doubles/right.hip -shared -fPIC -DNUMBER=3
build four doubles/right.hip -shared -fPIC -DNUMBER=4
args {three} {four}
(gdb) break right.hip:8
pending
(gdb) continue
Breakpoint 1\b.* right
(gdb) print table
= \{4, -4\}$
(gdb) continue
Breakpoint 1\b.* right
(gdb) print table
= \{3, -3\}$
(gdb) delete
(gdb) tbreak own.h:15 if index == 1
(gdb) continue
"mirror block .* pick \(index=1\)
(gdb) print table
= \{60, 61\}$
(gdb) tbreak right.hip:11 if got[1] > 1200
(gdb) continue
Temporary breakpoint 3\b.* right
(snapshot)
(gdb) print table
= \{80, 81\}$
