#include "analysis/matching/aligner.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include "analysis/matching/resync.hpp"
#include "model/hash.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

// These bound the work on a trace in which everything differs.
constexpr int most_resyncs = 1000;
constexpr size_t most_faulty_columns = 1000;

constexpr uint32_t longest_look_ahead = 512;

// How far a walk through the lanes has come. A copy can try an explanation out.
struct Walk {
    uint32_t column = 0;
    std::vector<uint32_t> positions;
    std::vector<std::vector<Alignment::Segment>> rows;
    std::vector<Edit> edits;
};

class Aligner {
public:
    Aligner(const Trace& trace, const Comm& comm, const Likenesses& likenesses, const LaneLayout& layout, Judge& judge)
        : trace_{trace},
          comm_{comm},
          likenesses_{likenesses},
          layout_{layout},
          judge_{judge},
          calls_(comm.members.size()) {}

    Walk run() {
        Walk walk;
        walk.positions.resize(calls_.size());
        walk.rows.resize(calls_.size());
        // Where the places first differed since the last mismatch.
        std::optional<Walk> parting;
        int resyncs = comm_.matchable && !layout_.by_seq ? 0 : most_resyncs;
        if (resyncs > 0) uniform_columns_ = 0;
        while (read_column(walk)) {
            if (resyncs < most_resyncs && walk.column >= layout_.first_sure_column) {
                if (const uint32_t columns = familiar_columns(walk, !parting); columns > 0) {
                    advance(walk, columns);
                    continue;
                }
                if (mismatch(walk)) {
                    note_irregular(walk);
                    if (set_retried_calls_apart(walk)) continue;
                    ++resyncs;
                    const std::optional<Walk> from = std::exchange(parting, std::nullopt);
                    if (from && explain_from(*from, walk)) continue;
                    read_column(walk);
                    if (shift(walk)) continue;
                    leave_ended_lanes(walk);
                } else if (!parting && places_differ()) {
                    parting = walk;
                    note_irregular(walk);
                }
            }
            advance(walk, 1);
        }
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            calls_[member] = layout_.lanes[member].closing ? call_at(member, layout_.lanes[member].length) : CallRef{};
        }
        note_irregular(walk);
        if (std::ranges::any_of(layout_.lanes, &LaneBounds::closing)) advance(walk, 1);
        return walk;
    }

    // Later passes over the calls can start after these.
    [[nodiscard]] uint32_t uniform_columns() const { return uniform_columns_; }

