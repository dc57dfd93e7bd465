<?xml version="1.0"?>
<!-- What every wave has, whatever its ISA. These are unavailable in a host thread.
     `role` tells the server what to put in a register; gdb ignores the attribute. -->
<feature name="org.wavestub.wave">
  <!-- The lane in focus. Assign to it to pick another. -->
  <reg name="lane" bitsize="32" type="int32" role="lane" save-restore="no"/>
  <!-- The active lanes. -->
  <reg name="exec" bitsize="64" type="uint64" role="active" save-restore="no"/>
  <!-- Where each address space starts. -->
  <reg name="shared" bitsize="64" type="data_ptr" role="shared" save-restore="no"/>
  <reg name="private" bitsize="64" type="data_ptr" role="private" save-restore="no"/>
  <reg name="constant" bitsize="64" type="data_ptr" role="constant" save-restore="no"/>
</feature>
