"""What all formats share: the ways people keep logs, the limits, and the command."""

import gzip
import os
import pickle
import random
import subprocess

import pytest
from formats.written_logs import (
    as_json,
    as_pickle,
    detail_line,
    dump,
    entry,
    fingerprint,
    gaps,
    mismatch_error,
    nccl_line,
    queued,
    ragged_detail_log,
    ragged_dumps,
    ragged_nccl_log,
    ragged_watchdog_log,
    signal_line,
    stack_lines,
    timed_out,
    verdict,
    with_status,
    write_dumps,
    write_lines,
)
from support.jobs import LOCKSTEP, lockstep, query

RAGGED = [("shape_mismatch", 38, [2])]


def each_line(pattern):
    return lambda text: "".join(pattern.format(line) for line in text.splitlines()).encode()


KEPT_AS = {
    "crlf": each_line("{}\r\n"),
    "cr": each_line("{}\r"),
    "blank lines": each_line("{}\n\n \n"),
    "no final newline": lambda text: text.rstrip().encode(),
    "one line": each_line("{} "),
    "srun": each_line(" 12: {}\n"),
    "mpirun": each_line("[1,7]<stderr>:{}\n"),
    "ray": each_line("\x1b[36m(Worker pid=615, ip=10.0.0.6)\x1b[0m {}\n"),
    "timestamps": each_line("2026-03-14T09:26:53.589Z stderr F {}\n"),
    "quoted": each_line("> {}\n"),
    "docker": each_line('{{"log":"{}\\n","stream":"stderr"}}\n'),
    "progress bar": each_line("Epoch 1:  42%|████▏     | 42/100 [00:01<00:01]{}\n"),
    "other output": each_line("{}\nloss = 0.25, step 7\n"),
    "highlighted": lambda text: text.replace("coll", "\x1b[01;31m\x1b[Kcoll\x1b[m").replace("ou", "\x1b[1mou").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "latin-1": lambda text: ("durée\n" + text).encode("latin-1"),
    "holes": lambda text: bytes(100_000) + text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: ("🔥\n" + text).replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16 with half a pair": lambda text: ("\ud83d \udd25\n" + text).encode("utf-16", "surrogatepass") + b"x",
    "utf-16 of many chunks": lambda text: ("a🔥\n" * 99_999 + text).encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in parts": lambda text: gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode()) + bytes(9),
    "gzip cut off": lambda text: gzip.compress(text.encode())[:-8],
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "after a long line": lambda text: b"=" * 3_000_000 + b"\n" + text.encode(),
}


@pytest.mark.parametrize("keep", KEPT_AS.values(), ids=KEPT_AS)
def test_a_log_gives_the_same_verdict_however_it_was_kept(tmp_path, keep):
    counts = [(lines, "count_mismatch") for lines in (ragged_nccl_log(), ragged_watchdog_log())]
    for lines, kind in [(ragged_detail_log(), "shape_mismatch"), *counts]:
        path = tmp_path / "my 'log' (1) %s.json"
        path.write_bytes(keep("\n".join(lines) + "\n"))
        assert verdict(path) == [(kind, 38, [2])]


def piped(data, *arguments):
    return subprocess.run([LOCKSTEP, *arguments], input=data, capture_output=True, timeout=120, check=False)


@pytest.mark.parametrize("way", ["gzip in parts", "gzip of utf-16", "after a long line"])
def test_a_pipe_is_read_as_a_file_is(trace, way):
    assert piped(KEPT_AS[way]("\n".join(ragged_detail_log())), "import", "-", "-o", trace).returncode == 0
    assert verdict(trace) == RAGGED


def test_the_limit_on_unpacking_holds_in_a_pipe_and_spares_a_large_log():
    assert b"times its size" in piped(gzip.compress(bytes(1 << 24)) * 8, "check", "-").stderr
    other_output = random.Random(1).randbytes(40_000).hex().encode() + b"\n"
    log = gzip.compress(other_output) * 450 + gzip.compress("\n".join(ragged_detail_log()).encode())
    assert piped(log, "check", "-").returncode == 1


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("line", [detail_line, nccl_line])
def test_a_cut_gzip_log_is_a_gap_and_nobodys_fault(tmp_path, line, share):
    for rank in range(4):
        packed = gzip.compress("".join(line(rank, seq) + "\n" for seq in range(300)).encode())
        (tmp_path / f"rank_{rank}.log.gz").write_bytes(packed[: int(len(packed) * share)] if rank == 2 else packed)
    assert verdict(tmp_path) == []
    assert "rank_2.log.gz: its gzip data is cut off" in gaps(tmp_path)


