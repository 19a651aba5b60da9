#include <fmt/core.h>

#include <algorithm>
#include <cstdarg>
#include <numeric>

#include "analysis/message_times.hpp"
#include "formats/otf2/library/events.hpp"
#include "model/error.hpp"

namespace lockstep::otf2 {
namespace {

static_assert(no_id == OTF2_UNDEFINED_UINT32, "an id of the timeline is written as it is");

// By Attribute.
constexpr std::pair<const char*, const char*> attributes[] = {{"comm", "The communicator"},
                                                              {"data", "The dtype and shape of the input"},
                                                              {"reduce_op", "The reduction"},
                                                              {"label", "The program's own label"},
                                                              {"module", "The part of the model that the call is for"},
                                                              {"unfinished", "How the process ended before this did"},
                                                              {"seq", "The call's number on its communicator"},
                                                              {"step", "The step, from 0"},
                                                              {"peer", "The world rank of the message's other end"},
                                                              {"tag", "The message's tag"}};
static_assert(std::size(attributes) == static_cast<size_t>(Attribute::tag) + 1);

OTF2_RegionRole role_of(const Region& region) {
    if (region.kind == Region::Kind::own_line) return OTF2_REGION_ROLE_CODE;
    if (region.kind == Region::Kind::library_entry) return OTF2_REGION_ROLE_FUNCTION;
    if (region.kind == Region::Kind::message) return OTF2_REGION_ROLE_POINT2POINT;
    if (region.op == Op::barrier) return OTF2_REGION_ROLE_BARRIER;
    const Flow flow = info(region.op).flow;
    if (flow == Flow::broadcast || flow == Flow::scatter) return OTF2_REGION_ROLE_COLL_ONE2ALL;
    if (info(region.op).rooted()) return OTF2_REGION_ROLE_COLL_ALL2ONE;
    const bool is_other = flow == Flow::none || flow == Flow::scan || info(region.op).between_neighbors();
    return is_other ? OTF2_REGION_ROLE_COLL_OTHER : OTF2_REGION_ROLE_COLL_ALL2ALL;
}

// The library would print its errors, and it goes on after some, such as a failed write when a file is closed.
class FirstError {
public:
    FirstError() : earlier_{OTF2_Error_RegisterCallback(note, &code_)} {}
    FirstError(const FirstError&) = delete;
    FirstError& operator=(const FirstError&) = delete;
    ~FirstError() { OTF2_Error_RegisterCallback(earlier_, nullptr); }

    [[nodiscard]] OTF2_ErrorCode or_else(OTF2_ErrorCode other) const { return code_ != OTF2_SUCCESS ? code_ : other; }

private:
    static OTF2_ErrorCode note(void* first, const char*, uint64_t, const char*, OTF2_ErrorCode code, const char*,
                               va_list) {
        auto& known = *static_cast<OTF2_ErrorCode*>(first);
        if (known == OTF2_SUCCESS && code > OTF2_SUCCESS) known = code;
        return code;
    }

    OTF2_ErrorCode code_ = OTF2_SUCCESS;
    OTF2_ErrorCallback earlier_;
};

template <typename Handle>
Handle* required(Handle* handle) {
    if (handle == nullptr) throw Failure{OTF2_ERROR_INVALID};
    return handle;
}

// Each location's writer takes a whole chunk, and one chunk must hold the group of all processes.
uint64_t definition_chunk_bytes(size_t processes) {
    constexpr uint64_t bytes_per_member = 10;
    return std::min(OTF2_CHUNK_SIZE_MIN + bytes_per_member * processes, OTF2_CHUNK_SIZE_MAX);
}

class ArchiveWriter {
public:
    ArchiveWriter(const Excerpt& verdict, Timeline& timeline, const std::string& folder, const std::string& name)
        : verdict_{verdict},
          timeline_{timeline},
          archive_{required(OTF2_Archive_Open(folder.c_str(), name.c_str(), OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                                              definition_chunk_bytes(timeline.processes.size()), OTF2_SUBSTRATE_POSIX,
                                              OTF2_COMPRESSION_NONE)),
                   OTF2_Archive_Close} {}

    void write() && {
        static constexpr OTF2_FlushCallbacks always_flush{
            [](void*, OTF2_FileType, OTF2_LocationRef, void*, bool) -> OTF2_FlushType { return OTF2_FLUSH; }, nullptr};
        require(OTF2_Archive_SetFlushCallbacks(archive_.get(), &always_flush, nullptr));
        require(OTF2_Archive_SetSerialCollectiveCallbacks(archive_.get()));
        require(OTF2_Archive_SetCreator(archive_.get(), "Lockstep"));
        require(OTF2_Archive_SetDescription(archive_.get(), plain(verdict_.trace.command)));
        require(OTF2_Archive_OpenEvtFiles(archive_.get()));
        require(OTF2_Archive_OpenDefFiles(archive_.get()));
        for (uint32_t place = 0; place < timeline_.processes.size(); ++place) write_process(place);
        require(OTF2_Archive_CloseEvtFiles(archive_.get()));
        require(OTF2_Archive_CloseDefFiles(archive_.get()));

        definitions_ = required(OTF2_Archive_GetGlobalDefWriter(archive_.get()));
        define_clock_and_attributes();
        define_locations();
        define_regions();
        define_comms();
        write_findings();
        require(OTF2_Archive_Close(archive_.release()));
    }

private:
    struct Location {
        uint32_t place = 0;
        uint32_t thread = 0;
        uint64_t events = 0;

