// The library that lockstep_replay.py loads on every rank. It runs the plan as the MPI executor does, and asks the
// Python for each call of torch.distributed.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <thread>

#include "interface/launchers.hpp"
#include "model/error.hpp"
#include "replay/executor/runner.hpp"
#include "replay/plan/torch_calls.hpp"

namespace lockstep::replay {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

// As in lockstep_replay.py.
enum class Answer : int { done, refused, trouble };
// Takes a request in JSON, and writes a line of text.
using Server = Answer (*)(const char* request, char* text, size_t room);

class TorchLibrary final : public Library {
public:
    TorchLibrary(const Plan& plan, const std::string& folder, int32_t rank, Server server, LogbookWriter& logbook)
        : plan_{plan}, calls_{plan}, folder_{folder}, rank_{rank}, server_{server}, logbook_{logbook} {}

    void set_up() override {
        Json groups = Json::array();
        for (const uint32_t comm : calls_.groups()) groups.push_back(Json::array({comm, plan_.comms[comm].ranks}));
        ask({{"do", "set_up"},
             {"store_path", folder_ + "/store"},
             {"rank", rank_},
             {"size", plan_.ranks()},
             {"groups", groups},
             {"wants_nccl", calls_.wants_nccl()}});
        logbook_.set_message(text_.data());
        has_nccl_ = std::string_view{text_.data()}.ends_with("NCCL");
    }

    Failure call(Step step, Addresses addresses) override {
        const TorchCall call = calls_.call_for(step, has_nccl_);
        if (call.function.empty()) return std::nullopt;
        if (call.starts_as_input) copy_input(step, addresses);
        Json request{{"do", "call"},
                     {"function", call.function},
                     {"corrected", call.corrected},
                     {"comm", comm_of(step)},
                     {"work", call.asynchronous ? Json(work_of(step)) : Json{}},
                     {"on_gpu", calls_.carrier_of(step, has_nccl_) == Carrier::nccl},
                     {"operands", Json::array()},
                     {"keywords", Json::object()}};
        for (const TorchOperand& operand : call.operands) {
            request["operands"].push_back(json_of(operand, call, addresses, plan_.is_message(step)));
        }
        for (const TorchKeyword& keyword : call.keywords) {
            request["keywords"][std::string{keyword.name}] = keyword.is_list           ? Json(keyword.numbers)
                                                             : keyword.numbers.empty() ? Json(keyword.attribute)
                                                                                       : Json(keyword.numbers[0]);
        }
        return ask(request);
    }

    Failure wait(Step step) override {
        if (info(plan_.arguments[plan_.call_of(step).passed].op).family != Family::data) return std::nullopt;
        return ask({{"do", "wait"}, {"work", work_of(step)}});
    }

    [[nodiscard]] DeviceAccess device_access() const override { return DeviceAccess::its_own; }
    [[nodiscard]] bool takes_outsiders() const override { return true; }
    [[nodiscard]] bool averages(Step step) const override { return !calls_.call_for(step, has_nccl_).leaves_division; }

private:
    static uint64_t work_of(Step step) { return uint64_t{step.collective} << 32 | step.call; }

    static Json json_of(const TorchOperand& operand, const TorchCall& call, Addresses addresses, bool is_message) {
        if (operand.arrangement == Arrangement::none) return {};
        const auto origin = reinterpret_cast<intptr_t>(operand.side == Side::send ? addresses.send : addresses.recv);
        Json tensors = Json::array();
        for (TorchTensor tensor : operand.tensors) {
            // A message's buffer has no room for gaps. torch refuses these strides as it does the recorded ones.
            if (is_message) std::ranges::fill(tensor.strides, 0);
            tensors.push_back({{"address", origin + tensor.offset},
                               {"size", tensor.extent() * info(operand.dtype).bytes},
                               {"shape", tensor.shape},
                               {"strides", tensor.strides}});
        }
        return {{"tensors", tensors},
                {"dtype", torch_name(operand.dtype)},
                {"wire_dtype", torch_name(call.widened == Dtype::unknown ? operand.dtype : call.widened)},
                {"listed", operand.arrangement == Arrangement::list},
                {"joined", operand.arrangement == Arrangement::joined},
                {"copied", operand.copied},
                {"is_output", operand.is_output}};
    }

    [[nodiscard]] Json comm_of(Step step) const {
        const uint32_t comm = plan_.collectives[step.collective].comm;
        const Source source = plan_.comms[comm].source;
        return source == Source::world ? Json("world") : source == Source::unused ? Json("outside") : Json(comm);
    }

    void copy_input(Step step, Addresses addresses) const {
        const Traffic traffic = traffic_of(plan_.arguments[plan_.call_of(step).passed], plan_.seat_of(step),
                                           plan_.collectives[step.collective].by_index);
        traffic.output.unpack(traffic.input.pack(static_cast<const std::byte*>(addresses.send)),
                              static_cast<std::byte*>(addresses.recv));
    }

    Failure ask(const Json& request) {
        const Answer answer =
            server_(request.dump(-1, ' ', false, Json::error_handler_t::replace).c_str(), text_.data(), text_.size());
        if (answer == Answer::done) return std::nullopt;
        if (answer == Answer::refused) return text_.data();
        throw Error{text_.data()};
    }

    const Plan& plan_;
    TorchCalls calls_;
    std::string folder_;
    int32_t rank_;
    Server server_;
    LogbookWriter& logbook_;
    bool has_nccl_ = false;
    std::array<char, 1024> text_{};
};

// gloo tells why it aborts only on the standard error, which would not show whose words those are.
void keep_errors_apart(const std::string& folder, int32_t rank) {
    const int file = open(errors_path(folder, rank).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0) return;
    dup2(file, STDERR_FILENO);
    close(file);
}

// A rank that left would close its connections, and so turn the others' hang into an error.
void stay_for_the_others(const std::string& folder, int32_t ranks) {
    for (int32_t rank = 0; rank < ranks;) {
        const Status status = read_logbook(folder, rank).status;
        if (status.phase == Phase::done || status.signal != 0 || status.exited) {
            ++rank;
        } else {
            std::this_thread::sleep_for(20ms);
        }
    }
}

void run_rank(const std::string& folder, Server server) {
    const std::optional<RankAndSize> place = launcher_rank_and_size();
    if (!place) throw Error{"the launcher has set no variables that tell a process its rank and the job's size"};
    LogbookWriter logbook{folder, place->rank};
    try {
        logbook.enter(Phase::setting_up);
        keep_errors_apart(folder, place->rank);
        const Plan plan = read_plan(folder);
        if (place->size != plan.ranks()) {
            throw Error{"the job has " + std::to_string(place->size) + " ranks instead of " +
                        std::to_string(plan.ranks())};
        }
        TorchLibrary library{plan, folder, place->rank, server, logbook};
        run_script(plan, place->rank, library, logbook);
        stay_for_the_others(folder, plan.ranks());
    } catch (const std::exception& error) {
        logbook.give_up(error.what());
        throw;
    }
}

}  // namespace
}  // namespace lockstep::replay

// Returns the process's exit status.
extern "C" [[gnu::visibility("default")]] int lockstep_replay_rank(const char* folder,
                                                                   lockstep::replay::Server server) {
    try {
        lockstep::replay::run_rank(folder, server);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "lockstep replay: %s\n", error.what());
        return 2;
    }
    return 0;
}

// For the parent of a rank that a signal has ended, since no handler sees SIGKILL.
extern "C" [[gnu::visibility("default")]] void lockstep_replay_note_signal(const char* folder, int rank, int signal) {
    lockstep::replay::note_signal(folder, rank, signal);
}
