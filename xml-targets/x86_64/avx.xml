<?xml version="1.0"?>
<!-- The upper halves of ymm0 to ymm15. -->
<feature name="org.gnu.gdb.i386.avx">
  <reg name="ymm0h" bitsize="128" type="uint128" from="xsave2" at="0"/>
  <reg name="ymm1h" bitsize="128" type="uint128" from="xsave2" at="16"/>
  <reg name="ymm2h" bitsize="128" type="uint128" from="xsave2" at="32"/>
  <reg name="ymm3h" bitsize="128" type="uint128" from="xsave2" at="48"/>
  <reg name="ymm4h" bitsize="128" type="uint128" from="xsave2" at="64"/>
  <reg name="ymm5h" bitsize="128" type="uint128" from="xsave2" at="80"/>
  <reg name="ymm6h" bitsize="128" type="uint128" from="xsave2" at="96"/>
  <reg name="ymm7h" bitsize="128" type="uint128" from="xsave2" at="112"/>
  <reg name="ymm8h" bitsize="128" type="uint128" from="xsave2" at="128"/>
  <reg name="ymm9h" bitsize="128" type="uint128" from="xsave2" at="144"/>
  <reg name="ymm10h" bitsize="128" type="uint128" from="xsave2" at="160"/>
  <reg name="ymm11h" bitsize="128" type="uint128" from="xsave2" at="176"/>
  <reg name="ymm12h" bitsize="128" type="uint128" from="xsave2" at="192"/>
  <reg name="ymm13h" bitsize="128" type="uint128" from="xsave2" at="208"/>
  <reg name="ymm14h" bitsize="128" type="uint128" from="xsave2" at="224"/>
  <reg name="ymm15h" bitsize="128" type="uint128" from="xsave2" at="240"/>
</feature>
