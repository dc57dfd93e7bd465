<?xml version="1.0"?>
<!-- NVIDIA, from Volta on. Each register is a run of 32-bit words: `file` and `first` tell the
     server where it starts, and gdb ignores them. Per-lane files show the lane in focus. -->
<feature name="org.wavestub.nvidia">
  <vector id="nvidia_registers" type="uint32" count="255"/>
  <vector id="nvidia_uniform_registers" type="uint32" count="63"/>
  <reg name="R" bitsize="8160" type="nvidia_registers" file="vector" first="0" save-restore="no"/>
  <reg name="UR" bitsize="2016" type="nvidia_uniform_registers" file="scalar" first="0" save-restore="no"/>
  <!-- Bit N is predicate N. -->
  <reg name="P" bitsize="32" type="uint32" file="special" first="0" save-restore="no"/>
  <reg name="UP" bitsize="32" type="uint32" file="special" first="1" save-restore="no"/>
</feature>
