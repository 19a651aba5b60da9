// The calls that make, name and free communicators.
#include <algorithm>
#include <string>

#include "capture/mpi/probes.hpp"
#include "capture/mpi/requests.hpp"
#include "capture/mpi/traced_call.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

using Opener = MpiCommPtr (*)(MPI_Comm made, const Birth& birth);

int construct(Invocation& invocation, MPI_Comm parent, const MPI_Comm* made, ControlArguments given = {},
              Opener open = open_child) {
    if (is_suppressed(invocation)) return invocation.forward();
    const TracedCall traced{invocation, known_call_on(invocation, parent, std::move(given))};
    traced.guard();
    const int code = invocation.forward();
    const MpiComm* known_parent = traced.known_call().comm.get();
    if (code == MPI_SUCCESS && known_parent != nullptr && *made != MPI_COMM_NULL) {
        const MpiCommPtr comm = open(*made, {known_parent, traced.call().seq, &invocation});
        if (comm) bind_handle(*made, comm);
    }
    return traced.finish(code);
}

// Of the rank's own group; 0 for a communicator that is not valid, which is then the call's flaw.
int size_of(MPI_Comm comm) {
    const MpiCommPtr known = find_communicator(comm);
    if (!known) return 0;
    return known->members->size() - (known->members->two_groups() ? known->members->peers() : 0);
}

// A constructor whose first argument is the parent, and that has no settings.
template <size_t result_word>
int child(Invocation& invocation, MPI_Comm parent) {
    return construct(invocation, parent, from_word<MPI_Comm*>(invocation.words[result_word]));
}

// A constructor that takes a root, the parent and the result, from this word on.
template <size_t root_word>
int connection(Invocation& invocation) {
    const Word* words = &invocation.words[root_word];
    const int root = from_word<int>(words[0]);
    const auto parent = from_word<MPI_Comm>(words[1]);
    return construct(invocation, parent, from_word<MPI_Comm*>(words[2]),
                     {"root=" + std::to_string(root), flaw_of_rank("root", root, size_of(parent))});
}

int split(Invocation& invocation, MPI_Comm parent, int color, int /*key*/, const MPI_Comm* made) {
    return construct(invocation, parent, made,
                     {.flaw = color == MPI_UNDEFINED ? "" : flaw_if_negative("color", color)});
}

std::string flaw_of(MPI_Group group) { return may_be_group(group) ? "" : bad_handle("a group"); }

int create(Invocation& invocation, MPI_Comm parent, MPI_Group group, const MPI_Comm* made) {
    return construct(invocation, parent, made, {.flaw = flaw_of(group)});
}

MpiCommPtr open_duplicate(MPI_Comm /*made*/, const Birth& birth) { return open_copy(CommKind::intra, birth); }

template <size_t result_word>
int duplicate(Invocation& invocation, MPI_Comm parent) {
    return construct(invocation, parent, from_word<MPI_Comm*>(invocation.words[result_word]), {}, open_duplicate);
}

int start_duplicate(Invocation& invocation, MPI_Comm parent, const MPI_Comm* made, const MPI_Request* request) {
    if (is_suppressed(invocation)) return invocation.forward();
    const TracedCall traced{invocation, known_call_on(invocation, parent)};
    const int code = invocation.forward();
    if (code != MPI_SUCCESS || !traced.known_call().comm) return traced.finish(code);
    RequestPtr pending = new_request(invocation, &traced.known_call(), traced.call());
    // The handle is there at once, but MPI allows no use of it before the request is complete.
    pending->detail().made =
        open_copy(CommKind::intra, {traced.known_call().comm.get(), traced.call().seq, &invocation});
    pending->detail().made_handle = *made;
    add_request(request, pending);
    return code;
}

int start_duplicate_with_info(Invocation& invocation, MPI_Comm parent, MPI_Info /*info*/, const MPI_Comm* made,
                              const MPI_Request* request) {
    return start_duplicate(invocation, parent, made, request);
}

