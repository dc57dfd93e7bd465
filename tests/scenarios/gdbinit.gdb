# The optional commands. Only odd lanes call `middle`.
program calls.hip
gdbinit
needs xml
(gdb) lane
not a GPU wave
(gdb) break calls.hip:17 if id == 5
(gdb) continue
(gdb) lane
^\[Lane 5\]
(gdb) lanes id < 4
\Alanes 1,3: true\nlanes 5,7,9,.*,(31|63): false\n\z
(gdb) lanes below
^lane 1: 26$
^lane 3: 48$
(gdb) print id
= 5$
(gdb) lane 7
^\[Lane 7\]
middle \(id=7,
(gdb) lane 4
^\[Lane 4 \(inactive\)\]

# `lanes` in an outer frame keeps both the lane and the frame.
program spaces.hip
gdbinit
needs xml
(gdb) break add_to if threadIdx.x == 70
(gdb) continue
(gdb) up
(gdb:wave64) lanes id / 16
\Alanes 0-15: 4\nlanes 16-31: 5\nlanes 32-47: 6\nlanes 48-63: 7\n\z
(gdb:wave32) lanes id / 16
\Alanes 0-15: 4\nlanes 16-31: 5\n\z
(gdb) lanes id - $lane
\Alanes 0-(31|63): 64\n\z
(gdb) lanes nothing
\Alanes 0-(31|63): <error: No symbol "nothing"
(gdb) print local
= 1070$
(gdb) focus 0,0,0 200,0,0
wave [36]|Current thread
^\[Lane 8\]
(gdb) print threadIdx.x
= 200$
(gdb) focus 0 256
No such thread: blockDim is \(256,1,1\)
(gdb) print threadIdx.x
= 200$

program matmul.hip
gdbinit
needs xml
(gdb) break matmul.hip:8 if blockIdx.x == 1 && blockIdx.y == 0
(gdb) continue
(gdb) focus 1,0 3,2
(gdb) print row * 100 + col
= 211$

# GPU code is disassembled as such, and host code as before.
program assembly.hip
only sim amd
needs gdb13
gdbinit
(gdb) tbreak assembly.hip:6
(gdb) continue
(gdb) x/2i $pc
^=> .*:\ts_mov_b32 s41, 0x5678$
^   .*:\ts_mov_b32 s41, 1$
(gdb) disassemble
s_mov_b32 s40, 0x1234$
s_endpgm$
(gdb) x/i main
push +%rbp
(gdb) x/i printf
!s_|v_|monitor|GPU
%r

# Disassembling at a stop must not start the breakpoint's commands early.
program assembly.hip
only sim amd
needs gdb13
gdbinit
(gdb) break assembly.hip:6
(gdb) python gdb.breakpoints()[0].commands = "echo commands ran\\n\ncontinue"
(gdb) display/i $pc
(gdb) continue
^=> .*:\ts_mov_b32 s41, 0x5678$
^commands ran$
exited normally
