#include "viewer/state/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_map>

#include "model/hash.hpp"
#include "model/text.hpp"
#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_columns = 8;

// What one rank did.
struct Entry {
    int32_t rank = 0;
    ProcessId process = no_id;
    CallRef call;
    std::string_view remark;
};

struct Group {
    CallFields fields;
    std::vector<Entry> entries;
    bool suspect = false;
    bool selected = false;
};

std::vector<TextRange> words_of(std::string_view text) {
    const auto in_word = [&](size_t at) {
        const auto letter = static_cast<unsigned char>(text[at]);
        return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80;
    };
    std::vector<TextRange> words;
    for (size_t at = 0; at < text.size(); ++at) {
        if (!in_word(at)) continue;
        if (words.empty() || words.back().end != at) words.push_back({at, at});
        ++words.back().end;
    }
    return words;
}

bool is_about(Kind kind, Field field) {
    const bool is_buffer = field == Field::input || field == Field::output;
    switch (kind) {
        case Kind::op_mismatch: return field == Field::operation || field == Field::settings;
        case Kind::count_mismatch:
        case Kind::shape_mismatch:
        case Kind::dtype_mismatch:
        case Kind::count_overflow: return is_buffer;
        case Kind::root_mismatch: return field == Field::root;
        case Kind::reduce_op_mismatch: return field == Field::reduce_op;
        case Kind::in_place_mismatch: return field == Field::in_place;
        case Kind::layout_mismatch: return field == Field::layout;
        case Kind::device_mismatch: return field == Field::device;
        case Kind::site_mismatch: return field == Field::site || field == Field::label;
        case Kind::extra_call:
        case Kind::missing_rank:
        case Kind::call_mismatch:
        case Kind::deadlock: return field == Field::operation || field == Field::module || field == Field::site;
        default: return false;
    }
}

// Every member's call in the collective that `call` is in, by rank. Only the call itself if it is in none.
std::map<int32_t, Entry> entries_beside(const Run& run, CallRef call) {
    const uint32_t column = run.comm_column_of(call);
    if (column == no_id) return {{run.trace.rank(call), {run.trace.rank(call), call.process, call}}};
    const CommId comm = run.trace.context(call).comm;
    const std::vector<Member>& members = run.trace.comms[comm].members;
    std::map<int32_t, Entry> entries;
    for (uint32_t index = 0; index < members.size(); ++index) {
        const Member& member = members[index];
        if (member.world_rank == unknown_rank) continue;
        const CallRef own = run.analysis.alignments[comm].call_at(run.trace, index, column);
        entries.try_emplace(
            entries.end(), member.world_rank,
            Entry{member.world_rank, member.process, own, member.process == no_id ? "left no record" : ""});
    }
    return entries;
}

// The process's own call that the finding is about, else the one that stands for its group.
CallRef marked_call(const Run& run, ProcessId process, int32_t finding, CallRef stand_in) {
    if (process == no_id) return stand_in;
    const auto mark = std::ranges::find(run.marks[process], finding, &Mark::finding);
    return mark != run.marks[process].end() && mark->call.process == process ? mark->call : stand_in;
}

std::vector<Entry> gather_entries(const Run& run, const Selection& selection, const Finding* finding) {
    std::map<int32_t, Entry> entries;
    if (selection.call) entries = entries_beside(run, selection.call);
    const auto holds = [&](CallRef call) {
        const auto found = entries.find(run.trace.rank(call));
        return found != entries.end() && found->second.call == call;
    };
    // The finding's groups tell what the ranks outside this collective did. That holds for the fault's first
    // occurrence only, not for its repeats.
    const bool first_time =
        finding != nullptr && (finding->call ? holds(finding->call) || run.comm_column_of(finding->call) == no_id
                                             : !run.finding_in_verdict(finding->id)->call);
    for (size_t index = 0; first_time && index < finding->groups.size(); ++index) {
        const RankGroup& group = finding->groups[index];
        const bool elsewhere = group.call && !holds(group.call);
        const std::map<int32_t, Entry> theirs =
            elsewhere ? entries_beside(run, group.call) : std::map<int32_t, Entry>{};
        for (const int32_t rank : group.ranks) {
            Entry& entry = entries.try_emplace(rank, Entry{rank, run.process_of(finding->world, rank)}).first->second;
            entry.remark = group.remark;
            if (!entry.call && group.call && run.comm_column_of(group.call) == no_id) {
                entry.call = marked_call(run, entry.process, finding->id, group.call);
            }
            if (!elsewhere || entry.call) continue;
            const auto own = theirs.find(rank);
            entry.call = own != theirs.end() && own->second.call ? own->second.call : group.call;
        }
    }
    std::vector<Entry> ordered;
    ordered.reserve(entries.size());
    for (const auto& entry : entries) ordered.push_back(entry.second);
    return ordered;
}

