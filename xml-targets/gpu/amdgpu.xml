<?xml version="1.0"?>
<!-- AMD GCN, CDNA and RDNA. Each register is a run of 32-bit words: `file` and `first` tell the server
     where it starts, and gdb ignores them. Per-lane files show the lane in focus.
     gdb reads one description for a whole session, so what a target lacks is unavailable:
       gfx906                      no a, no s102 to s105
       gfx90a, gfx942              no s102 to s105
       gfx1030, gfx1031, gfx1100   no a; in waves of 32 lanes only vcc's low half is a mask -->
<feature name="org.wavestub.amdgpu">
  <vector id="amdgpu_scalars" type="uint32" count="102"/>
  <vector id="amdgpu_vectors" type="uint32" count="256"/>
  <reg name="s" bitsize="3264" type="amdgpu_scalars" file="scalar" first="0" save-restore="no"/>
  <reg name="v" bitsize="8192" type="amdgpu_vectors" file="vector" first="0" save-restore="no"/>
  <reg name="a" bitsize="8192" type="amdgpu_vectors" file="accumulator" first="0" save-restore="no"/>
  <reg name="flat_scratch" bitsize="64" type="uint64" file="special" first="2" save-restore="no"/>
  <reg name="vcc" bitsize="64" type="uint64" file="scalar" first="106" save-restore="no"/>
  <reg name="m0" bitsize="32" type="uint32" file="scalar" first="124" save-restore="no"/>
  <reg name="scc" bitsize="32" type="uint32" file="special" first="0" save-restore="no"/>
  <reg name="mode" bitsize="32" type="uint32" file="special" first="1" save-restore="no"/>
  <reg name="s102" bitsize="32" type="uint32" file="scalar" first="102" save-restore="no"/>
  <reg name="s103" bitsize="32" type="uint32" file="scalar" first="103" save-restore="no"/>
  <reg name="s104" bitsize="32" type="uint32" file="scalar" first="104" save-restore="no"/>
  <reg name="s105" bitsize="32" type="uint32" file="scalar" first="105" save-restore="no"/>
</feature>
