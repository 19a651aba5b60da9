#include "store/open.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "spool/file.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

uint64_t big_endian(std::string_view bytes) {
    uint64_t number = 0;
    for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
    return number;
}

// SQLite's header gives the file's size. A fold in progress may leave the two apart, but then there is a journal.
void check_length(const std::string& path, std::string_view header) {
    constexpr size_t header_bytes = 100;
    struct stat status {};
    const uint64_t whole =
        header.size() < header_bytes ? 4096 : big_endian(header.substr(16, 2)) * big_endian(header.substr(28, 4));
    if (access((path + "-journal").c_str(), F_OK) == 0 || stat(path.c_str(), &status) != 0) return;
    if (static_cast<uint64_t>(status.st_size) < whole && spool::read_start(path, header_bytes) == header) {
        throw Error{path + " is cut short: it has " + std::to_string(status.st_size) + " of " + std::to_string(whole) +
                    " bytes; copy it again"};
    }
}

void migrate_at_once(Database& database) {
    try {
        Transaction transaction{database, Transaction::Kind::write};
        migrate(database);
        transaction.commit();
    } catch (const Damage& damage) {
        throw damaged(database.path(), damage.what());
    }
}

}  // namespace

void check_trace_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0) {
        throw Error{"cannot open " + path + ": " + spool::error_text(errno)};
    }
    if (!S_ISREG(status.st_mode)) {
        throw Error{path + " is not a Lockstep trace: it is " +
                    (S_ISDIR(status.st_mode) ? "a folder" : "no ordinary file")};
    }
    const std::string header = spool::read_start(path, 100);
    if (header.empty()) throw Error{path + " is not a Lockstep trace: it is empty"};
    if (!std::string_view{"SQLite format 3"}.starts_with(header.substr(0, 15))) {
        throw Error{path + " is not a Lockstep trace; for another tool's log, use lockstep import"};
    }
    check_length(path, header);
}

bool can_write(const std::string& trace) {
    const std::filesystem::path folder = std::filesystem::absolute(trace).parent_path();
    return access(folder.c_str(), W_OK) == 0 && (access(trace.c_str(), W_OK) == 0 || errno == ENOENT);
}

std::unique_ptr<Database> open_trace_database(const std::string& path, OldFormat old_format) {
    check_trace_file(path);
    auto database = std::make_unique<Database>(path, Database::Open::existing);
    {
        const Transaction transaction{*database, Transaction::Kind::read};
        check_schema(*database);
        check_pages(*database);
        if (!is_outdated(*database)) return database;
    }
    if (old_format == OldFormat::migrate_file && can_write(path)) {
        try {
            migrate_at_once(*database);
            return database;
        } catch (const Error&) {
            // A full disk must not keep a trace from being read. Damage shows again in the copy.
        }
    }
    auto copy = std::make_unique<Database>(path, Database::Open::temporary);
    copy->copy_from(*database);
    migrate_at_once(*copy);
    return copy;
}

}  // namespace lockstep::store
