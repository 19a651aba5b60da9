#include "formats/readers/watchdog_log.hpp"

#include <utility>

#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

using Kind = WatchdogRecord::Kind;

constexpr int most_wrapped_lines = 12;
constexpr size_t longest_part = 512;  // of the text before a marker, and of that behind it
constexpr size_t longest_launcher_prefix = 200;
constexpr size_t most_open_stacks = 4096;
constexpr std::string_view stack_heading = "Stack trace of the failed collective:";
constexpr auto npos = std::string_view::npos;

constexpr std::pair<std::string_view, Kind> markers[] = {
    {"collectiveoperationtimeout:", Kind::timeout}, {"TimeoutatNCCLwork:", Kind::failure},
    {"detectedbywatchdogatwork:", Kind::failure},   {"detectedbywatchdogatworksequenceid:", Kind::failure},
    {"Receivedadumpsignal", Kind::signal},          {"Receivedatimeoutsignal", Kind::signal},
    {"Receivedaglobaltimeout", Kind::signal},       {"Receivedaglobaldumpsignal", Kind::signal},
};

// A number counts only if something follows it, since "37" may be what is left of "3712". An unsigned -1 is none.
std::optional<int64_t> whole_number(Scanner& scanner) {
    const std::optional<int64_t> number = scanner.number();
    const bool whole = scanner.take(",") || scanner.take(")") || scanner.take(".") || scanner.rest().starts_with("PG");
    return whole && number < largest_number ? number : std::nullopt;
}

std::optional<int64_t> field(std::string_view text, std::string_view key) {
    Scanner scanner{text};
    return scanner.skip_past(key) ? whole_number(scanner) : std::nullopt;
}

// The call's number behind words such as "last enqueued NCCL work:".
int64_t latest_call(std::string_view text, std::string_view words) {
    Scanner scanner{text};
    if (!scanner.skip_past(words) || !scanner.skip_past(":")) return no_seq;
    if (scanner.take("-1") || scanner.take("18446744073709551615")) return 0;
    return whole_number(scanner).value_or(no_seq);
}

// From "[E110916:13:20.222": the month, the day and the time.
std::optional<int64_t> stamp_in(std::string_view lead) {
    const size_t start = lead.rfind("[E");
    if (start == npos) return std::nullopt;
    Scanner scanner{lead.substr(start + 2)};
    const int64_t date_and_hour = scanner.number().value_or(largest_number);
    const int64_t minute = scanner.take(":") ? scanner.number().value_or(largest_number) : largest_number;
    const int64_t second = scanner.take(":") ? scanner.number().value_or(largest_number) : largest_number;
    if (date_and_hour > 12'31'23 || minute > 59 || second > 60) return std::nullopt;
    const int64_t day = date_and_hour / 1'00'00 * 31 + date_and_hour / 100 % 100;
    return ((day * 24 + date_and_hour % 100) * 60 + minute) * 60 + second;
}

// "[PG1Rank0]", "[PG0(default_pg)Rank0]" or "[PGID2PGGUID3(mesh_tp)Rank0]", from behind "[PG".
void read_group(std::string_view text, WatchdogRecord& record, bool old_wording) {
    const size_t end = text.substr(0, text.find(']')).rfind("Rank");
    if (end == npos) return;
    Scanner after{text.substr(end + sizeof "Rank" - 1)};
    const std::optional<int64_t> group_rank = after.number();
    if (!group_rank || !after.take("]")) return;
    Scanner scanner{text.substr(0, end)};
    const bool has_guid = scanner.skip_past("GUID");
    WatchdogGroup group{.name = std::string{scanner.word()}};
    if (scanner.take("(")) group.purpose = scanner.rest().substr(0, scanner.rest().rfind(')'));
    if (group.name.empty()) return;
    if (group.purpose == default_group_name) group.name = default_torch_name;
    group.name_is_local = !has_guid && old_wording && group.purpose.empty() && group.name != default_torch_name;
    record.group = std::move(group);
    record.group_rank = checked_rank(*group_rank);
}

// The text before a marker tells who speaks. It may begin with the rest of other messages.
void read_lead(std::string_view lead, WatchdogRecord& record) {
    const size_t plain = lead.rfind("[Rank");
    const size_t grouped = lead.rfind("[PG");
    size_t head = record.kind == Kind::timeout ? plain : grouped;
    if (record.kind == Kind::timeout && plain != npos) {
        Scanner scanner{lead.substr(plain + sizeof "[Rank" - 1)};
        const std::optional<int64_t> rank = scanner.number();
        if (rank && scanner.take("]")) record.group_rank = checked_rank(*rank);
        // The watchdog repeats the message, behind the group's name, when it ends the process.
        if (lead.substr(0, plain).ends_with("terminatedwithexception:")) head = grouped;
    }
    if (head != npos && head == grouped) {
        read_group(lead.substr(head + sizeof "[PG" - 1), record, !contains(lead, "eitheranerror"));
    }
    lead = lead.substr(0, head);
    const size_t prefix = lead.rfind("[rank");
    const std::string_view own = lead.substr(prefix == npos ? 0 : prefix);
    if (contains(own, "[Rank") || contains(own, "[PG") || contains(own, "what():")) return;
    record.rank = prefixed_rank(own);
    record.time_s = stamp_in(own);
}

