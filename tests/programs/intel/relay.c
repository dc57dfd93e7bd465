// relay MODULE [await]: runs the kernels of relay.cl through a queue, each from a list of its own.
#include "module.h"

static struct gpu gpu;
static ze_module_handle_t module;
static ze_group_count_t one = {1, 1, 1};
static int *v;

static ze_kernel_handle_t kernel(const char *name) {
  ze_kernel_desc_t named = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
  ze_kernel_handle_t kernel;
  CHECK(zeKernelCreate(module, &named, &kernel));
  CHECK(zeKernelSetGroupSize(kernel, 32, 1, 1));
  CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof v, &v));
  return kernel;
}

static ze_command_list_handle_t record(const char *name) {
  ze_command_list_desc_t plain = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  ze_command_list_handle_t list;
  CHECK(zeCommandListCreate(gpu.context, gpu.device, &plain, &list));
  CHECK(zeCommandListAppendLaunchKernel(list, kernel(name), &one, NULL, 0, NULL));
  CHECK(zeCommandListClose(list));
  return list;
}

int main(int argc, char **argv) {
  gpu = open_gpu();
  module = load(gpu, argv[1]);
  ze_device_mem_alloc_desc_t plain = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  CHECK(zeMemAllocDevice(gpu.context, &plain, 33 * sizeof *v, 64, gpu.device, (void **)&v));
  ze_command_queue_desc_t kind = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  ze_command_queue_handle_t queue;
  CHECK(zeCommandQueueCreate(gpu.context, gpu.device, &kind, &queue));
  ze_command_list_handle_t now, seed = record("seed"), spoil = record("spoil"), await = record("await");
  kind.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
  CHECK(zeCommandListCreateImmediate(gpu.context, gpu.device, &kind, &now));
  char zero = 0, ones = 1;
  CHECK(zeCommandListAppendMemoryFill(now, v, &zero, 1, 33 * sizeof *v, NULL, 0, NULL));
  int last = 0;
  if (argc > 2) CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &await, NULL));
  CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &seed, NULL));
  CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &spoil, NULL));
  CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &seed, NULL));
  CHECK(zeCommandListAppendMemoryFill(now, v + 32, &ones, 1, sizeof *v, NULL, 0, NULL));
  CHECK(zeCommandQueueSynchronize(queue, UINT64_MAX));
  CHECK(zeCommandListAppendLaunchKernel(now, kernel("spoil"), &one, NULL, 0, NULL));
  CHECK(zeCommandListAppendMemoryFill(now, v, &ones, 1, 8 * sizeof *v, NULL, 0, NULL));
  CHECK(zeCommandListAppendMemoryCopy(now, &last, v + 8, sizeof last, NULL, 0, NULL));
  printf("last %d\n", last);
}
