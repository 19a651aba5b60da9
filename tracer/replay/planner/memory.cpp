#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "model/error.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"
#include "replay/plan/layout.hpp"
#include "replay/planner/draft.hpp"

namespace lockstep::replay {
namespace {

// Sums of sizes from a trace can pass any integer's range.
using Bytes = double;

constexpr Bytes process_bytes = 24e6;
// Checking a result takes a packed copy, the right result, an input and the tolerances.
constexpr Bytes copies_to_check = 5;
// Sparse buffers take no memory for their gaps, but they do take addresses.
constexpr int64_t most_address_space = int64_t{1} << 44;

Bytes available_memory() {
    Bytes bytes = static_cast<Bytes>(sysconf(_SC_PHYS_PAGES)) * static_cast<Bytes>(sysconf(_SC_PAGESIZE));
    std::ifstream memory_info{"/proc/meminfo"};
    for (std::string word; memory_info >> word;) {
        if (Bytes kibibytes = 0; word == "MemAvailable:" && memory_info >> kibibytes) bytes = kibibytes * 1024;
    }
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
        if (Bytes limit = 0; std::ifstream{path} >> limit) bytes = std::min(bytes, limit);
    }
    return bytes;
}

struct Need {
    Bytes held = 0;     // from the start of a call to its end
    Bytes passing = 0;  // while its input is made or its result is checked
};

Need need_of(const Plan& plan, Step step) {
    const Collective& collective = plan.collectives[step.collective];
    const Call& call = plan.call_of(step);
    const Seat seat = plan.seat_of(step);
    Need need;
    for (const Side side : {Side::send, Side::recv}) {
        const Footprint footprint = footprint_of(plan.arguments[call.passed], side, seat, collective.by_index);
        const bool too_wide = footprint.span.extent > most_address_space;
        need.held += static_cast<Bytes>(too_wide ? footprint.span.extent : footprint.resident_bytes);
        need.passing = std::max(
            need.passing,
            copies_to_check * static_cast<Bytes>(layout_of(plan.arguments[call.passed], side, seat).signature().bytes));
        // Data of mixed dtypes takes an ElementRun for each element, in the passed and in the right arguments.
        for (const uint32_t arguments : {call.passed, call.right}) {
            const Signature content =
                arguments == no_id ? Signature{} : layout_of(plan.arguments[arguments], side, seat).signature();
            if (content.dtype == Dtype::mixed) {
                need.held += static_cast<Bytes>(content.elements) * sizeof(ElementRun) * seat.size;
            }
        }
    }
    return need;
}

std::string size_text(Bytes bytes) { return bytes_text(static_cast<int64_t>(std::min(bytes, 9e18))); }

}  // namespace

bool fits_in_memory(int64_t bytes, int32_t ranks, const Request& request) {
    return (2 + copies_to_check) * static_cast<Bytes>(bytes) * (request.this_machine ? ranks : 1) < available_memory();
}

void check_memory(const Plan& plan, const Request& request) {
    std::unordered_map<uint64_t, Need> needs;
    // Every rank reads the whole plan.
    Bytes plan_bytes = 0;
    for (const Collective& collective : plan.collectives) {
        plan_bytes +=
            static_cast<Bytes>(sizeof collective + collective.calls.size() * (sizeof(Call) + 2 * sizeof(Step)));
    }
    Bytes total = 0;
    Bytes largest = 0;
    uint32_t largest_collective = no_id;
    for (const std::vector<Step>& script : plan.scripts) {
        Bytes held = 0;
        Bytes peak = 0;
        for (const Step step : script) {
            const Call& call = plan.call_of(step);
            const Collective& collective = plan.collectives[step.collective];
            const uint64_t key = hash_of(call.passed, call.right, collective.comm, step.call, collective.by_index,
                                         collective.is_message);
            if (!needs.contains(key)) needs.emplace(key, need_of(plan, step));
            const Need need = needs.at(key);
            const Form form = plan.arguments[call.passed].form;
            if (!step.wait && form != Form::persistent_start) held += need.held;
            peak = std::max(peak, held + need.passing);
            if (form == Form::blocking || (form == Form::nonblocking && step.wait)) held -= need.held;
            if (need.held + need.passing <= largest) continue;
            largest = need.held + need.passing;
            largest_collective = step.collective;
        }
        total = request.this_machine ? total + peak + process_bytes + plan_bytes : std::max(total, peak);
    }
    const Bytes available = available_memory();
    if (total <= available) return;
    const std::string culprit =
        largest_collective == no_id
            ? ""
            : fmt::format(" (the largest call is {})", plan.name_of(plan.collectives[largest_collective]));
    throw Error{
        fmt::format("the replay needs {} of memory{}, and {} is available; use fewer ranks (--ranks), a smaller "
                    "count (--set count=N) or a larger machine (--launcher)",
                    size_text(total), culprit, size_text(available))};
}

}  // namespace lockstep::replay
