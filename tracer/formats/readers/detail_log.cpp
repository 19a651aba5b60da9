#include "formats/readers/detail_log.hpp"

#include <utility>

#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

constexpr std::string_view fingerprint_start = "CollectiveFingerPrint(";
constexpr std::string_view wrapper_source = "ProcessGroupWrapper.cpp";
constexpr int most_wrapped_lines = 16;

// The words before a fingerprint tell whose it is, and whether it was refused.
struct Lead {
    enum { call, mismatch, peer, timeout } kind = call;
    int32_t group_rank = unknown_rank;
};

std::optional<Lead> read_lead(std::string_view before) {
    take_trailing(before, " \t");
    if (before.ends_with("error running collective:")) return Lead{Lead::timeout};
    const size_t start = before.rfind("Rank");
    if (start == std::string_view::npos || !before.ends_with("collective:")) return std::nullopt;
    Scanner scanner{before.substr(start + 4)};
    const std::optional<int64_t> rank = scanner.number();
    if (!rank) return std::nullopt;
    if (scanner.take("]") && scanner.take("Running")) return Lead{Lead::call, checked_rank(*rank)};
    if (!scanner.take("is") || !scanner.take("running")) return std::nullopt;
    before = before.substr(0, start);
    take_trailing(before, " \t");
    return Lead{before.ends_with("but") ? Lead::peer : Lead::mismatch, checked_rank(*rank)};
}

// A field counts only if its end is there too: "Float" may be what is left of "Float8_e5m2", and "[7" of "[77]".
std::optional<std::vector<int64_t>> read_shape(Scanner& scanner) {
    if (!scanner.take(",") || !scanner.take("TensorShape=") || !scanner.take("[")) return std::nullopt;
    std::vector<int64_t> shape;
    while (!scanner.take("]")) {
        const std::optional<int64_t> length = scanner.number();
        if (!length || shape.size() == most_dimensions) return std::nullopt;
        shape.push_back(*length);
        scanner.take(",");
    }
    return shape;
}

bool word_is_whole(const Scanner& scanner) { return scanner.rest().find_first_of(",)") == 0; }

std::optional<Buffer> read_tensor(Scanner& scanner) {
    std::optional<std::vector<int64_t>> shape = read_shape(scanner);
    if (!shape) return std::nullopt;
    const std::string_view dtype = scanner.take(",") && scanner.take("TensorDtypes=") ? scanner.word() : "";
    const bool whole = word_is_whole(scanner) || contains(scanner.rest(), "TensorDeviceTypes");
    Buffer buffer = tensor_buffer(std::move(*shape), whole ? torch_dtype(dtype) : Dtype::unknown);
    const std::string_view device = scanner.skip_past("device=") ? scanner.word() : "";
    if (device == "cpu" || device == "cuda") buffer.device.memory = device == "cpu" ? Memory::host : Memory::cuda;
    return buffer;
}

// Ranks first exchange their fingerprints' lengths, and PyTorch prints a peer's length as if it were an operation.
std::string garbled_meaning(const DetailCall& own, const DetailCall& peer, std::string_view fingerprint) {
    static constexpr std::pair<std::string_view, const char*> meanings[] = {
        {"OpType=REDUCE)", "a call without a tensor, such as a barrier"},
        {"OpType=ALLGATHER_COALESCED)", "a call on a scalar"},
        {"OpType=GATHER)", "a call on a tensor of 1 dimension"},
        {"OpType=SCATTER)", "a call on a tensor of 2 dimensions"},
    };
    if (peer.seq > 0 || contains(fingerprint, "TensorShape")) return "";
    for (const auto& [misprint, meaning] : meanings) {
        if (contains(fingerprint, misprint)) return meaning;
    }
    return own.seq > 0 && peer.seq == 0 ? "a call on tensors of another number or dimension" : "";
}

// Where the fingerprint that starts the text ends, or another process's output breaks in.
size_t fingerprint_length(std::string_view text) {
    return std::min(
        {text.find("[rank"), text.find("[I"), text.find("Rank "), text.find(fingerprint_start), text.size()});
}

// Mail programs wrap long lines between words, and terminals anywhere.
bool may_continue(std::string_view line) {
    take_trailing(line, " \t");
    if (contains(line, "Detected mismatch") && !contains(line, "Collectives differ")) return true;
    const size_t start = line.rfind(fingerprint_start);
    if (start == std::string_view::npos) return contains(line, wrapper_source) || line.ends_with("collective:");
    const std::string_view record = line.substr(start);
    return std::ranges::count(record, '(') > std::ranges::count(record, ')');
}

bool starts_another_message(std::string_view line, std::string_view unfinished) {
    if (contains(line, "[Rank ") && contains(unfinished, "Rank ")) return true;
    return contains(line, "[rank") || contains(line, ".cpp:") || contains(line, "Error") ||
           contains(line, "Detected mismatch") || contains(line, "NCCL ") || contains(line, "Traceback");
}

}  // namespace

