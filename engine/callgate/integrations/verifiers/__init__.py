"""verifiers: `guard(MyTask, gate)`, on the class of a task."""

from typing import Any, TypeVar, Unpack

from callgate.gate import Gate
from callgate.host import KEY, TWO_GATES, Keeper, Options, importing
from callgate.policy import PolicySource

with importing("verifiers"):
    import verifiers.v1 as vf  # type: ignore[import-not-found, unused-ignore]

    from callgate.integrations.verifiers.session import install

__all__ = ["guard"]

TaskT = TypeVar("TaskT", bound=type)


def guard(task: TaskT, gate: Gate | PolicySource = None, **options: Unpack[Options]) -> TaskT:
    """Gate every rollout of a task, under the eval client or the train client. Sub-agents share their trace's rollout.

    Args:
        task: A subclass of `verifiers.v1.Task`, which is changed in place.
        gate: A `Gate`, or a policy as `Gate` takes it.
        options: Arguments of `Gate.rollout`. A function among them is given the `Trace`.

    Returns:
        The same class. Its rewards find the report in `trace.info["callgate"]`.

    Raises:
        TypeError: `task` is no such class, or an option is unknown.
        ValueError: The task has a gate already.
        PolicyError: The policy is not valid.
    """
    if not isinstance(task, type) or not issubclass(task, vf.Task):
        raise TypeError("`guard` takes the class of a task, since verifiers looks for hooks there.")
    if hasattr(task, KEY):
        raise ValueError(TWO_GATES)

    # A gated session finds its keeper on this hook, and then removes it. If it is ever called, nothing must run.
    def callgate(self: Any, request: vf.Request) -> bool:
        raise RuntimeError("This task has a gate, but its rollout was started in a way that callgate does not know.")

    setattr(callgate, KEY, Keeper(gate, options))
    setattr(task, KEY, vf.stop(callgate))
    install()
    return task