        [[nodiscard]] OTF2_LocationRef id() const { return uint64_t{thread} << 32 | place; }
    };

    const char* plain(std::string_view words) { return timeline_.texts[timeline_.text_id(words)].c_str(); }

    // A definition may name only those before it, so each text is defined as soon as it is known.
    OTF2_StringRef text(std::string_view words) {
        const uint32_t id = timeline_.text_id(words);
        for (; texts_defined_ < timeline_.texts.size(); ++texts_defined_) {
            require(OTF2_GlobalDefWriter_WriteString(definitions_, texts_defined_,
                                                     timeline_.texts[texts_defined_].c_str()));
        }
        return id;
    }

    void write_thread(Location location, std::span<const Span> spans) {
        OTF2_EvtWriter* const writer = required(OTF2_Archive_GetEvtWriter(archive_.get(), location.id()));
        last_time_ = std::max(last_time_, write_events(writer, timeline_, spans));
        require(OTF2_EvtWriter_GetNumberOfEvents(writer, &location.events));
        require(OTF2_Archive_CloseEvtWriter(archive_.get(), writer));
        // Readers expect each location's own definitions, even if there are none.
        require(OTF2_Archive_CloseDefWriter(archive_.get(),
                                            required(OTF2_Archive_GetDefWriter(archive_.get(), location.id()))));
        locations_.push_back(location);
    }

    // The main thread stands for its process in groups, so it is there even without calls.
    void write_process(uint32_t place) {
        const std::vector<Span> spans = timeline_.spans.read(timeline_.processes[place]);
        if (spans.empty() || spans.front().thread != 0) write_thread({place, 0}, {});
        for (auto first = spans.begin(); first != spans.end();) {
            const auto end = std::ranges::upper_bound(first, spans.end(), first->thread, {}, &Span::thread);
            write_thread({place, first->thread}, {first, end});
            first = end;
        }
    }

    void define_clock_and_attributes() {
        constexpr uint64_t ticks_per_second = 1'000'000'000;
        const int64_t start_ns = verdict_.trace.start_unix_ns;
        require(OTF2_GlobalDefWriter_WriteClockProperties(
            definitions_, ticks_per_second, 0, last_time_ + 1,
            start_ns > 0 ? start_ns + timeline_.first_ns.value_or(0) : OTF2_UNDEFINED_TIMESTAMP));
        require(OTF2_GlobalDefWriter_WriteParadigm(definitions_, OTF2_PARADIGM_MPI, text("MPI"),
                                                   OTF2_PARADIGM_CLASS_PROCESS));
        for (uint32_t id = 0; id < std::size(attributes); ++id) {
            const OTF2_StringRef name = text(attributes[id].first);
            require(OTF2_GlobalDefWriter_WriteAttribute(
                definitions_, id, name, text(attributes[id].second),
                id < static_cast<uint32_t>(Attribute::seq) ? OTF2_TYPE_STRING : OTF2_TYPE_INT64));
        }
    }

    void define_locations() {
        constexpr OTF2_SystemTreeNodeRef machine = 0;
        const OTF2_StringRef machine_class = text("machine"), node_class = text("node");
        require(OTF2_GlobalDefWriter_WriteSystemTreeNode(definitions_, machine, machine_class, machine_class, no_id));
        std::map<std::string, OTF2_SystemTreeNodeRef> hosts;
        for (const ProcessId id : timeline_.processes) {
            const std::string& name = verdict_.trace.processes[id].host;
            const auto [host, is_new] = hosts.try_emplace(name, hosts.size() + 1);
            if (!is_new) continue;
            require(OTF2_GlobalDefWriter_WriteSystemTreeNode(
                definitions_, host->second, text(name.empty() ? "unknown" : name), node_class, machine));
        }
        for (uint32_t place = 0; place < timeline_.processes.size(); ++place) {
            const Process& process = verdict_.trace.processes[timeline_.processes[place]];
            const std::string world = process.world == 0 ? "" : fmt::format(" of world {}", process.world);
            require(OTF2_GlobalDefWriter_WriteLocationGroup(
                definitions_, place, text(fmt::format("rank {}{}", process.rank, world)),
                OTF2_LOCATION_GROUP_TYPE_PROCESS, hosts[process.host], no_id));
        }
        for (const Location& location : locations_) {
            require(OTF2_GlobalDefWriter_WriteLocation(definitions_, location.id(),
                                                       text(fmt::format("thread {}", location.thread)),
                                                       OTF2_LOCATION_TYPE_CPU_THREAD, location.events, location.place));
        }
    }

