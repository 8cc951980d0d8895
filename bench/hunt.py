"""Sums up `weft bench --json` on the jobs of generate.py: each against the sectors that it must touch.

Prints the slowest jobs, the features that slow jobs have, and the totals.
"""

import json
import statistics
import sys
from collections import defaultdict

CLIFF = 0.55
SHOWN = 20


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin]
    jobs = sorted(
        (row["share"] * row["sector_bytes"] / row["bytes"], row["name"], row["plan"]) for row in rows
    )
    for share, name, plan in jobs[:SHOWN]:
        print(f"{share:.3f}  {name}: {plan.split(';')[0]}")
    by_feature = defaultdict(list)
    for share, name, _ in jobs:
        for feature in name.split()[1:]:
            by_feature[feature].append(share)
    print(f"\n{'feature':10} {'jobs':>4}  geometric mean")
    for feature, shares in sorted(by_feature.items(), key=lambda item: statistics.geometric_mean(item[1])):
        print(f"{feature:10} {len(shares):4}  {statistics.geometric_mean(shares):.3f}")
    shares = [share for share, _, _ in jobs]
    above = sum(share > CLIFF for share in shares) / len(shares)
    mean = statistics.geometric_mean(shares)
    print(f"\n{len(jobs)} jobs: geometric mean {mean:.3f}, {above:.1%} above {CLIFF}")


if __name__ == "__main__":
    main()
