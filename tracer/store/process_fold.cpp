#include "store/process_fold.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "model/hash.hpp"
#include "model/text.hpp"
#include "store/answer_writer.hpp"
#include "store/bookmark.hpp"
#include "store/call_writer.hpp"
#include "store/contexts.hpp"
#include "store/data.hpp"
#include "store/events.hpp"
#include "store/history.hpp"
#include "store/message_fold.hpp"
#include "store/present_fold.hpp"
#include "store/segment_definitions.hpp"

namespace lockstep::store {

namespace {

using spool::decode;
using spool::Item;
using spool::Position;
using spool::RecordKind;
using spool::Tag;

constexpr uint64_t slots_per_stretch = 1 << 19;
// A new fingerprint or datatype takes a hundred times as long as a call, and stays in memory until the stretch ends.
constexpr size_t keys_per_stretch = 1 << 14;
// Under a tiny cap, less would have the fold do little else than commit.
constexpr uint64_t least_bytes_per_stretch = 24 << 10;
constexpr uint64_t slots_between_landmarks = 1 << 14;
constexpr uint64_t bytes_per_stage = 4;

// The number nearest to `near` that ends in these bits.
int64_t widen(uint64_t low, int bits, uint64_t near) {
    return static_cast<int64_t>(near + (static_cast<int64_t>((low - near) << (64 - bits)) >> (64 - bits)));
}

int64_t checked_time(int64_t time_ns) {
    if (time_ns < 0 || time_ns > longest_time_ns / 2) throw Damage{"a time is out of range"};
    return time_ns;
}

class ProcessFold {
public:
    ProcessFold(const FoldTables& tables, int64_t id, spool::Reader& reader)
        : tables_{tables},
          database_{tables.database},
          reader_{reader},
          ring_{reader.identity().ring},
          ns_per_tick_{reader.ns_per_tick()},
          process_{read_process(database_, id)},
          mark_{unpack<Bookmark>(process_.bookmark)},
          calls_{database_, tables.revision, id, process_.end_call},
          events_{database_, id},
          steps_{events_},
          answers_{events_},
          stored_contexts_{database_, id},
          new_contexts_{database_, id},
          messages_{database_,
                    static_cast<ProcessId>(id),
                    reader,
                    mark_,
                    {[this](uint64_t ticks) { return time_of(ticks); }, [this] { return calls_.end_call(); }}} {}

    ProcessFoldResult run(const std::string& path) {
        if (process_.bookmark.empty()) return {.finished = true};
        const std::optional<Gap> old_problem = std::exchange(mark_.problem, std::nullopt);
        std::erase_if(process_.facts.gaps, [&](const Gap& gap) {
            return gap == old_problem || gap == spool_lost_gap() || gap == copier_lost_gap();
        });
        try {
            read_stretch();
            if (!result_.more) messages_.take_ring();
        } catch (const SegmentDefinitions::Overtaken&) {
            // The next fold finds the loss.
        } catch (const spool::CutShort& cause) {
            note_problem(path, "is cut short", cause);
        } catch (const Damage& cause) {
            note_problem(path, "is damaged", cause);
        }
        if (mark_.problem == old_problem) result_.new_problem.clear();
        end_segment();
        messages_.flush(!result_.more);
        if (time_spent_) events_.write(*time_spent_);
        keep_within_cap();
        process_.waits.clear();
        if (!result_.more) {
            fold_ending(reader_, mark_, process_.facts);
            result_.new_snapshot = fold_new_snapshot(tables_, reader_, process_.id, mark_);
            fold_waits(
                tables_, reader_, mark_, calls_, [this](uint64_t ticks) { return time_of(ticks); }, process_);
        }
        calls_.flush();

        result_.position = mark_.position;
        result_.log_end = reader_.end();
        result_.is_gone = reader_.liveness() == spool::Liveness::gone;
        result_.finished = !result_.more && !mark_.problem && result_.is_gone;
        result_.activity = hash_of(process_.id, mark_.position, reader_.wait_activity());
        if (result_.finished) database_.run("DELETE FROM open_calls WHERE process = ?", {process_.id});
        process_.end_call = calls_.end_call();
        process_.bookmark = result_.finished ? "" : pack(mark_);
        write_process(database_, ++tables_.revision, process_);
        return result_;
    }

private:
    struct ContextFacts {
        int64_t number = -1;
        bool has_comm = false;
        Nesting nesting = Nesting::single;
        uint32_t thread = 0;
    };

