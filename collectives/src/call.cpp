#include "call.hpp"

#include <lockstep/composite.h>

#include <algorithm>
#include <exception>
#include <numeric>

#include "arguments.hpp"
#include "digest.hpp"
#include "views.hpp"

namespace lockstep::collectives {
namespace {

constexpr NativeReduction digest_maximum{2, Dtype::int64, ReduceOp::max};
constexpr size_t most_statement_bytes = 2000;
constexpr size_t most_variants_shown = 6;

thread_local const void* outer_site = nullptr;

int group_rank_of(const Group& group, Root root) {
    if (root.in_world) return group.rank_of(WorldRank{root.rank}).value_or(GroupRank{-1}).value;
    return root.rank < group.size() ? root.rank : -1;
}

bool present(const TensorView* view) { return view && !view->absent(); }

lockstep_composite_tensor traced_tensor(const TensorView& view) {
    return {.data = view.data(),
            .dtype = name_of(view.dtype()).data(),
            .ndim = view.dimensions(),
            .shape = view.shape().data(),
            .strides = view.contiguous() ? nullptr : view.strides().data(),
            .cuda_device = view.on_gpu() ? view.device().device_id : -1};
}

// What some ranks have to say when a call fails: their error, or else their terms.
struct Statement {
    char error_kind;  // 0 for terms
    std::string text;
    std::vector<int> world_ranks;

    [[nodiscard]] std::string speakers() const {
        return (world_ranks.size() == 1 ? "rank " : "ranks ") + ranks_text(world_ranks);
    }
};

std::vector<Statement> collect_statements(const Call& call, char error_kind, const std::string& text) {
    const std::string own = error_kind + text.substr(0, most_statement_bytes);
    const std::vector<int64_t> lengths = call.collect(std::ssize(own));
    std::string all(std::reduce(lengths.begin(), lengths.end()), '\0');
    own.copy(all.data() + std::reduce(lengths.begin(), lengths.begin() + call.rank()), own.size());
    call.transport().all_gather(all.data(), lengths);

    std::vector<Statement> statements;
    size_t offset = 0;
    for (int rank = 0; rank < call.size(); offset += lengths[rank++]) {
        const Statement heard{all[offset], all.substr(offset + 1, lengths[rank] - 1)};
        auto same = std::ranges::find(statements, heard.text, &Statement::text);
        if (same == statements.end()) same = statements.insert(same, heard);
        same->world_ranks.push_back(call.transport().world_ranks()[rank]);
    }
    return statements;
}

Error joint_error(std::vector<Statement> statements) {
    const bool any_error = std::ranges::any_of(statements, &Statement::error_kind);
    if (any_error) std::erase_if(statements, [](const Statement& statement) { return statement.error_kind == 0; });
    std::string message = any_error ? "" : "the ranks disagree on a collective call";
    for (size_t index = 0; index < std::min(statements.size(), most_variants_shown); ++index) {
        if (!message.empty()) message += any_error ? "\n" : "\n  ";
        message += statements[index].speakers() + ": " + statements[index].text;
    }
    if (statements.size() > most_variants_shown) {
        message += "\n  and " + std::to_string(statements.size() - most_variants_shown) + " more";
    }
    return {any_error ? static_cast<ErrorKind>(statements[0].error_kind) : ErrorKind::mismatch, message};
}

}  // namespace

const TensorView* if_root(const Group& group, Root root, const TensorView& tensor) {
    return group_rank_of(group, root) == group.rank() ? &tensor : nullptr;
}

Error current_error() {
    try {
        throw;
    } catch (const Error& error) {
        return error;
    } catch (const std::bad_alloc&) {
        return {ErrorKind::out_of_memory, "out of memory"};
    } catch (const std::exception& error) {
        return {ErrorKind::invalid_argument, error.what()};
    }
}

std::string ranks_text(std::span<const int> ranks) {
    std::string text;
    for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
        while (last + 1 < ranks.size() && ranks[last + 1] == int64_t{ranks[last]} + 1) ++last;
        text += (first > 0 ? "," : "") + std::to_string(ranks[first]);
        if (last > first) text += "-" + std::to_string(ranks[last]);
    }
    return text;
}

CallerScope::CallerScope(const void* site) : previous_{std::exchange(outer_site, site)} {}
CallerScope::~CallerScope() { outer_site = previous_; }

Call::Call(const Group& group, const Terms& terms, const Options& options, const void* site)
    : transport_{*group.transport()}, terms_{terms}, options_{options} {
    if (terms.root) root_ = group_rank_of(group, *terms.root);
    if (lockstep_tracer_present()) begin_trace(outer_site ? outer_site : site);
}

