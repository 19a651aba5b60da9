#include "store/message_chunk.hpp"

#include <algorithm>
#include <cstring>

#include "store/chunk.hpp"

namespace lockstep::store {
namespace {

using Column = MessageChunk::Column;
using Values = std::array<int64_t, MessageChunk::columns>;

// With the row's other columns, a chunk fills a page.
constexpr size_t bytes_in_chunk = 3900;
constexpr size_t most_line_digits = 26;
constexpr int64_t largest_unit_ns = 1000;
// Leaves room for the differences, and no valid argument is as large.
constexpr int64_t largest_value = int64_t{1} << 61;

int64_t bounded(int64_t value) { return std::clamp(value, -largest_value, largest_value); }

int64_t floor_divided(int64_t value, int64_t unit) { return value / unit - (value % unit < 0 ? 1 : 0); }

Values values_of(const Message& message, MessageNumber number, int64_t unit_ns) {
    const auto units = [&](int64_t time_ns) { return unit_ns == 1 ? time_ns : floor_divided(time_ns, unit_ns); };
    const bool ended = message.exit_ns != no_time;
    const int64_t enter = units(message.enter_ns);
    const int64_t exit = ended ? std::max(units(message.exit_ns), enter) : enter;
    const int64_t wait = std::max(units(std::max(message.wait_ns, message.enter_ns)), enter);
    const int64_t distance = message.wait_context - message.context;
    Values values{};
    values[Column::context] = message.context;
    values[Column::wait_context] = message.wait_context == no_context ? 0
                                   : distance < 0                     ? -2 * distance
                                                                      : 2 * distance + 1;
    values[Column::status] = static_cast<int64_t>(message.state) | (message.flags & ~Message::anchored)
                                                                       << MessageChunk::flags_shift;
    values[Column::peer] = message.peer;
    values[Column::tag] = bounded(message.tag);
    values[Column::messages_until_end] = ended ? bounded(message.messages_before_end) - number : 0;
    values[Column::calls_until_end] = ended ? bounded(message.calls_before_end) - message.next_call : 0;
    values[Column::count] = bounded(message.count);
    values[Column::unfilled] = bounded(message.unfilled_bytes);
    values[Column::next_call] = message.next_call;
    values[Column::enter] = enter;
    values[Column::exit] = ended ? exit - enter + 1 : 0;
    values[Column::wait] = message.wait_ns == no_time ? 0 : (ended ? exit - std::min(wait, exit) : wait - enter) + 1;
    return values;
}

// Fills in the entries, and returns the first line of each.
std::vector<size_t> make_legend(std::vector<Values>& lines) {
    const auto same = [](const Values& one, const Values& other) {
        return std::equal(one.begin(), one.begin() + MessageChunk::legend_columns, other.begin());
    };
    std::array<uint16_t, 2 * most_digit_lines> entries{};  // a hash table of indexes plus one
    std::vector<size_t> firsts;
    for (size_t line = 0; line < lines.size(); ++line) {
        uint64_t hash = 0;
        for (size_t column = 0; column < MessageChunk::legend_columns; ++column)
            hash = hash * 1'000'003 + lines[line][column];
        for (size_t probe = scramble(hash);; ++probe) {
            uint16_t& known = entries[probe % entries.size()];
            if (known == 0) {
                firsts.push_back(line);
                known = firsts.size();
            }
            if (!same(lines[firsts[known - 1]], lines[line])) continue;
            lines[line][Column::entry] = known - 1;
            break;
        }
    }
    return firsts;
}

// Some messages as columns, and the room that they need.
class Survey {
public:
    Survey(MessageNumber first, std::span<const Message> messages, int64_t unit_ns)
        : messages_{messages}, chunk_{.first = first, .unit_ns = unit_ns} {
        lines_.reserve(messages.size());
        for (const Message& message : messages) lines_.push_back(values_of(message, first++, unit_ns));
        entries_ = make_legend(lines_);
        const int64_t elapsed = lines_.back()[Column::enter] - lines_.front()[Column::enter];
        if (elapsed > 0 && elapsed < int64_t{1} << 50) chunk_.pace = elapsed / (std::ssize(lines_) - 1);
        for (size_t line = 0; line < lines_.size(); ++line)
            lines_[line][Column::enter] -= chunk_.pace * static_cast<int64_t>(line);
        Values most = chunk_.least = lines_.front();
        for (const Values& line : lines_) {
            for (size_t column = 0; column < line.size(); ++column) {
                chunk_.least[column] = std::min(chunk_.least[column], line[column]);
                most[column] = std::max(most[column], line[column]);
            }
        }
        std::array<uint64_t, MessageChunk::columns> spans{};
        for (size_t column = 0; column < spans.size(); ++column) spans[column] = above_least(most[column], column);
        legend_layout_ = DigitLayout::fitting(std::span{spans}.first(MessageChunk::legend_columns));
        line_layout_ = DigitLayout::fitting(std::span{spans}.subspan(MessageChunk::legend_columns));
    }

    // The unit in which the lines would be short enough, as each tenfold saves a digit of each of the three times.
    [[nodiscard]] int64_t fitting_unit_ns() const {
        int64_t unit_ns = chunk_.unit_ns;
        for (size_t digits = line_layout_.line_digits(); digits > most_line_digits && unit_ns < largest_unit_ns;
             digits -= 3)
            unit_ns *= 10;
        return unit_ns;
    }

