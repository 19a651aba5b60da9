#include <algorithm>
#include <cstdlib>
#include <string>

#include "arguments.hpp"
#include "c_api/translation.hpp"
#include "operation_table.hpp"
#include "views.hpp"

using namespace lockstep::collectives;

struct lockstep_grid {
    lockstep_group members;
    Grid grid;
};

namespace {

thread_local std::string last_error;

Root root_from(lockstep_root root) { return root.in_world ? Root{WorldRank{root.rank}} : Root{GroupRank{root.rank}}; }
ReduceOp op_from(lockstep_op op) { return static_cast<ReduceOp>(std::min<unsigned>(op, LOCKSTEP_MEAN + 1)); }
const DLTensor* into(const lockstep_output* output) { return output ? output->into : nullptr; }

// A call's arguments in C++. What cannot be translated is refused on every rank.
class Translated {
public:
    Translated(const lockstep_group* members, const Operation& operation, const lockstep_options* settings)
        : group{group_from(members)}, options{options_from(settings)}, operation_{operation} {}

    template <typename Translate>
    [[nodiscard]] auto checked(const Translate& translate) const {
        try {
            return translate();
        } catch (const Error& error) {
            refuse(group, operation_.name, error, options);
        }
    }

    [[nodiscard]] TensorView view(const DLTensor* tensor) const {
        if (!tensor || !group.is_member()) return {};
        return checked([&] { return TensorView{*tensor}; });
    }

    [[nodiscard]] Output output(const lockstep_output* place) const {
        if (!place || place->into || !place->allocate) return view(into(place));
        return Output{[place](const TensorView& wanted) {
            const DLTensor described = wanted.dlpack();
            return place->allocate(place->context, &described);
        }};
    }

    [[nodiscard]] List<int64_t> per_rank(const int64_t* lengths) const {
        return std::span{lengths, lengths ? group.world_ranks().size() : 0};
    }

    void deliver(const Tensor& result, lockstep_output* place) const {
        if (!place) return;
        const bool allocated_here = !place->into && !place->allocate && group.is_member() && !result.absent();
        place->result = allocated_here ? manage(result) : nullptr;
    }

    void deliver(const Joined& result, lockstep_output* place) const {
        if (place && place->lengths) std::ranges::copy(result.lengths, place->lengths);
        deliver(static_cast<const Tensor&>(result), place);
    }

    const Group& group;
    const Options options;

private:
    const Operation& operation_;
};

// Inlined, so that the return address is the user's.
template <typename Body>
[[gnu::always_inline]] inline lockstep_status run(const lockstep_group* group, const Operation& operation,
                                                  const lockstep_options* options, const Body& body) {
    const CallerScope caller{__builtin_return_address(0)};
    return status_of([&] { body(Translated{group, operation, options}); });
}

}  // namespace

namespace lockstep::collectives {

lockstep_status report_current_exception() noexcept {
    const Error error = current_error();
    last_error = error.what();
    return static_cast<lockstep_status>(error.kind());
}

Options options_from(const lockstep_options* options) {
    if (!options) return {};
    return {!options->skip_agreement, options->stream, options->chunk_bytes,
            static_cast<Pipelining>(options->pipelining)};
}

DLManagedTensor* manage(Tensor tensor) {
    struct Managed {
        Tensor tensor;
        DLManagedTensor shown;
    };
    auto* managed = new Managed{std::move(tensor), {}};
    managed->shown = {managed->tensor.dlpack(), managed,
                      [](DLManagedTensor* self) { delete static_cast<Managed*>(self->manager_ctx); }};
    return &managed->shown;
}

}  // namespace lockstep::collectives

const char* lockstep_last_error(void) { return last_error.c_str(); }

