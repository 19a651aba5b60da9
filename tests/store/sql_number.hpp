#pragma once

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <cstdint>
#include <string>

namespace lockstep::testing {

// As any program with SQLite reads the views.
inline int64_t sql_number(const std::string& path, const char* sql) {
    int64_t result = -1;
    const auto keep = [](void* into, int, char** values, char**) {
        *static_cast<int64_t*>(into) = std::stoll(values[0]);
        return 0;
    };
    sqlite3* connection = nullptr;
    sqlite3_open(path.c_str(), &connection);
    EXPECT_EQ(sqlite3_exec(connection, sql, keep, &result, nullptr), SQLITE_OK) << sqlite3_errmsg(connection);
    sqlite3_close(connection);
    return result;
}

}  // namespace lockstep::testing
