#include "workers/shared_portions.hpp"

#include <exception>

#include "workers/protocol.hpp"

namespace lockstep::workers {

std::vector<std::vector<Portion>> SharedPortions::split(std::span<const Portion> portions) const {
    std::vector<std::vector<Portion>> shares(crew_.size());
    for (const Portion& portion : portions) {
        if (!portion.calls.empty()) shares[holders_[portion.process]].push_back(portion);
    }
    return shares;
}

Digests SharedPortions::digest(std::span<const Portion> portions) {
    holders_.resize(portions.size());
    for (const Portion& portion : portions) holders_.at(portion.process) = holder_(portion);
    std::vector<std::vector<Portion>> shares = split(portions);
    const std::vector<Portion> own_share = std::exchange(shares[crew_.rank()], {});
    for (int worker = 0; worker < crew_.size(); ++worker) {
        if (shares[worker].empty()) continue;
        link(worker).send(Request::digest);
        link(worker).send(shares[worker]);
    }
    Digests digests = own_.digest(own_share);
    subjects_.assign(crew_.size(), {});
    for (int worker = 0; worker < crew_.size(); ++worker) {
        if (shares[worker].empty()) continue;
        auto part = link(worker).receive<Digests>();
        for (const auto& [key, comm] : part.comms) {
            subjects_[worker].comms[key];
            for (const auto& entry : comm.clocks) subjects_[worker].clocks[entry.first];
        }
        digests.add(std::move(part));
    }
    return digests;
}

TimeSums SharedPortions::time(std::span<const Portion> portions, const Timetable& timetable,
                              const std::function<void()>& meanwhile) {
    std::vector<std::vector<Portion>> shares = split(portions);
    const std::vector<Portion> own_share = std::exchange(shares[crew_.rank()], {});
    for (int worker = 0; worker < crew_.size(); ++worker) {
        if (shares[worker].empty()) continue;
        Timetable part = subjects_[worker];
        for (auto& [key, latecomers] : part.comms) {
            if (const auto known = timetable.comms.find(key); known != timetable.comms.end())
                latecomers = known->second;
        }
        for (auto& [clock, correction] : part.clocks) correction = timetable.correction_of(clock);
        link(worker).send(Request::time);
        link(worker).send(shares[worker]);
        link(worker).send(part);
    }
    // The helpers' answers must be taken even if the checker is to start afresh.
    std::exception_ptr misfit;
    TimeSums sums;
    try {
        sums = own_.time(own_share, timetable, meanwhile);
    } catch (const MisfitState&) {
        misfit = std::current_exception();
    }
    for (int worker = 0; worker < crew_.size(); ++worker) {
        if (!shares[worker].empty()) sums.add(link(worker).receive<TimeSums>());
    }
    if (misfit) std::rethrow_exception(misfit);
    for (const Portion& portion : portions) report_.skimmed_calls += portion.calls.size();
    return sums;
}

}  // namespace lockstep::workers
