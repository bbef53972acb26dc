from pathlib import Path

import pytest

import energybench
from energybench.errors import InputError
from energybench.traces.options import TraceOptions

RUN = Path(__file__).parent / "store/format-1/run"


def test_a_misspelt_ranking_is_not_taken_for_the_other_one():
    assert energybench.load(RUN, rank_by="Surplus").to_dict() == energybench.load(RUN).to_dict()
    with pytest.raises(InputError, match="did you mean 'surplus'"):
        energybench.load(RUN, rank_by="surpls")


def test_options_for_a_trace_need_one():
    with pytest.raises(InputError, match="need one"):
        energybench.load(RUN, trace_options=TraceOptions(unit="mW"))
