#pragma once

struct sqlite3;

namespace lockstep::store {

// The name of an SQLite VFS that takes each lock in a LockFolder, and also in the kernel where the file system has
// locks, since other programs know only those. A connection whose lock has lapsed gets SQLITE_IOERR_LOCK.
[[nodiscard]] const char* locking_vfs();

// Makes a connection wait this long for a lock, but at most two seconds for a program that is not Lockstep: a fold soon
// lets go, while an open query may stay for hours.
void set_patience(sqlite3* connection, int milliseconds);

}  // namespace lockstep::store
