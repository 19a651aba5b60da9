#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>
#include <utility>

#include "model/error.hpp"
#include "model/text.hpp"
#include "replay/emit/contents.hpp"
#include "replay/emit/source.hpp"
#include "replay/emit/torch_script.hpp"

namespace lockstep::replay {
namespace {

// One rank's call, in the terms of plain MPI.
struct Caller {
    uint32_t index = 0;
    int32_t rank = 0;
    Seat seat;
    Fingerprint arguments;
    Traffic traffic;

    // In place, a reduction's only buffer is passed as the receive buffer.
    [[nodiscard]] Side array_of(Side side) const {
        return arguments.in_place && info(arguments.op).reduces() ? Side::recv : side;
    }
};

// One line of source, through which all ranks with the same operation go, so that they also share a call site.
struct Statement {
    int number = 0;
    std::vector<Caller> callers;
    std::array<ArrayCode, 2> arrays;  // by Side; nameless where no rank has one
    std::string title;

    [[nodiscard]] const ArrayCode& array(Side side) const { return arrays[static_cast<size_t>(side)]; }
    [[nodiscard]] std::string name(std::string_view role) const { return fmt::format("{}{}", role, number); }
};

// The closest of the constructors that a reproducer can say in one line.
Op written_op(Op op) {
    if (info(op).family != Family::constructor) return op;
    if (op == Op::comm_dup || op == Op::comm_dup_with_info) return Op::comm_dup;
    return op == Op::comm_split || op == Op::comm_split_type ? Op::comm_split : Op::comm_create;
}

class Generator {
public:
    Generator(const Plan& plan, Dialect& dialect) : plan_{plan}, dialect_{dialect}, source_{plan, dialect} {}

    std::string generate() && {
        const std::vector<SharedStep> steps = readable_steps(plan_);
        attach_buffers();
        for (const SharedStep& step : steps) {
            const Collective& collective = plan_.collectives[step.collective];
            if (step.wait || collective.init != no_id) {
                continue_requests(step);
            } else {
                for (std::vector<Caller>& callers : callers_by_operation(step)) {
                    write_call(step.collective, std::move(callers));
                }
            }
        }
        Lines heading = heading_of(plan_);
        heading.insert(heading.end(), remarks_.begin(), remarks_.end());
        return dialect_.program(heading, plan_.ranks(), source_.lines());
    }

private:
    void attach_buffers() {
        ByRank<std::string> statements;
        for (int32_t rank = 0; rank < plan_.ranks(); ++rank) {
            if (const int32_t bytes = plan_.buffered_bytes(rank); bytes > 0)
                statements[rank] = dialect_.attach_buffer(bytes);
        }
        source_.add_for_each(statements);
    }

    // Communicators are made once, at the start, so a constructor is only written where it is the fault.
    std::vector<std::vector<Caller>> callers_by_operation(const SharedStep& step) const {
        const Collective& collective = plan_.collectives[step.collective];
        std::vector<std::vector<Caller>> groups;
        for (const uint32_t index : step.calls) {
            Caller caller{index, collective.calls[index].rank, plan_.seat_of(collective, index),
                          uncorrected(plan_.arguments[collective.calls[index].passed])};
            Fingerprint& call = caller.arguments;
            if (info(call.op).family != Family::data) {
                if (!collective.fault || call.op == Op::comm_free) continue;
                call = {.op = written_op(call.op)};
            }
            caller.traffic = traffic_of(call, caller.seat);
            auto group = std::ranges::find_if(groups, [&](const std::vector<Caller>& others) {
                return others[0].arguments.op == call.op && others[0].arguments.form == call.form;
            });
            if (group == groups.end()) group = groups.emplace(group);
            group->push_back(std::move(caller));
        }
        return groups;
    }

    void describe_shape(ArrayCode& array, const ByRank<const Tensor*>& tensors, bool by_index) const {
        ByRank<std::string> shapes, strides, orders;
        array.axes = tensors.begin()->second->shape.size();
        for (const auto& [rank, tensor] : tensors) {
            if (tensor->shape.size() != array.axes || array.axes == 0) return;
            const bool strided = by_index && tensor->strides.size() == array.axes && layout_text(*tensor) != "C order";
            shapes[rank] = dialect_.list(as_text(tensor->shape), "long");
            strides[rank] = strided ? dialect_.list(as_text(tensor->strides), "long") : "NULL";
            orders[rank] = strided ? "\"F\"" : "\"C\"";
        }
        array.shape = source_.choice(shapes);
        if (source_.choice(strides) == "NULL") return;
        array.strides = source_.choice(strides);
        array.order = source_.choice(orders);
    }

