// A Level Zero driver for the real loader, in the program and in the server alike. It passes each
// call to the GPU of tests/intel/gpu, whose socket WAVESTUB_TEST_LEVEL_ZERO names.
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// A request, and likewise a reply, whose name is then unused and whose first word is the result.
struct message {
  char name[24];
  uint64_t words[8];
  uint64_t size;
};

static __thread int gpu = -1;
static __thread struct message reply;

static ze_result_t ask(const char *name, const uint64_t words[8], const void *data, size_t size,
                       void *answer) {
  if (gpu < 0) {
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, getenv("WAVESTUB_TEST_LEVEL_ZERO"), sizeof address.sun_path - 1);
    gpu = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(gpu, (void *)&address, sizeof address)) return ZE_RESULT_ERROR_UNINITIALIZED;
  }
  struct message request = {.size = size};
  strncpy(request.name, name, sizeof request.name - 1);
  memcpy(request.words, words, sizeof request.words);
  if (send(gpu, &request, sizeof request, MSG_NOSIGNAL) < 0) return ZE_RESULT_ERROR_DEVICE_LOST;
  for (size_t done = 0; done < size;) {
    ssize_t count = send(gpu, (const char *)data + done, size - done, MSG_NOSIGNAL);
    if (count < 0) return ZE_RESULT_ERROR_DEVICE_LOST;
    done += count;
  }
  if (recv(gpu, &reply, sizeof reply, MSG_WAITALL) <= 0) return ZE_RESULT_ERROR_DEVICE_LOST;
  for (size_t done = 0; done < reply.size;) {
    ssize_t count = recv(gpu, (char *)answer + done, reply.size - done, 0);
    if (count <= 0) return ZE_RESULT_ERROR_DEVICE_LOST;
    done += count;
  }
  return reply.words[0];
}

#define WORDS(...) ((uint64_t[8]){__VA_ARGS__})
#define SLOT(t) t.slice, t.subslice, t.eu, t.thread
#define ASK(name, ...) ask(name, WORDS(__VA_ARGS__), NULL, 0, NULL)
// A loader may look inside a handle, so each leads to memory. Its number comes after that.
#define NUMBER(handle) ((uint64_t *)(handle))[8]

static ze_result_t give(ze_result_t result, void *handle, uint64_t number) {
  if (result == ZE_RESULT_SUCCESS) NUMBER(*(void **)handle = calloc(9, 8)) = number;
  return result;
}

// Handles for the numbers from `first` on, which are the same at each call.
static ze_result_t list(uint32_t all, uint32_t *count, void *handles, int first) {
  static void *made[8];
  if (*count == 0 || *count > all) *count = all;
  for (uint32_t i = 0; handles && i < *count; i++) {
    if (!made[first + i]) give(0, &made[first + i], first + i);
    ((void **)handles)[i] = made[first + i];
  }
  return ZE_RESULT_SUCCESS;
}

static ze_result_t succeed() { return ZE_RESULT_SUCCESS; }
static ze_result_t init(ze_init_flags_t flags) {
  const char *debugging = getenv("ZET_ENABLE_PROGRAM_DEBUGGING");
  return ASK("init", getpid(), debugging && atoi(debugging) == 1);
}
static ze_result_t drivers(uint32_t *count, ze_driver_handle_t *all) { return list(1, count, all, 7); }
static ze_result_t version(ze_driver_handle_t driver, ze_api_version_t *version) {
  *version = ZE_API_VERSION_CURRENT;
  return ZE_RESULT_SUCCESS;
}
static ze_result_t driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *it) {
  it->driverVersion = 1;
  return ZE_RESULT_SUCCESS;
}
static ze_result_t extensions(ze_driver_handle_t driver, uint32_t *count,
                              ze_driver_extension_properties_t *all) {
  return list(0, count, NULL, 0);
}
static ze_result_t devices(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *all) {
  return list(1, count, all, 0);
}
static ze_result_t tiles(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *all) {
  return ASK("describe", NUMBER(device)) ?: list(reply.words[5], count, all, 1);
}
static ze_result_t properties(ze_device_handle_t device, ze_device_properties_t *it) {
  ze_result_t result = ASK("describe", NUMBER(device));
  it->type = ZE_DEVICE_TYPE_GPU, it->vendorId = 0x8086;
  it->numSlices = reply.words[1], it->numSubslicesPerSlice = reply.words[2];
  it->numEUsPerSubslice = reply.words[3], it->numThreadsPerEU = reply.words[4];
  strcpy(it->name, "test GPU");
  return result;
}
static ze_result_t queue_groups(ze_device_handle_t device, uint32_t *count,
                                ze_command_queue_group_properties_t *all) {
  if (all) all->flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE, all->numQueues = 1;
  return list(1, count, NULL, 0);
}

