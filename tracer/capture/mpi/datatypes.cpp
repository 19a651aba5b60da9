#include "capture/mpi/datatypes.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/handles.hpp"
#include "capture/mpi/lasting.hpp"
#include "capture/mpi/probes.hpp"
#include "model/error.hpp"

namespace lockstep::capture {
namespace {

Lasting<HandleMap<DatatypePtr>> lasting_known_types;
auto& known_types = lasting_known_types.value;

Dtype dtype_of(NumberKind kind, int64_t bytes) {
    if (kind == NumberKind::floating && bytes == 2) return Dtype::float16;
    for (size_t row = 0; row < dtype_count; ++row) {
        if (dtype_table[row].kind == kind && dtype_table[row].bytes == bytes) return static_cast<Dtype>(row);
    }
    return Dtype::unknown;
}

// Predefined types go by name, because which of their handles exist depends on how MPI was built. The first match wins.
constexpr std::pair<std::string_view, NumberKind> name_parts[] = {
    {"COMPLEX", NumberKind::complex},
    {"BOOL", NumberKind::boolean},
    {"UNSIGNED", NumberKind::unsigned_integer},
    {"UINT", NumberKind::unsigned_integer},
    {"FLOAT", NumberKind::floating},
    {"DOUBLE", NumberKind::floating},
    {"REAL", NumberKind::floating},
    {"DBL", NumberKind::floating},
    {"INT", NumberKind::signed_integer},
    {"LONG", NumberKind::signed_integer},
    {"SHORT", NumberKind::signed_integer},
    {"CHAR", NumberKind::signed_integer},
    {"LOGICAL", NumberKind::signed_integer},
    {"OFFSET", NumberKind::signed_integer},
    {"COUNT", NumberKind::signed_integer},
};

Dtype dtype_from_name(std::string_view name, int64_t bytes) {
    if (name == "MPI_BYTE") return Dtype::byte;
    if (name == "MPI_PACKED") return Dtype::packed;
    if (name.ends_with("BFLOAT16")) return Dtype::bfloat16;
    for (const auto& [part, kind] : name_parts) {
        if (name.starts_with("MPI") && name.find(part) != std::string_view::npos) return dtype_of(kind, bytes);
    }
    return Dtype::unknown;
}

DatatypePtr unknown_bytes(int64_t bytes, Bounds bounds) {
    return make_datatype({.combiner = Combiner::opaque, .count = bytes, .children = {basic_datatype(Dtype::unknown)}},
                         bounds);
}

DatatypePtr basic_or_unknown(Dtype dtype, int64_t bytes, Bounds bounds) {
    return dtype == Dtype::unknown ? unknown_bytes(bytes, bounds) : basic_datatype(dtype);
}

DatatypePtr pair_of(Dtype first, Dtype second, Bounds bounds) {
    return make_datatype({.combiner = Combiner::pair,
                          .lengths = {1, 1},
                          .displacements = {0, std::max(info(first).bytes, info(second).bytes)},
                          .children = {basic_datatype(first), basic_datatype(second)}},
                         bounds);
}

DatatypePtr decode_predefined(MPI_Datatype handle, int64_t bytes, Bounds bounds) {
    std::array<char, 4 * MPI_MAX_OBJECT_NAME> text{};
    int length = 0;
    PMPI_Type_get_name(handle, text.data(), &length);
    const std::string_view name = text.data();
    if (name.starts_with("MPI_2")) {
        const Dtype half = dtype_from_name(name, bytes / 2);
        return pair_of(half, half, bounds);
    }
    if (name.ends_with("_INT") && name != "MPI_INT" && name != "MPI_LONG_LONG_INT") {
        return pair_of(dtype_from_name(name, bytes - static_cast<int64_t>(sizeof(int))), Dtype::int32, bounds);
    }
    if (bytes == 0) return make_datatype({.combiner = Combiner::contiguous, .children = {basic_datatype(Dtype::byte)}});
    return basic_or_unknown(dtype_from_name(name, bytes), bytes, bounds);
}

// The arguments of a datatype's constructor (MPI-4.1 5.1.13), to be taken in the order of its parameters.
class Contents {
public:
    explicit Contents(MPI_Datatype handle, bool envelope_only = false) {
        using Envelope = int(MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*);
        using Read =
            int(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, MPI_Count*, MPI_Datatype*);
        static auto* const large_envelope = optional_function<Envelope>("PMPI_Type_get_envelope_c");
        static auto* const large_read = optional_function<Read>("PMPI_Type_get_contents_c");
        std::array<MPI_Count, 4> sizes{};
        auto& [integers, addresses, counts, types] = sizes;
        if (large_envelope != nullptr) {
            large_envelope(handle, &integers, &addresses, &counts, &types, &combiner);
        } else {
            std::array<int, 3> narrow{};
            PMPI_Type_get_envelope(handle, narrow.data(), &narrow[1], &narrow[2], &combiner);
            sizes = {narrow[0], narrow[1], 0, narrow[2]};
        }
        if (envelope_only || combiner == MPI_COMBINER_NAMED) return;
        integers_.resize(integers);
        addresses_.resize(addresses);
        counts_.resize(counts);
        std::vector<MPI_Datatype> handles(types);
        const int code = large_read != nullptr
                             ? large_read(handle, integers, addresses, counts, types, integers_.data(),
                                          addresses_.data(), counts_.data(), handles.data())
                             : PMPI_Type_get_contents(handle, integers, addresses, types, integers_.data(),
                                                      addresses_.data(), handles.data());
        if (code != MPI_SUCCESS) throw Error{"MPI does not describe a datatype"};
        children = std::move(handles);
    }
    ~Contents() {
        for (MPI_Datatype& child : children) {
            if (!Contents{child, true}.predefined()) PMPI_Type_free(&child);
        }
    }
    Contents(const Contents&) = delete;
    Contents& operator=(const Contents&) = delete;

