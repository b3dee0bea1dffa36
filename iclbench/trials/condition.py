"""How an episode is shown: which examples are wrong, and what else is done to it."""

from dataclasses import dataclass

from ..models.requests import Intervention


@dataclass(frozen=True, slots=True)
class Treatment:
    """Anything done to a trial besides making examples wrong. A warning, a mask and a remedy are all treatments."""

    label: str = ""  # names what the other fields don't, such as a remedy
    warned: bool = False  # the prompt says to follow the majority
    mask: Intervention | None = None
    control: bool = False  # the episode's control example, which doesn't bear on the query, is wrong
    kept: tuple[int, ...] | None = None  # the examples to show, by index and in this order; by default all

    @property
    def intervention(self) -> str | None:
        """The label and the mask, in words."""
        return _joined(self.label, str(self.mask or ""))

    @property
    def name(self) -> str | None:
        """None if nothing is done."""
        return treatment_name(self.intervention, self.warned, self.control)


UNTREATED = Treatment()


@dataclass(frozen=True, slots=True)
class Condition:
    wrong: tuple[int, ...] = ()  # the positions of the wrong examples, counted from 0
    treatment: Treatment = UNTREATED

    @property
    def position(self) -> int | None:
        """Where the wrong example stands, if there is exactly one."""
        return self.wrong[0] if len(self.wrong) == 1 else None


CLEAN = Condition()


def treatment_name(intervention: str | None, warned: bool, control: bool) -> str | None:
    return _joined(intervention or "", "warned" if warned else "", "control" if control else "")


def _joined(*names: str) -> str | None:
    return " + ".join(name for name in names if name) or None
