#include "nccl/links.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

namespace stand_in {
namespace {

constexpr int for_ever = -1;
constexpr int retry_ms = 5;
constexpr int cut_retry_ms = 200;

struct Greeting {
    Lane lane = bootstrap_lane;
    int rank = 0;
};

void require(bool holds) {
    if (holds) return;
    std::perror("NCCL stand-in");
    std::abort();
}

// In the abstract namespace, which leaves no files.
sockaddr_un address_of(uint64_t comm_hash, int rank) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "nccl-stand-in-%" PRIx64 "-%d", comm_hash, rank);
    return address;
}

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

}  // namespace

Links::Links() : abort_signal_{eventfd(0, EFD_CLOEXEC)} {}

Links::~Links() {
    close(abort_signal_);
    for (const int socket : sockets_) close(socket);
}

void Links::abort() { eventfd_write(abort_signal_, 1); }

bool Links::wait(std::vector<pollfd> sockets, int timeout_ms) const {
    sockets.push_back({abort_signal_, POLLIN, 0});
    while (poll(sockets.data(), sockets.size(), timeout_ms) < 0) require(errno == EINTR);
    return sockets.back().revents == 0;
}

bool Links::hang() { return wait({}, for_ever); }

bool Links::connect(uint64_t comm_hash, int rank, int size) {
    rank_ = rank;
    size_ = size;
    sockets_.assign(size * lane_count, -1);
    const int listener = socket_of(bootstrap_lane, rank) = new_socket();
    const sockaddr_un own = address_of(comm_hash, rank);
    require(bind(listener, reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0);
    require(listen(listener, size * lane_count) == 0);
    for (int index = 0; index < rank * lane_count; ++index) {
        const Greeting greeting{static_cast<Lane>(index % lane_count), rank};
        const sockaddr_un theirs = address_of(comm_hash, index / lane_count);
        const int socket = sockets_[index] = new_socket();
        while (::connect(socket, reinterpret_cast<const sockaddr*>(&theirs), sizeof theirs) != 0) {
            if (!wait({}, retry_ms)) return false;
        }
        require(write(socket, &greeting, sizeof greeting) == sizeof greeting);
    }
    for (int missing = (size - 1 - rank) * lane_count; missing > 0; --missing) {
        if (!wait({{listener, POLLIN, 0}}, for_ever)) return false;
        const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
        Greeting greeting;
        require(recv(socket, &greeting, sizeof greeting, MSG_WAITALL) == sizeof greeting);
        socket_of(greeting.lane, greeting.rank) = socket;
    }
    return true;
}

// The flags are those of NCCL's socket transport, by which cut_network.c knows both.
bool Links::transfer(Lane lane, std::vector<Transfer> transfers) {
    for (;;) {
        std::vector<pollfd> awaited;
        std::set<std::pair<int, bool>> busy;
        int timeout_ms = for_ever;
        for (Transfer& each : transfers) {
            if (each.bytes == 0 || busy.contains({each.peer, each.sends})) continue;
            pollfd link{socket_of(lane, each.peer), static_cast<short>(each.sends ? POLLOUT : POLLIN), 0};
            const bool ready = poll(&link, 1, 0) > 0;
            const ssize_t moved = !ready       ? -1
                                  : each.sends ? send(link.fd, each.data, each.bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
                                               : recv(link.fd, each.data, each.bytes, MSG_DONTWAIT);
            if (ready && (moved == 0 || (moved < 0 && errno != EAGAIN))) return hang();
            if (moved > 0) {
                each.data += moved;
                each.bytes -= moved;
            }
            if (each.bytes == 0) continue;
            busy.emplace(each.peer, each.sends);
            if (ready && moved < 0) {
                timeout_ms = cut_retry_ms;
            } else {
                awaited.push_back(link);
            }
        }
        if (busy.empty()) return true;
        if (!wait(awaited, timeout_ms)) return false;
    }
}

std::optional<Blocks> Links::all_gather(Lane lane, const void* data, size_t bytes) {
    const auto* const own = static_cast<const std::byte*>(data);
    Blocks blocks(size_, own ? std::vector(own, own + bytes) : std::vector<std::byte>(bytes));
    std::vector<Transfer> transfers;
    for (int peer = 0; peer < size_; ++peer) {
        if (peer == rank_) continue;
        transfers.push_back({peer, true, blocks[rank_].data(), bytes});
        transfers.push_back({peer, false, blocks[peer].data(), bytes});
    }
    if (!transfer(lane, std::move(transfers))) return std::nullopt;
    return blocks;
}

}  // namespace stand_in
