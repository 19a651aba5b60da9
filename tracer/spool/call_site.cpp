#include "spool/call_site.hpp"

#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "model/hash.hpp"

namespace lockstep::spool {
namespace {

std::string build_id_of(const dl_phdr_info& module) {
    for (const ElfW(Phdr) & segment : std::span{module.dlpi_phdr, module.dlpi_phnum}) {
        if (segment.p_type != PT_NOTE) continue;
        const char* notes = reinterpret_cast<const char*>(module.dlpi_addr + segment.p_vaddr);
        const size_t padding = segment.p_align == 8 ? 7 : 3;
        for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
            ElfW(Nhdr) note{};
            std::memcpy(&note, notes + at, sizeof note);
            const size_t content = (at + sizeof note + note.n_namesz + padding) & ~padding;
            if (content + note.n_descsz > segment.p_memsz) break;
            if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU) {
                return {notes + content, note.n_descsz};
            }
            at = (content + note.n_descsz + padding) & ~padding;
        }
    }
    return "";
}

// The fold runs in another folder, so the path must be absolute.
std::string path_of(const dl_phdr_info& module) {
    const std::string_view name = module.dlpi_name;
    if (name.starts_with('/')) return std::string{name};
    if (name.empty()) {
        static char program[PATH_MAX];
        static const bool found = realpath("/proc/self/exe", program) != nullptr;
        return found ? program : "";
    }
    char path[PATH_MAX];
    return realpath(module.dlpi_name, path) != nullptr ? path : std::string{name};
}

// Turns the absolute address in a frame into one within its module.
int locate(dl_phdr_info* module, size_t /*size*/, void* frame_pointer) {
    Frame& frame = *static_cast<Frame*>(frame_pointer);
    const uint64_t offset = frame.site.offset - module->dlpi_addr;
    for (const ElfW(Phdr) & segment : std::span{module->dlpi_phdr, module->dlpi_phnum}) {
        if (segment.p_type != PT_LOAD || offset - 1 - segment.p_vaddr >= segment.p_memsz) continue;
        frame.site.module = path_of(*module);
        frame.site.offset = offset;
        frame.build_id = build_id_of(*module);
        return 1;
    }
    return 0;
}

}  // namespace

std::vector<Frame> frames_at(std::span<const void* const> return_addresses) {
    std::vector<Frame> frames;
    for (const void* address : return_addresses) {
        Frame& frame = frames.emplace_back();
        frame.site = {.offset = reinterpret_cast<uintptr_t>(address), .role = FrameRole::inner};
        frame.native = dl_iterate_phdr(locate, &frame) != 0;
    }
    return frames;
}

CallSitePtr make_call_site(std::vector<Frame> frames) {
    if (frames.empty()) return nullptr;
    auto call_site = std::make_shared<CallSite>();
    for (const auto& [site, native, build_id] : frames) {
        call_site->identity = hash_of(call_site->identity, hash_text(site.file), site.line, hash_text(site.function),
                                      hash_text(site.module), site.offset, native, hash_text(build_id));
    }
    call_site->frames = std::move(frames);
    return call_site;
}

CallSitePtr make_call_site(std::span<const void* const> return_addresses) {
    return make_call_site(frames_at(return_addresses));
}

CallSitePtr make_call_site(std::span<const Site> frames) {
    std::vector<Frame> interpreted;
    for (const Site& site : frames) interpreted.push_back({.site = site});
    return make_call_site(std::move(interpreted));
}

}  // namespace lockstep::spool