lockstep_status lockstep_group_create(const lockstep_group* parent, const int* world_ranks, int count,
                                      lockstep_group** group) {
    return run(parent, operation::new_group, nullptr, [&](const Translated& call) {
        call.checked([&] {
            if (count < 0 || (count > 0 && !world_ranks) || !group)
                reject("it needs a list of ranks and a place for the group");
        });
        *group = new lockstep_group{call.group.subgroup(std::span{world_ranks, static_cast<size_t>(count)})};
    });
}

lockstep_status lockstep_all_reduce(const lockstep_group* group, const DLTensor* input, const DLTensor* output,
                                    lockstep_op op, const lockstep_options* options) {
    return run(group, operation::all_reduce, options, [&](const Translated& call) {
        if (!output) return all_reduce(call.group, call.view(input), op_from(op), call.options);
        all_reduce(call.group, call.view(input), call.view(output), op_from(op), call.options);
    });
}

lockstep_status lockstep_reduce(const lockstep_group* group, const DLTensor* input, const DLTensor* output,
                                lockstep_op op, lockstep_root root, const lockstep_options* options) {
    return run(group, operation::reduce, options, [&](const Translated& call) {
        if (!output) return reduce(call.group, call.view(input), op_from(op), root_from(root), call.options);
        reduce(call.group, call.view(input), call.view(output), op_from(op), root_from(root), call.options);
    });
}

lockstep_status lockstep_broadcast(const lockstep_group* group, const DLTensor* input, const DLTensor* output,
                                   lockstep_root root, const lockstep_options* options) {
    return run(group, operation::broadcast, options, [&](const Translated& call) {
        if (!output) return broadcast(call.group, call.view(input), root_from(root), call.options);
        broadcast(call.group, call.view(input), call.view(output), root_from(root), call.options);
    });
}

lockstep_status lockstep_shuffle(const lockstep_group* group, const DLTensor* input, const DLTensor* output,
                                 uint64_t seed, lockstep_root root, const lockstep_options* options) {
    return run(group, operation::shuffle, options, [&](const Translated& call) {
        shuffle(call.group, call.view(input), call.view(output ? output : input), seed, root_from(root), call.options);
    });
}

lockstep_status lockstep_reduce_scatter(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                        const int64_t* lengths, lockstep_op op, const lockstep_options* options) {
    return run(group, operation::reduce_scatter, options, [&](const Translated& call) {
        call.deliver(reduce_scatter(call.group, call.view(input), op_from(op), call.output(output),
                                    call.per_rank(lengths), call.options),
                     output);
    });
}

lockstep_status lockstep_scatter(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                 const int64_t* lengths, lockstep_root root, const lockstep_options* options) {
    return run(group, operation::scatter, options, [&](const Translated& call) {
        call.deliver(scatter(call.group, call.view(input), root_from(root), call.output(output), call.per_rank(lengths),
                             call.options),
                     output);
    });
}

lockstep_status lockstep_all_to_all(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                    const int64_t* lengths, const lockstep_options* options) {
    return run(group, operation::all_to_all, options, [&](const Translated& call) {
        call.deliver(
            all_to_all(call.group, call.view(input), call.output(output), call.per_rank(lengths), call.options),
            output);
    });
}

lockstep_status lockstep_gather(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                lockstep_root root, const lockstep_options* options) {
    return run(group, operation::gather, options, [&](const Translated& call) {
        call.deliver(gather(call.group, call.view(input), root_from(root), call.output(output), call.options), output);
    });
}

lockstep_status lockstep_all_gather(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                    const lockstep_options* options) {
    return run(group, operation::all_gather, options, [&](const Translated& call) {
        call.deliver(all_gather(call.group, call.view(input), call.output(output), call.options), output);
    });
}

lockstep_status lockstep_all_reduce_indexed(const lockstep_group* group, const DLTensor* buffer,
                                            const DLTensor* indices, lockstep_op op, const lockstep_options* options) {
    return run(group, operation::all_reduce_indexed, options, [&](const Translated& call) {
        all_reduce_indexed(call.group, call.view(buffer), call.view(indices), op_from(op), call.options);
    });
}

