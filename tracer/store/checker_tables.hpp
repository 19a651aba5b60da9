#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/checker/state.hpp"
#include "store/database.hpp"

// What the checker keeps in a trace. Call these inside a transaction.
namespace lockstep::store {

// Empty where no checker has been, or one of another version.
[[nodiscard]] std::string read_checker_bytes(Database& database);
// Nothing for no bytes or damaged ones: the calls can be judged again.
[[nodiscard]] std::optional<CheckerState> checker_state_in(const std::string& bytes);
// Returns the bytes.
std::string write_checker_state(Database& database, const CheckerState& state);
void forget_checker_state(Database& database);

[[nodiscard]] std::vector<int64_t> page_ids(Database& database);
// A page that is gone has been joined to the next, and so has no calls. Throws Damage.
[[nodiscard]] Page read_page(Database& database, int64_t id);
void append_page(Database& database, const Page& page);
// Joins the oldest pages to the next, as far as dropped history has left them nearly empty.
void join_emptied_pages(Database& database, const CallSet& stored);

}  // namespace lockstep::store
