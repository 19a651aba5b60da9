#include "store/chunk.hpp"

#include <algorithm>
#include <array>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

// With the row's other columns, two chunks fill a page.
constexpr size_t digits_in_chunk = 2 * 1970;

uint64_t time_digits(const StoredCall& call, int64_t time_ns) {
    return time_ns == no_time ? 0 : static_cast<uint64_t>(std::max(time_ns, call.enter_ns)) - call.enter_ns + 1;
}

int64_t time_from(const StoredCall& call, uint64_t digits) {
    return digits == 0 ? no_time : checked_sum(call.enter_ns, digits - 1, longest_time_ns);
}

uint64_t wait_digits(const StoredCall& call) {
    if (call.wait_ns == no_time) return 0;
    const uint64_t after_entry = static_cast<uint64_t>(std::max(call.wait_ns, call.enter_ns)) - call.enter_ns;
    const uint64_t exit = time_digits(call, call.exit_ns);
    return exit == 0 ? after_entry + 1 : exit - std::min(after_entry, exit - 1);
}

// Not initialised, since it is made often and mostly filled.
using Column = std::array<uint64_t, most_calls_in_chunk>;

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
        std::array<uint64_t, Chunk::line_columns> largest{};
        Range offsets;
        uint64_t longest_return = 0, longest_start = 0;
        for (size_t index = 0; index < calls.size(); ++index) {
            const StoredCall& call = calls[index];
            const uint64_t entry = columns_[Chunk::line_entry][index] = enter_in_legend(call.context, index);
            legend_[entry].seqs.cover(call.seq);
            offsets.cover(offset_ns(index));
            const auto put = [&](Chunk::LineColumn column, uint64_t value) {
                largest[column] = std::max(largest[column], columns_[column][index] = value);
            };
            put(Chunk::line_exit, time_digits(call, call.exit_ns));
            put(Chunk::line_parent, call.parent_distance);
            put(Chunk::line_wait, wait_digits(call));
            steps_.cover(call.step);
            longest_return = std::max(longest_return, time_digits(call, call.returned_ns));
            longest_start = std::max(longest_start, time_digits(call, call.started_ns));
        }
        if (steps_.span() + longest_return + longest_start > 0)
            extra_layout_ = DigitLayout::fitting(std::array{steps_.span(), longest_return, longest_start});
        for (const Entry& entry : legend_) {
            contexts_.cover(entry.context);
            least_seqs_.cover(entry.seqs.least);
            largest[Chunk::line_seq] = std::max(largest[Chunk::line_seq], entry.seqs.span());
        }
        largest[Chunk::line_entry] = legend_.size() - 1;
        largest[Chunk::line_enter] = offsets.span();
        start_ns_ = offsets.least;
        legend_layout_ = DigitLayout::fitting(std::array{contexts_.span(), least_seqs_.span()});
        line_layout_ = DigitLayout::fitting(largest);
    }

    [[nodiscard]] size_t calls_that_fit() const {
        const size_t line_digits = line_layout_.line_digits() + extra_layout_.line_digits();
        size_t count = std::min(calls_.size(), digits_in_chunk / line_digits);
        for (size_t entries = legend_.size();; --count) {
            while (legend_[entries - 1].first_line >= count) --entries;
            if (count * line_digits + entries * legend_layout_.line_digits() <= digits_in_chunk) return count;
        }
    }

    [[nodiscard]] Chunk chunk(int64_t first_call, size_t count) {
        Column contexts, least_seqs;
        size_t entries = 0;
        for (; entries < legend_.size() && legend_[entries].first_line < count; ++entries) {
            contexts[entries] = legend_[entries].context - contexts_.least;
            least_seqs[entries] = legend_[entries].seqs.least - least_seqs_.least;
        }
        Chunk chunk{first_call, contexts_.least,           least_seqs_.least,     start_ns_,
                    pace_ns_,   {legend_layout_, entries}, {line_layout_, count}, steps_.least};
        chunk.legend.write_column(Chunk::legend_context, contexts);
        chunk.legend.write_column(Chunk::legend_seq, least_seqs);
        for (size_t index = 0; index < count; ++index) {
            columns_[Chunk::line_seq][index] =
                calls_[index].seq - legend_[columns_[Chunk::line_entry][index]].seqs.least;
            columns_[Chunk::line_enter][index] = static_cast<uint64_t>(offset_ns(index)) - start_ns_;
        }
        for (size_t column = 0; column < columns_.size(); ++column) chunk.lines.write_column(column, columns_[column]);
        if (extra_layout_.line_digits() > 0) chunk.extras = extras(count);
        return chunk;
    }

