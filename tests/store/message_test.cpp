// Messages on their way from the spool into the trace, and through the checker.
#include <random>

#include "analysis/checker/checked_run.hpp"
#include "analysis/messages/pairing.hpp"
#include "spool/fake_rank.hpp"
#include "spool/message_batch.hpp"
#include "spool/message_writer.hpp"
#include "store/fold.hpp"
#include "store/merge.hpp"
#include "store/message_chunk.hpp"
#include "store/sql_number.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

// Each field varies over a range of its own size, and the times are whole microseconds.
std::vector<Message> random_messages(uint64_t seed) {
    std::mt19937_64 random{seed};
    const auto field = [&](uint64_t most_bits) {
        return [&random, bits = random() % most_bits] { return static_cast<int64_t>(random() >> (63 - bits)); };
    };
    const auto peer = field(20), tag = field(40), count = field(50), context = field(16), pause = field(30);
    std::vector<Message> messages(1 + random() % 1500);
    int64_t now_ns = 1000, number = 0;
    for (Message& message : messages) {
        const bool anchored = random() % 8 == 0;
        message = {.flags = static_cast<uint8_t>((random() & 31 & ~Message::anchored) | (anchored ? 4 : 0)),
                   .peer = static_cast<int32_t>(peer() - 1),
                   .tag = tag() - 1,
                   .count = count() - 1,
                   .context = context(),
                   .enter_ns = now_ns += 1000 * pause(),
                   .next_call = number / 7,
                   .anchor = anchored ? random() : 0,
                   .messages_before_end = number,
                   .calls_before_end = number / 7};
        ++number;
        if (random() % 4 == 0) continue;
        message.state = random() % 2 == 0 ? MessageState::done : MessageState::failed;
        message.wait_context = context();
        message.wait_ns = message.enter_ns + 1000 * pause();
        message.exit_ns = message.wait_ns + 1000 * pause();
        message.unfilled_bytes = count() - 1;
        message.messages_before_end += 1 + context();
        message.calls_before_end += context();
    }
    return messages;
}

TEST(MessageFormats, ChunksGiveBackWhatTheyWereGiven) {
    for (uint64_t seed = 0; seed < 100; ++seed) {
        const std::vector<Message> messages = random_messages(seed);
        std::vector<Message> decoded;
        while (decoded.size() < messages.size()) {
            const std::vector<Message> more =
                store::MessageChunk::of(std::ssize(decoded), std::span{messages}.subspan(decoded.size())).decode();
            ASSERT_FALSE(more.empty());
            decoded.insert(decoded.end(), more.begin(), more.end());
        }
        ASSERT_TRUE(decoded == messages) << "seed " << seed;
    }
}

TEST(MessageFormats, BatchesGiveBackWhatTheyWereGiven) {
    for (uint64_t seed = 0; seed < 100; ++seed) {
        std::vector<Message> messages = random_messages(seed);
        messages.resize(std::min<size_t>(messages.size(), tail_messages));
        const std::vector<Message> decoded =
            spool::decode_batch(spool::encode_batch(Series::mpi, 0, messages)).messages;
        ASSERT_TRUE(decoded == messages) << "seed " << seed;
    }
}

// Rank 0 sends, and rank 1 receives.
class MessagingRank : public FakeRank {
public:
    MessagingRank(const std::string& trace, int32_t rank, spool::MessagesKept kept, Series series)
        : FakeRank{{.trace = trace, .rank = rank, .world_size = 2, .messages = kept}},
          messages_{*writer, series},
          rank_{rank},
          right_{context_for(Dtype::float32)},
          wrong_{context_for(Dtype::int32)} {}

    void post_until(int64_t end, int64_t wrong_number) {
        for (MessageNumber number = messages_.next_number(); number < end; ++number) {
            if (number % 100 == 0) calls(1);
            spool::Context& context = number == wrong_number ? wrong_ : right_;
            ASSERT_TRUE(writer->define(context));
            messages_.start() = {.flags = Message::anchored,
                                 .peer = 1 - rank_,
                                 .tag = number % 3,
                                 .count = 1 + number % 5,
                                 .context = static_cast<int64_t>(context.number),
                                 .enter_ns = static_cast<int64_t>(writer->ticks()),
                                 .next_call = writer->calls_entered(),
                                 .anchor = weight_};
            weight_ += route_weight(number % 3);
            messages_.post();
            Message& posted = *messages_.find(number);
            posted.exit_ns = static_cast<int64_t>(writer->ticks());
            posted.messages_before_end = number + 1;
            posted.calls_before_end = writer->calls_entered();
            messages_.save(number, posted, MessageState::done);
        }
    }

private:
    [[nodiscard]] spool::Context context_for(Dtype dtype) const {
        Fingerprint arguments;
        (rank_ == 0 ? arguments.send : arguments.recv) =
            Buffer{.count = 1, .type = basic_datatype(dtype), .device = {Memory::host}};
        return {world, arguments, line(20 + rank_), rank_ == 0 ? "Send" : "Recv"};
    }

