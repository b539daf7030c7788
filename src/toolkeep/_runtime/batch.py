"""Runs a list of calls: neighbouring reads together, and every other call alone."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby, islice

from .._core.call import Arguments, Call, CallContext, Result
from .._core.errors import ConfigError, ToolError
from .._core.limits import MAX_CALLS
from .._core.tier import Tier
from .caller import Caller
from .drivers import Driver
from .execution import Execution
from .executor import Executor
from .ordering.positions import Position
from .output import failure

Calls = Iterable[Call | tuple[str, Arguments]]

_MAX_AT_ONCE = 64
_SKIPPED = failure("not run, because an earlier call failed. Fix that one first")


async def run_batch(
    executor: Executor, calls: Calls, context: CallContext, driver: Driver, *, chain: bool
) -> list[Result]:
    """The batch holds one place in its conversation. In a `chain`, a failure stops the rest."""
    listed = [*map(_as_call, islice(calls, MAX_CALLS + 1))]
    if len(listed) > MAX_CALLS:
        raise ConfigError(f"a batch has at most {MAX_CALLS} calls; split it")
    executions = [executor.prepare(call, Caller(context=context), driver) for call in listed]
    if not executions:
        return []
    with executor.arrive(context, all(map(_is_read_only, executions)), driver) as position:
        try:
            await position.wait(driver, context, executions[0].stopped)
            return await _run_groups(_groups(executions, chain), driver, chain)
        except ToolError as error:  # it can't wait here
            return [failure(error.message)] * len(executions)
        except BaseException:
            for execution in executions:
                execution.abandon()
            raise


async def _run_groups(
    groups: Iterable[list[Execution]], driver: Driver, chain: bool
) -> list[Result]:
    results: list[Result] = []
    for group in groups:
        if chain and results and results[-1].is_error:
            results.append(_SKIPPED)
        else:
            outcomes = await driver.gather([partial(each.run, Position()) for each in group])
            results += [outcome.result for outcome in outcomes]
    return results


def _groups(executions: list[Execution], chain: bool) -> Iterator[list[Execution]]:
    for together, run in groupby(executions, lambda each: _is_read_only(each) and not chain):
        neighbours = list(run)
        size = _MAX_AT_ONCE if together else 1
        for start in range(0, len(neighbours), size):
            yield neighbours[start : start + size]


def _is_read_only(execution: Execution) -> bool:
    return execution.tier in (None, Tier.READ_ONLY)


def _as_call(call: object) -> Call:
    if isinstance(call, Call):
        return Call(call.name, call.args)
    if isinstance(call, Mapping) and "name" in call:
        return Call(call["name"], call.get("args"))
    if isinstance(call, tuple) and len(call) == 2:
        return Call(*call)
    raise ConfigError(f"a batch is made of Call(name, args), not {call!r}")
