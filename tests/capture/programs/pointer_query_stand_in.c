// A stand-in for the CUDA driver's pointer query. Memory describes itself: its type, whether it is managed, its device.
enum { memory_type = 2, is_managed = 8 };

__attribute__((visibility("default"))) int cuPointerGetAttributes(unsigned count, const int* attributes, int** values,
                                                                  const int* memory) {
    for (unsigned index = 0; index < count; ++index) {
        *values[index] = memory[attributes[index] == memory_type ? 0 : attributes[index] == is_managed ? 1 : 2];
    }
    return 0;
}
