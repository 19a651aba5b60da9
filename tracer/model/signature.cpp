#include "model/signature.hpp"

#include <limits>

#include "model/hash.hpp"

namespace lockstep {
namespace {

// The hash is the polynomial sum of element[i] * base^i over the integers modulo a prime.
constexpr uint64_t prime = (uint64_t{1} << 61) - 1;
constexpr uint64_t base = 0x0b5ad4eceda1ce2b;

uint64_t multiply(uint64_t left, uint64_t right) {
    __extension__ using Wide = unsigned __int128;
    const Wide product = static_cast<Wide>(left) * right;
    return (static_cast<uint64_t>(product & prime) + static_cast<uint64_t>(product >> 61)) % prime;
}

uint64_t base_to_the(int64_t exponent) {
    uint64_t result = 1;
    for (uint64_t square = base; exponent > 0; exponent /= 2, square = multiply(square, square)) {
        if (exponent % 2 == 1) result = multiply(result, square);
    }
    return result;
}

// Counts come from faulty programs, so sizes saturate.
constexpr int64_t largest = std::numeric_limits<int64_t>::max();
int64_t capped_sum(int64_t left, int64_t right) { return __builtin_add_overflow(left, right, &left) ? largest : left; }
int64_t capped_product(int64_t left, int64_t right) {
    return __builtin_mul_overflow(left, right, &left) ? largest : left;
}

}  // namespace

Signature Signature::of(Dtype dtype) {
    return {.hash = hash_of(dtype) % prime, .elements = 1, .bytes = info(dtype).bytes, .dtype = dtype};
}

Signature Signature::times(int64_t count) const {
    if (count <= 0 || elements == 0) return {};
    Signature result{
        .elements = capped_product(elements, count), .bytes = capped_product(bytes, count), .dtype = dtype};
    uint64_t piece = hash;
    for (uint64_t shift = base_to_the(elements); count > 0; count /= 2, shift = multiply(shift, shift)) {
        if (count % 2 == 1) result.hash = (piece + multiply(shift, result.hash)) % prime;
        piece = (piece + multiply(shift, piece)) % prime;
    }
    return result;
}

Signature Signature::followed_by(const Signature& next) const {
    if (elements == 0) return next;
    if (next.elements == 0) return *this;
    return {.hash = (hash + multiply(base_to_the(elements), next.hash)) % prime,
            .elements = capped_sum(elements, next.elements),
            .bytes = capped_sum(bytes, next.bytes),
            .dtype = dtype == next.dtype ? dtype : Dtype::mixed};
}

}  // namespace lockstep
