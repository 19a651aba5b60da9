#include "capture/front/announcements.hpp"

#include <dlfcn.h>

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>

namespace lockstep::capture {
namespace {

struct Announcements {
    std::mutex mutex;
    std::deque<Announcement> all;  // a thread may still be using one that has been replaced
    std::map<std::tuple<Op, int64_t, Dtype>, const Announcement*> latest;
    std::map<const void*, std::string> libraries;  // by return address
};

std::atomic<bool> any_announced = false;

Announcements& announcements() {
    static Announcements& only = *new Announcements;
    return only;
}

// dladdr searches the library's symbols, which is too slow for every call.
const std::string& library_at(Announcements& known, const void* address) {
    const auto [entry, added] = known.libraries.try_emplace(address);
    if (Dl_info module{}; added && dladdr(address, &module) != 0 && module.dli_fname != nullptr)
        entry->second = module.dli_fname;
    return entry->second;
}

}  // namespace

void add_announcement(Announcement calls) {
    Announcements& known = announcements();
    const std::lock_guard lock{known.mutex};
    const Announcement& added = known.all.emplace_back(std::move(calls));
    known.latest[{added.op, added.count, added.dtype}] = &added;
    any_announced = true;
}

const Announcement* find_announcement(const Fingerprint& call, const void* return_address) {
    if (!any_announced) return nullptr;
    const Buffer* const buffer = call.primary();
    Announcements& known = announcements();
    const std::lock_guard lock{known.mutex};
    const auto found = known.latest.find(
        {call.op, buffer != nullptr ? buffer->count : 0, buffer != nullptr ? buffer->dtype() : Dtype::unknown});
    if (found == known.latest.end()) return nullptr;
    return library_at(known, return_address).starts_with(found->second->library) ? found->second : nullptr;
}

}  // namespace lockstep::capture
