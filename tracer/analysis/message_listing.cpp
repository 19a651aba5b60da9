#include <algorithm>

#include "analysis/listing.hpp"
#include "analysis/message_fields.hpp"
#include "analysis/message_times.hpp"
#include "analysis/text_table.hpp"
#include "model/error.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// A message comes in a later batch if its partner does, so this many rows are held back to be put in order.
constexpr size_t rows_held_back = 1 << 15;
constexpr size_t rows_at_once = 2000;

struct Row {
    int64_t time_ns = 0;
    std::vector<std::string> cells;
};

// "0.001250 s"
std::string time_text(int64_t time_ns) {
    const int64_t micros = std::max<int64_t>(time_ns, 0) / 1000;
    return std::to_string(micros / 1'000'000) + "." + std::to_string(1'000'000 + micros % 1'000'000).substr(1) + " s";
}

std::string remark_on(const MessageBatch& batch, MessageRef ref) {
    const Messages& messages = *batch.trace.messages;
    const Message& message = messages[ref];
    std::string remark = message.state == MessageState::done ? "" : std::string{state_name(message.state)};
    const auto add = [&](const std::string& words) { remark += (remark.empty() ? "" : ", ") + words; };
    if (const auto bytes = messages.bytes(ref); bytes && message.unfilled_bytes > 0) add("got " + bytes_text(*bytes));
    if (is_unmatched(batch.trace, batch.pairs, ref))
        add(messages.context(ref).direction() == Direction::send ? "no receive" : "no send");
    return remark.empty() ? "" : "  (" + remark + ")";
}

class MessageListing {
public:
    MessageListing(const CheckedRun& run, const ListingOptions& options,
                   const std::function<void(const std::string&)>& write)
        : run_{run}, options_{options}, write_{write}, origin_ns_{first_message_ns(run).value_or(0)} {}

    void write() {
        walk_batches(run_, [&](const MessageBatch& batch) {
            note_comms(batch.trace);
            has_gaps_ = has_gaps_ || !batch.after_gaps.empty();
            for (const MessageRef ref : batch.messages) add(batch, ref);
            write_rows(rows_held_back);
            return true;
        });
        note_comms(run_.verdict()->trace);
        if (!comm_found_ && !options_.comm.empty())
            throw Error{"the trace has no communicator named \"" + options_.comm + "\"; lockstep stats lists them"};
        write_rows(0);
        if (!any_) write_(run_.message_count() == 0 ? "The trace holds no messages.\n" : "No message fits.\n");
        if (has_gaps_) write_("\nEarlier messages are not in the trace. Under MPI, run --messages keeps them all.\n");
    }

private:
    void note_comms(const Trace& trace) {
        comm_found_ = comm_found_ || std::ranges::count(trace.comms, options_.comm, &Comm::name) > 0;
    }

    void add(const MessageBatch& batch, MessageRef ref) {
        const Trace& trace = batch.trace;
        const Process& process = trace.processes[ref.process()];
        const MessageContext& context = trace.messages->context(ref);
        const Comm* const comm = context.comm == no_id ? nullptr : &trace.comms[context.comm];
        if (!options_.has_rank(process.rank) || (!options_.comm.empty() && (!comm || comm->name != options_.comm)))
            return;
        const int64_t time_ns =
            (*trace.messages)[ref].enter_ns + clock_offset_ns(run_.verdict()->analysis, ref.process()) - origin_ns_;
        const Buffer buffer = trace.messages->buffer(ref);
        rows_.push_back(
            {time_ns,
             {process.times_known ? time_text(time_ns) : "",
              "rank " + std::to_string(process.rank) +
                  (process.world > 0 ? " of world " + std::to_string(process.world) : ""),
              context.function, buffer.type ? buffer_text(buffer) : "", peer_text(trace, ref), tag_text(trace, ref),
              comm ? comm->title() : "", path_of(trace, context.site, context.stack).text() + remark_on(batch, ref)}});
        any_ = true;
    }

    void write_rows(size_t left) {
        std::ranges::stable_sort(rows_, {}, &Row::time_ns);
        const size_t count = rows_.size() - std::min(rows_.size(), left);
        for (size_t first = 0; first < count; first += rows_at_once) {
            TextTable table{"r"};
            for (size_t row = first; row < std::min(count, first + rows_at_once); ++row)
                table.add(std::move(rows_[row].cells));
            write_(table.text("", options_.colour));
        }
        rows_.erase(rows_.begin(), rows_.begin() + static_cast<ptrdiff_t>(count));
    }

    const CheckedRun& run_;
    const ListingOptions& options_;
    const std::function<void(const std::string&)>& write_;
    int64_t origin_ns_;
    std::vector<Row> rows_;
    bool any_ = false;
    bool has_gaps_ = false;
    bool comm_found_ = false;
};

}  // namespace

void write_message_listing(const CheckedRun& run, const ListingOptions& options,
                           const std::function<void(const std::string&)>& write) {
    MessageListing{run, options, write}.write();
}

}  // namespace lockstep