private:
    void note_irregular(const Walk& walk) { uniform_columns_ = std::min(uniform_columns_, walk.column); }
    [[nodiscard]] CallRef call_at(uint32_t member, uint32_t position) const {
        return {comm_.members[member].process, comm_.members[member].calls.calls()[position]};
    }
    [[nodiscard]] bool ended(const Walk& walk, uint32_t member) const {
        return walk.positions[member] >= layout_.lanes[member].length;
    }

    // Fills calls_, and returns whether any lane has calls left.
    bool read_column(const Walk& walk) {
        const auto next_seq = [&](uint32_t member) {
            return comm_.members[member].calls.seq_at(walk.positions[member]);
        };
        int64_t lowest_seq = std::numeric_limits<int64_t>::max();
        for (uint32_t member = 0; layout_.by_seq && member < calls_.size(); ++member) {
            if (!ended(walk, member)) lowest_seq = std::min(lowest_seq, next_seq(member));
        }
        bool any_left = false;
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            const bool left = !ended(walk, member);
            const bool here = left && (layout_.by_seq ? next_seq(member) == lowest_seq
                                                      : walk.column >= layout_.lanes[member].first_column);
            calls_[member] = here ? call_at(member, walk.positions[member]) : CallRef{};
            any_left |= left;
        }
        return any_left;
    }

    // Moves the members that have a call in calls_ on by up to this many columns.
    void advance(Walk& walk, uint32_t columns) {
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            if (!calls_[member]) continue;
            uint32_t& position = walk.positions[member];
            const uint32_t length = columns == 1 ? 1 : std::min(columns, layout_.lanes[member].length - position);
            std::vector<Alignment::Segment>& row = walk.rows[member];
            if (row.empty() || row.back().column + row.back().length != walk.column)
                row.push_back({walk.column, position, 0});
            row.back().length += length;
            position += length;
        }
        walk.column += columns;
    }

    // How many of the next columns repeat a clean one. Reading lane by lane is several times as fast as column by
    // column.
    uint32_t familiar_columns(const Walk& walk, bool places_must_agree) {
        uint32_t columns = look_ahead_;
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            if (!calls_[member]) return 0;
            columns = std::min(columns, layout_.lanes[member].length - walk.positions[member]);
        }
        struct Summary {
            uint64_t key = 0;
            uint64_t place = 0;
            bool places_differ = false;
        };
        std::vector<Summary> ahead(columns);
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            const ProcessId id = comm_.members[member].process;
            const Process& process = trace_.processes[id];
            const CallIndex* call = &comm_.members[member].calls.calls()[walk.positions[member]];
            for (Summary& column : ahead) {
                const ContextId context = process.calls.context(*call++);
                const uint64_t place = likenesses_.of(id, context).place;
                column.key = Judge::extend_key(column.key, process.contexts[context].fingerprint);
                column.places_differ |= member > 0 && place != column.place;
                column.place = place;
            }
        }
        const auto novel = std::ranges::find_if(ahead, [&](const Summary& column) {
            return (places_must_agree && column.places_differ) || !judge_.found_clean(column.key);
        });
        look_ahead_ = novel == ahead.end() ? std::min(2 * look_ahead_, longest_look_ahead) : 1;
        return static_cast<uint32_t>(novel - ahead.begin());
    }

    // Gives them a column of their own, which is no edit.
    bool set_retried_calls_apart(Walk& walk) {
        const auto retried = [&](CallRef call) { return is_retried(trace_, call); };
        if (std::ranges::none_of(calls_, retried)) return false;
        std::ranges::replace_if(calls_, std::not_fn(retried), CallRef{});
        advance(walk, 1);
        return true;
    }

    [[nodiscard]] bool left_early(const Walk& walk, uint32_t member) const {
        return !calls_[member] && layout_.lanes[member].closed && ended(walk, member) && !gone_.contains(member);
    }
    void leave_ended_lanes(const Walk& walk) {
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            if (left_early(walk, member)) gone_.insert(member);
        }
    }
    bool mismatch(const Walk& walk) {
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            if (left_early(walk, member)) return true;
        }
        const Verdict& verdict = judge_.verdict(calls_);
        if (verdict) note_irregular(walk);
        return has_error(verdict);
    }

    [[nodiscard]] bool places_differ() const {
        const Likeness* first = nullptr;
        for (const CallRef call : calls_) {
            if (!call) continue;
            const Likeness& likeness = likenesses_.of(call);
            if (first && first->place != likeness.place) return true;
            first = &likeness;
        }
        return false;
    }

    [[nodiscard]] Poll poll_by(uint64_t Likeness::*feature) const {
        Poll poll;
        for (uint32_t member = 0; member < calls_.size(); ++member) {
            if (calls_[member]) poll.vote(static_cast<int32_t>(member), likenesses_.of(calls_[member]).*feature);
        }
        return poll;
    }

    // The member of a party that got furthest has most to tell.
    [[nodiscard]] Remainder remainder_of(const Walk& walk, const Poll::Party& party) const {
        const auto calls_left = [&](int32_t member) { return layout_.lanes[member].length - walk.positions[member]; };
        const int32_t member = std::ranges::max(party.members, {}, [&](int32_t each) {
            return std::pair{calls_left(each), layout_.lanes[each].closed};
        });
        return {comm_.members[member].process,
                comm_.members[member].calls.calls().subspan(walk.positions[member], calls_left(member)),
                layout_.lanes[member].closed};
    }

    // If some members skipped calls here or made extra ones, gives those calls columns of their own.
    // `settled` holds pairs of places that were found to belong together.
    bool shift(Walk& walk, std::unordered_set<uint64_t>* settled = nullptr) {
        constexpr size_t most_parties = 8;
        Poll poll = poll_by(&Likeness::gist);
        if (poll.agreed()) poll = poll_by(&Likeness::place);
        if (poll.agreed() || poll.parties().size() > most_parties) return false;
        const Poll::Party& reference = *std::ranges::max_element(
            poll.parties(), {}, [](const Poll::Party& party) { return party.members.size(); });
        for (const Poll::Party& party : poll.parties()) {
            const uint64_t pair = hash_of(reference.value, party.value, party.members.front());
            if (&party == &reference || (settled && settled->contains(pair))) continue;
            const Shift found = best_shift(likenesses_, remainder_of(walk, reference), remainder_of(walk, party));
            if (!found) {
                if (settled) settled->insert(pair);
                continue;
            }
            for (uint32_t member = 0; member < calls_.size(); ++member) {
                const bool in_party = std::ranges::binary_search(party.members, static_cast<int32_t>(member));
                if (in_party != (found.other > 0)) calls_[member] = {};
            }
            walk.edits.push_back({walk.column, found.reference + found.other});
            advance(walk, walk.edits.back().length);
            return true;
        }
        return false;
    }

    // Among look-alike calls, a skipped one shows only later. Walks again from where the places parted, shifting by
    // place, and keeps that if it leads past the mismatch at which `stuck` stands.
    bool explain_from(Walk walk, Walk& stuck) {
        const auto behind = [&] {
            for (uint32_t member = 0; member < calls_.size(); ++member) {
                if (!ended(walk, member) && walk.positions[member] <= stuck.positions[member]) return true;
            }
            return false;
        };
        std::unordered_set<uint64_t> settled;
        while (read_column(walk) && behind()) {
            const bool shifted = walk.edits.size() > stuck.edits.size();
            if (mismatch(walk)) {
                if (!shifted || !shift(walk)) return false;
            } else if (!places_differ() || !shift(walk, &settled)) {
                advance(walk, 1);
            }
        }
        if (walk.edits.size() == stuck.edits.size()) return false;
        stuck = std::move(walk);
        return true;
    }

    const Trace& trace_;
    const Comm& comm_;
    const Likenesses& likenesses_;
    const LaneLayout& layout_;
    Judge& judge_;
    std::vector<CallRef> calls_;
    uint32_t uniform_columns_ = no_id;
    uint32_t look_ahead_ = 1;
    std::unordered_set<uint32_t> gone_;  // members whose early end has been dealt with
};

