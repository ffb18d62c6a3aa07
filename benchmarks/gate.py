"""How often the regression gate fires, in 2,000 seeded runs for each kind of agent."""

import sys

from measure import HERE, print_header, print_row

sys.path.append(str(HERE.parent / "tests"))
from support.simulation import simulate, tau_bench_rates

agents = {
    "Unchanged, each case passes 95% of the time": ([0.95] * 50,) * 2,
    "Unchanged, 50%": ([0.5] * 50,) * 2,
    "Three of the 95% cases broke": ([0.95] * 50, [0] * 3 + [0.95] * 47),
}
if (path := HERE.parents[1] / "shared/data/tau-bench/gpt-4o-airline.json").exists():
    agents["Unchanged, at GPT-4o's rates on tau-bench's airline tasks"] = (tau_bench_rates(path),) * 2

print_header("Agent", "Regressed", "Improved", "Passed the gate", "Attempts per case")
for name, (before, after) in agents.items():
    shares, attempts = simulate(before, after, runs=2000)
    print_row(name, *(f"{share:.1%}" for share in shares.values()), f"{attempts:.2f}")
