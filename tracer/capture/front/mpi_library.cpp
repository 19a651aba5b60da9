#include "capture/front/mpi_library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "capture/front/hooks.hpp"
#include "capture/front/launcher.hpp"
#include "capture/front/loaded_module.hpp"
#include "capture/front/process_recorder.hpp"
#include "interface/mpi_abis.hpp"
#include "model/error.hpp"

namespace lockstep::capture {
namespace {

void* mpi_handle = nullptr;
std::string* mpi_name = nullptr;
const MpiAbi* abi = nullptr;

Dl_info module_of(const void* address) {
    Dl_info module{};
    dladdr(address, &module);
    return module;
}

const Dl_info& own_module() {
    static const Dl_info module = module_of(&mpi_handle);
    return module;
}

// False if there is no such module. A copy, since the loader may not be called while it lists them.
bool copy_module_path(size_t wanted, std::span<char> path) {
    size_t index = 0;
    for_each_module([&](const dl_phdr_info& module) {
        if (index++ == wanted) std::snprintf(path.data(), path.size(), "%s", module.dlpi_name);
    });
    return wanted < index;
}

// Python loads libraries locally, where a plain dlsym does not look. Calls must get through when memory has run out.
void* find_in_any_library(const char* name) {
    const KeptErrno kept;
    if (void* found = dlsym(RTLD_NEXT, name)) return found;
    char path[PATH_MAX];
    for (size_t index = 1; copy_module_path(index, path); ++index) {
        void* handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle == nullptr) continue;
        void* found = dlsym(handle, name);
        dlclose(handle);
        if (found != nullptr && module_of(found).dli_fbase != own_module().dli_fbase) return found;
    }
    return nullptr;
}

// The first line of what the library says about itself. MPI allows asking before it is started.
std::string version_text() {
    std::string text(1 << 16, '\0');
    int length = 0;
    if (auto* ask = reinterpret_cast<int (*)(char*, int*)>(find_mpi_symbol("PMPI_Get_library_version"))) {
        ask(text.data(), &length);
    }
    text.resize(text.find_first_of(std::string_view{"\n,\0", 3}));
    return text;
}

// "Open MPI v4.1.4", "MPICH Version:\t4.0.2" and "Intel(R) MPI Library 2021.19 for Linux" become a name and a number.
std::string short_name(std::string text) {
    const size_t start = text.find_first_of("0123456789");
    if (start == std::string::npos) return text;
    const std::string number = text.substr(start, text.find(' ', start) - start);
    if (text.starts_with("Open MPI")) return "Open MPI " + number;
    if (text.starts_with("MPICH")) return "MPICH " + number;
    return text.starts_with("Intel(R) MPI") ? "Intel MPI " + number : text;
}

// Null if it cannot be loaded.
void* module_entry(const std::string& module, const char* entry) {
    const std::string path = own_folder() + "/lockstep/liblockstep_" + module + "_" + std::string{abi->name} + ".so";
    void* const loaded = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    return loaded != nullptr ? dlsym(loaded, entry) : nullptr;
}

void warn_untraced(const std::string& why) {
    if (recorder().feed() != nullptr) throw Error{why};
    if (launcher_rank().value_or(0) == 0) recorder().warn(why + " MPI calls are not recorded.");
}

void load_back_end(const char* library_path) {
    // The back end is not linked to MPI, and finds its symbols among the global ones.
    mpi_handle = dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    mpi_name = new std::string{short_name(version_text())};
    abi = abi_of_library(library_path, [](const char* name) { return find_mpi_symbol(name) != nullptr; });
    if (abi == nullptr) {
        return warn_untraced(std::string{library_path} + " has neither Open MPI's ABI, nor MPICH's, nor MPI 5's.");
    }
    void* const entry = module_entry("mpi", "lockstep_back_end_v1");
    if (entry == nullptr) {
        return warn_untraced("The back end for " + std::string{abi->title} + ", which this job's " + *mpi_name +
                             " needs, cannot be loaded (" + dlerror() +
                             "). Build Lockstep with -DLOCKSTEP_MPICC= and this MPI's mpicc.");
    }
    if (abi == &standard_abi) *mpi_name += on_standard_abi;
    // As it is loaded, the back end's C++ library sets memory aside for throwing bad_alloc. If that failed, its first
    // throw would end the job, so this one comes first.
    constexpr size_t reserve_bytes = size_t{80} << 10;
    ::operator delete(::operator new(reserve_bytes));
    for (Hook& hook : all_hooks()) {
        // RTLD_NEXT finds nothing when this library came by dlopen, as with `import lockstep.hooks`.
        void* const next = dlsym(RTLD_NEXT, hook.name);
        hook.next = reinterpret_cast<AnyFunction>(next != nullptr ? next : find_mpi_symbol(hook.name));
    }
    for (const auto& [name, built_on] : supplied_by_repair) {
        Hook& hook = *recorder().hook_named(name);
        hook.narrowed = hook.next == nullptr && !recorder().settings().repair.empty();
        if (hook.narrowed) hook.next = reinterpret_cast<AnyFunction>(find_mpi_symbol(built_on));
    }
    reinterpret_cast<BackEndEntry*>(entry)(recorder(), back_end);
    if (recorder().feed() != nullptr) start_rerun_module("lockstep_feed_v1");
}

}  // namespace

void start_rerun_module(const char* entry) {
    void* const start = module_entry("rerun", entry);
    if (start == nullptr) throw Error{dlerror()};
    reinterpret_cast<void (*)(Host&)>(start)(recorder());
}

void bind_mpi() {
    static constinit std::mutex mutex;
    const std::lock_guard lock{mutex};
    if (mpi_is_bound) return;
    // The stubs that serial builds link in the place of MPI have no profiling interface, and nothing to record.
    const void* const symbol = find_in_any_library("PMPI_Initialized");
    const bool bound = symbol != nullptr && recorder().safely([&] {
        load_back_end(module_of(symbol).dli_fname);
        return true;
    });
    if (!bound) {
        for (Hook& hook : all_hooks()) hook.handler = nullptr;
    }
    dlerror();
    mpi_is_bound = true;
}

void* find_mpi_symbol(const char* name) { return mpi_handle != nullptr ? dlsym(mpi_handle, name) : nullptr; }

std::string_view loaded_mpi_name() { return mpi_name != nullptr ? std::string_view{*mpi_name} : ""; }

AnyFunction find_hidden_function(const char* name) { return reinterpret_cast<AnyFunction>(find_in_any_library(name)); }

int report_missing_function(const char* name) {
    recorder().safely(
        [&] { recorder().warn(std::string{"The program called "} + name + ", which its MPI library does not have."); });
    return some_mpi_error;
}

const std::string& own_folder() {
    static const std::string& folder = *[] {
        char resolved[PATH_MAX];
        const std::string path = realpath(own_module().dli_fname, resolved) != nullptr ? resolved : ".";
        return new std::string{path.substr(0, path.rfind('/'))};
    }();
    return folder;
}

// A library that was preloaded by a relative path must be found before the program changes its folder.
__attribute__((constructor)) static void remember_own_folder() {
    if (own_module().dli_fname[0] != '/') static_cast<void>(own_folder());
}

}  // namespace lockstep::capture