// An info holds only hints, so a library without Comm_idup_with_info can go without.
int start_duplicate_without_info(Invocation& invocation, MPI_Comm parent, MPI_Info /*info*/, const MPI_Comm* made,
                                 const MPI_Request* request) {
    invocation.words[1] = to_word(made);
    invocation.words[2] = to_word(request);
    return start_duplicate(invocation, parent, made, request);
}

std::string joined(int length, const int* values, bool as_flags) {
    // Any more come from a length that is garbage.
    constexpr int most_shown = 256;
    length = std::clamp(length, 0, most_shown);
    if (!is_readable(values, length * sizeof *values)) return "";
    std::string text;
    for (int index = 0; index < length; ++index) {
        if (index > 0) text += as_flags ? "," : "x";
        text += std::to_string(as_flags ? int{values[index] != 0} : values[index]);
    }
    return text;
}

int cart_create(Invocation& invocation, MPI_Comm parent, int axes, const int* dims, const int* periods, int /*reorder*/,
                const MPI_Comm* made) {
    return construct(invocation, parent, made,
                     {"dims=" + joined(axes, dims, false) + " periods=" + joined(axes, periods, true),
                      flaw_of_grid(axes, dims, size_of(parent))});
}

int cart_sub(Invocation& invocation, MPI_Comm parent, const int* kept, const MPI_Comm* made) {
    const MpiCommPtr known = find_communicator(parent);
    const int axes = known ? static_cast<int>(known->cartesian_dims.size()) : 0;
    return construct(invocation, parent, made, {"remain_dims=" + joined(axes, kept, true)});
}

int graph_create(Invocation& invocation, MPI_Comm parent, int nodes, const int* index, const int* edges,
                 int /*reorder*/, const MPI_Comm* made) {
    return construct(invocation, parent, made,
                     {"nnodes=" + std::to_string(nodes), flaw_of_graph(nodes, index, edges, size_of(parent))});
}

int dist_graph_create(Invocation& invocation, MPI_Comm parent, int count, const int* sources, const int* degrees,
                      const int* destinations, const int* /*weights*/, MPI_Info /*info*/, int /*reorder*/,
                      const MPI_Comm* made) {
    return construct(invocation, parent, made,
                     {.flaw = flaw_of_edges(count, sources, degrees, destinations, size_of(parent))});
}

int dist_graph_create_adjacent(Invocation& invocation, MPI_Comm parent, int in, const int* sources,
                               const int* /*in_weights*/, int out, const int* destinations, const int* /*out_weights*/,
                               MPI_Info /*info*/, int /*reorder*/, const MPI_Comm* made) {
    std::string flaw = flaw_of_neighbors("source", in, sources, size_of(parent));
    if (flaw.empty()) flaw = flaw_of_neighbors("destination", out, destinations, size_of(parent));
    return construct(invocation, parent, made, {.flaw = std::move(flaw)});
}

int intercomm_create(Invocation& invocation, MPI_Comm local, int leader, MPI_Comm /*bridge*/, int /*remote_leader*/,
                     int /*tag*/, const MPI_Comm* made) {
    return construct(invocation, local, made,
                     {"local_leader=" + std::to_string(leader), flaw_of_rank("local leader", leader, size_of(local))},
                     open_intercommunicator);
}

// These are collective over the new group only, so each is the first call on what it makes.
int construct_from_members(Invocation& invocation, std::shared_ptr<const Members> members, uint64_t tag,
                           const MpiComm* parent, const MPI_Comm* made) {
    if (is_suppressed(invocation) || !members) return invocation.forward();
    const MpiCommPtr comm = open_by_members(std::move(members), tag, {parent, no_seq, &invocation});
    const TracedCall traced{invocation, known_control_call(invocation, comm)};
    const int code = invocation.forward();
    if (code == MPI_SUCCESS && *made != MPI_COMM_NULL) bind_handle(*made, comm);
    return traced.finish(code);
}

int create_group(Invocation& invocation, MPI_Comm parent, MPI_Group group, int tag, const MPI_Comm* made) {
    if (is_suppressed(invocation)) return invocation.forward();
    const MpiCommPtr known = find_communicator(parent);
    if (!known || !may_be_group(group)) return create(invocation, parent, group, made);
    return construct_from_members(invocation, members_of(group, MPI_GROUP_NULL), hash_of(known->identity, tag),
                                  known.get(), made);
}