static ze_result_t context(ze_driver_handle_t driver, const ze_context_desc_t *desc,
                           ze_context_handle_t *context) {
  return give(0, context, 0);
}
static ze_result_t module(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t *desc, ze_module_handle_t *module,
                          ze_module_build_log_handle_t *log) {
  return give(ask("load", WORDS(0), desc->pInputModule, desc->inputSize, NULL), module, 0);
}
static ze_result_t module_properties(ze_module_handle_t module, ze_module_properties_t *it) {
  it->flags = 0;
  return ZE_RESULT_SUCCESS;
}
static ze_result_t unload(ze_module_handle_t module) { return ASK("unload", 0); }
static ze_result_t kernel(ze_module_handle_t module, const ze_kernel_desc_t *desc,
                          ze_kernel_handle_t *kernel) {
  return give(0, kernel, (uint64_t)strdup(desc->pKernelName));
}
static ze_result_t kernel_name(ze_kernel_handle_t kernel, size_t *size, char *name) {
  strncpy(name, (char *)NUMBER(kernel), *size);
  return ZE_RESULT_SUCCESS;
}
static ze_result_t group_size(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
  return ASK("group", x, y, z);
}
static ze_result_t argument(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
  return ask("argument", WORDS(index), value, size, NULL);
}
static ze_result_t allocate(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *desc,
                            size_t size, size_t alignment, ze_device_handle_t device, void **memory) {
  ze_result_t result = ASK("allocate", size);
  *memory = (void *)reply.words[1];
  return result;
}
// oneAPI's adapters try these while they make a context. No kernel can use the memory.
static ze_result_t allocate_on_host(ze_context_handle_t context, const ze_host_mem_alloc_desc_t *desc,
                                    size_t size, size_t alignment, void **memory) {
  return posix_memalign(memory, 4096, size) ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY : ZE_RESULT_SUCCESS;
}
static ze_result_t allocate_shared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t *unused,
                                   const ze_host_mem_alloc_desc_t *desc, size_t size, size_t alignment,
                                   ze_device_handle_t device, void **memory) {
  return allocate_on_host(context, desc, size, alignment, memory);
}
static ze_result_t allocation(ze_context_handle_t context, const void *memory,
                              ze_memory_allocation_properties_t *it, ze_device_handle_t *device) {
  it->pageSize = 4096;
  return ZE_RESULT_SUCCESS;
}

// A launch if it has a kernel, else a copy to the host if it has a source, else a fill.
struct command {
  const char *kernel;
  const void *from;
  void *to;
  uint64_t size, pattern;
};
// The number of an immediate list is zero, and its commands are done before they return.
struct commands {
  _Atomic int count, done;
  struct command all[256];
};

static ze_result_t perform(struct command it) {
  if (it.kernel) return ask("launch", WORDS(it.size), it.kernel, strlen(it.kernel), NULL);
  if (it.from) return ask("copy", WORDS((uint64_t)it.from, it.size), NULL, 0, it.to);
  return ASK("fill", (uint64_t)it.to, it.size, it.pattern);
}
static ze_result_t append(void *handle, struct command command) {
  struct commands *list = (void *)NUMBER(handle);
  if (!list) return perform(command);
  list->all[list->count] = command;
  list->count++;
  return ZE_RESULT_SUCCESS;
}
static ze_result_t immediate_list(ze_context_handle_t context, ze_device_handle_t device,
                                  const ze_command_queue_desc_t *desc, ze_command_list_handle_t *list) {
  return give(0, list, 0);
}
static ze_result_t command_list(ze_context_handle_t context, ze_device_handle_t device,
                                const ze_command_list_desc_t *desc, ze_command_list_handle_t *list) {
  return give(0, list, (uint64_t)calloc(1, sizeof(struct commands)));
}
static ze_result_t launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                          const ze_group_count_t *groups, ze_event_handle_t done, uint32_t count,
                          ze_event_handle_t *awaited) {
  return append(list, (struct command){(char *)NUMBER(kernel), .size = groups->groupCountX});
}
static ze_result_t copy(ze_command_list_handle_t list, void *to, const void *from, size_t size,
                        ze_event_handle_t done, uint32_t count, ze_event_handle_t *awaited) {
  return append(list, (struct command){NULL, from, to, size});
}
static ze_result_t fill(ze_command_list_handle_t list, void *to, const void *pattern, size_t pattern_size,
                        size_t size, ze_event_handle_t done, uint32_t count, ze_event_handle_t *awaited) {
  return append(list, (struct command){NULL, NULL, to, size, *(const uint8_t *)pattern});
}

