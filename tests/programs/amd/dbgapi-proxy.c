// AMD's debug library, with what the emulated driver cannot make it do. The functions that are not here
// are found in that library, which this one is linked with. WAVESTUB_TEST_DBGAPI is one of:
//
//   0.82.1    the version to claim, whose interface convert_address_space then has
//   unplaced  waves have no dispatch, as after a late attach
//   busy      another debugger has the GPU
//   fatal     listing waves fails fatally, the first time that there are any
//   slow      the first write of a word to a register takes four seconds
#define _GNU_SOURCE
#define amd_dbgapi_convert_address_space convert_address_space_before_81
#include <amd-dbgapi/amd-dbgapi.h>
#undef amd_dbgapi_convert_address_space
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static void (*log_message)(amd_dbgapi_log_level_t, const char *);

static int is(const char *mishap) { return strcmp(getenv("WAVESTUB_TEST_DBGAPI"), mishap) == 0; }

void amd_dbgapi_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
  NEXT(amd_dbgapi_get_version)(major, minor, patch);
  sscanf(getenv("WAVESTUB_TEST_DBGAPI"), "%u.%u.%u", major, minor, patch);
}

// Every argument is a word. From 0.81 on, the process comes before the others.
typedef uint64_t word;
int amd_dbgapi_convert_address_space(word a, word b, word c, word d, word e, word f, word g, word h) {
  int (*convert)(word, word, word, word, word, word, word) = dlsym(RTLD_NEXT, __func__);
  uint32_t major, minor, patch;
  amd_dbgapi_get_version(&major, &minor, &patch);
  return minor < 81 ? convert(a, b, c, d, e, f, g) : convert(b, c, d, e, f, g, h);
}

amd_dbgapi_status_t amd_dbgapi_initialize(amd_dbgapi_callbacks_t *callbacks) {
  log_message = callbacks->log_message;
  return NEXT(amd_dbgapi_initialize)(callbacks);
}

amd_dbgapi_status_t amd_dbgapi_process_attach(amd_dbgapi_client_process_id_t client,
                                              amd_dbgapi_process_id_t *process) {
  return is("busy") ? AMD_DBGAPI_STATUS_ERROR_RESTRICTION : NEXT(amd_dbgapi_process_attach)(client, process);
}

amd_dbgapi_status_t amd_dbgapi_process_wave_list(amd_dbgapi_process_id_t process, size_t *count,
                                                 amd_dbgapi_wave_id_t **waves, amd_dbgapi_changed_t *changed) {
  amd_dbgapi_status_t status = NEXT(amd_dbgapi_process_wave_list)(process, count, waves, changed);
  // The library is unloaded after a fatal error, so the environment must remember.
  if (!is("fatal") || status != AMD_DBGAPI_STATUS_SUCCESS || *count == 0) return status;
  setenv("WAVESTUB_TEST_DBGAPI", "", 1);
  log_message(AMD_DBGAPI_LOG_LEVEL_FATAL_ERROR, "queue_snapshot failed");
  return AMD_DBGAPI_STATUS_FATAL;
}

amd_dbgapi_status_t amd_dbgapi_wave_get_info(amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query,
                                             size_t size, void *value) {
  int is_place = query == AMD_DBGAPI_WAVE_INFO_DISPATCH || query == AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD ||
                 query == AMD_DBGAPI_WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP;
  if (is_place && is("unplaced")) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  return NEXT(amd_dbgapi_wave_get_info)(wave, query, size, value);
}

amd_dbgapi_status_t amd_dbgapi_write_register(amd_dbgapi_wave_id_t wave, amd_dbgapi_register_id_t name,
                                              amd_dbgapi_size_t offset, amd_dbgapi_size_t size,
                                              const void *value) {
  static int writes;
  if (is("slow") && size == 4 && writes++ == 0) sleep(4);
  return NEXT(amd_dbgapi_write_register)(wave, name, offset, size, value);
}
