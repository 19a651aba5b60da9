#pragma once

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <thread>

#include "workers/work.hpp"

namespace lockstep::testing {

// Workers as threads. Each has its own name for the trace, so those with different names are as on different hosts.
// The first name is the real trace's.
class ThreadCrew {
public:
    // All are stopped in place of sending this message, counted from 1.
    int64_t fatal_message = 0;

    workers::Report fold(const std::vector<std::string>& traces, bool job_ended = false) {
        std::ofstream{traces.front() + ".token"} << "";
        workers::Report report{.error = "stopped"};
        {
            std::vector<std::jthread> threads;
            threads.reserve(traces.size());
            // The writer is not always the first.
            for (int rank = 0; rank < std::ssize(traces); ++rank) {
                threads.emplace_back([&, rank] {
                    const std::string& trace = traces[traces.size() - 1 - rank];
                    Member member{*this, rank, static_cast<int>(traces.size())};
                    try {
                        if (const auto own = workers::work(member, {trace, trace + ".token", job_ended})) {
                            report = *own;
                            if (!report.error.empty()) stop();
                        }
                    } catch (const Stopped&) {
                        // As by a signal, but for the transaction, which is rolled back now and not by the next fold.
                    }
                });
            }
        }
        std::filesystem::remove(traces.front() + ".token");
        return report;
    }

private:
    struct Stopped {};

    class Member final : public workers::Crew {
    public:
        Member(ThreadCrew& crew, int rank, int size) : crew_{crew}, rank_{rank}, size_{size} {}

        [[nodiscard]] int size() const override { return size_; }
        [[nodiscard]] int rank() const override { return rank_; }
        void send(int worker, std::string message) override {
            std::unique_lock lock{crew_.mutex_};
            crew_.stopped_ |= ++crew_.messages_ == crew_.fatal_message;
            crew_.wait(lock, [&] { return !crew_.mail_.contains({rank_, worker}); });
            crew_.mail_[{rank_, worker}] = std::move(message);
        }
        [[nodiscard]] bool is_sending(int worker) override {
            const std::scoped_lock lock{crew_.mutex_};
            return crew_.mail_.contains({rank_, worker});
        }
        [[nodiscard]] std::string receive(int worker) override {
            std::unique_lock lock{crew_.mutex_};
            crew_.wait(lock, [&] { return crew_.mail_.contains({worker, rank_}); });
            return std::move(crew_.mail_.extract({worker, rank_}).mapped());
        }

    private:
        ThreadCrew& crew_;
        int rank_;
        int size_;
    };

    // The others look again once the caller lets go of the lock.
    template <typename IsReady>
    void wait(std::unique_lock<std::mutex>& lock, IsReady is_ready) {
        changed_.wait(lock, [&] { return stopped_ || is_ready(); });
        changed_.notify_all();
        if (stopped_) throw Stopped{};
    }

    void stop() {
        const std::scoped_lock lock{mutex_};
        stopped_ = true;
        changed_.notify_all();
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<std::pair<int, int>, std::string> mail_;  // by sender and receiver
    int64_t messages_ = 0;
    bool stopped_ = false;
};

}  // namespace lockstep::testing
