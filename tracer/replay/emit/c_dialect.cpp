#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "replay/emit/dialect.hpp"

namespace lockstep::replay {
namespace {

constexpr std::string_view includes = R"(#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
)";

constexpr std::string_view check_helper = R"(
static int rank;

/* After an error, the pause lets the other ranks get as far as they can. */
static inline void check(const char* call, int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS) return;
    MPI_Error_string(code, text, &length);
    fprintf(stderr, "rank %d: %s failed: %s\n", rank, call, text);
    sleep(1);
    MPI_Abort(MPI_COMM_WORLD, 1);
}
)";

constexpr std::string_view fill_helper = R"(
#define FILL(array, count) for (long i = 0; i < (count); i++) (array)[i] = 1 + (rank * 10 + i) % 30
)";

constexpr std::string_view show_helper = R"(
/* Prints the line in one piece, so that the ranks' lines do not mix. */
#define SHOW(array, count) do { \
    char shown[8 * 32] = ""; \
    for (int i = 0; i < (count) && i < 8; i++) sprintf(strchr(shown, 0), " %.20Lg", (long double)(array)[i]); \
    printf("rank %d: " #array " =%s%s\n", rank, shown, (count) > 8 ? " ..." : ""); \
    fflush(stdout); \
} while (0)
)";

constexpr std::string_view shape_helper = R"(
/* Tells Lockstep an array's shape, which MPI does not carry. Without Lockstep, it does nothing. */
void lockstep_annotate_buffer(const void*, const char*, int, const long*, const long*) __attribute__((weak));
#define SHAPE(array, ...) if (lockstep_annotate_buffer) lockstep_annotate_buffer(array, #array, __VA_ARGS__)
)";

constexpr std::string_view operation_helper = R"(
/* Stands in for the program's own reduction. */
static void keep_second(void* in, void* inout, int* count, MPI_Datatype* type) {
    (void)in, (void)inout, (void)count, (void)type;
}
)";

class CDialect final : public Dialect {
public:
    std::string constant(const std::string& name) const override { return "MPI_" + name; }
    std::string null_buffer() const override { return "NULL"; }

    std::string list(const Lines& items, const std::string& c_type) const override {
        return fmt::format("({}[]){{{}}}", c_type, items.empty() ? "0" : joined(items));
    }

    std::string either(const std::string& condition, const std::string& yes, const std::string& no) const override {
        return fmt::format("{} ? {} : {}", condition, yes, no);
    }

    std::string rank_is_among(const std::vector<int32_t>& ranks) const override {
        if (ranks.size() > 2 && ranks.back() - ranks.front() + 1 == std::ssize(ranks)) {
            return fmt::format("rank >= {} && rank <= {}", ranks.front(), ranks.back());
        }
        return "rank == " + joined(as_text(ranks), " || rank == ");
    }

    std::string comment(const std::string& text) const override { return "/* " + text + " */"; }

    Lines only_if(const std::string& condition, const Lines& body) const override {
        if (body.size() == 1 && body[0].size() + condition.size() < 100) {
            return {fmt::format("if ({}) {}", condition, body[0])};
        }
        Lines lines{fmt::format("if ({}) {{", condition)};
        for (const std::string& line : body) lines.push_back("    " + line);
        lines.emplace_back("}");
        return lines;
    }

    Lines table(const std::string& name, const std::vector<Lines>& rows, const std::string& c_type) const override {
        size_t width = 1;
        Lines braced;
        for (const Lines& row : rows) {
            width = std::max(width, row.size());
            braced.push_back("{" + (row.empty() ? "0" : joined(row)) + "}");
        }
        if (rows.size() == 1) return {fmt::format("{} {}[] = {};", c_type, name, braced[0])};
        return {fmt::format("{} {}[][{}] = {{{}}};", c_type, name, width, joined(braced))};
    }

    Lines datatype(const std::string& name, const Datatype& type, const Lines& children, bool resize) const override {
        Lines lines{fmt::format("MPI_Datatype {};", name)};
        if (type.combiner != Combiner::duplicate || !resize) {
            lines.push_back(fmt::format("{}, &{});", constructor(type, children), name));
        }
        if (resize) {
            lines.push_back(fmt::format("MPI_Type_create_resized({}, {}, {}, &{});",
                                        lines.size() == 1 ? children[0] : name, type.bounds.lower, type.bounds.extent,
                                        name));
        }
        lines.push_back(fmt::format("MPI_Type_commit(&{});", name));
        return lines;
    }

