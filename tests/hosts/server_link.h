// What a trial's rank, the stand-in for its file server and the test share, in a mapped file. trials.py mirrors it.
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct ServerLink {
    // The time that the copier has slept. Unlike a real clock, it stands still while the machine is busy with others.
    int64_t slept_ns;
    int64_t cut_off_ns;  // once it has slept this long, the link breaks in the middle of the next sync
    int64_t broken;
    int64_t copier_pid;
    int64_t calls, messages, position;          // how far the rank is
    int64_t promised_calls, promised_messages;  // how far it was when it set the cut-off
    int64_t stopped_ns;                         // when it hung or was due to be killed, on the monotonic clock
};

// The link of a rank, in the folder STAND_IN_LINKS.
static inline volatile struct ServerLink* open_link(long rank) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld", getenv("STAND_IN_LINKS"), rank);
    const int file = open(path, O_RDWR);
    void* const link = mmap(NULL, sizeof(struct ServerLink), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (link == MAP_FAILED) abort();
    close(file);
    return (volatile struct ServerLink*)link;
}
