"""Beam search, greedy search and sampling, for any model that can start and step."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from gmnmt.config import SearchConfig
from gmnmt.constants import MAX_POSITIONS, USUAL, Specials

_BLOCK = 64
_ROOM = 1.25


class State(Protocol):
    def select(self, rows: np.ndarray) -> None:
        """Keep these hypotheses, repeats allowed. A sentence's rows stay together, in order."""


class Decoder(Protocol):
    def start(self, memory: Any) -> State:
        """A state with one empty hypothesis for each sentence."""

    def step(self, tokens: np.ndarray, state: Any) -> Tensor:
        """Append [hypotheses] tokens; return [hypotheses, vocabulary] log-probabilities."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without start and end
    log_probs: list[float]  # one a token, then the end token's
    score: float  # their sum, divided by the length penalty


def length_penalty(length: Any, strength: float) -> Any:
    return ((5 + np.maximum(length, 1)) / 6) ** strength


def end_steps(source_lengths: np.ndarray, rules: SearchConfig) -> tuple[np.ndarray, np.ndarray]:
    """For each source, the first step at which the end may come, and the one at which it must."""
    assert rules.min_ratio is not None and rules.max_ratio, "a model's bounds are always set"
    last = (source_lengths * rules.max_ratio).astype(int) + rules.extra_steps
    return (source_lengths * rules.min_ratio).astype(int) + 1, last.clip(max=MAX_POSITIONS)


def fit_bounds(
    rules: SearchConfig, lengths: np.ndarray, earlier: SearchConfig | None = None
) -> SearchConfig:
    """Set the bounds that are open, so that they allow every pair and somewhat more.

    `lengths` is [pairs, 2], source and target, each with its end token. A fine-tuned model may
    also write what its `earlier` rules allowed.
    """
    source, target = lengths.T
    earlier = earlier or SearchConfig(min_ratio=1)
    if rules.min_ratio is None:
        shortest = min(earlier.min_ratio or 0.0, ((target - 1) / source).min() / _ROOM)
        rules = rules.replace(min_ratio=round(shortest, 3))
    if rules.max_ratio is None:
        # Steps added for all serve the few longest, which are short sources or faulty pairs.
        ratio = round(max(earlier.max_ratio or 1.0, _ROOM * np.quantile(target / source, 0.99)), 2)
        steps = max(earlier.extra_steps, (target - (source * ratio).astype(int)).max())
        rules = rules.replace(max_ratio=ratio, extra_steps=max(rules.extra_steps, int(steps)))
    return rules


def rank_in_group(groups: np.ndarray) -> np.ndarray:
    """For sorted [7, 7, 9, 9, 9], give [0, 1, 0, 1, 2]."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def top_tokens(log_probs: Tensor, count: int) -> Tensor:
    """[rows, count] the likeliest tokens, which must lie in the blocks with the best maxima."""
    rows, size = log_probs.shape
    blocks = size // _BLOCK
    if rows < 16 or blocks < 4 * count:
        return log_probs.topk(min(count, size)).indices
    whole = blocks * _BLOCK
    best = log_probs[:, :whole].unflatten(1, (blocks, _BLOCK)).amax(2).topk(count).indices
    ids = torch.arange(size, device=log_probs.device)
    candidates = ids[:whole].view(blocks, _BLOCK).index_select(0, best.flatten()).view(rows, -1)
    candidates = torch.cat([candidates, ids[whole:].expand(rows, -1)], 1)
    return candidates.gather(1, log_probs.gather(1, candidates).topk(count).indices)


def _continuations(
    log_probs: Tensor, rules: SearchConfig, generator: torch.Generator | None
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, beam] tokens worth trying, and their untempered log-probabilities."""
    if rules.temperature:
        shifted = log_probs.double() - log_probs.amax(1, keepdim=True)
        tempered = (shifted / rules.temperature).softmax(1)
        tokens = torch.multinomial(tempered.cpu(), 1, generator=generator).to(log_probs.device)
    else:
        tokens = top_tokens(log_probs, rules.beam)
    return tokens.cpu().numpy(), log_probs.gather(1, tokens).float().cpu().numpy()


@torch.inference_mode()
def search(
    decoder: Decoder,
    memory: Any,
    source_lengths: np.ndarray,
    rules: SearchConfig,
    specials: Specials = USUAL,
    generator: torch.Generator | None = None,
) -> list[list[Hypothesis]]:
    """The `rules.nbest` best hypotheses of each sentence, best first.

    Each step keeps a sentence's best k continuations; each one that ends lowers its k by one.
    """
    first_end, last_step = end_steps(source_lengths, rules)
    end, banned = specials.end, list(specials.banned)
    mildest_penalty = length_penalty(last_step - 1, rules.length_penalty)
    # An n-best list needs the hypotheses that the shortcuts would drop.
    margin = rules.margin if rules.margin is not None and rules.nbest == 1 else np.inf
    width = np.full(len(source_lengths), rules.beam)
    to_beat = np.full(len(source_lengths), -np.inf)
    finished: list[list[Hypothesis]] = [[] for _ in source_lengths]

    # One row for each live hypothesis, sorted by sentence and then by falling total.
    state = decoder.start(memory)
    sentence = np.arange(len(source_lengths))
    tokens = np.full((len(sentence), 1), specials.start)
    history = np.zeros((len(sentence), 0), np.float32)
    total = np.zeros(len(sentence))

    for step in range(1, last_step.max() + 1):
        log_probs: Any = decoder.step(tokens[:, -1], state)
        log_probs[:, banned] = -np.inf
        if (must_end := step >= last_step[sentence]).any():
            log_probs[must_end, :end] = log_probs[must_end, end + 1 :] = -np.inf
        if (too_early := (step < first_end[sentence]) & ~must_end).any():
            log_probs[slice(None) if too_early.all() else too_early, end] = -np.inf
        options, costs = _continuations(log_probs, rules, generator)

        totals = (total[:, None] + costs).ravel()
        owner = sentence.repeat(options.shape[1])
        order = np.lexsort((-totals, owner))
        totals, rank = totals[order], rank_in_group(owner)
        penalty = length_penalty(step - 1, rules.length_penalty)
        # One that has ended leads with the total that its score would have at this length.
        leader = np.maximum(totals[np.arange(len(rank)) - rank], to_beat[owner] * penalty)
        kept = (rank < width[owner]) & (totals >= leader - margin) & (totals > -np.inf)
        sentence, total, chosen = owner[kept], totals[kept], order[kept]
        parent = chosen // options.shape[1]
        tokens = np.concatenate([tokens[parent], options.reshape(-1, 1)[chosen]], 1)
        history = np.concatenate([history[parent], costs.reshape(-1, 1)[chosen]], 1)

        live = tokens[:, -1] != end
        if not live.all():
            scores = total / penalty
            for row in np.flatnonzero(~live).tolist():
                index, score = sentence[row], float(scores[row])
                found = finished[index]
                found.append(Hypothesis(tokens[row, 1:-1].tolist(), history[row].tolist(), score))
                found.sort(key=lambda hypothesis: -hypothesis.score)
                width[index] -= 1
                if len(found) >= rules.nbest:
                    to_beat[index] = found[rules.nbest - 1].score
        # Totals only fall, so a sentence is done once none could win even at the longest length.
        hopeful = np.zeros(len(width), bool)
        hopeful[sentence[live & (total / mildest_penalty[sentence] > to_beat[sentence])]] = True
        live &= hopeful[sentence]
        if not live.any():
            break
        sentence, total, tokens, history = sentence[live], total[live], tokens[live], history[live]
        state.select(parent[live])
    return [found[: rules.nbest] for found in finished]