void Call::begin_trace(const void* site) {
    const bool in_place =
        present(terms_.input) && present(terms_.output) && same_elements(*terms_.input, *terms_.output);
    const bool has_output = present(terms_.output) && !in_place;
    const auto send = present(terms_.input) ? traced_tensor(*terms_.input) : lockstep_composite_tensor{};
    const auto recv = has_output ? traced_tensor(*terms_.output) : lockstep_composite_tensor{};
    const lockstep_composite composite{.size = sizeof composite,
                                       .operation = terms_.operation.traced_as,
                                       .comm = transport_.comm_address(),
                                       .send = present(terms_.input) ? &send : nullptr,
                                       .recv = has_output ? &recv : nullptr,
                                       .reduce_op = terms_.op ? name_of(*terms_.op) : nullptr,
                                       .settings = terms_.settings,
                                       .site = site,
                                       .root = root_,
                                       .in_place = in_place && terms_.op,
                                       .ragged = terms_.operation.compared != Compared::whole_tensor};
    lockstep_composite_begin(&composite);
    exceptions_at_start_ = std::uncaught_exceptions();
    traced_ = true;
}

void Call::end_trace(const char* error) {
    if (!error && std::uncaught_exceptions() > exceptions_at_start_) error = "the call failed after it had begun";
    lockstep_composite_end(error);
    traced_ = false;
}

void Call::show_input(const TensorView& values) const {
    if (!traced_) return;
    const lockstep_composite_tensor input = traced_tensor(values);
    lockstep_composite_input(&input);
}

std::vector<int64_t> Call::collect(int64_t value) const {
    std::vector<int64_t> values(size(), value);
    transport_.all_gather(values.data(), std::vector<int64_t>(size(), sizeof value));
    return values;
}

// It covers the same as terms_text, without building a string.
void Call::compare_terms() {
    Digest digest;
    digest.add_text(terms_.operation.name);
    digest.add(static_cast<uint64_t>(root_) << 16 | static_cast<uint64_t>(terms_.op.value_or(ReduceOp::sum)) << 8 |
               static_cast<uint64_t>(options_.pipelining));
    digest.add(options_.chunk_bytes);
    if (terms_.settings) digest.add_text(terms_.settings);
    if (terms_.operation.compared != Compared::nothing) {
        digest.add(static_cast<uint64_t>(terms_.input->dtype()));
        const int first_axis = terms_.operation.compared == Compared::whole_tensor ? 0 : 1;
        for (int axis = first_axis; axis < terms_.input->dimensions(); ++axis) digest.add(terms_.input->shape()[axis]);
    }
    int64_t most[] = {digest.value(), ~digest.value()};
    transport_.all_reduce(most, digest_maximum);
    if (most[0] != ~most[1]) explain_failure(nullptr);
}

std::string Call::terms_text() const {
    std::string text = terms_.operation.name;
    if (terms_.operation.compared == Compared::whole_tensor) {
        text += " of " + tensor_text(*terms_.input);
    } else if (terms_.operation.compared == Compared::all_but_axis_0) {
        text += " of " + std::string{name_of(terms_.input->dtype())} + "[*" +
                shape_text(shape_with_rows(*terms_.input, 0)).substr(2);
    }
    if (terms_.op) text += std::string{", "} + name_of(*terms_.op);
    if (terms_.root) text += ", root " + std::to_string(transport_.world_ranks()[root_]);
    if (terms_.settings) text += std::string{", "} + terms_.settings;
    if (options_.chunk_bytes != 0) text += ", chunk_bytes=" + std::to_string(options_.chunk_bytes);
    if (options_.pipelining != Pipelining::across_nodes) {
        text += options_.pipelining == Pipelining::always ? ", pipelining=always" : ", pipelining=never";
    }
    return text;
}

void Call::reject_root() const {
    const std::string root = std::to_string(terms_.root->rank);
    if (!terms_.root->in_world) {
        reject("the root is group rank " + root + ", but the group has " + std::to_string(size()) + " ranks");
    }
    reject("the root is world rank " + root + ", but the group holds world ranks " +
           ranks_text(transport_.world_ranks()));
}

void Call::share_current_exception() {
    const Error cause = current_error();
    const Error own{cause.kind(), std::string{terms_.operation.name} + ": " + cause.what()};
    if (!options_.agreement) fail(own);
    // No digest and its complement can both be the largest number.
    int64_t most[] = {INT64_MAX, INT64_MAX};
    transport_.all_reduce(most, digest_maximum);
    explain_failure(&own);
}

void Call::explain_failure(const Error* own) {
    fail(joint_error(own ? collect_statements(*this, static_cast<char>(own->kind()), own->what())
                         : collect_statements(*this, 0, terms_text())));
}

void Call::fail(const Error& error) {
    if (traced_) end_trace(error.what());
    throw error;
}

}  // namespace lockstep::collectives
