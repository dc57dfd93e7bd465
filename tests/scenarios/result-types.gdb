# `finish` shows a result of any type, in every gdb. One large result is handed on by its caller, and
# one function is called through a pointer.
program result-types.hip
only sim amd
(gdb) tbreak results if threadIdx.x == 5
(gdb) continue
(gdb) rbreak result-types.hip:^get_[^h]
(gdb) rbreak result-types.hip:^get_h[ao]l
(gdb) break by_pointer_high
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{weight = 5.25, id = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 102 'f', count = -5, mark = 122 'z', part = 1.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{inner = \{weight = 5.5, id = 5\}, after = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{low = 5, high = -500, rest = 0.75\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcdefghijkl"\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcde", .\\000. <repeats 34 times>\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -6\}\}$
(gdb) finish
returned is \$\d+ = \{items = \{6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -6\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{.* = \{x = 5.5\}, y = 2, z = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 112 'p', count = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{real = 5.5, halves = \{0, 1075183616, -?\d+\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = .*x = 5 .*, y = 2 .*, z = 3 .*, w = 4 .*$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{value = (1267650600228229401496703205381|0x0*10000000000000000000000005)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{number = (-1267650600228229401496703205381|0xffffffeffffffffffffffffffffffffb)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 1\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, 2, 3, 4, 5, 6, 7, -8\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{bytes = \{5, 2, 3, 4\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, -2, 3\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, -2.5, 3, 4\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5.5, 2, 3, 4\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = 4.5$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{low = 5, high = -2.5, scale = 0.25, count = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = 5.5 \+ -2i$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{n = 5\}$
(gdb) whatis get_counted
= Counted \(int\)$
(gdb) print sizeof(Counted)
= 4$

# The same after optimization, which hands the large result on with a tail call. A result that the
# optimizer has cut down is refused.
program result-types.hip
only sim amd
flags -O2
(gdb) tbreak results if threadIdx.x == 5
(gdb) continue
(gdb) rbreak result-types.hip:^get_[^h]
(gdb) rbreak result-types.hip:^get_h[ao]l
(gdb) break by_pointer_high
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{weight = 5.25, id = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 102 'f', count = -5, mark = 122 'z', part = 1.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{inner = \{weight = 5.5, id = 5\}, after = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{low = 5, high = -500, rest = 0.75\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcdefghijkl"\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcde", .\\000. <repeats 34 times>\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -6\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{.* = \{x = 5.5\}, y = 2, z = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 112 'p', count = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{real = 5.5, halves = \{0, 1075183616, -?\d+\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = .*x = 5 .*, y = 2 .*, z = 3 .*, w = 4 .*$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{value = (1267650600228229401496703205381|0x0*10000000000000000000000005)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{number = (-1267650600228229401496703205381|0xffffffeffffffffffffffffffffffffb)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 1\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, 2, 3, 4, 5, 6, 7, -8\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{bytes = \{5, 2, 3, 4\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, -2, 3\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5, -2.5, 3, 4\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{5.5, 2, 3, 4\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = 4.5$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{low = 5, high = -2.5, scale = 0.25, count = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = 5.5 \+ -2i$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{n = 5\}$
(gdb) rbreak result-types.hip:_used
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 6, middle = 5.5, last = -5\}$
(gdb) continue
(gdb) finish
has type: Holes. Cannot determine contents|returned is \$\d+ = <incomplete type>

program result-types.hip
only nvidia
recorded result-types
(gdb) tbreak results if threadIdx.x == 5
(gdb) continue
(gdb) rbreak result-types.hip:^get_[^h]
(gdb) rbreak result-types.hip:^get_h[ao]l
(gdb) break by_pointer_high
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{weight = 5.25, id = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 102 'f', count = -5, mark = 122 'z', part = 1.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{first = 5, middle = 2.5, last = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{inner = \{weight = 5.5, id = 5\}, after = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{low = 5, high = -500, rest = 0.75\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcdefghijkl"\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{letters = "fbcde", .\\000. <repeats 34 times>\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -6\}\}$
(gdb) finish
returned is \$\d+ = \{items = \{6, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -6\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{items = \{5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -5\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{.* = \{x = 5.5\}, y = 2, z = -5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{tag = 112 'p', count = 5, weight = 0.5\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{real = 5.5, halves = \{0, 1075183616, -?\d+\}\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = .*x = 5 .*, y = 2 .*, z = 3 .*, w = 4 .*$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{value = (1267650600228229401496703205381|0x0*10000000000000000000000005)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{number = (-1267650600228229401496703205381|0xffffffeffffffffffffffffffffffffb)\}$
(gdb) continue
(gdb) finish
returned is \$\d+ = \{id = 5, weight = 1\}$
