<?xml version="1.0"?>
<!-- AMD GCN and CDNA. Each register is a run of 32-bit words: `file` and `first` tell the server
     where it starts, and gdb ignores them. Per-lane files show the lane in focus. -->
<feature name="org.wavestub.amdgpu">
  <vector id="amdgpu_scalars" type="uint32" count="102"/>
  <vector id="amdgpu_vectors" type="uint32" count="256"/>
  <reg name="s" bitsize="3264" type="amdgpu_scalars" file="scalar" first="0" save-restore="no"/>
  <reg name="v" bitsize="8192" type="amdgpu_vectors" file="vector" first="0" save-restore="no"/>
  <reg name="a" bitsize="8192" type="amdgpu_vectors" file="accumulator" first="0" save-restore="no"/>
  <reg name="flat_scratch" bitsize="64" type="uint64" file="scalar" first="102" save-restore="no"/>
  <reg name="vcc" bitsize="64" type="uint64" file="scalar" first="106" save-restore="no"/>
  <reg name="m0" bitsize="32" type="uint32" file="scalar" first="124" save-restore="no"/>
  <reg name="scc" bitsize="32" type="uint32" file="special" first="0" save-restore="no"/>
  <reg name="mode" bitsize="32" type="uint32" file="special" first="1" save-restore="no"/>
</feature>
