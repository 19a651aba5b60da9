#include "workers/work.hpp"

#include <unistd.h>

#include <ctime>

#include "workers/helper.hpp"
#include "workers/writer.hpp"

namespace lockstep::workers {
namespace {

constexpr int nobody = -1;

// The first worker that sees the token.
int elect_writer(Crew& crew, const Orders& orders) {
    const bool sees_token = access(orders.token.c_str(), F_OK) == 0;
    if (crew.rank() != 0) {
        crew.send(0, spool::encode(sees_token));
        return spool::decode<int>(crew.receive(0));
    }
    int writer = sees_token ? 0 : nobody;
    for (int worker = 1; worker < crew.size(); ++worker) {
        if (spool::decode<bool>(crew.receive(worker)) && writer == nobody) writer = worker;
    }
    for (int worker = 1; worker < crew.size(); ++worker) crew.send(worker, spool::encode(writer));
    return writer;
}

int64_t cpu_ns() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

std::optional<Report> work(Crew& crew, const Orders& orders) {
    const int writer = elect_writer(crew, orders);
    if (writer == nobody)
        throw Error{"no worker sees " + orders.trace +
                    "; start one on this host too, or on one that shares its folder"};
    if (crew.rank() != writer) {
        help(Link{crew, writer}, orders);
        return std::nullopt;
    }
    try {
        const int64_t start_ns = cpu_ns();
        Report report = write(crew, orders);
        report.writer_cpu_ns = cpu_ns() - start_ns;
        return report;
    } catch (const Error& error) {
        return Report{.error = error.what()};
    }
}

}  // namespace lockstep::workers
