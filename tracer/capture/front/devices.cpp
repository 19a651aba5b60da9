#include "capture/front/devices.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <iterator>

#include "capture/front/kept_errno.hpp"

namespace lockstep::capture {
namespace {

// From cuda.h, which a build may lack.
enum Attribute : int { memory_type = 2, is_managed = 8, device_ordinal = 9 };
enum Result : int { success = 0, invalid_value = 1, not_initialized = 3 };
enum MemoryType : unsigned { pageable = 0, pinned = 1 };
using GetAttributes = int(unsigned count, const Attribute* attributes, void** values, unsigned long long address);

constinit std::atomic<GetAttributes*> get_attributes = nullptr;

unsigned long long libraries_ever_loaded() {
    unsigned long long count = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* module, size_t /*size*/, void* result) {
            *static_cast<unsigned long long*>(result) = module->dlpi_adds;
            return 1;
        },
        &count);
    return count;
}

}  // namespace

bool cuda_driver_loaded() {
    if (get_attributes.load(std::memory_order_acquire) != nullptr) return true;
    // Looking for the driver searches the library path, so it is done only when something new has been loaded.
    static constinit std::atomic<unsigned long long> searched_after = 0;
    const unsigned long long loaded = libraries_ever_loaded();
    if (searched_after.load(std::memory_order_acquire) != loaded) {
        const KeptErrno kept;
        if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
            get_attributes = reinterpret_cast<GetAttributes*>(dlsym(driver, "cuPointerGetAttributes"));
        }
        dlerror();
        searched_after = loaded;
    }
    return get_attributes.load(std::memory_order_acquire) != nullptr;
}

Device query_device(const void* address) {
    if (!cuda_driver_loaded()) return {Memory::host};
    constexpr Attribute attributes[] = {memory_type, is_managed, device_ordinal};
    unsigned type = pageable;
    unsigned managed = 0;
    int ordinal = -1;
    void* values[] = {&type, &managed, &ordinal};
    const int result =
        get_attributes.load()(std::size(attributes), attributes, values, reinterpret_cast<uintptr_t>(address));
    if (result == invalid_value || result == not_initialized) return {Memory::host};
    if (result != success) return {};
    const auto device = static_cast<int16_t>(ordinal < 0 ? -1 : ordinal);
    // Managed memory may report either type.
    if (managed != 0) return {Memory::managed, device};
    if (type == pageable) return {Memory::host};
    return type == pinned ? Device{Memory::pinned} : Device{Memory::cuda, device};
}

}  // namespace lockstep::capture
