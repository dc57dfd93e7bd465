program loop.hip
(gdb) monitor help
waves
show block
lanes
kernels
code-objects
disassemble
break-on-launch
doctor
(gdb) break loop.hip:9 if id == 130
(gdb) continue
(gdb) monitor waves
triangle
loop.hip:9
(gdb) monitor kernels
triangle
(gdb) monitor code-objects
loop
(gdb) monitor lanes
\b2\b
(gdb) monitor doctor
software GPU|NVIDIA GPU|AMD GPU
(gdb) monitor show block 1,0,0
(gdb:xml) info threads
triangle block \(1,0,0\) wave 1
(gdb) monitor show block 9,0,0
9,0,0
(gdb) monitor nonsense
Unknown monitor command
(gdb) print sum
= 1300$

program assembly.hip
only sim amd
(gdb) tbreak assembly.hip:6
(gdb) continue
(gdb) monitor disassemble
\A0x[0-9a-f]+ <\+8>:\ts_mov_b32 s41, 0x5678$
(gdb) eval "monitor disassemble %#lx 1", $pc + 8
\A0x[0-9a-f]+ <\+4>:\ts_mov_b32 s41, 1\n\z
(gdb) eval "monitor disassemble %#lx 1", main
!<\+\d+>
GPU code

# One stop for each launch, before its first instruction.
program loop.hip
recorded break-on-launch
(gdb) monitor break-on-launch on
(gdb) continue
triangle
(gdb) advance loop.hip:5
(gdb) print turns
= 4$
(gdb) continue
triangle
(gdb) advance loop.hip:5
(gdb) print turns
= 5$
(gdb) monitor break-on-launch off
(gdb) continue
exited normally

# One stop for each kernel of a graph, each time that it is launched.
program variety.hip
args graph
(gdb) monitor break-on-launch on
(gdb) continue
first \(out=0x\w+, amount=5\)
(gdb) continue
second \(out=0x\w+, amount=7\)
(gdb) continue
first \(out=0x\w+, amount=5\)
(gdb) continue
second \(out=0x\w+, amount=7\)
(gdb) continue
^mean 12$
exited normally