    void read_stretch() {
        const Position oldest = reader_.oldest();
        // The writer has overwritten what was to come next, so the history so far no longer joins up with the rest.
        if (mark_.position < oldest) {
            events_.write_loss(calls_.end_call());
            let_go_before({oldest, calls_.end_call(), mark_.next_context},
                          "Some calls were overwritten before they could be checked,");
            mark_.segments.clear();
            mark_.composites.clear();
            mark_.position = oldest;
            mark_.step = no_step;
        }
        reader_.seek(mark_.position);
        const Position pause = mark_.position + slots_per_stretch;
        if (!mark_.segments.empty()) resume_segment();
        uint64_t room = room_in_trace();
        uint64_t bytes_before = mark_.segments.empty() ? 0 : mark_.segments.back().bytes;
        for (Item item; !result_.more && reader_.next(item); mark_.position = reader_.position()) {
            if (mark_.segments.empty() || ring_.segment_start(item.position) != mark_.segments.back().position) {
                if (!mark_.segments.empty()) room -= std::min(room, segment_bytes() - bytes_before);
                bytes_before = 0;
                start_segment(ring_.segment_start(item.position));
            }
            take(item);
            result_.more = item.position >= pause || new_contexts_.group().keys.size() >= keys_per_stretch ||
                           segment_bytes() - bytes_before >= room;
        }
        if (result_.more) {
            result_.fraction_done =
                static_cast<double>(mark_.position - oldest) / static_cast<double>(reader_.end() - oldest);
        }
    }

    [[nodiscard]] uint64_t history_bytes() const {
        const spool::Identity& identity = reader_.identity();
        return identity.history_bytes > 0 ? identity.history_bytes : identity.max_bytes;
    }

    [[nodiscard]] uint64_t held_bytes() const {
        uint64_t bytes = 0;
        for (const SegmentMark& segment : mark_.segments) bytes += segment.bytes;
        return bytes;
    }

    // Of the last one, with what is not written yet.
    [[nodiscard]] uint64_t segment_bytes() const { return mark_.segments.back().bytes + new_contexts_.group().bytes; }

    // How much may be added before older calls must be dropped. History that is due still takes its room.
    [[nodiscard]] uint64_t room_in_trace() const {
        const uint64_t beyond_history = std::max(history_bytes() / 3, least_bytes_per_stretch);
        return result_.needs_drop ? beyond_history
                                  : beyond_history + history_bytes() - std::min(history_bytes(), held_bytes());
    }

    void start_segment(Position start) {
        end_segment();
        mark_.segments.push_back({start, calls_.end_call(), mark_.next_context});
        mark_.landmarks.clear();
        contexts_.clear();
        recent_contexts_.fill({});
        definitions_ = std::make_unique<SegmentDefinitions>(database_, reader_, std::vector<Position>{});
        knows_bases_ = true;
    }

    void resume_segment() {
        std::vector<Position> landmarks{mark_.segments.back().position};
        landmarks.insert(landmarks.end(), mark_.landmarks.begin(), mark_.landmarks.end());
        if (mark_.position >= landmarks.back() + slots_between_landmarks) mark_.landmarks.push_back(mark_.position);
        landmarks.push_back(mark_.position);
        definitions_ = std::make_unique<SegmentDefinitions>(database_, reader_, std::move(landmarks));
    }

    void take(const Item& item) {
        if (item.slot.tag() == Tag::entry) return enter(item);
        if (item.slot.tag() == Tag::record) return take_record(item);
        const Position entry = item.position - item.slot.operand();
        const int64_t time_ns = time_of(item.slot.stamp());
        if (item.slot.tag() == Tag::exit ? calls_.set_exit(entry, time_ns) : calls_.set_wait(entry, time_ns)) {
            process_.facts.last_seen_ns = std::max(process_.facts.last_seen_ns, time_ns);
        }
    }

