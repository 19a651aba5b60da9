#include "analysis/matching/aligner.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <unordered_set>
#include <utility>

#include "analysis/matching/by_number.hpp"
#include "analysis/matching/resync.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

// Some members' next calls, which the others do not have.
struct Surplus {
    std::vector<bool> members;
    uint32_t calls = 0;
};

// Pairs of places whose calls were found to belong together.
using PlacePairs = std::unordered_set<uint64_t>;

// Every decision looks a bounded way back and ahead. So the columns come out the same whether the calls come all at
// once or a few at a time, as long as the watermark stays below any decision that calls yet to come could change.
class Aligner {
public:
    Aligner(const Trace& trace, const Comm& comm, const Likenesses& likenesses, Judge& judge, Lineup lineup,
            Matching& matching, std::span<const Standing> standings)
        : trace_{trace},
          standings_{standings},
          likenesses_{likenesses},
          judge_{judge},
          matching_{matching},
          lanes_{matching.layout.lanes},
          window_{threshold::window_columns(comm.size())},
          cursor_{comm, matching.layout},
          lineup_{std::move(lineup)},
          walk_{lineup_.walk},
          by_number_{trace, likenesses, cursor_, lineup_},
          first_column_{walk_.column},
          watermark_{walk_.column},
          bearings_at_watermark_{lineup_.bearings} {
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (left_early(walk_, member) && walk_.end_of(member) < walk_.column) gone_.insert(member);
        }
    }

    Walk run() {
        while (cursor_.read(walk_)) {
            if (parting_ && walk_.column - parting_->column >= window_) give_up_parting();
            raise_watermark();
            if (by_number_.make_column()) {
                note_irregular(walk_.column - 1);
                forget_parting();
            } else if (cursor_.comm.matchable) {
                compare_column();
            } else {
                cursor_.advance(walk_);
            }
        }
        if (std::ranges::all_of(lanes_, &LaneBounds::complete)) parting_.reset();
        raise_watermark();
        settle();
        add_closing_column();
        matching_.irregular = NumberSet{0, first_column_} | NumberSet{first_irregular_, walk_.column};
        matching_.unsure = std::move(lineup_.unsure);
        matching_.doubtful = std::move(lineup_.doubtful);
        matching_.interrupted = lineup_.bearings.interrupted;
        return std::move(walk_);
    }

