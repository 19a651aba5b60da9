// The program that `lockstep replay` starts on every rank. Its one argument is the replay's folder.
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <lockstep/collectives/mpi.hpp>
#include <map>

#include "model/error.hpp"
#include "replay/executor/corrected.hpp"
#include "replay/executor/mpi/collectives.hpp"
#include "replay/executor/mpi/communicators.hpp"
#include "replay/executor/mpi/messages.hpp"
#include "replay/executor/mpi/types.hpp"

namespace lockstep::replay {
namespace {

// MPICH follows the class of an error with a stack of calls, whose innermost line has the particulars.
Failure failure_of(int code) {
    if (code == MPI_SUCCESS) return std::nullopt;
    std::array<char, MPI_MAX_ERROR_STRING> buffer{};
    int length = 0;
    MPI_Error_string(code, buffer.data(), &length);
    const std::string text = buffer.data();
    const size_t stack = text.find(", error stack:");
    const size_t innermost = text.find(": ", text.rfind('\n'));
    if (stack == std::string::npos) return text;
    return text.substr(0, stack) + (innermost == std::string::npos ? "" : text.substr(innermost));
}

std::string library_name() {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> buffer{};
    int length = 0;
    MPI_Get_library_version(buffer.data(), &length);
    std::string name = buffer.data();
    name.resize(std::min(name.find_first_of(",\n"), name.size()));
    const size_t label = name.find(" Version:");
    return label == std::string::npos ? name : name.substr(0, label) + " " + name.substr(name.find_last_of(": \t") + 1);
}

class MpiLibrary final : public Library {
public:
    MpiLibrary(const Plan& plan, int32_t rank) : plan_{plan}, rank_{rank}, comms_{plan, rank}, messages_{plan, rank} {}

    void set_up() override { comms_.set_up(); }

    Failure call(Step step, Addresses addresses) override {
        if (plan_.is_message(step)) return failure_of(messages_.post(step, addresses.send, comms_.of(step)));
        const Fingerprint& call = plan_.arguments[plan_.call_of(step).passed];
        if (call.api == Api::corrected) return call_corrected(collectives::group_of(comms_.of(step)), call, addresses);
        if (call.op == Op::comm_free) return failure_of(comms_.free(step));
        Operation& operation = operation_of(step);
        if (call.form == Form::persistent_start) return failure_of(MPI_Start(&operation.request));
        const int code =
            info(call.op).family == Family::constructor
                ? comms_.construct(step, &operation.request)
                : operation.arguments.emplace(plan_, step, addresses).issue(comms_.of(step), &operation.request);
        if (call.form == Form::blocking) operations_.erase(step.collective);
        return failure_of(code);
    }

    Failure wait(Step step) override {
        if (plan_.is_message(step)) return failure_of(messages_.wait(step));
        const int code = MPI_Wait(&operation_of(step).request, MPI_STATUS_IGNORE);
        if (plan_.collectives[step.collective].init == no_id) operations_.erase(step.collective);
        return failure_of(code);
    }

    [[nodiscard]] DeviceAccess device_access() const override {
        auto* const query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
        return query != nullptr && query() != 0 ? DeviceAccess::direct : DeviceAccess::through_host;
    }

    // Frees the persistent requests that are not active.
    void free_requests() {
        std::map<uint32_t, bool> active;
        for (const Step step : plan_.scripts[rank_]) {
            if (plan_.arguments[plan_.call_of(step).passed].form == Form::persistent_init) {
                active[step.collective] = false;
            }
            if (const uint32_t init = plan_.collectives[step.collective].init; init != no_id) active[init] = !step.wait;
        }
        for (const auto& [init, is_active] : active) {
            if (!is_active && operations_[init].request != MPI_REQUEST_NULL) {
                MPI_Request_free(&operations_[init].request);
            }
        }
    }

private:
    struct Operation {
        MPI_Request request = MPI_REQUEST_NULL;
        std::optional<MpiCollective> arguments;
    };

    Operation& operation_of(Step step) {
        const uint32_t init = plan_.collectives[step.collective].init;
        return operations_[init != no_id ? init : step.collective];
    }

    const Plan& plan_;
    int32_t rank_;
    MpiCommunicators comms_;
    MpiMessages messages_;
    std::map<uint32_t, Operation> operations_;
};

void run_rank(const std::string& folder) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    LogbookWriter logbook{folder, rank};
    try {
        logbook.set_message(library_name());
        logbook.enter(Phase::working);
        const Plan plan = read_plan(folder);
        if (size != plan.ranks()) {
            throw Error{"the job has " + std::to_string(size) + " ranks instead of " + std::to_string(plan.ranks()) +
                        "; the launcher may belong to another MPI than " + library_name() + ", which --mpi chooses"};
        }
        MpiLibrary library{plan, rank};
        run_script(plan, rank, library, logbook);
        library.free_requests();
        free_types_and_ops();
        MPI_Finalize();
    } catch (const std::exception& error) {
        logbook.give_up(error.what());
        throw;
    }
}

}  // namespace
}  // namespace lockstep::replay

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fputs("This program is a part of `lockstep replay`, which starts it.\n", stderr);
        return 2;
    }
    int threading = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    try {
        lockstep::replay::run_rank(argv[1]);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "lockstep replay: %s\n", error.what());
        return 2;
    }
    return 0;
}
