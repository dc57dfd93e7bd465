<?xml version="1.0"?>
<!-- Memory protection keys. -->
<feature name="org.gnu.gdb.i386.pkeys">
  <reg name="pkru" bitsize="32" type="uint32" from="xsave9" at="0"/>
</feature>
