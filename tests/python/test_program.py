"""gemmery.Program in the emulator, against NumPy."""

import copy
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import as_f64, assert_close, normal, require

import gemmery
from gemmery import InputError, Program

LINEAR = "y[t,n] = sum[k](x[t,k] * w[n,k])"
COPY = "y[i,j] = x[i,j]"


def test_swiglu(target):
    swiglu = Program("y[t,n] = silu(sum[k](x[t,k] * w[0,n,k])) * sum[k](x[t,k] * w[1,n,k])", dynamic=["t"])
    x, w = normal((37, 200), bfloat16), normal((2, 50, 200), bfloat16)
    y = swiglu.emulate(target, x=x, w=w)
    gate, up = as_f64(x) @ as_f64(w).transpose(0, 2, 1)
    assert y.dtype == bfloat16
    assert_close(y, gate / (1 + np.exp(-gate)) * up, 2**-8)


def test_the_scratchpad_accelerator_is_a_target_too():
    x, w = normal((20, 48), np.float16), normal((24, 48), np.float16)
    assert_close(Program(LINEAR).emulate(require("kernbench-pe"), x=x, w=w), as_f64(x) @ as_f64(w).T, 1e-3)


LAYOUTS = {
    "transposed": lambda whole: whole[:24, :40].copy(order="F"),
    "padded": lambda whole: whole[:24, :40],
    "misaligned": lambda whole: whole[1:25, 3:43],
    "every other": lambda whole: whole[:48:2, :80:2],
    "broadcast": lambda whole: np.broadcast_to(whole[0, :40], (24, 40)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_inputs(target, layout):
    x, w = (LAYOUTS[layout](normal((50, 91), np.float16, seed)) for seed in (1, 2))
    assert_close(Program(LINEAR, dynamic=["t"]).emulate(target, x=x, w=w), as_f64(x) @ as_f64(w).T, 1e-3)


def test_a_strided_output_leaves_its_gaps_alone(target):
    x, whole = normal((5, 7)), normal((12, 30))
    expected, y = whole.copy(), whole[1:11:2, 2:23:3]
    expected[1:11:2, 2:23:3] = x
    assert Program(COPY).emulate(target, x=x, y=y) is y
    np.testing.assert_array_equal(whole, expected)


def test_an_output_may_be_an_input(gfx950):
    x = normal((300,))
    expected = 2 * x
    Program("y[i] = 2 * x[i]").emulate(gfx950, x=x, y=x)
    np.testing.assert_array_equal(x, expected)


def test_a_race_between_overlapping_arrays_is_found_and_changes_nothing(gfx950):
    x = normal((1 << 16,))
    before = x.copy()
    with pytest.raises(gemmery.KernelError, match="global-race"):
        Program("y[i] = x[65535-i]").emulate(gfx950, x=x, y=x)
    np.testing.assert_array_equal(x, before)


NARROW = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "int8", "uint8"]


@pytest.mark.parametrize("name", NARROW)
def test_every_value_of_a_byte_type(target, name):
    x = np.arange(256, dtype=np.uint8).view(name)
    y = Program("y[i] = x[i]", types={"y": "f32"}).emulate(target, x=x)
    np.testing.assert_array_equal(y, x.astype(np.float32))


SMALL_FLOATS = {
    "f8": "float8_e4m3fn",
    "bf8": "float8_e5m2",
    "f8_fnuz": "float8_e4m3fnuz",
    "bf8_fnuz": "float8_e5m2fnuz",
    "f6": "float6_e2m3fn",
    "bf6": "float6_e3m2fn",
    "f4": "float4_e2m1fn",
    "e8m0": "float8_e8m0fnu",
}


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_casts_round_as_ml_dtypes_does(target, name):
    # The bf16 values include every midpoint of these types. Those out of range are left out, since only we saturate.
    limits = ml_dtypes.finfo(getattr(ml_dtypes, SMALL_FLOATS[name]))
    x = np.arange(2**16, dtype=np.uint16).view(bfloat16).astype(np.float32)
    x = x[(np.abs(x) >= 2.0**-126) & (x >= float(limits.min)) & (x <= float(limits.max))]
    y = Program(f"y[i] = {name}(x[i])").emulate(target, x=x)
    np.testing.assert_array_equal(y, x.astype(limits.dtype).astype(np.float32))


@pytest.mark.parametrize(("name", "spelling"), [("f4", "float4_e2m1fn"), ("i4", "int4"), ("u4", "uint4")])
def test_packed_types_travel_as_bytes(target, name, spelling):
    packed = np.arange(256, dtype=np.uint8).reshape(8, 32)
    values = np.stack([packed & 15, packed >> 4], -1).reshape(8, 64).view(getattr(ml_dtypes, spelling))
    unpack = Program(COPY, types={"x": name, "y": "f32"})
    for words in (packed, packed.view(np.int32)):
        np.testing.assert_array_equal(unpack.emulate(target, x=words), values.astype(np.float32))
    pack = Program(COPY, types={"y": name})
    np.testing.assert_array_equal(pack.emulate(target, x=values.astype(np.float32)), packed)


def test_anything_with_dlpack_is_an_array(gfx950):
    x = normal((3, 4))

    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

    np.testing.assert_array_equal(Program(COPY).emulate(gfx950, x=Foreign()), x)


def test_several_outputs(gfx950):
    text = """s[t,b] = max[r](abs(x[t,128*b+r])) / 448 where r < 128
              y[t,k] = x[t,k] / s[t,k/128]"""
    x = normal((3, 256), bfloat16)
    y, s = Program(text, outputs=["y", "s"], types={"y": "f8", "s": "f32"}).emulate(gfx950, x=x)
    assert y.dtype == ml_dtypes.float8_e4m3fn
    assert_close(s, np.abs(as_f64(x)).reshape(3, 2, 128).max(2) / 448, 1e-6)
    assert_close(as_f64(y) * s.repeat(128, 1), as_f64(x), 2**-4)


def test_what_is_not_written_is_kept_or_else_nan(gfx950):
    head, x = Program("y[i] = x[i] where i < count[0]"), normal((6,))
    count = np.array([4], np.int32)
    np.testing.assert_array_equal(head.emulate(gfx950, x=x, count=count), [*x[:4], np.nan, np.nan])
    np.testing.assert_array_equal(head.emulate(gfx950, x=x, count=count, y=np.ones_like(x)), [*x[:4], 1, 1])


def test_numbers_change_without_compiling(gfx950):
    program, x = Program("y[i] = select(i < n, x[i] * gain, 0)"), normal((9,))
    for n, gain in [(3, 2.0), (7, np.float32(-0.5)), (np.int64(5), 4.0)]:
        np.testing.assert_array_equal(program.emulate(gfx950, x=x, n=n, gain=gain), x * gain * (np.arange(9) < n))
    assert program.compilations == 1


def test_kernels_are_kept_by_type_layout_and_size_class(gfx950):
    linear, w = Program(LINEAR, dynamic=["t"]), normal((8, 16), np.float16)
    for rows, dtype, compilations in [(33, "f2", 1), (64, "f2", 1), (47, "f2", 1), (65, "f2", 2), (33, "f4", 3)]:
        x = normal((rows, 16), dtype)
        assert_close(linear.emulate(gfx950, x=x, w=w), as_f64(x) @ as_f64(w).T, 1e-3)
        assert linear.compilations == compilations
    for rows in (40, 50):  # a stride that follows a dynamic extent is dynamic too
        x = normal((16, rows), np.float16).T
        assert_close(linear.emulate(gfx950, x=x, w=w), as_f64(x) @ as_f64(w).T, 1e-3)
        assert linear.compilations == 4
    assert linear.compile_seconds > 0


def test_other_extents_are_built_in(gfx950):
    program = Program(COPY)
    for rows in (33, 34, 33):
        np.testing.assert_array_equal(program.emulate(gfx950, x=normal((rows, 3))), normal((rows, 3)))
    assert program.compilations == 2


def test_offsets_are_dynamic_with_the_index_that_reads_them(gfx950):
    sums = Program("y[b] = sum[i](x[start[b]+i]) where i < start[b+1] - start[b]", dynamic=["b", "i"])
    for start in ([0, 3, 3, 10, 11, 20], [0, 1, 9, 12, 20, 21, 30]):
        x = normal((start[-1],))
        expected = np.array([as_f64(part).sum() for part in np.split(x, start[1:-1])])
        assert_close(sums.emulate(gfx950, x=x, start=np.array(start, np.int32)), expected, 1e-6)
    assert sums.compilations == 1


@pytest.mark.parametrize("dynamic", [[], ["t", "k"]])
def test_empty_axes(gfx950, dynamic):
    linear = Program(LINEAR, dynamic=dynamic)
    assert linear.emulate(gfx950, x=normal((0, 8)), w=normal((4, 8))).shape == (0, 4)
    np.testing.assert_array_equal(linear.emulate(gfx950, x=normal((2, 0)), w=normal((4, 0))), np.zeros((2, 4)))


def test_the_cpu_is_never_used_unasked(gfx950):
    program, x = Program(COPY), normal((2, 3))
    with gemmery.emulating(gfx950):
        np.testing.assert_array_equal(program(x=x), x)
    with pytest.raises(InputError, match="the arrays are on the CPU"):
        program(x=x)


def test_plan_assembly_and_report(gfx950):
    linear = Program(LINEAR, name="projection", settings={"DepthU": 32})
    arguments = {"x": normal((128, 256), np.float16), "w": normal((128, 256), np.float16)}
    assert linear.plan(gfx950, **arguments)["parameters"]["DepthU"] == 32
    text = linear.assembly(gfx950, **arguments)
    assert "projection" in text and "v_mfma" in text
    assert gemmery.check(text) == []
    report = linear.report(gfx950, **arguments)
    assert "<svg" in report.html
    assert report._repr_html_().startswith("<iframe") and "<svg" not in report._repr_html_()
    assert linear.compilations == 1


def test_a_program_can_be_copied_with_the_module_that_holds_it(gfx950):
    program, x = Program(COPY, dynamic=["i"], types={"y": "f16"}), normal((2, 3))
    for twin in (copy.deepcopy(program), pickle.loads(pickle.dumps(program))):
        np.testing.assert_array_equal(twin.emulate(gfx950, x=x), x.astype(np.float16))


def test_threads_share_a_program(gfx950):
    linear, w = Program(LINEAR, dynamic=["t"]), normal((24, 64), np.float16)
    inputs = [normal((rows, 64), np.float16) for rows in range(17, 65)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(lambda x: linear.emulate(gfx950, x=x, w=w), inputs), strict=True):
            assert_close(y, as_f64(x) @ as_f64(w).T, 1e-3)
    assert linear.compilations == 2


def test_other_threads_run_during_an_emulation_and_can_interrupt_it(gfx950):
    # It would take hours, and the timer's thread needs the GIL.
    script = f"""
import os, signal, threading, numpy, gemmery
signal.signal(signal.SIGINT, signal.default_int_handler)
x = numpy.broadcast_to(numpy.ones(1 << 14, "f4"), (1 << 12, 1 << 14))
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
gemmery.Program("y[i,j] = sum[k](exp(x[i,k] - x[j,k]))").emulate("{gfx950}", x=x)
"""
    done = subprocess.run([sys.executable, "-c", script], timeout=120)
    assert done.returncode == -signal.SIGINT


def test_a_syntax_error_has_its_place():
    with pytest.raises(InputError) as caught:
        Program("a[i] = x[i]\ny[i] = a[i] +* 2")
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.line, diagnostic.column) == (2, 14)
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics == caught.value.diagnostics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dynamic": ["tt"]}, "'tt' cannot be dynamic"),
        ({"dynamic": "t"}, "lists of names"),
        ({"outputs": ["x"]}, "no statement writes it"),
        ({"types": {"z": "f16"}}, "no 'z'"),
        ({"types": {"x": "f17"}}, "f17"),
    ],
)
def test_bad_definitions(options, message):
    with pytest.raises(InputError, match=message):
        Program(LINEAR, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": None}, "the input 'w' is missing"),
        ({"t": 3}, "'t' is an index"),
        ({"bias": 1.0}, "no 'bias'"),
        ({"w": normal((4, 9))}, "8.*9"),
        ({"w": normal((8,))}, "'w'"),
        ({"w": 2.0}, "'w'"),
        ({"w": [[1.0]]}, "'w' is a list"),
        ({"w": np.zeros((4, 8), np.int64)}, "'w' has the type int64"),
        ({"w": np.zeros((4, 8), ml_dtypes.int4)}, "packed in bytes"),
        ({"w": np.zeros((4, 8), ">f4")}, "byte order"),
        ({"w": np.zeros((4, 8), "f4,u1")["f0"]}, "'w'"),
        ({"w": normal((4, 8))[::-1]}, "negative"),
        ({"y": normal((3, 5))}, "4.*5|5.*4"),
        ({"y": np.broadcast_to(normal((4,)), (3, 4))}, "read-only"),
        ({"y": np.lib.stride_tricks.as_strided(normal((12,)), (3, 4), (4, 4))}, "overlap"),
    ],
)
def test_bad_arguments(gfx950, changes, message):
    with pytest.raises(InputError, match=message):
        Program(LINEAR, dynamic=["t"]).emulate(gfx950, **{"x": normal((3, 8)), "w": normal((4, 8)), **changes})


def test_an_unknown_target():
    with pytest.raises(gemmery.UnavailableError, match="gfx951"):
        Program(COPY).emulate("gfx951", x=normal((2, 3)))
