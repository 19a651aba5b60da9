#include "store/database.hpp"

#include <sqlite3.h>

#include <csignal>
#include <filesystem>

#include "model/utf8.hpp"
#include "spool/file.hpp"
#include "spool/header.hpp"
#include "store/locking_vfs.hpp"

namespace lockstep::store {
namespace {

constexpr int largest_value_bytes = 256 << 20;

volatile std::sig_atomic_t met_file_size_limit = 0;

// Makes a write past the file size limit an error rather than the end. Unlike SIG_IGN, it is not passed on to a job.
void survive_file_size_limit() {
    struct sigaction action {};
    if (sigaction(SIGXFSZ, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
    action.sa_handler = [](int) { met_file_size_limit = 1; };
    sigaction(SIGXFSZ, &action, nullptr);
}

}  // namespace

Error damaged(const std::string& path, std::string_view cause) {
    return Error{path + " is damaged: " + std::string{cause} + "; copy it again, or record the job again"};
}

Parameter exact_text(std::string_view text) { return is_utf8(text) ? Parameter{text} : Parameter{Blob{text}}; }

Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::next() {
    column_ = 0;
    const int status = sqlite3_step(statement_);
    if (status != SQLITE_ROW && status != SQLITE_DONE) database_.fail();
    return status == SQLITE_ROW;
}

void Rows::refuse_column() const {
    throw Damage{"a value of '" + std::string{sqlite3_column_name(statement_, column_ - 1)} + "' is out of range"};
}

std::optional<int64_t> Rows::optional_integer() {
    const int type = sqlite3_column_type(statement_, column_++);
    if (type == SQLITE_NULL) return std::nullopt;
    if (type != SQLITE_INTEGER) refuse_column();
    return sqlite3_column_int64(statement_, column_ - 1);
}

int64_t Rows::integer() {
    const std::optional<int64_t> value = optional_integer();
    if (!value) refuse_column();
    return *value;
}

int64_t Rows::integer(int64_t least, int64_t most) {
    const int64_t value = integer();
    if (value < least || value > most) refuse_column();
    return value;
}

std::optional<Key> Rows::optional_key() {
    const std::optional<int64_t> value = optional_integer();
    return value ? std::optional{Key{static_cast<uint64_t>(*value)}} : std::nullopt;
}

std::string_view Rows::bytes() {
    const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
    const int size = sqlite3_column_bytes(statement_, column_++);
    return start != nullptr ? std::string_view{start, static_cast<size_t>(size)} : "";
}

std::vector<Parameter> Rows::rest() {
    std::vector<Parameter> values;
    while (column_ < sqlite3_column_count(statement_)) {
        switch (sqlite3_column_type(statement_, column_)) {
            case SQLITE_TEXT: values.emplace_back(bytes()); break;
            case SQLITE_BLOB: values.emplace_back(Blob{bytes()}); break;
            default: values.emplace_back(optional_integer());
        }
    }
    return values;
}

Database::Database(const std::string& path, Open mode, const std::string& shown_path)
    : path_{shown_path.empty() ? path : shown_path} {
    survive_file_size_limit();
    // SQLite reads some relative names, such as ":memory:", as something other than a file.
    const std::filesystem::path file = mode == Open::temporary   ? ""
                                       : mode == Open::in_memory ? ":memory:"
                                                                 : std::filesystem::absolute(path);
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (mode == Open::existing ? 0 : SQLITE_OPEN_CREATE);
    if (sqlite3_open_v2(file.c_str(), &connection_, flags, locking_vfs()) != SQLITE_OK) {
        const std::string cause = spool::error_text(sqlite3_system_errno(connection_));
        sqlite3_close(connection_);
        throw Error{(mode == Open::existing ? "cannot open " : "cannot write ") + path_ + ": " + cause};
    }
    sqlite3_db_config(connection_, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    for (const int danger :
         {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER}) {
        sqlite3_db_config(connection_, danger, 0, nullptr);
    }
    sqlite3_limit(connection_, SQLITE_LIMIT_LENGTH, largest_value_bytes);
    sqlite3_limit(connection_, SQLITE_LIMIT_SQL_LENGTH, 100'000);
    sqlite3_exec(connection_, "PRAGMA cell_size_check = ON; PRAGMA ignore_check_constraints = ON", nullptr, nullptr,
                 nullptr);
    wait_for_locks(60'000);
}

Database::~Database() {
    for (const auto& entry : statements_) sqlite3_finalize(entry.second);
    sqlite3_close(connection_);
}

void Database::wait_for_locks(int milliseconds) { set_patience(connection_, milliseconds); }

void Database::fail() const {
    const std::string cause = sqlite3_errmsg(connection_);
    if (sqlite3_extended_errcode(connection_) == SQLITE_IOERR_LOCK) {
        throw Busy{"the lock on " + path_ + " was lost, perhaps while this command was stopped; try again"};
    }
    switch (sqlite3_errcode(connection_)) {
        case SQLITE_BUSY: throw Busy{path_ + " is locked by another program; close that and try again"};
        case SQLITE_NOMEM: throw std::bad_alloc{};
        case SQLITE_FULL: throw Error{"cannot write " + path_ + ": the disk is full"};
        case SQLITE_IOERR:
        case SQLITE_CANTOPEN: {
            if (met_file_size_limit != 0) throw Error{"cannot write " + path_ + ": " + spool::failure_text(EFBIG)};
            const int error_number = sqlite3_system_errno(connection_);
            throw Error{"cannot use " + path_ + ": " + (error_number != 0 ? spool::error_text(error_number) : cause)};
        }
        case SQLITE_PERM:
        case SQLITE_READONLY: throw Error{"cannot write " + path_ + ": it is read-only, or has been moved or deleted"};
        case SQLITE_NOTADB: throw Error{path_ + " is not a Lockstep trace, or its header is damaged"};
        default: throw damaged(path_, cause);
    }
}

Rows Database::query_with(const char* sql, std::span<const Parameter> parameters) {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr && sqlite3_prepare_v2(connection_, sql, -1, &statement, nullptr) != SQLITE_OK) fail();
    int index = 0;
    for (const auto& [type, integer, bytes] : parameters) {
        const char* start = bytes.empty() ? "" : bytes.data();
        int status = SQLITE_OK;
        ++index;
        switch (type) {
            case Parameter::Type::null: status = sqlite3_bind_null(statement, index); break;
            case Parameter::Type::integer: status = sqlite3_bind_int64(statement, index, integer); break;
            case Parameter::Type::text:
                if (is_utf8(bytes)) {
                    status = sqlite3_bind_text64(statement, index, start, bytes.size(), nullptr, SQLITE_UTF8);
                } else {
                    const std::string text = as_utf8(bytes);
                    status =
                        sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
                }
                break;
            case Parameter::Type::blob: status = sqlite3_bind_blob64(statement, index, start, bytes.size(), nullptr);
        }
        if (status != SQLITE_OK) fail();
    }
    return {*this, statement};
}

void Database::run(const char* sql, Parameters parameters) { static_cast<void>(query(sql, parameters).next()); }

std::optional<int64_t> Database::number(const char* sql, Parameters parameters) {
    Rows rows = query(sql, parameters);
    return rows.next() ? rows.optional_integer() : std::nullopt;
}

void Database::run_script(const std::string& sql) {
    if (sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

void Database::copy_from(Database& other) {
    sqlite3_backup* const backup = sqlite3_backup_init(connection_, "main", other.connection_, "main");
    if (backup == nullptr) fail();
    const int status = sqlite3_backup_step(backup, -1);
    if (sqlite3_backup_finish(backup) != SQLITE_OK || status != SQLITE_DONE) fail();
}

Transaction::Transaction(Database& database, Kind kind) : database_{database} {
    database_.run(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
    sqlite3* const connection = database_.connection_;
    if (sqlite3_get_autocommit(connection) == 0) sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() { database_.run("COMMIT"); }

}  // namespace lockstep::store