// Each rank has a GPU of its own, which is no disagreement.
std::string without_ordinals(std::string device) {
    std::erase_if(device, [](unsigned char letter) { return letter == ':' || std::isdigit(letter) != 0; });
    return device;
}

std::vector<Group> group_entries(const Run& run, const Selection& selection, const Finding* finding) {
    struct Described {
        CallFields fields;
        uint64_t key = 0;
    };
    const bool ordinals_matter = finding != nullptr && finding->kind == Kind::device_mismatch;
    std::unordered_map<uint64_t, Described> described{{0, {}}};
    const auto describe = [&](CallRef call) -> const Described& {
        if (!call) return described[0];
        const CallContext& context = run.trace.context(call);
        const auto [found, is_new] = described.try_emplace(hash_of(context.fingerprint, context.site, context.stack,
                                                                   context.label, run.trace.step(call).value_or(-1)));
        if (is_new) {
            CallFields fields = found->second.fields = call_fields(run.trace, call);
            if (!ordinals_matter) fields[Field::device] = without_ordinals(fields[Field::device]);
            for (const std::string& text : fields.texts)
                found->second.key = hash_of(found->second.key, hash_text(text));
        }
        return found->second;
    };

    std::vector<Group> groups;
    std::unordered_map<uint64_t, size_t> group_of;
    for (const Entry& entry : gather_entries(run, selection, finding)) {
        const Described& own = describe(entry.call);
        const bool suspect = finding != nullptr && std::ranges::binary_search(finding->suspects, entry.rank);
        const auto [found, is_new] =
            group_of.try_emplace(hash_of(own.key, suspect, hash_text(entry.remark)), groups.size());
        if (is_new) groups.push_back({.fields = own.fields, .suspect = suspect});
        Group& group = groups[found->second];
        std::string& device = group.fields[Field::device];
        if (device != own.fields[Field::device]) device = without_ordinals(device);
        group.entries.push_back(entry);
        group.selected |= entry.process == selection.process;
    }
    return groups;
}

// The largest group that is not suspected comes first, as the reference. Then come the suspects.
void put_in_order(std::vector<Group>& groups) {
    std::ranges::stable_sort(groups, std::greater{}, [](const Group& group) {
        return std::pair{group.suspect, group.entries.size()};
    });
    const auto reference = std::ranges::find(groups, false, &Group::suspect);
    if (reference != groups.end()) std::rotate(groups.begin(), reference, reference + 1);
    const auto selected = std::ranges::find(groups, true, &Group::selected);
    if (selected != groups.end() && selected - groups.begin() >= static_cast<ptrdiff_t>(most_columns)) {
        std::swap(*selected, groups[most_columns - 1]);
    }
}

// Gloo's messages start with a line of its own source, in brackets.
std::string gist_of(const CallError& error) {
    if (error.text.empty()) return fmt::format("error {}", error.code);
    const size_t end = error.text.find("] ");
    const bool has_source = error.text.find("/gloo/") < end && end != std::string::npos;
    return has_source ? error.text.substr(end + 2) : error.text;
}