    // The widths also serve for fewer messages.
    [[nodiscard]] MessageChunk chunk() && {
        size_t count = 0, entries = 0;
        for (; count < lines_.size(); ++count) {
            const Message& message = messages_[count];
            const size_t next_entries = entries + (entries < entries_.size() && entries_[entries] == count ? 1 : 0);
            const size_t bytes = legend_layout_.bytes_for(next_entries) + line_layout_.bytes_for(count + 1);
            if (bytes + chunk_.anchors.size() + anchor_bytes > bytes_in_chunk) break;
            entries = next_entries;
            if (message.has(Message::anchored)) add_anchor(count, message.anchor);
        }
        chunk_.legend = {legend_layout_, entries};
        chunk_.lines = {line_layout_, count};
        std::array<uint64_t, most_digit_lines> values{};
        for (size_t column = 0; column < MessageChunk::columns; ++column) {
            const bool in_legend = column < MessageChunk::legend_columns;
            for (size_t index = 0; index < (in_legend ? entries : count); ++index)
                values[index] = above_least(lines_[in_legend ? entries_[index] : index][column], column);
            (in_legend ? chunk_.legend : chunk_.lines).write_column(column % MessageChunk::legend_columns, values);
        }
        return std::move(chunk_);
    }

    static constexpr size_t anchor_bytes = sizeof(uint16_t) + sizeof(uint64_t);

private:
    [[nodiscard]] uint64_t above_least(int64_t value, size_t column) const {
        return static_cast<uint64_t>(value) - static_cast<uint64_t>(chunk_.least[column]);
    }
    void add_anchor(uint16_t line, uint64_t anchor) {
        chunk_.anchors.append(reinterpret_cast<const char*>(&line), sizeof line);
        chunk_.anchors.append(reinterpret_cast<const char*>(&anchor), sizeof anchor);
    }

    std::span<const Message> messages_;
    MessageChunk chunk_;
    std::vector<Values> lines_;
    std::vector<size_t> entries_;
    DigitLayout legend_layout_, line_layout_;
};

int64_t time_from(int64_t units, int64_t unit_ns) {
    if (units < -longest_time_ns / unit_ns || units > longest_time_ns / unit_ns) throw Damage{"a time is out of range"};
    return units * unit_ns;
}

Message message_of(const Values& values, MessageNumber number, int64_t unit_ns) {
    const int64_t status = values[Column::status], wait_context = values[Column::wait_context];
    const int64_t enter = values[Column::enter], exit = values[Column::exit], wait = values[Column::wait];
    Message message{.state = static_cast<MessageState>(status % (1 << MessageChunk::flags_shift)),
                    .flags = static_cast<uint8_t>(status >> MessageChunk::flags_shift & ~Message::anchored),
                    .peer = static_cast<int32_t>(values[Column::peer]),
                    .tag = values[Column::tag],
                    .count = values[Column::count],
                    .context = values[Column::context],
                    .enter_ns = time_from(enter, unit_ns),
                    .next_call = values[Column::next_call],
                    .unfilled_bytes = values[Column::unfilled],
                    .messages_before_end = number + values[Column::messages_until_end],
                    .calls_before_end = values[Column::next_call] + values[Column::calls_until_end]};
    if (message.state > last_of(MessageState{}) || message.context < 0 || message.next_call < 0)
        throw Damage{"a message holds an impossible number"};
    if (wait_context != 0)
        message.wait_context = message.context + (wait_context % 2 == 0 ? -wait_context / 2 : wait_context / 2);
    if (exit != 0) message.exit_ns = time_from(enter + exit - 1, unit_ns);
    if (wait != 0) message.wait_ns = time_from(enter + (exit != 0 ? exit - wait : wait - 1), unit_ns);
    return message;
}

}  // namespace

MessageChunk MessageChunk::of(MessageNumber first, std::span<const Message> messages) {
    messages = messages.first(std::min(messages.size(), most_digit_lines));
    Survey exact{first, messages, 1};
    const int64_t unit_ns = exact.fitting_unit_ns();
    return unit_ns == 1 ? std::move(exact).chunk() : Survey{first, messages, unit_ns}.chunk();
}

int64_t MessageChunk::checksum() const {
    uint64_t sum = hash_of(first, unit_ns, pace, legend.checksum(), lines.checksum(), spool::checksum(anchors));
    for (const int64_t value : least) sum = hash_of(sum, value);
    return static_cast<int32_t>(sum);
}

std::vector<Message> MessageChunk::decode() const {
    std::vector<std::array<uint64_t, most_digit_lines>> digits(columns);
    for (size_t column = 0; column < columns; ++column) {
        const DigitTable& table = column < legend_columns ? legend : lines;
        table.read_column(column % legend_columns, 0, std::span{digits[column]}.first(table.lines()));
    }
    std::vector<Message> messages;
    messages.reserve(lines.lines());
    for (size_t line = 0; line < lines.lines(); ++line) {
        const size_t index = checked_sum(0, digits[entry][line], static_cast<int64_t>(legend.lines()) - 1);
        Values values{};
        for (size_t column = 0; column < columns; ++column) {
            const uint64_t paced = column == enter ? static_cast<uint64_t>(pace) * line : 0;
            values[column] = bounded(static_cast<int64_t>(
                static_cast<uint64_t>(least[column]) + digits[column][column < legend_columns ? index : line] + paced));
        }
        messages.push_back(message_of(values, first + std::ssize(messages), unit_ns));
    }
    for (size_t at = 0; at + Survey::anchor_bytes <= anchors.size(); at += Survey::anchor_bytes) {
        uint16_t line = 0;
        std::memcpy(&line, &anchors[at], sizeof line);
        if (line >= messages.size()) throw Damage{"a message holds an impossible number"};
        std::memcpy(&messages[line].anchor, &anchors[at + sizeof line], sizeof(uint64_t));
        messages[line].flags |= Message::anchored;
    }
    return messages;
}

}  // namespace lockstep::store
