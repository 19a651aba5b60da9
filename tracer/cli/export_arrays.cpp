#include "cli/export_arrays.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "analysis/call_fields.hpp"
#include "analysis/message_fields.hpp"
#include "cli/data_reader.hpp"
#include "cli/number_ranges.hpp"
#include "formats/npy.hpp"
#include "formats/recorded_buffers.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

std::string title_of(const ChosenBuffer& buffer) {
    return fmt::format("the {} of {}", name_of(buffer.role), buffer.title);
}

void remark(const std::string& text) { std::fprintf(stderr, "lockstep: %s\n", printable(text).c_str()); }

BufferChoice choice_of(const ArrayOptions& options, bool messages, const Analysis& analysis) {
    BufferChoice choice{.calls = chosen_calls(options.comm, options.seqs, options.ranks),
                        .messages = messages || options.chooses_messages(),
                        .peer = options.peer,
                        .tag = options.tag,
                        .message_id = options.id};
    if (choice.messages && !options.seqs.empty())
        throw Error{"messages have no sequence numbers; choose them with --rank, --peer, --tag or --id"};
    if (!options.buffer.empty()) choice.role = options.buffer == "input" ? DataRole::input : DataRole::result;
    if (!options.finding) return choice;
    const auto found = std::ranges::find(analysis.findings, *options.finding, &Finding::id);
    if (found == analysis.findings.end()) {
        throw Error{fmt::format("there is no finding {}; `lockstep check --all` lists the {} of this trace",
                                *options.finding, analysis.findings.size())};
    }
    choice.finding = &*found;
    return choice;
}

class Exporter {
public:
    Exporter(OpenedTrace& opened, BufferChoice choice)
        : run_{opened.run()}, choice_{std::move(choice)}, read_data_{data_reader_of(opened)} {}

    // Of one call's two buffers, it takes the input.
    void write_one(const std::string& path) {
        if (choice_.finding != nullptr) choice_ = narrowed_to_culprit(run_.verdict()->trace, choice_);
        std::optional<ChosenBuffer> chosen;
        for_each_buffer(run_, choice_, read_data_, [&](ChosenBuffer buffer) {
            if (chosen && chosen->owner == buffer.owner) return;
            if (!buffer.array) return note_missing(buffer);
            if (chosen) {
                throw Error{fmt::format(
                    "several buffers fit, such as {} and {}; choose one with {}, or give -o a folder for all",
                    title_of(*chosen), title_of(buffer),
                    choice_.messages ? "--rank, --peer, --tag or --id" : "--finding, or --rank, --seq and --comm")};
            }
            chosen = std::move(buffer);
        });
        if (!chosen) throw_for_nothing();
        const std::string line = write(*chosen, path);
        if (path == "-" || !std::filesystem::is_regular_file(path)) return remark(line);
        print(printable(line) + "\n");
    }

    void write_all(const std::filesystem::path& folder) {
        bool any = false;
        for_each_buffer(run_, choice_, read_data_, [&](const ChosenBuffer& buffer) {
            if (!buffer.array) return note_missing(buffer);
            std::error_code error;
            if (!std::exchange(any, true)) std::filesystem::create_directories(folder, error);
            if (error) throw Error{"cannot make the folder " + folder.string() + ": " + error.message()};
            print(printable(write(buffer, folder / fmt::format("{}-{}.npy", buffer.owner, name_of(buffer.role)))) +
                  "\n");
        });
        if (!any) throw_for_nothing();
        if (missing_ > 0) remark(missing_text());
    }

private:
    // Returns a line that tells what the file holds.
    std::string write(const ChosenBuffer& buffer, const std::string& path) {
        const RecordedArray& array = buffer.array.value();
        std::string caveat;
        if (path == "-") {
            caveat = write_npy(array, [](std::string_view bytes) { print(std::string{bytes}); });
        } else {
            std::ofstream file{path, std::ios::binary};
            caveat = write_npy(array, [&](std::string_view bytes) { file << bytes; });
            file.close();
            if (!file) throw Error{"cannot write " + path + ": " + std::strerror(errno)};
        }
        if (!caveat.empty() && caveats_.insert(caveat).second) remark(caveat);
        return fmt::format("{}{}, {}", path == "-" ? "" : path + ": ", array_text(array.layout), title_of(buffer));
    }

