"""How often the regression gate fires, in seeded runs of the real harness. Usage: gate.py [RUNS AT 50 CASES]"""

import functools
import sys

from measure import HERE, print_header, print_row

sys.path.append(str(HERE.parent / "tests"))
from support.simulation import all_at, beta, falling, mostly_solid, simulate, simulate_replay, tau_bench

RUNS = int(sys.argv[1]) if sys.argv[1:] else 400
RUNS_BY_SIZE = {50: RUNS, 200: RUNS // 2, 1000: RUNS // 4}
TAU_BENCH = HERE.parents[1] / "shared/data/tau-bench/gpt-4o-airline.json"

mixes = {"Beta(0.5, 0.7)": beta, "Mostly solid": mostly_solid}
if TAU_BENCH.exists():
    mixes = {"tau-bench": functools.partial(tau_bench, TAU_BENCH), **mixes}


def cell(draw_rates, change, **settings):
    shares = simulate(draw_rates, change, **settings)
    return f"{shares.failed:.1%} ({shares.attempts:.2f})"


sizes = [f"{size:,} cases" for size in RUNS_BY_SIZE]

print_header("Of 50 cases, baseline of 5", "1 repeat", "5 repeats", "20 repeats")
falls = {
    "Five fall from 100% to 20%": (all_at(1, 50), falling(5, 0.2)),
    "Three fall from 95% to 0": (all_at(0.95, 50), falling(3, 0)),
}
for name, (rates, change) in falls.items():
    print_row(name, *(cell(rates, change, base_repeats=5, repeats=repeats, runs=RUNS) for repeats in (1, 5, 20)))

print_header("Broken outright, baseline of 1", "6% of 50 cases", "6% of 200 cases", "One of 50 cases")
for name, mix in {**mixes, "Deterministic": functools.partial(all_at, 1)}.items():
    breaks = [(50, 3), (200, 12), (50, 1)]
    cells = [cell(mix(size), falling(count, 0), base_repeats=1, runs=RUNS_BY_SIZE[size]) for size, count in breaks]
    print_row(name, *cells)

print_header("Unchanged agent", "Baseline attempts", *sizes)
for name, mix in mixes.items():
    for attempts in (1, 2, 5):
        cells = [cell(mix(size), None, base_repeats=attempts, runs=runs) for size, runs in RUNS_BY_SIZE.items()]
        print_row(name, str(attempts), *cells)

print_header("Unchanged at 95%, replayed", "Passed", "Regressed", "Inconclusive")
for name, has_baseline in {"Recorded with the baseline": True, "Recorded without it": False}.items():
    shares = simulate_replay(0.95, records_with_baseline=has_baseline, runs=RUNS // 4)
    print_row(name, *(f"{share:.1%}" for share in shares.values()))
