#pragma once

#include <functional>
#include <string>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

// A call of the program's, on its way from the tracer's hook to the library.
struct MpiCall {
    const char* name;  // "MPI_Allreduce"
    AnyFunction real;
    Words words;

    template <typename Value>
    [[nodiscard]] Value at(int word) const {
        return from_word<Value>(words[word]);
    }
    int forward() const { return call_with(real, words); }
};

// From now on the hooks of this function, such as "Allreduce", call `instead` in the library's place. That goes for its
// large-count form and its extension too, where the library has them.
void interpose(const std::string& function, const std::function<int(MpiCall&)>& instead);

}  // namespace lockstep::capture
