# Optional gdb commands for wavestub: `lane`, `lanes`, `focus`, `stats`, `heatmap`, `save array`,
# and GPU instructions in `x/i` and `disassemble`. It also hands conditions to the server, prints
# views, small floats and managed variables, and makes `step` pass over the vendors' headers.
# Debugging works without them. To load them in every session:
#
#     wavestub gdbinit > ~/.wavestub.gdb && echo 'source ~/.wavestub.gdb' >> ~/.gdbinit
#
# `wavestub gdbinit` prints this file with the Python files in place of the #include lines.

# $_as_string is itself written in Python, so a gdb without Python skips the rest in silence.
# So does one that has loaded this already.
if !$_isvoid($_as_string) && $_isvoid($_wavestub_script)
set $_wavestub_script = 1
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
python
#include "views.py"
end
python
#include "surveys.py"
end
python
#include "headers.py"
end
end