    void enter(const Item& item) {
        const uint64_t operand = item.slot.operand();
        const int64_t context =
            widen(operand, spool::context_bits, mark_.next_context - (1 << (spool::context_bits - 1)));
        const ContextFacts& facts = facts_of(context);
        // Threads may read the clock in another order than they take their slots.
        mark_.last_enter_ns = std::max(mark_.last_enter_ns, time_of(item.slot.stamp()));
        StoredCall call{context, facts.has_comm ? static_cast<int64_t>(operand >> spool::context_bits) : 0,
                        mark_.last_enter_ns};
        call.step = mark_.step;
        const int64_t number = calls_.end_call();
        if (facts.nesting != Nesting::single) {
            auto composite = std::ranges::find(mark_.composites, facts.thread, &Composite::thread);
            if (composite == mark_.composites.end())
                composite = mark_.composites.insert(composite, {facts.thread, number});
            if (facts.nesting == Nesting::composite) composite->call = number;
            call.parent_distance = number - composite->call;
        }
        calls_.append(call, item.position);
        mark_.segments.back().bytes += bytes_per_call;
    }

    const ContextFacts& facts_of(int64_t context) {
        ContextFacts& recent = recent_contexts_[static_cast<uint64_t>(context) % recent_contexts_.size()];
        if (recent.number != context || context < 0) recent = look_up_facts(context);
        return recent;
    }

    [[gnu::noinline]] ContextFacts look_up_facts(int64_t context) {
        if (const auto known = contexts_.find(context); known != contexts_.end()) return known->second;
        if (context < mark_.segments.back().first_context || context >= mark_.next_context) {
            throw Damage{"a call has no description"};
        }
        const ContextRow& stored = stored_contexts_.read(context).whole;
        return contexts_[context] = {context, stored.comm.has_value(), stored.nesting, stored.thread};
    }

    [[nodiscard]] int64_t time_of(uint64_t stamp) const {
        const int64_t ticks = widen(stamp - mark_.clock.ticks, spool::stamp_bits, 0);
        const auto elapsed_ns = static_cast<int64_t>(static_cast<double>(ticks) * ns_per_tick_);
        return std::clamp<int64_t>(mark_.clock.monotonic_ns + elapsed_ns, 0, longest_time_ns / 2);
    }

    void take_record(const Item& item) {
        switch (item.kind()) {
            case RecordKind::clock: {
                const auto pair = decode<spool::ClockPair>(item.body);
                mark_.clock = {pair.ticks, checked_time(pair.monotonic_ns)};
                return;
            }
            case RecordKind::definition: return define(item.body);
            case RecordKind::context: return add_context(decode<spool::ContextRecord>(item.body));
            case RecordKind::comm_end: join(decode<spool::CommEndRecord>(item.body)); break;
            case RecordKind::error: add_error(decode<spool::AboutCall<CallError>>(item.body)); break;
            case RecordKind::payload: add_payload(decode<spool::AboutCall<Payload>>(item.body)); break;
            case RecordKind::amendment: amend(decode<spool::AboutCall<uint64_t>>(item.body)); break;
            case RecordKind::data: {
                const auto piece = decode<spool::DataPiece>(item.body);
                write_data(database_, piece);
                if (piece.offset == 0) uses_.push_back(piece.key);
                mark_.segments.back().bytes += 2 * bytes_per_event + bytes_for_body(item.body.size());
                return;
            }
            case RecordKind::step: end_step(item.position, decode<spool::StepRecord>(item.body)); break;
            case RecordKind::progress: return advance(decode<spool::AboutCall<spool::ProgressRecord>>(item.body));
            case RecordKind::observation: return add_observation(item.body);
            case RecordKind::messages: return add_messages(spool::decode_batch(item.body));
            case RecordKind::time_spent: return note_time_spent(decode<spool::TimeSpentRecord>(item.body));
            case RecordKind::answer:
                answers_.append(static_cast<int64_t>(item.position), calls_.end_call(), item.body);
                mark_.segments.back().bytes += 2 * item.body.size();
                return;
            case RecordKind::gap: return add_gap(process_.facts, decode<Gap>(item.body));
            case RecordKind::library: {
                auto [library, threads_call, calls_entered] = decode<spool::LibraryRecord>(item.body);
                process_.facts.library = std::move(library);
                process_.facts.threads_call = threads_call;
                mark_.calls_lost = std::clamp<int64_t>(calls_entered, 0, largest_number) - calls_.end_call();
                return;
            }
            default: return;  // a later Lockstep wrote it
        }
        mark_.segments.back().bytes += bytes_for_event(item.body.size());
    }

    void end_step(Position position, const spool::StepRecord& step) {
        if (step.steps_ended < 0 || step.steps_ended > largest_number) throw Damage{"a step has an impossible number"};
        steps_.append(static_cast<int64_t>(position), {checked_time(step.monotonic_ns), calls_.end_call()});
        if (step.steps_ended > 0) {
            mark_.step = step.steps_ended;
        } else if (mark_.step != no_step) {
            ++mark_.step;
        }
    }

