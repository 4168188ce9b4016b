"""Decides whether an object of any kind has a condition, as `kubectl wait --for=condition` does."""

from dataclasses import dataclass

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig


@dataclass(frozen=True, slots=True)
class WantedCondition:
    type: str
    status: str = "True"

    @classmethod
    def parse(cls, text: str) -> "WantedCondition":
        kind, equals, status = text.partition("=")
        if not kind or (equals and not status):
            raise CoveyError(f"a condition is TYPE or TYPE=STATUS, such as Ready=False, not {text!r}")
        return cls(kind, status or "True")

    def shortfall(self, obj: Obj) -> str:
        """Says why the object does not have this condition. Empty if it does."""
        listed = dig(obj, "status", "conditions")
        conditions = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        found = next((each for each in conditions if _same(each.get("type"), self.type)), None)
        if found is None:
            others = ", ".join(str(each.get("type")) for each in conditions)
            return f"has no condition {self.type}" + (f", only {others}" if others else "")
        if not _same(found.get("status"), self.status):
            cause = ": ".join(str(found[field]) for field in ("reason", "message") if found.get(field))
            return f"has {found['type']}={found.get('status')}" + (f" ({cause})" if cause else "")
        observed = found.get("observedGeneration", obj["status"].get("observedGeneration"))
        generation = obj["metadata"].get("generation", 0)
        if isinstance(observed, int) and observed < generation:
            return f"has {found['type']} from generation {observed}, and is at {generation}"
        return ""


def _same(found: object, wanted: str) -> bool:
    return str(found).casefold() == wanted.casefold()
