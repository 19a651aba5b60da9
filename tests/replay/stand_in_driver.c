/* Stands in for libcuda.so.1, with "device" memory on the heap. It logs each copy to the file in DRIVER_LOG. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

static int copy(const char* direction, void* to, const void* from, size_t bytes) {
    FILE* log = fopen(getenv("DRIVER_LOG"), "a");
    fprintf(log, "%s\n", direction);
    fclose(log);
    memcpy(to, from, bytes);
    return 0;
}

int cuInit(unsigned flags) { return flags != 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal > 1; }
int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = context, device > 1; }
int cuCtxSetCurrent(void* context) { return context == NULL; }
int cuCtxSynchronize(void) { return 0; }
int cuMemAlloc_v2(void** memory, size_t bytes) { return (*memory = calloc(bytes, 1)) == NULL; }
int cuMemFree_v2(void* memory) { return free(memory), 0; }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) { return copy("upload", to, from, bytes); }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) { return copy("download", to, from, bytes); }
