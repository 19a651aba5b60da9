#include "replay/executor/runner.hpp"

#include <lockstep/annotate.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "model/back_ends.hpp"
#include "replay/executor/gpu.hpp"
#include "replay/executor/memory.hpp"
#include "replay/values/compare.hpp"
#include "replay/values/inputs.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t most_reports_of_a_kind = 4;

// A collective and a call. A rank has both calls of a message that it sends to itself.
using CallId = std::pair<uint32_t, uint32_t>;

struct Storage {
    Storage(Footprint footprint, int64_t guard_bytes) : host{footprint, guard_bytes} {}

    GuardedBuffer host;
    std::optional<GpuMirror> gpu;
};

// A call's buffers. They live until it completes, and those of a persistent request until the replay ends.
struct Buffers {
    Traffic traffic;
    std::array<std::shared_ptr<Storage>, 2> sides;
    bool on_device = false;  // the library gets the GPU's addresses

    [[nodiscard]] Storage* operator[](Side side) const { return sides[static_cast<size_t>(side)].get(); }
};

// The size of the guard zones. Where counts disagree, a rank may be sent as much as the largest buffer holds.
int64_t guard_bytes(const Plan& plan, const Collective& collective) {
    constexpr int64_t least = 1024;
    constexpr int64_t most = 1 << 22;
    int64_t bytes = least;
    if (!collective.fault) return bytes;
    for (const Call& call : collective.calls) {
        const Buffer* const buffer = call.happens() ? plan.arguments[call.passed].primary() : nullptr;
        if (buffer != nullptr) bytes = std::max(bytes, std::min(buffer->bytes().value_or(0), most) + least);
    }
    return bytes;
}

Footprint both(Footprint one, Footprint other) {
    const int64_t lower = std::min(one.span.lower, other.span.lower);
    return {{lower, std::max(one.span.upper(), other.span.upper()) - lower}, one.resident_bytes + other.resident_bytes};
}

class Runner {
public:
    Runner(const Plan& plan, Library& library, LogbookWriter& logbook)
        : plan_{plan}, library_{library}, logbook_{logbook} {}

    void take(Step step) {
        const Collective& collective = plan_.collectives[step.collective];
        const Fingerprint& call = arguments(step);
        const CallId owner{call.form == Form::persistent_start ? collective.init : step.collective, step.call};
        if (step.wait) {
            if (pending_.erase({step.collective, step.call}) == 0) return;
            finish(step, buffers_.at(owner), in_library([&] { return library_.wait(step); }));
        } else {
            if (!buffers_.contains(owner)) buffers_.emplace(owner, allocate(step));
            const Failure failure = start(step, buffers_.at(owner));
            if (!failure && needs_wait(call.form) && !skipped(step)) return leave_pending(step, buffers_.at(owner));
            finish(step, buffers_.at(owner), failure);
        }
        if (call.form == Form::blocking || call.form == Form::nonblocking) buffers_.erase(owner);
    }

    // The library may still write to the buffers of a request that was never completed.
    void report_leaks() {
        for (const auto& [id, step] : pending_) {
            report(step, {.outcome = Outcome::wrong_result, .detail = "never completed, so its result is undefined"});
        }
        static auto& kept = *new std::map<CallId, Buffers>;
        kept = std::move(buffers_);
    }

private:
    [[nodiscard]] const Fingerprint& arguments(Step step) const { return plan_.arguments[plan_.call_of(step).passed]; }
    [[nodiscard]] Seat seat(Step step) const { return plan_.seat_of(step); }
    [[nodiscard]] bool skipped(Step step) const {
        return plan_.is_outsider(plan_.collectives[step.collective], step.call) &&
               back_end_of(arguments(step)).ignores_outsiders;
    }

    template <typename Action>
    Failure in_library(const Action& action) {
        logbook_.enter(Phase::in_call);
        Failure failure = action();
        logbook_.enter(Phase::working);
        return failure;
    }

