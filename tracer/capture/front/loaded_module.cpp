#include "capture/front/loaded_module.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace lockstep::capture {
namespace {

// A DT_GNU_HASH table. A bucket starts a chain of symbols; each link is a symbol's hash, odd at the chain's end.
struct GnuHash {
    explicit GnuHash(const uint32_t* table)
        : first_symbol{table[1]},
          filter{reinterpret_cast<const uint64_t*>(table + 4), table[2]},
          buckets{table + 4 + 2 * filter.size(), table[0]} {}

    [[nodiscard]] bool may_hold(uint32_t hash) const {
        return !buckets.empty() && (filter[hash / 64 & (filter.size() - 1)] >> hash % 64 & 1) != 0;
    }
    [[nodiscard]] uint32_t link(uint32_t symbol) const { return buckets.end()[symbol - first_symbol]; }

    uint32_t first_symbol;
    std::span<const uint64_t> filter;
    std::span<const uint32_t> buckets;
};

uintptr_t page_of(uintptr_t address) { return address & -getauxval(AT_PAGESZ); }

bool protect(uintptr_t start, size_t bytes, int access) {
    return mprotect(reinterpret_cast<void*>(page_of(start)), start + bytes - page_of(start), access) == 0;
}

}  // namespace

LoadedModule::LoadedModule(const dl_phdr_info& module)
    : base_{module.dlpi_addr}, segments_{module.dlpi_phdr, module.dlpi_phnum} {
    const auto dynamic = std::ranges::find(segments_, uint32_t{PT_DYNAMIC}, &ElfW(Phdr)::p_type);
    if (dynamic == segments_.end()) return;
    const Relocation* relocations = nullptr;
    size_t relocation_count = 0;
    size_t without_symbol = 0;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base_ + dynamic->p_vaddr); entry->d_tag != DT_NULL;
         ++entry) {
        // The loader has added the base, unless the section is read-only.
        const uintptr_t value = entry->d_un.d_val;
        const uintptr_t address = value < base_ ? base_ + value : value;
        switch (entry->d_tag) {
            case DT_SYMTAB: symbols_ = reinterpret_cast<Symbol*>(address); break;
            case DT_STRTAB: names_ = reinterpret_cast<const char*>(address); break;
            case DT_GNU_HASH: gnu_hash_ = reinterpret_cast<const uint32_t*>(address); break;
            case DT_HASH: old_hash_ = reinterpret_cast<const uint32_t*>(address); break;
            case DT_RELA: relocations = reinterpret_cast<const Relocation*>(address); break;
            case DT_RELASZ: relocation_count = value / sizeof(Relocation); break;
            case DT_RELACOUNT: without_symbol = value; break;
            default: break;
        }
    }
    if (relocations == nullptr) return;
    relocations_ = std::span{relocations, relocation_count}.subspan(std::min(without_symbol, relocation_count));
}

uint32_t LoadedModule::hash_of_name(std::string_view name) {
    uint32_t hash = 5381;
    for (const unsigned char letter : name) hash = hash * 33 + letter;
    return hash;
}

bool LoadedModule::defines(const char* name, uint32_t hash) const {
    const auto is_wanted = [&](const Symbol& symbol) {
        return symbol.st_shndx != SHN_UNDEF && symbol.st_value != 0 && std::strcmp(name_of(symbol), name) == 0;
    };
    if (gnu_hash_ == nullptr) return std::ranges::any_of(symbols(), is_wanted);
    const GnuHash table{gnu_hash_};
    if (!table.may_hold(hash)) return false;
    for (uint32_t index = table.buckets[hash % table.buckets.size()]; index != 0; ++index) {
        if (table.link(index) / 2 == hash / 2 && is_wanted(symbols_[index])) return true;
        if (table.link(index) % 2 == 1) break;
    }
    return false;
}

std::span<LoadedModule::Symbol> LoadedModule::symbols() const {
    if (gnu_hash_ == nullptr) return {symbols_, old_hash_ != nullptr ? old_hash_[1] : 0};
    const GnuHash table{gnu_hash_};
    uint32_t last = table.buckets.empty() ? 0 : std::ranges::max(table.buckets);
    if (last == 0) return {};
    while (table.link(last) % 2 == 0) ++last;
    return {symbols_ + table.first_symbol, symbols_ + last + 1};
}

const ElfW(Phdr) * LoadedModule::segment_at(uintptr_t address, uint32_t type) const {
    const auto found = std::ranges::find_if(segments_, [&](const ElfW(Phdr) & segment) {
        return segment.p_type == type && address - base_ - segment.p_vaddr < segment.p_memsz;
    });
    return found != segments_.end() ? &*found : nullptr;
}

void LoadedModule::overwrite(uintptr_t address, uintptr_t value) const {
    if ((segment_at(address, PT_LOAD)->p_flags & PF_W) == 0) return;
    // The loader protects only whole pages.
    const ElfW(Phdr)* const guarded = segment_at(address, PT_GNU_RELRO);
    const bool read_only = guarded != nullptr && address < page_of(base_ + guarded->p_vaddr + guarded->p_memsz);
    if (read_only && !protect(address, sizeof value, PROT_READ | PROT_WRITE)) return;
    std::memcpy(reinterpret_cast<void*>(address), &value, sizeof value);
    if (read_only) protect(address, sizeof value, PROT_READ);
}

bool LoadedModule::make_symbols_writable() const {
    const std::span<Symbol> table = symbols();
    const auto start = reinterpret_cast<uintptr_t>(table.data());
    const int executable = (segment_at(start, PT_LOAD)->p_flags & PF_X) != 0 ? PROT_EXEC : 0;
    return protect(start, table.size_bytes(), PROT_READ | PROT_WRITE | executable);
}

}  // namespace lockstep::capture
