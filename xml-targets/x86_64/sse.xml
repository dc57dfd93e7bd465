<?xml version="1.0"?>
<!-- SSE. See core.xml for the attributes. -->
<feature name="org.gnu.gdb.i386.sse">
  <vector id="v8bf16" type="bfloat16" count="8"/>
  <vector id="v8h" type="ieee_half" count="8"/>
  <vector id="v4f" type="ieee_single" count="4"/>
  <vector id="v2d" type="ieee_double" count="2"/>
  <vector id="v16i8" type="int8" count="16"/>
  <vector id="v8i16" type="int16" count="8"/>
  <vector id="v4i32" type="int32" count="4"/>
  <vector id="v2i64" type="int64" count="2"/>
  <union id="vec128">
    <field name="v8_bfloat16" type="v8bf16"/>
    <field name="v8_half" type="v8h"/>
    <field name="v4_float" type="v4f"/>
    <field name="v2_double" type="v2d"/>
    <field name="v16_int8" type="v16i8"/>
    <field name="v8_int16" type="v8i16"/>
    <field name="v4_int32" type="v4i32"/>
    <field name="v2_int64" type="v2i64"/>
    <field name="uint128" type="uint128"/>
  </union>
  <flags id="i386_mxcsr" size="4">
    <field name="IE" start="0" end="0"/>
    <field name="DE" start="1" end="1"/>
    <field name="ZE" start="2" end="2"/>
    <field name="OE" start="3" end="3"/>
    <field name="UE" start="4" end="4"/>
    <field name="PE" start="5" end="5"/>
    <field name="DAZ" start="6" end="6"/>
    <field name="IM" start="7" end="7"/>
    <field name="DM" start="8" end="8"/>
    <field name="ZM" start="9" end="9"/>
    <field name="OM" start="10" end="10"/>
    <field name="UM" start="11" end="11"/>
    <field name="PM" start="12" end="12"/>
    <field name="FZ" start="15" end="15"/>
  </flags>
  <reg name="xmm0" bitsize="128" type="vec128" from="xsave1" at="160" dwarf="17"/>
  <reg name="xmm1" bitsize="128" type="vec128" from="xsave1" at="176" dwarf="18"/>
  <reg name="xmm2" bitsize="128" type="vec128" from="xsave1" at="192" dwarf="19"/>
  <reg name="xmm3" bitsize="128" type="vec128" from="xsave1" at="208" dwarf="20"/>
  <reg name="xmm4" bitsize="128" type="vec128" from="xsave1" at="224" dwarf="21"/>
  <reg name="xmm5" bitsize="128" type="vec128" from="xsave1" at="240" dwarf="22"/>
  <reg name="xmm6" bitsize="128" type="vec128" from="xsave1" at="256" dwarf="23"/>
  <reg name="xmm7" bitsize="128" type="vec128" from="xsave1" at="272" dwarf="24"/>
  <reg name="xmm8" bitsize="128" type="vec128" from="xsave1" at="288"/>
  <reg name="xmm9" bitsize="128" type="vec128" from="xsave1" at="304"/>
  <reg name="xmm10" bitsize="128" type="vec128" from="xsave1" at="320"/>
  <reg name="xmm11" bitsize="128" type="vec128" from="xsave1" at="336"/>
  <reg name="xmm12" bitsize="128" type="vec128" from="xsave1" at="352"/>
  <reg name="xmm13" bitsize="128" type="vec128" from="xsave1" at="368"/>
  <reg name="xmm14" bitsize="128" type="vec128" from="xsave1" at="384"/>
  <reg name="xmm15" bitsize="128" type="vec128" from="xsave1" at="400"/>
  <reg name="mxcsr" bitsize="32" type="i386_mxcsr" from="xsave1" at="24" group="vector"/>
</feature>
