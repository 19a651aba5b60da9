"""Reading XLA's text, which needs no JAX. The texts are cut down from what JAX 0.10 printed."""

import runpy

import pytest
from support.jobs import ROOT

hlo = runpy.run_path(str(ROOT / "tracer/capture/python/lockstep/hooks/jax_calls/hlo.py"))

PROGRAM = """HloModule jit_g, is_scheduled=true, entry_computation_layout={(f32[4,4]{1,0})->f32[4,4]{1,0}}

FileNames
1 "/home/a b/train.py"

FunctionNames
1 "<module>"
2 "g"

FileLocations
1 {file_name_id=1 function_name_id=1 line=29 end_line=29 column=2 end_column=2}
2 {file_name_id=1 function_name_id=2 line=26 end_line=26 column=8 end_column=8}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}


%max (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %max.0 = f32[] maximum(%a, %b), metadata={op_name="max" stack_frame_id=2}
}

%body (x: bf16[2]) -> bf16[2] {
  %x = bf16[2]{0} parameter(0)
  ROOT %moved = bf16[2]{0} collective-permute(%x), channel_id=1, source_target_pairs={{0,2},{1,3}}
}

%again (y: bf16[2]) -> pred[] {
  ROOT %yes = pred[] constant(true)
}

ENTRY %main (p: f32[4,4], q: f32[], r: bf16[2]) -> bf16[2] {
  %p = f32[4,4]{1,0} parameter(0), sharding={devices=[2,2]<=[4]}, metadata={op_name="all-gather(x)"}
  %q = f32[] parameter(1)
  %r = bf16[2]{0} parameter(2)
  %both = (f32[4,4]{1,0}, /*index=1*/f32[]) all-reduce(%p, %q), replica_groups={{0,2},{1,3}}, to_apply=%max, \
metadata={op_name="jit(g)/pmax" stack_frame_id=2}
  ROOT %loop = bf16[2]{0} while(%r), condition=%again, body=%body
}
"""


def test_collectives_come_in_the_order_in_which_they_run():
    reduction, permutation = hlo["operations_in"](PROGRAM)
    assert (reduction.opcode, reduction.reduce_op, reduction.in_control_flow) == ("all-reduce", "max", False)
    assert reduction.operands == reduction.results == (("float32", (4, 4)), ("float32", ()))
    assert reduction.frames == (("/home/a b/train.py", 26, "g"), ("/home/a b/train.py", 29, "<module>"))
    assert permutation.operands == (("bfloat16", (2,)),)
    assert (permutation.groups, permutation.frames, permutation.in_control_flow) == (((0, 2), (1, 3)), (), True)


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("{}", []),
        ("{{0,3},{2,1}}", [(0, 3), (2, 1)]),
        ("[2,3]<=[6]", [(0, 1, 2), (3, 4, 5)]),
        ("[3,2]<=[2,3]T(1,0)", [(0, 3), (1, 4), (2, 5)]),
        ("mesh['a'=2,'b'=3] {'b'}", [(0, 1, 2), (3, 4, 5)]),
        ("mesh['a'=2,'b'=3] {'a'}", [(0, 3), (1, 4), (2, 5)]),
        ("mesh['a'=2,'b'=2] {'b','a'}", [(0, 2, 1, 3)]),
        ("mesh['a'=2,'b'=1] {'b'}", [(0,), (1,)]),
        ("mesh['a'=8] {'a':(2)2}", [(0, 2), (1, 3), (4, 6), (5, 7)]),
        ("mesh['a'=2,'b'=2], device_ids=(0,3,1,2) {'b'}", [(0, 3), (1, 2)]),
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", [(0, 2), (1, 3)]),
    ],
)
def test_every_way_to_write_groups_is_read(text, groups):
    assert list(hlo["groups_in"](f", channel_id=1, replica_groups={text}, dimensions={{0}}")) == groups


@pytest.mark.parametrize(("old", "new"), [("{{0,2},{1,3}}, to", "torus(2), to"), ("all-reduce(", "ragged-all-to-all(")])
def test_what_is_not_understood_is_refused_rather_than_left_out(old, new):
    with pytest.raises(ValueError, match=r"torus|ragged"):
        hlo["operations_in"](PROGRAM.replace(old, new))