static void *work_off(void *commands) {
  for (struct commands *queue = commands;; usleep(200))
    for (; queue->done < queue->count; queue->done++) perform(queue->all[queue->done]);
}
static ze_result_t queue(ze_context_handle_t context, ze_device_handle_t device,
                         const ze_command_queue_desc_t *desc, ze_command_queue_handle_t *queue) {
  pthread_t worker;
  void *commands = calloc(1, sizeof(struct commands));
  return give(pthread_create(&worker, NULL, work_off, commands), queue, (uint64_t)commands);
}
static ze_result_t execute(ze_command_queue_handle_t queue, uint32_t count, ze_command_list_handle_t *lists,
                           ze_fence_handle_t fence) {
  for (uint32_t i = 0; i < count; i++) {
    struct commands *list = (void *)NUMBER(lists[i]);
    for (int k = 0; k < list->count; k++) append(queue, list->all[k]);
  }
  return ZE_RESULT_SUCCESS;
}
static ze_result_t synchronize(ze_command_queue_handle_t handle, uint64_t nanoseconds) {
  for (struct commands *queue = (void *)NUMBER(handle); queue->done < queue->count; usleep(200)) {
    if (nanoseconds < 200000) return ZE_RESULT_NOT_READY;
    nanoseconds -= 200000;
  }
  return ZE_RESULT_SUCCESS;
}

static ze_result_t debug_properties(zet_device_handle_t device, zet_device_debug_properties_t *it) {
  ze_result_t result = ASK("describe", NUMBER(device));
  it->flags = reply.words[6] ? ZET_DEVICE_DEBUG_PROPERTY_FLAG_ATTACH : 0;
  return result;
}
static ze_result_t register_sets(zet_device_handle_t device, uint32_t *count,
                                 zet_debug_regset_properties_t *all) {
  uint32_t sets[32][4];
  ze_result_t result = ask("sets", WORDS(0), NULL, 0, sets);
  list(reply.size / sizeof *sets, count, NULL, 0);
  for (uint32_t i = 0; all && i < *count; i++) {
    if (all[i].stype != ZET_STRUCTURE_TYPE_DEBUG_REGSET_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    all[i].type = sets[i][0], all[i].generalFlags = sets[i][1], all[i].count = sets[i][2];
    all[i].byteSize = sets[i][3], all[i].bitSize = 8 * sets[i][3];
  }
  return result;
}
static ze_result_t attach(zet_device_handle_t device, const zet_debug_config_t *config,
                          zet_debug_session_handle_t *session) {
  return give(ASK("attach", NUMBER(device), config->pid), session, NUMBER(device));
}
static ze_result_t detach(zet_debug_session_handle_t session) { return ASK("detach", NUMBER(session)); }

// An event travels as its type, its flags and four words.
static ze_result_t read_event(zet_debug_session_handle_t session, uint64_t wait, zet_debug_event_t *event) {
  ze_result_t result = ASK("event", NUMBER(session), wait);
  uint64_t *words = reply.words + 3;
  *event = (zet_debug_event_t){reply.words[1], reply.words[2]};
  if (event->type == ZET_DEBUG_EVENT_TYPE_PAGE_FAULT)
    event->info.page_fault = (zet_debug_event_info_page_fault_t){words[0], words[1], words[2]};
  else if (event->type >= ZET_DEBUG_EVENT_TYPE_THREAD_STOPPED)
    event->info.thread.thread = (ze_device_thread_t){words[0], words[1], words[2], words[3]};
  else
    event->info.module = (zet_debug_event_info_module_t){words[0], words[1], words[2], words[3]};
  return result;
}
static ze_result_t acknowledge(zet_debug_session_handle_t session, const zet_debug_event_t *event) {
  zet_debug_event_info_module_t it = event->info.module;
  return ASK("acknowledge", NUMBER(session), event->type, event->flags, it.format, it.moduleBegin,
             it.moduleEnd, it.load);
}
static ze_result_t interrupt(zet_debug_session_handle_t session, ze_device_thread_t thread) {
  return ASK("interrupt", NUMBER(session), SLOT(thread));
}
static ze_result_t resume(zet_debug_session_handle_t session, ze_device_thread_t thread) {
  return ASK("resume", NUMBER(session), SLOT(thread));
}
static ze_result_t read_memory(zet_debug_session_handle_t session, ze_device_thread_t thread,
                               const zet_debug_memory_space_desc_t *at, size_t size, void *to) {
  return ask("read", WORDS(NUMBER(session), SLOT(thread), at->type, at->address, size), NULL, 0, to);
}
static ze_result_t write_memory(zet_debug_session_handle_t session, ze_device_thread_t thread,
                                const zet_debug_memory_space_desc_t *at, size_t size, const void *from) {
  return ask("write", WORDS(NUMBER(session), SLOT(thread), at->type, at->address, size), from, size, NULL);
}
static ze_result_t read_registers(zet_debug_session_handle_t session, ze_device_thread_t thread,
                                  uint32_t set, uint32_t first, uint32_t count, void *to) {
  return ask("get", WORDS(NUMBER(session), SLOT(thread), set, first, count), NULL, 0, to);
}
static ze_result_t write_registers(zet_debug_session_handle_t session, ze_device_thread_t thread,
                                   uint32_t set, uint32_t first, uint32_t count, void *from) {
  return ASK("size", set)
             ?: ask("set", WORDS(NUMBER(session), SLOT(thread), set, first, count), from,
                    count * reply.words[1], NULL);
}

// The loader's tables may be longer or shorter than these headers say, so only single slots are set.
#define TABLE(api, group, type, ...)                                                      \
  ze_result_t api##Get##group##ProcAddrTable(ze_api_version_t wanted, type##_dditable_t *t) { \
    __VA_ARGS__;                                                                          \
    return ZE_RESULT_SUCCESS;                                                             \
  }

