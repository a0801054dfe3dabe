"""One row of the table that table.py prints: a measurement, and whether it meets its target."""

from dataclasses import dataclass

TABLE_HEADER = (
    "| Task | HarmonyRun | Other tool | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- |"
)


@dataclass
class Figure:
    name: str
    unit: str
    values: list[float]
    """HarmonyRun's value, followed by the other tool's value if that tool was run."""
    min_ratio: float | None = None
    """The target for the other tool's value divided by HarmonyRun's."""
    under: float | None = None
    at_least: float | None = None

    def with_unit(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

    def __str__(self) -> str:
        ours, *others = self.values
        other, ratio = (self.with_unit(others[0]), f"{others[0] / ours:.2f}") if others else ("", "")
        targets: dict[str, bool] = {}
        if self.min_ratio is not None and others:
            targets[f"{self.min_ratio:g}"] = others[0] / ours >= self.min_ratio
        if self.under is not None:
            targets[f"under {self.with_unit(self.under)}"] = ours < self.under
        if self.at_least is not None:
            targets[f"at least {self.with_unit(self.at_least)}"] = ours >= self.at_least
        met = "" if not targets else "yes" if all(targets.values()) else "**no**"
        return f"| {' | '.join([self.name, self.with_unit(ours), other, ratio, '; '.join(targets), met])} |"
