#include "store/call_writer.hpp"

#include <algorithm>

namespace lockstep::store {

void note_open_call(Database& database, int64_t process, spool::Position entry, int64_t call) {
    database.run("REPLACE INTO open_calls VALUES(?, ?, ?)", {process, entry, call});
}

std::optional<size_t> CallWriter::held_index(spool::Position entry) const {
    if (entry == unknown_entry) return std::nullopt;
    const auto found = std::ranges::lower_bound(entries_, entry);
    if (found == entries_.end() || *found != entry) return std::nullopt;
    return found - entries_.begin();
}

std::optional<int64_t> CallWriter::open_call(spool::Position entry) {
    if (const std::optional<size_t> index = held_index(entry)) {
        return held_[*index].exit_ns == no_time ? std::optional<int64_t>{first_held_ + *index} : std::nullopt;
    }
    Rows row = database_.query("SELECT call FROM open_calls WHERE process = ? AND entry = ?", {process_, entry});
    return row.next() ? std::optional{row.integer(0, end_call() - 1)} : std::nullopt;
}

// Such a call has a second row, under its negated entry.
std::optional<int64_t> CallWriter::call_of_payload(spool::Position entry, const Payload& payload) {
    const spool::Position negated = -entry;
    std::optional<int64_t> call;
    if (!awaits_payloads_) {
        awaits_payloads_ =
            database_.number("SELECT 1 FROM open_calls WHERE process = ? AND entry < 0", {process_}).has_value();
    }
    if (*awaits_payloads_) {
        Rows row = database_.query("SELECT call FROM open_calls WHERE process = ? AND entry = ?", {process_, negated});
        if (row.next()) call = row.integer(0, end_call() - 1);
    }
    if (call) {
        if (!payload.incomplete)
            database_.run("DELETE FROM open_calls WHERE process = ? AND entry = ?", {process_, negated});
        return call;
    }
    call = open_call(entry);
    if (call && payload.incomplete) {
        note_open_call(database_, process_, negated, *call);
        awaits_payloads_ = true;
    }
    return call;
}

bool CallWriter::set_earlier(spool::Position entry, EventKind kind, int64_t StoredCall::*field, int64_t value) {
    const std::optional<int64_t> call = open_call(entry);
    if (!call) return false;
    if (held_.empty()) reopen_tail();
    const bool held = *call >= first_held_;
    if (held) {
        held_[*call - first_held_].*field = value;
    } else {
        events_.write_number(kind, *call, value);
        ++event_count_;
    }
    if (kind == EventKind::exit && !(held && entries_[*call - first_held_] == entry)) {
        database_.run("DELETE FROM open_calls WHERE process = ? AND entry = ?", {process_, entry});
    }
    return true;
}

void CallWriter::reopen_tail() {
    const std::optional<Chunk> tail = chunks_.take_tail();
    if (!tail) return;
    if (tail->end_call() != end_call()) throw Damage{"some calls are missing"};
    tail->decode(tail->first_call, tail->end_call(), held_);
    first_held_ = tail->first_call;
    entries_.assign(held_.size(), unknown_entry);
}

void CallWriter::seal(size_t calls_to_hold) {
    size_t written = 0;
    while (held_.size() - written > calls_to_hold) {
        const Chunk chunk = Chunk::of(first_held_, std::span{held_}.subspan(written), calls_in_last_chunk_ * 9 / 8);
        calls_in_last_chunk_ = chunk.lines.lines();
        for (; first_held_ < chunk.end_call(); ++first_held_, ++written) {
            if (held_[written].exit_ns == no_time && entries_[written] != unknown_entry) {
                note_open_call(database_, process_, entries_[written], first_held_);
            }
        }
        if (written == held_.size()) {
            chunks_.write_tail(chunk);
        } else {
            chunks_.seal(revision_, chunk);
        }
    }
    held_.erase(held_.begin(), held_.begin() + static_cast<ptrdiff_t>(written));
    entries_.erase(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(written));
}

void CallWriter::flush() { seal(0); }

}  // namespace lockstep::store
