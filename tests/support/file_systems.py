"""A cluster's file systems, as far as their locks go. See file_system_stand_in.c."""

from support import jobs

KINDS = ["nfs", "noflock", "localflock", "nolock"]


def stand_in(kind, host=None):
    """The environment of a command that is to find this kind of file system, perhaps as seen from another host."""
    environment = {"LD_PRELOAD": jobs.BUILD / "tests/lib/libfile_system_stand_in.so", "STAND_IN_FILE_SYSTEM": kind}
    return environment | ({"STAND_IN_HOST": host} if host else {})
