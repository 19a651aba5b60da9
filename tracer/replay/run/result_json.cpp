#include <nlohmann/json.hpp>

#include "replay/replay.hpp"

namespace lockstep::replay {
namespace {

using Json = nlohmann::ordered_json;

Json text_or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

Json json_of(const CallResult& call) {
    Json json;
    json["call"] = call.call;
    json["arguments"] = call.arguments;
    json["outcome"] = outcome_name(call.outcome);
    json["detail"] = call.detail;
    json["elements"] = call.elements;
    json["wrong"] = call.wrong;
    json["unlike_recorded"] = call.unlike_recorded ? Json(*call.unlike_recorded) : Json{};
    json["shape"] = call.values.empty() ? Json{} : Json(call.shape);
    json["first_wrong"] = call.first_wrong ? Json(*call.first_wrong) : Json{};
    json["non_finite"] = call.non_finite;
    json["first_non_finite"] = call.first_non_finite ? Json(*call.first_non_finite) : Json{};
    json["values"] = Json::array();
    for (const ValueRow& row : call.values) {
        Json& value = json["values"].emplace_back();
        value["index"] = row.index;
        value["array_index"] = row.array_index;
        value["recorded"] = text_or_null(row.recorded);
        value["replayed"] = text_or_null(row.replayed);
        value["expected"] = text_or_null(row.expected);
        value["replayed_wrong"] = row.replayed_wrong;
        value["recorded_wrong"] = row.recorded_wrong;
    }
    return json;
}

Json json_of(const RankResult& rank) {
    Json json;
    json["rank"] = rank.rank;
    json["outcome"] = outcome_name(rank.outcome);
    json["calls_done"] = rank.calls_done;
    json["messages_done"] = rank.messages_done;
    json["calls_failed"] = rank.calls_failed;
    json["calls_like_recorded"] = rank.calls_like_recorded;
    json["calls_unlike_recorded"] = rank.calls_unlike_recorded;
    json["calls"] = Json::array();
    for (const CallResult& call : rank.calls) json["calls"].push_back(json_of(call));
    return json;
}

Json json_of(const Result& result) {
    Json json;
    json["outcome"] = outcome_name(result.outcome);
    constexpr const char* causes[] = {"", "program", "library", "replay"};
    json["cause"] = text_or_null(causes[static_cast<size_t>(result.cause)]);
    json["title"] = result.title;
    json["verdict"] = result.verdict;
    json["backend"] = result.issuer == Issuer::mpi ? "mpi" : "torch";
    json["library"] = result.library;
    json["changes"] = result.changes;
    json["notes"] = result.notes;
    json["ranks"] = Json::array();
    for (const RankResult& rank : result.ranks) json["ranks"].push_back(json_of(rank));
    json["job_output"] = result.job_output;
    json["trace"] = text_or_null(result.trace_path);
    return json;
}

}  // namespace

std::string result_json(const Result& result, const Result* before) {
    Json json = json_of(result);
    if (before != nullptr) json["before"] = json_of(*before);
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep::replay
