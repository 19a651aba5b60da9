#include "workers/unseen.hpp"

#include <fmt/core.h>

#include <map>

#include "model/text.hpp"

namespace lockstep::workers {

std::vector<std::string> unseen_ranks(store::Database& database, std::span<const store::FoldTask> tasks) {
    struct World {
        std::vector<bool> seen;  // by rank
        std::string host;        // of one that an earlier fold has seen
    };
    std::map<int64_t, World> worlds;
    auto task = tasks.begin();
    for (store::Rows rows = database.query(
             "SELECT id, world, world_size, rank, length(bookmark) > 0, host FROM processes ORDER BY id");
         rows.next();) {
        const int64_t id = rows.integer();
        const bool has_task = task != tasks.end() && task->process == id;
        if (has_task) ++task;
        World& world = worlds[rows.integer()];
        world.seen.resize(std::max<size_t>(world.seen.size(), rows.integer(0, spool::most_ranks)));
        const int64_t rank = rows.integer(0, std::ssize(world.seen) - 1);
        world.seen[rank] = !rows.flag() || has_task;
        if (!world.seen[rank] && world.host.empty()) world.host = rows.text();
    }
    std::vector<std::string> problems;
    for (const auto& [number, world] : worlds) {
        std::vector<int32_t> ranks;
        for (int32_t rank = 0; rank < std::ssize(world.seen); ++rank) {
            if (!world.seen[rank]) ranks.push_back(rank);
        }
        if (ranks.empty()) continue;
        problems.push_back(fmt::format(
            "no worker sees a spool file of {}{}, so {} lacks those calls. If the files are on the hosts' own disks, "
            "fold again with a worker on each host{}",
            ranks_text(ranks), worlds.size() > 1 ? fmt::format(" in world {}", number) : "", database.path(),
            world.host.empty() ? "" : fmt::format(", {} among them", world.host)));
    }
    return problems;
}

}  // namespace lockstep::workers
