#include <fmt/core.h>

#include <unordered_map>

#include "analysis/message_fields.hpp"
#include "analysis/messages/pairing.hpp"
#include "formats/export.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "model/utf8.hpp"

namespace lockstep {
namespace {

constexpr std::string_view header =
    "id,parent,world,rank,comm_id,comm,seq,op,shape,dtype,device,count,bytes,recv_shape,recv_dtype,recv_device,"
    "recv_count,root,reduce_op,thread,label,enter_ns,exit_ns,site,function,in_place,memory,error_code,path,"
    "module,step,started_ns,finished_ns\n";
constexpr std::string_view messages_header =
    "id,world,rank,comm_id,comm,op,direction,peer,comm_peer,tag,any_source,any_tag,shape,dtype,device,count,bytes,"
    "state,thread,enter_ns,exit_ns,wait_ns,next_call,site,function,path,error_code,partner\n";

// A spreadsheet would run a cell that starts like a formula; a leading apostrophe makes it text.
std::string text_cell(std::string_view bytes) {
    std::string text = as_utf8(bytes);
    const size_t start = text.find_first_not_of(' ');
    const bool formula =
        start != std::string_view::npos && std::string_view{"=+-@\t\r\n"}.find(text[start]) != std::string_view::npos;
    if (!formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos) return text;
    std::string cell = formula ? "\"'" : "\"";
    for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
}

std::string number_cell(std::optional<int64_t> number) { return number ? std::to_string(*number) : ""; }

std::string_view memory_name(Memory memory) {
    constexpr std::string_view names[] = {"", "host", "pinned", "managed", "cuda"};
    return names[static_cast<size_t>(memory)];
}

// Shape, dtype, device and count.
std::string buffer_cells(const Buffer* buffer) {
    if (buffer == nullptr) return ",,,";
    const auto shape = buffer->shape();
    return fmt::format("{},{},{},{}", shape ? text_cell(shape_text(*shape)) : "",
                       buffer->dtype() == Dtype::unknown ? "" : numpy_name(buffer->dtype()),
                       device_name(buffer->device), number_cell(buffer->total_count()));
}

// Its number and name.
std::string comm_cells(const Trace& trace, CommId comm) {
    return comm == no_id ? "," : fmt::format("{},{}", trace.comms[comm].number, text_cell(trace.comms[comm].name));
}

// Location and function.
std::string site_cells(const Trace& trace, SiteId site) {
    return site == no_id ? "," : text_cell(trace.sites[site].location()) + "," + text_cell(trace.sites[site].function);
}

// The cells that a context's calls share, around those that they do not.
struct SharedCells {
    std::string before_seq;
    std::string before_times;
    std::string after_times;
    std::string path_and_module;
};

SharedCells shared_cells(const Trace& trace, const Process& process, const CallContext& context) {
    const Fingerprint& call = trace.fingerprints[context.fingerprint];
    return {fmt::format("{},{},{}", process.world, process.rank, comm_cells(trace, context.comm)),
            fmt::format("{},{},{},{},{},{},{},{}", op_name(call.op, call.form), buffer_cells(call.primary()),
                        number_cell(call.primary() ? call.primary()->bytes() : std::nullopt),
                        buffer_cells(call.recv ? &*call.recv : nullptr), root_text(call.root),
                        reduce_op_name(call.reduce_op), context.thread,
                        context.label == no_id ? "" : text_cell(trace.labels[context.label])),
            fmt::format("{},{:d},{}", site_cells(trace, context.site), call.in_place,
                        call.primary() ? memory_name(call.primary()->device.memory) : ""),
            text_cell(path_of(trace, context.site, context.stack).text()) + "," +
                (call.subject ? text_cell(call.subject->text()) : "")};
}

// As the view numbers them.
int64_t call_id(const Trace& trace, CallRef call) {
    return int64_t{call.process} << 40 | trace.processes[call.process].number_of(call.index);
}

void write_rows(const Trace& trace, const TextSink& sink) {
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        std::vector<SharedCells> shared;
        shared.reserve(process.contexts.size());
        for (const CallContext& context : process.contexts) shared.push_back(shared_cells(trace, process, context));
        for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
            const SharedCells& cells = shared[process.calls.context(call.index)];
            const CallRef parent = trace.parent(call);
            const int64_t seq = trace.seq(call);
            const CallDetail* const detail = trace.detail(call);
            sink(fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{}\n", call_id(trace, call),
                             parent ? number_cell(call_id(trace, parent)) : "", cells.before_seq,
                             seq == no_seq ? "" : number_cell(seq), cells.before_times, trace.enter_ns(call),
                             number_cell(trace.source.empty() ? trace.returned_ns(call) : trace.exit_ns(call)),
                             cells.after_times, detail && detail->error ? number_cell(detail->error->code) : "",
                             cells.path_and_module, number_cell(trace.step(call)),
                             detail ? number_cell(detail->started_ns) : "",
                             trace.followed(call) ? number_cell(trace.exit_ns(call)) : ""));
        }
    }
}

