#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "replay/emit/dialect.hpp"

namespace lockstep::replay {
namespace {

constexpr std::string_view imports = R"(import time

import numpy as np
from mpi4py import MPI

rank = MPI.COMM_WORLD.Get_rank()
)";

constexpr std::string_view fill_helper = R"(

def fill(array):
    count = min(array.size, 2**20)
    array.flat[:count] = 1 + (rank * 10 + np.arange(count)) % 30
)";

constexpr std::string_view show_helper = R"(

def show(name, array):
    print(f"rank {rank}: {name} = {array.flat[:8].tolist()}{' ...' * (array.size > 8)}", flush=True)
)";

constexpr std::string_view ending = R"(

if MPI.COMM_WORLD.Get_size() != {0}:
    sys.exit("This needs {0} ranks.")
try:
    main()
except NotImplementedError:
    sys.exit("mpi4py lacks one of these calls on this MPI. Persistent collectives need MPI 4, or the reproducer in C.")
except Exception as error:
    print(f"rank {{rank}}: {{error}}", file=sys.stderr, flush=True)
    time.sleep(1)  # lets the other ranks get as far as they can
    MPI.COMM_WORLD.Abort(1)
)";

class PythonDialect final : public Dialect {
public:
    std::string constant(const std::string& name) const override {
        return "MPI." + (name.starts_with('2') ? "TWO" + name.substr(1) : name);
    }
    std::string null_buffer() const override { return "MPI.BOTTOM"; }
    std::string list(const Lines& items, const std::string& /*c_type*/) const override {
        return "[" + joined(items) + "]";
    }

    std::string either(const std::string& condition, const std::string& yes, const std::string& no) const override {
        return fmt::format("{} if {} else {}", yes, condition, no);
    }

    std::string rank_is_among(const std::vector<int32_t>& ranks) const override {
        return ranks.size() == 1 ? fmt::format("rank == {}", ranks[0]) : "rank in (" + joined(as_text(ranks)) + ")";
    }

    std::string comment(const std::string& text) const override { return "# " + text; }

    Lines only_if(const std::string& condition, const Lines& body) const override {
        Lines lines{fmt::format("if {}:", condition)};
        for (const std::string& line : body) lines.push_back("    " + line);
        return lines;
    }

    Lines table(const std::string& name, const std::vector<Lines>& rows, const std::string& c_type) const override {
        Lines lists;
        for (const Lines& row : rows) lists.push_back(list(row, c_type));
        return {name + " = " + (rows.size() == 1 ? lists[0] : list(lists, c_type))};
    }

    Lines datatype(const std::string& name, const Datatype& type, const Lines& children, bool resize) const override {
        std::string made = type.combiner == Combiner::duplicate && resize ? children[0] : constructor(type, children);
        if (resize) made += fmt::format(".Create_resized({}, {})", type.bounds.lower, type.bounds.extent);
        return {fmt::format("{} = {}.Commit()", name, made)};
    }

    Lines communicator(const std::string& name, const PlannedComm& comm, const std::string& colour,
                       const std::string& key, const std::optional<GraphCode>& graph) const override {
        Lines lines{fmt::format("{} = MPI.COMM_WORLD.Split({}, {})", name, colour, key)};
        std::string second;
        if (comm.first_group_size > 0) {
            second = fmt::format("Create_intercomm(0, MPI.COMM_WORLD, {1} if rank == {0} else {0})", comm.ranks[0],
                                 comm.ranks[comm.first_group_size]);
        } else if (!comm.dims.empty()) {
            second = fmt::format("Create_cart({}, {})", list(as_text(comm.dims), ""), list(as_text(comm.periods), ""));
        } else if (graph) {
            second = fmt::format("Create_dist_graph_adjacent({}, {})", graph->sources.ranks, graph->destinations.ranks);
        }
        if (!second.empty()) {
            lines.insert(lines.end(), {"if " + name + ":", fmt::format("    {0} = {0}.{1}", name, second)});
        }
        return lines;
    }

    std::string user_operation() override {
        has_user_operation_ = true;
        return "user_op";
    }

    Lines array(const ArrayCode& array) override {
        if (array.elements > INT_MAX && array.origin == 0) {
            has_vast_array_ = true;
            return {fmt::format(R"({} = np.memmap(tempfile.TemporaryFile(), "{}", "w+", shape={})  # takes no memory)",
                                array.name, dtype_code(array.dtype).numpy, array.elements)};
        }
        const std::string size =
            array.shape.empty() ? std::to_string(std::max<int64_t>(array.elements, 1)) : array.shape;
        return {fmt::format("{} = np.zeros({}, \"{}\"{}){}", array.name, size, dtype_code(array.dtype).numpy,
                            array.order.empty() ? "" : ", order=" + array.order,
                            array.origin == 0 ? "" : fmt::format("[{}:]", array.origin))};
    }

