program host/linked.c
build plugin host/plugin.c -shared -fPIC
flags {plugin}
(gdb) break main
(gdb) continue
(gdb) info sharedlibrary
Yes .*/plugin$
(gdb) step
^plugin_triple \(value=5\)
(gdb) finish
Value returned .* = 15$
(gdb) print plugin_last
= 5$
(gdb) continue
exited normally

# A pending breakpoint resolves at each dlopen.
program host/loader.c
build plugin host/plugin.c -shared -fPIC
args {plugin}
(gdb) break plugin.c:7
pending
(gdb) continue
Breakpoint 1, plugin_triple \(value=1\)
(gdb) continue
Breakpoint 1, plugin_triple \(value=2\)
(gdb) print plugin_calls
= 1$
(gdb) print plugin_last
= 2$
(gdb) tbreak loader.c:12
(gdb) continue
(gdb) info sharedlibrary
libc\.so
!/plugin$
(gdb) continue
exited normally