TABLE(ze, Global, ze_global, t->pfnInit = init)
TABLE(ze, Driver, ze_driver, t->pfnGet = drivers, t->pfnGetApiVersion = version,
      t->pfnGetProperties = driver_properties, t->pfnGetExtensionProperties = extensions)
TABLE(ze, Device, ze_device, t->pfnGet = devices, t->pfnGetSubDevices = tiles,
      t->pfnGetProperties = properties, t->pfnGetCommandQueueGroupProperties = queue_groups)
TABLE(ze, Context, ze_context, t->pfnCreate = context, t->pfnMakeMemoryResident = succeed)
TABLE(ze, Module, ze_module, t->pfnCreate = module, t->pfnDestroy = unload,
      t->pfnGetProperties = module_properties)
TABLE(ze, Kernel, ze_kernel, t->pfnCreate = kernel, t->pfnDestroy = succeed, t->pfnGetName = kernel_name,
      t->pfnSetGroupSize = group_size, t->pfnSetArgumentValue = argument)
TABLE(ze, Mem, ze_mem, t->pfnAllocDevice = allocate, t->pfnAllocHost = allocate_on_host,
      t->pfnAllocShared = allocate_shared, t->pfnGetAllocProperties = allocation, t->pfnFree = succeed)
TABLE(ze, CommandList, ze_command_list, t->pfnCreateImmediate = immediate_list,
      t->pfnCreate = command_list, t->pfnClose = succeed, t->pfnAppendLaunchKernel = launch,
      t->pfnAppendMemoryCopy = copy, t->pfnAppendMemoryFill = fill)
TABLE(ze, CommandQueue, ze_command_queue, t->pfnCreate = queue, t->pfnExecuteCommandLists = execute,
      t->pfnSynchronize = synchronize)
TABLE(zet, Device, zet_device, t->pfnGetDebugProperties = debug_properties)
TABLE(zet, Debug, zet_debug, t->pfnAttach = attach, t->pfnDetach = detach,
      t->pfnReadEvent = read_event, t->pfnAcknowledgeEvent = acknowledge,
      t->pfnInterrupt = interrupt, t->pfnResume = resume, t->pfnReadMemory = read_memory,
      t->pfnWriteMemory = write_memory, t->pfnGetRegisterSetProperties = register_sets,
      t->pfnReadRegisters = read_registers, t->pfnWriteRegisters = write_registers)

// Loader 1.8 wants every table. The build gives this the names of all the others.
ze_result_t empty_table(ze_api_version_t wanted, void *table) { return ZE_RESULT_SUCCESS; }
