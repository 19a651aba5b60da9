#include "store/chunk.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

constexpr size_t digits_in_chunk = 960;
constexpr int64_t widest_field = 19;

enum Field : uint8_t { context, seq, enter, duration, parent, wait, field_count };
using Line = std::array<uint64_t, field_count>;

// 0 for no time; else one more than how long after the entry it is.
uint64_t after_entry(const StoredCall& call, std::optional<int64_t> time_ns) {
    return time_ns ? static_cast<uint64_t>(std::max(*time_ns, call.enter_ns)) - call.enter_ns + 1 : 0;
}

size_t digits_of(uint64_t number) {
    size_t digits = 0;
    for (uint64_t power = 1; digits < widest_field && number >= power; power *= 10) ++digits;
    return digits;
}

// The range of each field over some calls.
class Ranges {
public:
    void add(const StoredCall& call) {
        cover(context, call.context);
        if (call.seq >= 0) cover(seq, call.seq);
        cover(enter, call.enter_ns);
        cover(duration, static_cast<int64_t>(after_entry(call, call.exit_ns)));
        cover(parent, call.parent_distance);
        cover(wait, static_cast<int64_t>(after_entry(call, call.wait_ns)));
    }
    [[nodiscard]] int64_t least(Field field) const { return least_[field]; }
    [[nodiscard]] const Line& widths() const { return widths_; }
    [[nodiscard]] size_t stride() const { return stride_; }

private:
    void cover(Field field, int64_t value) {
        if (seen_[field] && value >= least_[field] && value <= most_[field]) return;
        least_[field] = seen_[field] ? std::min(least_[field], value) : value;
        most_[field] = seen_[field] ? std::max(most_[field], value) : value;
        seen_[field] = true;
        const size_t width = std::max(widths_[field], digits_of(static_cast<uint64_t>(most_[field]) - least_[field]));
        stride_ += width - widths_[field];
        widths_[field] = width;
    }

    // The last three fields count from 0, and every call takes at least one digit.
    std::array<bool, field_count> seen_{false, false, false, true, true, true};
    std::array<int64_t, field_count> least_{};
    std::array<int64_t, field_count> most_{};
    Line widths_{0, 0, 1, 0, 0, 0};
    size_t stride_ = 1;
};

int64_t checksum_of(std::string_view digits, int64_t first_call, const std::array<int64_t, 3>& least,
                    const Line& ends) {
    const uint64_t sum = hash_of(spool::checksum(digits), first_call, least[context], least[seq], least[enter],
                                 ends[context], ends[seq], ends[enter], ends[duration], ends[parent]);
    return static_cast<int32_t>(sum);
}

}  // namespace

size_t calls_for_one_chunk(std::span<const StoredCall> calls) {
    Ranges ranges;
    size_t count = 0;
    for (; count < std::min(calls.size(), most_calls_in_chunk); ++count) {
        ranges.add(calls[count]);
        if ((count + 1) * ranges.stride() > digits_in_chunk) break;
    }
    return count;
}

void write_chunk(Database& database, int64_t revision, int64_t process, int64_t first_call,
                 std::span<const StoredCall> calls) {
    Ranges ranges;
    for (const StoredCall& call : calls) ranges.add(call);
    const std::array least{ranges.least(context), ranges.least(seq), ranges.least(enter)};
    Line ends;
    std::partial_sum(ranges.widths().begin(), ranges.widths().end(), ends.begin());

    std::string digits(calls.size() * ranges.stride(), '0');
    char* line = digits.data();
    for (const StoredCall& call : calls) {
        const Line values{static_cast<uint64_t>(call.context - least[context]),
                          static_cast<uint64_t>(call.seq < 0 ? 0 : call.seq - least[seq]),
                          static_cast<uint64_t>(call.enter_ns) - least[enter],
                          after_entry(call, call.exit_ns),
                          static_cast<uint64_t>(call.parent_distance),
                          after_entry(call, call.wait_ns)};
        for (size_t field = 0; field < field_count; ++field) {
            char* digit = line + ends[field];
            for (uint64_t rest = values[field]; rest > 0; rest /= 10) *--digit = static_cast<char>('0' + rest % 10);
        }
        line += ranges.stride();
    }
    database.run("REPLACE INTO chunks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {revision, process, first_call, calls.size(), least[context], least[seq], least[enter], ends[context],
                  ends[seq], ends[enter], ends[duration], ends[parent], ends[wait],
                  checksum_of(digits, first_call, least, ends), Blob{digits}});
}

void read_chunk(Rows& row, Chunk& chunk) {
    chunk.process = row.integer(0, largest_number);
    chunk.first_call = row.integer(0, largest_number);
    chunk.calls.resize(row.integer(1, most_calls_in_chunk));
    const std::array least{row.integer(0, largest_number), row.integer(0, largest_number),
                           row.integer(-longest_time_ns, longest_time_ns)};
    Line ends;
    int64_t end = 0;
    for (uint64_t& field_end : ends) field_end = end = row.integer(end, end + widest_field);
    const int64_t checksum = row.integer();
    const std::string_view digits = row.bytes();
    if (end == 0 || digits.size() != chunk.calls.size() * end ||
        checksum != checksum_of(digits, chunk.first_call, least, ends)) {
        throw Damage{"some calls do not match their checksum"};
    }

    const auto sum = [](int64_t base, uint64_t value, int64_t most) {
        if (value > static_cast<uint64_t>(most - base)) throw Damage{"a call holds an impossible number"};
        return base + static_cast<int64_t>(value);
    };
    const char* line = digits.data();
    for (StoredCall& call : chunk.calls) {
        Line values{};
        for (size_t field = 0, at = 0; field < field_count; ++field) {
            for (; at < ends[field]; ++at) values[field] = values[field] * 10 + (line[at] & 0xf);
        }
        line += end;
        call = {.context = sum(least[context], values[context], largest_number),
                .seq = sum(least[seq], values[seq], largest_number),
                .enter_ns = sum(least[enter], values[enter], longest_time_ns),
                .parent_distance = sum(0, values[parent], largest_number)};
        if (values[duration] > 0) call.exit_ns = sum(call.enter_ns, values[duration] - 1, longest_time_ns);
        if (values[wait] > 0) call.wait_ns = sum(call.enter_ns, values[wait] - 1, longest_time_ns);
    }
}

}  // namespace lockstep::store
