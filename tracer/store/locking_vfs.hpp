#pragma once

namespace lockstep::store {

// The name of an SQLite VFS that takes each lock in a LockFolder, and also in the kernel where the file system has
// locks, since other programs know only those. A connection whose lock has lapsed gets SQLITE_IOERR_LOCK.
[[nodiscard]] const char* locking_vfs();

}  // namespace lockstep::store
