#include "symbols/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "symbols/function_names.hpp"

namespace lockstep::symbols {
namespace {

constexpr int deepest_scope = 512;

int open_ordinary_file(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
}

// As libdw's standard search, without its last step, which asks a debuginfod server.
int find_local_debug_file(Dwfl_Module* module, void** user, const char* name, Dwarf_Addr base, const char* file,
                          const char* link, GElf_Word link_checksum, char** found) {
    int descriptor = dwfl_build_id_find_debuginfo(module, user, name, base, file, link, link_checksum, found);
    if (file == nullptr || link == nullptr) return descriptor;
    const std::filesystem::path folder = std::filesystem::path{file}.parent_path();
    for (const std::filesystem::path& call_site :
         {folder, folder / ".debug", "/usr/lib/debug" / folder.relative_path()}) {
        if (descriptor < 0 && call_site / link != file) descriptor = open_ordinary_file(call_site / link);
    }
    return descriptor;
}

void name_function(ResolvedFrame& frame, Dwarf_Die& function) {
    Dwarf_Attribute attribute;
    const char* symbol = dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
    const char* name = dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_name, &attribute));
    // What a compiler makes of an OpenMP region has only a mangled name.
    if (name != nullptr && std::string_view{name}.starts_with("_Z")) symbol = std::exchange(name, nullptr);
    std::string qualified = symbol != nullptr ? readable_name(symbol) : "";
    const bool is_cpp = symbol != nullptr && std::string_view{symbol}.starts_with("_Z");
    if (name != nullptr && !is_cpp && qualified.find("::") == qualified.npos) qualified = name;
    // The qualified name says more, unless templates make it unreadable.
    frame.site.function = name == nullptr || qualified.find('<') == qualified.npos ? qualified : name;
    frame.short_name = short_name(qualified);
}

std::string source_path(Dwarf_Die& unit, const char* file) {
    if (file == nullptr) return "";
    Dwarf_Attribute attribute;
    const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    return (std::filesystem::path{folder != nullptr ? folder : ""} / file).lexically_normal();
}

// Where an inlined function was called.
Site call_site(Dwarf_Die& unit, Dwarf_Die& inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files* files = nullptr;
    if (dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
        return {};
    }
    return {source_path(unit, dwarf_filesrc(files, file, nullptr, nullptr)), static_cast<int32_t>(line)};
}

template <typename Visit>
void for_each_child(Dwarf_Die& parent, const Visit& visit) {
    Dwarf_Die child;
    for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) visit(child);
}

// libdw's own search for scopes misses the procedures of a Fortran module, and functions that lie within others.
void list_functions(Dwarf_Die& scope, std::vector<Dwarf_Die>& functions, int levels_left = deepest_scope) {
    for_each_child(scope, [&](Dwarf_Die& child) {
        const bool has_code = dwarf_hasattr(&child, DW_AT_low_pc) != 0 || dwarf_hasattr(&child, DW_AT_ranges) != 0;
        if (has_code && dwarf_tag(&child) == DW_TAG_subprogram) functions.push_back(child);
        if (levels_left > 0) list_functions(child, functions, levels_left - 1);
    });
}

// Adds the calls that were inlined at an address, innermost first.
void list_inlined(Dwarf_Die& scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls,
                  int levels_left = deepest_scope) {
    for_each_child(scope, [&](Dwarf_Die& child) {
        if (levels_left == 0 || dwarf_haspc(&child, address) <= 0) return;
        list_inlined(child, address, calls, levels_left - 1);
        if (dwarf_tag(&child) == DW_TAG_inlined_subroutine) calls.push_back(child);
    });
}

// The source lines at an address, innermost first. The outermost one's function may be unnamed.
std::vector<ResolvedFrame> lines_at(Dwarf_Die& unit, std::span<Dwarf_Die> functions, Dwarf_Addr address) {
    Dwarf_Line* const line = dwarf_getsrc_die(&unit, address);
    Site site;
    if (line == nullptr || dwarf_lineno(line, &site.line) != 0 || site.line <= 0) return {};
    site.file = source_path(unit, dwarf_linesrc(line, nullptr, nullptr));
    std::vector<ResolvedFrame> sites{{site}};

    const auto function =
        std::ranges::find_if(functions, [&](Dwarf_Die& each) { return dwarf_haspc(&each, address) > 0; });
    if (function == functions.end()) return sites;
    std::vector<Dwarf_Die> inlined;
    list_inlined(*function, address, inlined);
    for (Dwarf_Die& call : inlined) {
        name_function(sites.back(), call);
        Site caller = call_site(unit, call);
        if (caller.file.empty()) return sites;
        sites.push_back({std::move(caller)});
    }
    name_function(sites.back(), *function);
    return sites;
}

}  // namespace

