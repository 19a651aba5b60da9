#include "capture/rerun/mpi/functions.hpp"

#include <algorithm>

#include "capture/rerun/mpi/communicator.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

using Own = Function::Own;
constexpr int name_bits = 20;

template <typename... Parameters>
constexpr int last_word(int (*)(Parameters...)) {
    return sizeof...(Parameters) - 1;
}
// Without a reference to the function, which the module could not be loaded with if the library lacks it.
#define LOCKSTEP_LAST_WORD(name) last_word(static_cast<decltype(&MPI_##name)>(nullptr))

void add_collectives(std::vector<Function>& all) {
#define LOCKSTEP_ROW(name) \
    std::pair { #name, LOCKSTEP_LAST_WORD(name) }
    for (const auto& [name, comm] : {LOCKSTEP_ROW(Barrier),
                                     LOCKSTEP_ROW(Bcast),
                                     LOCKSTEP_ROW(Gather),
                                     LOCKSTEP_ROW(Gatherv),
                                     LOCKSTEP_ROW(Scatter),
                                     LOCKSTEP_ROW(Scatterv),
                                     LOCKSTEP_ROW(Allgather),
                                     LOCKSTEP_ROW(Allgatherv),
                                     LOCKSTEP_ROW(Alltoall),
                                     LOCKSTEP_ROW(Alltoallv),
                                     LOCKSTEP_ROW(Alltoallw),
                                     LOCKSTEP_ROW(Reduce),
                                     LOCKSTEP_ROW(Allreduce),
                                     LOCKSTEP_ROW(Reduce_scatter),
                                     LOCKSTEP_ROW(Reduce_scatter_block),
                                     LOCKSTEP_ROW(Scan),
                                     LOCKSTEP_ROW(Exscan),
                                     LOCKSTEP_ROW(Neighbor_allgather),
                                     LOCKSTEP_ROW(Neighbor_allgatherv),
                                     LOCKSTEP_ROW(Neighbor_alltoall),
                                     LOCKSTEP_ROW(Neighbor_alltoallv),
                                     LOCKSTEP_ROW(Neighbor_alltoallw)}) {
        const Op op = op_named(name).value();
        all.push_back({.name = name, .comm = comm});
        all.push_back({.name = display_name(op, Form::nonblocking), .comm = comm, .new_request = comm + 1});
        all.push_back({.name = display_name(op, Form::persistent_init),
                       .comm = comm,
                       .new_request = comm + 2,
                       .persistent = true});
    }
#undef LOCKSTEP_ROW
}

void add_messages(std::vector<Function>& all) {
    constexpr Reports one = Reports::all;
    for (const char* name : {"Send", "Bsend", "Ssend", "Rsend"}) all.push_back({.name = name, .comm = 5});
    for (const char* name : {"Isend", "Ibsend", "Issend", "Irsend", "Irecv"})
        all.push_back({.name = name, .comm = 5, .new_request = 6});
    for (const char* name : {"Send_init", "Bsend_init", "Ssend_init", "Rsend_init", "Recv_init"})
        all.push_back({.name = name, .comm = 5, .new_request = 6, .persistent = true});
    all.insert(
        all.end(),
        {{.name = "Recv", .comm = 5, .reports = one, .statuses = 6},
         {.name = "Sendrecv", .comm = 10, .reports = one, .statuses = 11},
         {.name = "Sendrecv_replace", .comm = 7, .reports = one, .statuses = 8},
         {.name = "Probe", .comm = 2, .reports = one, .statuses = 3, .numbers = {0, 1}},
         {.name = "Iprobe", .comm = 2, .reports = one, .flag = 3, .statuses = 4, .polls = true, .numbers = {0, 1}},
         {.name = "Mprobe", .comm = 2, .new_message = 3, .reports = one, .statuses = 4},
         {.name = "Improbe",
          .comm = 2,
          .new_message = 4,
          .reports = one,
          .flag = 3,
          .statuses = 5,
          .polls = true,
          .numbers = {0, 1}},
         {.name = "Mrecv", .used_message = 3, .reports = one, .statuses = 4},
         {.name = "Imrecv", .new_request = 4, .used_message = 3},
         {.name = "Start"},
         {.name = "Startall"},
         {.name = "Cancel"}});
}

// A Wait for several requests has the arguments of its Test, less the flag.
void add_completions(std::vector<Function>& all) {
    const std::vector<Function> tests{
        {.name = "all", .reports = Reports::all, .count = 0, .requests = 1, .flag = 2, .statuses = 3, .polls = true},
        {.name = "any",
         .reports = Reports::any,
         .count = 0,
         .requests = 1,
         .flag = 3,
         .index = 2,
         .statuses = 4,
         .polls = true},
        {.name = "some", .reports = Reports::some, .count = 0, .requests = 1, .index = 2, .statuses = 4, .polls = true},
        {.name = "", .reports = Reports::all, .requests = 0, .flag = 1, .statuses = 2, .polls = true}};
    for (Function test : tests) {
        if (test.count != no_word) test.numbers = {test.count};
        Function wait = test, inquiry = test;
        wait.name.insert(0, "Wait");
        wait.polls = false;
        if (std::exchange(wait.flag, no_word) != no_word) --wait.statuses;
        inquiry.name.insert(0, test.name.empty() ? "Request_get_status" : "Request_get_status_");
        inquiry.requests = no_word;
        test.name.insert(0, "Test");
        all.insert(all.end(), {test, wait, inquiry});
    }
}

void add_communicators(std::vector<Function>& all) {
    // Where the library lacks it, the tracer has made it a Comm_idup.
    const int info = host->mpi_symbol("PMPI_Comm_idup_with_info") != nullptr ? 1 : 0;
    all.insert(all.end(), {{.name = "Comm_dup", .comm = 0, .new_comm = 1, .own_work = Own::copy},
                           {.name = "Comm_dup_with_info", .comm = 0, .new_comm = 2, .own_work = Own::copy},
                           {.name = "Comm_idup", .comm = 0, .new_comm = 1, .own_work = Own::copy},
                           {.name = "Comm_idup_with_info", .comm = 0, .new_comm = 1 + info, .own_work = Own::copy},
                           {.name = "Comm_create", .comm = 0, .new_comm = 2, .group = 1},
                           {.name = "Comm_create_group", .comm = 0, .new_comm = 3, .group = 1},
                           {.name = "Comm_create_from_group", .new_comm = 4, .group = 0},
                           {.name = "Comm_split", .comm = 0, .new_comm = 3, .numbers = {1, 2}},
                           {.name = "Comm_split_type", .comm = 0, .new_comm = 4, .numbers = {2}},
                           {.name = "Cart_create", .comm = 0, .new_comm = 5},
                           {.name = "Cart_sub", .comm = 0, .new_comm = 2},
                           {.name = "Graph_create", .comm = 0, .new_comm = 5},
                           {.name = "Dist_graph_create", .comm = 0, .new_comm = 8, .numbers = {1}},
                           {.name = "Dist_graph_create_adjacent", .comm = 0, .new_comm = 9, .numbers = {1, 4}},
                           {.name = "Intercomm_create", .comm = 0, .new_comm = 5},
                           {.name = "Intercomm_create_from_groups", .new_comm = 7, .group = 0},
                           {.name = "Intercomm_merge", .comm = 0, .new_comm = 2, .numbers = {1}},
                           {.name = "Comm_set_info", .own_work = Own::other},
                           {.name = "Comm_free", .own_work = Own::release},
                           {.name = "Comm_disconnect", .own_work = Own::release},
                           {.name = "Finalize", .own_work = Own::other},
                           {.name = "Abort"}});
}

uint64_t name_number(const Function& function) { return hash_text(function.name) % (1 << name_bits); }

}  // namespace

const std::vector<Function>& functions() {
    static const std::vector<Function>& table = *[] {
        auto* const all = new std::vector<Function>;
        add_collectives(*all);
        add_messages(*all);
        add_completions(*all);
        add_communicators(*all);
        return all;
    }();
    return table;
}

int64_t question_of(const Function& function, const MpiCall& call, bool succeeded) {
    uint64_t arguments = 0;
    // Each MPI has negative numbers of its own for wildcards and for MPI_UNDEFINED.
    for (const int word : function.numbers) arguments = hash_of(arguments, std::max(call.at<int>(word), -1));
    if (function.group != no_word && succeeded) {
        for (const int rank : world_ranks_of(call.at<MPI_Group>(function.group))) arguments = hash_of(arguments, rank);
    }
    return static_cast<int64_t>(name_number(function) | arguments % (1 << name_bits) << name_bits);
}

const Function* function_that_asks(int64_t question) {
    const auto found = std::ranges::find(functions(), static_cast<uint64_t>(question) % (1 << name_bits), name_number);
    return found != functions().end() ? &*found : nullptr;
}

}  // namespace lockstep::capture