    void note_missing(const ChosenBuffer& buffer) {
        if (missing_++ == 0) first_missing_ = title_of(buffer);
    }

    [[nodiscard]] std::string missing_text() const {
        const Trace& trace = run_.verdict()->trace;
        const bool of_messages = choice_.messages || (choice_.finding != nullptr && names_message(*choice_.finding));
        const std::string lack =
            missing_ == 1 ? first_missing_ : fmt::format("{} of these buffers, such as {}", missing_, first_missing_);
        return fmt::format(
            "the trace holds no data for {}. It never has data from a GPU or the result of an unfinished call, and "
            "--payload-only and --max-size leave out some. Record it with: lockstep run --payload full{} -- {}",
            lack, of_messages ? " --messages" : "",
            trace.command.empty() || !trace.source.empty() ? "COMMAND" : trace.command);
    }

    [[noreturn]] void throw_for_nothing() const {
        if (missing_ > 0) throw Error{missing_text()};
        if (choice_.finding != nullptr)
            throw Error{fmt::format("finding {} has no call or message with such a buffer", choice_.finding->id)};
        throw Error{choice_.messages ? "no message with such a buffer fits; lockstep show --messages lists them"
                                     : "no call with such a buffer fits; lockstep show lists the calls, and --messages "
                                       "chooses sends and receives"};
    }

    const CheckedRun& run_;
    BufferChoice choice_;
    DataReader read_data_;
    std::set<std::string> caveats_;
    int64_t missing_ = 0;
    std::string first_missing_;
};

}  // namespace

void ArrayOptions::declare(Arguments& arguments) {
    arguments.option("--finding", finding, "N", "In npy, the buffers of this finding");
    arguments.option("--comm", comm, "NAME", "In npy, only this communicator, by name or id");
    arguments.option("--seq", seqs, "RANGE", "In npy, only these sequence numbers, such as 38 or 30-40");
    arguments.option("--rank", ranks, "LIST", "In npy, only these world ranks, such as 0,2-3");
    arguments.choice("--buffer", buffer, {"input", "result"}, "In npy, only what was passed in, or what came out");
    arguments.option("--peer", peer, "RANK", "In npy, only messages to or from this world rank");
    arguments.option("--tag", tag, "N", "In npy, only messages with this tag");
    arguments.option("--id", id, "N", "In npy, only the message with this id in the view messages");
}

void export_arrays(OpenedTrace& opened, const ArrayOptions& options, bool messages, const std::string& output) {
    if (output == "-" && isatty(STDOUT_FILENO) != 0)
        throw Error{"npy is not text; give -o FILE.npy for one buffer, or -o FOLDER for several"};
    const Analysis& analysis = opened.verdict().analysis;
    BufferChoice choice = choice_of(options, messages, analysis);
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::status(output, ignored);
    const bool is_folder = exists(status) ? is_directory(status) : !output.ends_with(".npy");
    if (output != "-" && is_folder) return Exporter{opened, std::move(choice)}.write_all(output);

    if (choice.finding == nullptr && !choice.messages && options.seqs.empty() && options.comm.empty()) {
        const auto first = std::ranges::find_if(analysis.findings, [](const Finding& finding) {
            return finding.values || (finding.severity != Severity::note && (finding.call || names_message(finding)));
        });
        if (first != analysis.findings.end()) choice.finding = &*first;
    }
    Exporter{opened, std::move(choice)}.write_one(output);
}

}  // namespace lockstep::cli
