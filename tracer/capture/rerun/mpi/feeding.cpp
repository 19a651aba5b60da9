// In a rerun: gives each call its recorded outcome, in the library's place. The data is the recorder's to write.
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "capture/rerun/feed.hpp"
#include "capture/rerun/mpi/outcome.hpp"
#include "capture/rerun/mpi/world.hpp"

namespace lockstep::capture {
namespace {

using Own = Function::Own;

// For what stands in for the program's requests and matched messages.
MPI_Comm own_comm = MPI_COMM_NULL;

Feed& feed() { return *host->feed(); }

// GCC does not believe that a virtual function never returns.
[[noreturn]] void refuse(std::string_view what) {
    feed().refuse(what);
    std::abort();
}

[[noreturn]] void refuse_damage() { refuse("an answer of MPI's that is damaged in the trace"); }

// MPI's own Wait ends either kind at once, and leaves a persistent one as it is.
MPI_Request stand_in_request(bool persistent) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (persistent) {
        PMPI_Recv_init(nullptr, 0, MPI_BYTE, 0, 0, own_comm, &request);
    } else {
        PMPI_Grequest_start([](void*, MPI_Status*) -> int { return MPI_SUCCESS; },
                            [](void*) -> int { return MPI_SUCCESS; }, [](void*, int) -> int { return MPI_SUCCESS; },
                            nullptr, &request);
        PMPI_Grequest_complete(request);
    }
    return request;
}

// Only Open MPI's Fortran binding needs a real one, and MPICH 4.0 on UCX cannot receive one from the rank itself.
#ifdef OPEN_MPI
MPI_Message stand_in_message() {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    PMPI_Isend(nullptr, 0, MPI_BYTE, 0, 0, own_comm, &request);
    PMPI_Request_free(&request);
    PMPI_Mprobe(0, 0, own_comm, &message, MPI_STATUS_IGNORE);
    return message;
}
void use_up(MPI_Message* message) { PMPI_Mrecv(nullptr, 0, MPI_BYTE, message, MPI_STATUS_IGNORE); }
#else
MPI_Message stand_in_message() {
    constexpr Word above_constants = 1 << 24;
    static std::atomic<Word> made = 0;
    return from_word<MPI_Message>(above_constants + made++ % above_constants);
}
void use_up(MPI_Message* message) { *message = MPI_MESSAGE_NULL; }
#endif

MPI_Comm recorded_comm(const MpiCall& call, MPI_Comm parent) {
    std::optional<Communicator> recorded = communicator_from(feed().answer(AnswerKind::communicator, call.name));
    if (!recorded) refuse_damage();
    MPI_Comm made = MPI_COMM_NULL;
    if (recorded->members.empty()) return made;
    // It inherits the error handler and no attributes, as from any constructor but a Comm_dup.
    PMPI_Comm_split(parent, 0, 0, &made);
    set_communicator(made, std::make_shared<Communicator>(std::move(*recorded)));
    return made;
}

void hand_out(const Function& function, const MpiCall& call) {
    if (function.used_message != no_word) use_up(call.at<MPI_Message*>(function.used_message));
    if (function.new_message != no_word) {
        *call.at<MPI_Message*>(function.new_message) =
            call.at<int>(0) == MPI_PROC_NULL ? MPI_MESSAGE_NO_PROC : stand_in_message();
    }
    if (function.new_request != no_word)
        *call.at<MPI_Request*>(function.new_request) = stand_in_request(function.persistent);
    if (function.new_comm != no_word) {
        *call.at<MPI_Comm*>(function.new_comm) =
            recorded_comm(call, function.comm != no_word ? call.at<MPI_Comm>(function.comm) : MPI_COMM_SELF);
    }
}

int do_own_work(const Function& function, const MpiCall& call) {
    const auto* const released = function.own_work == Own::release ? call.at<MPI_Comm*>(0) : nullptr;
    MPI_Comm handle = released != nullptr ? *released : MPI_COMM_NULL;
    const int code = call.forward();
    if (code == MPI_SUCCESS && released != nullptr) set_communicator(handle, nullptr);
    if (code == MPI_SUCCESS && function.own_work == Own::copy)
        set_communicator(*call.at<MPI_Comm*>(function.new_comm), communicator_at(call.at<MPI_Comm>(function.comm)));
    return code;
}

// Nothing for a poll that finds nothing.
std::optional<Feed::Numbers> outcome_of(const Function& function, const MpiCall& call) {
    std::optional<Feed::Numbers> numbers =
        function.polls ? feed().poll(AnswerKind::outcome, question_of(function, call, true), call.name)
                       : feed().answer(AnswerKind::outcome, call.name);
    if (!numbers) return numbers;
    const Function* const recorded = numbers->size() >= 2 ? function_that_asks(numbers->front()) : nullptr;
    if (recorded == nullptr) refuse_damage();
    const std::string calls = std::string{"it calls "} + call.name;
    if (recorded != &function) feed().differ(calls + ", where the job's rank called MPI_" + recorded->name);
    if (numbers->front() != question_of(function, call, (*numbers)[1] == MPI_SUCCESS))
        feed().differ(calls + " with other arguments than the job's rank did");
    return numbers;
}

int run_from_record(const Function& function, const MpiCall& call) {
    if (host->thread().outer.suppressed > 0)
        refuse(std::string{call.name} + " (inside a library whose calls are recorded as a whole)");
    // First, since the calls that its callbacks make have their answers before it.
    const bool is_own = function.own_work != Own::nothing;
    const int own_code = is_own ? do_own_work(function, call) : MPI_SUCCESS;
    const std::optional<Feed::Numbers> outcome = outcome_of(function, call);
    if (is_own) return own_code;
    if (!outcome) {
        write_miss(function, call);
        return MPI_SUCCESS;
    }
    const int code = write_outcome(function, call, *outcome);
    if (code == MPI_SUCCESS) {
        hand_out(function, call);
    } else if (function.comm != no_word && is_known(call.at<MPI_Comm>(function.comm))) {
        PMPI_Comm_call_errhandler(call.at<MPI_Comm>(function.comm), code);
    }
    return code;
}

int start(const MpiCall& call) {
    const int code = call.forward();
    if (code != MPI_SUCCESS) return code;
    const std::optional<Feed::Numbers> numbers = feed().answer_if_any(AnswerKind::mpi_launch);
    if (!numbers) feed().differ("it starts MPI, which the job's rank did not");
    std::optional<Launch> recorded = Launch::from(*numbers);
    if (!recorded) refuse_damage();
    open_world(std::move(*recorded));
    return PMPI_Comm_dup(MPI_COMM_SELF, &own_comm);
}

void refuse_calls(std::initializer_list<const char*> names, const char* kind) {
    for (const char* name : names) {
        interpose(name, [kind](MpiCall& call) -> int { refuse(call.name + (" (" + std::string{kind} + ")")); });
    }
}

void refuse_the_rest(LocalFunctions& local) {
    refuse_calls({"File_open"}, "MPI-IO");
    refuse_calls({"Win_create", "Win_allocate", "Win_allocate_shared", "Win_create_dynamic"},
                 "one-sided communication");
    refuse_calls({"Comm_spawn", "Comm_spawn_multiple", "Comm_accept", "Comm_connect"}, "spawn and connect");
    refuse_calls({"Comm_shrink", "Comm_ishrink", "Comm_agree", "Comm_iagree"}, "fault tolerance");
    refuse_calls({"Session_init"}, "sessions");
    refuse_calls({"Isendrecv", "Isendrecv_replace"}, "MPICH does not tell how much it has received");
    refuse_calls({"Allreduce_enqueue"}, "GPU streams");
    local.Comm_join = [](auto...) -> int { refuse("MPI_Comm_join (spawn and connect)"); };
    local.Psend_init = [](auto...) -> int { refuse("MPI_Psend_init (partitioned communication)"); };
    local.Precv_init = [](auto...) -> int { refuse("MPI_Precv_init (partitioned communication)"); };
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void lockstep_feed_v1(Host& front) {
    host = &front;
    auto* const local = static_cast<LocalFunctions*>(dlsym(RTLD_DEFAULT, local_functions_symbol));
    if (local == nullptr) refuse("MPI, since something has taken liblockstep_alone.so out of LD_PRELOAD");
    answer_for_groups(*local);
    answer_for_topologies(*local);
    refuse_the_rest(*local);
    mend_fortran_types();
    interpose("Init", start);
    interpose("Init_thread", start);
    for (const Function& function : functions())
        interpose(function.name, [&function](MpiCall& call) { return run_from_record(function, call); });
}

}  // namespace lockstep::capture
