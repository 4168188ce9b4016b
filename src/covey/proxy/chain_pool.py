"""The generic chains of the proxy's table, made in blocks and handed out as Services need them."""

from collections import Counter

from covey.proxy import table_layout as layout
from covey.proxy.table_layout import SMALLEST_WHEEL, Wheel

# Without root, larger blocks would not fit in one netlink message.
_MOST_WHEELS = 256
_MOST_CLASSES = 64


class Stock:
    def __init__(self, *, embedded: bool) -> None:
        self._scripts = [layout.skeleton(embedded=embedded)]
        self._new_maps = [*layout.BASE_MAPS, layout.SERVICES, layout.fallback_name(layout.SERVICES)]
        self._wheels: dict[tuple[str, int], list[Wheel]] = {}
        self._blocks: Counter[tuple[str, int]] = Counter()
        self._classes: list[int] = []
        self._classes_made = 0
        self._timeouts: set[int] = set()
        self._returned_wheels: list[Wheel] = []
        self._returned_classes: list[int] = []

    def wheel(self, protocol: str, endpoints: int) -> Wheel:
        size = max(SMALLEST_WHEEL, 1 << (endpoints - 1).bit_length())
        spare = self._wheels.setdefault((protocol, size), [])
        if not spare:
            number = self._blocks[protocol, size]
            self._blocks[protocol, size] += 1
            block = f"{protocol.lower()}{size}_{number}"
            spare += [Wheel(protocol, size, block, i * size) for i in range(min(_MOST_WHEELS, 8 << number))]
            self._scripts.append(layout.wheel_block(spare))
            self._new_maps.append(block)
        return spare.pop()

    def client_class(self) -> int:
        if not self._classes:
            count = min(_MOST_CLASSES, max(8, self._classes_made))
            self._classes += range(self._classes_made, self._classes_made + count)
            self._classes_made += count
            names = list(map(layout.class_name, self._classes))
            self._scripts.append("".join(map(layout.class_chain, names)))
            self._new_maps += [*names, *map(layout.fallback_name, names)]
        return self._classes.pop()

    def timeout(self, seconds: int) -> str:
        if seconds not in self._timeouts:
            self._timeouts.add(seconds)
            self._scripts.append(layout.timeout_chain(seconds))
        return layout.timeout_name(seconds)

    def return_wheel(self, wheel: Wheel) -> None:
        self._returned_wheels.append(wheel)

    def return_class(self, number: int) -> None:
        self._returned_classes.append(number)

    def close_round(self) -> tuple[list[str], list[str]]:
        """The scripts to run and the maps to empty. Only now can what was returned be handed out again,
        so that a large update, applied in parts, never sends one Service's traffic to another."""
        for wheel in self._returned_wheels:
            self._wheels[wheel.protocol, wheel.size].append(wheel)
        self._classes += self._returned_classes
        work = self._scripts, self._new_maps
        self._scripts, self._new_maps, self._returned_wheels, self._returned_classes = [], [], [], []
        return work