bool read_timeout(std::string_view text, WatchdogRecord& record) {
    const std::string_view work = text.substr(0, text.find("[rank"));
    record.seq = field(work, "SeqNum=").value_or(no_seq);
    Scanner scanner{work};
    const std::string_view operation = scanner.skip_past("OpType=") ? scanner.word() : "";
    if (scanner.take(",") || scanner.take(")")) record.operation = operation;
    record.inputs = field(work, "NumelIn=");
    record.outputs = field(work, "NumelOut=");
    const std::optional<int64_t> ran_ms = scanner.number_after("ranfor");
    record.waited_ms = ran_ms && scanner.take("m") ? *ran_ms : field(work, "Timeout(ms)=").value_or(0);
    return Scanner{work}.take("WorkNCCL(");
}

bool read_status(std::string_view text, WatchdogRecord& record) {
    text = text.substr(0, text.find("[rank"));
    record.enqueued = latest_call(text, "astenqueued");
    if (record.kind == Kind::signal) {
        record.completed = latest_call(text, "astcompleted");
        const std::optional<int64_t> sender = Scanner{text}.number_after("fromrank");
        if (sender && contains(text, "andwewill")) record.signalled_by = checked_rank(*sender);
        return true;
    }
    // Its count of completed calls may be garbage, or include the one that failed.
    Scanner scanner{text};
    record.seq = whole_number(scanner).value_or(no_seq);
    return record.seq > 0;
}

bool opens_message(std::string_view line) {
    return contains(line, "ProcessGroupNCCL") || contains(line, "[PG ") || contains(line, "Watchdog caught") ||
           contains(line, "collective operation timeout") || contains(line, "Received a dump signal") ||
           (contains(line, "[rank") && contains(line, ":[E"));
}

std::string_view trimmed(std::string_view text) {
    take_trailing(text, " \t");
    return text;
}

}  // namespace

bool WatchdogLog::read_line(std::string_view line) {
    const bool has_head = contains(line, "[Rank ") || contains(line, "[PG ");
    const bool continues = !message_.empty() && wrapped_lines_ < most_wrapped_lines && !contains(line, "[rank") &&
                           !contains(line, "[E") && (!has_head || message_.ends_with(']'));
    if (!continues) read_messages();
    const bool opens = opens_message(line);
    if (continues || opens || (contains(line, "[Rank ") && contains(line, "Watchdog")))
        std::ranges::copy_if(line, std::back_inserter(message_), [](char each) { return each != ' ' && each != '\t'; });
    wrapped_lines_ = continues ? wrapped_lines_ + 1 : 0;
    if (contains(line, stack_heading)) read_messages();
    return read_stacks(line) || opens;
}

void WatchdogLog::end_file() {
    read_messages();
    open_stacks_.clear();
    latest_stack_.reset();
}

void WatchdogLog::read_messages() {
    if (message_.empty()) return;
    const std::string whole = std::exchange(message_, {});
    const std::string_view text = whole;
    std::map<size_t, std::pair<size_t, Kind>> found;
    for (const auto& [marker, kind] : markers) {
        for (size_t at = 0; (at = text.find(marker, at)) != npos; at += marker.size())
            found[at] = {marker.size(), kind};
    }
    size_t previous_end = 0;
    for (auto each = found.begin(); each != found.end(); ++each) {
        const size_t start = each->first + each->second.first;
        const size_t end = std::next(each) == found.end() ? text.size() : std::max(start, std::next(each)->first);
        const size_t lead_start =
            std::clamp(previous_end, each->first - std::min(each->first, longest_part), each->first);
        previous_end = start;
        WatchdogRecord record{.kind = each->second.second};
        const std::string_view body = text.substr(start, std::min(end - start, longest_part));
        if (!(record.kind == Kind::timeout ? read_timeout(body, record) : read_status(body, record))) continue;
        read_lead(text.substr(lead_start, each->first - lead_start), record);
        if (record.rank == unknown_rank && record.group_rank == unknown_rank) continue;
        if (record.kind != Kind::signal) last_of_rank_[record.rank] = records_.size();
        records_.push_back(std::move(record));
    }
}

bool WatchdogLog::read_stacks(std::string_view line) {
    const size_t heading = line.find(stack_heading);
    if (heading == npos) return latest_stack_ && read_frames(line);
    const std::string_view lead = line.substr(0, heading);
    const auto owner = last_of_rank_.find(prefixed_rank(lead));
    latest_stack_.reset();
    if (owner == last_of_rank_.end() || !records_[owner->second].stack.empty()) return true;
    latest_stack_ = owner->second;
    const std::string_view launcher = trimmed(lead.substr(0, std::min(lead.rfind("[rank"), lead.rfind("[E"))));
    if (open_stacks_.size() == most_open_stacks) open_stacks_.clear();
    open_stacks_[std::string{launcher.substr(0, longest_launcher_prefix)}] = owner->second;
    return true;
}

// "#2 train_step from /srv/train.py:88". A launcher's prefix tells the frames of interleaved ranks apart.
bool WatchdogLog::read_frames(std::string_view text) {
    const size_t from = text.find(" from ");
    const size_t mark = text.substr(0, from).rfind('#');
    if (from == npos || mark == npos) return false;
    Scanner scanner{text.substr(mark + 1, from - mark - 1)};
    const std::optional<int64_t> depth = scanner.number();
    if (!depth || !scanner.rest().starts_with(' ')) return false;
    const std::optional<Site> site =
        site_in(text.substr(from + sizeof " from " - 1, most_name_bytes), scanner.rest().substr(1));
    const auto open = open_stacks_.find(trimmed(text.substr(0, mark)));
    std::vector<Site>& stack = records_[open == open_stacks_.end() ? latest_stack_.value_or(0) : open->second].stack;
    if (!site || *depth != std::ssize(stack) || stack.size() == most_frames) return false;
    stack.push_back(*site);
    return true;
}

}  // namespace lockstep::formats