    ArrayCode array_of(const Statement& statement, const Collective& collective, Side which) {
        ArrayCode array;
        Bounds span;
        ByRank<const Tensor*> tensors;
        bool shaped = collective.focus || collective.fault;
        for (const Caller& caller : statement.callers) {
            for (const Side side : {Side::send, Side::recv}) {
                const std::optional<Buffer>& buffer = buffer_of(caller.arguments, side);
                if (!buffer || caller.array_of(side) != which) continue;
                const Layout layout = layout_of(caller.arguments, side, caller.seat);
                const Dtype dtype = buffer->type ? buffer->type->dtype : layout.signature().dtype;
                if (array.name.empty()) {
                    array.dtype = dtype == Dtype::mixed || dtype == Dtype::unknown ? Dtype::byte : dtype;
                }
                if (is_foreign_to_mpi(dtype)) {
                    remarks_.insert(
                        fmt::format("MPI has no {}, so a type of the same width stands in.", info(dtype).name));
                }
                const bool sends = collective.is_message ? caller.index == sending_end : which == Side::send;
                const bool is_both = caller.arguments.op == Op::bcast && !collective.is_message;
                array.name = statement.name(is_both ? "data" : sends ? "send" : "recv");
                // After an overflow, negative displacements are the fault, so the array does not reach back to them.
                const int64_t lower =
                    collective.fault == Kind::count_overflow ? 0 : std::min(span.lower, layout.span().lower);
                span = {lower, std::max(span.upper(), layout.span().upper()) - lower};
                shaped = shaped && buffer->tensor && dtype == array.dtype &&
                         layout.span() == Bounds{0, buffer->tensor->elements() * info(dtype).bytes};
                tensors[caller.rank] = buffer->tensor.get();
            }
        }
        const int64_t size = info(array.dtype).bytes;
        array.origin = (size - 1 - span.lower) / size;
        array.elements = array.origin + (span.upper() + size - 1) / size;
        if (collective.fault == Kind::count_overflow && !plan_.fixed) {
            // The array is as long as the count was before it overflowed.
            const uint32_t right = collective.calls[statement.callers[0].index].right;
            const Buffer* const meant = right == no_id ? nullptr : plan_.arguments[right].primary();
            if (meant != nullptr) array.elements = std::max(array.elements, meant->count);
        }
        if (shaped && !tensors.empty()) describe_shape(array, tensors, collective.by_index);
        return array;
    }

    void write_inputs(const Statement& statement, const Collective& collective, const std::set<uint32_t>& indexes) {
        ByRank<std::string> fills;
        for (const Caller& caller : statement.callers) {
            if (!indexes.contains(caller.index) || caller.traffic.input.signature().bytes == 0) continue;
            const ArrayCode& array = statement.array(caller.array_of(caller.traffic.input_side));
            const Layout& input = caller.traffic.input;
            const bool is_plain =
                input.signature().dtype == array.dtype && !is_foreign_to_mpi(array.dtype) && array.strides.empty();
            const std::optional<Lines> values =
                is_plain ? literal_input(plan_, collective.calls[caller.index], input) : std::nullopt;
            fills[caller.rank] = values ? dialect_.assign(array, *values) : dialect_.fill(array);
        }
        source_.add_for_each(fills);
    }

    void write_results(const Statement& statement, const std::set<uint32_t>& indexes) {
        ByRank<std::string> shows;
        for (const Caller& caller : statement.callers) {
            if (!indexes.contains(caller.index) || caller.traffic.output.signature().bytes == 0) continue;
            shows[caller.rank] = dialect_.show(statement.array(caller.array_of(caller.traffic.output_side)));
        }
        source_.add_for_each(shows);
    }

    void write_count_vectors(const Statement& statement, Side side, SideCode& code) {
        const Op op = statement.callers[0].arguments.op;
        ByRank<Lines> counts, displacements, types;
        for (const Caller& caller : statement.callers) {
            const std::optional<Buffer>& buffer = buffer_of(caller.arguments, side);
            if (!buffer) continue;
            counts[caller.rank] = displacements[caller.rank] = types[caller.rank] = {};
            for (int32_t peer = 0; peer < block_count(op, side, caller.seat); ++peer) {
                const PeerBlock block = buffer->block_for(peer);
                counts[caller.rank].push_back(std::to_string(block.count));
                displacements[caller.rank].push_back(std::to_string(block.displacement));
                types[caller.rank].push_back(block.count == 0 ? dialect_.constant("BYTE")
                                                              : source_.datatype(block.type));
            }
        }
        const std::string prefix = side == Side::send ? "send" : "recv";
        code.count = source_.table(statement.name(prefix + "_counts"), counts, "int");
        if (blocks_adjoin(op)) return;
        code.displacements = source_.table(statement.name(prefix + "_displs"), displacements,
                                           op == Op::neighbor_alltoallw ? "MPI_Aint" : "int");
        if (info(op).blocks == Blocks::typed) {
            code.type = source_.table(statement.name(prefix + "_types"), types, "MPI_Datatype");
        }
    }

