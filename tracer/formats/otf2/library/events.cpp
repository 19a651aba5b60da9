#include "formats/otf2/library/events.hpp"

#include <algorithm>
#include <limits>

namespace lockstep::otf2 {
namespace {

OTF2_CollectiveOp operation_of(Op op) {
    static constexpr std::pair<Op, OTF2_CollectiveOp> operations[] = {
        {Op::barrier, OTF2_COLLECTIVE_OP_BARRIER},
        {Op::bcast, OTF2_COLLECTIVE_OP_BCAST},
        {Op::gather, OTF2_COLLECTIVE_OP_GATHER},
        {Op::gatherv, OTF2_COLLECTIVE_OP_GATHERV},
        {Op::scatter, OTF2_COLLECTIVE_OP_SCATTER},
        {Op::scatterv, OTF2_COLLECTIVE_OP_SCATTERV},
        {Op::allgather, OTF2_COLLECTIVE_OP_ALLGATHER},
        {Op::allgatherv, OTF2_COLLECTIVE_OP_ALLGATHERV},
        {Op::alltoall, OTF2_COLLECTIVE_OP_ALLTOALL},
        {Op::alltoallv, OTF2_COLLECTIVE_OP_ALLTOALLV},
        {Op::alltoallw, OTF2_COLLECTIVE_OP_ALLTOALLW},
        {Op::reduce, OTF2_COLLECTIVE_OP_REDUCE},
        {Op::allreduce, OTF2_COLLECTIVE_OP_ALLREDUCE},
        {Op::reduce_scatter, OTF2_COLLECTIVE_OP_REDUCE_SCATTER},
        {Op::reduce_scatter_block, OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK},
        {Op::scan, OTF2_COLLECTIVE_OP_SCAN},
        {Op::exscan, OTF2_COLLECTIVE_OP_EXSCAN}};
    for (const auto& [ours, theirs] : operations) {
        if (ours == op) return theirs;
    }
    return info(op).family == Family::constructor ? OTF2_COLLECTIVE_OP_CREATE_HANDLE
                                                  : OTF2_COLLECTIVE_OP_DESTROY_HANDLE;
}

uint32_t root_of(const Span& span) {
    if (span.comm_peer == root_is_here) return OTF2_COLLECTIVE_ROOT_SELF;
    if (span.comm_peer == root_is_groupmate) return OTF2_COLLECTIVE_ROOT_THIS_GROUP;
    return span.comm_peer == no_root ? OTF2_COLLECTIVE_ROOT_NONE : static_cast<uint32_t>(span.comm_peer);
}

uint32_t tag_of(const Span& span) { return static_cast<uint32_t>(std::max<int64_t>(span.tag, 0)); }

class EventWriter {
public:
    EventWriter(OTF2_EvtWriter* writer, const Timeline& timeline, std::span<const Span> spans)
        : writer_{writer}, timeline_{timeline}, spans_{spans}, origin_ns_{timeline.first_ns.value_or(0)} {}

    OTF2_TimeStamp write() {
        for (const Span& span : spans_) {
            while (!open_.empty() && open_.back().end_ns <= span.begin_ns) leave();
            if (!open_.empty() && is_same_call(*open_.back().span, span)) {
                open_.back().end_ns = std::max(open_.back().end_ns, span.end_ns);
            } else {
                make_room_for(span);
                enter(span);
            }
            begin_transfer(span);
        }
        while (!open_.empty()) leave();
        end_transfers_until(std::numeric_limits<int64_t>::max());
        return now_;
    }

private:
    struct Open {
        const Span* span;
        int64_t end_ns;
    };

    // OTF2's times never go back, which those of messages may seem to, since they are rounded.
    OTF2_TimeStamp at(int64_t time_ns) {
        return now_ = std::max(now_, static_cast<OTF2_TimeStamp>(std::max<int64_t>(time_ns - origin_ns_, 0)));
    }

    [[nodiscard]] uint32_t region_of(const Span& span) const { return timeline_.looks[span.look].regions.back(); }
    [[nodiscard]] uint64_t request_of(const Span& span) const { return &span - spans_.data(); }

    // The halves of a Sendrecv, or one Waitall as each of its requests tells of it.
    [[nodiscard]] bool is_same_call(const Span& open, const Span& next) const {
        if (open.kind == Span::Kind::wait && next.kind == Span::Kind::wait) return true;
        return timeline_.regions[region_of(open)].kind == Region::Kind::message && region_of(open) == region_of(next);
    }

    // Only a composite holds other calls. One whose end was not seen has ended by now.
    void make_room_for(const Span& span) {
        while (!open_.empty() && !(span.is_part && open_.back().span->kind == Span::Kind::composite)) {
            if (open_.back().span->unfinished != no_id) open_.back().end_ns = span.begin_ns;
            leave();
        }
        end_transfers_until(span.begin_ns - 1);
    }

