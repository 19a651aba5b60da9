#include "capture/nccl/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <vector>

namespace lockstep::nccl {
namespace {

const void* module_of(const void* address) {
    Dl_info found{};
    return dladdr(address, &found) ? found.dli_fbase : nullptr;
}

// Searches a loaded library and those that it needs.
void* find_from(const char* library, const char* name) {
    void* const handle = library && *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    void* const address = handle ? dlsym(handle, name) : nullptr;
    // The handle stays open, so that the function outlives the program's own dlclose.
    if (address && module_of(address) != module_of(reinterpret_cast<const void*>(&find_real))) return address;
    if (handle) dlclose(handle);
    return nullptr;
}

std::vector<std::string> loaded_libraries() {
    std::vector<std::string> names;
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void* list) {
            static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
            return 0;
        },
        &names);
    return names;
}

// RTLD_NEXT misses what Python loaded, which is local to the module that needs it.
void* search(const char* name, const void* caller) {
    if (void* const address = dlsym(RTLD_NEXT, name)) return address;
    Dl_info calling{};
    if (void* const address = dladdr(caller, &calling) ? find_from(calling.dli_fname, name) : nullptr) return address;
    for (const std::string& library : loaded_libraries()) {
        if (void* const address = find_from(library.c_str(), name)) return address;
    }
    return nullptr;
}

}  // namespace

constinit thread_local uint32_t depth_in_nccl = 0;

void* find_real(const char* name, const void* caller) noexcept try {
    void* const address = search(name, caller);
    if (!address) recorder().warn(std::string{name} + " was called, but no loaded NCCL has it.");
    return address;
} catch (const std::exception&) {
    return nullptr;
}

std::string library_name(const void* caller) {
    const auto get_version = reinterpret_cast<GetVersion*>(search("ncclGetVersion", caller));
    int version = 0;
    if (get_version == nullptr || get_version(&version) != Result::success) return "NCCL";
    // The minor version has had two digits since 2.9.
    const int major_unit = version < 10'000 ? 1'000 : 10'000;
    return "NCCL " + std::to_string(version / major_unit) + "." + std::to_string(version % major_unit / 100) + "." +
           std::to_string(version % 100);
}

CallError error_of(Result result, const void* caller) {
    const auto describe = reinterpret_cast<GetErrorString*>(find_real("ncclGetErrorString", caller));
    const bool refused = result == Result::invalid_argument || result == Result::invalid_usage;
    return {.error_class = refused ? ErrorClass::argument : ErrorClass::other,
            .code = static_cast<int32_t>(result),
            .text = describe ? describe(result) : "NCCL error"};
}

}  // namespace lockstep::nccl