    SideCode side_code(const Statement& statement, Side side) {
        const CollectiveInfo& op = info(statement.callers[0].arguments.op);
        const bool takes_in_place = side == in_place_side(op.op);
        const std::string& own_array = statement.array(side).name;
        ByRank<std::string> buffers, counts, types;
        std::vector<int32_t> in_place;
        for (const Caller& caller : statement.callers) {
            const Fingerprint& call = caller.arguments;
            if (call.in_place && takes_in_place) in_place.push_back(caller.rank);
            const std::optional<Buffer>& buffer =
                op.reduces() && !buffer_of(call, side) ? (call.send ? call.send : call.recv) : buffer_of(call, side);
            if (!buffer) continue;
            if (!own_array.empty()) {
                buffers[caller.rank] = call.aliased && call.send ? statement.array(Side::send).name : own_array;
            }
            if (buffer->null_address && buffer->count > 0) buffers[caller.rank] = dialect_.null_buffer();
            counts[caller.rank] = std::to_string(buffer->total_count().value_or(0));
            if (op.blocks != Blocks::typed) types[caller.rank] = source_.datatype(buffer->type);
        }
        std::ranges::sort(in_place);
        const bool always = in_place.size() == statement.callers.size();
        return {.buffer = always ? dialect_.constant("IN_PLACE") : source_.choice(buffers, dialect_.null_buffer()),
                .in_place_if = always || in_place.empty() ? "" : dialect_.rank_is_among(in_place),
                .count = source_.choice(counts),
                .type = source_.choice(types, dialect_.constant("BYTE"))};
    }

    std::string reduce_op_code(ReduceOp op) {
        if (op == ReduceOp::user) return dialect_.user_operation();
        if (op == ReduceOp::mean) remarks_.insert("MPI has no mean, so a sum stands in.");
        std::string name{op == ReduceOp::invalid ? "op_null"
                                                 : reduce_op_name(op == ReduceOp::mean ? ReduceOp::sum : op)};
        for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
        return dialect_.constant(name);
    }

    CallCode call_code(const Statement& statement, const Collective& collective) {
        const Fingerprint& first = statement.callers[0].arguments;
        const bool all_outside = plan_.is_outsider(collective, statement.callers[0].index) && collective.stray;
        CallCode code{.op = first.op,
                      .form = first.form,
                      .title = statement.title,
                      .comm = all_outside ? dialect_.constant("COMM_NULL") : source_.communicator(collective.comm),
                      .request = statement.name("request"),
                      .send = side_code(statement, Side::send),
                      .recv = side_code(statement, Side::recv)};
        for (const Side side : {Side::send, Side::recv}) {
            SideCode& side_code = side == Side::send ? code.send : code.recv;
            const std::string total = side_code.count;
            if (has_count_vector(code.op, side)) write_count_vectors(statement, side, side_code);
            if (code.op == Op::reduce_scatter && side == Side::send) {
                code.shares = std::exchange(side_code.count, total);
            }
        }
        ByRank<std::string> reduce_ops, roots, colours;
        for (const Caller& caller : statement.callers) {
            const Fingerprint& call = caller.arguments;
            if (info(call.op).reduces() && call.primary() != nullptr) {
                reduce_ops[caller.rank] = reduce_op_code(call.reduce_op);
            }
            roots[caller.rank] = call.root == root_is_here        ? dialect_.constant("ROOT")
                                 : call.root == root_is_groupmate ? dialect_.constant("PROC_NULL")
                                                                  : std::to_string(call.root);
            const uint32_t made = collective.calls[caller.index].made;
            colours[caller.rank] = made == no_id ? "0" : std::to_string(made);
            code.large = code.large || (call.primary() != nullptr && call.primary()->count > INT_MAX);
        }
        code.reduce_op = source_.choice(reduce_ops, dialect_.constant("SUM"));
        code.root = source_.choice(roots);
        code.colour = source_.choice(colours);
        return code;
    }

    MessageCode message_code(const Statement& statement, Step step) {
        const Fingerprint& arguments = statement.callers[0].arguments;
        const Envelope& envelope = plan_.call_of(step).envelope;
        return {.function = plan_.function_of(step),
                .receives = step.call == receiving_end,
                .large = arguments.send->count > INT_MAX,
                .comm = source_.communicator(plan_.collectives[step.collective].comm),
                .request = arguments.form == Form::blocking ? "" : statement.name("request"),
                .data = side_code(statement, Side::send),
                .peer = envelope.peer ? std::to_string(*envelope.peer) : dialect_.constant("ANY_SOURCE"),
                .tag = envelope.tag ? std::to_string(*envelope.tag) : dialect_.constant("ANY_TAG")};
    }