    [[nodiscard]] bool predefined() const {
        return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
               combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
    }
    int64_t integer() { return integers_.at(next_integer_++); }
    // A large-count constructor has its counts and addresses in one array.
    int64_t count() { return counts_.empty() ? integer() : counts_.at(next_count_++); }
    int64_t address() { return counts_.empty() ? addresses_.at(next_address_++) : count(); }
    std::vector<int64_t> several(int64_t length, int64_t (Contents::*take)(), int64_t scale = 1) {
        std::vector<int64_t> values(length);
        for (int64_t& value : values) value = (this->*take)() * scale;
        return values;
    }

    int combiner = MPI_COMBINER_NAMED;
    std::vector<MPI_Datatype> children;

private:
    std::vector<int> integers_;
    std::vector<MPI_Aint> addresses_;
    std::vector<MPI_Count> counts_;
    size_t next_integer_ = 0;
    size_t next_address_ = 0;
    size_t next_count_ = 0;
};

void read_blocks(Contents& contents, Datatype& type) {
    const int how = contents.combiner;
    const int64_t blocks = contents.count();
    type.combiner = how == MPI_COMBINER_STRUCT ? Combiner::structure : Combiner::indexed;
    if (how == MPI_COMBINER_INDEXED_BLOCK || how == MPI_COMBINER_HINDEXED_BLOCK) {
        type.lengths.assign(blocks, contents.count());
    } else {
        type.lengths = contents.several(blocks, &Contents::count);
    }
    if (how == MPI_COMBINER_INDEXED || how == MPI_COMBINER_INDEXED_BLOCK) {
        type.displacements = contents.several(blocks, &Contents::count, type.children.at(0)->bounds.extent);
    } else {
        type.displacements = contents.several(blocks, &Contents::address);
    }
}

void read_layout(Contents& contents, Datatype& type, int64_t bytes) {
    switch (contents.combiner) {
        case MPI_COMBINER_DUP:
        case MPI_COMBINER_RESIZED: type.combiner = Combiner::duplicate; break;
        case MPI_COMBINER_CONTIGUOUS:
            type.combiner = Combiner::contiguous;
            type.count = contents.count();
            break;
        case MPI_COMBINER_VECTOR:
        case MPI_COMBINER_HVECTOR:
            type.combiner = Combiner::vector;
            type.count = contents.count();
            type.lengths = {contents.count()};
            type.stride = contents.combiner == MPI_COMBINER_HVECTOR
                              ? contents.address()
                              : contents.count() * type.children.at(0)->bounds.extent;
            break;
        case MPI_COMBINER_INDEXED:
        case MPI_COMBINER_HINDEXED:
        case MPI_COMBINER_INDEXED_BLOCK:
        case MPI_COMBINER_HINDEXED_BLOCK:
        case MPI_COMBINER_STRUCT: read_blocks(contents, type); break;
        case MPI_COMBINER_SUBARRAY: {
            type.combiner = Combiner::subarray;
            const int64_t axes = contents.integer();
            type.sizes = contents.several(axes, &Contents::count);
            type.lengths = contents.several(axes, &Contents::count);
            type.starts = contents.several(axes, &Contents::count);
            type.fortran_order = contents.integer() == MPI_ORDER_FORTRAN;
            break;
        }
        default:
            type.combiner = Combiner::opaque;
            type.count = bytes / std::max<int64_t>(type.children.at(0)->signature.bytes, 1);
    }
}

// MPICH keeps an address where a freed type had its size, and crashes if asked how that type was made.
bool has_been_freed(MPI_Datatype handle, MPI_Count bytes) {
    constexpr MPI_Count like_an_address = MPI_Count{1} << 40;
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    return bytes > like_an_address && PMPI_Type_get_true_extent_x(handle, &lower, &extent) == MPI_SUCCESS &&
           bytes > extent;
}

DatatypePtr decode(MPI_Datatype handle) {
    MPI_Count bytes = 0;
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    if (PMPI_Type_size_x(handle, &bytes) != MPI_SUCCESS || has_been_freed(handle, bytes)) return nullptr;
    PMPI_Type_get_extent_x(handle, &lower, &extent);
    const Bounds bounds{lower, extent};
    try {
        Contents contents{handle};
        if (contents.combiner == MPI_COMBINER_NAMED) return decode_predefined(handle, bytes, bounds);
        if (contents.predefined()) {
            const NumberKind kind = contents.combiner == MPI_COMBINER_F90_REAL      ? NumberKind::floating
                                    : contents.combiner == MPI_COMBINER_F90_COMPLEX ? NumberKind::complex
                                                                                    : NumberKind::signed_integer;
            return basic_or_unknown(dtype_of(kind, bytes), bytes, bounds);
        }
        Datatype type;
        for (size_t block = 0; block < contents.children.size(); ++block) {
            const bool repeated = block > 0 && contents.children[block] == contents.children[block - 1];
            type.children.push_back(repeated ? type.children.back() : decode(contents.children[block]));
            if (!type.children.back()) return unknown_bytes(bytes, bounds);
        }
        read_layout(contents, type, bytes);
        DatatypePtr decoded = make_datatype(std::move(type), bounds);
        if (decoded->signature.bytes == bytes) return decoded;
    } catch (const std::exception&) {
        // Its size alone still allows most checks.
    }
    return unknown_bytes(bytes, bounds);
}

int forget_type(MPI_Datatype handle, int /*key*/, void* /*value*/, void* /*extra*/) {
    known_types.erase(handle);
    return MPI_SUCCESS;
}

// An attribute is deleted however the type is freed, so no hook is needed for that.
void forget_when_freed(MPI_Datatype handle) {
    static const int key = [] {
        int created = MPI_KEYVAL_INVALID;
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget_type, &created, nullptr);
        return created;
    }();
    PMPI_Type_set_attr(handle, key, nullptr);
}

}  // namespace