    bool has_gpu(Device device) {
        if (device.memory != Memory::cuda && device.memory != Memory::managed) return false;
        if (library_.device_access() == DeviceAccess::its_own) return false;
        DeviceUse& use = logbook_.status.device_use;
        if (use == DeviceUse::none) {
            use = !select_gpu(device.ordinal)                        ? DeviceUse::no_gpu
                  : library_.device_access() == DeviceAccess::direct ? DeviceUse::direct
                                                                     : DeviceUse::staged;
        }
        return use != DeviceUse::no_gpu;
    }

    Buffers allocate(Step step) {
        const Collective& collective = plan_.collectives[step.collective];
        const Fingerprint& call = arguments(step);
        const auto footprint = [&](Side side) { return footprint_of(call, side, seat(step), collective.by_index); };
        Buffers buffers{traffic_of(call, seat(step), collective.by_index)};
        for (const Side side : {Side::send, Side::recv}) {
            const std::optional<Buffer>& buffer = buffer_of(call, side);
            std::shared_ptr<Storage>& storage = buffers.sides[static_cast<size_t>(side)];
            if (!buffer) continue;
            if (call.aliased) storage = buffers.sides[0];
            if (storage) continue;
            storage = std::make_shared<Storage>(
                call.aliased ? both(footprint(Side::send), footprint(Side::recv)) : footprint(side),
                guard_bytes(plan_, collective));
            if (has_gpu(buffer->device) && !storage->host.sparse()) storage->gpu.emplace(storage->host.with_guards());
        }
        // The stand-ins for operations that MPI lacks run on the host.
        const bool host_only = call.api == Api::corrected || needs_own_operation(call);
        buffers.on_device = logbook_.status.device_use == DeviceUse::direct && !host_only;
        return buffers;
    }

    // Lets the replay's own trace show a collective's recorded place and shapes.
    void annotate(Step step, Addresses addresses) const {
        const Fingerprint& call = arguments(step);
        if (plan_.is_message(step)) return;
        if (const uint32_t site = plan_.call_of(step).site; site != no_id) lockstep_label(plan_.sites[site].c_str());
        for (const Side side : {Side::send, Side::recv}) {
            const std::optional<Buffer>& buffer = buffer_of(call, side);
            if (!buffer || !buffer->tensor || call.api == Api::corrected) continue;
            const Tensor& array = *buffer->tensor;
            const bool strided =
                plan_.collectives[step.collective].by_index && array.strides.size() == array.shape.size();
            lockstep_buffer(side == Side::send ? addresses.send : addresses.recv, array.name.c_str(),
                            static_cast<int>(array.shape.size()), array.shape.data(),
                            strided ? array.strides.data() : nullptr);
        }
    }

    void* address_of(Step step, const Buffers& buffers, Side side) const {
        const Storage* const storage = buffers[side];
        if (storage == nullptr) return nullptr;
        if (storage->gpu) storage->gpu->upload();
        if (storage->gpu && !buffers.on_device) storage->gpu->download();
        storage->host.fence_off_negative_offsets(plan_.collectives[step.collective].fault == Kind::count_overflow);
        if (buffer_of(arguments(step), side)->null_address) return nullptr;
        return storage->gpu && buffers.on_device ? storage->gpu->device_address(storage->host.origin())
                                                 : storage->host.origin();
    }

    Failure start(Step step, const Buffers& buffers) {
        const Traffic& traffic = buffers.traffic;
        if (const Storage* output = buffers[traffic.output_side]) output->host.clear(traffic.output);
        if (const Storage* storage = buffers[traffic.input_side];
            storage != nullptr && arguments(step).form != Form::persistent_init) {
            const Input input{plan_, step.collective, step.call, arguments(step)};
            traffic.input.unpack(input.read(0, input.bytes()), storage->host.origin());
        }
        if (skipped(step) && !library_.takes_outsiders()) return std::nullopt;
        const Addresses addresses{address_of(step, buffers, Side::send), address_of(step, buffers, Side::recv)};
        annotate(step, addresses);
        return in_library([&] { return library_.call(step, addresses); });
    }

