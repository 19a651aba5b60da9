#include "store/chunk.hpp"

#include <algorithm>
#include <array>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

// With the row's other columns, two chunks fill a page.
constexpr size_t digits_in_chunk = 2 * 1970;

uint64_t after_entry(const StoredCall& call, int64_t time_ns) {
    return time_ns == no_time ? 0 : static_cast<uint64_t>(std::max(time_ns, call.enter_ns)) - call.enter_ns + 1;
}

struct Range {
    int64_t least = std::numeric_limits<int64_t>::max();
    int64_t most = std::numeric_limits<int64_t>::min();

    void cover(int64_t value) {
        least = std::min(least, value);
        most = std::max(most, value);
    }
    [[nodiscard]] uint64_t span() const { return static_cast<uint64_t>(most) - least; }
};

// The legend and the widths that some calls need. They also serve for fewer of those calls, from the first.
class Survey {
public:
    explicit Survey(std::span<const StoredCall> calls) : calls_{calls} {
        constexpr int64_t longest_paced_ns = int64_t{1} << 50;
        const int64_t elapsed_ns = calls.back().enter_ns - calls.front().enter_ns;
        if (elapsed_ns > 0 && elapsed_ns < longest_paced_ns) pace_ns_ = elapsed_ns / (std::ssize(calls) - 1);
        uint64_t exit = 0, parent = 0, wait = 0, seq = 0;
        for (size_t index = 0; index < calls.size(); ++index) {
            const StoredCall& call = calls[index];
            entry_of_call_[index] = enter_in_legend(call.context);
            legend_[entry_of_call_[index]].seqs.cover(call.seq);
            offsets_.cover(offset_ns(index));
            exit = std::max(exit, after_entry(call, call.exit_ns));
            parent = std::max<uint64_t>(parent, call.parent_distance);
            wait = std::max(wait, after_entry(call, call.wait_ns));
        }
        for (const Entry& entry : legend_) {
            contexts_.cover(entry.context);
            least_seqs_.cover(entry.seqs.least);
            seq = std::max(seq, entry.seqs.span());
        }
        legend_layout_ = DigitLayout::fitting({contexts_.span(), least_seqs_.span()});
        line_layout_ = DigitLayout::fitting({legend_.size() - 1, seq, offsets_.span(), exit, parent, wait});
    }

    [[nodiscard]] size_t calls_that_fit() const {
        size_t count = 0;
        for (size_t entries = 0; count < calls_.size(); ++count) {
            entries = std::max<size_t>(entries, entry_of_call_[count] + 1);
            if ((count + 1) * line_layout_.stride() + entries * legend_layout_.stride() > digits_in_chunk) break;
        }
        return count;
    }

    [[nodiscard]] Chunk chunk(int64_t first_call, size_t count) const {
        const size_t entries = *std::max_element(entry_of_call_.begin(), entry_of_call_.begin() + count) + 1;
        Chunk chunk{first_call, contexts_.least,           least_seqs_.least,    offsets_.least,
                    pace_ns_,   {legend_layout_, entries}, {line_layout_, count}};
        for (const Entry& entry : std::span{legend_}.first(entries)) {
            chunk.legend.append({static_cast<uint64_t>(entry.context - contexts_.least),
                                 static_cast<uint64_t>(entry.seqs.least - least_seqs_.least)});
        }
        for (size_t index = 0; index < count; ++index) {
            const StoredCall& call = calls_[index];
            const uint64_t entry = entry_of_call_[index];
            chunk.lines.append({entry, static_cast<uint64_t>(call.seq - legend_[entry].seqs.least),
                                static_cast<uint64_t>(offset_ns(index)) - offsets_.least,
                                after_entry(call, call.exit_ns), static_cast<uint64_t>(call.parent_distance),
                                after_entry(call, call.wait_ns)});
        }
        return chunk;
    }

private:
    struct Entry {
        int64_t context = 0;
        Range seqs;
    };

    [[nodiscard]] int64_t offset_ns(size_t index) const {
        return calls_[index].enter_ns - static_cast<int64_t>(index) * pace_ns_;
    }