    void write_call(uint32_t id, std::vector<Caller> callers) {
        const Collective& collective = plan_.collectives[id];
        Statement& statement = statements_.emplace_back();
        statement.number = static_cast<int>(statements_.size());
        statement.callers = std::move(callers);
        const Fingerprint& first = statement.callers[0].arguments;
        const Step step{id, statement.callers[0].index};
        statement.title = collective.is_message ? plan_.function_of(step) : display_name(first.op, first.form);
        if (collective.seq != no_seq) statement.title += fmt::format(" #{}", collective.seq);
        const std::string name = collective.is_message ? plan_.name_of(step) : plan_.name_of(collective, &first);
        const uint32_t site = plan_.call_of(step).site;
        source_.add({"", source_.comment(name + (site == no_id ? "" : ", from " + plan_.sites[site]))});

        std::set<uint32_t> indexes;
        std::vector<int32_t> ranks;
        for (const Caller& caller : statement.callers) {
            indexes.insert(caller.index);
            ranks.push_back(caller.rank);
            statement_of_[{id, caller.index}] = statements_.size() - 1;
        }
        Lines call;
        for (const Side side : {Side::send, Side::recv}) {
            const ArrayCode& array = statement.arrays[static_cast<size_t>(side)] =
                array_of(statement, collective, side);
            if (array.name.empty()) continue;
            source_.add(dialect_.array(array));
            for (const std::string& line : dialect_.annotation(array)) call.push_back(line);
        }
        if (first.form != Form::persistent_init) write_inputs(statement, collective, indexes);
        if (first.form != Form::blocking) source_.add(dialect_.request(statement.name("request")));
        call.push_back(collective.is_message ? dialect_.post(message_code(statement, step))
                                             : dialect_.call(call_code(statement, collective)));
        source_.add_for(ranks, call);
        if (first.form == Form::blocking) write_results(statement, indexes);
        write_changes_to_input(statement, collective);
    }

    void write_changes_to_input(const Statement& statement, const Collective& collective) {
        ByRank<std::string> changes;
        for (const Caller& caller : statement.callers) {
            const ArrayCode& array = statement.array(caller.array_of(caller.traffic.input_side));
            if (collective.calls[caller.index].changes_input && !array.name.empty()) {
                changes[caller.rank] = dialect_.assign(array, {"99"});
            }
        }
        source_.add_for_each(changes);
    }

    // Starts persistent requests, or waits for any.
    void continue_requests(const SharedStep& step) {
        const Collective& collective = plan_.collectives[step.collective];
        std::map<size_t, std::set<uint32_t>> by_statement;
        for (const uint32_t index : step.calls) {
            const auto found =
                statement_of_.find({collective.init != no_id ? collective.init : step.collective, index});
            if (found != statement_of_.end()) by_statement[found->second].insert(index);
        }
        for (const auto& [position, indexes] : by_statement) {
            const Statement& statement = statements_[position];
            if (statement.callers[0].arguments.form == Form::blocking) continue;
            std::vector<int32_t> ranks;
            for (const uint32_t index : indexes) ranks.push_back(collective.calls[index].rank);
            const std::string request = statement.name("request");
            source_.add({""});
            if (!step.wait) write_inputs(statement, collective, indexes);
            source_.add_for(ranks, {step.wait ? dialect_.wait(request, statement.title)
                                              : dialect_.start(request, statement.title)});
            if (step.wait) write_results(statement, indexes);
        }
    }

    const Plan& plan_;
    Dialect& dialect_;
    SourceBuilder source_;
    std::vector<Statement> statements_;
    std::map<std::pair<uint32_t, uint32_t>, size_t> statement_of_;  // by collective and call
    std::set<std::string> remarks_;
};

}  // namespace

Language language_of(std::string_view path) {
    if (path.ends_with(".c")) return Language::c;
    if (path.ends_with(".py")) return Language::python;
    throw Error{fmt::format("cannot tell the language of the reproducer {}; end its name with .c or .py", path)};
}

std::string reproducer(const Plan& plan, Language language, const RunOptions& options) {
    if (language == Language::python && issuer_for(plan, options) == Issuer::torch) return torch_script(plan);
    const std::unique_ptr<Dialect> dialect = language == Language::c ? c_dialect() : python_dialect();
    return Generator{plan, *dialect}.generate();
}

}  // namespace lockstep::replay
