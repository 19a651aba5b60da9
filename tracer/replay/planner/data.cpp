#include <fmt/core.h>

#include <algorithm>

#include "model/error.hpp"
#include "replay/plan/layout.hpp"
#include "replay/planner/draft.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

using Data = std::vector<std::byte>;

// Collects the data that a plan needs, each recorded content once.
class DataStore {
public:
    DataStore(const Request& request, const DataReader& read_data) : request_{request}, read_data_{read_data} {}

    DataRef add(const Data& data) {
        const size_t total = all_->size() + data.size();
        if (total > all_->capacity() && !fits_in_memory(static_cast<int64_t>(total / 2), 1, request_)) {
            throw Error{"the recorded data of these calls does not fit in memory; replay fewer of them with --seq"};
        }
        all_->insert(all_->end(), data.begin(), data.end());
        return {std::ssize(*all_) - std::ssize(data), std::ssize(data)};
    }

    DataRef recorded(uint64_t key) {
        if (key == 0 || !read_data_) return {};
        const auto [entry, is_new] = known_.try_emplace(key);
        if (!is_new) return entry->second;
        const std::optional<Data> data = read_data_(key);
        return entry->second = data ? add(*data) : DataRef{};
    }

    // A library that ignores an array's strides was recorded in memory order.
    DataRef in_index_order(DataRef data, const Layout& view) {
        if (data.bytes == 0 || view.span() != Bounds{0, data.bytes}) return {};
        return add(view.pack(all_->data() + data.offset));
    }

    void hand_to(Plan& plan) const {
        plan.data = *all_;
        plan.data_owner = all_;
    }

private:
    const Request& request_;
    const DataReader& read_data_;
    std::shared_ptr<Data> all_ = std::make_shared<Data>();
    std::unordered_map<uint64_t, DataRef> known_;
};

bool reads_by_strides(const Fingerprint& recorded, Side side) {
    const std::optional<Buffer>& buffer = buffer_of(recorded, side);
    return buffer && buffer->tensor && buffer->tensor->raw_memory && !buffer->tensor->strides.empty() && buffer->type &&
           !buffer->type->derived();
}

// In place, a gather may have recorded its whole buffer as the input.
DataRef own_block(DataRef data, const Traffic& traffic, const Seat& seat) {
    const int64_t bytes = traffic.input.signature().bytes;
    if (traffic.input_side != Side::recv || data.bytes == bytes || data.bytes != traffic.output.signature().bytes) {
        return data;
    }
    for (int32_t block = 0; block < local_rank(seat); ++block) {
        data.offset += traffic.output.blocks[block].signature().bytes;
    }
    return {data.offset, bytes};
}

struct Tally {
    int64_t recorded = 0;
    int64_t seeded = 0;
};

// What the trace holds of a call's data, and the arguments that it had there.
struct Recording {
    const Payload* payload = nullptr;
    const Fingerprint* arguments = nullptr;  // null without a payload
};

Recording recording_of(const Trace& trace, const Call& call) {
    if (call.message) {
        const Payload* const payload = trace.messages->payload(call.message);
        return payload != nullptr ? Recording{payload, &trace.messages->context(call.message).arguments} : Recording{};
    }
    const CallDetail* const detail = call.origin ? trace.detail(call.origin) : nullptr;
    return detail != nullptr && detail->payload ? Recording{&*detail->payload, &trace.fingerprint(call.origin)}
                                                : Recording{};
}

