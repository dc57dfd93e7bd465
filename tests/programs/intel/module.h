// Opens the first GPU, and loads a module from memory as a program that generates code does.
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                               \
  do {                                            \
    ze_result_t result = call;                    \
    if (result != ZE_RESULT_SUCCESS) {            \
      printf("%s failed: %#x\n", #call, result);  \
      exit(1);                                    \
    }                                             \
  } while (0)

struct gpu {
  ze_device_handle_t device;
  ze_context_handle_t context;
};

#ifdef THROUGH_ADAPTER
#include "adapter.h"
#else
static struct gpu open_gpu(void) {
  struct gpu gpu;
  ze_driver_handle_t driver;
  uint32_t one = 1;
  ze_context_desc_t plain = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
  CHECK(zeDriverGet(&one, &driver));
  CHECK(zeDeviceGet(driver, &one, &gpu.device));
  CHECK(zeContextCreate(driver, &plain, &gpu.context));
  return gpu;
}

static ze_module_handle_t create_module(struct gpu gpu, const uint8_t *bytes, size_t size) {
  ze_module_desc_t native = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_NATIVE, size, bytes};
  ze_module_handle_t module;
  CHECK(zeModuleCreate(gpu.context, gpu.device, &native, &module, NULL));
  return module;
}
#endif

static ze_module_handle_t load(struct gpu gpu, const char *path) {
  static uint8_t bytes[1 << 20];
  FILE *file = fopen(path, "rb");
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return create_module(gpu, bytes, size);
}