private:
    void note_irregular(uint32_t column) { first_irregular_ = std::min(first_irregular_, column); }

    // How many more columns may settle before they come too near the end of a lane that is still growing. Negative
    // if this one may not.
    [[nodiscard]] int64_t room_below_lane_ends() const {
        const int32_t size = cursor_.comm.size();
        uint32_t most_left = 0, least_left = no_id;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            most_left = std::max(most_left, cursor_.calls_left(walk_, member));
            if (!lanes_[member].complete) least_left = std::min(least_left, cursor_.calls_left(walk_, member));
        }
        return std::max(int64_t{least_left} - threshold::aftermath_columns(size),
                        int64_t{most_left} - threshold::longest_lag_columns(size));
    }

    void raise_watermark() {
        if (provisional_ || parting_ || room_below_lane_ends() < 0) return;
        watermark_ = walk_.column;
        bearings_at_watermark_ = lineup_.bearings;
    }

    void settle() {
        Lineup& settled = matching_.settled;
        settled = {walk_, bearings_at_watermark_, lineup_.unsure & NumberSet{0, watermark_},
                   lineup_.doubtful & NumberSet{0, int64_t{watermark_} + 1}};
        settled.walk.rewind(watermark_);
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            const bool left_behind = cursor_.calls_left(settled.walk, member) == 0 && !lanes_[member].complete &&
                                     settled.walk.end_of(member) < watermark_;
            if (left_behind) settled.bearings.adrift[member] = true;
        }
    }

    void add_closing_column() {
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            cursor_.calls[member] = lanes_[member].closing ? cursor_.call_at(member, lanes_[member].length) : CallRef{};
        }
        note_irregular(walk_.column);
        if (std::ranges::any_of(lanes_, &LaneBounds::closing)) cursor_.advance(walk_);
    }

    void compare_column() {
        if (const uint32_t columns = familiar_columns(); columns > 0) return cursor_.advance(walk_, columns);
        if (mismatch(walk_)) return explain_mismatch();
        if (parting_ && hangs_short_of_cursor()) return explain_hang();
        if (!parting_ && places_differ(cursor_.calls)) {
            parting_ = walk_.branch();
            note_irregular(walk_.column);
        }
        cursor_.advance(walk_);
    }

    // How many of the next columns repeat a clean one. Reading lane by lane is several times as fast as column by
    // column.
    uint32_t familiar_columns() {
        constexpr uint32_t longest_look_ahead = 512;
        uint32_t columns = parting_ ? std::min(look_ahead_, parting_->column + window_ - walk_.column) : look_ahead_;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (!cursor_.calls[member]) return 0;
            columns = std::min(columns, by_number_.unbroken_calls(walk_, member));
        }
        if (const int64_t room = columns > 1 ? room_below_lane_ends() : 0; room > 0)
            columns = std::min<int64_t>(columns, room);
        ahead_.assign(columns, {});
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            const ProcessId id = cursor_.calls[member].process;
            const Process& process = trace_.processes[id];
            const CallIndex* call = &cursor_.lane(member).calls()[walk_.positions[member]];
            for (ColumnDigest& column : ahead_) {
                const ContextId context = process.calls.context(*call++);
                const uint64_t place = likenesses_.of(id, context).place;
                column.key = Judge::extend_key(column.key, process.contexts[context].fingerprint);
                column.places_differ |= member > 0 && place != column.place;
                column.place = place;
            }
        }
        const auto novel = std::ranges::find_if(ahead_, [&](const ColumnDigest& column) {
            return (!parting_ && column.places_differ) || !judge_.found_clean(column.key);
        });
        look_ahead_ = novel == ahead_.end() ? std::min(2 * look_ahead_, longest_look_ahead) : 1;
        return static_cast<uint32_t>(novel - ahead_.begin());
    }

    [[nodiscard]] bool left_early(const Walk& walk, uint32_t member) const {
        return lanes_[member].closed && cursor_.calls_left(walk, member) == 0 && !gone_.contains(member);
    }

    bool mismatch(const Walk& walk) {
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (left_early(walk, member)) return true;
        }
        const Verdict& verdict = judge_.verdict(cursor_.calls);
        if (verdict) note_irregular(walk.column);
        return has_error(verdict);
    }

    [[nodiscard]] bool places_differ(const std::vector<CallRef>& calls) const {
        const Likeness* first = nullptr;
        for (const CallRef call : calls) {
            if (!call) continue;
            const Likeness& likeness = likenesses_.of(call);
            if (first && first->place != likeness.place) return true;
            first = &likeness;
        }
        return false;
    }

    void explain_mismatch() {
        note_irregular(walk_.column);
        // A call that a binding refused and the rank made again never reached its peers, so they skipped nothing.
        const auto retried = [&](CallRef call) { return is_retried(trace_, call); };
        if (std::ranges::any_of(cursor_.calls, retried)) {
            std::ranges::replace_if(cursor_.calls, std::not_fn(retried), CallRef{});
            return cursor_.advance(walk_);
        }
        const bool explained = parting_ && shift_from_parting();
        forget_parting();
        if (explained) return;
        cursor_.read(walk_);
        if (shift(walk_)) return;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (left_early(walk_, member)) gone_.insert(member);
        }
        cursor_.advance(walk_);
    }

    [[nodiscard]] bool hangs_short_of_cursor() const {
        for (uint32_t member = 0; member < cursor_.members() && !standings_.empty(); ++member) {
            const ProcessId process = cursor_.comm.members[member].process;
            if (!cursor_.calls[member] && process != no_id && standings_[process].hangs()) return true;
        }
        return false;
    }

    // A call too many can leave the arguments in agreement, and the others waiting for its rank's next message.
    void explain_hang() {
        explains_hang_ = true;
        shift_from_parting();
        forget_parting();
        explains_hang_ = false;
        standings_ = {};
    }

    [[nodiscard]] Poll poll_by(uint64_t Likeness::*feature) const {
        Poll poll;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (const CallRef call = cursor_.calls[member])
                poll.vote(static_cast<int32_t>(member), likenesses_.of(call).*feature);
        }
        return poll;
    }

    // The calls of a member that a decision may look at. If more could come into sight, the decision is provisional.
    [[nodiscard]] uint32_t calls_in_sight(const Walk& walk, uint32_t member) {
        const uint32_t calls = by_number_.unbroken_calls(walk, member);
        provisional_ |= calls <= window_ && calls == cursor_.calls_left(walk, member) && !lanes_[member].complete;
        const uint32_t meant = lanes_[member].meant - std::min(lanes_[member].meant, walk.positions[member]);
        return std::min({calls, window_, std::max(meant, 1U)});
    }

    // Whether the member hangs for want of a message from outside its party, whose sender is thus behind it.
    [[nodiscard]] bool is_held_back(int32_t member, const Poll::Party& party) const {
        if (!explains_hang_ || cursor_.calls_left(walk_, member) > 0) return false;
        const std::vector<Member>& members = cursor_.comm.members;
        const Standing& standing = standings_[members[member].process];
        return standing.hangs() && std::ranges::any_of(standing.waits_for, [&](ProcessId peer) {
                   return std::ranges::none_of(party.members,
                                               [&](int32_t own) { return members[own].process == peer; });
               });
    }

    // The member of a party that got furthest has most to tell, unless one shows where the party is held up.
    [[nodiscard]] Remainder remainder_of(const Walk& walk, const Poll::Party& party) {
        const auto held_back =
            std::ranges::find_if(party.members, [&](int32_t each) { return is_held_back(each, party); });
        const auto reach = [&](int32_t each) { return std::pair{calls_in_sight(walk, each), lanes_[each].closed}; };
        const int32_t member =
            held_back != party.members.end() ? *held_back : std::ranges::max(party.members, {}, reach);
        const std::span<const CallIndex> calls = cursor_.lane(member).calls();
        const uint32_t position = walk.positions[member], in_sight = calls_in_sight(walk, member);
        const bool at_end = in_sight == cursor_.calls_left(walk, member);
        const uint32_t history = std::min(position, threshold::history_columns(cursor_.comm.size()));
        return {
            cursor_.comm.members[member].process, calls.subspan(position - history, history),
            calls.subspan(position, in_sight),    at_end,
            at_end && lanes_[member].closed,      trace_.fingerprint(cursor_.call_at(member, position)).only_enqueued};
    }

    // Whether the party's place passes to some of the reference's members in the call before or after. A party that is
    // out of step would meet all of them there, which on two ranks looks the same; but there a barrier is no accident.
    [[nodiscard]] bool take_turns(const Walk& walk, const Poll::Party& reference, const Poll::Party& party) const {
        const auto place_at = [&](int32_t member, int step) {
            const int64_t position = int64_t{walk.positions[member]} + step;
            const bool exists = position >= 0 && position < lanes_[member].length;
            return exists ? likenesses_.of(cursor_.call_at(member, static_cast<uint32_t>(position))).place : 0;
        };
        const bool pair_without_data =
            cursor_.members() == 2 && info(trace_.fingerprint(cursor_.calls.front()).op).flow == Flow::none;
        return std::ranges::any_of(std::array{-1, 1}, [&](int step) {
            const auto any_at = [&](uint64_t place) {
                return std::ranges::any_of(reference.members,
                                           [&](int32_t member) { return place_at(member, step) == place; });
            };
            return place_at(party.members.front(), step) == reference.value && any_at(party.value) &&
                   (pair_without_data || any_at(reference.value));
        });
    }

    // Whether some members skipped calls at the cursor, or made extra ones.
    std::optional<Surplus> find_surplus(const Walk& walk, PlacePairs* together = nullptr) {
        constexpr size_t most_parties = 8;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (cursor_.calls[member] && walk.positions[member] >= lanes_[member].meant) return std::nullopt;
        }
        Poll poll = poll_by(&Likeness::gist);
        const bool look_alike = poll.agreed();
        if (look_alike) poll = poll_by(&Likeness::place);
        if (poll.agreed() || poll.parties().size() > most_parties) return std::nullopt;
        const Poll::Party& reference = *std::ranges::max_element(
            poll.parties(), {}, [](const Poll::Party& party) { return party.members.size(); });
        for (const Poll::Party& party : poll.parties()) {
            const uint64_t pair = hash_of(reference.value, party.value, party.members.front());
            if (&party == &reference || (together && together->contains(pair))) continue;
            if (look_alike && take_turns(walk, reference, party)) continue;
            if (const Shift found = best_shift(likenesses_, remainder_of(walk, reference), remainder_of(walk, party))) {
                Surplus surplus{std::vector<bool>(cursor_.members(), found.reference > 0), found.length()};
                for (const int32_t member : party.members) surplus.members[member] = found.other > 0;
                return surplus;
            }
            if (together) together->insert(pair);
        }
        return std::nullopt;
    }

    // Gives any surplus calls columns of their own, and returns whether there were some.
    bool shift(Walk& walk, PlacePairs* together = nullptr) {
        const std::optional<Surplus> surplus = find_surplus(walk, together);
        if (!surplus) return false;
        for (uint32_t member = 0; member < cursor_.members(); ++member) {
            if (!surplus->members[member]) cursor_.calls[member] = {};
        }
        walk.edits.push_back({walk.column, surplus->calls});
        cursor_.advance(walk, surplus->calls);
        return true;
    }

    // Among look-alike calls, a skipped one shows only later. Walks again from where the places parted, shifting by
    // place, and keeps that if it leads past the mismatch.
    bool shift_from_parting() {
        Walk trial = *parting_;
        const auto goes_on = [&] {
            bool behind = false;
            for (uint32_t member = 0; member < cursor_.members(); ++member) {
                if (!cursor_.calls[member]) continue;
                if (by_number_.unbroken_calls(trial, member) == 0) return false;
                behind |= trial.positions[member] <= walk_.positions[member];
            }
            return behind;
        };
        PlacePairs together;
        while (cursor_.read(trial) && goes_on()) {
            if (mismatch(trial)) {
                if (trial.edits.empty() || !shift(trial)) return false;
            } else if (!places_differ(cursor_.calls) || !shift(trial, &together)) {
                cursor_.advance(trial);
            }
        }
        if (trial.edits.empty()) return false;
        if (Edit& first = trial.edits.front(); first.column == parting_->column)
            first.parted_at = lineup_.bearings.parted_at;
        walk_.follow(trial, parting_->column);
        return true;
    }

    void forget_parting() {
        parting_.reset();
        lineup_.bearings.parted_at = no_id;
    }

    // The places parted a whole window ago, with no mismatch since. If that looks like a skip and they still differ,
    // only where it began is remembered.
    void give_up_parting() {
        uint32_t& parted_at = lineup_.bearings.parted_at;
        const Walk parting = *std::exchange(parting_, std::nullopt);
        cursor_.read(parting);
        const bool like_a_skip = find_surplus(parting).has_value();
        parted_at = like_a_skip && places_will_differ() ? std::min(parted_at, parting.column) : no_id;
        cursor_.read(walk_);
    }

    bool places_will_differ() {
        std::vector<CallRef> calls(cursor_.members());
        for (uint32_t step = 0; step < window_; ++step) {
            for (uint32_t member = 0; member < cursor_.members(); ++member) {
                const bool in_sight = step < by_number_.unbroken_calls(walk_, member);
                calls[member] = in_sight ? cursor_.call_at(member, walk_.positions[member] + step) : CallRef{};
                provisional_ |= step >= cursor_.calls_left(walk_, member) && !lanes_[member].complete;
            }
            if (places_differ(calls)) return true;
        }
        return false;
    }

    struct ColumnDigest {
        uint64_t key = 0;
        uint64_t place = 0;
        bool places_differ = false;
    };

    const Trace& trace_;
    std::span<const Standing> standings_;
    const Likenesses& likenesses_;
    Judge& judge_;
    Matching& matching_;
    const std::vector<LaneBounds>& lanes_;
    const uint32_t window_;
    Cursor cursor_;
    Lineup lineup_;
    Walk& walk_;
    NumberMatcher by_number_;

    std::optional<Walk> parting_;        // where the places first differed since the last mismatch
    std::unordered_set<uint32_t> gone_;  // members whose early end has been dealt with
    const uint32_t first_column_;
    uint32_t first_irregular_ = no_id;
    uint32_t look_ahead_ = 1;
    std::vector<ColumnDigest> ahead_;

    uint32_t watermark_;
    Bearings bearings_at_watermark_;
    bool provisional_ = false;
    bool explains_hang_ = false;
};

