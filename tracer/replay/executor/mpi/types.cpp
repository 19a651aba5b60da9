#include "replay/executor/mpi/types.hpp"

#include <climits>
#include <map>
#include <vector>

#include "model/error.hpp"
#include "replay/plan/plan.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

// An operation's function is told nothing but the datatype's handle, so these are global.
std::map<uint64_t, MPI_Datatype> handles;
std::map<MPI_Datatype, DatatypePtr> descriptions;
std::vector<MPI_Datatype> own_types;
std::map<ReduceOp, MPI_Op> own_ops;

MPI_Datatype own(MPI_Datatype type) {
    MPI_Type_commit(&type);
    own_types.push_back(type);
    return type;
}

// The C names, which most programs use. A library may treat MPI_UNSIGNED_LONG and MPI_UINT64_T differently.
MPI_Datatype basic_type(Dtype dtype) {
    switch (dtype) {
        case Dtype::boolean: return MPI_C_BOOL;
        case Dtype::int8: return MPI_SIGNED_CHAR;
        case Dtype::int16: return MPI_SHORT;
        case Dtype::int32: return MPI_INT;
        case Dtype::int64: return MPI_LONG;
        case Dtype::uint8: return MPI_UNSIGNED_CHAR;
        case Dtype::uint16: return MPI_UNSIGNED_SHORT;
        case Dtype::uint32: return MPI_UNSIGNED;
        case Dtype::uint64: return MPI_UNSIGNED_LONG;
        case Dtype::float32: return MPI_FLOAT;
        case Dtype::float64: return MPI_DOUBLE;
        case Dtype::float128: return MPI_LONG_DOUBLE;
        case Dtype::complex64: return MPI_C_FLOAT_COMPLEX;
        case Dtype::complex128: return MPI_C_DOUBLE_COMPLEX;
        case Dtype::complex256: return MPI_C_LONG_DOUBLE_COMPLEX;
        case Dtype::packed: return MPI_PACKED;
        default: break;
    }
    if (!is_foreign_to_mpi(dtype)) return MPI_BYTE;
    MPI_Datatype bytes = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(info(dtype).bytes, MPI_BYTE, &bytes);
    return own(bytes);
}

MPI_Datatype pair_type(Dtype value, Dtype index) {
    if (index == Dtype::float32) return MPI_2REAL;
    if (index == Dtype::float64) return MPI_2DOUBLE_PRECISION;
    switch (value) {
        case Dtype::int16: return MPI_SHORT_INT;
        case Dtype::int64: return MPI_LONG_INT;
        case Dtype::float32: return MPI_FLOAT_INT;
        case Dtype::float64: return MPI_DOUBLE_INT;
        case Dtype::float128: return MPI_LONG_DOUBLE_INT;
        default: return MPI_2INT;
    }
}

int as_int(int64_t value) {
    if (value >= INT_MIN && value <= INT_MAX) return static_cast<int>(value);
    throw Error{
        "a datatype with a count of over 32 bits cannot be rebuilt; --set dtype=NAME passes its plain elements"};
}

std::vector<int> as_ints(const std::vector<int64_t>& values) {
    std::vector<int> ints;
    ints.reserve(values.size());
    for (const int64_t value : values) ints.push_back(as_int(value));
    return ints;
}