    uint16_t enter_in_legend(int64_t context) {
        for (auto probe = static_cast<size_t>(context);; ++probe) {
            uint16_t& known = entries_by_context_[probe % entries_by_context_.size()];
            if (known == 0) {
                legend_.push_back({context});
                known = legend_.size();
            }
            if (legend_[known - 1].context == context) return known - 1;
        }
    }

    std::span<const StoredCall> calls_;
    int64_t pace_ns_ = 0;
    std::vector<Entry> legend_;
    std::array<uint16_t, 2 * most_calls_in_chunk> entries_by_context_{};  // a hash table of indexes plus one
    std::array<uint16_t, most_calls_in_chunk> entry_of_call_{};
    Range contexts_, least_seqs_, offsets_;
    DigitLayout legend_layout_, line_layout_;
};

int64_t checksum_of(const Chunk& chunk) {
    const auto sum = [](const DigitTable& table) {
        return hash_of(spool::checksum(table.bytes()), table.lines(), table.layout().packed());
    };
    return static_cast<int32_t>(hash_of(chunk.first_call, chunk.least_context, chunk.least_seq, chunk.start_ns,
                                        chunk.pace_ns, sum(chunk.legend), sum(chunk.lines)));
}

#define LOCKSTEP_SELECT_CHUNKS                                                                                      \
    "SELECT first_call, least_context, least_seq, start_ns, pace_ns, legend_layout, entries, legend, line_layout, " \
    "calls, lines, checksum FROM chunks "

Chunk read_chunk(Rows& row) {
    const auto table = [&](size_t columns) {
        const DigitLayout layout = DigitLayout::unpacked(row.integer(), columns);
        const auto lines = static_cast<size_t>(row.integer(1, most_calls_in_chunk));
        return DigitTable{layout, lines, row.bytes()};
    };
    Chunk chunk{
        row.integer(0, largest_number), row.integer(0, largest_number), row.integer(0, largest_number), row.integer(),
        row.integer(0, largest_number), table(Chunk::legend_columns),   table(Chunk::line_columns)};
    if (row.integer() != checksum_of(chunk)) throw Damage{"some calls do not match their checksum"};
    return chunk;
}

}  // namespace

Chunk Chunk::of(int64_t first_call, std::span<const StoredCall> calls, size_t expected_count) {
    const size_t most = std::min(calls.size(), most_calls_in_chunk);
    size_t count = std::clamp<size_t>(expected_count, 1, most);
    for (bool may_grow = count < most;; may_grow = false) {
        const Survey survey{calls.first(count)};
        const size_t fitting = survey.calls_that_fit();
        if (fitting == count && may_grow) {
            count = most;
        } else if (fitting < count * 3 / 4) {
            // The calls that do not fit anyway may be what makes the lines wide.
            count = fitting + fitting / 4;
        } else {
            return survey.chunk(first_call, fitting);
        }
    }
}

void Chunk::decode(int64_t first, int64_t end, std::vector<StoredCall>& calls) const {
    first = std::max(first, first_call);
    calls.resize(std::max<int64_t>(std::min(end, end_call()) - first, 0));
    // NOLINTNEXTLINE(*-member-init): only the legend's length of it is used
    std::array<std::array<int64_t, legend_columns>, most_calls_in_chunk> entries;
    for (size_t entry = 0; entry < legend.lines(); ++entry) {
        entries[entry] = {checked_sum(least_context, legend.at(entry, legend_context), largest_number),
                          checked_sum(least_seq, legend.at(entry, legend_seq), largest_number)};
    }
    auto line = static_cast<size_t>(first - first_call);
    for (StoredCall& call : calls) {
        const auto& entry =
            entries[checked_sum(0, lines.at(line, line_entry), static_cast<int64_t>(legend.lines()) - 1)];
        call.context = entry[legend_context];
        call.seq = checked_sum(entry[legend_seq], lines.at(line, line_seq), largest_number);
        const uint64_t enter_ns = start_ns + line * pace_ns + lines.at(line, line_enter);
        call.enter_ns = checked_sum(-longest_time_ns, enter_ns + longest_time_ns, longest_time_ns);
        const auto later = [&](LineColumn column) {
            const uint64_t value = lines.at(line, column);
            return value == 0 ? no_time : checked_sum(call.enter_ns, value - 1, longest_time_ns);
        };
        call.exit_ns = later(line_exit);
        call.wait_ns = later(line_wait);
        call.parent_distance = checked_sum(0, lines.at(line, line_parent), largest_number);
        ++line;
    }
}

