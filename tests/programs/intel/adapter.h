// As module.h, through oneAPI's Unified Runtime as a SYCL program does. Its adapter for Level Zero makes
// the context and the module, with the loader that it has linked statically.
#include <stdint.h>

typedef void *handle;
int urLoaderInit(uint32_t flags, handle configuration);
int urAdapterGet(uint32_t room, handle *adapters, uint32_t *count);
int urPlatformGet(handle adapter, uint32_t room, handle *platforms, uint32_t *count);
int urDeviceGet(handle platform, int type, uint32_t room, handle *devices, uint32_t *count);
int urDeviceGetNativeHandle(handle device, ze_device_handle_t *native);
int urContextCreate(uint32_t count, handle *devices, void *properties, handle *context);
int urContextGetNativeHandle(handle context, ze_context_handle_t *native);
int urProgramCreateWithBinary(handle context, uint32_t count, handle *devices, size_t *sizes,
                              const uint8_t **binaries, void *properties, handle *program);
int urProgramBuild(handle context, handle program, const char *options);
int urProgramGetNativeHandle(handle program, ze_module_handle_t *native);

static handle device, context;

static struct gpu open_gpu(void) {
  enum { GPU = 3 };
  struct gpu gpu;
  handle adapter, platform;
  CHECK(urLoaderInit(0, NULL));
  CHECK(urAdapterGet(1, &adapter, NULL));
  CHECK(urPlatformGet(adapter, 1, &platform, NULL));
  CHECK(urDeviceGet(platform, GPU, 1, &device, NULL));
  CHECK(urContextCreate(1, &device, NULL, &context));
  CHECK(urDeviceGetNativeHandle(device, &gpu.device));
  CHECK(urContextGetNativeHandle(context, &gpu.context));
  return gpu;
}

static ze_module_handle_t create_module(struct gpu gpu, const uint8_t *bytes, size_t size) {
  handle program;
  ze_module_handle_t module;
  CHECK(urProgramCreateWithBinary(context, 1, &device, &size, &bytes, NULL, &program));
  CHECK(urProgramBuild(context, program, ""));
  CHECK(urProgramGetNativeHandle(program, &module));
  return module;
}
