// In a job: notes what MPI answers, once it has started.
#include <array>

#include "capture/rerun/answer_log.hpp"
#include "capture/rerun/mpi/communicator.hpp"
#include "capture/rerun/mpi/launch.hpp"
#include "capture/rerun/mpi/outcome.hpp"

namespace lockstep::capture {
namespace {

int attribute(int key) {
    int* value = nullptr;
    int found = 0;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found != 0 ? *value : -1;
}

Launch read_launch() {
    Launch launch{.application = attribute(MPI_APPNUM)};
    std::array<char, MPI_MAX_PROCESSOR_NAME + 1> name{};
    int length = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &launch.rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &launch.size);
    PMPI_Get_processor_name(name.data(), &length);
    launch.processor = name.data();
    return launch;
}

int run_and_note(const Function& function, MpiCall& call) {
    // An outer layer records these as a whole.
    if (host->thread().outer.suppressed > 0) return call.forward();
    std::vector<MPI_Status> own;
    ask_for_statuses(function, call, own);
    const int code = call.forward();
    AnswerLog& log = *host->answer_log();
    try {
        std::optional<std::vector<int64_t>> outcome = read_outcome(function, call, code);
        outcome ? log.note(AnswerKind::outcome, std::move(*outcome)) : log.note_miss(AnswerKind::outcome);
        if (code == MPI_SUCCESS && function.new_comm != no_word && function.own_work != Function::Own::copy)
            log.note(AnswerKind::communicator, numbers_of(communicator_of(*call.at<MPI_Comm*>(function.new_comm))));
    } catch (const std::exception& error) {
        host->give_up(error);
    }
    return code;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void lockstep_note_answers_v1(Host& front) {
    host = &front;
    int has_world = 0;
    PMPI_Initialized(&has_world);
    // A rerun refuses sessions.
    host->answer_log()->note(AnswerKind::mpi_launch, has_world != 0 ? read_launch().numbers() : Launch{}.numbers());
    if (has_world == 0) return;
    for (const Function& function : functions())
        interpose(function.name, [&function](MpiCall& call) { return run_and_note(function, call); });
}

}  // namespace lockstep::capture
