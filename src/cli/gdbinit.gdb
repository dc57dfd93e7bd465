# Optional gdb commands for wavestub: `lane`, `lanes`, `focus`, and GPU instructions in `x/i`
# and `disassemble`. In host code it also shows small floats and managed variables, and keeps
# conditions in C++ alive that were set from a frame of C.
# Debugging works without them. To load them in every session:
#
#     wavestub gdbinit > ~/.wavestub.gdb && echo 'source ~/.wavestub.gdb' >> ~/.gdbinit
#
# `wavestub gdbinit` prints this file with the Python files in place of the #include lines.

# $_as_string is itself written in Python, so a gdb without Python skips the rest in silence.
if $_isvoid($_as_string)
else
python
#include "server.py"
end
python
#include "gdbinit.py"
end
python
#include "conditions.py"
end
python
#include "hints.py"
end
python
#include "ide.py"
end
python
#include "managed.py"
end
python
#include "floats.py"
end
end
