"""Keeps the expected ends of active runs fresh, and warns as soon as a deadline is predicted to be missed."""

import asyncio
import logging
import time
from contextlib import suppress

from wloadctl.daemon.driver import Driver
from wloadctl.engine import Changes, Engine, ExpectLate
from wloadctl.errors import Refusal
from wloadctl.operations.extrapolation import REHEARSED
from wloadctl.operations.prediction import Prediction, predict

log = logging.getLogger(__name__)

LEAST_PAUSE = 2.0
DUTY = 50  # it pauses this many times as long as a prediction kept a processor busy
QUICK = 0.25  # seconds
COST_OF_A_NODE = 0.0003  # seconds, roughly, and so much for each plan too
RECHECK = 30.0  # a job that runs long changes the prediction without any event


class Predictor:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._context = driver, driver.context
        self._wanted = asyncio.Event()
        self._fresh = asyncio.Event()
        self._rested_at = 0.0
        self._cost = 0.0
        driver.observers.append(self._observe)
        driver.recovered.append(lambda: self.ask() if self._has_deadlines() else None)

    def _has_deadlines(self) -> bool:
        runs = self._driver.engine.runs.values() if self._driver.engine else ()
        return any(run.record.active and run.record.next_deadline for run in runs)

    def _observe(self, changes: Changes) -> None:
        if any(record.next_deadline for record in changes.runs):
            self._wanted.set()

    def ask(self) -> None:
        self._wanted.set()

    async def refresh(self) -> None:
        """For a command that shows expected ends. It waits only for a prediction that is quick to make."""
        if self._driver.engine and self._driver.engine.runs and not self._is_too_early(self._driver.engine):
            self._wanted.set()
            if time.monotonic() >= self._rested_at:
                self._fresh.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._fresh.wait(), QUICK if self._cost < QUICK else 0)

    def _is_too_early(self, engine: Engine) -> bool:
        """Says whether a prediction would take a notable share of the time that the active nodes have had so far."""
        runs = [run for run in engine.runs.values() if run.record.active]
        runs = [run for run in runs if not run.record.backfilling] + [it for it in runs if it.record.backfilling][
            :REHEARSED
        ]
        sizes = [(len(run.tree), run.record.created_at) for run in runs]
        nodes = sum(size for size, _ in sizes)
        cost = (nodes + engine.plan_count) * COST_OF_A_NODE
        mean_age = sum(size * (engine.now - created_at) for size, created_at in sizes) / max(nodes, 1)
        return cost > QUICK and mean_age < cost * DUTY

    async def keep_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), RECHECK if self._has_deadlines() else None)
            self._wanted.clear()
            try:
                prediction = await asyncio.to_thread(self._predict)
                self._context.daemon.expected_ends = prediction.ends
                self._context.daemon.backfill_ends = prediction.backfill_ends
                self._warn(prediction)
            except Refusal as problem:
                log.info("no prediction: %s", problem)
            pause = max(self._cost * DUTY, LEAST_PAUSE if self._has_deadlines() else 0)
            self._rested_at = time.monotonic() + pause
            self._fresh.set()
            await asyncio.sleep(pause)

    def _predict(self) -> Prediction:
        began = time.thread_time()  # not the time it took, which on a busy host would make the pause minutes long
        try:
            return predict(self._context)
        finally:
            self._cost = time.thread_time() - began

    def _warn(self, prediction: Prediction) -> None:
        for number, (_, node, at, expected) in prediction.overruns:
            when, deadline = self._context.iso(round(expected or 0)), self._context.iso(round(at))
            self._driver.apply(
                ExpectLate(number, node.name, f"it is expected to pass at {when}, after its deadline of {deadline}")
            )
