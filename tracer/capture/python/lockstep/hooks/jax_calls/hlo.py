"""Finds the collectives in the text of a program that XLA has compiled. It needs neither JAX nor the tracer."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Frame = tuple[str, int, str]  # file, line and function

_COMPUTATION = re.compile(r"(ENTRY )?%(\S+) .*\{")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)")
_CALLEES = re.compile(r"\b(?:condition|body|calls|to_apply|\w+_computations?)=(\{[^}]*\}|%[\w.-]+)")
_NAME = re.compile(r"%([\w.-]+)")
_SHAPE = re.compile(r"(\w+)\[([\d,<=]*)\]")
_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_IOTA = r"\[([\d,]+)\](?:T\(([\d,]+)\))?"

_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_UNREAD_COLLECTIVES = ("collective-broadcast", "ragged-all-to-all")
_REDUCE_OPS = {"add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max", "and": "band", "or": "bor"}
_DTYPES = {"pred": "bool", "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
_DTYPE_KINDS = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


class Shape(NamedTuple):
    dtype: str
    lengths: tuple[int, ...]


class Operation(NamedTuple):
    opcode: str  # of a custom call, its target
    operands: tuple[Shape, ...]
    results: tuple[Shape, ...]
    frames: tuple[Frame, ...]  # innermost first, from when JAX traced it
    in_control_flow: bool
    reduce_op: str = ""
    # Places in the program's list of devices: none for all of them, and for a permutation, sources and their targets.
    groups: tuple[tuple[int, ...], ...] = ()


class _Instruction(NamedTuple):
    name: str
    opcode: str
    operands: str
    attributes: str


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _shapes(text: str) -> tuple[Shape, ...]:
    shapes = []
    for dtype, lengths in _SHAPE.findall(text):
        kind = dtype.rstrip("0123456789")
        if dtype != "token":
            name = _DTYPES.get(dtype) or _DTYPE_KINDS.get(kind, kind) + dtype[len(kind) :]
            shapes.append(Shape(name, _numbers(lengths)))
    return tuple(shapes)


def _transposed(devices: Sequence[int], lengths: Sequence[int], axes: Sequence[int]) -> list[int]:
    steps = [range(0, math.prod(lengths[axis:]), math.prod(lengths[axis + 1 :])) for axis in axes]
    return [devices[sum(offsets)] for offsets in itertools.product(*steps)]


def _iota(lengths_text: str, axes_text: str | None) -> list[int]:
    lengths = _numbers(lengths_text)
    return _transposed(range(math.prod(lengths)), lengths, _numbers(axes_text or "") or range(len(lengths)))


def _in_rows(devices: Sequence[int], row: int) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(devices[start : start + row]) for start in range(0, len(devices), row))


def _mesh_groups(mesh: str, device_ids: str | None, chosen: str) -> tuple[tuple[int, ...], ...]:
    """A group runs along the chosen axes. `'x':(2)4` is the part of x of length 4 that follows a part of length 2."""
    axes = {name: int(length) for name, length in re.findall(r"'([^']*)'=(\d+)", mesh)}
    parts = [
        (name, int(before or 1), int(before or 1) * int(length or axes[name]))
        for name, before, length in re.findall(r"'([^']*)'(?::\((\d+)\)(\d+))?", chosen)
    ]
    pieces = []
    for name, length in axes.items():
        cuts = sorted({1, length, *(cut for part in parts if part[0] == name for cut in part[1:])})
        pieces += [(name, start, end) for start, end in zip(cuts, cuts[1:])]
    lengths = [end // start for _, start, end in pieces]
    along = [pieces.index(part) for part in parts if part[1] < part[2]]
    iota = re.fullmatch(_IOTA, device_ids or "")
    devices = _iota(iota[1], iota[2]) if iota else _numbers(device_ids or "") or range(math.prod(lengths))
    order = [axis for axis in range(len(pieces)) if axis not in along] + along
    return _in_rows(_transposed(devices, lengths, order), math.prod(lengths[axis] for axis in along))


def groups_in(attributes: str) -> tuple[tuple[int, ...], ...]:
    """XLA writes them as lists, as a transposed count, or as the axes of a mesh."""
    text = re.split(r"\b(?:replica_groups|source_target_pairs)=", attributes, maxsplit=1)[1]
    if listed := re.match(r"\{((?:\{[\d,]*\},?)*)\}", text):
        return tuple(map(_numbers, re.findall(r"\{([\d,]+)\}", listed[1])))
    if counted := re.match(rf"\[\d+,(\d+)\]<={_IOTA}", text):
        return _in_rows(_iota(counted[2], counted[3]), int(counted[1]))
    if mesh := re.match(r"mesh\[(.*?)\](?:, device_ids=\((.*?)\))? \{(.*?)\}", text):
        return _mesh_groups(mesh[1], mesh[2], mesh[3])
    raise ValueError(f"unknown replica groups {text[:60]!r}")


class _Program:
    def __init__(self, text: str) -> None:
        self.entry = ""
        self._computations: dict[str, list[_Instruction]] = {}
        self._root_opcodes: dict[str, str] = {}
        self._types: dict[str, str] = {}
        self._tables: dict[str, dict[int, str]] = {}
        section = ""
        for line in text.splitlines():
            if instruction := _INSTRUCTION.fullmatch(line):
                is_root, name, self._types[instruction[2]], opcode, operands, attributes = instruction.groups()
                self._computations[section].append(_Instruction(name, opcode, operands, attributes))
                if is_root:
                    self._root_opcodes[section] = opcode
            elif computation := _COMPUTATION.fullmatch(line):
                section = computation[2]
                self._computations[section] = []
                self.entry = section if computation[1] else self.entry
            elif line in _TABLES:
                section = line
            elif section in _TABLES and line:
                number, _, row = line.partition(" ")
                self._tables.setdefault(section, {})[int(number)] = row.strip('"')

    def operations(self, computation: str, in_control_flow: bool = False) -> Iterator[Operation]:
        for name, full_opcode, operands, attributes in self._computations[computation]:
            opcode = full_opcode.removesuffix("-start")
            if opcode in _UNREAD_COLLECTIVES:
                raise ValueError(f"{opcode} is not supported")
            if opcode in ("while", "conditional", "call", "async"):
                for callee in _NAME.findall(" ".join(_CALLEES.findall(attributes))):
                    yield from self.operations(callee, in_control_flow or opcode in ("while", "conditional"))
            elif opcode in _COLLECTIVES or opcode == "custom-call":
                target = re.search(r'custom_call_target="(.*?)"', attributes)
                reducer = re.search(r"to_apply=%([\w.-]+)", attributes)
                yield Operation(
                    target[1] if target else opcode,
                    _shapes(" ".join(self._types[operand] for operand in _NAME.findall(operands))),
                    _shapes(self._types[name]),
                    self._frames(attributes),
                    in_control_flow,
                    _REDUCE_OPS.get(self._root_opcodes[reducer[1]], "user") if reducer else "",
                    () if target else groups_in(attributes),
                )

    def _frames(self, attributes: str) -> tuple[Frame, ...]:
        found = re.search(r"stack_frame_id=(\d+)", attributes)
        if not found or "StackFrames" not in self._tables:
            line = re.search(r'source_file="(.*?)" source_line=(\d+)', attributes)
            return ((line[1], int(line[2]), ""),) if line else ()
        files, functions, locations, stack = (self._tables[name] for name in _TABLES)
        # XLA prints a parent's number one too high. The first frame has none, and so shows by how much.
        excess = _numbers(stack[1])[1]
        frames, number = [], int(found[1])
        while number > 0:
            location, parent = _numbers(stack[number])
            file, function, line_number = _numbers(locations[location])[:3]
            frames.append((files[file], line_number, functions[function]))
            number = min(parent - excess, number - 1)
        return tuple(frames)


def is_collective(operation: Operation) -> bool:
    return operation.opcode in _COLLECTIVES


def operations_in(text: str) -> list[Operation]:
    """The collectives and custom calls, in the order of the schedule. Those of a loop or a branch come once."""
    program = _Program(text)
    return list(program.operations(program.entry))
