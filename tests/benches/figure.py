"""A line of the speed table, and whether it is as wanted."""

from dataclasses import dataclass

HEAD = "| Row | Ours | Peer | Ratio | Wanted | Met |\n| --- | --- | --- | --- | --- | --- |"


@dataclass
class Figure:
    name: str
    unit: str
    values: list[float]
    """Ours, then the peer's if it ran."""
    ratio: float | None = None
    """The least that is wanted of the peer's value over ours."""
    under: float | None = None
    at_least: float | None = None

    def amount(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

    def __str__(self) -> str:
        ours, *peers = self.values
        peer, ratio = (self.amount(peers[0]), f"{peers[0] / ours:.2f}") if peers else ("", "")
        wants: dict[str, bool] = {}
        if self.ratio is not None and peers:
            wants[f"{self.ratio:g}"] = peers[0] / ours >= self.ratio
        if self.under is not None:
            wants[f"under {self.amount(self.under)}"] = ours < self.under
        if self.at_least is not None:
            wants[f"at least {self.amount(self.at_least)}"] = ours >= self.at_least
        met = "" if not wants else "yes" if all(wants.values()) else "**no**"
        return f"| {' | '.join([self.name, self.amount(ours), peer, ratio, '; '.join(wants), met])} |"
