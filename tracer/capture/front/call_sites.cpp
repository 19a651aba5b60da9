#include "capture/front/call_sites.hpp"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "capture/front/process_recorder.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr int most_frames = 96;
constexpr size_t most_call_sites = 1 << 16;

// libunwind is far faster than the C library, but linking it would replace the unwinder for the job's exceptions.
using Backtrace = int(void**, int);
Backtrace* find_unwinder() {
    void* library = dlopen("libunwind.so.8", RTLD_LAZY | RTLD_LOCAL);
    void* function = library != nullptr ? dlsym(library, "unw_backtrace") : nullptr;
    return function != nullptr ? reinterpret_cast<Backtrace*>(function) : backtrace;
}

}  // namespace

const spool::CallSitePtr& CallSites::find(std::span<const void* const> frames) {
    uint64_t key = 0;
    for (const void* frame : frames) key = scramble(key + reinterpret_cast<uintptr_t>(frame));
    if (known_.size() >= most_call_sites) {
        recent_ = {};
        known_.clear();
    }
    const auto [call_site, is_new] = known_.try_emplace(key);
    if (is_new && frames[0] != nullptr) call_site->second = spool::make_call_site(frames);
    return call_site->second;
}

const spool::CallSitePtr& CallSites::stack(const void* return_address) {
    static Backtrace* const unwind = find_unwinder();
    void* frames[most_frames];
    void** const end = frames + std::max(unwind(frames, most_frames), 0);
    void** const first = std::find(frames, end, return_address);
    return first != end ? find({first, end}) : site(return_address);
}

Site source_line_of(const void* return_address) {
    // Only --payload-only needs libdw inside a job, so it is loaded only then.
    static void* const library = dlopen("libdw.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) {
        recorder().warn("Choosing calls by site needs libdw.so.1, which is not on this host.");
        return {};
    }
#define LOCKSTEP_LIBDW(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))
    static const Dwfl_Callbacks callbacks{.find_elf = LOCKSTEP_LIBDW(dwfl_linux_proc_find_elf),
                                          .find_debuginfo = LOCKSTEP_LIBDW(dwfl_standard_find_debuginfo)};
    static Dwfl* const session = LOCKSTEP_LIBDW(dwfl_begin)(&callbacks);
    static constinit std::mutex mutex;
    const std::lock_guard lock{mutex};
    const Dwarf_Addr address = reinterpret_cast<uintptr_t>(return_address) - 1;
    static auto& lines = *new std::unordered_map<Dwarf_Addr, Site>;
    const auto [known, is_new] = lines.try_emplace(address);
    Site& site = known->second;
    if (!is_new || session == nullptr) return site;
    LOCKSTEP_LIBDW(dwfl_report_begin)(session);
    LOCKSTEP_LIBDW(dwfl_linux_proc_report)(session, getpid());
    LOCKSTEP_LIBDW(dwfl_report_end)(session, nullptr, nullptr);
    Dwfl_Line* line = LOCKSTEP_LIBDW(dwfl_getsrc)(session, address);
    const char* file = LOCKSTEP_LIBDW(dwfl_lineinfo)(line, nullptr, &site.line, nullptr, nullptr, nullptr);
#undef LOCKSTEP_LIBDW
    if (file != nullptr) site.file = file;
    return site;
}

}  // namespace lockstep::capture
