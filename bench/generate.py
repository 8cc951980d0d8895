"""Prints seeded, benchmark-sized jobs that mix the features of the request language, to hunt for cliffs.

    python3 bench/generate.py --seed 7 --count 200 > fresh.jsonl
    weft bench fresh.jsonl --json | python3 bench/hunt.py

A job's name lists its features, so that the slow ones can be sorted by kind. Job N of a seed is the same
whatever the count.
"""

import argparse
import json
import math
import random
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

SIZES = {"u8": 1, "i8": 1, "f8e4m3": 1, "f16": 2, "bf16": 2, "f32": 4, "i32": 4, "f64": 8, "c64": 8}
DTYPES = ["u8", "u8", "f16", "f16", "bf16", "bf16", "f32", "f32", "i32", "f64", "c64"]
CONVERSIONS = [("f32", "bf16"), ("bf16", "f32"), ("bf16", "f8e4m3"), ("f8e4m3", "f16"), ("u8", "f16")]
CONVERSIONS += [("f16", "i8"), ("u8", "f32"), ("f64", "f32")]
# Channels and taps, sides of images, widths of models, and lengths with no convenient factor.
LENGTHS = [[2, 3, 3, 4, 5, 8], [7, 13, 14, 16, 24, 28, 32, 49, 56], [64, 80, 96, 128, 192, 224, 256, 512]]
LENGTHS += [[768, 1024, 2048, 4096, 7168], [65, 101, 127, 301, 333, 1001, 4099]]
LEAST_BATCH = 8
FREE = -1  # stands for the length that is chosen last, to bring a job to its size


class View:
    """A view under construction, which follows its own shape."""

    def __init__(self, dice: random.Random, dtype: str, shape: list[int]) -> None:
        self.dice, self.dtype, self.memory, self.shape = dice, dtype, list(shape), list(shape)
        self.chain: list[Json] = []

    def pick(self, least: int = 2) -> int | None:
        dims = [dim for dim, length in enumerate(self.shape) if length >= least]
        return self.dice.choice(dims) if dims else None

    def apply(self, op: str, dim: int, lengths: list[int], /, **fields: Any) -> None:
        self.chain.append({"op": op, "dim": dim, **fields})
        self.shape[dim : dim + 1] = lengths

    def json(self, **more: Any) -> Json:
        return {"dtype": self.dtype, "shape": self.memory, "chain": self.chain, **more}


def permute(view: View, _: int) -> None:
    order = list(range(len(view.shape)))
    while order == sorted(order):
        view.dice.shuffle(order)
    view.chain.append({"op": "permute", "order": order})
    view.shape = [view.shape[dim] for dim in order]


