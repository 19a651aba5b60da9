#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "feed/protocol.hpp"
#include "spool/definitions.hpp"

namespace lockstep::feed {

// One side's end of the exchange of arguments, each of which crosses once. Throws Damage.
class Arguments {
public:
    Arguments() = default;
    Arguments(const Arguments&) = delete;
    Arguments& operator=(const Arguments&) = delete;

    [[nodiscard]] Step step_of(const Attempt& attempt, const spool::CallSite* call_site = nullptr) {
        return {writer_.define(attempt.arguments),
                call_site != nullptr ? std::optional{writer_.define(*call_site)} : std::nullopt,
                attempt.comm,
                attempt.seq,
                attempt.nesting,
                attempt.message};
    }
    // What the other side has yet to learn of those steps.
    [[nodiscard]] std::vector<spool::Definition> take_definitions() { return std::exchange(unsent_, {}); }

    void learn(const std::vector<spool::Definition>& definitions) {
        for (const spool::Definition& each : definitions) bodies_[each.key.value] = each.body;
    }
    [[nodiscard]] const std::string& body(spool::Key key) const { return bodies_.at(key.value); }
    // It lasts as long as this object.
    [[nodiscard]] Attempt attempt_of(const Step& step) {
        const auto [known, is_new] = fingerprints_.try_emplace(step.fingerprint.value);
        if (is_new) known->second = reader_.fingerprint(body(step.fingerprint));
        return {known->second, step.comm, step.seq, step.nesting, step.message};
    }

private:
    std::vector<spool::Definition> unsent_;
    spool::DefinitionWriter writer_{[this](const spool::Definition& each) { unsent_.push_back(each); }};
    std::unordered_map<uint64_t, std::string> bodies_;
    spool::DefinitionReader reader_{[this](spool::Key key) { return body(key); }};
    std::unordered_map<uint64_t, Fingerprint> fingerprints_;
};

}  // namespace lockstep::feed