    void advance(const spool::AboutCall<spool::ProgressRecord>& progress) {
        const int64_t time_ns = checked_time(progress.value.monotonic_ns);
        switch (progress.value.stage) {
            case spool::Stage::queued: calls_.set_return(progress.call, time_ns); break;
            case spool::Stage::started: calls_.set_start(progress.call, time_ns); break;
            case spool::Stage::finished: calls_.set_exit(progress.call, time_ns); break;
        }
        process_.facts.last_seen_ns = std::max(process_.facts.last_seen_ns, time_ns);
        mark_.segments.back().bytes += bytes_per_stage;
    }

    void add_messages(const spool::MessageBatch& batch) {
        messages_.take(batch);
        mark_.segments.back().bytes += batch.messages.size() * bytes_per_message;
    }

    void note_time_spent(spool::TimeSpentRecord sums) {
        if (time_spent_ && time_spent_->thread != sums.thread) events_.write(*time_spent_);
        time_spent_ = std::move(sums);
    }

    void add_observation(std::string_view record) {
        uint64_t kind = 0;
        spool::Decoder{record}(kind);
        if (kind > static_cast<uint64_t>(last_of(ObservationKind{}))) return;  // a later Lockstep wrote it
        events_.write({decode<spool::ObservationRecord>(record), calls_.end_call()}, process_.facts.world_size);
    }

    void define(std::string_view record) {
        if (!spool::defines_known_kind(record)) return;
        const auto definition = decode<spool::Definition>(record);
        if (definition.kind != spool::DefinitionKind::call_site) return definitions_->add(definition);
        const Key key = definition.key;
        if (!has_call_site(key)) {
            write_call_site(
                database_, key,
                tables_.symbols.resolve(decode<std::vector<spool::Frame>>(definition.body), reader_.identity().paths));
        }
        uses_.push_back(key);
        mark_.segments.back().bytes += bytes_per_keyed_row + bytes_for_body(record.size());
    }

    bool has_call_site(Key key) { return database_.number("SELECT 1 FROM places WHERE key = ?", {key}).has_value(); }

    void add_context(spool::ContextRecord record) {
        const auto number = static_cast<int64_t>(record.number);
        // The numbers jump only where history was lost unread.
        const bool first = mark_.segments.front().first_context == mark_.next_context;
        if (number < mark_.next_context || number > largest_number || (number > mark_.next_context && !first)) {
            throw Damage{"a call's description is missing"};
        }
        ContextRow row{process_.id,
                       number,
                       std::nullopt,
                       0,
                       record.fingerprint,
                       record.call_site,
                       std::move(record.label),
                       record.thread,
                       record.nesting};
        if (record.comm_end) {
            row.comm = comm_of(*record.comm_end, record.member);
            row.member = record.member;
        }
        if (!std::exchange(knows_bases_, true)) new_contexts_.resume(mark_.segments.back().first_context);
        const ContextFacts facts{number, row.comm.has_value(), row.nesting, row.thread};
        new_contexts_.write(std::move(row), definitions_->fingerprint(record.fingerprint));
        contexts_[number] = facts;
        mark_.next_context = number + 1;
    }

    void join(const spool::CommEndRecord& comm_end) {
        const CommRow comm = tables_.comms.join(process_, comm_end);
        uses_.push_back(comm.identity);
        mark_.segments.back().bytes += bytes_per_keyed_row;
        comm_ids_[hash_of(comm_end.identity.value, comm_end.member)] = comm.id;
    }

    int64_t comm_of(Key comm_end, int32_t member) {
        const uint64_t key = hash_of(comm_end.value, member);
        if (const auto known = comm_ids_.find(key); known != comm_ids_.end()) return known->second;
        const std::optional<CommRow> comm = tables_.comms.joined(process_, comm_end, member);
        if (!comm) throw Damage{"a call is on an unknown communicator"};
        return comm_ids_[key] = comm->id;
    }

    static int64_t key_of_message(Position position) {
        if (spool::message_at(position) > largest_number) throw Damage{"a message has an impossible number"};
        return event_key(spool::series_at(position), spool::message_at(position));
    }

    void add_error(const spool::AboutCall<CallError>& about) {
        if (spool::is_message(about.call)) return events_.write(key_of_message(about.call), about.value);
        if (const std::optional<int64_t> call = calls_.open_call(about.call)) events_.write(*call, about.value);
    }

