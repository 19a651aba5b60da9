#include <nlohmann/json.hpp>

#include "analysis/call_fields.hpp"
#include "analysis/outcome.hpp"
#include "analysis/recorded_values.hpp"
#include "analysis/report.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

Json text_or_null(std::string_view text) { return text.empty() ? Json{} : Json(text); }

template <typename Value>
Json value_or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json{};
}

void add_side(Json& json, const std::string& prefix, const Buffer* buffer) {
    const Buffer unknown;
    const Buffer& side = buffer ? *buffer : unknown;
    json[prefix + "shape"] = value_or_null(side.shape());
    json[prefix + "dtype"] = text_or_null(side.dtype() == Dtype::unknown ? "" : numpy_name(side.dtype()));
    json[prefix + "device"] = text_or_null(device_name(side.device));
    json[prefix + "count"] = value_or_null(side.total_count());
    json[prefix + "layout"] = text_or_null(side.tensor ? layout_text(*side.tensor) : "");
}

Json group_json(const Trace& trace, const RankGroup& group) {
    const Fingerprint none;
    const Fingerprint& call = group.call ? trace.fingerprint(group.call) : none;
    std::vector<const Site*> stack;
    for (const SiteId frame : group.stack) stack.push_back(&trace.sites[frame]);
    const ShownMessage* const message = group.message ? &*group.message : nullptr;
    const Path path = group.call ? path_of(trace, group.call)
                      : message  ? path_of(trace, message->site, message->stack)
                                 : path_of(nullptr, stack);
    const Site* const site = path.site;
    const LabelId label = group.call ? trace.context(group.call).label : no_id;
    Json json{{"ranks", group.ranks},
              {"op", text_or_null(group.call ? op_name(call.op, call.form)
                                  : message  ? message->op
                                             : "")}};
    add_side(json, "", message ? &message->buffer : call.primary());
    json["site"] = text_or_null(site ? site->location() : "");
    json["file"] = text_or_null(site ? site->file : "");
    json["function"] = text_or_null(site ? site->function : "");
    json["callers"] = Json::array();
    for (const SiteId frame : group.call ? callers_of(trace, group.call) : std::vector<SiteId>{}) {
        json["callers"].push_back(trace.sites[frame].description());
    }
    add_side(json, "recv_", call.recv ? &*call.recv : nullptr);
    json["root"] = call.root > root_is_groupmate ? Json(call.root) : text_or_null(root_text(call.root));
    json["reduce_op"] = text_or_null(reduce_op_name(call.reduce_op));
    json["in_place"] = call.in_place;
    json["label"] = text_or_null(label == no_id ? "" : trace.labels[label]);
    json["remark"] = text_or_null(group.remark);
    json["path"] = text_or_null(path.text());
    for (Json& frames = json["stack"]; const Site* const frame : stack) frames.push_back(frame->description());
    json["exception"] = text_or_null(group.exception);
    json["module"] = text_or_null(call.subject ? call.subject->text() : "");
    json["peer"] = value_or_null(message ? message->peer : std::nullopt);
    json["tag"] = value_or_null(message ? message->tag : std::nullopt);
    return json;
}

Json values_json(const Trace& trace, const Finding& finding) {
    if (!finding.values) return {};
    const Payload* const payload = finding.kind == Kind::non_finite ? payload_in(trace, finding.call) : nullptr;
    const std::string parameter = payload ? payload->non_finite_part : "";
    return {{"rank", finding.values->rank},
            {"first_index", finding.values->first_index},
            {"count", finding.values->count > 0 ? Json(finding.values->count) : Json{}},
            {"elements", finding.values->elements},
            {"parameter", text_or_null(parameter)},
            {"parameter_index", parameter.empty() ? Json{} : Json(payload->index_in_part)}};
}

Json finding_json(const Trace& trace, const Finding& finding) {
    const Site* const site = finding.site != no_id ? &trace.sites[finding.site]
                             : finding.call        ? trace.site(finding.call)
                                                   : nullptr;
    Json groups = Json::array();
    for (const RankGroup& group : finding.groups) groups.push_back(group_json(trace, group));
    return {{"id", finding.id},
            {"kind", kind_name(finding.kind)},
            {"severity", severity_name(finding.severity)},
            {"comm", finding.comm == no_id ? Json{} : Json(trace.comms[finding.comm].name)},
            {"seq", finding.seq == no_seq ? Json{} : Json(finding.seq)},
            {"op", text_or_null(finding.op)},
            {"suspects", finding.suspects},
            {"message", finding.message},
            {"groups", std::move(groups)},
            {"title", finding.title},
            {"site", text_or_null(site ? site->location() : "")},
            {"world", finding.world},
            {"notes", finding.notes},
            {"help", finding.help},
            {"repeats", finding.repeats},
            {"follows", finding.follows == 0 ? Json{} : Json(finding.follows)},
            {"step", value_or_null(finding.step)},
            {"values", values_json(trace, finding)}};
}

}  // namespace

std::string report_json(const Trace& trace, const Analysis& analysis, const ReportOptions& options) {
    Json findings = Json::array();
    for (const Finding& finding : analysis.findings) {
        if (options.all || finding.follows == 0) findings.push_back(finding_json(trace, finding));
    }
    const Json report{{"ranks", trace.rank_count()},
                      {"calls", trace.call_count()},
                      {"findings", std::move(findings)},
                      {"running", trace.running()},
                      {"job", outcome_name(job_outcome(trace))},
                      {"suppressed", suppressed_count(analysis)}};
    return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep
