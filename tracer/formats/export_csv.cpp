#include <fmt/core.h>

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

// The cells that a context's calls share, around those that they do not.
struct SharedCells {
    std::string before_seq;
    std::string before_times;
    std::string after_times;
    std::string path_and_module;
};

SharedCells shared_cells(const Trace& trace, const Process& process, const CallContext& context) {
    const Fingerprint& call = trace.fingerprints[context.fingerprint];
    const Site* const site = context.site == no_id ? nullptr : &trace.sites[context.site];
    const std::string comm = context.comm == no_id ? ","
                                                   : fmt::format("{},{}", trace.comms[context.comm].number,
                                                                 text_cell(trace.comms[context.comm].name));
    return {fmt::format("{},{},{}", process.world, process.rank, comm),
            fmt::format("{},{},{},{},{},{},{},{}", op_name(call.op, call.form), buffer_cells(call.primary()),
                        number_cell(call.primary() ? call.primary()->bytes() : std::nullopt),
                        buffer_cells(call.recv ? &*call.recv : nullptr), root_text(call.root),
                        reduce_op_name(call.reduce_op), context.thread,
                        context.label == no_id ? "" : text_cell(trace.labels[context.label])),
            fmt::format("{},{},{:d},{}", site ? text_cell(site->location()) : "", site ? text_cell(site->function) : "",
                        call.in_place, call.primary() ? memory_name(call.primary()->device.memory) : ""),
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

}  // namespace

void export_csv(const CheckedRun& run, const TextSink& sink) {
    sink(header);
    for (size_t page = 0; page < run.page_count(); ++page) write_rows(*run.calls_of(page), sink);
}

}  // namespace lockstep