    void add_payload(const spool::AboutCall<Payload>& about) {
        if (spool::is_message(about.call)) return events_.write(key_of_message(about.call), about.value);
        if (const auto call = calls_.call_of_payload(about.call, about.value)) events_.write(*call, about.value);
    }

    void amend(const spool::AboutCall<uint64_t>& amendment) {
        const auto context = static_cast<int64_t>(amendment.value);
        facts_of(context);
        calls_.set_context(amendment.call, context);
    }

    void end_segment() {
        if (mark_.segments.empty()) return;
        steps_.flush();
        answers_.flush();
        const auto [keys, bytes] = new_contexts_.finish_group();
        uses_.insert(uses_.end(), keys.begin(), keys.end());
        mark_.segments.back().bytes += bytes + calls_.take_event_count() * bytes_per_event;
        note_uses(database_, process_.id, mark_.segments.back().position, std::exchange(uses_, {}));
    }

    void keep_within_cap() {
        uint64_t bytes = held_bytes();
        auto kept = mark_.segments.begin();
        while (mark_.segments.end() - kept > 1 && (kept->position < reader_.oldest() || bytes > history_bytes())) {
            bytes -= kept++->bytes;
        }
        if (kept == mark_.segments.begin()) return;
        let_go_before(*kept, "The oldest calls were checked before they were dropped,");
        mark_.segments.erase(mark_.segments.begin(), kept);
    }

    void let_go_before(const SegmentMark& first_staying, const std::string& what_happened) {
        note_due(database_, process_.id, first_staying);
        result_.needs_drop = true;
        add_gap(process_.facts,
                {GapKind::history_dropped, what_happened + " to stay within " +
                                               bytes_text(static_cast<int64_t>(reader_.identity().max_bytes)) +
                                               " per process; raise --max-size to keep more."});
    }

    void note_problem(const std::string& path, const std::string& verdict, const Damage& cause) {
        const std::string name = path.substr(path.rfind('/') + 1);
        mark_.problem = {GapKind::cut_short, "The spool file " + name + " " + verdict + ": " + cause.what() +
                                                 ". Any later calls are missing."};
        add_gap(process_.facts, *mark_.problem);
        result_.new_problem = path + " " + verdict + ": " + cause.what() + ". Its " +
                              std::to_string(calls_.end_call() - process_.first_call) + " whole calls are now in " +
                              database_.path() + ", which the next command will read";
    }

    const FoldTables& tables_;
    Database& database_;
    spool::Reader& reader_;
    const spool::Ring& ring_;
    double ns_per_tick_;
    ProcessRow process_;
    Bookmark mark_;
    CallWriter calls_;
    EventTable events_;
    StepWriter steps_;
    AnswerWriter answers_;
    ContextReader stored_contexts_;
    ContextWriter new_contexts_;
    MessageFold messages_;
    std::optional<spool::TimeSpentRecord> time_spent_;  // the latest
    bool knows_bases_ = false;
    std::unique_ptr<SegmentDefinitions> definitions_;
    std::array<ContextFacts, 256> recent_contexts_;  // quicker than the map
    std::unordered_map<int64_t, ContextFacts> contexts_;
    std::unordered_map<uint64_t, int64_t> comm_ids_;  // by identity and member
    std::vector<Key> uses_;
    ProcessFoldResult result_;
};

}  // namespace

ProcessRow new_process(const spool::Identity& identity, int64_t trace_start_unix_ns) {
    return {.file = identity.file,
            .launch = identity.launch,
            .facts = {.rank = identity.rank,
                      .world_size = identity.world_size,
                      .pid = identity.pid,
                      .host = identity.host,
                      .clock = identity.clock.value,
                      .program = identity.program,
                      .visible_devices = identity.visible_devices,
                      .last_seen_ns = identity.start.monotonic_ns},
            .clock_offset_ns = identity.start_unix_ns - trace_start_unix_ns - identity.start.monotonic_ns,
            .bookmark = pack(Bookmark{.clock = identity.start})};
}

ProcessFoldResult fold_process(const FoldTables& tables, int64_t process, spool::Reader& reader,
                               const std::string& path) {
    return ProcessFold{tables, process, reader}.run(path);
}

Gap spool_lost_gap() {
    return {GapKind::cut_short,
            "The spool was deleted, or the trace was copied without it, before the process ended. Any later calls are "
            "missing."};
}

}  // namespace lockstep::store
