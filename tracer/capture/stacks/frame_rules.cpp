#include "capture/stacks/frame_rules.hpp"

#include <dwarf.h>

#include <vector>

namespace lockstep::capture {
namespace {

using Kind = FrameRules::Rule::Kind;

uint64_t leb128(Cursor& in, bool has_sign) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64;) {
        const auto byte = in.get<uint8_t>();
        number |= uint64_t{byte & 0x7fU} << shift;
        shift += 7;
        if (byte < 0x80) return has_sign && (byte & 0x40) != 0 && shift < 64 ? number | ~uint64_t{0} << shift : number;
    }
    return number;
}
int64_t unsigned_number(Cursor& in) { return static_cast<int64_t>(leb128(in, false)); }
int64_t signed_number(Cursor& in) { return static_cast<int64_t>(leb128(in, true)); }

uintptr_t encoded_number(Cursor& in, uint8_t encoding) {
    switch (encoding & 0xf) {
        case DW_EH_PE_udata4: return in.get<uint32_t>();
        case DW_EH_PE_sdata4: return in.get<int32_t>();
        case DW_EH_PE_absptr:
        case DW_EH_PE_udata8:
        case DW_EH_PE_sdata8: return in.get<uint64_t>();
        default: in.failed = true; return 0;
    }
}

uintptr_t encoded_address(Cursor& in, uint8_t encoding) {
    const uintptr_t start = (encoding & 0x70) == DW_EH_PE_pcrel ? in.address : 0;
    return start + encoded_number(in, encoding);
}

// Returns where the block, which follows its length, starts.
uintptr_t skip_block(Cursor& in) {
    const uintptr_t start = in.address;
    const int64_t length = unsigned_number(in);
    in.address += length;
    return start;
}

