// capture MODULE OUTPUT
//
// Writes the relocated file that the driver would show a debugger, and prints its register sets.
#include <level_zero/zet_api.h>

#include "module.h"

int main(int argc, char **argv) {
  struct gpu gpu = open_gpu();
  ze_module_handle_t module = load(gpu, argv[1]);
  size_t size = 0;
  CHECK(zetModuleGetDebugInfo(module, ZET_MODULE_DEBUG_INFO_FORMAT_ELF_DWARF, &size, NULL));
  uint8_t *bytes = malloc(size);
  CHECK(zetModuleGetDebugInfo(module, ZET_MODULE_DEBUG_INFO_FORMAT_ELF_DWARF, &size, bytes));
  FILE *output = fopen(argv[2], "wb");
  fwrite(bytes, 1, size, output);
  fclose(output);

  zet_debug_regset_properties_t sets[32] = {0};
  uint32_t count = 32;
  CHECK(zetDebugGetRegisterSetProperties(gpu.device, &count, sets));
  for (zet_debug_regset_properties_t *set = sets; set < sets + count; set++)
    printf("%u %u %u %u\n", set->type, set->generalFlags, set->count, set->byteSize);
}
