#pragma once

#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace lockstep::capture {

// The dynamic tables of a program or library in this process. Reading them needs neither memory nor the loader, so it
// works while the loader is in the middle of a dlopen.
class LoadedModule {
public:
    using Symbol = ElfW(Sym);
    using Relocation = ElfW(Rela);

    explicit LoadedModule(const dl_phdr_info& module);

    [[nodiscard]] static uint32_t hash_of_name(std::string_view name);
    [[nodiscard]] bool defines(const char* name, uint32_t hash) const;
    [[nodiscard]] bool defines(const char* name) const { return defines(name, hash_of_name(name)); }
    // All that other modules can look up, and perhaps more.
    [[nodiscard]] std::span<Symbol> symbols() const;
    [[nodiscard]] const char* name_of(const Symbol& symbol) const { return names_ + symbol.st_name; }

    // Those of data, which is where a reference lies that code can compare with null.
    [[nodiscard]] std::span<const Relocation> relocations() const { return relocations_; }
    [[nodiscard]] const Symbol& symbol_of(const Relocation& relocation) const {
        return symbols_[ELF64_R_SYM(relocation.r_info)];
    }

    [[nodiscard]] uintptr_t base() const { return base_; }
    [[nodiscard]] bool contains(uintptr_t address) const { return segment_at(address, PT_LOAD) != nullptr; }
    // Stores a word of data, also where the loader has made it read-only after relocation.
    void overwrite(uintptr_t address, uintptr_t value) const;
    // False if the system forbids it.
    [[nodiscard]] bool make_symbols_writable() const;

private:
    [[nodiscard]] const ElfW(Phdr) * segment_at(uintptr_t address, uint32_t type) const;

    uintptr_t base_;
    std::span<const ElfW(Phdr)> segments_;
    Symbol* symbols_ = nullptr;
    const char* names_ = nullptr;
    const uint32_t* gnu_hash_ = nullptr;
    const uint32_t* old_hash_ = nullptr;
    std::span<const Relocation> relocations_;
};

// Calls `visit` with each module's dl_phdr_info, in the order of loading. No other thread can add one meanwhile.
template <typename Visit>
void for_each_module(Visit visit) {
    dl_iterate_phdr(
        [](dl_phdr_info* module, size_t /*size*/, void* visitor) {
            (*static_cast<Visit*>(visitor))(*module);
            return 0;
        },
        &visit);
}

}  // namespace lockstep::capture
