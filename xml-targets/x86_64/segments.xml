<?xml version="1.0"?>
<!-- The bases of thread-local storage. -->
<feature name="org.gnu.gdb.i386.segments">
  <reg name="fs_base" bitsize="64" type="int" from="general" at="168"/>
  <reg name="gs_base" bitsize="64" type="int" from="general" at="176"/>
</feature>