    Lines annotation(const ArrayCode& /*array*/) override { return {}; }

    std::string fill(const ArrayCode& array) override {
        fills_ = true;
        return fmt::format("fill({})", array.name);
    }

    std::string assign(const ArrayCode& array, const Lines& values) const override {
        return fmt::format("{0}.flat[:{1}] = np.array({2}, {0}.dtype)", array.name, values.size(), list(values, ""));
    }

    std::string show(const ArrayCode& array) override {
        shows_ = true;
        return fmt::format("show(\"{0}\", {0})", array.name);
    }

    Lines request(const std::string& /*name*/) const override { return {}; }

    std::string call(const CallCode& call) override {
        if (call.op == Op::comm_split) return fmt::format("{}.Split({}, rank)", call.comm, call.colour);
        if (call.op == Op::comm_dup) return call.comm + ".Dup()";
        if (info(call.op).family == Family::constructor) return call.comm + ".Create(MPI.GROUP_EMPTY)";
        Lines arguments;
        if (info(call.op).flow != Flow::none) arguments.push_back(message(call.send));
        if (info(call.op).flow != Flow::none && call.op != Op::bcast) arguments.push_back(message(call.recv));
        if (!call.shares.empty()) arguments.push_back(call.shares);
        if (info(call.op).reduces()) arguments.push_back("op=" + call.reduce_op);
        if (info(call.op).rooted()) arguments.push_back("root=" + call.root);
        return fmt::format("{}{}.{}({})", call.form == Form::blocking ? "" : call.request + " = ", call.comm,
                           display_name(call.op, call.form), joined(arguments));
    }

    std::string start(const std::string& request, const std::string& /*title*/) const override {
        return request + ".Start()";
    }
    std::string wait(const std::string& request, const std::string& /*title*/) const override {
        return request + ".Wait()";
    }

    std::string post(const MessageCode& end) const override {
        return fmt::format("{}{}.{}({}, {}, tag={})", end.request.empty() ? "" : end.request + " = ", end.comm,
                           end.function, message(end.data), end.peer, end.tag);
    }

    std::string attach_buffer(int32_t bytes) const override {
        return fmt::format("MPI.Attach_buffer(bytearray({}))", bytes);
    }

    // Python looks for the name of an encoding in the first two lines, so the trace's text comes after those.
    std::string program(const Lines& heading, int32_t ranks, const Lines& body) const override {
        std::string text =
            fmt::format("# mpirun -n {} python3 THIS_FILE.py\n#\n# {}\n", ranks, joined(heading, "\n# "));
        text += has_vast_array_ ? "import sys\nimport tempfile\n" : "import sys\n";
        text += imports;
        if (has_user_operation_) {
            text += "user_op = MPI.Op.Create(lambda *_: None, commute=True)  # stands in for the program's own\n";
        }
        if (fills_) text += fill_helper;
        if (shows_) text += show_helper;
        const Lines statements =
            body.empty() ? Lines{"pass"} : Lines{body.begin() + (body[0].empty() ? 1 : 0), body.end()};
        return text + "\n\ndef main():\n" + indented(statements) + fmt::format(ending, ranks);
    }

private:
    std::string constructor(const Datatype& type, const Lines& children) const {
        const std::string lengths = list(as_text(type.lengths), "");
        const std::string places = list(as_text(type.displacements), "");
        switch (type.combiner) {
            case Combiner::duplicate: return children[0] + ".Dup()";
            case Combiner::vector:
                return fmt::format("{}.Create_hvector({}, {}, {})", children[0], type.count, type.lengths[0],
                                   type.stride);
            case Combiner::indexed: return fmt::format("{}.Create_hindexed({}, {})", children[0], lengths, places);
            case Combiner::structure:
                return fmt::format("MPI.Datatype.Create_struct({}, {}, {})", lengths, places, list(children, ""));
            case Combiner::subarray:
                return fmt::format("{}.Create_subarray({}, {}, {}, MPI.ORDER_{})", children[0],
                                   list(as_text(type.sizes), ""), lengths, list(as_text(type.starts), ""),
                                   type.fortran_order ? "FORTRAN" : "C");
            default: return fmt::format("{}.Create_contiguous({})", children[0], type.count);
        }
    }

    std::string message(const SideCode& side) const {
        if (side.buffer == "MPI.IN_PLACE") return side.buffer;
        Lines parts{side.buffer, side.count};
        if (!side.displacements.empty()) parts.push_back(side.displacements);
        parts.push_back(side.type);
        return side.in_place_if.empty() ? list(parts, "") : either(side.in_place_if, "MPI.IN_PLACE", list(parts, ""));
    }

    bool has_user_operation_ = false;
    bool has_vast_array_ = false;
    bool fills_ = false;
    bool shows_ = false;
};

}  // namespace

std::unique_ptr<Dialect> python_dialect() { return std::make_unique<PythonDialect>(); }

}  // namespace lockstep::replay
