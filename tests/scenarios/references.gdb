# A condition on a reference tests what it refers to: in a kernel, and from 32 on in the host.
program captures.hip
(gdb) break captures.hip:33 if index == 9 && wide < -8 && *at == 27 && cell.id == 109 && mode != Busy && index % 2
(gdb) dprintf captures.hip:33,"seen %d %ld %d\n", index, wide, view.index
(gdb) condition 2 index == 9 || index == 40
(gdb) continue
seen 9 -9 9
Breakpoint 1\b.* visit \(index=9, wide=-9, cell=\.\.\., at=0x[0-9a-f]+, part=@0x[0-9a-f]+: 9.5, mode=\w*Idle
(gdb) print &index == &view.index
= true$
(gdb) condition 1 view.index == 40
(gdb) continue
seen 40 -40 40
Breakpoint 1\b.* visit \(index=@0x[0-9a-f]+: 40,
(gdb) condition 1 part > 42
(gdb) continue
visit \(index=@0x[0-9a-f]+: 42,
(gdb) condition 1 *at == 135
(gdb) continue
visit \(index=@0x[0-9a-f]+: 45,
(gdb) condition 1 wide + 1 == -49 && &index == &view.index
(gdb) continue
visit \(index=@0x[0-9a-f]+: 50,

# gdb tests those that the server cannot trust: on a member that is a reference, and on a float.
program captures.hip
(gdb) break captures.hip:33 if view.index == 7 && part > 7
(gdb) break captures.hip:17 if this->count == 61
(gdb) continue
visit \(index=7,
(gdb) continue
Particle::scaled .*hidden=211

# gdb parses a condition again as C if it was set in a frame of C, such as the dynamic loader's.
program captures.hip
recorded members
(gdb) set language c
(gdb) break captures.hip:17 if id == 9 && hidden == 209 && tag == -9 && cell.id == 18 && count == 59 && level == -7
(gdb) break captures.hip:20 if is_ninth == true
(gdb) break captures.hip:25 if id == 20 && step == 320
(gdb) set language auto
(gdb) continue
Breakpoint 1\b.*scaled .*hidden=209
(gdb) print this->hidden
= -1$
(gdb) set var id = 10
(gdb) print this->id
= 10$
(gdb) set var id = 9
(gdb) continue
Breakpoint 2\b.*inlined
(gdb) info locals
^id = 9$
!^id = (.|\n)*^id = 
(gdb) continue
Breakpoint 3\b
(gdb) print threadIdx.x
= 20$

program captures.hip
only sim amd
(gdb) set language c
(gdb) break captures.hip:17 if id == last
(gdb) set language auto
(gdb) continue
scaled .*hidden=231

# The script keeps such a condition alive in host code.
program captures.hip
gdbinit
needs gdb13
(gdb) set language c
(gdb) break captures.hip:55
(gdb) set language auto
(gdb) condition 1 id == 41
(gdb) continue
Breakpoint 1\b.*Counter::doubled
(gdb) print id
= 41$
(gdb) show language
"auto; currently c\+\+"

# `dprintf` in the server prints values, not addresses.
program captures.hip
prints ^particle 3 53$
(gdb) set dprintf-style agent
(gdb) dprintf captures.hip:17,"particle %d %d\n", id, count
(gdb) continue
exited normally
