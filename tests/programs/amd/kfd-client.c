// Preloaded into AMD's runtime or debug library, this leads them to the emulated driver of
// tests/rocm/kfd. WAVESTUB_MACHINE names the directory with its files and its socket.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define REDIRECTED(path) redirect(path, (char[PATH_MAX]){0})

static const char KFD[] = "/dev/kfd", RENDER_NODE[] = "/dev/dri/renderD128";

static const char *redirect(const char *path, char *room) {
  const char *starts[] = {KFD, "/dev/dri", "/sys/devices/virtual/kfd"};
  for (int i = 0; i < 3; i++)
    if (strncmp(path, starts[i], strlen(starts[i])) == 0) {
      snprintf(room, PATH_MAX, "%s%s", getenv("WAVESTUB_MACHINE"), path);
      return room;
    }
  return path;
}

static int is_open_as(int file, const char *path) {
  struct stat given, named;
  return fstat(file, &given) == 0 && stat(REDIRECTED(path), &named) == 0 &&
         given.st_dev == named.st_dev && given.st_ino == named.st_ino;
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  return syscall(SYS_openat, AT_FDCWD, REDIRECTED(path), flags, mode);
}

FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(REDIRECTED(path), mode); }
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
DIR *opendir(const char *path) { return NEXT(opendir)(REDIRECTED(path)); }

// A device's memory is a shared mapping that process_vm_readv cannot read. One that is only writable
// is the same in that, and the program can still read it.
void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  if (!(flags & MAP_ANONYMOUS) && (is_open_as(file, KFD) || is_open_as(file, RENDER_NODE))) {
    flags = (flags & MAP_FIXED) | MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
    protection = PROT_WRITE, file = -1, offset = 0;
  }
  return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

// Each thread has a connection of its own, on which it can block.
static int connection(void) {
  static __thread int file, owner;
  if (owner != getpid()) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", getenv("WAVESTUB_MACHINE"));
    file = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), owner = getpid();
    if (TEMP_FAILURE_RETRY(connect(file, (struct sockaddr *)&address, sizeof address))) abort();
  }
  return file;
}

int ioctl(int file, unsigned request, void *arguments) {
  enum { WAIT_EVENTS = 0x0c };
  if (_IOC_TYPE(request) != 'K' || !is_open_as(file, KFD))
    return syscall(SYS_ioctl, file, request, arguments);
  // The driver ends every wait at once.
  if (_IOC_NR(request) == WAIT_EVENTS) usleep(1000);
  struct {
    char arguments[128];
    int32_t request, thread, result;
  } call = {.request = request, .thread = gettid()};
  memcpy(call.arguments, arguments, _IOC_SIZE(request));
  if (TEMP_FAILURE_RETRY(send(connection(), &call, sizeof call, 0)) != sizeof call ||
      TEMP_FAILURE_RETRY(recv(connection(), &call, sizeof call, 0)) != sizeof call)
    abort();
  memcpy(arguments, call.arguments, _IOC_SIZE(request));
  if (call.result >= 0) return call.result;
  errno = -call.result;
  return -1;
}

// What the runtime needs of libdrm.
static int render_node;

int drmOpenRender(int minor) { return open(RENDER_NODE, O_RDWR); }
int drmClose(int file) { return close(file); }

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **handle) {
  if (!render_node) render_node = dup(file);
  *major = 3, *minor = 60, *handle = &render_node;
  return 0;
}

int amdgpu_device_deinitialize(void *handle) { return 0; }
int amdgpu_device_get_fd(void *handle) { return render_node; }
const char *amdgpu_get_marketing_name(void *handle) { return "Emulated GPU"; }

int amdgpu_query_gpu_info(void *handle, uint32_t *info) {
  enum { FAMILY_AI = 141 };
  memcpy(info, (uint32_t[5]){[3] = FAMILY_AI}, sizeof(uint32_t[5]));
  return 0;
}
