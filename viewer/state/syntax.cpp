#include "viewer/state/syntax.hpp"

#include <algorithm>
#include <cctype>

namespace lockstep::viewer {
namespace {

enum class Language : uint8_t { none, c, python, fortran, fixed_fortran };

// Lists of words have a space before and after each.
constexpr std::pair<Language, std::string_view> extensions[] = {
    {Language::c, " c h cc hh cp cpp hpp cxx hxx c++ ipp tpp tcc inl cu cuh hip "},
    {Language::python, " py pyi pyx "},
    {Language::fortran, " f90 f95 f03 f08 f18 "},
    {Language::fixed_fortran, " f for ftn f77 "}};
constexpr std::string_view c_keywords =
    " alignas auto bool break case catch char class const constexpr const_cast continue decltype default delete do"
    " double dynamic_cast else enum explicit extern false float for friend goto if inline int long mutable namespace"
    " new noexcept nullptr NULL operator override private protected public reinterpret_cast restrict return short"
    " signed sizeof static static_assert static_cast struct switch template this throw true try typedef typename"
    " union unsigned using virtual void volatile while ";
constexpr std::string_view python_keywords =
    " and as assert async await break class continue def del elif else except False finally for from global if import"
    " in is lambda None nonlocal not or pass raise return True try while with yield ";
constexpr std::string_view fortran_keywords =
    " allocatable allocate and associate block call case character class common complex contains continue cycle"
    " deallocate dimension do double else elseif end enddo endif exit external false function goto if implicit"
    " include integer intent interface logical module none not only optional or parameter pointer precision print"
    " private procedure program public pure read real recursive result return save select stop subroutine target then"
    " true type use where while write ";

bool lists(std::string_view words, std::string_view word) {
    for (size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
        if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
    }
    return false;
}

std::string lower_case(std::string_view text) {
    std::string lower{text};
    for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lower;
}

Language language_of(std::string_view path) {
    const std::string extension = lower_case(path.substr(path.rfind('.') + 1));
    if (extension.empty() || extension.find(' ') != std::string::npos) return Language::none;
    for (const auto& [language, known] : extensions) {
        if (lists(known, extension)) return language;
    }
    return Language::none;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool in_word(char letter) {
    const auto code = static_cast<unsigned char>(letter);
    return std::isalnum(code) != 0 || letter == '_' || code >= 0x80;
}

// Cuts one line into tokens. It leaves words plain.
class Scanner {
public:
    Scanner(Language language, std::string_view line, std::string_view open_until)
        : closer{open_until}, language_{language}, line_{line} {}

    [[nodiscard]] bool done() const { return at == line_.size(); }

    Token next() {
        if (!closer.empty()) return rest_of_span();
        const char letter = line_[at];
        if (is_digit(letter)) return number();
        if (in_word(letter) && !(letter == 'R' && sees("R\"("))) {
            skip_word();
            return Token::plain;
        }
        if (begins_comment()) {
            at = line_.size();
            return Token::comment;
        }
        if (language_ == Language::c && (opens("/*", "*/") || opens("R\"(", ")\""))) return rest_of_span();
        if (language_ == Language::python && (opens("'''", "'''") || opens(R"(""")", R"(""")"))) return rest_of_span();
        if (opens("\"", "\"") || opens("'", "'")) return rest_of_span();
        ++at;
        if (letter != '#') return Token::plain;
        skip_word();
        return Token::keyword;
    }

    size_t at = 0;
    std::string_view closer;

private:
    [[nodiscard]] bool sees(std::string_view text) const { return line_.substr(at).starts_with(text); }

    void skip_word() {
        while (!done() && in_word(line_[at])) ++at;
    }

    [[nodiscard]] bool begins_comment() const {
        return sees(language_ == Language::c ? "//" : language_ == Language::python ? "#" : "!");
    }

    bool opens(std::string_view opener, std::string_view its_closer) {
        if (!sees(opener)) return false;
        at += opener.size();
        closer = its_closer;
        return true;
    }

    // C++ groups digits with apostrophes. A dot before two letters begins one of Fortran's operators.
    Token number() {
        const auto is_letter = [&](size_t place) {
            return place < line_.size() && in_word(line_[place]) && !is_digit(line_[place]);
        };
        for (skip_word();
             (sees(".") && !(is_letter(at + 1) && is_letter(at + 2))) || (sees("'") && language_ == Language::c);
             skip_word()) {
            ++at;
        }
        return Token::number;
    }

    Token rest_of_span() {
        const Token token = closer == "*/" ? Token::comment : Token::literal;
        const bool has_escapes =
            token == Token::literal && closer != ")\"" && (language_ == Language::c || language_ == Language::python);
        while (!done() && !sees(closer)) at = std::min(line_.size(), at + (has_escapes && line_[at] == '\\' ? 2 : 1));
        // A plain string ends with its line, so that a stray quote colours no more.
        if (!done() || closer.size() == 1) {
            at = std::min(line_.size(), at + closer.size());
            closer = {};
        }
        return token;
    }

    Language language_;
    std::string_view line_;
};

Token token_of_word(Language language, std::string_view word, std::string_view rest) {
    const bool is_keyword = language == Language::c        ? lists(c_keywords, word)
                            : language == Language::python ? lists(python_keywords, word)
                                                           : lists(fortran_keywords, lower_case(word));
    return is_keyword ? Token::keyword : rest.starts_with('(') ? Token::call : Token::plain;
}

}  // namespace

std::vector<Token> Syntax::tokens(const std::string& path, std::span<const std::string> lines, size_t index) {
    const std::string_view line = lines[index];
    const Language language = language_of(path);
    const bool is_comment_card = language == Language::fixed_fortran && line.find_first_of("cC*") == 0;
    std::vector<Token> tokens(line.size(), is_comment_card ? Token::comment : Token::plain);
    if (language == Language::none || is_comment_card) return tokens;

    std::vector<std::string_view>& closers = closers_.try_emplace({path, lines.size()}, 1).first->second;
    while (closers.size() <= index) {
        Scanner earlier{language, lines[closers.size() - 1], closers.back()};
        while (!earlier.done()) earlier.next();
        closers.push_back(earlier.closer);
    }
    for (Scanner scanner{language, line, closers[index]}; !scanner.done();) {
        const size_t first = scanner.at;
        Token token = scanner.next();
        if (token == Token::plain && in_word(line[first]))
            token = token_of_word(language, line.substr(first, scanner.at - first), line.substr(scanner.at));
        std::ranges::fill(std::span{tokens}.subspan(first, scanner.at - first), token);
    }
    return tokens;
}

}  // namespace lockstep::viewer
