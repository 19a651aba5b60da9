#pragma once

#include <cstdint>

#include "transport.hpp"

namespace lockstep::collectives {

// Memory that the ranks of a group on one host all map, and the counters by which they take turns in it.
//
// It is no MPI window: freeing one waits for all ranks, and one that finds no room in /dev/shm ends the job. This is a
// file without a name, which goes with the last rank that has it open, however that rank ends.
class SharedWindow {
public:
    // Each rank has a ring of this many pieces for each other rank.
    static constexpr int64_t depth = 4;

    enum class Counter : uint8_t { offered, combined };

    // Collective. The group's window, for a call on `bytes`. It is null on all ranks until the calls add up to enough
    // to pay for one, and for good if any rank then cannot have it.
    [[nodiscard]] static SharedWindow* of(Transport& transport, int64_t bytes);

    explicit SharedWindow(Transport& transport);
    SharedWindow(const SharedWindow&) = delete;
    SharedWindow& operator=(const SharedWindow&) = delete;
    ~SharedWindow();

    [[nodiscard]] int64_t piece_bytes() const { return piece_bytes_; }
    // Where `giver` puts its values for `owner` to combine in this step.
    [[nodiscard]] char* piece(int giver, int owner, int64_t step) const;

    // The steps of all calls so far. Between calls, every counter of every rank has this value.
    [[nodiscard]] int64_t steps_done() const;
    // Counts one more step for this rank. Who sees that also sees what it wrote before.
    void advance(Counter counter);
    // Returns once `rank` has counted `steps`, and throws if it never will.
    void wait_for(int rank, Counter counter, int64_t steps) const;
    // For a rank that cannot finish a call. Those who wait for it then throw, in this call and in later ones.
    void abandon();

private:
    struct Header;
    struct Address;

    [[nodiscard]] Address create();
    [[nodiscard]] bool join(const Address& address);
    [[nodiscard]] Header& header(int rank) const;
    [[nodiscard]] bool is_present(int rank) const;
    [[nodiscard]] int64_t total_bytes() const { return share_bytes_ * transport_.size(); }

    Transport& transport_;
    int64_t piece_bytes_;
    int64_t share_bytes_;  // one rank's header and rings
    bool within_budget_;
    int file_ = -1;
    char* memory_ = nullptr;
};

}  // namespace lockstep::collectives
