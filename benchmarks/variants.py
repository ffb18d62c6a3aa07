"""How often a comparison of variants names the best or rules out an equal, and how many attempts a race takes.

Usage: python benchmarks/variants.py [RUNS]. Simulated agents go through the real harness, and every run is seeded.
"""

import random
import statistics
import sys

from measure import print_row

from proctor import TestCase, compare_agents

CASES = [TestCase(str(number), number, "right") for number in range(500)]
NORMAL = statistics.NormalDist()
SCENARIOS = [
    # The true pass rates, the share of the variance that is the case's own difficulty, and whether it is a race.
    ((0.8, 0.7, 0.6, 0.5), 0.7, True),
    ((0.8, 0.7, 0.6, 0.5), 0.5, True),
    ((0.8, 0.7, 0.6, 0.5), 0.0, True),
    ((0.7, 0.7, 0.7, 0.7), 0.7, True),
    ((0.7, 0.7, 0.7, 0.7), 0.7, False),
]


def compare(rates, shared, race, seed):
    """An attempt passes if the case's difficulty, plus luck, is within the variant's ability."""
    chance = random.Random(seed)
    difficulties = [chance.gauss(0, shared**0.5) for _ in CASES]

    def agent(rate):
        passes = [each + chance.gauss(0, (1 - shared) ** 0.5) < NORMAL.inv_cdf(rate) for each in difficulties]
        return lambda number: "right" if passes[number] else "wrong"

    places = chance.sample(range(len(rates)), len(rates))  # The best is not always named first.
    return compare_agents({f"v{place}": agent(rates[place]) for place in places}, CASES, race=race, timeout=None)


def main(runs):
    print_row("Pass rates", "Difficulty", "Race", "Names the best", "Rules out a best one", "Attempts")
    for rates, shared, race in SCENARIOS:
        best = {f"v{place}" for place, rate in enumerate(rates) if rate == max(rates)}
        named = wronged = attempts = 0
        for seed in range(runs):
            ranking = compare(rates, shared, race, seed)
            named += {ranking.winner} == best
            wronged += bool(best & ranking.worse.keys())
            attempts += ranking.attempts / (len(rates) * len(CASES))
        shares = (f"{each / runs:.1%}" for each in (named, wronged, attempts))
        print_row(", ".join(f"{rate:.0%}" for rate in rates), f"{shared:.0%}", "yes" if race else "no", *shares)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
