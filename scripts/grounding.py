"""Measures automatic graphs against Flickr30k Entities.

python scripts/grounding.py RUN SPLIT    (a run that was trained with IMAGES and ENTITIES)
"""

import sys
from pathlib import Path

import numpy as np

from gmnmt.analysis.rendering import Table, as_markdown
from gmnmt.graph import Phrase
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.vision.detector import iou
from gmnmt.vision.entities import Entities

_WHOLE_PHOTO = Phrase(0, 0, [(0, 0, 1, 1)])


def hits(found: Phrase | None, labelled: Phrase) -> list[bool]:
    """At 1 and at 5, against any one of the labelled boxes, and then against their union."""
    boxes = np.array(labelled.boxes)
    union = np.array([[*boxes[:, :2].min(0), *boxes[:, 2:].max(0)]])
    right = [
        [iou(np.array(box), gold).max() >= 0.5 for box in (found.boxes if found else ())]
        for gold in (boxes, union)
    ]
    return [any(own[:rank]) for own in right for rank in (1, 5)]


def main(run: Path, split: str) -> None:
    engine = Engine.load([run])
    people = open_split(engine.model, run, split)
    automatic = open_split(engine.model, run, split, {"data.entities": None})
    all_five = open_split(
        engine.model, run, split, {"data.entities": None, "vision.box_threshold": 0}
    )
    entities = Entities(people.config.data.entities or Path())
    rows = [row for row, example in enumerate(people.rows) if example.photo]
    pairs = []
    for example in (all_five.rows[row] for row in rows):
        for labelled in entities.phrases(example.photo, example.graph.text):
            # A phrase is found if one of ours holds its last word, which is usually its head.
            ours = (p for p in example.graph.phrases if p.start < labelled.stop <= p.stop)
            pairs += [(next(ours, None), labelled)] if labelled.boxes else []

    def percent(values: object) -> list[float]:
        return list((100 * np.mean(np.array(values), 0)).round(1))

    found, exact = percent([(p is not None, p is not None and p[:2] == q[:2]) for p, q in pairs])
    recall = [
        ["automatic", *percent([hits(*pair) for pair in pairs])],
        ["the whole photo", *percent([hits(_WHOLE_PHOTO, labelled) for _, labelled in pairs])],
    ]
    header = [split, "any box, at 1", "at 5", "union, at 1", "at 5"]
    note = f"{len(pairs):,} phrases in {len(rows)} photos: {found}% found, {exact}% exactly."
    print(as_markdown(Table(header, recall, note)))
    for name, dataset in (("Entities'", people), ("automatic", automatic)):
        seen = dataset.select(rows)
        print(f"BLEU with {name} graphs: {seen.bleu(engine.best_lines(seen)):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
