"""A policy's return in the model of a log, and how much of its way the log covers."""

import numpy as np

from bmdp_gym.agents.offline.chances import Chances
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.empirical_model import EmpiricalModel
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.agents.offline.steps import ENDED
from decoders.data.episodes import UNKNOWN
from decoders.data.outcomes import scatter
from decoders.model import shrinkage
from decoders.model.tallies import tally

MOST_FOLLOWED = 2_000  # steps, after which the occupancy is taken to stay as it is


class PolicyValue:
    """Backward induction for a policy, in the model of the `kept` steps of a log.

    Attributes:
        value: The expected return from the log's starts.
        residuals: If the log's episodes are followed, each row's reward + next V − Q.
        probes: V of the contexts at a few steps, if they repeat.
    """

    def __init__(
        self,
        log: DecodedLog,
        kept: np.ndarray,
        chances: Chances,
        span: Span,
        by_context: bool,
        is_followed: bool,
    ) -> None:
        self.log, self.kept, self.chances, self.span = log, kept, chances, span
        self.depth = depth = chances.depth * is_followed
        part = log if kept.all() else log.where(kept)
        self.table = table = EmpiricalModel(part, by_context, [t.unpooled() for t in log.timings])
        self.value, self.probes, self._share, self._is_noisy = 0.0, list[np.ndarray](), 0.0, False
        self.residuals, self._values = np.zeros(len(kept)), np.full(len(kept) + 1, np.nan)
        self._following = np.append(table.node, [ENDED, UNKNOWN])[log.steps.following]
        self._is_linked = np.append(log.steps.age[1:] > 0, False)
        if by_context:
            cell, steps = table.cell[table.edge], part.steps
            self._weights = np.bincount(cell, 1 / steps.propensity) / np.bincount(cell)
        changes = chances.changes | table.changes(span.steps) | (np.arange(span.steps) < depth)
        span.induct(self._backup, table.n_nodes, changes, table.can_end)

    def _backup(self, step: int, later: np.ndarray) -> np.ndarray:
        log, table, asked = self.log, self.table, self.chances.asked
        q = self._q(step, later := self.span.discount * later)
        own = np.einsum("xa,xa->x", self.chances.at(step), q[table.node[asked]] + log.known[asked])
        value = by_context = table.log.state_means(own, asked, self.chances.weight)
        is_probe = log.repeats and (self.span.steps - step).bit_count() == 1 and step > 0
        if table.by_context or is_probe or not step:
            by_context = value[log.states]
            by_context[asked] = own
            self.probes += [by_context] if is_probe else []
        if step < self.depth or not (step or len(log.starts)):
            self._note_rows(step, q, later)
        if not step:
            firsts = log.rows_by_step[0]
            weights = log.steps.count[firsts] * (self.kept[firsts] + 1e-12)
            self.value = (
                by_context[log.starts].mean()
                if len(log.starts)
                else np.average(self._values[firsts], weights=weights)
            )
        return by_context if table.by_context else value

    def _q(self, step: int, later: np.ndarray) -> np.ndarray:
        """Unbiased Q of the nodes. An untried action is like its state's others."""
        table, cells = self.table, self.table.cells
        returns, shape = table.returns(step, later), self.log.pair_counts.shape
        size = self.log.pair_counts.size
        self._is_noisy = self._is_noisy or bool(scatter(*returns).any())
        if not table.by_context:
            tries, sums, _ = (x.reshape(shape) for x in returns.pooled(cells.pair, size))
            guess = (sums.sum(axis=1) + sums.sum() / tries.sum()) / (tries.sum(axis=1) + 1)
            return np.where(tries > 0, sums / np.maximum(tries, 1e-300), guess[:, None])
        (q, _), self._share = shrinkage.by_context(returns, cells)
        at, means = (cells.context, cells.action), returns.means
        # Shrinking biases Q. Its errors where the logger acted as the policy would show how much.
        weights = self._by_node(step)[at] * self._weights * returns.steps
        errors = weights * (means - q[at])
        sums, totals = (np.bincount(cells.pair, x, size) for x in (errors, weights))
        q += (sums / np.maximum(totals, 1e-300)).reshape(shape)[cells.states]
        return np.clip(q, means.min(), means.max())

    def _note_rows(self, step: int, q: np.ndarray, later: np.ndarray) -> None:
        log, table, rows = self.log, self.table, self.log.rows_by_step[step]
        context, following = log.steps.context[rows], self._following[rows]
        q = q[table.node[context]]
        self._values[rows] = np.einsum(
            "xa,xa->x", self.chances.at(step, logged=True), q + log.known[context]
        )
        after = np.append(later, [0, 0])[following]
        if (is_unknown := following == UNKNOWN).any():
            after[is_unknown] = table.mean_following(table.at(step)[1], later)[
                log.pair[rows[is_unknown]]
            ]
        own = self.span.discount * self._values[rows + 1]
        after = np.where(self._is_linked[rows] & ~np.isnan(own), own, after)
        modelled = q[np.arange(len(rows)), log.steps.action[rows]]
        self.residuals[rows] = log.steps.reward[rows] + after - modelled

    def _by_node(self, step: int) -> np.ndarray:
        """The chance of each action in each node."""
        asked, chances = self.chances.asked, self.chances.at(step)
        if self.table.by_context and self.chances.is_whole:
            by_node = np.zeros((self.table.n_nodes, self.log.n_actions))
        else:
            means = [self.log.state_means(x, asked, self.chances.weight) for x in chances.T]
            by_node = np.column_stack(means)[self.table.cells.states]
        if self.table.by_context:
            by_node[asked] = chances
        return by_node

    def coverage(self) -> tuple[float, float]:
        """The chance that the policy leaves what the log shows, and the most that one more step
        with an extreme reward could change the value.

        An action that only its context never tried counts as far as a state's contexts differ.
        """
        log, table, cells, span = self.log, self.table, self.table.cells, self.span
        tries, at = log.pair_counts.ravel(), (cells.context, cells.action)
        pairs = (cells.states[:, None] * log.n_actions + np.arange(log.n_actions)).ravel()
        risk = np.maximum(tries[pairs] == 0, self._share**2).reshape(table.n_nodes, -1)
        risk[at], is_known = 0, table.following != UNKNOWN
        starts = log.starts if len(log.starts) else log.steps.context[log.rows_by_step[0]]
        mass = np.bincount(table.node[starts], minlength=table.n_nodes) / len(starts)
        leaving, occupancy = 0.0, np.zeros(len(tries))
        for step in range(n_steps := min(span.steps, MOST_FOLLOWED)):
            if log.depends_on_step and step == log.timings[0].n_steps:
                leaving += mass.sum()
                break
            times = span.weight(step, step + 1 if step + 1 < n_steps else None)
            flow, count = mass[:, None] * self._by_node(step), table.at(step)[1]
            leaving += times * np.sum(flow * risk)
            flow *= 1 - risk
            by_pair = np.bincount(pairs, flow.ravel(), len(tries))
            occupancy += times * by_pair
            moved = is_known * count * (flow[at] / np.bincount(table.cell, count))[table.cell]
            # What has no edge of its own follows those of its pair.
            rest = by_pair - np.bincount(table.pair, moved, len(tries))
            known = np.bincount(table.pair, is_known * count, len(tries))
            leaving += times * rest[known == 0].sum() * (step + 1 < span.steps)
            moved += is_known * count * (rest / np.maximum(known, 1e-300) * (known > 0))[table.pair]
            mass = tally((table.n_nodes,), table.following.clip(UNKNOWN), weights=moved)
        unseen = self._is_noisy * np.ptp(log.steps.reward) * np.max(occupancy / (tries + 1))
        return min(leaving, 1.0), float(unseen)