DatatypePtr find_datatype(MPI_Datatype handle) {
    if (handle == MPI_DATATYPE_NULL) return nullptr;
    if (DatatypePtr known = known_types.find(handle)) return known;
    if (!may_be_handle(HandleKind::datatype, to_word(handle))) return nullptr;
    const ErrorsReturn tolerant;
    DatatypePtr decoded = decode(handle);
    if (!decoded) return nullptr;
    if (!Contents{handle, true}.predefined()) forget_when_freed(handle);
    known_types.insert(handle, decoded);
    return decoded;
}

ReduceOp reduce_op_of(MPI_Op op) {
    static const std::pair<MPI_Op, ReduceOp> predefined[] = {
        {MPI_SUM, ReduceOp::sum},         {MPI_PROD, ReduceOp::prod},       {MPI_MIN, ReduceOp::min},
        {MPI_MAX, ReduceOp::max},         {MPI_LAND, ReduceOp::land},       {MPI_LOR, ReduceOp::lor},
        {MPI_LXOR, ReduceOp::lxor},       {MPI_BAND, ReduceOp::band},       {MPI_BOR, ReduceOp::bor},
        {MPI_BXOR, ReduceOp::bxor},       {MPI_MINLOC, ReduceOp::minloc},   {MPI_MAXLOC, ReduceOp::maxloc},
        {MPI_OP_NULL, ReduceOp::invalid}, {MPI_REPLACE, ReduceOp::invalid}, {MPI_NO_OP, ReduceOp::invalid},
    };
    for (const auto& [handle, meaning] : predefined) {
        if (handle == op) return meaning;
    }
    return may_be_handle(HandleKind::operation, to_word(op)) ? ReduceOp::user : ReduceOp::invalid;
}

}  // namespace lockstep::capture
