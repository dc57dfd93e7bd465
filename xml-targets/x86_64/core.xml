<?xml version="1.0"?>
<!-- The integer and x87 registers. gdb numbers registers in the order in which features list them.
     It ignores these attributes, which are for the server:
       from, at   where the kernel keeps the register: at this byte of `user_regs_struct` (general)
                  or of XSAVE component N (xsaveN; 0 and 1 count from the start of the area)
       stored     how many bytes it has there, if fewer than gdb sees
       dwarf      its DWARF number, for the registers that a wave has too
       expedite   it is sent with every stop -->
<feature name="org.gnu.gdb.i386.core">
  <flags id="i386_eflags" size="4">
    <field name="CF" start="0" end="0"/>
    <field name="" start="1" end="1"/>
    <field name="PF" start="2" end="2"/>
    <field name="AF" start="4" end="4"/>
    <field name="ZF" start="6" end="6"/>
    <field name="SF" start="7" end="7"/>
    <field name="TF" start="8" end="8"/>
    <field name="IF" start="9" end="9"/>
    <field name="DF" start="10" end="10"/>
    <field name="OF" start="11" end="11"/>
    <field name="NT" start="14" end="14"/>
    <field name="RF" start="16" end="16"/>
    <field name="VM" start="17" end="17"/>
    <field name="AC" start="18" end="18"/>
    <field name="VIF" start="19" end="19"/>
    <field name="VIP" start="20" end="20"/>
    <field name="ID" start="21" end="21"/>
  </flags>
  <reg name="rax" bitsize="64" type="int64" from="general" at="80" dwarf="0"/>
  <reg name="rbx" bitsize="64" type="int64" from="general" at="40" dwarf="3"/>
  <reg name="rcx" bitsize="64" type="int64" from="general" at="88" dwarf="2"/>
  <reg name="rdx" bitsize="64" type="int64" from="general" at="96" dwarf="1"/>
  <reg name="rsi" bitsize="64" type="int64" from="general" at="104" dwarf="4"/>
  <reg name="rdi" bitsize="64" type="int64" from="general" at="112" dwarf="5"/>
  <reg name="rbp" bitsize="64" type="data_ptr" from="general" at="32" dwarf="6" expedite="yes"/>
  <reg name="rsp" bitsize="64" type="data_ptr" from="general" at="152" dwarf="7" expedite="yes"/>
  <reg name="r8" bitsize="64" type="int64" from="general" at="72" dwarf="8"/>
  <reg name="r9" bitsize="64" type="int64" from="general" at="64" dwarf="9"/>
  <reg name="r10" bitsize="64" type="int64" from="general" at="56" dwarf="10"/>
  <reg name="r11" bitsize="64" type="int64" from="general" at="48" dwarf="11"/>
  <reg name="r12" bitsize="64" type="int64" from="general" at="24" dwarf="12"/>
  <reg name="r13" bitsize="64" type="int64" from="general" at="16" dwarf="13"/>
  <reg name="r14" bitsize="64" type="int64" from="general" at="8" dwarf="14"/>
  <reg name="r15" bitsize="64" type="int64" from="general" at="0" dwarf="15"/>
  <reg name="rip" bitsize="64" type="code_ptr" from="general" at="128" dwarf="16" expedite="yes"/>
  <reg name="eflags" bitsize="32" type="i386_eflags" from="general" at="144"/>
  <reg name="cs" bitsize="32" type="int32" from="general" at="136"/>
  <reg name="ss" bitsize="32" type="int32" from="general" at="160"/>
  <reg name="ds" bitsize="32" type="int32" from="general" at="184"/>
  <reg name="es" bitsize="32" type="int32" from="general" at="192"/>
  <reg name="fs" bitsize="32" type="int32" from="general" at="200"/>
  <reg name="gs" bitsize="32" type="int32" from="general" at="208"/>
  <reg name="st0" bitsize="80" type="i387_ext" from="xsave0" at="32"/>
  <reg name="st1" bitsize="80" type="i387_ext" from="xsave0" at="48"/>
  <reg name="st2" bitsize="80" type="i387_ext" from="xsave0" at="64"/>
  <reg name="st3" bitsize="80" type="i387_ext" from="xsave0" at="80"/>
  <reg name="st4" bitsize="80" type="i387_ext" from="xsave0" at="96"/>
  <reg name="st5" bitsize="80" type="i387_ext" from="xsave0" at="112"/>
  <reg name="st6" bitsize="80" type="i387_ext" from="xsave0" at="128"/>
  <reg name="st7" bitsize="80" type="i387_ext" from="xsave0" at="144"/>
  <reg name="fctrl" bitsize="32" type="int" from="xsave0" at="0" stored="2" group="float"/>
  <reg name="fstat" bitsize="32" type="int" from="xsave0" at="2" stored="2" group="float"/>
  <reg name="ftag" bitsize="32" type="int" from="x87-tags" at="4" stored="1" group="float"/>
  <reg name="fiseg" bitsize="32" type="int" from="xsave0" at="12" group="float"/>
  <reg name="fioff" bitsize="32" type="int" from="xsave0" at="8" group="float"/>
  <reg name="foseg" bitsize="32" type="int" from="xsave0" at="20" group="float"/>
  <reg name="fooff" bitsize="32" type="int" from="xsave0" at="16" group="float"/>
  <reg name="fop" bitsize="32" type="int" from="xsave0" at="6" stored="2" group="float"/>
</feature>
