# Each lane of the wave that stopped is a thread, with its own coordinates, locals and callers.
program calls.hip
options --lane-threads
(gdb) break calls.hip:8 if threadIdx.x == 5
(gdb) continue
Breakpoint 1\b
(gdb) info threads
calls block \(0,0,0\) wave 0 lane 4, thread \(4,0,0\), inactive
calls block \(0,0,0\) wave 0 lane 31, thread \(31,0,0\)["\)]
(gdb) thread apply all -s -q set $five = threadIdx.x == 5 ? $_thread : $five
(gdb) thread apply all -s -q set $seven = threadIdx.x == 7 ? $_thread : $seven
(gdb) thread apply all -s -q set $four = threadIdx.x == 4 ? $_thread : $four
(gdb) print $_thread == $five
= true$
(gdb) thread apply $five $seven -q frame apply 3 -s -q output id
\A5+7+\s*\z
(gdb) thread apply $five $seven -q print total
= 27$
= 49$
(gdb) thread $four
(gdb) print total
<unavailable>|<optimized out>|No symbol "total"
!= -?\d+$
# The thread that stopped is stepped past its breakpoint first, and must not take over.
(gdb) thread $seven
(gdb) monitor lanes
^\* 7 
(gdb) set var total = 100
(gdb) finish
Value returned .* = 103$
(gdb) print $_thread == $seven
= true$
(gdb) thread apply $five $seven -q print p.x
= 5$
= 7$
(gdb) next
^17\t
(gdb) thread apply $five $seven -q print below
= 30$
= 103$
(gdb) continue
exited normally

# A step goes exactly as far in a sibling, and a stop comes in the thread of its lane.
program loop.hip
options --lane-threads
only sim amd
(gdb) break loop.hip:7 if id == 3 && k == 1 || id == 9 && k == 2
(gdb) continue
(gdb) set $three = $_thread, $start = $pc
(gdb) thread apply all -s -q set $nine = id == 9 ? $_thread : $nine
(gdb) thread $nine
(gdb) stepi
(gdb) print $_thread == $nine && $pc > $start && $pc <= $start + 8
= true$
(gdb) thread apply all -s -q set $five = id == 5 ? $_thread : $five
(gdb) thread $five
(gdb) next
^8\t
(gdb) print $_thread == $five && sum == 5
= true$
(gdb) continue
Breakpoint 1\b
(gdb) print $_thread == $nine && id == 9 && sum == 9
= true$
# gdb does not read again the registers of threads that it has not resumed.
(gdb) set scheduler-locking on
(gdb) next
^8\t
(gdb) info threads
(?:^.* lane \d+, .*loop.hip:8\n(?s:.*?)){32}
!(?:wave 0 lane).*loop.hip:7
(gdb) set scheduler-locking off
(gdb) delete
# A watchpoint on a local is on one lane's, and lasts while other waves stop.
(gdb) thread apply all -s -q set $five = id == 5 ? $_thread : $five
(gdb) thread $five
(gdb) watch sum if sum > 15
(gdb) thread $nine
(gdb) until 9
Old value = 15\nNew value = 30$
(gdb) print $_thread == $five
= true$
(gdb) delete
# The lanes follow the focus to another wave.
(gdb) tbreak loop.hip:9 if id == 133
(gdb) continue
(gdb) info threads
block \(1,0,0\) wave 0 lane 5, thread \(5,0,0\)
!block \(0,0,0\) wave \d lane
(gdb) thread apply all -s -q set $last = id == 140 ? $_thread : $last
(gdb) thread $last
(gdb) print sum
= 1400$
# When a wave ends, the thread that was stepped is the only one left of it.
(gdb) next
^10\t
(gdb) next
__wave_ended
(gdb) print $_thread == $last
= true$
(gdb) info threads
!block \(1,0,0\) wave 0 lane
(gdb) continue
exited normally

# gdb tests a float in one thread for all lanes. No lane is listed twice or left out after that.
program saxpy.hip
only sim
arch gfx90a
(gdb) monitor lane-threads on
(gdb) tbreak saxpy.hip:6 if i == 160
(gdb) continue
(gdb) break saxpy.hip:7 if scaled > 340.5 && scaled < 342.5
(gdb) continue
Breakpoint 2\b
(gdb) print i
= 171$
(gdb) set $count = 0, $sum = 0
(gdb) thread apply all -s -q set $sum += i >= 160 && i < 192 ? ++$count * 0 + (int) scaled : 0
(gdb) print $count * 100000 + $sum
= 3211232$
(gdb) monitor lane-threads off
(gdb) info threads
!wave \d lane
(gdb) print i
= 171$

program faults.hip
args null
options --lane-threads
only sim
arch gfx90a
(gdb) tbreak faults.hip:6
(gdb) continue
(gdb) thread apply all -s -q set $guilty = id == 7 ? $_thread : $guilty
(gdb) continue
SIGSEGV
(gdb) print $_thread == $guilty && where == 0
= true$

# A watchpoint in another lane that does not stop the program leaves a step where it was going.
program loop.hip
options --lane-threads
only sim
(gdb) tbreak loop.hip:7 if id == 3
(gdb) continue
(gdb) set $three = $_thread
(gdb) thread apply all -s -q set $five = id == 5 ? $_thread : $five
(gdb) thread $five
(gdb) watch sum if sum > 5
(gdb) thread $three
(gdb) next
^8\t
(gdb) print $_thread == $three && sum == 3
= true$
(gdb) next 3
Old value = 5\nNew value = 15$
(gdb) print $_thread == $five
= true$
# `$lane` can still be assigned to.
(gdb) thread $three
(gdb) set $lane = 20
(gdb) print id
= 20$
(gdb) info threads
^\* .*lane 20,
!(?s)wave 0 lane 20,.*wave 0 lane 20,
(gdb) thread find wave 0 lane 3,
lane 3, thread \(3,0,0\)
