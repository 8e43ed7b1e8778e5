"""Train the graph model on generated scenes, and show that it looks at them."""

import logging
from pathlib import Path

from gmnmt.analysis.probes import Probe
from gmnmt.config_files import load_config
from gmnmt.corpus.scenes import draw_scenes
from gmnmt.inference.engine import Engine
from gmnmt.inference.held_out import open_split
from gmnmt.training.loop import train

SCENES, RUN = Path("data/demo"), Path("runs/demo")


def main() -> None:
    logging.getLogger("gmnmt").addHandler(logging.StreamHandler())
    logging.getLogger("gmnmt").setLevel(logging.INFO)
    train(load_config("demo", draw_scenes(SCENES, {"train": 2000, "val": 100, "test": 200})), RUN)

    engine = Engine.load([RUN])
    test = open_split(engine.model, RUN, "test")
    print("\nThe English never names a colour, so only the picture can:")
    for row, line in enumerate(engine.best_lines([test[row] for row in range(3)])):
        print(f"  {test.photo_path(row)}  {test[row].text}\n    {line}")
    scores = Probe(engine, test).incongruent()
    print(f"\nBLEU on {len(test)} generated test scenes, beam {engine.rules().beam}:")
    print(f"  right pictures     {scores['right']['bleu']:6.2f}")
    print(f"  shuffled pictures  {scores['wrong']['bleu']:6.2f}")


if __name__ == "__main__":
    main()