void collect_verdicts(const Trace& trace, const Comm& comm, const Alignment& alignment, const Likenesses& likenesses,
                      Judge& judge, Matching& matching) {
    matching.clean_columns = matching.edits.empty() ? alignment.columns() : matching.edits.front().column;

    std::map<std::pair<const void*, uint64_t>, size_t> seen;
    for (ColumnReader reader{comm, alignment, matching.uniform_columns}; reader.next();) {
        if (reader.column() < matching.layout.first_sure_column) continue;
        const Verdict& verdict = judge.verdict(reader.calls());
        if (!verdict || std::ranges::any_of(reader.calls(), [&](CallRef call) { return is_retried(trace, call); }))
            continue;
        if (has_error(verdict)) matching.clean_columns = std::min(matching.clean_columns, reader.column());
        const uint64_t place = likenesses.of(reader.calls()[verdict->front().suspects.front()]).place;
        if (const auto same = seen.find({verdict.get(), place}); same != seen.end()) {
            ++matching.faulty[same->second].repeats;
        } else if (matching.faulty.size() < most_faulty_columns || reader.column() == matching.clean_columns) {
            seen[{verdict.get(), place}] = matching.faulty.size();
            matching.faulty.push_back({.first = reader.column(), .verdict = verdict});
        }
    }
}

}  // namespace

Alignment align(const Trace& trace, CommId id, const Likenesses& likenesses, Matching& matching) {
    const Comm& comm = trace.comms[id];
    matching.layout = lay_out_lanes(trace, comm);
    Judge judge{trace, comm};
    Aligner aligner{trace, comm, likenesses, matching.layout, judge};
    Walk walk = aligner.run();
    matching.uniform_columns = aligner.uniform_columns();
    Alignment alignment{id, walk.column, std::move(walk.rows)};
    matching.edits = std::move(walk.edits);
    if (comm.matchable) collect_verdicts(trace, comm, alignment, likenesses, judge, matching);
    return alignment;
}

}  // namespace lockstep
