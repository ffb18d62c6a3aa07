"""A group of variants is one experiment each, on one dataset."""

from proctor import TestCase, compare_agents


def test_each_variant_of_a_race_is_an_experiment_on_the_same_dataset(server):
    cases = [TestCase(f"c{n}", f"q{n}", f"Q{n}") for n in range(30)]
    ranking = compare_agents({"upper": str.upper, "lower": str.lower}, cases, race=True, push=True, name="shout")
    experiments = server.experiments()
    assert sorted(each["name"] for each in experiments) == ["shout-lower", "shout-upper"]
    assert len({each["reference_dataset_id"] for each in experiments}) == 1
    assert sum(len(server.runs_of(each)) for each in experiments) == ranking.attempts < 60
