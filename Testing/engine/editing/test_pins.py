import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from COVIDSegLogic.editing.pins import Pins

FREE, SIZE = -1, 40
strokes = st.lists(st.tuples(st.integers(0, SIZE), st.integers(1, 9), st.integers(0, 2)), max_size=4)


def drawn(sequence):
    values = np.full(SIZE, FREE)
    for start, length, value in sequence:
        values[start : start + length] = value
    return values


def pins_of(values):
    return Pins.holding(values, np.flatnonzero(values != FREE))


@given(strokes, strokes, strokes)
def test_pins_join_and_compare_as_whole_arrays_do(first, second, third):
    before, after = drawn(first), drawn(first + second)
    joined = pins_of(before).then(pins_of(drawn(second)))
    assert Pins.from_text(joined.text).text == pins_of(after).text
    assert np.array_equal(joined.differing_from(pins_of(before)), np.flatnonzero(after != before))
    assert np.array_equal(pins_of(drawn(third)).differing_from(joined), np.flatnonzero(after != drawn(third)))
    is_asked = drawn(third) != FREE
    assert joined.among(np.flatnonzero(is_asked)).text == pins_of(np.where(is_asked, after, FREE)).text