    void leave_pending(Step step, const Buffers& buffers) {
        pending_.emplace(CallId{step.collective, step.call}, step);
        const Storage* const input = buffers[buffers.traffic.input_side];
        if (plan_.call_of(step).changes_input && input != nullptr) input->host.clear(buffers.traffic.input);
    }

    CallResult check(Step step, const Buffers& buffers) {
        const Fingerprint& call = arguments(step);
        const Traffic& traffic = buffers.traffic;
        const std::vector<ElementRun> runs = traffic.output.elements();
        std::vector<std::byte> got;
        if (const Storage* output = buffers[traffic.output_side]) got = traffic.output.pack(output->host.origin());
        if (call.reduce_op == ReduceOp::mean && call.api != Api::corrected && runs.size() == 1 && !skipped(step) &&
            !library_.averages(step)) {
            divide(runs[0].dtype, got.data(), runs[0].count, seat(step).peers());
        }
        if (skipped(step)) return untouched_result(runs, got);
        return compare_result(plan_, step, runs, got, wants_report(step));
    }

    void finish(Step step, const Buffers& buffers, const Failure& failure) {
        for (const std::shared_ptr<Storage>& storage : buffers.sides) {
            if (!storage) continue;
            storage->host.fence_off_negative_offsets(false);
            if (storage->gpu && !buffers.on_device) storage->gpu->upload();
            if (storage->gpu && !skipped(step)) storage->gpu->download();
        }
        CallResult result = arguments(step).form == Form::persistent_init ? CallResult{} : check(step, buffers);
        const Traffic& traffic = buffers.traffic;
        if (const Storage* input = buffers[traffic.input_side]) input->host.clear(traffic.input);
        if (const Storage* output = buffers[traffic.output_side]) output->host.clear(traffic.output);
        if (failure) {
            result.outcome = Outcome::error;
            result.detail = *failure;
        }
        for (const std::shared_ptr<Storage>& storage : buffers.sides) {
            const std::string stray = storage ? storage->host.find_stray_writes() : "";
            if (stray.empty()) continue;
            result.outcome = std::max(result.outcome, Outcome::wrong_result);
            result.detail += result.detail.empty() ? stray : "; " + stray;
        }
        report(step, std::move(result));
    }

    [[nodiscard]] bool wants_report(Step step) const {
        return plan_.collectives[step.collective].focus && focus_reports_ < most_reports_of_a_kind;
    }

    void report(Step step, CallResult result) {
        Status& status = logbook_.status;
        ++(plan_.is_message(step) ? status.messages_done : status.calls_done);
        bool listed = wants_report(step);
        focus_reports_ += listed ? 1 : 0;
        if (result.outcome != Outcome::clean) {
            // Only the first few failures are reported, and any that is graver than all before it.
            listed = ++status.calls_failed <= most_reports_of_a_kind || result.outcome > gravest_ || listed;
            gravest_ = std::max(gravest_, result.outcome);
        }
        if (result.unlike_recorded == 0) ++status.calls_like_recorded;
        if (result.unlike_recorded > 0) listed = ++status.calls_unlike_recorded <= most_reports_of_a_kind || listed;
        if (listed) logbook_.add({step, std::move(result)});
    }

    const Plan& plan_;
    Library& library_;
    LogbookWriter& logbook_;
    std::map<CallId, Buffers> buffers_;
    std::map<CallId, Step> pending_;
    int64_t focus_reports_ = 0;
    Outcome gravest_ = Outcome::clean;
};

}  // namespace

void run_script(const Plan& plan, int32_t rank, Library& library, LogbookWriter& logbook) {
    logbook.enter(Phase::setting_up);
    library.set_up();
    logbook.enter(Phase::working);
    Runner runner{plan, library, logbook};
    for (const Step step : plan.scripts[rank]) {
        runner.take(step);
        ++logbook.status.step;
    }
    runner.report_leaks();
    logbook.enter(Phase::done);
}

}  // namespace lockstep::replay