uint64_t hash_tag(const char* tag) { return hash_text(tag != nullptr ? tag : ""); }

int create_from_group(Invocation& invocation, MPI_Group group, const char* tag, MPI_Info /*info*/,
                      MPI_Errhandler /*handler*/, const MPI_Comm* made) {
    return construct_from_members(invocation, members_of(group, MPI_GROUP_NULL), hash_tag(tag), nullptr, made);
}

int create_from_groups(Invocation& invocation, MPI_Group local, int /*leader*/, MPI_Group remote, int /*remote_leader*/,
                       const char* tag, MPI_Info /*info*/, MPI_Errhandler /*handler*/, const MPI_Comm* made) {
    return construct_from_members(invocation, members_of(local, remote), hash_tag(tag), nullptr, made);
}

int control(Invocation& invocation, MPI_Comm comm) {
    if (is_suppressed(invocation)) return invocation.forward();
    const TracedCall traced{invocation, known_call_on(invocation, comm)};
    traced.guard();
    return traced.finish(invocation.forward());
}

int release(Invocation& invocation, const MPI_Comm* comm) {
    return control(invocation, comm != nullptr ? *comm : MPI_COMM_NULL);
}

int set_name(Invocation& invocation, MPI_Comm comm, const char* name) {
    const int code = invocation.forward();
    const MpiCommPtr known = code == MPI_SUCCESS ? find_communicator(comm) : nullptr;
    if (known && known->comm_end) host->rename_comm_end(*known->comm_end, name);
    return code;
}

int unrecorded(Invocation& invocation) {
    host->gap({GapKind::untraced, std::string{invocation.hook->name} +
                                      " is not recorded, so a rank that waits for it seems to be in no call."});
    return invocation.forward();
}

constexpr HookRow rows[] = {
    {handle<duplicate<1>>, Op::comm_dup},
    {handle<duplicate<2>>, Op::comm_dup_with_info},
    {handle<start_duplicate>, Op::comm_dup, Form::nonblocking},
    {handle<start_duplicate_with_info>, Op::comm_dup_with_info, Form::nonblocking},
    {handle<create>, Op::comm_create},
    {handle<split>, Op::comm_split},
    {handle<child<4>>, Op::comm_split_type},
    {handle<dist_graph_create>, Op::dist_graph_create},
    {handle<dist_graph_create_adjacent>, Op::dist_graph_create_adjacent},
    {handle<child<2>>, Op::intercomm_merge},
    {handle<child<1>>, Op::comm_shrink},
    {handle<cart_create>, Op::cart_create},
    {handle<cart_sub>, Op::cart_sub},
    {handle<graph_create>, Op::graph_create},
    {handle<intercomm_create>, Op::intercomm_create},
    {handle<create_group>, Op::comm_create_group},
    {handle<create_from_group>, Op::comm_create_from_group},
    {handle<create_from_groups>, Op::intercomm_create_from_groups},
    {connection<4>, Op::comm_spawn},
    {connection<5>, Op::comm_spawn_multiple},
    {connection<2>, Op::comm_accept},
    {connection<2>, Op::comm_connect},
    {handle<control>, Op::comm_set_info},
    {handle<release>, Op::comm_disconnect},
    {handle<release>, Op::comm_free},
    {.handler = handle<set_name>, .name = "Comm_set_name"},
    {.handler = unrecorded, .name = "Comm_agree"},
    {.handler = unrecorded, .name = "Comm_iagree"},
    {.handler = unrecorded, .name = "Comm_ishrink"},
    {.handler = unrecorded, .name = "Allreduce_enqueue"},
    {.handler = unrecorded, .name = "Allreduce_enqueue_c"},
};

}  // namespace

void attach_communicator_hooks() {
    attach(rows);
    Hook& with_info = *host->hook_named("MPI_Comm_idup_with_info");
    if (with_info.next == nullptr) {
        with_info.next = host->hook_named("MPI_Comm_idup")->next;
        with_info.handler = handle<start_duplicate_without_info>;
    }
}

}  // namespace lockstep::capture
