#include "capture/stacks/module_map.hpp"

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace lockstep::capture {
namespace {

using Module = ModuleMap::Module;

std::string link_target(const char* link) {
    std::string path(PATH_MAX, '\0');
    path.resize(std::max<ssize_t>(readlink(link, path.data(), path.size()), 0));
    return path;
}

// The fold runs in another folder, so the path must be absolute.
std::string path_of(CheckedMemory& memory, const Module& module) {
    const std::string name = memory.text(module.name, PATH_MAX);
    if (name.empty()) return link_target("/proc/thread-self/exe");
    return name.starts_with('/') || name.find('/') == name.npos ? name
                                                                : link_target("/proc/thread-self/cwd") + "/" + name;
}

std::string build_id_in(CheckedMemory& memory, uintptr_t base, const ElfW(Phdr) & notes) {
    constexpr size_t longest_id = 256;
    const uintptr_t padding = notes.p_align == 8 ? 7 : 3;
    for (Cursor cursor{&memory, base + notes.p_vaddr}; cursor.address < base + notes.p_vaddr + notes.p_memsz;) {
        const auto note = cursor.get<ElfW(Nhdr)>();
        if (cursor.failed) break;
        const uintptr_t content = (cursor.address + note.n_namesz + padding) & ~padding;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU && note.n_descsz <= longest_id) {
            std::string id(note.n_descsz, '\0');
            return memory.read(content, id.data(), id.size()) ? id : "";
        }
        cursor.address = (content + note.n_descsz + padding) & ~padding;
    }
    return "";
}

}  // namespace

ModuleMap::ModuleMap(CheckedMemory& memory) : memory_{memory} {
    constexpr size_t most_modules = 8192;
    for (const link_map* next = _r_debug.r_map; next != nullptr && modules_.size() < most_modules;) {
        const std::optional<link_map> entry = memory.get<link_map>(reinterpret_cast<uintptr_t>(next));
        if (!entry) break;
        modules_.push_back({entry->l_addr, reinterpret_cast<uintptr_t>(entry->l_name), modules_.empty()});
        next = entry->l_next;
    }
    std::ranges::sort(modules_, {}, &Module::base);
}

const Module* ModuleMap::at(uintptr_t address) {
    const auto above = std::ranges::upper_bound(modules_, address, {}, &Module::base);
    if (above == modules_.begin()) return nullptr;
    Module& module = above[-1];
    if (!std::exchange(module.described, true)) describe(module);
    return address < module.end ? &module : nullptr;
}

void ModuleMap::describe(Module& module) {
    Cursor segments{&memory_, getauxval(AT_PHDR)};
    size_t count = getauxval(AT_PHNUM);
    if (!module.is_program) {
        const std::optional<ElfW(Ehdr)> header = memory_.get<ElfW(Ehdr)>(module.base);
        if (!header) return;
        segments.address = module.base + header->e_phoff;
        count = header->e_phnum;
    }
    for (; count > 0 && !segments.failed; --count) {
        const auto segment = segments.get<ElfW(Phdr)>();
        if (segment.p_type == PT_LOAD)
            module.end = std::max(module.end, module.base + segment.p_vaddr + segment.p_memsz);
        if (segment.p_type == PT_GNU_EH_FRAME) module.frame_index = module.base + segment.p_vaddr;
        if (segment.p_type == PT_NOTE && module.build_id.empty())
            module.build_id = build_id_in(memory_, module.base, segment);
    }
    module.path = path_of(memory_, module);
}

}  // namespace lockstep::capture
