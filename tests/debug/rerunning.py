"""Records jobs for `lockstep debug`, and reruns their ranks."""

from support import jobs

FULL_DATA = ["--payload", "full", "--messages"]
STOP_HANGS = ["--hang-after", "2", "--on-hang", "kill"]
FOLLOWED = "with the recorded arguments and data"


def rerun(trace, rank, *program, flags=(), **options):
    return jobs.lockstep("debug", trace, "--rank", rank, "--debugger", "none", *flags, "--", *program, **options)


def in_gdb(trace, rank, *program, commands, flags=(), **options):
    """All that gdb, Lockstep and the program print."""
    text = "".join(f"{command}\n" for command in commands)
    result = jobs.lockstep("debug", trace, "--rank", rank, *flags, "--", *program, stdin_text=text, **options)
    return result.stdout + result.stderr


def lines_of_rank(output, rank):
    return [line for line in output.splitlines() if f"rank {rank}" in line]