// The description of the last function that starts at or before the instruction.
std::optional<uintptr_t> find_description(CheckedMemory& memory, uintptr_t frame_index, uintptr_t instruction) {
    struct Header {
        uint8_t version, frames_encoding, count_encoding, table_encoding;
    };
    struct Entry {
        int32_t function, description;
    };
    Cursor in{&memory, frame_index};
    const auto header = in.get<Header>();
    encoded_number(in, header.frames_encoding);
    uintptr_t above = encoded_number(in, header.count_encoding);
    if (in.failed || header.version != 1 || header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return std::nullopt;
    std::optional<uintptr_t> found;
    for (uintptr_t below = 0; below < above;) {
        const uintptr_t middle = below + (above - below) / 2;
        const std::optional<Entry> entry = memory.get<Entry>(in.address + middle * sizeof(Entry));
        if (!entry) return std::nullopt;
        if (frame_index + entry->function > instruction) {
            above = middle;
        } else {
            found = frame_index + entry->description;
            below = middle + 1;
        }
    }
    return found;
}

// What the descriptions of many functions share (a CIE).
struct Common {
    int64_t code_factor = 1;
    int64_t data_factor = 1;
    uint8_t address_encoding = DW_EH_PE_absptr;
    bool has_extra_data = false;
    bool returns_from_signal = false;
    uintptr_t end = 0;
};

// Leaves the cursor at the first instruction.
Common read_common(Cursor& in) {
    constexpr size_t most_letters = 8;
    Common common;
    const auto length = in.get<uint32_t>();
    common.end = in.address + length;
    in.address += sizeof(uint32_t) + 1;  // its id and version
    const std::string extras = in.memory->text(in.address, most_letters);
    in.address += extras.size() + 1;
    common.code_factor = unsigned_number(in);
    common.data_factor = signed_number(in);
    in.failed |= unsigned_number(in) != Registers::instruction;
    common.has_extra_data = extras.starts_with('z');
    if (!common.has_extra_data) return common;
    Cursor data{in.memory, skip_block(in)};
    unsigned_number(data);
    for (const char letter : extras) {
        if (letter == 'R') common.address_encoding = data.get<uint8_t>();
        if (letter == 'L') data.get<uint8_t>();
        if (letter == 'P') encoded_number(data, data.get<uint8_t>());
        if (letter == 'S') common.returns_from_signal = true;
    }
    return common;
}

// Runs the instructions that build a function's rules, as far as they are about the code up to one address.
class RuleMaker {
public:
    RuleMaker(const Common& common, uintptr_t function, uintptr_t instruction)
        : common_{common}, bytes_to_go_{static_cast<int64_t>(instruction - function)} {
        rules_.function = function;
        rules_.returns_from_signal = common.returns_from_signal;
    }

    std::optional<FrameRules> make(Cursor shared, Cursor own, uintptr_t own_end) {
        while (shared.address < common_.end && !shared.failed) follow(shared);
        initial_ = rules_;
        while (own.address < own_end && !own.failed && bytes_to_go_ >= 0) follow(own);
        return shared.failed || own.failed ? std::nullopt : std::optional{rules_};
    }

private:
    void advance(int64_t steps) { bytes_to_go_ -= steps * common_.code_factor; }
    void set(uint64_t number, Kind kind, int64_t operand = 0) {
        if (number < Registers::count) rules_.saved[number] = {kind, operand};
    }
    void restore(uint64_t number) {
        if (number < Registers::count) rules_.saved[number] = initial_.saved[number];
    }
    void set_base(uint64_t number, int64_t offset) {
        rules_.base_register = number;
        rules_.base_offset = offset;
        rules_.base_expression = 0;
    }

    void follow(Cursor& in) {
        const auto code = in.get<uint8_t>();
        const uint8_t low = code & 0x3f;
        switch (code > 0x3f ? code - low : code) {
            case DW_CFA_nop: return;
            case DW_CFA_advance_loc: return advance(low);
            case DW_CFA_advance_loc1: return advance(in.get<uint8_t>());
            case DW_CFA_advance_loc2: return advance(in.get<uint16_t>());
            case DW_CFA_advance_loc4: return advance(in.get<uint32_t>());
            case DW_CFA_offset: return set(low, Kind::at_offset, unsigned_number(in) * common_.data_factor);
            case DW_CFA_restore: return restore(low);
            case DW_CFA_def_cfa_offset: rules_.base_offset = unsigned_number(in); return;
            case DW_CFA_def_cfa_offset_sf: rules_.base_offset = signed_number(in) * common_.data_factor; return;
            case DW_CFA_def_cfa_expression: rules_.base_expression = skip_block(in); return;
            case DW_CFA_remember_state: return remembered_.push_back(rules_);
            case DW_CFA_restore_state:
                in.failed |= remembered_.empty();
                if (remembered_.empty()) return;
                rules_ = remembered_.back();
                return remembered_.pop_back();
            default: return follow_for_register(in, code, unsigned_number(in));
        }
    }

    void follow_for_register(Cursor& in, uint8_t code, int64_t number) {
        const int64_t factor = common_.data_factor;
        switch (code) {
            case DW_CFA_GNU_args_size: return;
            case DW_CFA_def_cfa: return set_base(number, unsigned_number(in));
            case DW_CFA_def_cfa_sf: return set_base(number, signed_number(in) * factor);
            case DW_CFA_def_cfa_register: return set_base(number, rules_.base_offset);
            case DW_CFA_restore_extended: return restore(number);
            case DW_CFA_undefined: return set(number, Kind::undefined);
            case DW_CFA_same_value: return set(number, Kind::unchanged);
            case DW_CFA_register: return set(number, Kind::in_register, unsigned_number(in));
            case DW_CFA_offset_extended: return set(number, Kind::at_offset, unsigned_number(in) * factor);
            case DW_CFA_offset_extended_sf: return set(number, Kind::at_offset, signed_number(in) * factor);
            case DW_CFA_val_offset: return set(number, Kind::is_offset, unsigned_number(in) * factor);
            case DW_CFA_val_offset_sf: return set(number, Kind::is_offset, signed_number(in) * factor);
            case DW_CFA_expression: return set(number, Kind::at_expression, static_cast<int64_t>(skip_block(in)));
            case DW_CFA_val_expression: return set(number, Kind::is_expression, static_cast<int64_t>(skip_block(in)));
            default: in.failed = true;
        }
    }

    const Common& common_;
    int64_t bytes_to_go_;
    FrameRules rules_;
    FrameRules initial_;
    std::vector<FrameRules> remembered_;
};

std::optional<uintptr_t> value_in(const Registers& registers, uint64_t number) {
    return number < Registers::count ? registers.values[number] : std::nullopt;
}

std::optional<uintptr_t> combine(uint8_t operation, uintptr_t left, uintptr_t right) {
    switch (operation) {
        case DW_OP_plus: return left + right;
        case DW_OP_minus: return left - right;
        case DW_OP_and: return left & right;
        case DW_OP_shl: return left << right % 64;
        case DW_OP_ge: return left >= right ? 1 : 0;
        default: return std::nullopt;
    }
}

// It knows the operations of signal frames, linkage tables and functions that align their stack.
std::optional<uintptr_t> evaluate(CheckedMemory& memory, uintptr_t expression, const Registers& registers,
                                  uintptr_t frame_address) {
    Cursor in{&memory, expression};
    const int64_t length = unsigned_number(in);
    std::vector<uintptr_t> stack{frame_address};
    const auto pop = [&] {
        const uintptr_t top = stack.back();
        if (stack.size() > 1) stack.pop_back();
        return top;
    };
    for (const uintptr_t end = in.address + length; in.address < end;) {
        const auto operation = in.get<uint8_t>();
        std::optional<uintptr_t> result;
        if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
            if (const auto value = value_in(registers, operation - DW_OP_breg0)) result = *value + signed_number(in);
        } else if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
            result = operation - DW_OP_lit0;
        } else if (operation == DW_OP_const4s) {
            result = in.get<int32_t>();
        } else if (operation == DW_OP_deref) {
            result = memory.get<uintptr_t>(pop());
        } else if (operation == DW_OP_plus_uconst) {
            result = pop() + unsigned_number(in);
        } else {
            const uintptr_t right = pop();
            result = combine(operation, pop(), right);
        }
        if (!result || in.failed) return std::nullopt;
        stack.push_back(*result);
    }
    return stack.back();
}

}  // namespace