std::string datatype_of(const Run& run, const Group& group) {
    const CallRef call = group.entries.front().call;
    const Buffer* buffer = call ? run.trace.fingerprint(call).primary() : nullptr;
    if (buffer == nullptr || !buffer->type || !buffer->type->derived()) return {};
    return fmt::format("derived: {} in an extent of {}", bytes_text(buffer->type->signature.bytes),
                       bytes_text(buffer->type->bounds.extent));
}

std::string outcome_of(const Run& run, const Group& group) {
    int64_t calls = 0;
    int64_t returned = 0;
    bool on_device = false;
    std::vector<const CallError*> errors;
    for (const Entry& entry : group.entries) {
        if (!entry.call || !run.trace.processes[entry.call.process].exits_known) continue;
        const CallDetail* detail = run.trace.detail(entry.call);
        if (detail != nullptr && detail->error) errors.push_back(&*detail->error);
        ++calls;
        on_device |= run.trace.followed(entry.call);
        returned += run.trace.exit_ns(entry.call) ? 1 : 0;
    }
    if (calls == 0) return {};
    if (!errors.empty()) {
        const std::string who = std::ssize(errors) == calls ? "" : fmt::format("{} of {} ", errors.size(), calls);
        return who + "failed: " + gist_of(*errors.front());
    }
    const std::string ended = on_device ? "finished" : "returned";
    const ProcessId first = group.entries.front().process;
    if (returned == 0 && std::ranges::all_of(group.entries, [&](const Entry& entry) {
            const Standing& standing = run.standing(entry.process);
            return standing.fate == run.standing(first).fate && ended_by_itself(standing.fate) && !standing.queued &&
                   run.shown_call(standing.call) == entry.call;
        })) {
        return ending_text(run.verdict.trace.processes[first].ending) + " in the call";
    }
    if (returned == 0) return run.running ? "still in the call" : "never " + ended;
    return returned == calls ? ended : fmt::format("{} of {} {}", returned, calls, ended);
}

std::string checksum_of(const Run& run, const Group& group, std::vector<uint64_t> Payload::*side) {
    std::optional<uint64_t> common;
    for (const Entry& entry : group.entries) {
        const CallDetail* detail = entry.call ? run.trace.detail(entry.call) : nullptr;
        if (detail == nullptr || !detail->payload || (*detail->payload.*side).empty()) continue;
        const std::vector<uint64_t>& blocks = *detail->payload.*side;
        uint64_t sum = blocks.front();
        for (size_t block = 1; block < blocks.size(); ++block) sum = hash_of(sum, blocks[block]);
        if (common && common != sum) return "differs by rank";
        common = sum;
    }
    return common ? fmt::format("{:016x}", *common) : "";
}

template <typename TextOf>
void add_line(Comparison& comparison, const std::vector<Group>& groups, std::string_view name, bool disputed,
              bool is_argument, const TextOf& text_of) {
    Comparison::Line line{.name = name, .disputed = disputed};
    for (const Group& group : groups) line.values.push_back({printable(text_of(group))});
    if (std::ranges::all_of(line.values, [](const Comparison::Value& value) { return value.text.empty(); })) return;
    for (size_t column = 0; column < groups.size(); ++column) {
        Comparison::Value& value = line.values[column];
        const size_t other = column == 0 && groups[0].suspect && groups.size() > 1 ? 1 : 0;
        // Beside no call at all, only that is the difference.
        if (!line.values[other].text.empty() ? disputed || is_argument
                                             : disputed && groups[other].entries.front().call) {
            value.differences = differing_words(value.text, line.values[other].text);
        }
        // A call can be at fault on its own, with no one to differ from.
        if (disputed && groups.size() == 1 && groups[0].suspect) value.differences = {{0, value.text.size()}};
    }
    comparison.lines.push_back(std::move(line));
}

