// A rank without MPI that makes calls and messages and then meets its fate. See trials.py.
//   trial_rank TRACE RANK RANKS COPIER FATE
#include <csignal>
#include <random>

#include "server_link.h"
#include "spool/fake_rank.hpp"
#include "spool/message_writer.hpp"

namespace {

using namespace lockstep;
using namespace lockstep::testing;

// Of the promised second, the rest is for the file server and a busy host.
constexpr int64_t allowed_sleep_ns = 600'000'000;

class Trial {
public:
    Trial(char** words, int32_t number)
        : link_{*open_link(number)},
          random_(number),
          rank_{{.trace = words[1],
                 .rank = number,
                 .world_size = std::stoi(words[3]),
                 .max_bytes = words[5] == std::string_view{"laps"} ? 1 << 20 : spool::default_max_bytes,
                 .messages = number % 2 == 0 ? spool::MessagesKept::tail : spool::MessagesKept::all,
                 .on_beat = [this] { ++beats_; },
                 .avoid_mapping = true,
                 .copier = words[4]}},
          messages_{*rank_.writer, Series::mpi} {
        const spool::CommEndPtr self = rank_.writer->open_comm_end({.identity = 2U + number, .world_ranks = {number}});
        call_ = {self, allreduce(1), line(1)};
        send_ = {self, {.send = allreduce(1).send}, line(2), "Send"};
    }

    // At any instruction, with a copier that has just started or has long been at work.
    void get_killed() {
        work_for_a_while();
        sigevent event{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
        const itimerspec soon{.it_value = {0, 1 + below(500'000)}};
        timer_t timer{};
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        link_.stopped_ns = spool::monotonic_ns() + soon.it_value.tv_nsec;
        timer_settime(timer, 0, &soon, nullptr);
        work(20'000);
    }

    // Its own threads cannot help: it has closed its descriptors, and may be stopped.
    void hang(bool stops) {
        closefrom(STDERR_FILENO + 1);
        for (const int first = beats_; beats_ < first + 2;) usleep(1000);
        work_for_a_while();
        rank_.enter(call_);
        link_.calls = rank_.seq;
        link_.position = static_cast<int64_t>(rank_.writer->head());
        link_.stopped_ns = spool::monotonic_ns();
        promise();
        if (stops) raise(SIGSTOP);
    }

    // However long the link lasts, the calls after the promise fit into the smaller cap.
    void work_until_cut_off() {
        work_for_a_while();
        promise();
        for (int rounds = 0; rounds < 600 && link_.broken == 0; ++rounds) work_at_ease(8);
    }

    // At a line of input it exits, and leaves a child that lives until the input is closed.
    void obey() {
        work(1 + below(2000));
        if (std::getchar() != EOF && fork() == 0) std::getchar();
        rank_.writer->end({EndKind::exited, 0});
        _exit(0);
    }

    void work(int64_t calls) {
        for (; calls > 0; --calls) {
            if (below(300) == 0) call_ = {call_.comm_end, allreduce(below(1000)), line(1)};
            const spool::Position entry = rank_.enter(call_);
            link_.calls = rank_.seq;
            rank_.writer->exit(entry);
            if (calls % 4 == 0) send();
        }
        link_.position = static_cast<int64_t>(rank_.writer->head());
    }

private:
    int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

    void work_at_ease(int64_t most_calls) {
        work(1 + below(most_calls));
        usleep(5000);
    }

    void work_for_a_while() {
        for (int64_t rounds = below(3) == 0 ? 1 : 1 + below(120); rounds > 0; --rounds) work_at_ease(40);
    }

    // Its tag is its number.
    void send() {
        const MessageNumber number = messages_.next_number();
        if (!rank_.writer->define(send_)) return;
        messages_.start() = {.peer = 0,
                             .tag = number,
                             .count = 1,
                             .context = static_cast<int64_t>(send_.number),
                             .enter_ns = static_cast<int64_t>(rank_.writer->ticks()),
                             .next_call = rank_.writer->calls_entered()};
        messages_.post();
        link_.messages = number + 1;
        Message& posted = *messages_.find(number);
        posted.exit_ns = static_cast<int64_t>(rank_.writer->ticks());
        posted.messages_before_end = number + 1;
        posted.calls_before_end = rank_.writer->calls_entered();
        messages_.save(number, posted, MessageState::done);
    }

    void promise() {
        link_.promised_calls = link_.calls;
        link_.promised_messages = link_.messages;
        link_.cut_off_ns = link_.slept_ns + allowed_sleep_ns;
    }

    volatile ServerLink& link_;
    std::mt19937 random_;
    std::atomic<int> beats_ = 0;
    FakeRank rank_;
    spool::MessageWriter messages_;
    spool::Context call_, send_;
};

}  // namespace

int main(int /*argc*/, char** argv) {
    const int32_t number = std::stoi(argv[2]);
    const std::string_view fate = argv[5];
    Trial trial{argv, number};
    if (fate == "killed") trial.get_killed();
    if (fate == "hangs") trial.hang(number % 4 >= 2);
    if (fate == "laps") trial.work(15'000);
    if (fate == "works" || fate == "laps") trial.work_until_cut_off();
    if (fate == "obeys") trial.obey();
    if (fate == "outruns") {
        trial.work(200'000);
        raise(SIGKILL);
    }
    while (true) pause();
}
