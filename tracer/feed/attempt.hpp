#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/fingerprint.hpp"
#include "model/message.hpp"
#include "model/process.hpp"

namespace lockstep::feed {

struct Address {
    std::string function;
    int32_t peer = 0;
    int64_t tag = 0;
    int64_t count = 0;
    uint8_t wildcards = 0;
};

// A call or a message, as the rerun makes it or as the record has it. The arguments must outlive it.
struct Attempt {
    const Fingerprint& arguments;
    std::optional<uint64_t> comm;  // its identity
    int64_t seq = no_seq;
    Nesting nesting = Nesting::single;
    std::optional<Address> message;
};

// Whether the recorded result is the right one for `now` too, provided that the input is the same.
[[nodiscard]] bool is_same(const Attempt& now, const Attempt& recorded);

}  // namespace lockstep::feed
