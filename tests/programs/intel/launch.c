// launch MODULE KERNEL GROUPS WIDTH HEIGHT [TIMES [SECOND-WIDTH]]
//
// Loads a module from memory and runs one of its kernels on a buffer and the number 3. Prints the
// buffer's first and last elements and its sum. With a second width, each launch is followed by one
// of that width, from the same module.
#include "module.h"

static void run(struct gpu gpu, char **argv, int second_width) {
  ze_module_handle_t module = load(gpu, argv[1]);
  ze_kernel_desc_t named = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = argv[2]};
  ze_kernel_handle_t kernel;
  CHECK(zeKernelCreate(module, &named, &kernel));

  ze_group_count_t groups = {atoi(argv[3]), 1, 1};
  int width = atoi(argv[4]), height = atoi(argv[5]), scale = 3;
  int count = groups.groupCountX * width * height;
  ze_device_mem_alloc_desc_t plain = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  int *out, *copy = calloc(count, sizeof(int));
  CHECK(zeMemAllocDevice(gpu.context, &plain, count * sizeof(int), 64, gpu.device, (void **)&out));
  CHECK(zeKernelSetGroupSize(kernel, width, height, 1));
  CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof out, &out));
  CHECK(zeKernelSetArgumentValue(kernel, 1, sizeof scale, &scale));

  ze_command_queue_desc_t queue = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                   .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
  ze_command_list_handle_t list;
  CHECK(zeCommandListCreateImmediate(gpu.context, gpu.device, &queue, &list));
  CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
  if (second_width) {
    CHECK(zeKernelSetGroupSize(kernel, second_width, height, 1));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
  }
  CHECK(zeCommandListAppendMemoryCopy(list, copy, out, count * sizeof(int), NULL, 0, NULL));
  long sum = 0;
  for (int i = 0; i < count; i++) sum += copy[i];
  printf("first %d, last %d, sum %ld\n", copy[0], copy[count - 1], sum);
  fflush(stdout);
  CHECK(zeKernelDestroy(kernel));
  CHECK(zeModuleDestroy(module));
}

int main(int argc, char **argv) {
  struct gpu gpu = open_gpu();
  int second_width = argc > 7 ? atoi(argv[7]) : 0;
  for (int times = argc > 6 ? atoi(argv[6]) : 1; times > 0; times--) run(gpu, argv, second_width);
}