void attach_recorded(Draft& draft, Collective& collective, const Trace& trace, bool as_recorded, DataStore& store,
                     Tally& tally) {
    const Plan& plan = draft.plan;
    const int64_t seeded_before = tally.seeded;
    for (int32_t index = 0; index < std::ssize(collective.calls); ++index) {
        Call& call = collective.calls[index];
        if (!call.happens() || plan.arguments[call.passed].form == Form::persistent_init) continue;
        const Fingerprint& arguments = plan.arguments[call.passed];
        const Seat seat = plan.seat_of(collective, index);
        const Traffic traffic = traffic_of(arguments, seat, collective.by_index);
        const auto [payload, recorded] = recording_of(trace, call);
        const auto dtype_of = [](const Fingerprint& each) {
            return each.primary() && each.primary()->type ? each.primary()->type->dtype : Dtype::unknown;
        };
        if (recorded != nullptr && (collective.is_message || info(recorded->op).flow == info(arguments.op).flow) &&
            dtype_of(*recorded) == dtype_of(arguments)) {
            if (!draft.shrunk || !per_peer(arguments.op, traffic.input_side)) {
                call.input = own_block(store.recorded(payload->input_key), traffic, seat);
            }
            if (as_recorded && arguments.reduce_op != ReduceOp::user) {
                call.recorded_result = store.recorded(payload->output_key);
            }
            if (collective.by_index && reads_by_strides(*recorded, traffic.input_side)) {
                call.input = store.in_index_order(call.input, traffic.input);
            }
            if (collective.by_index && reads_by_strides(*recorded, traffic.output_side)) {
                call.recorded_result = store.in_index_order(call.recorded_result, traffic.output);
            }
        }
        if (const int64_t bytes = traffic.input.signature().bytes; bytes > 0) {
            ++(call.input.bytes >= bytes ? tally.recorded : tally.seeded);
        }
    }
    // A recorded result says nothing about other inputs.
    if (tally.seeded == seeded_before) return;
    for (Call& call : collective.calls) call.recorded_result = {};
}

// The buffer of a broadcast that this rank sends; null for any other step.
const Buffer* broadcast_from(const Plan& plan, Step step) {
    const Fingerprint& call = plan.arguments[plan.call_of(step).passed];
    const bool sends =
        call.op == Op::bcast && call.root == static_cast<int32_t>(step.call) && !step.wait && !plan.is_message(step);
    return sends && call.send->type ? &*call.send : nullptr;
}

// An object goes out as its length and then its bytes, so the second call tells what the first one carried.
void infer_lengths(Draft& draft, DataStore& store) {
    Plan& plan = draft.plan;
    for (const std::vector<Step>& script : plan.scripts) {
        for (size_t index = 1; index < script.size(); ++index) {
            const Buffer* const length = broadcast_from(plan, script[index - 1]);
            const Buffer* const object = broadcast_from(plan, script[index]);
            Call& call = plan.collectives[script[index - 1].collective].calls[script[index - 1].call];
            if (length == nullptr || object == nullptr || call.input.bytes > 0 || object->count <= 0) continue;
            const Dtype dtype = length->type->dtype;
            const bool is_length = length->count == 1 && length->type->signature.elements == 1 &&
                                   info(dtype).bytes >= 4 && !is_inexact(dtype);
            if (!is_length || object->type->signature.bytes != 1) continue;
            Data value(info(dtype).bytes);
            replay::store(dtype, static_cast<long double>(object->count), value.data());
            call.input = store.add(value);
            draft.note("A number broadcast just before some bytes was taken to be their length.");
        }
    }
}

bool may_round(const Fingerprint& call) {
    const bool arithmetic =
        call.reduce_op == ReduceOp::sum || call.reduce_op == ReduceOp::prod || call.reduce_op == ReduceOp::mean;
    return arithmetic && call.primary() != nullptr && is_inexact(call.primary()->dtype());
}

}  // namespace

void attach_data(Draft& draft, const Trace& trace, const Request& request, const DataReader& read_data) {
    DataStore store{request, read_data};
    Tally tally;
    const bool as_recorded = !draft.shrunk && !request.fixed && request.edits.empty();
    for (Collective& collective : draft.plan.collectives) {
        attach_recorded(draft, collective, trace, as_recorded, store, tally);
    }
    infer_lengths(draft, store);
    store.hand_to(draft.plan);

    if (tally.recorded == 0) {
        draft.note("The inputs are seeded data. Record with --payload full to replay the job's own.");
    } else if (tally.seeded == 0) {
        draft.note("The inputs are the recorded data.");
    } else {
        draft.note(fmt::format("Of the inputs, {} are the recorded data and {} are seeded, wholly or in part.",
                               tally.recorded, tally.seeded));
    }
    if (std::ranges::any_of(draft.plan.arguments, may_round)) {
        draft.note(
            "Tolerance: a floating-point sum or product of n inputs may be off by n x epsilon x the sum or "
            "product of their magnitudes. All else must match exactly.");
    }
}

}  // namespace lockstep::replay