void ChunkTable::write(int64_t id, const Chunk& chunk) {
    database_.run(
        "INSERT INTO chunks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, process_, chunk.first_call, chunk.lines.lines(), chunk.least_context, chunk.least_seq, chunk.start_ns,
         chunk.pace_ns, chunk.legend.lines(), chunk.legend.layout().packed(), chunk.lines.layout().packed(),
         checksum_of(chunk), Blob{chunk.legend.bytes()}, Blob{chunk.lines.bytes()}});
}

void ChunkTable::seal(int64_t& revision, const Chunk& chunk) { write(++revision, chunk); }

void ChunkTable::write_tail(const Chunk& chunk) { write(tail_id(), chunk); }

std::optional<Chunk> ChunkTable::take_tail() {
    std::optional<Chunk> tail;
    if (Rows row = database_.query(LOCKSTEP_SELECT_CHUNKS "WHERE id = ?", {tail_id()}); row.next()) {
        tail = read_chunk(row);
    }
    if (tail) database_.run("DELETE FROM chunks WHERE id = ?", {tail_id()});
    return tail;
}

Chunk ChunkTable::holding(int64_t call) {
    Rows row = database_.query(LOCKSTEP_SELECT_CHUNKS "WHERE process = ? AND first_call <= ? ORDER BY first_call DESC",
                               {process_, call});
    Chunk chunk = row.next() ? read_chunk(row) : Chunk{};
    if (call < chunk.first_call || call >= chunk.end_call()) throw Damage{"some calls are missing"};
    return chunk;
}

void ChunkTable::read(const NumberSet& numbers, const Visitor& visit) {
    Chunk chunk;
    std::vector<StoredCall> calls;
    for (const NumberSet::Run run : numbers.runs()) {
        if (run.first >= chunk.end_call()) chunk = holding(run.first);
        chunk.decode(run.first, run.end, calls);
        visit(run.first, calls);
        if (chunk.end_call() >= run.end) continue;
        Rows rows = database_.query(LOCKSTEP_SELECT_CHUNKS "WHERE process = ? AND first_call > ? ORDER BY first_call",
                                    {process_, chunk.first_call});
        while (chunk.end_call() < run.end) {
            const int64_t next = chunk.end_call();
            if (rows.next()) chunk = read_chunk(rows);
            if (chunk.first_call != next) throw Damage{"some calls are missing, or are there twice"};
            chunk.decode(next, run.end, calls);
            visit(next, calls);
        }
    }
}

void ChunkTable::seal(int64_t& revision, int64_t first_call, std::span<const StoredCall> calls) {
    while (!calls.empty()) {
        const Chunk chunk = Chunk::of(first_call, calls, calls.size());
        seal(revision, chunk);
        first_call = chunk.end_call();
        calls = calls.subspan(chunk.lines.lines());
    }
}

void ChunkTable::copy(const NumberSet& numbers, ChunkTable target, int64_t& target_revision) {
    for (const NumberSet::Run run : numbers.runs()) {
        for (int64_t next = run.first; next < run.end;) {
            const Chunk chunk = holding(next);
            target.seal(target_revision, chunk);
            next = chunk.end_call();
        }
    }
}

void ChunkTable::remove(int64_t& revision, NumberSet::Run numbers) {
    const Chunk first = holding(numbers.first);
    const Chunk last = holding(numbers.end - 1);
    database_.run("DELETE FROM chunks WHERE process = ? AND first_call BETWEEN ? AND ?",
                  {process_, first.first_call, last.first_call});
    std::vector<StoredCall> calls;
    first.decode(first.first_call, numbers.first, calls);
    seal(revision, first.first_call, calls);
    last.decode(numbers.end, last.end_call(), calls);
    seal(revision, numbers.end, calls);
}

}  // namespace lockstep::store
