#include "spool/journal.hpp"

#include <algorithm>
#include <cerrno>

#include "model/hash.hpp"

namespace lockstep::spool {
namespace {

constexpr size_t most_gaps = 64;
constexpr size_t most_remembered_data = 1 << 16;

std::vector<RankRun> runs_of(const std::vector<int32_t>& ranks) {
    std::vector<RankRun> runs;
    for (size_t index = 0; index < ranks.size(); ++index) {
        const int32_t step = index > 0 ? ranks[index] - ranks[index - 1] : 0;
        if (runs.empty() || (runs.back().count > 1 && runs.back().step != step)) {
            runs.push_back({.first = ranks[index], .count = 1});
        } else {
            runs.back().step = step;
            ++runs.back().count;
        }
    }
    return runs;
}

// The same call with only the signatures of its datatypes, where they are simple, and without count vectors
// or parameters.
Fingerprint outline(Fingerprint call) {
    if (call.subject)
        call.subject = std::make_shared<const Subject>(Subject{call.subject->module, call.subject->purpose});
    for (std::optional<Buffer>* side : {&call.send, &call.recv}) {
        if (!*side) continue;
        Buffer& buffer = **side;
        buffer.blocks = nullptr;
        if (buffer.tensor && buffer.tensor->shape.size() > most_dimensions) buffer.tensor = nullptr;
        if (!buffer.type || !buffer.type->derived()) continue;
        const Signature signature = buffer.type->signature;
        buffer.type = signature.dtype == Dtype::mixed ? basic_datatype(Dtype::unknown)
                                                      : make_datatype({.combiner = Combiner::opaque,
                                                                       .count = signature.elements,
                                                                       .children = {basic_datatype(signature.dtype)}},
                                                                      buffer.type->bounds);
    }
    return call;
}

const Gap& oversize_gap() {
    static const Gap& gap = *new Gap{GapKind::detail,
                                     "Some datatypes, count vectors or checksums were too large or too deeply nested, "
                                     "and were left out. A larger --max-size may keep them."};
    return gap;
}

}  // namespace

Journal::Journal(Log& log, bool use_counter, LibraryRecord library)
    : log_{log},
      use_counter_{use_counter},
      library_{std::move(library)},
      definitions_{[this](const Definition& definition) { add(RecordKind::definition, encode(definition)); }} {
    start_segment();
}

void Journal::add(RecordKind kind, std::string_view body) {
    const Slot head = Slot::make(batch_end(), Tag::record, body.size(), record_stamp(kind, body));
    const size_t start = batch_.size();
    batch_.resize(start + head.span());
    batch_[start] = head;
    body.copy(reinterpret_cast<char*>(batch_.data() + start + 1), body.size());
}

void Journal::start_segment() {
    log_.start_segment();
    definitions_.forget();
    comm_ends_.clear();
    context_numbers_.clear();
    batch_.clear();
    add(RecordKind::clock, encode(read_clock_pair(use_counter_)));
    add(RecordKind::library, library_record());
    // Under a tiny cap, or with very many communicators, the rest is repeated only as far as it leaves room for calls.
    const auto has_room = [&] { return batch_.size() < log_.room() / 4; };
    for (const Gap& gap : gaps_) {
        if (has_room()) add(RecordKind::gap, encode(gap));
    }
    forget_closed_comm_ends();
    for (const std::weak_ptr<CommEnd>& open : open_comm_ends_) {
        if (const CommEndPtr comm_end = open.lock(); comm_end && has_room()) add_comm_end(*comm_end);
    }
    if (batch_.size() > log_.room()) throw Failure{EMSGSIZE};
    log_.append(batch_);
}

template <typename Fill>
void Journal::write_batch(Fill fill) {
    for (bool fresh_segment = false;; fresh_segment = true) {
        const uint64_t first_context = next_context_;
        batch_.clear();
        if (log_.pair_due()) add(RecordKind::clock, encode(read_clock_pair(use_counter_)));
        fill();
        if (log_.room() > 0 && batch_.size() <= log_.room()) return log_.append(batch_);
        if (fresh_segment) throw Failure{EMSGSIZE};
        next_context_ = first_context;
        start_segment();
    }
}

void Journal::add_comm_end(const CommEnd& comm_end) {
    comm_ends_.insert(hash_of(comm_end.identity, comm_end.member));
    CommEndRecord record{.identity = {comm_end.identity},
                         .kind = comm_end.kind,
                         .name = comm_end.name,
                         .member = comm_end.member,
                         .size = comm_end.size,
                         .first_group_size = comm_end.first_group_size,
                         .world_ranks = runs_of(comm_end.world_ranks),
                         .parent_seq = comm_end.parent_seq,
                         .made_by = comm_end.made_by,
                         .matchable = comm_end.matchable,
                         .cartesian = {comm_end.cartesian_dims, comm_end.cartesian_periods},
                         .description = comm_end.description};
    if (comm_end.parent) record.parent = Key{*comm_end.parent};
    if (comm_end.made_at) record.call_site = definitions_.define(*comm_end.made_at);
    if (comm_end.neighbors) record.neighbors = *comm_end.neighbors;
    add(RecordKind::comm_end, encode(record));
}

Key Journal::add_fingerprint(const Fingerprint& fingerprint) {
    if (within_limits(fingerprint)) {
        const size_t start = batch_.size();
        const Key key = definitions_.define(fingerprint);
        if (batch_.size() - start <= log_.ring().segment_slots / 2) return key;
        batch_.resize(start);
        definitions_.forget();
    }
    add(RecordKind::gap, encode(oversize_gap()));
    return definitions_.define(outline(fingerprint));
}

void Journal::add_context(Context& context) {
    const Position segment_end = log_.next() + log_.room();
    if (context.defined_until == segment_end) return;
    ContextRecord record{.fingerprint = add_fingerprint(context.fingerprint),
                         .label = context.label.substr(0, log_.ring().segment_slots * sizeof(Slot) / 8),
                         .thread = context.thread,
                         .nesting = context.nesting};
    if (context.call_site) record.call_site = definitions_.define(*context.call_site);
    if (const CommEnd* comm_end = context.comm_end.get()) {
        if (!comm_ends_.contains(hash_of(comm_end->identity, comm_end->member))) add_comm_end(*comm_end);
        record.comm_end = Key{comm_end->identity};
        record.member = comm_end->member;
    }
    const auto [known, added] = context_numbers_.try_emplace(checksum(encode(record)), next_context_);
    if (added) {
        record.number = next_context_++;
        add(RecordKind::context, encode(record));
    }
    context.number = known;
    context.defined_until = segment_end;
}

Position Journal::enter(Context& context, int64_t seq, uint64_t ticks) {
    write_batch([&] {
        add_context(context);
        batch_.push_back(Slot::make(batch_end(), Tag::entry, entry_operand(context.number, seq), ticks));
    });
    return log_.next() - 1;
}

void Journal::mark(Tag tag, Position call, uint64_t ticks) {
    write_batch([&] { batch_.push_back(Slot::make(batch_end(), tag, batch_end() - call, ticks)); });
}

void Journal::amend(Position call, Context& context) {
    write_batch([&] {
        add_context(context);
        add(RecordKind::amendment, encode(AboutCall<uint64_t>{call, context.number}));
    });
}

void Journal::define(Context& context) {
    write_batch([&] { add_context(context); });
}

void Journal::define(const CallSite& call_site) {
    write_batch([&] { definitions_.define(call_site); });
    call_site.defined_until.store(log_.next() + log_.room(), std::memory_order_relaxed);
}

void Journal::forget_closed_comm_ends() {
    std::erase_if(open_comm_ends_, [](const std::weak_ptr<CommEnd>& comm_end) { return comm_end.expired(); });
}

void Journal::open(const CommEndPtr& comm_end) {
    if (open_comm_ends_.size() == open_comm_ends_.capacity()) {
        forget_closed_comm_ends();
        open_comm_ends_.reserve(2 * open_comm_ends_.size());
    }
    open_comm_ends_.push_back(comm_end);
    announce(*comm_end);
}

void Journal::announce(const CommEnd& comm_end) {
    write_batch([&] { add_comm_end(comm_end); });
}

void Journal::observe(ObservationRecord observation, const CallSite* call_site) {
    if (encode(observation).size() > log_.ring().segment_slots * sizeof(Slot) / 4) return add_gap(oversize_gap());
    write_batch([&] {
        if (call_site != nullptr) observation.call_site = definitions_.define(*call_site);
        add(RecordKind::observation, encode(observation));
    });
}

void Journal::add_gap(const Gap& gap) {
    if (gaps_.size() == most_gaps || std::ranges::count(gaps_, gap) > 0) return;
    gaps_.push_back(gap);
    write(RecordKind::gap, encode(gap));
}

void Journal::add_library(std::string_view library, bool threads_call) {
    if (library_.library.find(library) == std::string::npos) {
        library_.library += (library_.library.empty() ? "" : ", ") + std::string{library};
    }
    library_.threads_call |= threads_call;
    write(RecordKind::library, library_record());
}

std::string Journal::library_record() const {
    return encode(LibraryRecord{library_.library, library_.threads_call, log_.calls_entered()});
}

void Journal::write(RecordKind kind, std::string_view body) {
    if (body.size() > log_.ring().segment_slots * sizeof(Slot) / 2) return add_gap(oversize_gap());
    write_batch([&] { add(kind, body); });
}

bool Journal::has_data(uint64_t key) const {
    const auto stored = data_positions_.find(key);
    return stored != data_positions_.end() && log_.next() - stored->second < log_.ring().slots() / 4;
}

void Journal::store_data(const std::vector<DataPiece>& pieces) {
    if (data_positions_.size() == most_remembered_data) data_positions_.clear();
    data_positions_[pieces.front().key.value] = log_.next();
    for (const DataPiece& piece : pieces) write(RecordKind::data, encode(piece));
}

}  // namespace lockstep::spool
