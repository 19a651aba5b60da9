#include "formats/npy.hpp"

#include <fmt/format.h>

#include <bit>

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

// numpy.load refuses a header of over 10,000 bytes.
constexpr size_t longest_description = 9000;

bool is_widened(Dtype dtype) {
    return dtype == Dtype::float8_e4m3 || dtype == Dtype::float8_e5m2 || dtype == Dtype::bfloat16 ||
           dtype == Dtype::complex32;
}

std::string description_of(Dtype dtype) {
    if (dtype == Dtype::int128) return "[('low', '<u8'), ('high', '<i8')]";
    if (is_widened(dtype)) return fmt::format("'|V{}'", info(dtype).bytes);
    constexpr char letters[] = {'u', 'b', 'i', 'u', 'f', 'c'};  // by NumberKind
    return fmt::format("'{}{}{}'", info(dtype).bytes == 1 ? '|' : '<', letters[static_cast<size_t>(info(dtype).kind)],
                       info(dtype).bytes);
}

// Empty if it is too long.
std::string description_of_record(const ArrayLayout& layout) {
    std::string fields;
    int64_t count = 0;
    layout.for_each_field([&](int64_t, Dtype dtype, int64_t elements) {
        if (fields.size() > longest_description) return;
        fields += fmt::format("('f{}', {}{}), ", count++, description_of(dtype),
                              elements == 1 ? "" : fmt::format(", ({},)", elements));
    });
    return fields.size() > longest_description ? "" : "[" + fields + "]";
}

template <typename Value>
void write_array(const std::string& description, const std::vector<int64_t>& shape, const std::vector<Value>& data,
                 const TextSink& sink) {
    constexpr std::string_view magic_and_version{"\x93NUMPY\x01\x00", 8};
    constexpr size_t alignment = 64;
    std::string header = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({}{}), }}", description,
                                     fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
    const size_t before = magic_and_version.size() + sizeof(uint16_t);
    header.append(alignment - 1 - (before + header.size()) % alignment, ' ');
    header += '\n';
    sink(magic_and_version);
    sink(std::string{static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)});
    sink(header);
    sink({reinterpret_cast<const char*>(data.data()), data.size() * sizeof(Value)});
}

std::vector<float> widened(Dtype part, const std::vector<std::byte>& data) {
    std::vector<float> numbers;
    numbers.reserve(data.size() / info(part).bytes);
    for (size_t offset = 0; offset < data.size(); offset += info(part).bytes)
        numbers.push_back(static_cast<float>(load_number(part, &data[offset]).real()));
    return numbers;
}

}  // namespace

std::string write_npy(const RecordedArray& array, const TextSink& sink) {
    const ArrayLayout& layout = array.layout;
    const Dtype dtype = layout.dtype();
    const std::vector<std::byte> data = layout.in_index_order(array.packed);
    if (is_widened(dtype)) {
        const Dtype wide = dtype == Dtype::complex32 ? Dtype::complex64 : Dtype::float32;
        write_array(description_of(wide), layout.shape(), widened(real_part(dtype), data), sink);
        return fmt::format("NumPy has no {}, so it was written as {}, which holds the same values.", info(dtype).name,
                           info(wide).name);
    }
    if (dtype == Dtype::mixed) {
        if (const std::string record = description_of_record(layout); !record.empty()) {
            write_array(record, {layout.shape().begin(), layout.shape().end() - 1}, data, sink);
            return "";
        }
        write_array(description_of(Dtype::byte), {std::ssize(data)}, data, sink);
        return "A datatype has more fields than numpy.load takes, so its packed bytes were written as uint8.";
    }
    write_array(description_of(dtype), layout.shape(), data, sink);
    if (dtype == Dtype::int128) return "NumPy has no int128, so it was written as the fields low and high.";
    if (dtype == Dtype::unknown) return "The trace does not tell a buffer's dtype, so its bytes were written as uint8.";
    if (real_part(dtype) == Dtype::float128)
        return "Numbers of 16 bytes were written as C's long double. NumPy misreads Fortran's quadruple precision.";
    return "";
}

}  // namespace lockstep
