from dataclasses import replace

import pytest

from toolrla_jax import UserError, evaluate
from toolrla_jax.envs.bundled import BUNDLED


def test_a_further_test_split_is_chosen_by_its_name(tiny_model, monkeypatch):
    domain = BUNDLED["finance"].at_seed(0, "test")
    domain = replace(domain, extra_tests={"late": domain.test[-1:]})
    monkeypatch.setitem(BUNDLED, "finance", replace(BUNDLED["finance"], load=lambda *_: domain))
    options = {"limits": {"turn_tokens": 2, "rounds": 0}}
    assert [x.id for x in evaluate(tiny_model, "late", options=options).episodes] == [domain.test[-1].id]
    with pytest.raises(UserError, match=r"did you mean 'late'.*validation, test, late, the path of a file"):
        evaluate(tiny_model, "lates")
    with pytest.raises(UserError, match=r"unknown split 'gone\.jsonl'"):
        evaluate("no/such-model", "gone.jsonl")