MPI_Datatype derived_type(const Datatype& type) {
    std::vector<MPI_Datatype> children;
    children.reserve(type.children.size());
    for (const DatatypePtr& child : type.children) children.push_back(mpi_type(child));
    const std::vector<int> lengths = as_ints(type.lengths);
    const std::vector<MPI_Aint> displacements{type.displacements.begin(), type.displacements.end()};
    const int blocks = as_int(std::ssize(lengths));
    MPI_Datatype made = MPI_DATATYPE_NULL;
    int status = MPI_SUCCESS;
    if (type.combiner == Combiner::vector) {
        status = MPI_Type_create_hvector(as_int(type.count), lengths[0], type.stride, children[0], &made);
    } else if (type.combiner == Combiner::indexed) {
        status = MPI_Type_create_hindexed(blocks, lengths.data(), displacements.data(), children[0], &made);
    } else if (type.combiner == Combiner::structure) {
        status = MPI_Type_create_struct(blocks, lengths.data(), displacements.data(), children.data(), &made);
    } else if (type.combiner == Combiner::subarray) {
        status =
            MPI_Type_create_subarray(blocks, as_ints(type.sizes).data(), lengths.data(), as_ints(type.starts).data(),
                                     type.fortran_order ? MPI_ORDER_FORTRAN : MPI_ORDER_C, children[0], &made);
    } else if (type.combiner != Combiner::duplicate) {
        status = MPI_Type_contiguous(as_int(type.count), children[0], &made);
    } else if (type.bounds == type.children[0]->bounds) {
        status = MPI_Type_dup(children[0], &made);
    } else {
        status = MPI_Type_create_resized(children[0], type.bounds.lower, type.bounds.extent, &made);
    }
    if (status != MPI_SUCCESS) throw Error{"this MPI refuses one of the recorded datatypes; try the other with --mpi"};

    // Libraries differ in how they pad.
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(made, &lower, &extent);
    if (Bounds{lower, extent} != type.bounds) {
        MPI_Type_create_resized(own(made), type.bounds.lower, type.bounds.extent, &made);
    }
    return own(made);
}

template <ReduceOp op>
void combine_items(void* in, void* inout, int* count, MPI_Datatype* handle) {
    for_each_run(*descriptions.at(*handle), *count, [&](int64_t offset, Dtype dtype, int64_t elements) {
        combine(op, dtype, static_cast<std::byte*>(in) + offset, static_cast<std::byte*>(inout) + offset, elements);
    });
}

MPI_Op own_op(ReduceOp op) {
    const auto [entry, is_new] = own_ops.try_emplace(op, MPI_OP_NULL);
    if (!is_new) return entry->second;
    MPI_User_function* function = combine_items<ReduceOp::max>;
    if (op == ReduceOp::sum || op == ReduceOp::mean) function = combine_items<ReduceOp::sum>;
    if (op == ReduceOp::prod) function = combine_items<ReduceOp::prod>;
    if (op == ReduceOp::min) function = combine_items<ReduceOp::min>;
    MPI_Op_create(function, 1, &entry->second);
    return entry->second;
}

}  // namespace

MPI_Datatype mpi_type(const DatatypePtr& type) {
    if (!type) return MPI_DATATYPE_NULL;
    if (const auto known = handles.find(type->identity); known != handles.end()) return known->second;
    MPI_Datatype handle = type->derived() ? derived_type(*type)
                          : type->combiner == Combiner::pair
                              ? pair_type(type->children[0]->dtype, type->children[1]->dtype)
                              : basic_type(type->dtype);
    descriptions.emplace(handle, type);
    return handles[type->identity] = handle;
}

MPI_Op mpi_op(const Fingerprint& call) {
    if (needs_own_operation(call)) return own_op(call.reduce_op);
    switch (call.reduce_op) {
        case ReduceOp::sum:
        case ReduceOp::mean: return MPI_SUM;
        case ReduceOp::prod: return MPI_PROD;
        case ReduceOp::min: return MPI_MIN;
        case ReduceOp::max: return MPI_MAX;
        case ReduceOp::land: return MPI_LAND;
        case ReduceOp::lor: return MPI_LOR;
        case ReduceOp::lxor: return MPI_LXOR;
        case ReduceOp::band: return MPI_BAND;
        case ReduceOp::bor: return MPI_BOR;
        case ReduceOp::bxor: return MPI_BXOR;
        case ReduceOp::minloc: return MPI_MINLOC;
        case ReduceOp::maxloc: return MPI_MAXLOC;
        default: return MPI_OP_NULL;
    }
}

void free_types_and_ops() {
    for (MPI_Datatype& type : own_types) MPI_Type_free(&type);
    for (auto& [op, handle] : own_ops) MPI_Op_free(&handle);
}

}  // namespace lockstep::replay