def test_gzipped_dumps_among_other_files(tmp_path, trace):
    folder = write_dumps(tmp_path / "run", ragged_dumps(), "rank_{}.gz", lambda each: gzip.compress(as_pickle(each)))
    (folder / "config_1.json").write_text('{"lr": 0.1}')
    (folder / "weights_2.pkl").write_bytes(pickle.dumps(range(9)))
    (folder / "._rank_0").write_bytes(as_pickle(dump([entry(1, time_created_ns=1)])))
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "dump_0.pipe")
    write_lines(folder / "nccl.log", ragged_nccl_log())
    result = lockstep("import", folder, "-o", trace)
    assert "NCCL's lines were left out" in result.stdout
    assert "config_1.json" in result.stdout
    assert verdict(trace) == RAGGED


def test_a_detail_log_wins_over_dumps_that_lack_the_refused_call(tmp_path):
    write_dumps(tmp_path, [dump([entry(1)])] * 4)
    write_lines(tmp_path / "job.log", ragged_detail_log())
    assert verdict(tmp_path) == RAGGED


def test_standard_input_and_the_summary(trace):
    text = "\n\n".join(["starting", *ragged_detail_log(first=38), "done"])
    result = lockstep("import", "-", "-o", trace, stdin_text=text)
    assert result.returncode == 0, result.stderr
    assert "4 calls of 4 ranks" in result.stdout
    assert "2 of 6 lines" in result.stdout
    assert "does not show roots" in result.stdout
    assert query(trace, "SELECT rank, seq, op, root FROM calls WHERE shape = '[77, 1]'") == [(2, 38, "allreduce", None)]
    assert verdict(trace) == RAGGED
    assert lockstep("check", "-", stdin_text=text).returncode == 1


def test_only_an_earlier_import_is_replaced_unasked(tmp_path, trace):
    log = write_lines(tmp_path / "job.log", ragged_detail_log())
    notes = write_lines(tmp_path / "notes.txt", ["mine"])
    assert [lockstep("import", log, "-o", trace).returncode for _ in range(2)] == [0, 0]
    assert "--force" in lockstep("import", log, "-o", notes).stderr
    assert notes.read_text() == "mine\n"
    assert lockstep("import", log, "-o", log, "--force").returncode == 2
    assert lockstep("import", log, "-o", notes, "--force").returncode == 0
    assert verdict(notes) == verdict(log) == RAGGED


def many_uses_of_one_list():
    sizes = [[1] * 60] * 5000
    return as_pickle(dump([entry(seq, input_sizes=sizes, frames=[]) for seq in range(5000)]))


REFUSED = {
    "empty": (lambda: b"", "TORCH_DISTRIBUTED_DEBUG=DETAIL"),
    "prose": (lambda: b"it hangs, please help\n", "NCCL_DEBUG=INFO"),
    "noise": (lambda: random.Random(1).randbytes(9999), "found no collective"),
    "detail alone": (
        lambda: b"[I debug.cpp:49] [c10d] The debug level is set to DETAIL.\n",
        "TORCH_CPP_LOG_LEVEL=INFO",
    ),
    "zip": (lambda: b"PK\x03\x04" + bytes(99), "unpack it first"),
    "damaged gzip": (lambda: b"\x1f\x8b" + b"x" * 99, "gzip data is damaged"),
    "gzip bomb": (lambda: gzip.compress(bytes(1 << 24)) * 600, "times its size"),
    "deep json": (lambda: b'{"pg_config":' + b"[" * 1_000_000, "levels deep"),
    "deep pickle": (lambda: b"\x80\x02U\x09pg_config" + b"(" * 1_000_000, "levels deep"),
    "long pickle string": (lambda: b"\x80\x04U\x09pg_config\x8d" + b"\xff" * 8, "cut off"),
    "unknown memo": (lambda: b"\x80\x02U\x09pg_configj\xff\xff\xff\x7f.", "damaged"),
    "memo bomb": (many_uses_of_one_list, "refers to the same values"),
    "cut json": (lambda: as_json(ragged_dumps()[0])[:999], "cut off or damaged"),
    "huge rank": (lambda: detail_line(2_000_000_000, 0).encode(), "ranks 0 to 262143"),
    "endless rank": (lambda: detail_line(10**30, 0).encode(), "ranks 0 to 262143"),
    "huge communicator": (lambda: nccl_line(0, 0, size=2**31).encode(), "ranks 0 to 262143"),
    "huge member": (lambda: as_pickle(dump([entry(1)], {"0": [0, 2**40]})), "ranks 0 to 262143"),
    "many huge groups": (lambda: "\n".join(detail_line(262_000, 0) for _ in range(99)).encode(), "members in all"),
}


