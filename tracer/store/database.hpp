#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "spool/codec.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace lockstep::store {

using spool::Damage;
using spool::Key;

// Another connection kept the file locked for longer than this one would wait.
class Busy : public Error {
public:
    using Error::Error;
};

struct Blob {
    std::string_view bytes;
};

// A statement's parameter. It refers to its text, which must outlive the statement's use. Bytes of a
// text that are not UTF-8 are stored as \xNN, since other programs refuse them.
struct Parameter {
    enum class Type : uint8_t { null, integer, text, blob } type = Type::null;
    int64_t integer = 0;
    std::string_view bytes;

    Parameter(std::nullopt_t) {}
    template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number> Parameter(Number number)
        : type{Type::integer}, integer{static_cast<int64_t>(number)} {}
    Parameter(Key key) : Parameter{key.value} {}
    Parameter(std::string_view text) : type{Type::text}, bytes{text} {}
    Parameter(const std::string& text) : Parameter{std::string_view{text}} {}
    Parameter(Blob blob) : type{Type::blob}, bytes{blob.bytes} {}
    template <typename Value>
    Parameter(const std::optional<Value>& value) : Parameter{value ? Parameter{*value} : Parameter{std::nullopt}} {}
};
using Parameters = std::initializer_list<Parameter>;

[[nodiscard]] inline Parameter null_if_empty(std::string_view text) {
    return text.empty() ? Parameter{std::nullopt} : Parameter{text};
}

// For a name that is compared once it is read back. It is stored as a blob unless it is UTF-8.
[[nodiscard]] Parameter exact_text(std::string_view text);

class Database;

// A query's result. Each reading function takes the row's next column, and throws Damage for a value out of range.
class Rows {
public:
    Rows(const Database& database, sqlite3_stmt* statement) : database_{database}, statement_{statement} {}
    Rows(const Rows&) = delete;
    Rows& operator=(const Rows&) = delete;
    ~Rows();

    [[nodiscard]] bool next();
    int64_t integer();
    int64_t integer(int64_t least, int64_t most);
    std::optional<int64_t> optional_integer();
    bool flag() { return integer(0, 1) != 0; }
    Key key() { return {static_cast<uint64_t>(integer())}; }
    std::optional<Key> optional_key();
    template <typename Enum>
    Enum enumerator() {
        return static_cast<Enum>(integer(0, static_cast<int64_t>(spool::last_enumerator<Enum>)));
    }
    // Valid until the next row; empty for NULL.
    std::string_view bytes();
    std::string text() { return std::string{bytes()}; }
    // The columns not read yet, whatever their types.
    std::vector<Parameter> rest();

private:
    [[noreturn]] void refuse_column() const;

    const Database& database_;
    sqlite3_stmt* statement_;
    int column_ = 0;
};

// A connection that trusts nothing in the file: it runs no view or trigger. Errors name the file.
class Database {
public:
    enum class Open : uint8_t { existing, create, temporary, in_memory };
    // The last two only borrow the path for their messages. So may any, from `shown_path`.
    Database(const std::string& path, Open mode, const std::string& shown_path = "");
    Database(const Database&) = delete;
    Database& operator=(const Database&) = delete;
    ~Database();

    [[nodiscard]] const std::string& path() const { return path_; }
    void wait_for_locks(int milliseconds);

    // The text must be a literal, since statements are kept by its address.
    [[nodiscard]] Rows query(const char* sql, Parameters parameters = {}) { return query_with(sql, parameters); }
    [[nodiscard]] Rows query_with(const char* sql, std::span<const Parameter> parameters);
    void run(const char* sql, Parameters parameters = {});
    // The first column of the first row, unless there is none or it is NULL.
    [[nodiscard]] std::optional<int64_t> number(const char* sql, Parameters parameters = {});
    void run_script(const std::string& sql);
    void copy_from(Database& other);

    [[noreturn]] void fail() const;

private:
    friend class Transaction;

    std::string path_;
    sqlite3* connection_ = nullptr;
    std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

// Readers wait while a transaction is being written, and a program that is killed loses it.
inline constexpr int64_t longest_transaction_ns = 400'000'000;

// Rolls back unless committed.
class Transaction {
public:
    enum class Kind : uint8_t { read, write };
    Transaction(Database& database, Kind kind);
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    ~Transaction();
    void commit();

private:
    Database& database_;
};

// The Error for Damage found in a file.
[[nodiscard]] Error damaged(const std::string& path, std::string_view cause);

}  // namespace lockstep::store
