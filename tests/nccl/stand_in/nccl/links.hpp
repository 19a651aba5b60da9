// The sockets between the members of a communicator.
#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace stand_in {

// Each has connections of its own, since each has an order of its own.
enum Lane : int { bootstrap_lane, collective_lane, message_lane, lane_count };

struct Transfer {
    int peer = 0;
    bool sends = false;
    std::byte* data = nullptr;
    size_t bytes = 0;
};

// One block from each member, by rank.
using Blocks = std::vector<std::vector<std::byte>>;

class Links {
public:
    Links();
    Links(const Links&) = delete;
    Links& operator=(const Links&) = delete;
    ~Links();

    // These block without spinning, for ever if a peer stays away or has died. They fail only after abort().
    bool connect(uint64_t comm_hash, int rank, int size);
    bool transfer(Lane lane, std::vector<Transfer> transfers);
    std::optional<Blocks> all_gather(Lane lane, const void* data, size_t bytes);
    bool hang();

    void abort();

private:
    bool wait(std::vector<pollfd> sockets, int timeout_ms) const;
    int& socket_of(Lane lane, int peer) { return sockets_[peer * lane_count + lane]; }

    int abort_signal_;
    int rank_ = 0, size_ = 1;
    std::vector<int> sockets_;
};

}  // namespace stand_in