void collect_verdicts(const Trace& trace, const Comm& comm, const Alignment& alignment, Judge& judge,
                      Matching& matching) {
    matching.clean_columns = alignment.columns();
    for (const Edit& edit : matching.edits)
        matching.clean_columns = std::min({matching.clean_columns, edit.column, edit.parted_at});
    const NumberSet to_judge = matching.irregular - matching.unsure;
    for (ColumnReader reader{comm, alignment, to_judge}; reader.next();) {
        const Verdict& verdict = judge.verdict(reader.calls());
        if (!verdict || std::ranges::any_of(reader.calls(), [&](CallRef call) { return is_retried(trace, call); }))
            continue;
        if (has_error(verdict)) matching.clean_columns = std::min(matching.clean_columns, reader.column());
        matching.faulty.push_back({reader.column(), verdict});
    }
}

}  // namespace

Alignment align(const Trace& trace, CommId id, const Likenesses& likenesses, const Lineup* earlier, Matching& matching,
                std::span<const Standing> standings) {
    const Comm& comm = trace.comms[id];
    Lineup lineup = earlier ? *earlier : Lineup{Walk{comm.members.size()}};
    matching.layout = lay_out_lanes(trace, comm, lineup.walk.positions);
    const auto lost_calls = [&](const Member& member) {
        return member.process != no_id && !trace.processes[member.process].losses.empty();
    };
    if (lineup.whole_columns && std::ranges::none_of(comm.members, lost_calls)) {
        for (LaneBounds& lane : matching.layout.lanes) lane.losses.clear();
    }
    // A member that is adrift with no call in sight may have made any that the others have.
    for (size_t member = 0; member < std::min(lineup.bearings.adrift.size(), comm.members.size()); ++member) {
        LaneBounds& lane = matching.layout.lanes[member];
        if (lineup.bearings.adrift[member] && lane.length == 0) lane.witness = lane.closed = false;
    }
    Judge judge{trace, comm};
    Walk walk = Aligner{trace, comm, likenesses, judge, std::move(lineup), matching, standings}.run();
    Alignment alignment{id, walk.column, std::move(walk.rows)};
    matching.edits = std::move(walk.edits);
    if (comm.matchable) collect_verdicts(trace, comm, alignment, judge, matching);
    return alignment;
}

}  // namespace lockstep
