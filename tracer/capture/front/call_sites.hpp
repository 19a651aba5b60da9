#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "spool/call_site.hpp"

namespace lockstep::capture {

// One thread's call sites and stacks, each made once.
class CallSites {
public:
    [[nodiscard]] const spool::CallSitePtr& site(const void* return_address) {
        Recent& recent = recent_[(reinterpret_cast<uintptr_t>(return_address) >> 3) % recent_.size()];
        if (recent.call_site == nullptr || recent.address != return_address) {
            recent = {return_address, &find({&return_address, 1})};
        }
        return *recent.call_site;
    }
    // The current stack, from the frame with this return address outwards.
    [[nodiscard]] const spool::CallSitePtr& stack(const void* return_address);

private:
    struct Recent {
        const void* address = nullptr;
        const spool::CallSitePtr* call_site = nullptr;
    };
    const spool::CallSitePtr& find(std::span<const void* const> frames);

    std::array<Recent, 64> recent_;
    std::unordered_map<uint64_t, spool::CallSitePtr> known_;
};

// The file and line of a call, from the debug information; empty without any. This is slow.
[[nodiscard]] Site source_line_of(const void* return_address);

}  // namespace lockstep::capture
