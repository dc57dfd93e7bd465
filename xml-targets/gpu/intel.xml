<?xml version="1.0"?>
<!-- Intel Xe to Xe3. Each register is a run of 32-bit words: `file` and `first` tell the server where it
     starts, and gdb ignores them. In the special file, word M of Level Zero's register set S is 256 S + M.
     None depends on the lane in focus. -->
<feature name="org.wavestub.intel">
  <vector id="intel_words_4" type="uint32" count="4"/>
  <vector id="intel_words_8" type="uint32" count="8"/>
  <vector id="intel_words_16" type="uint32" count="16"/>
  <vector id="intel_words_128" type="uint32" count="128"/>
  <vector id="intel_general" type="intel_words_16" count="256"/>
  <vector id="intel_addresses" type="uint16" count="32"/>
  <vector id="intel_bases" type="uint64" count="9"/>
  <!-- $r[N][M] is rN.M:ud. Before Xe-HPC a register has only 8 words. -->
  <reg name="r" bitsize="131072" type="intel_general" file="scalar" first="0" save-restore="no"/>
  <reg name="a0" bitsize="512" type="intel_addresses" file="special" first="512" save-restore="no"/>
  <reg name="f" bitsize="128" type="intel_words_4" file="special" first="768" save-restore="no"/>
  <reg name="ce" bitsize="32" type="uint32" file="special" first="1024" save-restore="no"/>
  <reg name="sr" bitsize="256" type="intel_words_8" file="special" first="1280" save-restore="no"/>
  <reg name="cr0" bitsize="128" type="intel_words_4" file="special" first="1536" save-restore="no"/>
  <reg name="tdr" bitsize="128" type="intel_words_4" file="special" first="1792" save-restore="no"/>
  <reg name="acc" bitsize="4096" type="intel_words_128" file="special" first="2048" save-restore="no"/>
  <reg name="mme" bitsize="4096" type="intel_words_128" file="special" first="2304" save-restore="no"/>
  <!-- The stack pointer register; gdb has its own $sp. -->
  <reg name="sp0" bitsize="128" type="intel_words_4" file="special" first="2560" save-restore="no"/>
  <!-- General, surface, dynamic, indirect, instruction, bindless surface, bindless sampler, binding table
       and scratch base. -->
  <reg name="sba" bitsize="576" type="intel_bases" file="special" first="2816" save-restore="no"/>
  <reg name="dbg" bitsize="128" type="intel_words_4" file="special" first="3072" save-restore="no"/>
  <reg name="fc" bitsize="4096" type="intel_words_128" file="special" first="3328" save-restore="no"/>
  <reg name="msg" bitsize="512" type="intel_words_16" file="special" first="3584" save-restore="no"/>
</feature>
