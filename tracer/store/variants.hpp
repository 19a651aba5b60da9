#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/fingerprint.hpp"
#include "model/number_set.hpp"
#include "store/digits.hpp"

// A variant is a context that differs from an earlier one, its base, only in sizes: counts, count vectors and the first
// length of its arrays. Variants are stored many to a row, without fingerprints of their own, since a job may have a
// new one for every call.
namespace lockstep::store {

struct Variant {
    // The first three are about the rank's input, or its only buffer.
    enum Column : uint8_t {
        count,
        bytes,
        length,  // 0 if the shape starts with the count, and else one more than what it starts with
        recv_count,
        recv_length,
        base_distance,  // in contexts; 0 in a line that holds no variant
        columns
    };

    // Nothing if the call's sizes cannot be told apart from the rest, or are better stored once for all ranks.
    [[nodiscard]] static std::optional<Variant> of(const Fingerprint& call);
    // Equal for calls that may be variants of one another. Only for those that have a Variant.
    [[nodiscard]] static uint64_t family_of(Fingerprint call);
    // Throws Damage.
    [[nodiscard]] Fingerprint applied_to(Fingerprint base) const;

    std::array<uint64_t, columns> numbers{};
    std::string vectors;  // the encoded count vectors; empty if no side has one
};

// Adds to one process's rows of the table `variants`.
class VariantWriter {
public:
    VariantWriter(Database& database, int64_t process) : database_{database}, process_{process} {}

    // Contexts must ascend.
    void append(int64_t context, Variant variant);
    void flush();

private:
    Database& database_;
    int64_t process_;
    int64_t first_context_ = 0;
    std::vector<Variant> lines_;
    std::array<uint64_t, Variant::columns> largest_{};
    size_t vector_bytes_ = 0;
};

// Throws Damage. It is quickest for contexts that lie close together.
class VariantReader {
public:
    VariantReader(Database& database, int64_t process) : database_{database}, process_{process} {}

    // Nothing if the context is no variant.
    [[nodiscard]] std::optional<Variant> find(int64_t context);

private:
    void read_row_near(int64_t context);

    Database& database_;
    int64_t process_;
    NumberSet::Run known_;  // the contexts of the row below, and those between it and the next row
    DigitTable numbers_;
    std::vector<std::string> vectors_;
};

// Removes a process's rows that hold no other contexts than these.
void remove_variants(Database& database, int64_t process, NumberSet::Run contexts);

}  // namespace lockstep::store