    void define_regions() {
        const OTF2_StringRef nothing = text("");
        for (uint32_t id = 0; id < timeline_.regions.size(); ++id) {
            const Region& region = timeline_.regions[id];
            const bool is_call = region.kind == Region::Kind::collective || region.kind == Region::Kind::message;
            require(OTF2_GlobalDefWriter_WriteRegion(
                definitions_, id, region.name, region.function == no_id ? region.name : region.function, nothing,
                role_of(region), is_call ? OTF2_PARADIGM_MPI : OTF2_PARADIGM_USER, OTF2_REGION_FLAG_NONE,
                region.file == no_id ? nothing : region.file, region.line, region.line));
        }
    }

    void define_group(OTF2_GroupRef id, OTF2_GroupType type, const std::vector<uint64_t>& members) {
        require(OTF2_GlobalDefWriter_WriteGroup(definitions_, id, text(""), type, OTF2_PARADIGM_MPI,
                                                OTF2_GROUP_FLAG_NONE, static_cast<uint32_t>(members.size()),
                                                members.data()));
    }

    // The first group lists the main threads, and the others' members are indexes into it.
    void define_comms() {
        std::vector<uint64_t> main_threads(timeline_.processes.size());
        std::iota(main_threads.begin(), main_threads.end(), 0);
        define_group(0, OTF2_GROUP_TYPE_COMM_LOCATIONS, main_threads);
        for (uint32_t id = 0; id < timeline_.groups.size(); ++id)
            define_group(id + 1, OTF2_GROUP_TYPE_COMM_GROUP, timeline_.groups[id]);
        for (uint32_t id = 0; id < timeline_.comms.size(); ++id) {
            const Communicator& comm = timeline_.comms[id];
            require(comm.remote_group == no_id
                        ? OTF2_GlobalDefWriter_WriteComm(definitions_, id, comm.name, comm.group + 1, comm.parent,
                                                         OTF2_COMM_FLAG_NONE)
                        : OTF2_GlobalDefWriter_WriteInterComm(definitions_, id, comm.name, comm.group + 1,
                                                              comm.remote_group + 1, no_id, OTF2_COMM_FLAG_NONE));
        }
    }

    // As markers, each at its call or else at the end.
    void write_findings() {
        if (verdict_.analysis.findings.empty()) return;
        OTF2_MarkerWriter* const writer = required(OTF2_Archive_GetMarkerWriter(archive_.get()));
        for (const auto& [ours, theirs] : {std::pair{Severity::error, OTF2_SEVERITY_HIGH},
                                           {Severity::warning, OTF2_SEVERITY_MEDIUM},
                                           {Severity::note, OTF2_SEVERITY_LOW}}) {
            require(OTF2_MarkerWriter_WriteDefMarker(writer, static_cast<uint32_t>(ours), "Lockstep",
                                                     plain(severity_name(ours)), theirs));
        }
        for (const Finding& finding : verdict_.analysis.findings) {
            const CallRef call = finding.call;
            const int64_t time = !call ? static_cast<int64_t>(last_time_)
                                       : verdict_.trace.enter_ns(call) - timeline_.first_ns.value_or(0) +
                                             clock_offset_ns(verdict_.analysis, call.process);
            require(OTF2_MarkerWriter_WriteMarker(writer, std::max<int64_t>(time, 0), 0,
                                                  static_cast<uint32_t>(finding.severity), OTF2_MARKER_SCOPE_GLOBAL, 0,
                                                  plain(fmt::format("{}. {}", finding.title, finding.message))));
        }
        require(OTF2_Archive_CloseMarkerWriter(archive_.get(), writer));
    }

    const Excerpt& verdict_;
    Timeline& timeline_;
    std::unique_ptr<OTF2_Archive, OTF2_ErrorCode (*)(OTF2_Archive*)> archive_;
    OTF2_GlobalDefWriter* definitions_ = nullptr;
    uint32_t texts_defined_ = 0;
    std::vector<Location> locations_;
    OTF2_TimeStamp last_time_ = 0;
};

}  // namespace

void write_archive(const Excerpt& verdict, Timeline& timeline, const std::string& folder, const std::string& name) {
    const FirstError first_error;
    try {
        ArchiveWriter{verdict, timeline, folder, name}.write();
        require(first_error.or_else(OTF2_SUCCESS));
    } catch (const Failure& failure) {
        throw Error{fmt::format("cannot write {}/{}.otf2: {}", folder, name,
                                OTF2_Error_GetDescription(first_error.or_else(failure.code)))};
    }
}

}  // namespace lockstep::otf2