    spool::MessageWriter messages_;
    int32_t rank_;
    spool::Context right_, wrong_;
    uint64_t weight_ = 0;
};

class StoredMessages : public ::testing::Test {
protected:
    // The ranks advance unevenly, and rank 0 sends one message with another type.
    void record(spool::MessagesKept kept, Series series, int64_t count, int64_t wrong_number, bool folds) const {
        std::mt19937_64 random{static_cast<uint64_t>(wrong_number)};
        MessagingRank sender{path, 0, kept, series}, receiver{path, 1, kept, series};
        for (int64_t sent = 0; sent < count;) {
            const auto more = static_cast<int64_t>(random() % (count / 4));
            receiver.post_until(sent - more / 8, -1);
            if (folds) fold(path);
            sender.post_until(sent = std::min(count, sent + more), wrong_number);
        }
        receiver.post_until(count, -1);
        receiver.writer->write(spool::RecordKind::time_spent,
                               spool::encode(spool::TimeSpentRecord{0, 9, 70, {{0, 60}}, {}}));
        sender.finish();
        receiver.finish();
    }

    void expect_job(int64_t kept, int64_t wrong_number) const {
        const TraceFile file{path};
        const auto& [trace, analysis] = *file.run().verdict();
        ASSERT_EQ(analysis.findings.size(), 1);
        EXPECT_EQ(analysis.findings[0].kind, Kind::message_mismatch);
        EXPECT_EQ(analysis.findings[0].repeats, 0);
        ASSERT_TRUE(trace.processes[1].time_spent);
        EXPECT_EQ(trace.processes[1].time_spent->blocked.at(0).ns, 60);

        int64_t paired = 0;
        file.run().walk_messages([&](const Trace& part, const MessagePairs& pairs, std::span<const MessageRef> refs) {
            for (const MessageRef ref : refs) {
                const MessageRef partner = pairs.partner(ref);
                paired += partner && part.messages->number(partner) == part.messages->number(ref) ? 1 : 0;
            }
        });
        EXPECT_EQ(paired, 2 * kept);
        EXPECT_EQ(sql_number(path,
                             "SELECT count(*) FROM messages WHERE state = 'done' AND peer = 1 - rank AND "
                             "tag = (id & 0xffffffff) % 3 AND bytes = 4 + 4 * ((id & 0xffffffff) % 5) AND "
                             "site = 'train.py:' || (20 + rank) AND exit_ns >= enter_ns"),
                  2 * kept);
        EXPECT_EQ(sql_number(path, "SELECT id & 0xffffffff FROM messages WHERE dtype = 'int32'"), wrong_number);
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
};

TEST_F(StoredMessages, TheVerdictDoesNotDependOnWhenTheyWereFolded) {
    for (const Series series : {Series::mpi, Series::others}) {
        for (const int64_t wrong_number : {0, 255, 256, 1499}) {
            for (const bool folds : {false, true}) {
                SCOPED_TRACE(std::to_string(wrong_number) + (folds ? " with folds" : ""));
                record(spool::MessagesKept::all, series, 1500, wrong_number, folds);
                expect_job(1500, wrong_number);
                remove_trace(path);
            }
        }
    }
}

TEST_F(StoredMessages, TheVerdictHoldsFewOfMany) {
    record(spool::MessagesKept::all, Series::mpi, 100'000, 40'000, false);
    expect_job(100'000, 40'000);
    EXPECT_LT(TraceFile{path}.run().verdict()->trace.messages->logs[0].messages.size(), 10'000);
}

TEST_F(StoredMessages, TailsArePaired) {
    record(spool::MessagesKept::tail, Series::mpi, 3000, 2800, true);
    expect_job(tail_messages, 2800);
}

TEST_F(StoredMessages, ComeThroughAMerge) {
    record(spool::MessagesKept::all, Series::mpi, 1000, 300, true);
    const std::string first = std::exchange(path, scratch / "merged.db");
    merge_traces({first}, path, false, {});
    expect_job(1000, 300);
}

// The files in version_5/ are of one run of `record`. They must never be made anew.
TEST_F(StoredMessages, OfVersion5OpenWhole) {
    fs::copy(FIXTURES "/version_5/spool.db.spool", path + ".spool");
    expect_job(700, 300);
    remove_trace(path);
    fs::copy(FIXTURES "/version_5/trace.db", path);
    expect_job(700, 300);
}

}  // namespace
}  // namespace lockstep::testing
