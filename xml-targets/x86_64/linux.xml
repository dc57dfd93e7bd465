<?xml version="1.0"?>
<!-- The number of the system call in progress; gdb writes -1 to stop a restart. -->
<feature name="org.gnu.gdb.i386.linux">
  <reg name="orig_rax" bitsize="64" type="int" from="general" at="120"/>
</feature>
