/* A stand-in `nvidia-smi -L`. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *gpu;
    if (!nvml) {
        puts("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.");
        return 12;
    }
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2");
    char *(*words)(int) = dlsym(nvml, "nvmlErrorString");
    int (*handle)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    int (*get_uuid)(void *, char *, unsigned) = dlsym(nvml, "nvmlDeviceGetUUID");
    int code = start();
    if (code) {
        printf("Failed to initialize NVML: %s\n", words(code));
        return 255;
    }
    char uuid[96];
    for (unsigned index = 0; !handle(index, &gpu) && !get_uuid(gpu, uuid, sizeof uuid); index++)
        printf("GPU %u: Lab GPU (UUID: %s)\n", index, uuid);
    return 0;
}
