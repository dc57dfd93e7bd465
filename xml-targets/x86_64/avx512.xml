<?xml version="1.0"?>
<!-- AVX-512: sixteen more vectors, the masks, and the upper halves of all thirty-two. -->
<feature name="org.gnu.gdb.i386.avx512">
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
  <vector id="v2ui128" type="uint128" count="2"/>
  <reg name="xmm16" bitsize="128" type="vec128" from="xsave7" at="0"/>
  <reg name="xmm17" bitsize="128" type="vec128" from="xsave7" at="64"/>
  <reg name="xmm18" bitsize="128" type="vec128" from="xsave7" at="128"/>
  <reg name="xmm19" bitsize="128" type="vec128" from="xsave7" at="192"/>
  <reg name="xmm20" bitsize="128" type="vec128" from="xsave7" at="256"/>
  <reg name="xmm21" bitsize="128" type="vec128" from="xsave7" at="320"/>
  <reg name="xmm22" bitsize="128" type="vec128" from="xsave7" at="384"/>
  <reg name="xmm23" bitsize="128" type="vec128" from="xsave7" at="448"/>
  <reg name="xmm24" bitsize="128" type="vec128" from="xsave7" at="512"/>
  <reg name="xmm25" bitsize="128" type="vec128" from="xsave7" at="576"/>
  <reg name="xmm26" bitsize="128" type="vec128" from="xsave7" at="640"/>
  <reg name="xmm27" bitsize="128" type="vec128" from="xsave7" at="704"/>
  <reg name="xmm28" bitsize="128" type="vec128" from="xsave7" at="768"/>
  <reg name="xmm29" bitsize="128" type="vec128" from="xsave7" at="832"/>
  <reg name="xmm30" bitsize="128" type="vec128" from="xsave7" at="896"/>
  <reg name="xmm31" bitsize="128" type="vec128" from="xsave7" at="960"/>
  <reg name="ymm16h" bitsize="128" type="uint128" from="xsave7" at="16"/>
  <reg name="ymm17h" bitsize="128" type="uint128" from="xsave7" at="80"/>
  <reg name="ymm18h" bitsize="128" type="uint128" from="xsave7" at="144"/>
  <reg name="ymm19h" bitsize="128" type="uint128" from="xsave7" at="208"/>
  <reg name="ymm20h" bitsize="128" type="uint128" from="xsave7" at="272"/>
  <reg name="ymm21h" bitsize="128" type="uint128" from="xsave7" at="336"/>
  <reg name="ymm22h" bitsize="128" type="uint128" from="xsave7" at="400"/>
  <reg name="ymm23h" bitsize="128" type="uint128" from="xsave7" at="464"/>
  <reg name="ymm24h" bitsize="128" type="uint128" from="xsave7" at="528"/>
  <reg name="ymm25h" bitsize="128" type="uint128" from="xsave7" at="592"/>
  <reg name="ymm26h" bitsize="128" type="uint128" from="xsave7" at="656"/>
  <reg name="ymm27h" bitsize="128" type="uint128" from="xsave7" at="720"/>
  <reg name="ymm28h" bitsize="128" type="uint128" from="xsave7" at="784"/>
  <reg name="ymm29h" bitsize="128" type="uint128" from="xsave7" at="848"/>
  <reg name="ymm30h" bitsize="128" type="uint128" from="xsave7" at="912"/>
  <reg name="ymm31h" bitsize="128" type="uint128" from="xsave7" at="976"/>
  <reg name="k0" bitsize="64" type="uint64" from="xsave5" at="0"/>
  <reg name="k1" bitsize="64" type="uint64" from="xsave5" at="8"/>
  <reg name="k2" bitsize="64" type="uint64" from="xsave5" at="16"/>
  <reg name="k3" bitsize="64" type="uint64" from="xsave5" at="24"/>
  <reg name="k4" bitsize="64" type="uint64" from="xsave5" at="32"/>
  <reg name="k5" bitsize="64" type="uint64" from="xsave5" at="40"/>
  <reg name="k6" bitsize="64" type="uint64" from="xsave5" at="48"/>
  <reg name="k7" bitsize="64" type="uint64" from="xsave5" at="56"/>
  <reg name="zmm0h" bitsize="256" type="v2ui128" from="xsave6" at="0"/>
  <reg name="zmm1h" bitsize="256" type="v2ui128" from="xsave6" at="32"/>
  <reg name="zmm2h" bitsize="256" type="v2ui128" from="xsave6" at="64"/>
  <reg name="zmm3h" bitsize="256" type="v2ui128" from="xsave6" at="96"/>
  <reg name="zmm4h" bitsize="256" type="v2ui128" from="xsave6" at="128"/>
  <reg name="zmm5h" bitsize="256" type="v2ui128" from="xsave6" at="160"/>
  <reg name="zmm6h" bitsize="256" type="v2ui128" from="xsave6" at="192"/>
  <reg name="zmm7h" bitsize="256" type="v2ui128" from="xsave6" at="224"/>
  <reg name="zmm8h" bitsize="256" type="v2ui128" from="xsave6" at="256"/>
  <reg name="zmm9h" bitsize="256" type="v2ui128" from="xsave6" at="288"/>
  <reg name="zmm10h" bitsize="256" type="v2ui128" from="xsave6" at="320"/>
  <reg name="zmm11h" bitsize="256" type="v2ui128" from="xsave6" at="352"/>
  <reg name="zmm12h" bitsize="256" type="v2ui128" from="xsave6" at="384"/>
  <reg name="zmm13h" bitsize="256" type="v2ui128" from="xsave6" at="416"/>
  <reg name="zmm14h" bitsize="256" type="v2ui128" from="xsave6" at="448"/>
  <reg name="zmm15h" bitsize="256" type="v2ui128" from="xsave6" at="480"/>
  <reg name="zmm16h" bitsize="256" type="v2ui128" from="xsave7" at="32"/>
  <reg name="zmm17h" bitsize="256" type="v2ui128" from="xsave7" at="96"/>
  <reg name="zmm18h" bitsize="256" type="v2ui128" from="xsave7" at="160"/>
  <reg name="zmm19h" bitsize="256" type="v2ui128" from="xsave7" at="224"/>
  <reg name="zmm20h" bitsize="256" type="v2ui128" from="xsave7" at="288"/>
  <reg name="zmm21h" bitsize="256" type="v2ui128" from="xsave7" at="352"/>
  <reg name="zmm22h" bitsize="256" type="v2ui128" from="xsave7" at="416"/>
  <reg name="zmm23h" bitsize="256" type="v2ui128" from="xsave7" at="480"/>
  <reg name="zmm24h" bitsize="256" type="v2ui128" from="xsave7" at="544"/>
  <reg name="zmm25h" bitsize="256" type="v2ui128" from="xsave7" at="608"/>
  <reg name="zmm26h" bitsize="256" type="v2ui128" from="xsave7" at="672"/>
  <reg name="zmm27h" bitsize="256" type="v2ui128" from="xsave7" at="736"/>
  <reg name="zmm28h" bitsize="256" type="v2ui128" from="xsave7" at="800"/>
  <reg name="zmm29h" bitsize="256" type="v2ui128" from="xsave7" at="864"/>
  <reg name="zmm30h" bitsize="256" type="v2ui128" from="xsave7" at="928"/>
  <reg name="zmm31h" bitsize="256" type="v2ui128" from="xsave7" at="992"/>
</feature>