bool DetailLog::read_line(std::string_view line) {
    const bool continues =
        !unfinished_.empty() && wrapped_lines_ < most_wrapped_lines && !starts_another_message(line, unfinished_);
    std::string joined;
    if (continues) {
        joined = std::exchange(unfinished_, {});
        line = joined += line;
    } else if (!unfinished_.empty()) {
        read_records(std::exchange(unfinished_, {}));
    }
    wrapped_lines_ = continues ? wrapped_lines_ + 1 : 0;
    if (!contains(line, "ollective") && !contains(line, wrapper_source) && !contains(line, "Detected mismatch"))
        return read_traceback(line);
    if (!may_continue(line)) return read_records(line) || read_traceback(line);
    unfinished_ = line;
    return true;
}

void DetailLog::end_file() {
    read_records(std::exchange(unfinished_, {}));
    tracebacks_.clear();
    unprefixed_tracebacks_ = 0;
}

std::optional<DetailCall> DetailLog::read_call(std::string_view text, DetailCall call) {
    Scanner scanner{text};
    if (scanner.take("SequenceNumber=")) {
        call.seq = scanner.number().value_or(no_seq);
        scanner.take(",");
    }
    const uint64_t key = hash_text(scanner.rest());
    if (const auto known = descriptions_by_text_.find(key); known != descriptions_by_text_.end()) {
        call.description = known->second;
        return call;
    }
    const std::string_view name = scanner.take("OpType=") ? scanner.word() : "";
    if (name.empty()) return std::nullopt;
    // What is left of REDUCE_SCATTER on a cut line reads as another operation.
    const Op op = torch_op(name) == Op::reduce && !word_is_whole(scanner) ? Op::unknown : torch_op(name);
    call.description = records_.descriptions.add({.fingerprint = torch_fingerprint(op, read_tensor(scanner))});
    descriptions_by_text_[key] = call.description;
    return call;
}

// A console's log and a rank's own file repeat each other.
bool DetailLog::seen_before(std::string_view before, const DetailCall& call) {
    const size_t end = before.rfind(wrapper_source);
    if (end == std::string_view::npos) return false;
    before = before.substr(0, end);
    take_trailing(before, " ");
    const std::string_view time = take_trailing(before, "0123456789:.");
    if (!contains(time, ".")) return false;
    return !stamped_lines_.insert(hash_of(hash_text(time), call.rank, call.group_rank, call.seq, call.description))
                .second;
}

bool DetailLog::read_records(std::string_view line) {
    bool used = false;
    bool after_mismatch = false;
    records_.mismatch_reported |= contains(line, "Detected mismatch between collectives");
    for (size_t start = 0; (start = line.find(fingerprint_start)) != std::string_view::npos;) {
        const std::string_view before = line.substr(0, start);
        line.remove_prefix(start + fingerprint_start.size());
        // Each search stays within one record, however many a line holds.
        const std::string_view record = line.substr(0, line.find(fingerprint_start));
        const std::string_view text = record.substr(0, fingerprint_length(record));
        const std::optional<Lead> lead = read_lead(before);
        const std::optional<DetailCall> call =
            lead ? read_call(text, {.rank = prefixed_rank(before), .group_rank = lead->group_rank}) : std::nullopt;
        const bool awaited_peer = std::exchange(after_mismatch, call && lead && lead->kind == Lead::mismatch);
        if (!lead || !call) continue;
        used = true;
        if (lead->kind == Lead::call) {
            if (!seen_before(before, *call)) records_.calls.push_back(*call);
        } else if (lead->kind != Lead::peer) {
            add_error({.own = *call, .mismatch = lead->kind == Lead::mismatch});
        } else if (awaited_peer) {
            DetailError& error = records_.errors.back();
            error.peer = call;
            error.garbled_peer = garbled_meaning(error.own, *call, text);
        }
    }
    return used;
}

void DetailLog::add_error(DetailError error) {
    std::vector<Site> frames = std::exchange(tracebacks_[error.own.rank], {});
    // Without prefixes, the frames of tracebacks that were printed at the same time cannot be told apart.
    const bool mixed = error.own.rank == unknown_rank && std::exchange(unprefixed_tracebacks_, 0) != 1;
    if (!mixed) error.traceback.assign(frames.rbegin(), frames.rend());
    records_.errors.push_back(std::move(error));
}

// Frames are kept for the error that may follow, but do not count as lines of the format.
bool DetailLog::read_traceback(std::string_view line) {
    if (const size_t start = line.find("Traceback (most recent"); start != std::string_view::npos) {
        const int32_t rank = prefixed_rank(line.substr(0, start));
        tracebacks_[rank].clear();
        if (rank == unknown_rank) ++unprefixed_tracebacks_;
        return false;
    }
    constexpr std::string_view opening = "File \"";
    const size_t start = line.find(opening);
    if (start == std::string_view::npos) return false;
    const std::string_view rest = line.substr(start + opening.size(), most_name_bytes);
    Scanner scanner{rest};
    const std::optional<int64_t> number = scanner.number_after("\", line ");
    std::vector<Site>& frames = tracebacks_[prefixed_rank(line.substr(0, start))];
    if (!number || !scanner.take(", in ") || frames.size() == most_frames) return false;
    const std::string_view function = scanner.rest();
    frames.push_back({.file = std::string{rest.substr(0, rest.find("\", line "))},
                      .line = static_cast<int32_t>(*number),
                      .function = std::string{function.substr(0, function.find_first_of(" \t["))}});
    return false;
}

}  // namespace lockstep::formats
