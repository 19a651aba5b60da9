// The program that `lockstep fold --launcher` starts on every rank. Its one argument is the orders, in hexadecimal.
// It calls MPI by the profiling names, so that it stays out of the trace where the tracer is preloaded.
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <vector>

#include "interface/launchers.hpp"
#include "workers/fold_job.hpp"

namespace lockstep::workers {
namespace {

// A library's own waiting would keep the core busy, which the job that is being recorded may need.
template <typename IsDone>
void wait_until(IsDone is_done) {
    constexpr int eager_looks = 200;
    constexpr useconds_t shortest_nap_us = 20, longest_nap_us = 1000;
    for (int look = 0; !is_done(); look = std::min(look + 1, INT_MAX - 1)) {
        if (look >= eager_looks) usleep(std::clamp<useconds_t>(look - eager_looks, shortest_nap_us, longest_nap_us));
    }
}

bool is_complete(MPI_Request& request) {
    int complete = 0;
    PMPI_Test(&request, &complete, MPI_STATUS_IGNORE);
    return complete != 0;
}

class MpiCrew final : public Crew {
public:
    MpiCrew() {
        PMPI_Comm_size(MPI_COMM_WORLD, &size_);
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank_);
        outgoing_.resize(size_);
    }

    [[nodiscard]] int size() const override { return size_; }
    [[nodiscard]] int rank() const override { return rank_; }

    void send(int worker, std::string message) override {
        if (message.size() > INT_MAX) throw Error{"a message between two workers is above 2 GiB; start more workers"};
        wait_until([&] { return !is_sending(worker); });
        auto& [bytes, request] = outgoing_[worker];
        bytes = std::move(message);
        PMPI_Issend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, worker, 0, MPI_COMM_WORLD, &request);
    }

    [[nodiscard]] bool is_sending(int worker) override { return !is_complete(outgoing_[worker].request); }

    [[nodiscard]] std::string receive(int worker) override {
        MPI_Status status;
        wait_until([&] {
            int has_come = 0;
            PMPI_Iprobe(worker, 0, MPI_COMM_WORLD, &has_come, &status);
            return has_come != 0;
        });
        int count = 0;
        PMPI_Get_count(&status, MPI_BYTE, &count);
        std::string message(count, '\0');
        MPI_Request request = MPI_REQUEST_NULL;
        PMPI_Irecv(message.data(), count, MPI_BYTE, worker, 0, MPI_COMM_WORLD, &request);
        wait_until([&] { return is_complete(request); });
        return message;
    }

    void finish() {
        for (int worker = 0; worker < size_; ++worker) wait_until([&] { return !is_sending(worker); });
        PMPI_Finalize();
    }

private:
    struct Outgoing {
        std::string bytes;
        MPI_Request request = MPI_REQUEST_NULL;
    };

    int size_ = 0;
    int rank_ = 0;
    std::vector<Outgoing> outgoing_;  // by worker
};

void take_part(const char* argument) {
    MpiCrew crew;
    const std::optional<RankAndSize> told = rank_and_size_from(Launchers::of_mpi);
    if (crew.size() == 1 && told && told->size > 1) {
        throw Error{
            "the launcher started the workers, but their MPI does not understand it; "
            "name the launcher's MPI with --mpi, or give srun an --mpi option"};
    }
    const Orders orders = orders_in(argument);
    const std::optional<Report> report = work(crew, orders);
    if (report) leave_report(orders, *report);
    if (report && !report->error.empty()) PMPI_Abort(MPI_COMM_WORLD, 2);
    crew.finish();
}

}  // namespace
}  // namespace lockstep::workers

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fputs("This program is started by lockstep fold --launcher.\n", stderr);
        return 2;
    }
    const char* const argument = argv[1];
    PMPI_Init(&argc, &argv);
    try {
        lockstep::workers::take_part(argument);
        return 0;
    } catch (const std::bad_alloc&) {
        std::fprintf(stderr, "%sa worker ran out of memory\n", lockstep::workers::complaint_mark);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s%s\n", lockstep::workers::complaint_mark, error.what());
    }
    // Not MPI_Abort, after which a launcher may drop what has just been printed.
    return 2;
}
