#include "capture/rerun/mpi/interposer.hpp"

#include <array>
#include <vector>

namespace lockstep::capture {
namespace {

struct Interposed {
    const char* name;
    AnyFunction real;
    std::function<int(MpiCall&)> instead;
};

// Never destroyed, since a program may call MPI from its exit handlers.
std::vector<Interposed>& interposed = *new std::vector<Interposed>;

[[gnu::noinline]] int run(size_t slot, const Words& words) {
    MpiCall call{interposed[slot].name, interposed[slot].real, words};
    return interposed[slot].instead(call);
}

// A hook holds a plain pointer, so each needs a function of its own.
template <size_t slot>
int entry(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m) {
    return run(slot, {a, b, c, d, e, f, g, h, i, j, k, l, m});
}

template <size_t... slots>
constexpr std::array<AnyFunction, sizeof...(slots)> entries_for(std::index_sequence<slots...>) {
    return {entry<slots>...};
}
constexpr auto entries = entries_for(std::make_index_sequence<320>{});

}  // namespace

void interpose(const std::string& function, const std::function<int(MpiCall&)>& instead) {
    for (const std::string& name : {"MPI_" + function, "MPI_" + function + "_c", "MPIX_" + function}) {
        Hook* const hook = host->hook_named(name);
        if (hook == nullptr || hook->next == nullptr) continue;
        const AnyFunction own_entry = entries.at(interposed.size());
        interposed.push_back({hook->name, hook->next, instead});
        hook->next = own_entry;
    }
}

}  // namespace lockstep::capture
