#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

using Lines = std::vector<std::string>;

// An array in a reproducer. The strings here and below are expressions, which may depend on the rank.
struct ArrayCode {
    std::string name;
    Dtype dtype = Dtype::byte;
    int64_t elements = 0;  // on the rank that has the most
    int64_t origin = 0;    // the element that offsets count from
    std::string shape;     // a list; empty unless the trace knows the shapes
    std::string strides;   // a list; empty if all ranks have C order
    std::string order;     // "C" or "F" in quotes, along with the strides
    size_t axes = 0;
};

// One side of a call.
struct SideCode {
    std::string buffer;
    std::string in_place_if;  // a condition, where only some ranks pass MPI_IN_PLACE
    std::string count;
    std::string displacements;  // with a count vector, unless the operation has none
    std::string type;
};

struct CallCode {
    Op op = Op::barrier;
    Form form = Form::blocking;
    std::string title;  // safe in a string literal
    std::string comm;
    std::string request;
    SideCode send;
    SideCode recv;
    std::string shares;  // of Reduce_scatter
    bool large = false;  // a count needs more than 32 bits
    std::string reduce_op;
    std::string root;
    std::string colour;  // of a constructor
};

// A send or a receive.
struct MessageCode {
    std::string function;  // "Isend"
    bool receives = false;
    bool large = false;
    std::string comm;
    std::string request;  // empty if it blocks
    SideCode data;
    std::string peer;
    std::string tag;
};

// A rank's neighbours in a graph, in one direction.
struct NeighborsCode {
    std::string count;
    std::string ranks;
};

struct GraphCode {
    NeighborsCode sources;
    NeighborsCode destinations;
};

// How one language says the things that a reproducer does. Statements come without indentation.
class Dialect {
public:
    virtual ~Dialect() = default;

    // MPI_NAME, given NAME.
    [[nodiscard]] virtual std::string constant(const std::string& name) const = 0;
    [[nodiscard]] virtual std::string null_buffer() const = 0;
    [[nodiscard]] virtual std::string list(const Lines& items, const std::string& c_type) const = 0;
    [[nodiscard]] virtual std::string either(const std::string& condition, const std::string& yes,
                                             const std::string& no) const = 0;
    [[nodiscard]] virtual std::string rank_is_among(const std::vector<int32_t>& ranks) const = 0;
    [[nodiscard]] virtual std::string comment(const std::string& text) const = 0;
    [[nodiscard]] virtual Lines only_if(const std::string& condition, const Lines& body) const = 0;

    // A list for each rank, which `name[rank]` then gives.
    [[nodiscard]] virtual Lines table(const std::string& name, const std::vector<Lines>& rows,
                                      const std::string& c_type) const = 0;
    [[nodiscard]] virtual Lines datatype(const std::string& name, const Datatype& type, const Lines& children,
                                         bool resize) const = 0;
    // `colour` and `key` are as for Comm_split.
    [[nodiscard]] virtual Lines communicator(const std::string& name, const PlannedComm& comm,
                                             const std::string& colour, const std::string& key,
                                             const std::optional<GraphCode>& graph) const = 0;
    [[nodiscard]] virtual std::string user_operation() = 0;

    [[nodiscard]] virtual Lines array(const ArrayCode& array) = 0;
    // What must come right before a call that is passed the array.
    [[nodiscard]] virtual Lines annotation(const ArrayCode& array) = 0;
    [[nodiscard]] virtual std::string fill(const ArrayCode& array) = 0;
    [[nodiscard]] virtual std::string assign(const ArrayCode& array, const Lines& values) const = 0;
    [[nodiscard]] virtual std::string show(const ArrayCode& array) = 0;

    [[nodiscard]] virtual Lines request(const std::string& name) const = 0;
    [[nodiscard]] virtual std::string call(const CallCode& call) = 0;
    [[nodiscard]] virtual std::string start(const std::string& request, const std::string& title) const = 0;
    [[nodiscard]] virtual std::string wait(const std::string& request, const std::string& title) const = 0;
    [[nodiscard]] virtual std::string post(const MessageCode& end) const = 0;
    // Gives MPI room for buffered sends.
    [[nodiscard]] virtual std::string attach_buffer(int32_t bytes) const = 0;

    // The whole file, with only the helpers that the body uses.
    [[nodiscard]] virtual std::string program(const Lines& heading, int32_t ranks, const Lines& body) const = 0;
};

[[nodiscard]] std::unique_ptr<Dialect> c_dialect();
[[nodiscard]] std::unique_ptr<Dialect> python_dialect();

// What a reproducer uses for a dtype. One that MPI lacks becomes another of the same width.
struct DtypeCode {
    std::string_view mpi;
    std::string_view c;
    std::string_view numpy;
};
[[nodiscard]] DtypeCode dtype_code(Dtype dtype);

[[nodiscard]] std::string joined(const Lines& items, std::string_view separator = ", ");
[[nodiscard]] std::string indented(const Lines& lines);

template <typename Integer>
[[nodiscard]] Lines as_text(const std::vector<Integer>& numbers) {
    Lines items;
    for (const Integer number : numbers) items.push_back(std::to_string(number));
    return items;
}

}  // namespace lockstep::replay
