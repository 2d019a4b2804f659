"""The reference page lists the functions that can be traced, and no others."""

import operator
import re
from pathlib import Path

import numpy as np

from halgo._numpy import dispatch
from halgo._numpy.creation import SUBSCRIPTED
from halgo._numpy.formulas import FORMULAS, SPECIAL
from halgo._numpy.ufuncs import COMPOSITES

PAGE = Path(__file__).parents[2] / "docs/reference/numpy.md"


def test_the_table_is_true():
    rows = re.findall(r"^\|.*", PAGE.read_text().partition("## Limits")[0], re.MULTILINE)
    names = set(re.findall(r"`([\w.]+)`", "".join(row.split("|")[2] for row in rows)))
    ufuncs = {*FORMULAS, *SPECIAL, *COMPOSITES}
    assert ufuncs <= names
    listed = {SUBSCRIPTED.get(name) or operator.attrgetter(name)(np) for name in names - ufuncs}
    assert listed == {each for each in dispatch.FUNCTIONS if each.__module__.startswith("numpy")}
