#include "nccl/task.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "nccl/links.hpp"

namespace stand_in {
namespace {

template <typename Number>
void reduce_as(const Task& task, const Blocks& blocks, size_t first) {
    for (size_t index = 0; index < task.count; ++index) {
        const auto of = [&](size_t rank) {
            return reinterpret_cast<const Number*>(blocks[rank].data())[first + index];
        };
        Number result = of(0);
        for (size_t rank = 1; rank < blocks.size(); ++rank) {
            switch (task.op) {
                case ncclProd: result *= of(rank); break;
                case ncclMax: result = std::max(result, of(rank)); break;
                case ncclMin: result = std::min(result, of(rank)); break;
                default: result += of(rank);
            }
        }
        static_cast<Number*>(task.recv)[index] =
            task.op == ncclAvg ? result / static_cast<Number>(blocks.size()) : result;
    }
}

void reduce(const Task& task, const Blocks& blocks, size_t first) {
    switch (task.type) {
        case ncclInt8: return reduce_as<int8_t>(task, blocks, first);
        case ncclUint8: return reduce_as<uint8_t>(task, blocks, first);
        case ncclInt32: return reduce_as<int32_t>(task, blocks, first);
        case ncclUint32: return reduce_as<uint32_t>(task, blocks, first);
        case ncclInt64: return reduce_as<int64_t>(task, blocks, first);
        case ncclUint64: return reduce_as<uint64_t>(task, blocks, first);
        case ncclFloat32: return reduce_as<float>(task, blocks, first);
        case ncclFloat64: return reduce_as<double>(task, blocks, first);
        // The host has no arithmetic for shorter floats, so all get rank 0's values.
        default: std::memcpy(task.recv, blocks[0].data() + first * type_sizes[task.type], task.bytes());
    }
}

}  // namespace

// NCCL compares nothing. Ranks that disagree on the pattern or the amount wait for data that never comes, and those
// that disagree only on the type or the reduction get wrong results.
bool run_collective(Links& links, int rank, const Task& task) {
    const size_t pattern[] = {static_cast<size_t>(task.function), static_cast<size_t>(task.root), task.bytes()};
    const std::optional<Blocks> patterns = links.all_gather(collective_lane, pattern, sizeof pattern);
    if (!patterns) return false;
    const size_t size = patterns->size();
    if (*patterns != Blocks(size, patterns->front())) return links.hang();

    const bool sends = task.function != Function::broadcast || rank == task.root;
    const size_t bytes = task.bytes() * (task.function == Function::reduce_scatter ? size : 1);
    const std::optional<Blocks> blocks = links.all_gather(collective_lane, sends ? task.send : nullptr, bytes);
    if (!blocks) return false;
    if (task.function == Function::broadcast) {
        std::memcpy(task.recv, (*blocks)[task.root].data(), bytes);
    } else if (task.function == Function::all_gather) {
        for (size_t peer = 0; peer < size; ++peer) {
            std::memcpy(static_cast<std::byte*>(task.recv) + peer * bytes, (*blocks)[peer].data(), bytes);
        }
    } else if (task.function != Function::reduce || rank == task.root) {
        reduce(task, *blocks, task.function == Function::reduce_scatter ? rank * task.count : 0);
    }
    return true;
}

bool run_messages(Links& links, int rank, const std::vector<Task>& tasks) {
    std::vector<Transfer> transfers;
    std::deque<const Task*> to_self, from_self;
    for (const Task& task : tasks) {
        if (!task.is_message()) continue;
        const bool sends = task.function == Function::send;
        if (task.root == rank) {
            (sends ? to_self : from_self).push_back(&task);
        } else {
            transfers.push_back({task.root, sends, static_cast<std::byte*>(task.recv), task.bytes()});
        }
    }
    for (size_t index = 0; index < std::min(to_self.size(), from_self.size()); ++index) {
        std::memmove(from_self[index]->recv, to_self[index]->recv, from_self[index]->bytes());
    }
    return links.transfer(message_lane, std::move(transfers));
}

}  // namespace stand_in