def crop(view: View, dim: int) -> None:
    n = view.shape[dim]
    begin = view.dice.randint(0, n // 4)
    end = n - view.dice.randint(0 if begin else 1, max(n // 4, 1))
    view.apply("slice", dim, [end - begin], begin=begin, end=end)


def step(view: View, dim: int) -> None:
    by = view.dice.choice([2, 2, 3])
    view.apply("slice", dim, [math.ceil(view.shape[dim] / by)], step=by)


def flip(view: View, dim: int) -> None:
    view.apply("flip", dim, [view.shape[dim]])


def roll(view: View, dim: int) -> None:
    view.apply("roll", dim, [view.shape[dim]], shift=view.dice.randrange(1, view.shape[dim]))


def pad(view: View, dim: int) -> None:
    n = view.shape[dim]
    left, right = view.dice.randint(0, min(n - 1, 3)), view.dice.randint(1, min(n - 1, 4))
    mode = view.dice.choice(["constant", "constant", "constant", "edge", "reflect", "wrap"])
    view.apply("pad", dim, [left + n + right], left=left, right=right, mode=mode)


def gather(view: View, dim: int) -> None:
    n, kind = view.shape[dim], view.dice.choice(["i32", "i64"])
    view.apply("gather", dim, [n], table=f"table{len(view.chain)}", table_dtype=kind, length=n)


def repeat(view: View, dim: int) -> None:
    times = view.dice.choice([2, 3, 4])
    view.apply("insert", dim, [times, view.shape[dim]], length=times)


def windows(view: View, dim: int) -> None:
    taps, hop = min(view.dice.choice([2, 3, 3, 5]), view.shape[dim]), view.dice.choice([1, 1, 2])
    lengths = [(view.shape[dim] - taps) // hop + 1, taps]
    view.apply("embed", dim, lengths, lengths=lengths, coefficients=[hop, 1])


def block(view: View, dim: int) -> None:
    n = view.shape[dim]
    inner = view.dice.choice([size for size in (2, 3, 4, 7, 8, 16, 32) if n % size == 0] or [1])
    view.apply("unmerge", dim, [n // inner, inner], lengths=[n // inner, inner])
    permute(view, dim)


def swizzle(view: View, dim: int) -> None:
    n = view.shape[dim]
    others = [other for other, length in enumerate(view.shape) if other != dim and length > 1]
    if n & (n - 1) or not others:
        flip(view, dim)
    else:
        view.chain.append({"op": "xor", "dims": [view.dice.choice(others), dim]})


Transform = Callable[[View, int], None]
TRANSFORMS: list[Transform] = [permute] * 5 + [crop, crop, pad, pad, gather, gather, block, block]
TRANSFORMS += [step, flip, roll, repeat, windows, swizzle]


class Job:
    def __init__(self, dice: random.Random) -> None:
        self.dice, self.features = dice, list[str]()
        self.types = (dice.choice(DTYPES),) * 2
        self.request: Json = {}
        self.bytes = 0  # for each index of the free length

    def note(self, feature: str) -> None:
        self.features += [] if feature in self.features else [feature]

    def draw_shape(self) -> list[int]:
        while True:
            shape = [self.dice.choice(self.dice.choice(LENGTHS)) for _ in range(self.dice.randint(1, 4))]
            if math.prod(shape) <= 1 << 20:
                shape.insert(self.dice.choice([0, 0, 0, self.dice.randint(0, len(shape))]), FREE)
                return shape

    def draw_source(self, counts: list[int]) -> View:
        view = View(self.dice, self.types[0], self.draw_shape())
        for _ in range(self.dice.choice(counts)):
            transform, dim = self.dice.choice(TRANSFORMS), view.pick()
            if dim is not None:
                transform(view, dim)
                self.note(transform.__name__)
        return view

    def weigh(self, *views: View) -> None:
        for view in views:
            self.bytes += SIZES[view.dtype] * max(abs(math.prod(view.memory)), abs(math.prod(view.shape)))


def copy(job: Job) -> None:
    source = job.draw_source([1, 1, 2, 2, 3])
    job.request = {"src": source.json()}
    job.weigh(source, View(job.dice, job.types[1], source.shape))


def convert(job: Job) -> None:
    job.types = job.dice.choice(CONVERSIONS)
    source = job.draw_source([0, 1, 1, 2])
    job.request = {"src": source.json(), "dst": {"dtype": job.types[1]}}
    job.weigh(source, View(job.dice, job.types[1], source.shape))
    dim = source.pick()
    if dim is not None and job.dice.random() < 0.4:
        strides = [int(other == dim) for other in range(len(source.shape))]
        job.request["scale"] = {"dtype": "f32", "shape": source.shape, "strides": strides}
        job.note("scales")
    elif job.dice.random() < 0.5:
        job.request["scale"] = 0.5


def place(job: Job, shape: list[int], how: str) -> View:
    """A destination whose final shape is `shape`: a window of a larger array, or its rows in any order."""
    view = View(job.dice, job.types[1], shape)
    dim = view.pick() or 0
    if shape[dim] != FREE and how == "scatter":
        gather(view, dim)
        view.chain[-1]["table"] = "slots"
    elif shape[dim] != FREE:
        margin = job.dice.choice([1, 2, 8, 16])
        view.memory[dim] += 2 * margin
        view.apply("slice", dim, [shape[dim]], begin=margin, end=margin + shape[dim])
    job.note(how)
    return view


def store(job: Job) -> None:
    source = job.draw_source([0, 0, 1])
    destination = place(job, source.shape, job.dice.choice(["scatter", "window"]))
    job.request = {"src": source.json(), "dst": destination.json()}
    job.weigh(source, destination)


def fill(job: Job) -> None:
    destination = place(job, job.draw_shape(), job.dice.choice(["scatter", "window"]))
    job.request = {"dst": destination.json(), "value": 1}
    job.weigh(destination)


def add(job: Job) -> None:
    job.types = (job.dice.choice(["f32", "f32", "bf16", "f16", "i32"]),) * 2
    destination = View(job.dice, job.types[1], job.draw_shape())
    transform: Transform = job.dice.choice([repeat, windows, gather, permute])
    transform(destination, destination.pick() or 0)
    job.note(transform.__name__)
    source = View(job.dice, job.types[0], destination.shape)
    job.request = {"src": source.json(), "dst": destination.json(), "mode": "add"}
    job.weigh(source, destination)


def join(job: Job, sides: tuple[str, str] = ("src", "dst")) -> None:
    whole = View(job.dice, job.types[0], job.draw_shape())
    dim = whole.pick() or 0
    count, is_even = job.dice.choice([2, 2, 3, 4, 8]), job.dice.random() < 0.5
    widths = [whole.shape[dim] if is_even else job.dice.randint(1, whole.shape[dim]) for _ in range(count)]
    whole.memory[dim] = sum(widths)
    moves = []
    for number, width in enumerate(widths):
        begin = sum(widths[:number])
        piece = View(job.dice, whole.dtype, [*whole.shape[:dim], width, *whole.shape[dim + 1 :]])
        cut = [{"op": "slice", "dim": dim, "begin": begin, "end": begin + width}]
        moves.append({sides[0]: piece.json(buffer=f"piece{number}"), sides[1]: whole.json(chain=cut)})
    job.request = {"moves": moves}
    job.weigh(whole, whole)


def split(job: Job) -> None:
    join(job, ("dst", "src"))


def variables(job: Job) -> None:
    """Every length is given at launch."""
    source = View(job.dice, job.types[0], job.draw_shape())
    permute(source, 0)
    job.request = {"src": source.json()}
    job.weigh(source, source)


def compute(job: Job, shape: list[int], order: list[int], types: dict[str, str], formula: list[str]) -> None:
    """A formula over views of one shape, in which `@` stands for all subscripts. `y` has them in `order`."""
    axes = [f"i{dim}" for dim in range(len(shape))]
    views = {name: {"dtype": dtype, "shape": shape} for name, dtype in types.items()}
    views["y"]["shape"] = [shape[dim] for dim in order]
    text = "\n".join(formula).replace("y@", f"y[{', '.join(axes[dim] for dim in order)}]")
    job.request = {
        "axes": dict(zip(axes, shape, strict=True)),
        "views": views,
        "formula": text.replace("@", f"[{', '.join(axes)}]").replace("LAST", axes[-1]),
    }
    job.types = types["x"], types["y"]
    job.weigh(*(View(job.dice, dtype, shape) for dtype in types.values()))


def combine(job: Job) -> None:
    shape, dtype = job.draw_shape(), job.dice.choice(["bf16", "f16", "f32"])
    order = list(range(len(shape)))
    if job.dice.random() < 0.5:
        job.dice.shuffle(order)
        job.note("permute" if order != sorted(order) else "")
    formula = job.dice.choice(["y@ = 2 * x@ + z@", "y@ = x@ / (1 + exp(-x@)) * z@", "y@ = max(x@, z@)"])
    compute(job, shape, order, dict.fromkeys("xzy", dtype), [formula])


def normalize(job: Job) -> None:
    shape = [FREE, job.dice.choice(job.dice.choice(LENGTHS[1:]))]
    formula = job.dice.choice(
        [
            ["y@ = x@ / (max(max_over(abs(x@), LAST), 1e-10) / 448)"],
            ["y@ = x@ / sqrt(sum_over(x@ * x@, LAST) + 1e-6)"],
        ]
    )
    compute(job, shape, [0, 1], {"x": "bf16", "y": job.dice.choice(["bf16", "f8e4m3", "i8"])}, formula)


KINDS = [copy] * 9 + [convert] * 3 + [store] * 2 + [variables] * 2 + [add, fill, join, join, split]
KINDS += [combine, normalize]


def fill_in(node: Any, length: Any, in_shape: bool = False) -> Any:
    if isinstance(node, dict):
        return {
            key: fill_in(item, length, in_shape or key in ("shape", "axes")) for key, item in node.items()
        }
    if isinstance(node, list):
        return [fill_in(item, length, in_shape) for item in node]
    return length if in_shape and node == FREE else node


def draw(seed: int, number: int, megabytes: float) -> Json:
    dice = random.Random(f"{seed}/{number}")
    kind = dice.choice(KINDS)
    while True:
        job = Job(dice)
        kind(job)
        free = round(megabytes * 1e6 * dice.uniform(0.8, 1.2) / job.bytes)
        if free >= LEAST_BATCH:
            break
    if free > 64 and dice.random() < 0.7:
        free -= free % 32
    values = {"N": free} if kind is variables or dice.random() < 0.15 else {}
    request = fill_in(job.request, "N" if values else free)
    if kind is variables:
        shape = request["src"]["shape"]
        values |= {f"L{dim}": length for dim, length in enumerate(shape) if length != "N"}
        request["src"]["shape"] = ["N" if length == "N" else f"L{dim}" for dim, length in enumerate(shape)]
    if values:
        request["vars"] = {name: {"max": max(4 * value, 65536)} for name, value in values.items()}
        if dice.random() < 0.3:
            request["vars"] = {
                name: {**each, "typical": values[name]} for name, each in request["vars"].items()
            }
            job.note("typical")
        job.note("" if kind is variables else "batch")
    words = [kind.__name__, *filter(None, job.features), *dict.fromkeys(job.types)]
    return {"name": f"{seed}/{number} {' '.join(words)}", "request": request} | (
        {"values": values} if values else {}
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--megabytes", type=float, default=300, help="that a job's buffers hold, roughly")
    arguments = parser.parse_args()
    for number in range(arguments.count):
        print(json.dumps(draw(arguments.seed, number, arguments.megabytes)))


if __name__ == "__main__":
    main()