struct SharedMessageCells {
    std::string before_peer;
    std::string place;
};

SharedMessageCells shared_cells(const Trace& trace, MessageRef ref) {
    const Process& process = trace.processes[ref.process()];
    const MessageContext& context = trace.messages->context(ref);
    return {fmt::format("{},{},{},{},{}", process.world, process.rank, comm_cells(trace, context.comm),
                        text_cell(shown_message(trace, ref).op),
                        context.direction() == Direction::send ? "send" : "receive"),
            site_cells(trace, context.site) + "," + text_cell(path_of(trace, context.site, context.stack).text())};
}

std::string time_cell(int64_t time_ns) { return time_ns == no_time ? "" : std::to_string(time_ns); }

std::string message_row(const Trace& trace, MessageRef ref, MessageRef partner, const SharedMessageCells& cells) {
    const Messages& messages = *trace.messages;
    const Message& message = messages[ref];
    const int32_t peer = peer_rank(trace, ref);
    const Buffer buffer = messages.buffer(ref);
    const CallError* const error = messages.error(ref);
    return fmt::format(
        "{},{},{},{},{},{:d},{:d},{},{},{},{},{},{},{},{},{},{},{}\n", message_id(messages, ref), cells.before_peer,
        peer == unknown_rank ? "" : number_cell(peer), message.knows_peer() ? number_cell(message.peer) : "",
        message.knows_tag() ? number_cell(message.tag) : "", message.has(Message::any_peer),
        message.has(Message::any_tag), buffer_cells(&buffer), buffer.bytes() ? number_cell(messages.bytes(ref)) : "",
        state_name(message.state), messages.context(ref).thread, message.enter_ns, time_cell(message.exit_ns),
        time_cell(message.wait_ns), (int64_t{ref.process()} << 40) + message.next_call, cells.place,
        error != nullptr ? number_cell(error->code) : "", partner ? number_cell(message_id(messages, partner)) : "");
}

}  // namespace

void export_messages_csv(const CheckedRun& run, const TextSink& sink) {
    sink(messages_header);
    run.walk_messages([&](const Trace& trace, const MessagePairs& pairs, std::span<const MessageRef> messages) {
        std::unordered_map<const MessageContext*, SharedMessageCells> shared;
        for (const MessageRef ref : messages) {
            const auto [cells, added] = shared.try_emplace(&trace.messages->context(ref));
            if (added) cells->second = shared_cells(trace, ref);
            sink(message_row(trace, ref, pairs.partner(ref), cells->second));
        }
    });
}

void export_csv(const CheckedRun& run, const TextSink& sink) {
    sink(header);
    for (size_t page = 0; page < run.page_count(); ++page) write_rows(*run.calls_of(page), sink);
}

}  // namespace lockstep
