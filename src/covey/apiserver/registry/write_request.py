"""One write request, and how a verb that never yields waits for a webhook or for CEL.

A verb that needs an answer raises `AnswerNeeded` before it has staged anything. `LocalClient.commit` awaits
the answer and runs the verb again from its start. An answer is about one resourceVersion of the stored
object, so a write that came in between makes the verb ask again.
"""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from covey.api.objects import Key, Obj
from covey.api.resources import Resource
from covey.api.verbs import PLAIN_WRITE, WriteOptions
from covey.apiserver.auth.user import CONTROLLERS, UserInfo

_T = TypeVar("_T")

#: Called with (old, new) before a write is staged. It raises to refuse the write.
Guard = Callable[[Obj | None, Obj], None]


class AnswerNeeded(Exception):
    def __init__(self, get_answer: Callable[[], Awaitable[None]]) -> None:
        self.get_answer = get_answer


@dataclass(slots=True)
class WriteRequest:
    """The target and options of one write request. `key.name` is empty for a create."""

    resource: Resource
    key: Key
    subresource: str = ""
    options: WriteOptions = PLAIN_WRITE
    user: UserInfo = CONTROLLERS
    guard: Guard | None = None
    #: The `fieldValidation` parameter as it was given, for admission to see.
    field_validation: str = ""
    created: bool = False  # set by the registry
    _answers: dict[Hashable, Any] = field(default_factory=dict)
    _warnings: set[str] = field(default_factory=set)

    def warn(self, text: str) -> None:
        if self.options.on_warning and text not in self._warnings:
            self._warnings.add(text)
            self.options.on_warning(text)

    def answer(self, question: str, old: Obj | None, ask: Callable[[], Awaitable[_T]]) -> _T:
        key = question, str(old["metadata"].get("resourceVersion")) if old else ""
        if key in self._answers:
            return self._answers[key]  # type: ignore[no-any-return]

        async def get_answer() -> None:
            self._answers[key] = await ask()

        raise AnswerNeeded(get_answer)

    def once(self, name: str, choose: Callable[[], _T]) -> _T:
        """Keeps a random choice the same each time that the verb runs."""
        if name not in self._answers:
            self._answers[name] = choose()
        return self._answers[name]  # type: ignore[no-any-return]