private:
    struct Entry {
        int64_t context = 0;
        size_t first_line = 0;
        Range seqs;
    };

    [[nodiscard]] int64_t offset_ns(size_t index) const {
        return calls_[index].enter_ns - static_cast<int64_t>(index) * pace_ns_;
    }

    [[nodiscard]] DigitTable extras(size_t count) const {
        std::array<Column, Chunk::extra_columns> columns;
        for (size_t index = 0; index < count; ++index) {
            const StoredCall& call = calls_[index];
            columns[Chunk::extra_step][index] = call.step - steps_.least;
            columns[Chunk::extra_returned][index] = time_digits(call, call.returned_ns);
            columns[Chunk::extra_started][index] = time_digits(call, call.started_ns);
        }
        DigitTable table{extra_layout_, count};
        for (size_t column = 0; column < columns.size(); ++column) table.write_column(column, columns[column]);
        return table;
    }

    uint16_t enter_in_legend(int64_t context, size_t line) {
        for (auto probe = static_cast<size_t>(context);; ++probe) {
            uint16_t& known = entries_by_context_[probe % entries_by_context_.size()];
            if (known == 0) {
                legend_.push_back({context, line});
                known = legend_.size();
            }
            if (legend_[known - 1].context == context) return known - 1;
        }
    }

    std::span<const StoredCall> calls_;
    int64_t start_ns_ = 0;
    int64_t pace_ns_ = 0;
    std::vector<Entry> legend_;
    std::array<uint16_t, 2 * most_calls_in_chunk> entries_by_context_{};  // a hash table of indexes plus one
    std::array<Column, Chunk::line_columns> columns_;
    Range contexts_, least_seqs_, steps_;
    DigitLayout legend_layout_, line_layout_, extra_layout_;
};

// Chunks from before format 4 have neither steps nor extras.
int64_t checksum_of(const Chunk& chunk) {
    uint64_t sum = hash_of(chunk.first_call, chunk.least_context, chunk.least_seq, chunk.start_ns, chunk.pace_ns,
                           chunk.legend.checksum(), chunk.lines.checksum());
    if (chunk.least_step != no_step) sum = hash_of(sum, chunk.least_step);
    if (chunk.extras) sum = hash_of(sum, chunk.extras->checksum());
    return static_cast<int32_t>(sum);
}

void decode_extras(const DigitTable& extras, size_t first_line, std::span<StoredCall> calls) {
    std::array<Column, Chunk::extra_columns> columns;
    for (size_t column = 0; column < columns.size(); ++column)
        extras.read_column(column, first_line, std::span{columns[column]}.first(calls.size()));
    for (size_t index = 0; index < calls.size(); ++index) {
        StoredCall& call = calls[index];
        call.step = checked_sum(call.step, columns[Chunk::extra_step][index], largest_number);
        call.returned_ns = time_from(call, columns[Chunk::extra_returned][index]);
        call.started_ns = time_from(call, columns[Chunk::extra_started][index]);
    }
}

#define LOCKSTEP_SELECT_CHUNKS                                                                                      \
    "SELECT first_call, least_context, least_seq, start_ns, pace_ns, legend_layout, entries, legend, line_layout, " \
    "calls, lines, checksum, least_step, extra_layout NOT NULL, extra_layout, calls, extras FROM chunks "

