"""How findings join, and how older ones open."""

import json
from dataclasses import asdict

import pytest

from agmr.cache.files import seal, unseal
from agmr.cache.kinds import Findings
from agmr.interp.findings import merged
from agmr.interp.records import Finding


def found(step, rule="", evidence="attention", pattern="missed", said="", **more):
    return Finding(pattern, step, (), said, evidence=evidence, rule=rule, **more)


def test_each_breach_keeps_its_strongest_finding():
    first, second, third = found(1, "s1"), found(1, "s2"), found(4, "s1")
    assert merged([first], [second, third]) == (second, third, first)
    tested, sampled = found(1, "s1", "experiment"), found(1, "s1", "resampled")
    assert merged([first, second], [tested]) == (tested, second)
    assert merged([second, tested], [first, second]) == (tested, second)
    assert merged([sampled], [tested]) == merged([tested], [sampled]) == merged([sampled], [found(1)]) == (sampled,)
    again = found(1, "s1", "experiment", "distracted"), found(1, "s1", "experiment", said="again")
    assert merged([tested], again) == again
    assert merged([first], [found(1, "", "experiment")])[1] == first  # it is not known to be about that breach


def test_a_reading_replaces_the_last_one_and_an_experiment_keeps_what_it_knew():
    read = found(2, wanted="go", before="s3")
    assert merged([read], [found(5)]) == (found(5),) and merged([read], []) == ()
    assert merged([read], [found(5, "", "experiment")])[1] == read
    assert merged([read], [found(2, "", "experiment")]) == (found(2, "", "experiment", wanted="go", before="s3"),)
    absent = found(2, pattern="absent")
    assert merged([absent], [found(2, "", "experiment", "inconclusive")]) == (absent,)


@pytest.mark.parametrize(
    ("tested", "said", "evidence"),
    [
        (False, "At step 2, s1 was needed", "attention"),
        (True, "At step 2, masking s1", "experiment"),
        (True, "At step 12 on gpt, with s1 cut", "resampled"),
    ],
)
def test_an_older_finding_opens_with_its_evidence(tested, said, evidence):
    old = {"pattern": "missed", "step": 2, "segments": ["s1"], "explanation": said, "tested": tested}
    (finding,) = unseal(Findings, seal({"findings": [old]})).findings
    assert (finding.evidence, finding.tested) == (evidence, tested)
    stored = seal(Findings((finding,)))
    assert unseal(Findings, stored).findings == (finding,)
    assert json.loads(stored)["data"]["findings"][0].keys() == asdict(finding).keys() >= {"tested", "evidence"}
