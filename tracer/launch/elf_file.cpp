#include "launch/elf_file.hpp"

#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <sstream>

#include "launch/job.hpp"

namespace lockstep {
namespace {

using ElfHandle = std::unique_ptr<Elf, decltype(&elf_end)>;

ElfHandle open_elf(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return {nullptr, elf_end};
    elf_version(EV_CURRENT);
    ElfHandle elf{elf_begin(file, ELF_C_READ_MMAP, nullptr), elf_end};
    if (elf_kind(elf.get()) != ELF_K_ELF || elf_cntl(elf.get(), ELF_C_FDREAD) != 0) elf.reset();
    close(file);
    return elf;
}

std::string_view bytes_of(Elf* elf) {
    size_t size = 0;
    const char* bytes = elf_rawfile(elf, &size);
    return {bytes, bytes != nullptr ? size : 0};
}

std::string loader_of(Elf* elf) {
    const std::string_view bytes = bytes_of(elf);
    GElf_Phdr segment{};
    for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
        if (segment.p_type != PT_INTERP || segment.p_offset >= bytes.size()) continue;
        const std::string_view text = bytes.substr(segment.p_offset, segment.p_filesz);
        return std::string{text.substr(0, text.find('\0'))};
    }
    return {};
}

void find_symbols(Elf* elf, const std::set<std::string>& wanted, ElfFile& found) {
    for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr; section = elf_nextscn(elf, section)) {
        GElf_Shdr header{};
        gelf_getshdr(section, &header);
        if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
        Elf_Data* table = elf_getdata(section, nullptr);
        GElf_Sym symbol{};
        for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
            const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name == nullptr || !wanted.contains(name)) continue;
            (symbol.st_shndx == SHN_UNDEF ? found.imported : found.defined).insert(name);
        }
    }
}

}  // namespace

std::optional<ElfFile> read_elf(const std::string& path, const std::set<std::string>& symbols) {
    const ElfHandle elf = open_elf(path);
    GElf_Ehdr header{};
    if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
    ElfFile found{.machine = header.e_machine,
                  .bits = gelf_getclass(elf.get()) == ELFCLASS32 ? 32 : 64,
                  .loader = loader_of(elf.get())};
    if (!symbols.empty()) find_symbols(elf.get(), symbols, found);
    return found;
}

bool file_holds_text(const std::string& path, std::string_view text) {
    const ElfHandle elf = open_elf(path);
    const std::string_view bytes = elf ? bytes_of(elf.get()) : "";
    return memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
}

std::vector<NeededLibrary> needed_libraries(const std::string& path) {
    // Runs this program's own loader. The one that the file names could be any program.
    const std::optional<ElfFile> self = read_elf("/proc/self/exe");
    if (!self || self->loader.empty()) return {};
    Job loader{{.command = {self->loader, path.starts_with('/') ? path : "./" + path},
                .environment = {{"LD_TRACE_LOADED_OBJECTS", "1"}, {"LD_PRELOAD", std::nullopt}},
                .capture_output = true}};
    loader.wait();

    // Each line is "\tNAME => PATH (ADDRESS)" or "\tNAME => not found".
    std::vector<NeededLibrary> libraries;
    std::istringstream lines{loader.standard_output()};
    for (std::string line; std::getline(lines >> std::ws, line);) {
        const size_t arrow = line.find(" => ");
        if (arrow == std::string::npos) continue;
        const std::string place = line.substr(arrow + 4);
        libraries.push_back({line.substr(0, arrow), place == "not found" ? "" : place.substr(0, place.rfind(" ("))});
    }
    return libraries;
}

}  // namespace lockstep