class DebugInfo::Module {
public:
    Module(const std::string& path, const std::string& build_id) {
        static const Dwfl_Callbacks callbacks{.find_debuginfo = find_local_debug_file,
                                              .section_address = dwfl_offline_section_address};
        session_ = dwfl_begin(&callbacks);
        std::error_code ignored;
        if (session_ == nullptr || !std::filesystem::is_regular_file(path, ignored)) return;
        module_ = dwfl_report_elf(session_, path.c_str(), path.c_str(), -1, 0, true);
        dwfl_report_end(session_, nullptr, nullptr);
        if (module_ != nullptr && !build_id.empty() && own_build_id() != build_id) module_ = nullptr;
    }
    ~Module() { dwfl_end(session_); }
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;

    // `raw` holds the module and the return address.
    const std::vector<ResolvedFrame>& frames_at(const Site& raw) {
        std::vector<ResolvedFrame>& sites = known_[raw.offset];
        if (!sites.empty()) return sites;
        if (module_ == nullptr) return sites = {{.site = raw, .module = raw.module, .native = true}};
        // The return address may already belong to the next line.
        const Dwarf_Addr call = raw.offset - 1;
        GElf_Off offset = 0;
        GElf_Sym entry{};
        const char* symbol = dwfl_module_addrinfo(module_, call, &offset, &entry, nullptr, nullptr, nullptr);
        const std::string function = symbol != nullptr && offset < entry.st_size ? readable_name(symbol) : "";
        Dwarf_Addr bias = 0;
        if (Dwarf_Die* unit = unit_at(call, bias)) {
            const auto [functions, added] = functions_.try_emplace(unit);
            if (added) list_functions(*unit, functions->second);
            sites = lines_at(*unit, functions->second, call - bias);
        }
        if (sites.empty()) {
            sites = {{.site = {.module = raw.module, .offset = function.empty() ? raw.offset : offset + 1}}};
        }
        if (sites.back().site.function.empty()) sites.back().site.function = function;
        // Debug information has no qualified name for a function that is local to its file.
        if (!function.empty()) sites.back().short_name = short_name(function);
        for (ResolvedFrame& frame : sites) {
            frame.module = raw.module;
            frame.native = true;
        }
        return sites;
    }

private:
    [[nodiscard]] std::string own_build_id() const {
        const unsigned char* bytes = nullptr;
        GElf_Addr unused = 0;
        dwfl_module_getelf(module_, &unused);
        const int length = dwfl_module_build_id(module_, &bytes, &unused);
        return length > 0 ? std::string{bytes, bytes + length} : "";
    }

    // Clang writes no index of addresses, and libdw's answer from a partial one may be a neighbouring unit.
    Dwarf_Die* unit_at(Dwarf_Addr address, Dwarf_Addr& bias) const {
        Dwarf_Die* unit = dwfl_module_addrdie(module_, address, &bias);
        if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
        for (unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
            if (dwarf_haspc(unit, address - bias) > 0) break;
        }
        return unit;
    }

    Dwfl* session_ = nullptr;
    Dwfl_Module* module_ = nullptr;
    std::unordered_map<uint64_t, std::vector<ResolvedFrame>> known_;
    std::unordered_map<const Dwarf_Die*, std::vector<Dwarf_Die>> functions_;  // by unit
};

DebugInfo::DebugInfo() = default;
DebugInfo::~DebugInfo() = default;

std::vector<ResolvedFrame> DebugInfo::resolve(const spool::Frame& frame) {
    const auto& [raw, native, build_id] = frame;
    // Native code outside any module has no file.
    if (!native) return {{.site = raw, .short_name = raw.function, .native = raw.file.empty()}};
    std::unique_ptr<Module>& module = modules_[raw.module + '\0' + build_id];
    if (!module) module = std::make_unique<Module>(raw.module, build_id);
    return module->frames_at(raw);
}

}  // namespace lockstep::symbols