@pytest.mark.parametrize(("make", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_refused_with_its_cause(tmp_path, trace, make, message):
    path = tmp_path / "rank_0"
    path.write_bytes(make())
    result = lockstep("import", path, "-o", trace)
    assert result.returncode == 2
    assert message in result.stderr
    assert not trace.exists()


def test_a_missing_path_is_named(tmp_path, trace):
    result = lockstep("import", tmp_path / "absent.log", "-o", trace)
    assert result.returncode == 2
    assert "absent.log" in result.stderr


def test_a_pickle_may_hold_itself(tmp_path):
    content = dump([entry(1)], {"0": [0]})
    content["entries"][0]["frames"] = content["entries"]
    assert verdict(write_dumps(tmp_path, [content])) == []


SEEDS = {
    "detail": "\n".join(
        [
            *ragged_detail_log(first=37),
            detail_line(2, 0, group_rank=1),
            mismatch_error(0, fingerprint(38), 2, fingerprint(38, shape=(77, 1)), "[rank0]: "),
        ]
    ).encode(),
    "nccl": "\n".join(ragged_nccl_log(first=37)).encode(),
    "pickle": as_pickle(ragged_dumps(keep=3)[0]),
    "json": as_json(ragged_dumps(keep=2)[0]),
    "hung dump": as_json(
        with_status(
            dump(
                [
                    entry(1, "scatter", frames=[]),
                    *(queued(2, "_broadcast_oop", (size,), frames=[]) for size in (1, 2)),
                    entry(2, "ALLGATHER_coalesced", frames=[]),
                    queued(2, "recv 0<-1", is_p2p=True, frames=[]),
                    queued(3, retired=True, frames=[]),
                ],
                {"0": [0, 1]},
            ),
            pg0=(5, 2),
        )
    ),
    "watchdog": "\n".join(
        [
            *timed_out(0, 38, "_ALLGATHER_BASE", (8, 32), enqueued=41),
            *stack_lines(0),
            *timed_out(1, 42, release="2.4"),
            *timed_out(3, 5, "RECV", group=("2", "mesh_pp"), group_rank=1),
            signal_line(2, 37, 37, " rank 1"),
        ]
    ).encode(),
    "fr_trace": b"""Collective sequence number: 38 has errors
group info: 0:default_pg
collective: nccl:all_reduce
missing ranks: {3}
input sizes: [[100, 1]]
expected ranks: {0, 1, 2, 3}
collective state: scheduled
error msg: Culprit rank 2; Error type: SIZE_OR_SYNTAX_MISMATCH, Expected input sizes: '[[100, 1]]' does not match \
found input sizes: '[[77, 1]]'
collective stack trace:
 step at /srv/train.py:88
""",
    "fr_trace's table": b"""Rank 0                                           Rank 1
all_reduce(input_sizes=[[3]], state=completed)   all_reduce(input_sizes=[[3]], seq_id=1, pg_name=0, state=completed)
                                                 recv(s=0 d=1, input_sizes=[[3]], seq_id=1, pg_name=0, state=scheduled)
""",
}


def mutated(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randrange(len(data)), chance.randrange(len(data))
        digit = next((index for index in range(at, len(data)) if chr(data[index]).isdigit()), at)
        start, length, replacement = chance.choice(
            [
                (at, 1, chance.randbytes(1)),
                (at, chance.randint(1, 40), b""),
                (at, 0, data[other : other + chance.randint(1, 400)]),
                (digit, 1, chance.choice([b"0", b"7", b"-1", b"4294967296", b"9" * 20])),
            ]
        )
        data[start : start + length] = replacement
    return data


@pytest.mark.parametrize(("name", "beside"), [*((name, None) for name in SEEDS), ("watchdog", "hung dump")])
def test_mutated_input_never_crashes_or_hangs(tmp_path, name, beside):
    chance = random.Random(name)
    path = tmp_path / "rank_0"
    paths = [path]
    if beside:
        paths.append(tmp_path / "rank_0.json")
        paths[1].write_bytes(SEEDS[beside])
    statuses = set()
    for _ in range(int(os.environ.get("LOCKSTEP_MUTATIONS", "100"))):
        path.write_bytes(mutated(chance, SEEDS[name]))
        result = subprocess.run([LOCKSTEP, "check", *paths], capture_output=True, timeout=60, check=False)
        assert result.returncode in (0, 1, 2), path.read_bytes()
        assert result.returncode != 2 or b"rank_0" in result.stderr or b"members in all" in result.stderr
        statuses.add(result.returncode)
    assert statuses - {2}, "every mutant was refused, so little was tested"
