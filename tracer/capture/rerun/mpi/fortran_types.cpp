// Open MPI's Fortran binding of a w call converts as many datatypes as the real communicator has ranks, which in a
// rerun is one. So they are converted again, before the tracer looks at them.
#include <array>

#include "capture/rerun/feed.hpp"
#include "capture/rerun/mpi/world.hpp"

namespace lockstep::capture {

#ifdef OPEN_MPI
namespace {

constexpr int send_types = 3, receive_types = 7, comm_word = 8;

void convert(Invocation& invocation, int word, size_t count, std::vector<MPI_Datatype>& types) {
    const auto* const given = from_word<const MPI_Fint*>(host->feed()->fortran_arguments()[word]);
    types.resize(count);
    for (size_t peer = 0; peer < count; ++peer) types[peer] = PMPI_Type_f2c(given[peer]);
    invocation.words[word] = to_word(types.data());
}

size_t neighbor_count(const Communicator& comm, const std::vector<int>& listed) {
    if (comm.topology != Topology::graph) return listed.size() + 2 * comm.dims.size();
    return comm.index.at(comm.rank) - (comm.rank > 0 ? comm.index[comm.rank - 1] : 0);
}

template <size_t slot>
void mend(const char* name) {
    static Handler handler = nullptr;
    Hook* const hook = host->hook_named(name);
    if (hook == nullptr || hook->handler == nullptr) return;
    handler = std::exchange(hook->handler, [](Invocation& invocation) {
        auto* const handle = from_word<MPI_Comm>(invocation.words[comm_word]);
        std::array<std::vector<MPI_Datatype>, 2> types;
        if (invocation.from_fortran && is_known(handle)) {
            const Communicator& comm = *communicator_at(handle);
            const bool to_neighbors = info(invocation.hook->op).between_neighbors();
            const size_t peers = (comm.remote_members.empty() ? comm.members : comm.remote_members).size();
            if (invocation.words[0] != to_word(MPI_IN_PLACE))
                convert(invocation, send_types, to_neighbors ? neighbor_count(comm, comm.destinations) : peers,
                        types[0]);
            convert(invocation, receive_types, to_neighbors ? neighbor_count(comm, comm.sources) : peers, types[1]);
        }
        return handler(invocation);
    });
}

}  // namespace

void mend_fortran_types() {
    mend<0>("MPI_Alltoallw");
    mend<1>("MPI_Ialltoallw");
    mend<2>("MPI_Alltoallw_init");
    mend<3>("MPIX_Alltoallw_init");
    mend<4>("MPI_Neighbor_alltoallw");
    mend<5>("MPI_Ineighbor_alltoallw");
    mend<6>("MPI_Neighbor_alltoallw_init");
    mend<7>("MPIX_Neighbor_alltoallw_init");
}
#else
void mend_fortran_types() {}
#endif

}  // namespace lockstep::capture
