"""The compiler keeps the hot loops in registers, and makes them of the instructions that each set is for."""

import pytest

from tools import arm_loops

pytestmark = pytest.mark.slow

PRODUCTS = {"neon": "smlal", "dotprod": "sdot", "i8mm": "usmmla"}


@pytest.fixture(params=arm_loops.SETS)
def name(request):
    return request.param


@pytest.fixture
def functions(tool, arm_build, name):
    tool(arm_loops.OBJDUMP)
    return arm_loops.read_functions(arm_loops.object_of(arm_build, name))


def test_no_tile_spills(functions, name):
    tiles = [*arm_loops.tiles(functions), *arm_loops.attention(functions, 6)]
    assert {tile.name: tile.loop.stack_accesses() for tile in tiles} == {tile.name: [] for tile in tiles}
    for tile in tiles:
        assert tile.loop.count({PRODUCTS[name] if tile.integer else "fmla": 1}) >= 24, tile.name


def test_a_spill_would_be_seen():
    body = ["sub sp, sp, #0x10", "fmla v0.4s, v1.4s, v2.4s", "str q0, [sp]", "subs x0, x0, #0x1", "b.ne 4", "ret"]
    function = {4 * index: text for index, text in enumerate(body)}
    assert arm_loops.hot_loop(function, arm_loops.FLOAT_WORK).stack_accesses() == ["str q0, [sp]"]