// What tells the ranks apart must be in view without scrolling.
void put_telling_lines_first(std::vector<Comparison::Line>& lines) {
    std::ranges::stable_sort(lines, {}, [](const Comparison::Line& line) {
        const auto is_marked = [](const Comparison::Value& value) { return !value.differences.empty(); };
        if (line.name == "operation") return 0;
        if (line.disputed && std::ranges::any_of(line.values, is_marked)) return 1;
        return (line.name == "outcome" || line.name == "remark") && !line.is_alike() ? 2 : 3;
    });
}

// As a deadlock does, if one rank made its last call long before the others.
bool reaches_into_other_parts(const Run& run, const Finding& finding) {
    const Finding& judged = *run.finding_in_verdict(finding.id);
    if (judged.call && !finding.call) return false;
    return std::ranges::any_of(judged.groups,
                               [&](const RankGroup& group) { return group.call && !run.shown_call(group.call); });
}

}  // namespace

bool Comparison::Line::is_alike() const {
    return std::ranges::all_of(values, [&](const Value& value) { return value.text == values.front().text; });
}

std::vector<TextRange> differing_words(std::string_view text, std::string_view reference) {
    if (text == reference || text.empty()) return {};
    const std::vector<TextRange> own = words_of(text);
    const std::vector<TextRange> theirs = words_of(reference);
    const auto same = [&](size_t word) {
        return word < theirs.size() && text.substr(own[word].first, own[word].end - own[word].first) ==
                                           reference.substr(theirs[word].first, theirs[word].end - theirs[word].first);
    };
    std::vector<TextRange> differences;
    for (size_t word = 0; word < own.size(); ++word) {
        if (same(word)) continue;
        if (own.size() != theirs.size()) return {{own[word].first, own.back().end}};
        differences.push_back(own[word]);
    }
    return differences.empty() ? std::vector<TextRange>{{0, text.size()}} : differences;
}

Comparison compare_selection(const Run& run, const Selection& selection) {
    const Finding* finding = run.finding(selection.finding);
    if (finding != nullptr && selection.call == finding->call && reaches_into_other_parts(run, *finding)) {
        const CallRef call = run.finding_in_verdict(finding->id)->call;
        return compare_selection(Run{run.verdict_owner, run.verdict_owner},
                                 {.process = selection.process, .call = call, .finding = finding->id});
    }
    std::vector<Group> groups = group_entries(run, selection, finding);
    put_in_order(groups);
    Comparison comparison{.columns_left_out = groups.size() - std::min(groups.size(), most_columns)};
    groups.resize(groups.size() - comparison.columns_left_out);

    for (const Group& group : groups) {
        Comparison::Column& column = comparison.columns.emplace_back();
        std::vector<int32_t> ranks;
        for (const Entry& entry : group.entries) {
            ranks.push_back(entry.rank);
            if (entry.process != no_id) column.processes.push_back(entry.process);
        }
        column.ranks = ranks_text(ranks);
        column.suspect = group.suspect;
    }
    for (size_t index = 0; index < field_count; ++index) {
        const auto field = static_cast<Field>(index);
        add_line(comparison, groups, field_names[index], finding != nullptr && is_about(finding->kind, field), true,
                 [&](const Group& group) {
                     return field == Field::operation && !group.entries.front().call ? "no call" : group.fields[field];
                 });
    }
    if (finding != nullptr && finding->kind == Kind::op_on_derived_type) {
        add_line(comparison, groups, "datatype", true, true,
                 [&](const Group& group) { return datatype_of(run, group); });
    }
    const bool about_data = finding != nullptr && finding->kind == Kind::payload_mismatch;
    add_line(comparison, groups, "sent hash", about_data, false,
             [&](const Group& group) { return checksum_of(run, group, &Payload::sent); });
    add_line(comparison, groups, "result hash", about_data, false,
             [&](const Group& group) { return checksum_of(run, group, &Payload::received); });
    add_line(comparison, groups, "outcome", false, false, [&](const Group& group) { return outcome_of(run, group); });
    add_line(comparison, groups, "remark", false, false,
             [](const Group& group) { return group.entries.front().remark; });
    put_telling_lines_first(comparison.lines);
    return comparison;
}

}  // namespace lockstep::viewer
