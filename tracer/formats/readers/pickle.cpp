// Reads the data opcodes of pickle protocols 2 to 5. Nothing here can import, construct or call anything.
#include <unordered_map>

#include "formats/readers/document.hpp"
#include "formats/readers/limits.hpp"

namespace lockstep::formats {
namespace {

enum class Opcode : uint8_t {
    mark = '(',
    empty_tuple = ')',
    stop = '.',
    pop = '0',
    binbytes = 'B',
    short_binbytes = 'C',
    binfloat = 'G',
    binint = 'J',
    binint1 = 'K',
    binint2 = 'M',
    none = 'N',
    persid = 'P',
    binpersid = 'Q',
    reduce = 'R',
    binstring = 'T',
    short_binstring = 'U',
    binunicode = 'X',
    empty_list = ']',
    append = 'a',
    build = 'b',
    global = 'c',
    appends = 'e',
    binget = 'h',
    inst = 'i',
    long_binget = 'j',
    list = 'l',
    obj = 'o',
    binput = 'q',
    long_binput = 'r',
    setitem = 's',
    tuple = 't',
    setitems = 'u',
    empty_dict = '}',
    proto = 0x80,
    newobj = 0x81,
    tuple1 = 0x85,
    tuple2 = 0x86,
    tuple3 = 0x87,
    newtrue = 0x88,
    newfalse = 0x89,
    long1 = 0x8a,
    short_binunicode = 0x8c,
    binunicode8 = 0x8d,
    empty_set = 0x8f,
    additems = 0x90,
    newobj_ex = 0x92,
    stack_global = 0x93,
    memoize = 0x94,
    frame = 0x95,
};

class Unpickler {
public:
    explicit Unpickler(std::string_view bytes) : rest_{bytes}, size_{bytes.size()}, document_{bytes.size()} {}

    Document run() && {
        for (Opcode opcode{}; (opcode = static_cast<Opcode>(unsigned_of(1))) != Opcode::stop;) {
            step(opcode);
            if (stack_.size() + memo_.size() > most_dump_values) throw LimitExceeded{"its pickle has too many values"};
        }
        document_.root = top();
        return std::move(document_);
    }

private:
    using Value = Document::Value;
    using Type = Document::Type;

    void step(Opcode opcode) {
        using enum Opcode;
        switch (opcode) {
            case proto: take(1); return;
            case frame: take(8); return;
            case mark: return set_mark();
            case pop: return stack_.resize(below_top(1));
            case binfloat: take(8); [[fallthrough]];
            case none: return stack_.push_back(Document::nothing);
            case newtrue: return push_integer(1);
            case newfalse: return push_integer(0);
            case binint1: return push_integer(static_cast<int64_t>(unsigned_of(1)));
            case binint2: return push_integer(static_cast<int64_t>(unsigned_of(2)));
            case binint: return push_integer(signed_of(4));
            case long1: return push_integer(signed_of(unsigned_of(1)));
            case short_binunicode:
            case short_binstring:
            case short_binbytes: return push_text(1);
            case binunicode:
            case binstring:
            case binbytes: return push_text(4);
            case binunicode8: return push_text(8);
            case empty_dict: return stack_.push_back(document_.add_container(Type::dictionary));
            case empty_list:
            case empty_set:
            case empty_tuple: return make_list(stack_.size());
            case tuple1: return make_list(below_top(1));
            case tuple2: return make_list(below_top(2));
            case tuple3: return make_list(below_top(3));
            case list:
            case tuple: return make_list(take_mark());
            case append: return extend(below_top(1));
            case setitem: return extend(below_top(2));
            case appends:
            case additems:
            case setitems: return extend(take_mark());
            case memoize: return remember(memo_.size());
            case binput: return remember(unsigned_of(1));
            case long_binput: return remember(unsigned_of(4));
            case binget: return recall(unsigned_of(1));
            case long_binget: return recall(unsigned_of(4));
            case global:
            case stack_global:
            case reduce:
            case build:
            case inst:
            case obj:
            case newobj:
            case newobj_ex:
            case persid:
            case binpersid: throw Error{"its pickle asks to run code, which no dump does; nothing was run"};
            case stop: break;
        }
        damaged();
    }

    [[noreturn]] void damaged() const {
        throw Error{"its pickle is damaged at byte " + std::to_string(size_ - rest_.size())};
    }

    std::string_view take(uint64_t bytes) {
        if (bytes > rest_.size()) throw Error{"its pickle is cut off after " + std::to_string(size_) + " bytes"};
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }

    uint64_t unsigned_of(size_t bytes) {
        const std::string_view little_endian = take(bytes);
        uint64_t value = 0;
        while (bytes-- > 0) value = value << 8 | static_cast<uint8_t>(little_endian[bytes]);
        return value;
    }

    int64_t signed_of(size_t bytes) {
        const uint64_t bits = unsigned_of(bytes);
        if (bytes == 0 || bytes > sizeof bits) return bytes == 0 ? 0 : largest_number;
        const size_t unused = 64 - 8 * bytes;
        return static_cast<int64_t>(bits << unused) >> unused;
    }

    void push_integer(int64_t number) { stack_.push_back(document_.add_integer(number)); }
    void push_text(size_t length_bytes) { stack_.push_back(document_.add_text(take(unsigned_of(length_bytes)))); }

    [[nodiscard]] size_t below_top(size_t values) const {
        if (values > stack_.size()) damaged();
        return stack_.size() - values;
    }
    [[nodiscard]] Value top() const { return stack_[below_top(1)]; }

    void set_mark() {
        if (marks_.size() == most_nesting) {
            throw LimitExceeded{"its pickle nests over " + std::to_string(most_nesting) +
                                " levels deep, as no dump does"};
        }
        marks_.push_back(stack_.size());
    }

    size_t take_mark() {
        if (marks_.empty() || marks_.back() > stack_.size()) damaged();
        const size_t mark = marks_.back();
        marks_.pop_back();
        return mark;
    }

    void move_into(Value container, size_t first) {
        for (size_t at = first; at < stack_.size(); ++at) document_.append(container, stack_[at]);
        stack_.resize(first);
    }

    void make_list(size_t first) {
        const Value list = document_.add_container(Type::list);
        move_into(list, first);
        stack_.push_back(list);
    }

    void extend(size_t first) {
        if (first == 0) damaged();
        move_into(stack_[first - 1], first);
    }

    void remember(uint64_t key) { memo_[key] = top(); }

    void recall(uint64_t key) {
        const auto found = memo_.find(key);
        if (found == memo_.end()) damaged();
        stack_.push_back(found->second);
    }

    std::string_view rest_;
    size_t size_;
    Document document_;
    std::vector<Value> stack_;
    std::vector<size_t> marks_;
    std::unordered_map<uint64_t, Value> memo_;
};

}  // namespace

Document parse_pickle(std::string_view bytes) { return Unpickler{bytes}.run(); }

}  // namespace lockstep::formats
