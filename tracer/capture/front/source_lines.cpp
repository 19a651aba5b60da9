// Only --payload-only needs libdw inside a job, so it is loaded only then. The functions below pass the calls on.
#include "capture/front/source_lines.hpp"

#include <dlfcn.h>

#include <mutex>

#include "capture/front/mpi_library.hpp"
#include "capture/front/process_recorder.hpp"
#include "symbols/debug_info.hpp"

namespace lockstep::capture {
namespace {

// The host's comes first, since the job may use it too, and two copies would call into each other. A wheel has its own.
void* libdw() {
    static void* const library = [] {
        if (void* const of_host = dlopen("libdw.so.1", RTLD_LAZY | RTLD_LOCAL)) return of_host;
        return dlopen((own_folder() + "/lockstep/liblockstep_dw.so").c_str(), RTLD_LAZY | RTLD_LOCAL);
    }();
    return library;
}

}  // namespace

#define LOCKSTEP_LIBDW(name)                                                                      \
    extern "C" Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {        \
        static auto* const function = reinterpret_cast<decltype(&(name))>(dlsym(libdw(), #name)); \
        return function(a, b, c, d, e, f, g, h);                                                  \
    }
LOCKSTEP_LIBDW(dwarf_attr)
LOCKSTEP_LIBDW(dwarf_attr_integrate)
LOCKSTEP_LIBDW(dwarf_child)
LOCKSTEP_LIBDW(dwarf_filesrc)
LOCKSTEP_LIBDW(dwarf_formstring)
LOCKSTEP_LIBDW(dwarf_formudata)
LOCKSTEP_LIBDW(dwarf_getsrc_die)
LOCKSTEP_LIBDW(dwarf_getsrcfiles)
LOCKSTEP_LIBDW(dwarf_hasattr)
LOCKSTEP_LIBDW(dwarf_haspc)
LOCKSTEP_LIBDW(dwarf_lineno)
LOCKSTEP_LIBDW(dwarf_linesrc)
LOCKSTEP_LIBDW(dwarf_siblingof)
LOCKSTEP_LIBDW(dwarf_tag)
LOCKSTEP_LIBDW(dwfl_begin)
LOCKSTEP_LIBDW(dwfl_build_id_find_debuginfo)
LOCKSTEP_LIBDW(dwfl_end)
LOCKSTEP_LIBDW(dwfl_module_addrdie)
LOCKSTEP_LIBDW(dwfl_module_addrinfo)
LOCKSTEP_LIBDW(dwfl_module_build_id)
LOCKSTEP_LIBDW(dwfl_module_getelf)
LOCKSTEP_LIBDW(dwfl_module_nextcu)
LOCKSTEP_LIBDW(dwfl_offline_section_address)
LOCKSTEP_LIBDW(dwfl_report_elf)
LOCKSTEP_LIBDW(dwfl_report_end)

std::vector<Site> source_lines_of(const spool::CallSite& call_site) {
    static auto& debug_info = *new symbols::DebugInfo;
    static constinit std::mutex mutex;
    const std::lock_guard lock{mutex};
    std::vector<Site> lines;
    for (const spool::Frame& frame : call_site.frames) {
        if (frame.native && libdw() == nullptr) {
            recorder().warn("Choosing calls by site needs libdw.so.1, which is not on this host.");
            continue;
        }
        for (symbols::ResolvedFrame& resolved : debug_info.resolve(frame)) lines.push_back(std::move(resolved.site));
    }
    return lines;
}

}  // namespace lockstep::capture
