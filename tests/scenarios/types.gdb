# Small floats are numbers, whichever class wraps them. Only lane 3 passes the condition.
program types/small-floats.hip
recorded small-floats
(gdb) break small-floats.hip:51 if h - 10 == -5.5
(gdb) continue
Breakpoint 1\b.* mix
(snapshot)
(gdb) print t
= 3$
(gdb) print h
= 4.5$
(gdb) print (float)h
= 4.5$
(gdb) print h > -5 && -h < 0 && h < 5
= true$
(gdb) print b + 1
= -1.25$
(gdb) print pair
= \{x = -1, y = 3\}$
(gdb) print weights
= \{count = 2, scale = 0.5, offsets = \{1, -2.5\}, tiny = \{x = 0.75\}\}$
(gdb) print (float)weights.offsets[1] * tile[1]
= 1.25$
(gdb) print halves[0]@4
= \{-1.5, -0.5, 0.5, 1.5\}$
(gdb) print *(c10::Half *)halves < 0
= true$
# gdb 10 has no bfloat16.
(gdb) print (float)brains[3]
= 0.75$|Unknown decimal floating point type
(gdb:gdb13) print brains[1]@3
= \{0.25, 0.5, 0.75\}$
(gdb) print bytes[2]@3
= \{\{storage = 57344\}, \{storage = \+inf\}, \{storage = \+nan\}\}$
(gdb) print/x bytes[1].storage
= 0x7a$
(gdb) print bytes[1] > 1
No symbol "operator>"|no component named operator>
(gdb) printf "%g %g %g %g %g %g\n", wide, narrow, subnormal, padded, derived, raw
^3.14062 -1.5 5.96046e-08 1 3 1.5$
(gdb) print four
= \{x = 1, y = 2, z = -3, w = 0.5\}$
(gdb) print fragment
= \{storage = \{\{x = 1, y = 2\}, \{x = -4, y = 0\}\}\}$
(gdb) print tagged
= \{Half = 4, tag = 9\}$
(gdb) print first
= \{x = 45\}$
(gdb) print *(unsigned short *)&h
Cannot access memory

# Assignments reach the program, and `this` still has its members.
program types/small-floats.hip
recorded small-floats-set
(gdb) break small-floats.hip:51 if t == 3
(gdb) continue
(gdb) set var h = -2
(gdb) set var b = 1.501
(gdb) set var pair.x = 8
(gdb) set var weights.scale = 0.25
(gdb) set var narrow = 1e9
Cannot access memory
(gdb) set var narrow = -7.7
(gdb) print narrow
= -8$
(gdb) delete
(gdb) break twice if threadIdx.x == 3
(gdb) continue
twice \(h=-2\)
(gdb) up
(gdb) print out[3]
= 7.75$
(gdb) delete
(gdb) break c10::Half::bits if threadIdx.x == 2
(gdb) continue
(gdb) print/x x + threadIdx.x
= 0x4402$

# A variable that is shown as a float is watched where it is stored.
program types/small-floats.hip
only sim
gdbinit
(gdb) break small-floats.hip:51 if t == 5
(gdb) continue
(gdb) delete
(gdb) print native
= -0.5$
(gdb) print vector
= \{1, -2, 3, 4\}$
(gdb) print nibbles
= \{x = 1.5, y = -6\}$
(gdb) print $as_float(bytes[0]) + $as_float(brains[1])
= 40960.25$
(gdb) info line widen
^Line 58 of
(gdb) rwatch h
Hardware read watchpoint
(gdb) continue
^Value = 6.5$
(gdb) delete
# On the host, the script reads the host's types.
(gdb) break small-floats.hip:67
(gdb) continue
main
(gdb) print *halves@3
= \{-1.5, -0.5, 0.5\}$
(gdb) print brains[3]
= 0.75$
(gdb) print bytes[2]@3
= \{57344, inf, nan\}$
(gdb) print weights
offsets = \{1, -2.5\}, tiny = 0.75\}$
(gdb:gdb13) print/x brains[3]
= 0x3f40$
(gdb) print second
= \{x = 90\}$
(gdb) print $as_float(halves[0]) - 1
= -2.5$

# A class that the device's code only declares has another unit's definition, or no members.
program types/declared.hip types/defining.hip
flags -O1 -fgpu-rdc --hip-link
only sim amd
(gdb) break declared.hip:12
(gdb) continue
Breakpoint 1\b.* measure
(snapshot)
(gdb) print *range
= \{first = 2, last = 8\}$
(gdb) print *(grid::Range *)(out + 2)
= \{first = 2, last = 8\}$
(gdb) print extent
= <incomplete type>$
(gdb) print extent.rows
no member named rows
(gdb) print alias.rows
no member named rows
(gdb) print pointer->rows
no member named rows
(gdb) print holder->rows
no member named rows
(gdb) print holder->member.rows
no member named rows
(gdb) print holder->array[1].rows
no member named rows|no such vector element|pointer math on incomplete type
(gdb) print ((grid::Extent *)pointer)->rows
no member named rows
(gdb) print (char *)&holder->own - (char *)holder
= 32$
(gdb) ptype extent
-fstandalone-debug
(gdb) monitor code-objects
compile with -

# Methods of such classes, and the host's own view.
program types/declared.hip types/defining.hip
flags -O1 -fgpu-rdc --hip-link
only sim amd
(gdb) break grid::Extent::area
(gdb) break grid::Range::length
(gdb) continue
grid::Extent::area
(gdb) print rows
No symbol "rows"
(gdb) print blockDim.x
= 1$
(gdb) print *(struct grid::Extent *)this
= \{label = 777,
(gdb) continue
grid::Range::length
(gdb) print last - first
= 6$
(gdb) thread 1
(gdb) frame function main
(gdb) print sizeof(grid::Extent) + sizeof(grid::Range)
= 24$

# nvcc's classes, enumerations and namespaces are as on the host.
program types/classes.cu
only nvidia
recorded classes
(gdb) break classes.cu:54 if threadIdx.x == 3
(gdb) continue
(gdb) printf "%d %d %d %d\n", square.id, square.plain, shape->id, square.side
^3 11 3 3$
(gdb) print parcel
= \{<lib::Box<int>> = \{item = 21, state = lib::Box<int>::Open\}, <lib::Token> = \{kind = lib::Token::Number, length = 22\}
(gdb) printf "%d %d %d %d\n", diamond.root, diamond.left, diamond.right, right->root
^31 32 33 31$
(gdb) print mode
= Mode::Exact$
(gdb) print phase == lib::Phase::Gas && level == lib::High && color == Ink && turn == Turn::Yours
= true$
(gdb) print lib::knob + lib::deep::hidden + lib::preset<int>
= 6$
(gdb) delete
(gdb) break classes.cu:28 if threadIdx.x == 3
(gdb) continue
(gdb) print plain + id
= 14$
(gdb) delete
(gdb) break classes.cu:15 if kind == Number
(gdb) continue
(gdb) print length + knob
= 17$
(gdb) delete
(gdb) break classes.cu:36
(gdb) continue
(gdb) print left + root
= 63$
