"""The envelope and its tables, apart from any tracker."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve.tracking.checkpoint import CheckpointError, Envelope, Section
from motserve.tracking.checkpoint.envelope import MAX_SECTIONS
from motserve.tracking.checkpoint.rows import heading, read_records
from motserve.tracking.state.columns import Record, column

HEAD, PART = Section("head", 1), Section("part", 3)


class Sample(Record):
    count: int = column("u1")
    place: float = column("f8", 2, default=7, least=0)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.binary(), st.lists(st.binary(), max_size=4), st.integers(0, 4))
def test_sections_joined_in_any_order_are_found_by_name(head, parts, place):
    sections = [PART.write(part) for part in parts]
    sections.insert(place, HEAD.write(head))
    envelope = Envelope(b"".join(sections) + Section("from a later release", 9).write(b"?"))
    assert (envelope.one(HEAD), envelope.all(PART)) == (head, parts)


def test_every_cut_and_every_flipped_bit_is_refused():
    data = PART.write(b"first") + HEAD.write(b"second")
    cuts = [data[:end] for end in range(len(data))]
    flips = [data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for at in range(len(data)) for bit in range(8)]
    for damaged in cuts + flips:
        with pytest.raises(CheckpointError):
            Envelope(damaged).one(HEAD)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (Section("head", 2).write(b""), "head section has version 2, and this release reads version 1"),
        (HEAD.write(b"") * 2, "one head section, and has 2"),
        (HEAD.write(b"") + PART.write(b"") * MAX_SECTIONS, f"more than {MAX_SECTIONS} sections"),
    ],
    ids=["version", "repeat", "count"],
)
def test_a_refusal_names_its_cause(data, cause):
    with pytest.raises(CheckpointError, match=cause):
        Envelope(data).one(HEAD)


def table(fields, *rows):
    return heading(np.dtype(fields)) + np.array(list(rows), fields).tobytes()


def test_columns_are_read_by_name_whatever_their_order_and_width():
    stored = table([("place", "<f4", 2), ("retired", "<i2"), ("count", "<i8")], ((1, 2), 5, 200))
    (record,) = read_records(stored, Sample, 1)
    assert (record["count"], record["place"].tolist()) == (200, [1, 2])


def test_a_column_that_was_added_later_takes_its_default():
    assert read_records(table([("count", "u1")], (3,)), Sample, 1)["place"].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (table([("count", "<i8")], (256,)), "count is out of range"),
        (table([("place", "<f8", 2)], ((np.nan, 0),)), "place is out of range"),
        (table([("count", "<f8")], (1,)), "count has the wrong type"),
        (table([("place", "<f8", 3)], ((0, 0, 0),)), "place has the wrong type"),
        (table([("count", "u1")], (1,), (2,)), "at most 1 whole rows"),
        (b"count:i8\n123", "whole rows"),
        (b"count:O8\n", "invalid heading"),
        (b"count:u1 count:u1\n", "invalid heading"),
        (b"count:u1", "invalid heading"),
    ],
)
def test_a_bad_table_is_refused(payload, cause):
    with pytest.raises(CheckpointError, match=cause):
        read_records(payload, Sample, 1)