    void enter(const Span& span) {
        const Look& look = timeline_.looks[span.look];
        for (const uint32_t region : std::span{look.regions}.first(look.regions.size() - 1))
            require(OTF2_EvtWriter_Enter(writer_, nullptr, at(span.begin_ns), region));
        const auto add_text = [&](Attribute attribute, uint32_t text) {
            require(OTF2_AttributeList_AddStringRef(attributes_.get(), static_cast<uint32_t>(attribute), text));
        };
        for (const auto& [attribute, text] : look.texts) add_text(attribute, text);
        if (span.unfinished != no_id) add_text(Attribute::unfinished, span.unfinished);
        for (const auto& [attribute, number] : {std::pair{Attribute::seq, span.seq},
                                                {Attribute::step, span.step},
                                                {Attribute::peer, span.peer},
                                                {Attribute::tag, span.tag}}) {
            if (number >= 0)
                require(OTF2_AttributeList_AddInt64(attributes_.get(), static_cast<uint32_t>(attribute), number));
        }
        // This empties the list again.
        require(OTF2_EvtWriter_Enter(writer_, attributes_.get(), at(span.begin_ns), look.regions.back()));
        open_.push_back({&span, span.end_ns});
    }

    void leave() {
        const Open last = open_.back();
        open_.pop_back();
        end_transfers_until(last.end_ns);
        const std::vector<uint32_t>& regions = timeline_.looks[last.span->look].regions;
        for (size_t depth = regions.size(); depth-- > 0;)
            require(OTF2_EvtWriter_Leave(writer_, nullptr, at(last.end_ns), regions[depth]));
    }

    void begin_transfer(const Span& span) {
        if (span.transfer == Span::Transfer::none) return;
        const OTF2_TimeStamp time = at(span.begin_ns);
        const uint64_t request = request_of(span);
        if (span.transfer == Span::Transfer::collective) {
            require(span.blocks ? OTF2_EvtWriter_MpiCollectiveBegin(writer_, nullptr, time)
                                : OTF2_EvtWriter_NonBlockingCollectiveRequest(writer_, nullptr, time, request));
        } else if (span.transfer == Span::Transfer::send) {
            require(span.blocks ? OTF2_EvtWriter_MpiSend(writer_, nullptr, time, span.comm_peer, span.comm,
                                                         tag_of(span), span.sent_bytes)
                                : OTF2_EvtWriter_MpiIsend(writer_, nullptr, time, span.comm_peer, span.comm,
                                                          tag_of(span), span.sent_bytes, request));
        } else if (!span.blocks) {
            require(OTF2_EvtWriter_MpiIrecvRequest(writer_, nullptr, time, request));
        }
        // A send may have arrived without having ended.
        if (span.unfinished == no_id) under_way_.emplace(span.blocks ? span.end_ns : span.done_ns, &span);
    }

    void end_transfer(const Span& span, OTF2_TimeStamp time) {
        const uint64_t request = request_of(span);
        if (span.transfer == Span::Transfer::collective) {
            const OTF2_CollectiveOp op = operation_of(timeline_.regions[region_of(span)].op);
            require(span.blocks ? OTF2_EvtWriter_MpiCollectiveEnd(writer_, nullptr, time, op, span.comm, root_of(span),
                                                                  span.sent_bytes, span.received_bytes)
                                : OTF2_EvtWriter_NonBlockingCollectiveComplete(writer_, nullptr, time, op, span.comm,
                                                                               root_of(span), span.sent_bytes,
                                                                               span.received_bytes, request));
        } else if (span.transfer == Span::Transfer::receive) {
            require(span.blocks ? OTF2_EvtWriter_MpiRecv(writer_, nullptr, time, span.comm_peer, span.comm,
                                                         tag_of(span), span.received_bytes)
                                : OTF2_EvtWriter_MpiIrecv(writer_, nullptr, time, span.comm_peer, span.comm,
                                                          tag_of(span), span.received_bytes, request));
        } else if (!span.blocks) {
            require(OTF2_EvtWriter_MpiIsendComplete(writer_, nullptr, time, request));
        }
    }

    void end_transfers_until(int64_t time_ns) {
        for (auto next = under_way_.begin(); next != under_way_.end() && next->first <= time_ns;
             next = under_way_.erase(next)) {
            end_transfer(*next->second, at(next->first));
        }
    }

    OTF2_EvtWriter* const writer_;
    const Timeline& timeline_;
    const std::span<const Span> spans_;
    const int64_t origin_ns_;
    const std::unique_ptr<OTF2_AttributeList, OTF2_ErrorCode (*)(OTF2_AttributeList*)> attributes_{
        OTF2_AttributeList_New(), OTF2_AttributeList_Delete};
    std::vector<Open> open_;
    std::multimap<int64_t, const Span*> under_way_;  // by when they end
    OTF2_TimeStamp now_ = 0;
};

}  // namespace

OTF2_TimeStamp write_events(OTF2_EvtWriter* writer, const Timeline& timeline, std::span<const Span> spans) {
    return EventWriter{writer, timeline, spans}.write();
}

}  // namespace lockstep::otf2