    Lines communicator(const std::string& name, const PlannedComm& comm, const std::string& colour,
                       const std::string& key, const std::optional<GraphCode>& graph) const override {
        Lines lines{fmt::format("MPI_Comm {};", name),
                    fmt::format("MPI_Comm_split(MPI_COMM_WORLD, {}, {}, &{});", colour, key, name)};
        std::string second;
        if (comm.first_group_size > 0) {
            second = fmt::format("MPI_Intercomm_create({0}, 0, MPI_COMM_WORLD, rank == {1} ? {2} : {1}, 0, &{0});",
                                 name, comm.ranks[0], comm.ranks[comm.first_group_size]);
        } else if (!comm.dims.empty()) {
            second = fmt::format("MPI_Cart_create({0}, {1}, {2}, {3}, 0, &{0});", name, comm.dims.size(),
                                 list(as_text(comm.dims), "int"), list(as_text(comm.periods), "int"));
        } else if (graph) {
            second = fmt::format(
                "MPI_Dist_graph_create_adjacent({0}, {1}, {2}, MPI_UNWEIGHTED, {3}, {4}, MPI_UNWEIGHTED, "
                "MPI_INFO_NULL, 0, &{0});",
                name, graph->sources.count, graph->sources.ranks, graph->destinations.count, graph->destinations.ranks);
        }
        if (second.empty()) return lines;
        for (const std::string& line : only_if(name + " != MPI_COMM_NULL", {second})) lines.push_back(line);
        return lines;
    }

    std::string user_operation() override {
        helpers_.insert(operation_helper);
        return "user_op";
    }

    Lines array(const ArrayCode& array) override {
        const std::string_view type = dtype_code(array.dtype).c;
        const std::string memory = fmt::format("calloc({}, sizeof({}))", std::max<int64_t>(array.elements, 1), type);
        if (array.origin == 0) return {fmt::format("{}* {} = {};", type, array.name, memory)};
        return {fmt::format("{0}* {1} = ({0}*){2} + {3};", type, array.name, memory, array.origin)};
    }

    Lines annotation(const ArrayCode& array) override {
        if (array.shape.empty()) return {};
        helpers_.insert(shape_helper);
        return {fmt::format("SHAPE({}, {}, {}, {});", array.name, array.axes, array.shape,
                            array.strides.empty() ? "NULL" : array.strides)};
    }

    std::string fill(const ArrayCode& array) override {
        // The rest of a vast array stays without memory.
        constexpr int64_t most = 1 << 20;
        helpers_.insert(fill_helper);
        return fmt::format("FILL({}, {});", array.name, std::min(array.elements - array.origin, most));
    }

    std::string assign(const ArrayCode& array, const Lines& values) const override {
        Lines literals = values;
        for (std::string& literal : literals) {
            if (array.dtype == Dtype::uint64) literal += "u";
        }
        if (values.size() == 1) return fmt::format("{}[0] = {};", array.name, literals[0]);
        return fmt::format("memcpy({0}, {1}, {2} * sizeof *{0});", array.name,
                           list(literals, std::string{dtype_code(array.dtype).c}), values.size());
    }

    std::string show(const ArrayCode& array) override {
        helpers_.insert(show_helper);
        return fmt::format("SHOW({}, {});", array.name, array.elements - array.origin);
    }

    Lines request(const std::string& name) const override {
        return {fmt::format("MPI_Request {} = MPI_REQUEST_NULL;", name)};
    }

    std::string call(const CallCode& call) override {
        if (info(call.op).family == Family::constructor) return checked(call.title, construction(call));
        Lines arguments = data_arguments(call);
        if (info(call.op).reduces()) arguments.push_back(call.reduce_op);
        if (info(call.op).rooted()) arguments.push_back(call.root);
        arguments.push_back(call.comm);
        if (call.form == Form::persistent_init) {
            arguments.emplace_back("MPI_INFO_NULL");
            persistent_calls_.insert(display_name(call.op, call.form));
        }
        if (call.form != Form::blocking) arguments.push_back("&" + call.request);
        return checked(call.title, fmt::format("MPI_{}{}({})", display_name(call.op, call.form), call.large ? "_c" : "",
                                               joined(arguments)));
    }

    std::string start(const std::string& request, const std::string& title) const override {
        return checked(title, fmt::format("MPI_Start(&{})", request));
    }

    std::string wait(const std::string& request, const std::string& title) const override {
        return checked(title, fmt::format("MPI_Wait(&{}, MPI_STATUS_IGNORE)", request));
    }

    std::string post(const MessageCode& end) const override {
        Lines arguments{end.data.buffer, end.data.count, end.data.type, end.peer, end.tag, end.comm};
        if (!end.request.empty()) {
            arguments.push_back("&" + end.request);
        } else if (end.receives) {
            arguments.emplace_back("MPI_STATUS_IGNORE");
        }
        return checked(end.function,
                       fmt::format("MPI_{}{}({})", end.function, end.large ? "_c" : "", joined(arguments)));
    }

