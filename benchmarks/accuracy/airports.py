"""Where 20 new airports will fly, from two routes each and their properties, against a formula.

The formula is the candidate's number of routes over (distance + 300 km), tripled within a country,
and zero under 150 km. The airports are drawn among those with 12 or more destinations.
"""

import csv
import math
import random
from collections import defaultdict
from pathlib import Path

import linkwell
from benchmarks.accuracy.trust import Trial, run_one
from benchmarks.workload import machine

NEW, GIVEN, TOP = 20, 2, 10


def rows_of(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as file:
        return [*csv.DictReader(file)]


def write(path: Path, rows: list[dict]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)


def kilometres(one: dict, other: dict) -> float:
    (a, b), (c, d) = (
        [math.radians(float(own[f"{name}:double"])) for name in ("lat", "lon")]
        for own in (one, other)
    )
    half = math.sin((a - c) / 2) ** 2 + math.cos(a) * math.cos(c) * math.sin((b - d) / 2) ** 2
    return 2 * 6371 * math.asin(math.sqrt(half))


def formula(new: dict, candidate: dict, routes: int) -> float:
    distance = kilometres(new, candidate)
    home = 3 if new["country:string"] == candidate["country:string"] else 1
    return home * routes / (distance + 300) * (distance >= 150)


def airports(trial: Trial) -> None:
    nodes, edges = (rows_of(trial.data / f"{name}.csv") for name in ("nodes", "edges"))
    routes, rng = defaultdict(set), random.Random(trial.seed)
    for edge in edges:
        if edge["~label"] == "route":
            routes[edge["~from"]].add(edge["~to"])
    new = set(rng.sample(sorted(name for name, own in routes.items() if len(own) >= 12), NEW))
    write(trial.work / "old/nodes.csv", [own for own in nodes if own["~id"] not in new])
    write(
        trial.work / "old/edges.csv", [e for e in edges if new.isdisjoint([e["~from"], e["~to"]])]
    )
    model = linkwell.load(trial.bundle("old", trial.work / "old"))

    by_id, hits = {own["~id"]: own for own in nodes}, defaultdict(int)
    for name in sorted(new):
        known = rng.sample(sorted(routes[name] - new), GIVEN)
        facts = [fact for to in known for fact in ((name, "route", to), (to, "route", name))]
        values = [
            (name, title.partition(":")[0], value)
            for title, value in by_id[name].items()
            if value and not title.startswith("~")
        ]
        for way, given in (("linkwell", facts + values), ("without the properties", facts)):
            found = model.predict_tail(name, "route", TOP, given=given)
            hits[way] += sum(own.entity in routes[name] for own in found)
        scores = {
            other: formula(by_id[name], by_id[other], len(own - new))
            for other, own in routes.items()
            if other not in new and other not in known
        }
        hits["the formula"] += len(routes[name] & {*sorted(scores, key=scores.get)[-TOP:]})
    for way, count in hits.items():
        print(f"{way}: {count} real routes of {NEW * TOP}, {count / hits['the formula']:.2f} times")
    print(machine())


if __name__ == "__main__":
    run_one(__doc__, airports)