lockstep_status lockstep_all_reduce_ragged(const lockstep_group* group, const DLTensor* input, lockstep_output* output,
                                           lockstep_op op, const lockstep_options* options) {
    return run(group, operation::all_reduce_ragged, options, [&](const Translated& call) {
        call.deliver(all_reduce_ragged(call.group, call.view(input), op_from(op), call.output(output), call.options),
                     output);
    });
}

lockstep_status lockstep_agree(const lockstep_group* group, void* value, size_t bytes, lockstep_root root,
                               const lockstep_options* options) {
    return run(group, operation::agree, options, [&](const Translated& call) {
        agree_in_place(call.group, value, bytes, root_from(root), call.options);
    });
}

lockstep_status lockstep_agree_on_bytes(const lockstep_group* group, const void* value, size_t bytes, void** agreed,
                                        size_t* agreed_bytes, lockstep_root root, const lockstep_options* options) {
    return run(group, operation::agree, options, [&](const Translated& call) {
        call.checked([&] {
            if ((bytes > 0 && !value) || !agreed || !agreed_bytes)
                reject("the value or the place for the result is NULL");
        });
        *agreed = nullptr;
        *agreed_bytes = 0;
        if (!call.group.is_member()) return;
        const std::string_view own{static_cast<const char*>(value), bytes};
        const std::string common = agree(call.group, own, root_from(root), call.options);
        *agreed = std::malloc(common.size() + 1);
        if (!*agreed) throw std::bad_alloc{};
        *agreed_bytes = common.copy(static_cast<char*>(*agreed), common.size());
    });
}

lockstep_status lockstep_grid_create(const lockstep_group* group, const lockstep_grid_description* description,
                                     const lockstep_output* storage, lockstep_grid** grid,
                                     const lockstep_options* options) {
    return run(group, operation::grid_create, options, [&](const Translated& call) {
        const Dtype dtype = call.checked([&] {
            if (!description || !grid) reject("the description or the place for the grid is NULL");
            return dtype_from_dlpack(description->dtype);
        });
        const DLDevice device = static_cast<int>(description->device.device_type) == 0 ? cpu : description->device;
        const GridOptions layout{description->overlap, description->periodic != 0, device, call.options};
        *grid = new lockstep_grid{
            {call.group}, Grid{call.group, std::to_array(description->shape), dtype, layout, call.output(storage)}};
    });
}

void lockstep_grid_free(lockstep_grid* grid) { delete grid; }
DLTensor lockstep_grid_local(const lockstep_grid* grid) { return grid->grid.local().dlpack(); }
int64_t lockstep_grid_first_plane(const lockstep_grid* grid) { return grid->grid.first_plane(); }
int64_t lockstep_grid_planes(const lockstep_grid* grid) { return grid->grid.planes(); }

lockstep_status lockstep_grid_scatter(lockstep_grid* grid, const DLTensor* whole, lockstep_root root,
                                      const lockstep_options* options) {
    return run(&grid->members, operation::grid_scatter, options, [&](const Translated& call) {
        grid->grid.set_call_options(call.options);
        grid->grid.scatter(call.view(whole), root_from(root));
    });
}

lockstep_status lockstep_grid_synchronize(lockstep_grid* grid, const lockstep_options* options) {
    return run(&grid->members, operation::grid_synchronize, options, [&](const Translated& call) {
        grid->grid.set_call_options(call.options);
        grid->grid.synchronize();
    });
}

lockstep_status lockstep_grid_gather(lockstep_grid* grid, lockstep_output* output, lockstep_root root,
                                     const lockstep_options* options) {
    return run(&grid->members, operation::grid_gather, options, [&](const Translated& call) {
        grid->grid.set_call_options(call.options);
        call.deliver(grid->grid.gather(root_from(root), call.output(output)), output);
    });
}