Chunk read_chunk(Rows& row) {
    Chunk chunk{row.integer(0, largest_number),
                row.integer(0, largest_number),
                row.integer(0, largest_number),
                row.integer(),
                row.integer(0, largest_number),
                DigitTable::read(row, Chunk::legend_columns),
                DigitTable::read(row, Chunk::line_columns)};
    const int64_t checksum = row.integer();
    chunk.least_step = row.integer(no_step, largest_number);
    if (row.flag()) chunk.extras = DigitTable::read(row, Chunk::extra_columns);
    if (checksum != checksum_of(chunk)) throw Damage{"some calls do not match their checksum"};
    return chunk;
}

}  // namespace

Chunk Chunk::of(int64_t first_call, std::span<const StoredCall> calls, size_t expected_count) {
    const size_t most = std::min(calls.size(), most_calls_in_chunk);
    size_t count = std::clamp<size_t>(expected_count, 1, most);
    for (bool may_grow = count < most;; may_grow = false) {
        Survey survey{calls.first(count)};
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
    if (calls.empty()) return;
    Column contexts, least_seqs;
    legend.read_column(legend_context, 0, std::span{contexts}.first(legend.lines()));
    legend.read_column(legend_seq, 0, std::span{least_seqs}.first(legend.lines()));
    for (size_t entry = 0; entry < legend.lines(); ++entry) {
        contexts[entry] = checked_sum(least_context, contexts[entry], largest_number);
        least_seqs[entry] = checked_sum(least_seq, least_seqs[entry], largest_number);
    }
    const auto first_line = static_cast<size_t>(first - first_call);
    std::array<Column, line_columns> columns;
    for (size_t column = 0; column < line_columns; ++column) {
        lines.read_column(column, first_line, std::span{columns[column]}.first(calls.size()));
    }
    const auto last_entry = static_cast<int64_t>(legend.lines()) - 1;
    const uint64_t pace = pace_ns;
    uint64_t due_ns = start_ns + first_line * pace;
    for (size_t index = 0, count = calls.size(); index < count; ++index, due_ns += pace) {
        const int64_t entry = checked_sum(0, columns[line_entry][index], last_entry);
        const uint64_t enter = due_ns + columns[line_enter][index] + longest_time_ns;
        StoredCall call{
            .context = static_cast<int64_t>(contexts[entry]),
            .seq = checked_sum(static_cast<int64_t>(least_seqs[entry]), columns[line_seq][index], largest_number),
            .enter_ns = checked_sum(-longest_time_ns, enter, longest_time_ns),
            .parent_distance = checked_sum(0, columns[line_parent][index], largest_number),
            .step = least_step};
        const uint64_t exit = columns[line_exit][index];
        const uint64_t wait = columns[line_wait][index];
        call.exit_ns = time_from(call, exit);
        if (wait != 0) call.wait_ns = checked_sum(call.enter_ns, exit == 0 ? wait - 1 : exit - wait, longest_time_ns);
        calls[index] = call;
    }
    if (extras) decode_extras(*extras, first_line, calls);
}

void ChunkTable::write(int64_t id, const Chunk& chunk) {
    database_.run(
        "INSERT INTO chunks VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, process_, chunk.first_call, chunk.lines.lines(), chunk.least_context, chunk.least_seq, chunk.start_ns,
         chunk.pace_ns, chunk.legend.lines(), chunk.legend.layout().packed(), chunk.lines.layout().packed(),
         checksum_of(chunk), Blob{chunk.legend.bytes()}, Blob{chunk.lines.bytes()}, chunk.least_step,
         chunk.extras ? std::optional{chunk.extras->layout().packed()} : std::nullopt,
         Blob{chunk.extras ? chunk.extras->bytes() : std::string_view{}}});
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
