# After `next` over a barrier, every warp of the block has its own values.
program nvidia/barriers.cu
only nvidia
args product
recorded block-barrier
(gdb) tbreak barriers.cu:13 if blockIdx.x == 1 && blockIdx.y == 1 && threadIdx.y == 2
(gdb) continue
(gdb) next
(gdb) next
^15\t
(gdb) next
^16\t
(gdb) monitor show block 1,1,0
(gdb) set $right = 0
(gdb) thread apply all -s -q set $right += left == 32 && stride == 2048 && last == 2112 && row == threadIdx.y
(gdb) print $right
= 32$
(gdb) continue
exited normally

# A warp that already waits at the barrier steps on only when the last one has come.
program nvidia/barriers.cu
only nvidia
args straggler
recorded waiting-warp
(gdb) tbreak barriers.cu:28
(gdb) continue
(gdb) thread apply all -s -q set $first = threadIdx.x == 0 ? $_thread : $first
(gdb) thread $first
(gdb) advance 33
^33\t
(gdb) print own
= 41$
(gdb) set $right = 0
(gdb) thread apply all -s -q set $right += own == 3 * threadIdx.x || own == 3 * threadIdx.x + 41
(gdb) print $right
= 8$
(gdb) continue
exited normally

# A barrier of two warps.
program nvidia/barriers.cu
only nvidia
args pairs
recorded named-barrier
(gdb) tbreak barriers.cu:39 if threadIdx.x == 70
(gdb) continue
(gdb) next
(gdb) next
^41\t
(gdb) next
^42\t
(gdb) print gifts[102]
= 510$
(gdb) set $right = 0
(gdb) thread apply all -s -q set $right += id == threadIdx.x
(gdb) print $right
= 4$
(gdb) continue
exited normally

# `next` gets over a barrier of the whole grid, in the lane that polls for it.
program nvidia/barriers.cu
only nvidia
args meet
recorded grid-barrier
(gdb) tbreak barriers.cu:49 if blockIdx.x == 0 && threadIdx.x == 0
(gdb) continue
(gdb) next
^50\t
(gdb) next
^51\t
(gdb) next
(gdb) print other
= 11$
(gdb) continue
exited normally

# And in a warp that only waits for that lane.
program nvidia/barriers.cu
only nvidia
args meet
(gdb) tbreak barriers.cu:49 if blockIdx.x == 1 && threadIdx.x == 37
(gdb) continue
(gdb) next
(gdb) next
^51\t
(gdb) next
(gdb) print other
= 10$
(gdb) continue
exited normally

# A block sees its place in its cluster, and the shared memory of the cluster's other blocks.
program nvidia/cluster.cu
only nvidia
recorded cluster
(gdb) tbreak cluster.cu:8 if blockIdx.x == 3 && blockIdx.y == 0 && threadIdx.x == 5
(gdb) continue
(gdb) next
(gdb) next
^9\t
(gdb) next
^10\t
(gdb) next
^11\t
(gdb) set var last[5] = 9
(gdb) advance 13
^13\t
(snapshot)
(gdb) print clusterIdx
= \{x = 1, y = 0, z = 0\}
(gdb) print clusterDim
= \{x = 2, y = 2, z = 1\}
(gdb) print own == mine && own[5] == 3005
= true$
(gdb) print *first@2
= \{2000, 2001\}
(gdb) print *last@2
= \{3100, 3101\}
(gdb) print got
= 2014$
(gdb) print last[64]
Cannot access memory
(gdb) print last[1 << 22]
Cannot access memory

# With no clusters each block is one. Shared memory ends where the launch says.
program nvidia/cluster.cu
only nvidia
recorded shared-end
since 12.4
(gdb) tbreak cluster.cu:20 if clusterIdx.x == 2
(gdb) continue
(snapshot)
(gdb) print blockIdx.x
= 2$
(gdb) print clusterDim
= \{x = 1, y = 1, z = 1\}
(gdb) print ((int *) dynamicShared)[4]
= 11$
(gdb) print ((int *) dynamicShared)[5]
Cannot access memory
(gdb) print ((char *) dynamicShared)[20]
Cannot access memory
