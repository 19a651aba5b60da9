#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/trace.hpp"

// A call as text, for setting calls side by side. Names, labels and paths are as the user gave them: pass them through
// printable() on their way to a terminal.
namespace lockstep {

enum class Field : uint8_t {
    operation,
    input,
    output,
    reduce_op,
    root,
    in_place,
    device,
    layout,
    settings,
    label,
    module,
    step,
    site
};
inline constexpr std::string_view field_names[] = {"operation", "input",  "output", "reduction", "root",
                                                   "in place",  "device", "layout", "settings",  "label",
                                                   "module",    "step",   "site"};
inline constexpr size_t field_count = std::size(field_names);

// A field that does not apply is empty.
struct CallFields {
    std::array<std::string, field_count> texts;

    [[nodiscard]] std::string& operator[](Field field) { return texts[static_cast<size_t>(field)]; }
    [[nodiscard]] const std::string& operator[](Field field) const { return texts[static_cast<size_t>(field)]; }
};

[[nodiscard]] CallFields call_fields(const Trace& trace, CallRef call);
// The main arguments as a table's cells: the buffers, reduction, root, device, label and module. Each rank has a device
// of its own, so the ordinal is left out.
[[nodiscard]] std::vector<std::string> argument_cells(const Trace& trace, CallRef call, const CallFields& fields);

// The frames above the call's site, innermost first. The libraries' inner ones come only with --stacks.
[[nodiscard]] std::vector<SiteId> callers_of(const Trace& trace, CallRef call);
// "io.c:7 in sum, from solver.c:17, main.c:40"
[[nodiscard]] std::string site_and_callers(const Trace& trace, CallRef call);

// "Allreduce #38 on MPI_COMM_WORLD", or "Allreduce #7 on default_pg (DDP's gradients)"
[[nodiscard]] std::string call_name(const Trace& trace, CallRef call);
// "Allreduce #7 on default_pg (DDP's gradients, step 3)"
[[nodiscard]] std::string call_title(const Trace& trace, CallRef call);
[[nodiscard]] std::string step_text(int64_t step);
// " at solver.c:17", or nothing for no_id.
[[nodiscard]] std::string at_site(const Trace& trace, SiteId site);
// " at norm.c:7, from solver.c:17" or " through VecNorm, called from solver.c:17"; nothing without a path.
[[nodiscard]] std::string at_path(const Trace& trace, SiteId site, StackId stack);
[[nodiscard]] std::string at_path(const Trace& trace, CallRef call);
// "Allreduce #38 on MPI_COMM_WORLD at solver.c:17"
[[nodiscard]] std::string call_name_and_site(const Trace& trace, CallRef call);
// "1 call", "2 calls"
[[nodiscard]] std::string counted(int64_t count, std::string_view noun);

}  // namespace lockstep
