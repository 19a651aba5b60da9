// The calls that start and end MPI.
#include <optional>

#include "capture/mpi/threads.hpp"
#include "capture/mpi/traced_call.hpp"

namespace lockstep::capture {
namespace {

std::mutex start_mutex;
bool joined = false;
int open_sessions = 0;
bool world_is_open = false;

void join(MPI_Group world, bool concurrent) {
    threads_call = concurrent;
    Membership membership{.library = std::string{host->mpi_name()}, .threads_call = concurrent, .helpers_known = true};
    PMPI_Group_rank(world, &membership.rank);
    PMPI_Group_size(world, &membership.world_size);
    host->join(membership);
    set_world_group(world);
    joined = true;
}

// Each session has a thread level of its own.
void join_as_concurrent() {
    threads_call = true;
    host->join({.library = std::string{host->mpi_name()}, .threads_call = true, .helpers_known = true});
}

// A program's delete callbacks on MPI_COMM_SELF run inside Finalize and may still make collective calls (MPI-4.1
// 11.2.4). The attribute that was set first is deleted last, so its callback is where Finalize really begins.
const Invocation* finalizing = nullptr;
std::optional<TracedCall>* finalize_call = nullptr;

int enter_finalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) try {
    if (finalizing == nullptr) {
        host->gap({GapKind::untraced, "MPI_Finalize was called through PMPI, so other calls may be missing too."});
        return MPI_SUCCESS;
    }
    if (is_suppressed(*finalizing)) return MPI_SUCCESS;
    finalize_call->emplace(*finalizing, known_control_call(*finalizing, find_communicator(MPI_COMM_WORLD))).guard();
    return MPI_SUCCESS;
} catch (const std::exception& error) {
    host->give_up(error);
    return MPI_SUCCESS;
}

int init(Invocation& invocation) {
    int code = MPI_SUCCESS;
    host->start_helper_threads([&] { code = invocation.forward(); });
    const std::lock_guard lock{start_mutex};
    if (code != MPI_SUCCESS || world_is_open) return code;
    world_is_open = true;
    if (!joined) {
        MPI_Group world = MPI_GROUP_NULL;
        int level = MPI_THREAD_SINGLE;
        PMPI_Comm_group(MPI_COMM_WORLD, &world);
        PMPI_Query_thread(&level);
        join(world, level == MPI_THREAD_MULTIPLE);
    }
    register_predefined_communicators();
    // The thread's tables are made now, while a little time and memory matter least.
    static_cast<void>(mpi_thread(invocation));
    watch_fatal_errors();
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, enter_finalize, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    return code;
}

void leave_if_last() {
    if (world_is_open || open_sessions > 0) return;
    forget_communicators();
    joined = false;
    host->note_survival();
    host->fold_if_unsupervised();
}

int finalize(Invocation& invocation) {
    std::optional<TracedCall> traced;
    finalize_call = &traced;
    finalizing = &invocation;
    const int code = invocation.forward();
    finalizing = nullptr;
    if (traced) traced->finish(code);
    const std::lock_guard lock{start_mutex};
    if (code == MPI_SUCCESS && std::exchange(world_is_open, false)) leave_if_last();
    return code;
}

// A session's handle is as wide as any other, also where the header that this is built with has no sessions.
using Session = MPI_Comm;

int session_init(Invocation& invocation, MPI_Info /*info*/, MPI_Errhandler /*handler*/, const Session* session) {
    int code = MPI_SUCCESS;
    host->start_helper_threads([&] { code = invocation.forward(); });
    if (code != MPI_SUCCESS) return code;
    const std::lock_guard lock{start_mutex};
    ++open_sessions;
    if (joined && !threads_call) join_as_concurrent();
    auto* group_of = optional_function<int(Session, const char*, MPI_Group*)>("PMPI_Group_from_session_pset");
    MPI_Group world = MPI_GROUP_NULL;
    if (!joined && group_of != nullptr && group_of(*session, "mpi://WORLD", &world) == MPI_SUCCESS) join(world, true);
    return code;
}

int session_finalize(Invocation& invocation) {
    const int code = invocation.forward();
    const std::lock_guard lock{start_mutex};
    if (code == MPI_SUCCESS && open_sessions > 0 && --open_sessions == 0) leave_if_last();
    return code;
}

int abort(Invocation& invocation, MPI_Comm /*comm*/, int status) {
    const TracedCall traced{invocation, known_control_call(invocation, nullptr)};
    host->note_ending({EndKind::aborted, status});
    return traced.finish(invocation.forward());
}

constexpr HookRow rows[] = {
    {.handler = init, .name = "Init"},
    {.handler = init, .name = "Init_thread"},
    {finalize, Op::finalize},
    {handle<abort>, Op::abort},
    {.handler = handle<session_init>, .name = "Session_init"},
    {.handler = session_finalize, .name = "Session_finalize"},
};

}  // namespace

void attach_lifetime_hooks() {
    attach(rows);
    attach_error_hooks();
}

}  // namespace lockstep::capture
