#include "store/call_writer.hpp"

namespace lockstep::store {
namespace {

// Calls are held back for a while, since most return soon.
constexpr size_t longest_tail = 8192;
constexpr size_t most_changed_chunks = 256;

}  // namespace

void CallWriter::append(const StoredCall& call) {
    if (std::exchange(may_reopen_, false)) {
        tail_ = std::move(load(end_call() - 1));
        changed_.erase(tail_.first_call);
    }
    if (tail_.calls.size() == longest_tail) write_tail(longest_tail / 4);
    tail_.calls.push_back(call);
}

StoredCall& CallWriter::change(int64_t call) {
    if (call >= end_call()) throw Damage{"a call is missing"};
    Chunk& chunk = call >= tail_.first_call ? tail_ : load(call);
    return chunk.calls[call - chunk.first_call];
}

Chunk& CallWriter::load(int64_t call) {
    if (auto after = changed_.upper_bound(call); after != changed_.begin()) {
        if (Chunk& chunk = std::prev(after)->second; call < chunk.end_call()) return chunk;
    }
    if (changed_.size() == most_changed_chunks) write_changed();
    Rows row = database_.query(LOCKSTEP_SELECT_CHUNKS "WHERE process = ? AND first_call <= ? ORDER BY first_call DESC",
                               {tail_.process, call});
    Chunk chunk;
    if (row.next()) read_chunk(row, chunk);
    if (call < chunk.first_call || call >= chunk.end_call()) throw Damage{"a call is missing"};
    const int64_t first_call = chunk.first_call;
    return changed_[first_call] = std::move(chunk);
}

void CallWriter::write_tail(size_t calls_to_keep) {
    std::span<const StoredCall> rest = tail_.calls;
    while (rest.size() > calls_to_keep) {
        const size_t count = calls_for_one_chunk(rest);
        write_chunk(database_, ++revision_, tail_.process, tail_.first_call, rest.first(count));
        tail_.first_call += static_cast<int64_t>(count);
        rest = rest.subspan(count);
    }
    tail_.calls.erase(tail_.calls.begin(), tail_.calls.end() - std::ssize(rest));
}

void CallWriter::write_changed() {
    for (const auto& [first_call, chunk] : changed_) {
        write_chunk(database_, ++revision_, chunk.process, first_call, chunk.calls);
    }
    changed_.clear();
}

void CallWriter::flush() {
    write_changed();
    write_tail(0);
    may_reopen_ = false;
}

}  // namespace lockstep::store