std::optional<Registers> FrameRules::caller_of(const Registers& callee, CheckedMemory& memory) const {
    const std::optional<uintptr_t> base =
        base_expression != 0 ? evaluate(memory, base_expression, callee, 0) : value_in(callee, base_register);
    if (!base) return std::nullopt;
    const uintptr_t frame = base_expression != 0 ? *base : *base + base_offset;
    const auto recover = [&](size_t number) -> std::optional<uintptr_t> {
        const auto [kind, operand] = saved[number];
        switch (kind) {
            case Kind::unchanged: return number == Registers::stack_pointer ? frame : callee.values[number];
            case Kind::undefined: return std::nullopt;
            case Kind::at_offset: return memory.get<uintptr_t>(frame + operand);
            case Kind::is_offset: return frame + operand;
            case Kind::in_register: return value_in(callee, operand);
            case Kind::at_expression:
                return memory.get<uintptr_t>(evaluate(memory, operand, callee, frame).value_or(0));
            case Kind::is_expression: return evaluate(memory, operand, callee, frame);
        }
        return std::nullopt;
    };
    Registers caller;
    for (size_t number = 0; number < Registers::count; ++number) caller.values[number] = recover(number);
    return caller;
}

std::optional<FrameRules> frame_rules_at(CheckedMemory& memory, uintptr_t frame_index, uintptr_t instruction) {
    const std::optional<uintptr_t> description = find_description(memory, frame_index, instruction);
    if (!description) return std::nullopt;
    Cursor own{&memory, *description};
    const auto length = own.get<uint32_t>();
    const uintptr_t start = own.address;
    Cursor shared{&memory, start - own.get<uint32_t>()};
    const Common common = read_common(shared);
    const uintptr_t function = encoded_address(own, common.address_encoding);
    if (instruction - function >= encoded_number(own, common.address_encoding)) return std::nullopt;
    if (common.has_extra_data) skip_block(own);
    return RuleMaker{common, function, instruction}.make(shared, own, start + length);
}

}  // namespace lockstep::capture
