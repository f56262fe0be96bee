"""One result beside its target."""

import operator
from dataclasses import dataclass
from typing import Literal

RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    result: float
    unit: str
    relation: Literal["at least", "at most", "under"]
    target: float

    def is_met(self) -> bool:
        return bool(RELATIONS[self.relation](self.result, self.target))

    def row(self) -> str:
        result = f"**{self.result:.2f}{self.unit}**{'' if self.is_met() else ', missed'}"
        target = f"{self.relation} {self.target:g}{self.unit}"
        return f"| {self.name} | {self.measured} | {result} | {target} |"
