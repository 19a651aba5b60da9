#include "store/variants.hpp"

#include <algorithm>

#include "model/hash.hpp"
#include "store/chunk.hpp"
#include "store/count_vector.hpp"
#include "store/rows.hpp"

namespace lockstep::store {
namespace {

bool is_size(std::optional<int64_t> number) { return number && *number >= 0 && *number < largest_number; }

// Returns false for a side whose sizes the columns cannot hold.
bool measure(const Buffer& side, uint64_t& count, uint64_t& length) {
    const std::optional<int64_t> total = side.total_count();
    const std::optional<std::vector<int64_t>> shape = side.shape();
    if (!is_size(total) || !shape || shape->empty() || !is_size(shape->front())) return false;
    count = total.value_or(0);
    length = shape->front() == total ? 0 : shape->front() + 1;
    return true;
}

void resize(Buffer& side, uint64_t count, uint64_t length, std::shared_ptr<const PeerBlocks> blocks) {
    if (side.blocks) {
        side.blocks = std::move(blocks);
    } else {
        side.count = static_cast<int64_t>(count);
    }
    if (!side.tensor || side.tensor->shape.empty()) return;
    Tensor tensor = *side.tensor;
    tensor.shape.front() = static_cast<int64_t>(length == 0 ? count : length - 1);
    side.tensor = std::make_shared<const Tensor>(std::move(tensor));
}

int64_t checksum_of(int64_t first_context, const DigitTable& numbers) {
    return static_cast<int32_t>(hash_of(first_context, numbers.checksum()));
}

}  // namespace

std::optional<Variant> Variant::of(const Fingerprint& call) {
    const Buffer* input = call.primary();
    Variant variant;
    auto& numbers = variant.numbers;
    // The view of messages, whose operation is unknown, reads whole contexts only.
    if (input == nullptr || call.op == Op::unknown || !measure(*input, numbers[count], numbers[length]) ||
        !is_size(input->bytes()) || (call.recv && !measure(*call.recv, numbers[recv_count], numbers[recv_length]))) {
        return std::nullopt;
    }
    numbers[bytes] = input->bytes().value_or(0);
    std::vector<CountVector> vectors;
    for (const std::optional<Buffer>* side : {&call.send, &call.recv}) {
        if (!*side || !(*side)->blocks) continue;
        const PeerBlocks& blocks = *(*side)->blocks;
        const auto has_type = [](const BlockRun& run) { return run.first.type != nullptr; };
        if (std::ranges::any_of(blocks.runs(), has_type)) return std::nullopt;
        vectors.push_back(CountVector::of(blocks));
    }
    // A lone vector, such as Allgatherv's, is usually the same on all ranks.
    constexpr size_t longest_lone_vector = 32;
    if (vectors.size() == 1 && vectors[0].runs > longest_lone_vector) return std::nullopt;
    if (!vectors.empty()) variant.vectors = spool::encode(vectors);
    return variant;
}

uint64_t Variant::family_of(Fingerprint call) {
    static const auto no_blocks = std::make_shared<const PeerBlocks>();
    uint64_t family = 0;
    for (std::optional<Buffer>* side : {&call.send, &call.recv}) {
        if (!*side) continue;
        // The view takes the other lengths from the base.
        const std::vector<int64_t> shape = (*side)->shape().value_or(std::vector<int64_t>{});
        for (size_t axis = 1; axis < shape.size(); ++axis) family = hash_of(family, side == &call.send, shape[axis]);
        resize(**side, 0, 0, no_blocks);
    }
    return hash_of(family, call.identity());
}

Fingerprint Variant::applied_to(Fingerprint base) const {
    const auto sides = vectors.empty() ? std::vector<CountVector>{} : spool::decode<std::vector<CountVector>>(vectors);
    size_t used = 0;
    const auto apply = [&](std::optional<Buffer>& side, Column count_column, Column length_column) {
        if (!side) return;
        if (side->blocks && used == sides.size()) throw Damage{"a count vector is missing"};
        resize(*side, numbers[count_column], numbers[length_column], side->blocks ? sides[used++].blocks() : nullptr);
    };
    apply(base.send, count, length);
    apply(base.recv, recv_count, recv_length);
    return base;
}

void VariantWriter::append(int64_t context, Variant variant) {
    // With the row's other columns, two rows fill a page.
    constexpr size_t bytes_in_row = 1990;
    constexpr int64_t most_empty_lines = 4;
    const auto widened = [&] {
        auto largest = largest_;
        for (size_t column = 0; column < largest.size(); ++column) {
            largest[column] = std::max(largest[column], variant.numbers[column]);
        }
        return largest;
    };
    const auto lines = static_cast<size_t>(context - first_context_ + 1);
    if (lines > std::min(lines_.size() + 1 + most_empty_lines, most_digit_lines) ||
        DigitLayout::fitting(widened()).bytes_for(lines) + lines + vector_bytes_ + variant.vectors.size() >
            bytes_in_row) {
        flush();
    }
    if (lines_.empty()) first_context_ = context;
    lines_.resize(context - first_context_);
    largest_ = widened();
    vector_bytes_ += variant.vectors.size();
    lines_.push_back(std::move(variant));
}

void VariantWriter::flush() {
    if (lines_.empty()) return;
    DigitTable numbers{DigitLayout::fitting(largest_), lines_.size()};
    std::vector<uint64_t> values(lines_.size());
    for (size_t column = 0; column < Variant::columns; ++column) {
        std::ranges::transform(lines_, values.begin(), [&](const Variant& line) { return line.numbers[column]; });
        numbers.write_column(column, values);
    }
    std::vector<std::string> vectors(vector_bytes_ > 0 ? lines_.size() : 0);
    for (size_t line = 0; line < vectors.size(); ++line) vectors[line] = std::move(lines_[line].vectors);
    database_.run("INSERT INTO variants VALUES(NULL, ?, ?, ?, ?, ?, ?, ?)",
                  {process_, first_context_, numbers.layout().packed(), numbers.lines(), Blob{numbers.bytes()},
                   checksum_of(first_context_, numbers), Blob{pack(vectors)}});
    lines_.clear();
    largest_ = {};
    vector_bytes_ = 0;
}

void VariantReader::read_row_near(int64_t context) {
    known_ = {0, database_
                     .number("SELECT min(first_context) FROM variants WHERE process = ? AND first_context > ?",
                             {process_, context})
                     .value_or(largest_number)};
    numbers_ = {};
    Rows row = database_.query(
        "SELECT first_context, layout, contexts, numbers, checksum, vectors FROM variants "
        "WHERE process = ? AND first_context <= ? ORDER BY first_context DESC",
        {process_, context});
    if (!row.next()) return;
    known_.first = row.integer(0, context);
    numbers_ = DigitTable::read(row, Variant::columns);
    if (row.integer() != checksum_of(known_.first, numbers_)) throw Damage{"some counts do not match their checksum"};
    vectors_ = unpack<decltype(vectors_)>(row.bytes());
}

std::optional<Variant> VariantReader::find(int64_t context) {
    if (context < known_.first || context >= known_.end) read_row_near(context);
    const auto line = static_cast<size_t>(context - known_.first);
    if (line >= numbers_.lines() || numbers_.at(line, Variant::base_distance) == 0) return std::nullopt;
    Variant variant;
    for (size_t column = 0; column < Variant::columns; ++column) {
        variant.numbers[column] = checked_sum(0, numbers_.at(line, column), largest_number);
    }
    if (line < vectors_.size()) variant.vectors = vectors_[line];
    return variant;
}

void remove_variants(Database& database, int64_t process, NumberSet::Run contexts) {
    database.run(
        "DELETE FROM variants WHERE process = ?1 AND first_context >= ?2 AND first_context < ?3 "
        "AND first_context + contexts <= ?3",
        {process, contexts.first, contexts.end});
}

}  // namespace lockstep::store
