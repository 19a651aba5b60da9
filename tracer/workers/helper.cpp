#include "workers/helper.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "model/hash.hpp"
#include "spool/location.hpp"
#include "store/folder.hpp"
#include "store/portion_reader.hpp"
#include "store/scratch_trace.hpp"
#include "store/spool_folder.hpp"
#include "store/supervisor.hpp"
#include "workers/protocol.hpp"

namespace lockstep::workers {
namespace {

using namespace store;

std::string host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

class Helper {
public:
    Helper(const Link& writer, const Orders& orders)
        : writer_{writer}, orders_{orders}, folder_{spool::folder_of(orders.trace)} {}

    // Returns false for the last request.
    bool serve(Request request) {
        switch (request) {
            case Request::look: writer_.send(look(writer_.receive<std::string>())); break;
            case Request::wait:
                wait_for_processes(orders_.trace, orders_.wait_seconds, orders_.job_ended);
                writer_.send(true);
                break;
            case Request::list: writer_.send(list()); break;
            case Request::read_headers: writer_.send(read_headers()); break;
            case Request::fold: fold(); break;
            case Request::digest:
                writer_.send(StoredPortions{scratch_->database()}.digest(writer_.receive<std::vector<Portion>>()));
                break;
            case Request::time: time(); break;
            case Request::remove_files:
                remove_files(files_);
                writer_.send(true);
                break;
            case Request::remove_folder: writer_.send(remove_spool(folder_)); break;
            case Request::stop: return false;
        }
        return true;
    }

private:
    [[nodiscard]] Sight look(const std::string& writers_file) const {
        struct stat status {};
        if (stat(folder_.c_str(), &status) != 0) return {};
        const auto sees = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
        return {!writers_file.empty() && sees(orders_.token) && sees(folder_ + "/" + writers_file),
                hash_of(spool::boot_identity(), hash_text(host_name()), status.st_dev, status.st_ino)};
    }

    [[nodiscard]] Listing list() const {
        Listing listing{.is_supervised = is_supervised(orders_.trace)};
        for (const std::string& path : spool_files(folder_))
            listing.names.push_back(std::filesystem::path{path}.filename());
        return listing;
    }

    std::vector<SpoolHeader> read_headers() {
        std::vector<SpoolHeader> headers;
        for (const std::string& name : writer_.receive<std::vector<std::string>>()) {
            files_.push_back(folder_ + "/" + name);
            headers.push_back(open_spool_file(files_.back(), orders_.job_ended).header);
        }
        return headers;
    }

    // The writer takes the processes in order, so it may be a long time before it comes to these.
    void fold() {
        RowReceiver loan{[&] { return writer_.receive_bytes(); }};
        scratch_.reset();
        ScratchTrace& scratch = scratch_.emplace(orders_.trace, orders_.job_ended, loan);
        for (bool more = true; more;) {
            more = scratch.fold_next();
            while (scratch.has_delivery() && !(more && writer_.is_sending())) {
                RowSender rows{[&](std::string piece) { writer_.send_bytes(std::move(piece)); }};
                scratch.deliver(rows);
            }
        }
    }

    void time() {
        const auto portions = writer_.receive<std::vector<Portion>>();
        writer_.send(StoredPortions{scratch_->database()}.time(portions, writer_.receive<Timetable>(), [] {}));
    }

    const Link& writer_;
    const Orders& orders_;
    std::string folder_;
    std::vector<std::string> files_;
    std::optional<ScratchTrace> scratch_;
};

}  // namespace

void help(const Link& writer, const Orders& orders) {
    try {
        Helper helper{writer, orders};
        while (helper.serve(writer.receive<Request>())) continue;
        return;
    } catch (const Error& error) {
        writer.send_error("on " + host_name() + ", which keeps its part of the trace in TMPDIR: " + error.what());
    }
    // The writer may be about to send more, and hears of the trouble only after that.
    for (;;) static_cast<void>(writer.receive_bytes());
}

}  // namespace lockstep::workers
