#pragma once

#include <bitset>
#include <string>
#include <string_view>

#include "interface/repair_names.hpp"
#include "model/fingerprint.hpp"
#include "rules/meeting.hpp"

// Decides which repairs a call gets, from its fingerprint alone.
namespace lockstep::capture::repair {

using lockstep::repair::Name;
using lockstep::repair::names;

class Repairs {
public:
    [[nodiscard]] bool has(Name name) const { return bits_[static_cast<size_t>(name)]; }
    [[nodiscard]] bool any() const { return bits_.any(); }
    void set(Name name, bool value = true) { bits_[static_cast<size_t>(name)] = value; }

private:
    std::bitset<std::size(names)> bits_;
};

struct Selection {
    Repairs allowed;
    std::string unknown_name;
};

// The two repairs that guess are added by naming them. Naming any of the others turns the rest of those off.
[[nodiscard]] Selection parse_selection(std::string_view text);

struct Library {
    bool reads_gpu_memory = false;
    bool has_large_counts = false;
};

[[nodiscard]] Repairs repairs_for(const Fingerprint& call, const Seat& seat, const Library& library, Repairs allowed);

// The basic elements in a reduction's count, or in all its counts.
[[nodiscard]] int64_t counted_elements(const Fingerprint& call);

}  // namespace lockstep::capture::repair
