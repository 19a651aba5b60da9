#pragma once

#include <pthread.h>

#include <atomic>

#include "spool/bell.hpp"
#include "spool/header.hpp"

namespace lockstep::spool {

// What a rank shares with its copier: the spool's header, its messages and the end of its log. It starts as zeros.
struct RelayMemory {
    static constexpr uint64_t ring_slots = (uint64_t{2} << 20) / sizeof(Slot);
    // Added to `appended` while it lies within a record.
    static constexpr Position within_record = Position{1} << 63;

    // The rank writes these.
    Header header;
    MessageRing messages;
    alignas(4096) Slot slots[ring_slots];  // by position, modulo their number
    Ring file_ring;
    MessageArea message_area;
    std::atomic<bool> has_messages;
    std::atomic<Position> appended;  // all before this is written, and only single slots are known to be whole after it
    std::atomic<Position> cleared;   // the ring holds this lap's slots or zeros up to here
    Bell bell;                       // asks the copier for a round

    // Whoever copies writes these.
    alignas(64) std::atomic<Position> copied;  // the rank may reuse the slots before this
    std::atomic<Position> copied_whole;        // the last value of `copied` that lay between records
    std::atomic<Position> synced;              // the file server has the log up to here
    std::atomic<uint64_t> revision;            // grows whenever the file gets more than a heartbeat
    std::atomic<int64_t> moved_ns;             // when the file last got calls or messages
    std::atomic<int64_t> copier_seen_ns;
    std::atomic<int> failure;       // the errno that stopped the copying of the log
    std::atomic<bool> header_lost;  // to a truncation, after which nothing is written
    std::atomic<bool> finished;

    // It is robust: a process that is killed in its turn passes the turn on. It guards the rest, which is what the file
    // holds.
    pthread_mutex_t turn;
    Position file_claimed;
    uint64_t file_bytes;
    uint64_t file_live[sizeof(Header::live) / sizeof(uint64_t)];
    uint64_t file_waits[Header::wait_slot_count][WaitSlot::word_count];
    MessageRing file_messages;
};

}  // namespace lockstep::spool
