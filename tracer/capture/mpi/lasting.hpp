#pragma once

namespace lockstep::capture {

// A global that is never destroyed, since exit handlers may still call MPI. It takes no memory from the heap, because
// nothing can catch what is thrown while a back end is being loaded.
template <typename Value>
union Lasting {
    Lasting() : value{} {}
    ~Lasting() {}  // NOLINT(modernize-use-equals-default): the default would be deleted
    Lasting(const Lasting&) = delete;
    Lasting& operator=(const Lasting&) = delete;

    Value value;
};

}  // namespace lockstep::capture
