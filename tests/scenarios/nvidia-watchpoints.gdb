# A watchpoint names each launch that changes it, and stops just after the launch's line.
program relay.hip
only nvidia
(gdb) tbreak relay.hip:16
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
exact to the launch
changed by seed, launched from main at .*relay.hip:16$
New value = 7$
main \(\) at .*relay.hip:17
(gdb) next
changed by spoil, launched from main at .*relay.hip:17$
monitor watch-kernel spoil
New value = -1$
(gdb) monitor watch-kernel use
(gdb) continue
New value = -2$
use .*relay.hip:1[12]
!changed by
(gdb) print threadIdx.x
= 7$
(gdb) continue
!changed by
exited

# It can be set in a kernel, when the host has gone on.
program relay.hip
only nvidia
(gdb) tbreak seed
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by seed, launched from main at .*relay.hip:16
New value = 7$
(gdb) continue
changed by spoil, launched from main at .*relay.hip:17
New value = -1$

# Copies and fills count, on any stream.
program nvidia/watched.cu
only nvidia
args copies
prints PASS
(gdb) tbreak copies
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by a fill, issued from copies at .*watched.cu:23\b
New value = 16843009$
(gdb) continue
changed by a copy, issued from copies at .*watched.cu:24\b
New value = 4$
(gdb) continue
changed by a fill, issued from copies at .*watched.cu:25\b
(gdb) continue
changed by put, launched from copies at .*watched.cu:26\b
(gdb) continue
changed by a copy, issued from copies at .*watched.cu:27\b
(gdb) continue
changed by a fill, issued from copies at .*watched.cu:28\b
(gdb) continue
exited normally

# A kernel may wait for its host thread, and the work behind it may undo its change.
program nvidia/watched.cu
only nvidia
args handoff
prints PASS
(gdb) tbreak handoff
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by await, launched from handoff at .*watched.cu:31\b
New value = 99$
(gdb) continue
changed by a fill, issued from handoff at .*watched.cu:32\b
New value = 0$
(gdb) continue
changed by put, launched from handoff at .*watched.cu:33\b
New value = 8$
(gdb) delete
(gdb) continue
exited normally

# Launches that were queued before the watchpoint are told apart.
program nvidia/watched.cu
only nvidia
args handoff
prints PASS
(gdb) tbreak watched.cu:35
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by put, launched from .*watched.cu:33
New value = 8$
(gdb) continue
New value = 0$
(gdb) continue
exited normally

# Earlier work that has yet to begin shows no wave. It is a suspect until all streams have been seen empty.
program nvidia/watched.cu
only nvidia
args late
prints PASS
(gdb) tbreak release
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by .*, or by work that was queued before the watchpoint$
New value = 8$
(gdb) continue
changed by put, launched from release at .*watched.cu:\d+$
New value = 9$
(gdb) continue
exited normally

# The capture of a graph is left as it is, and the graph's launch is one piece of work.
program nvidia/watched.cu
only nvidia
args graph
prints 1 node
prints PASS
(gdb) tbreak graph
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
changed by put, launched from graph at .*watched.cu:43\b
New value = 10$
(gdb) continue
changed by a graph, launched from graph at .*watched.cu:48\b
New value = 20$
(gdb) continue
exited normally

# Each change by two host threads is seen.
program nvidia/watched.cu
only nvidia
args threads
prints PASS
(gdb) tbreak watched.cu:64
(gdb) continue
(gdb) watch -location v[7]
(gdb) ignore 2 100
(gdb) continue
exited normally
(gdb) info watchpoints
already hit 20 times

# Managed memory is watched on both sides.
program nvidia/watched.cu
only nvidia
args managed
prints PASS
(gdb) tbreak watched.cu:64
(gdb) continue
(gdb) watch -location v[7]
(gdb) continue
New value = 1$
!changed by
(gdb) continue
changed by put
New value = 2$
(gdb) continue
New value = 3$
!changed by
(gdb) continue
!changed by
exited normally

# A variable can be watched before its code is loaded.
program nvidia/watched.cu
only nvidia
args count
prints PASS
(gdb) tbreak main
(gdb) continue
(gdb) watch counter
(gdb) continue
changed by count, launched from main at .*watched.cu:68\b
Old value = 5$
New value = 8$
(gdb) continue
exited normally

# In a named kernel each kind of store stops in its lane, in the functions that it calls too.
program nvidia/watched.cu
only nvidia
args scatter
prints PASS
(gdb) tbreak watched.cu:64
(gdb) continue
(gdb) watch -location v[7]
(gdb) monitor watch-kernel scatter
(gdb) continue
New value = 1$
scatter .*watched.cu:1[56]
(gdb) print i
= 1$
(gdb) continue
New value = 3$
(gdb) print threadIdx.x
= 40$
(gdb) continue
New value = 259$
(gdb) print threadIdx.x
= 33$
(gdb) continue
!changed by
exited normally
