// Programs choose their path by the functions that they find, so a hook can be found only while some loaded library has
// the function behind it. The others have the value 0 in this library's symbol table, which makes the loader pass them
// over: dlsym fails and a weak reference is null, just as without the tracer.
//
// __gmon_start__ tells when to look. It is the profiler's entry, which every library's start-up code refers to weakly
// and calls if it exists. The first such call comes before any constructor of the program's libraries. From then on the
// symbol is an IFUNC, so that a dlopen calls its resolver after mapping the new libraries and before binding their
// functions. It cannot be one from the start, when the loader relocates other libraries before this one.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "capture/front/loaded_module.hpp"
#include "capture/front/mpi_library.hpp"
#include "interface/variables.hpp"

namespace lockstep::capture {
namespace {

struct HiddenHook {
    LoadedModule::Symbol* symbol = nullptr;
    uintptr_t value = 0;
    const char* needs = nullptr;  // the function that a library must have
    uint32_t hash = 0;
};

// No constructor has run when these are first used. for_each_module's lock guards them.
constinit std::array<HiddenHook, 2048> hidden_storage;
constinit std::span<HiddenHook> hidden;
constinit unsigned long long modules_seen = 0;
constinit bool started = false;

bool is_nccl_profiler(std::string_view name) { return name.starts_with("ncclProfiler_v"); }

bool is_nccl_hook(std::string_view name) { return name.starts_with("nccl") && !is_nccl_profiler(name); }

bool has_nccl_profiler(const LoadedModule& module) {
    char name[] = "ncclProfiler_v1";
    for (char& version = name[sizeof name - 2]; version <= '9'; ++version) {
        if (module.defines(name)) return true;
    }
    return false;
}

bool is_mpi_hook(std::string_view name) {
    return name.starts_with("MPI") || name.starts_with("PMPI") || name.starts_with("mpi");
}

const char* function_behind(const char* hook) {
    const char* const repair = std::getenv(variable::repair);
    if (repair == nullptr || *repair == '\0' || std::strcmp(repair, "0") == 0) return hook;
    const auto* const supplied = std::ranges::find(supplied_by_repair, hook, &SuppliedFunction::name);
    return supplied != std::end(supplied_by_repair) ? supplied->built_on : hook;
}

void reveal_hooks_for(const LoadedModule& library) {
    const auto end = std::remove_if(hidden.begin(), hidden.end(), [&](const HiddenHook& hook) {
        if (!library.defines(hook.needs, hook.hash)) return false;
        hook.symbol->st_value = hook.value;
        return true;
    });
    hidden = {hidden.begin(), end};
}

// The program itself does not count. What it defines is found before the hooks anyway, and may look for the next.
void look_at_new_libraries() {
    for_each_module([](const dl_phdr_info& first) {
        const unsigned long long added = first.dlpi_adds - std::exchange(modules_seen, first.dlpi_adds);
        if (added == 0) return;
        size_t count = 0;
        for_each_module([&](const dl_phdr_info& /*module*/) { ++count; });
        size_t index = 0;
        for_each_module([&](const dl_phdr_info& module) {
            if (index > 0 && index + added >= count) reveal_hooks_for(LoadedModule{module});
            ++index;
        });
    });
}

// At start-up, references were bound before any hook could be hidden.
void unbind_weak_references(const LoadedModule& module, const LoadedModule& own) {
    for (const LoadedModule::Relocation& relocation : module.relocations()) {
        const LoadedModule::Symbol& symbol = module.symbol_of(relocation);
        if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) continue;
        if (!is_mpi_hook(module.name_of(symbol)) && !is_nccl_hook(module.name_of(symbol))) continue;
        const uintptr_t call_site = module.base() + relocation.r_offset;
        uintptr_t bound = 0;
        std::memcpy(&bound, reinterpret_cast<const void*>(call_site), sizeof bound);
        if (std::ranges::count(hidden, bound - relocation.r_addend - own.base(), &HiddenHook::value) > 0) {
            module.overwrite(call_site, relocation.r_addend);
        }
    }
}

void do_nothing() {}

// Not null, since start-up code that has seen the plain function may still call this one through a lazy binding.
auto resolve_profiler_entry() -> void (*)() {
    look_at_new_libraries();
    return do_nothing;
}

// Where libraries that come later cannot be seen, their hooks must stay, or their calls would be lost.
void hide_absent_functions(bool sees_later_libraries) {
    if (std::exchange(started, true)) return;
    std::optional<LoadedModule> own;
    bool has_mpi = false;
    bool has_other_profiler = false;
    for_each_module([&](const dl_phdr_info& info) {
        const LoadedModule module{info};
        const bool is_own = module.contains(reinterpret_cast<uintptr_t>(&started));
        if (is_own) own = module;
        has_other_profiler = has_other_profiler || (!is_own && has_nccl_profiler(module));
        has_mpi = has_mpi || module.defines("PMPI_Initialized");
    });
    if (!own || !own->make_symbols_writable()) return;
    size_t count = 0;
    for (LoadedModule::Symbol& symbol : own->symbols()) {
        const char* const name = own->name_of(symbol);
        if (std::strcmp(name, "__gmon_start__") == 0) {
            symbol.st_value = reinterpret_cast<uintptr_t>(resolve_profiler_entry) - own->base();
            symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC);
        }
        // NCCL takes the newest version that it finds, and that must be the program's own.
        if (has_other_profiler && is_nccl_profiler(name)) symbol.st_value = 0;
        const bool hides =
            is_mpi_hook(name) ? sees_later_libraries || has_mpi : sees_later_libraries && is_nccl_hook(name);
        if (!hides || count == hidden_storage.size()) continue;
        const char* const needs = function_behind(name);
        hidden_storage[count++] = {&symbol, std::exchange(symbol.st_value, 0), needs,
                                   LoadedModule::hash_of_name(needs)};
    }
    hidden = std::span{hidden_storage}.first(count);
    look_at_new_libraries();
    for_each_module([&](const dl_phdr_info& module) { unbind_weak_references(LoadedModule{module}, *own); });
}

// A program that was built with -pg has a __gmon_start__ of its own.
__attribute__((constructor)) void hide_without_profiler_entry() { hide_absent_functions(false); }

}  // namespace
}  // namespace lockstep::capture

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
    // A library that does not need the C library may start before it.
    if (environ != nullptr) lockstep::capture::hide_absent_functions(true);
}
