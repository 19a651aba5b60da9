#include "capture/rerun/mpi/outcome.hpp"

#include <algorithm>

namespace lockstep::capture {
namespace {

enum Field : uint8_t { index, source, tag, bytes, error_class, marks, field_count };
enum Mark : uint8_t { cancelled = 1, released = 2 };
// The constants differ between MPIs.
constexpr int64_t none_or_any = -1, no_process = -2;

int count_of(const Function& function, const MpiCall& call) {
    return function.count != no_word ? std::max(call.at<int>(function.count), 0) : 1;
}

MPI_Request* request_at(const Function& function, const MpiCall& call, int64_t place) {
    if (function.requests == no_word || place < 0 || place >= count_of(function, call)) return nullptr;
    auto* const requests = call.at<MPI_Request*>(function.requests);
    return requests != nullptr ? requests + place : nullptr;
}

int class_of(int code) {
    if (code != MPI_SUCCESS) PMPI_Error_class(code, &code);
    return code;
}

// The indexes that the statuses are about.
std::vector<int> reported_by(const Function& function, const MpiCall& call) {
    const int count = count_of(function, call);
    std::vector<int> indexes;
    for (int place = 0; function.reports == Reports::all && place < count; ++place) indexes.push_back(place);
    if (function.index == no_word || call.at<int*>(function.index) == nullptr) return indexes;
    const int told = *call.at<int*>(function.index);
    if (function.reports == Reports::any) return {told >= 0 && told < count ? told : int{none_or_any}};
    if (told < 0 || told > count) return {none_or_any};
    const int* const listed = call.at<int*>(function.index + 1);
    return {listed, listed + told};
}

void append(std::vector<int64_t>& numbers, int place, const MPI_Status& status, bool tells_error, bool is_released) {
    MPI_Count received = 0;
    int is_cancelled = 0;
    PMPI_Get_elements_x(&status, MPI_BYTE, &received);
    PMPI_Test_cancelled(&status, &is_cancelled);
    const int peer = status.MPI_SOURCE;
    numbers.insert(numbers.end(), {place, peer == MPI_PROC_NULL ? no_process : std::max<int64_t>(peer, none_or_any),
                                   std::max<int64_t>(status.MPI_TAG, none_or_any), std::max<MPI_Count>(received, 0),
                                   tells_error ? class_of(status.MPI_ERROR) : MPI_SUCCESS,
                                   (is_cancelled != 0 ? cancelled : 0) | (is_released ? released : 0)});
}

void fill(MPI_Status& status, std::span<const int64_t> fields, bool tells_error) {
    const auto peer = static_cast<int>(fields[source]);
    status.MPI_SOURCE = peer == no_process ? MPI_PROC_NULL : peer == none_or_any ? MPI_ANY_SOURCE : peer;
    status.MPI_TAG = fields[tag] == none_or_any ? MPI_ANY_TAG : static_cast<int>(fields[tag]);
    if (tells_error) status.MPI_ERROR = static_cast<int>(fields[error_class]);
    PMPI_Status_set_elements_x(&status, MPI_BYTE, std::max<int64_t>(fields[bytes], 0));
    PMPI_Status_set_cancelled(&status, (fields[marks] & cancelled) != 0 ? 1 : 0);
}

}  // namespace

void ask_for_statuses(const Function& function, MpiCall& call, std::vector<MPI_Status>& own) {
    if (function.statuses == no_word || call.at<MPI_Status*>(function.statuses) != MPI_STATUS_IGNORE) return;
    own.resize(count_of(function, call) + 1);
    call.words[function.statuses] = to_word(own.data());
}

std::optional<std::vector<int64_t>> read_outcome(const Function& function, const MpiCall& call, int code) {
    if (function.polls && code == MPI_SUCCESS &&
        *call.at<int*>(function.flag != no_word ? function.flag : function.index) == 0)
        return std::nullopt;
    const int failure = class_of(code);
    std::vector<int64_t> numbers{question_of(function, call, failure == MPI_SUCCESS), failure};
    const auto* const statuses = function.statuses != no_word ? call.at<MPI_Status*>(function.statuses) : nullptr;
    if (statuses == nullptr) return numbers;
    const std::vector<int> indexes = reported_by(function, call);
    for (size_t position = 0; position < indexes.size(); ++position) {
        const MPI_Request* const request = request_at(function, call, indexes[position]);
        append(numbers, indexes[position], statuses[position], failure == MPI_ERR_IN_STATUS,
               request != nullptr && *request == MPI_REQUEST_NULL);
    }
    return numbers;
}

int write_outcome(const Function& function, const MpiCall& call, std::span<const int64_t> numbers) {
    const auto failure = static_cast<int>(numbers[1]);
    if (function.flag != no_word) *call.at<int*>(function.flag) = 1;
    if (function.statuses == no_word) return failure;
    auto* const statuses = call.at<MPI_Status*>(function.statuses);
    const int count = count_of(function, call);
    const int room = function.reports == Reports::any ? 1 : count;
    const int told = std::min(static_cast<int>((numbers.size() - 2) / field_count), room);
    if (function.reports == Reports::some) *call.at<int*>(function.index) = told > 0 ? told : MPI_UNDEFINED;
    for (int position = 0; position < told; ++position) {
        const std::span fields = numbers.subspan(2 + size_t{field_count} * position, field_count);
        const bool is_about_one = fields[index] >= 0 && fields[index] < count;
        const int place = is_about_one ? static_cast<int>(fields[index]) : MPI_UNDEFINED;
        if (function.reports == Reports::any || (function.reports == Reports::some && !is_about_one)) {
            *call.at<int*>(function.index) = place;
        } else if (function.reports == Reports::some) {
            call.at<int*>(function.index + 1)[position] = place;
        }
        // It is a stand-in that is complete, or a generalized request of the program's own.
        MPI_Request* const request = request_at(function, call, fields[index]);
        if (request != nullptr && (fields[marks] & released) != 0) PMPI_Wait(request, MPI_STATUS_IGNORE);
        if (statuses != MPI_STATUS_IGNORE) fill(statuses[position], fields, failure == MPI_ERR_IN_STATUS);
    }
    return failure;
}

void write_miss(const Function& function, const MpiCall& call) {
    if (function.flag != no_word) *call.at<int*>(function.flag) = 0;
    if (function.index != no_word)
        *call.at<int*>(function.index) = function.reports == Reports::any ? MPI_UNDEFINED : 0;
}

}  // namespace lockstep::capture