    std::string attach_buffer(int32_t bytes) const override {
        return fmt::format("MPI_Buffer_attach(malloc({0}), {0});", bytes);
    }

    std::string program(const Lines& heading, int32_t ranks, const Lines& body) const override {
        std::string text =
            fmt::format("/* mpicc -g THIS_FILE.c -o reproducer && mpirun -n {} ./reproducer\n *\n", ranks);
        text += fmt::format(" * {}\n */\n{}", joined(heading, "\n * "), includes);
        if (!persistent_calls_.empty()) {
            text += "\n#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5\n#include <mpi-ext.h>\n";
            for (const std::string& name : persistent_calls_) text += fmt::format("#define MPI_{0} MPIX_{0}\n", name);
            text += "#endif\n";
        }
        text += check_helper;
        for (const std::string_view helper : {fill_helper, show_helper, shape_helper, operation_helper}) {
            if (helpers_.contains(helper)) text += helper;
        }
        text += fmt::format(R"(
int main(int argc, char** argv) {{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != {0}) return fputs("This needs {0} ranks.\n", stderr), 2;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
)",
                            ranks);
        if (helpers_.contains(operation_helper)) {
            text += indented({"MPI_Op user_op;", "MPI_Op_create(keep_second, 1, &user_op);"});
        }
        return text + indented(body) + "\n    MPI_Finalize();\n    return 0;\n}\n";
    }

private:
    static std::string checked(const std::string& title, const std::string& call) {
        return fmt::format("check(\"{}\", {});", title, call);
    }

    // The call that makes the type, without its last argument and the closing bracket.
    std::string constructor(const Datatype& type, const Lines& children) const {
        const std::string lengths = list(as_text(type.lengths), "int");
        const std::string places = list(as_text(type.displacements), "MPI_Aint");
        switch (type.combiner) {
            case Combiner::duplicate: return "MPI_Type_dup(" + children[0];
            case Combiner::vector:
                return fmt::format("MPI_Type_create_hvector({}, {}, {}, {}", type.count, type.lengths[0], type.stride,
                                   children[0]);
            case Combiner::indexed:
                return fmt::format("MPI_Type_create_hindexed({}, {}, {}, {}", type.lengths.size(), lengths, places,
                                   children[0]);
            case Combiner::structure:
                return fmt::format("MPI_Type_create_struct({}, {}, {}, {}", type.lengths.size(), lengths, places,
                                   list(children, "MPI_Datatype"));
            case Combiner::subarray:
                return fmt::format("MPI_Type_create_subarray({}, {}, {}, {}, MPI_ORDER_{}, {}", type.lengths.size(),
                                   list(as_text(type.sizes), "int"), lengths, list(as_text(type.starts), "int"),
                                   type.fortran_order ? "FORTRAN" : "C", children[0]);
            default: return fmt::format("MPI_Type_contiguous({}, {}", type.count, children[0]);
        }
    }

    static std::string construction(const CallCode& call) {
        constexpr std::string_view made = "&(MPI_Comm){0}";
        if (call.op == Op::comm_split) {
            return fmt::format("MPI_Comm_split({}, {}, rank, {})", call.comm, call.colour, made);
        }
        if (call.op == Op::comm_dup) return fmt::format("MPI_Comm_dup({}, {})", call.comm, made);
        return fmt::format("MPI_Comm_create({}, MPI_GROUP_EMPTY, {})", call.comm, made);
    }

    std::string address(const SideCode& side) const {
        return side.in_place_if.empty() ? side.buffer : either(side.in_place_if, "MPI_IN_PLACE", side.buffer);
    }

    Lines data_arguments(const CallCode& call) const {
        if (info(call.op).flow == Flow::none) return {};
        if (info(call.op).reduces()) {
            return {address(call.send), call.recv.buffer, call.shares.empty() ? call.send.count : call.shares,
                    call.send.type};
        }
        Lines arguments;
        for (const SideCode* side : {&call.send, &call.recv}) {
            arguments.insert(arguments.end(), {address(*side), side->count});
            if (!side->displacements.empty()) arguments.push_back(side->displacements);
            arguments.push_back(side->type);
            if (call.op == Op::bcast) break;
        }
        return arguments;
    }

    std::set<std::string_view> helpers_;
    std::set<std::string> persistent_calls_;
};

}  // namespace

std::unique_ptr<Dialect> c_dialect() { return std::make_unique<CDialect>(); }

}  // namespace lockstep::replay
