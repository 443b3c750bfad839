import itertools
import re

import pytest

from hpo.reporting import charts
from hpo.study.metric import Metric
from hpo.study.state import StudyState
from hpo.study.trial import Trial


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_numbers_of_trials_at_one_spot_do_not_cover_each_other(direction, sign):
    outcomes = {1000: (100, 9), 1001: (0, 1), 1002: (0, 1), 1003: (0, 1), 1004: (0, 1)}
    trials = [
        Trial(number=n, config_id=n, state="COMPLETE", params={}, seed=0, seconds=s, value=sign * v)
        for n, (s, v) in outcomes.items()
    ]
    svg = charts.progress(Metric(direction=direction), StudyState(trials, [], 5)).decode()
    places = re.findall(r"<!-- 100[1-4] -->\s*<g transform=\"translate\(\S+ ([\d.-]+)\)", svg)
    heights = sorted(map(float, places))
    assert len(heights) == 4
    font_size = 8
    assert all(lower - upper >= font_size for upper, lower in itertools.pairwise(heights))
