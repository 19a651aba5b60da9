#include "spool/codec.hpp"

#include <gtest/gtest.h>

namespace lockstep::spool {

struct Grown {
    std::string first;
    uint64_t number = 0;
    int64_t later_number = 0;
    std::string later_text;
};
LOCKSTEP_LAYOUT(Grown, x.first, x.number, added(x.later_number, x.later_text));

namespace {

// The encoder changes its way of keeping bytes on the way through these lengths.
TEST(Codec, AddedFieldsFollowTheValueAtAnyLength) {
    for (size_t length = 0; length < 600; ++length) {
        const Grown value{std::string(length, 'a'), uint64_t{1} << length % 64, -(int64_t{1} << length % 63),
                          std::string(length % 300, 'b')};
        const std::vector<Addition> additions{{0, {encode(value.later_number), encode(value.later_text)}}};
        const std::string bytes = encode(value);
        ASSERT_EQ(bytes, encode(value.first) + encode(value.number) + encode(additions));
        const auto [first, number, later_number, later_text] = decode<Grown>(bytes);
        ASSERT_EQ(std::tie(first, number, later_number, later_text),
                  std::tie(value.first, value.number, value.later_number, value.later_text));
    }
}

}  // namespace
}  // namespace lockstep::spool
