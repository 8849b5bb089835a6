"""What `drqn bench` found."""

from dataclasses import dataclass

from .scaling import Measurement

FULL = 0.8  # share of the CPUs' time that the stages account for
STAGES = {  # the roles that do it, and what its ceiling is
    "emulator": ("actor", "the bare environments"),
    "acting": ("actor", "its matrix products at the peak rate"),
    "encoding": ("actor", "compression alone"),
    "insert": ("actor replay", "its bytes through Redis"),
    "sample": ("replay learner", "its bytes through Redis, and decompression"),
    "update": ("learner", "its matrix products at the peak rate"),
    "weight delivery": ("actor learner", "its bytes through Redis"),
}


@dataclass(frozen=True, slots=True)
class StageRate:
    """A stage's speed in environment steps a second, on a core of its own. None if it never ran."""

    name: str
    steps_per_second: float | None
    ceiling: float | None

    @property
    def seconds(self) -> float:
        """The stage's time for each step."""
        return 1 / self.steps_per_second if self.steps_per_second else 0.0


@dataclass(frozen=True, slots=True)
class Bench:
    """The rates of all stages and of the whole, with the bottleneck."""

    stages: list[StageRate]
    actor: StageRate  # all that one actor does to play, against the bare environments
    whole: StageRate  # against the stages, spread perfectly over the CPUs
    bottleneck: str  # the costliest stage, of that role if there is one
    busiest_role: str | None  # None if all CPUs are full

    @staticmethod
    def of(stages: list[StageRate], whole: Measurement, cpus: int, on_gpu: bool) -> "Bench":
        def of_role(role: str) -> list[StageRate]:
            return [stage for stage in stages if role in STAGES[stage.name][0]]

        playing = sum(
            stage.seconds for stage in of_role("actor") if stage.name != "weight delivery"
        )
        on_device = sum(stage.seconds for stage in stages if on_gpu and stage.name == "update")
        on_cpus = sum(stage.seconds for stage in stages) - on_device
        ceiling = 1 / max(on_cpus / cpus, on_device)
        # When the CPUs are full, every role waits for one, and looks busy.
        full = whole.steps_per_second * on_cpus > FULL * cpus
        suspects = stages if full else of_role(whole.bottleneck)
        return Bench(
            stages,
            StageRate("one actor", 1 / playing, stages[0].ceiling),
            StageRate("the whole", whole.steps_per_second, ceiling),
            max(suspects, key=lambda stage: stage.seconds).name,
            None if full else whole.bottleneck,
        )

    def __str__(self) -> str:
        where = f"of the {self.busiest_role}" if self.busiest_role else "while all CPUs are full"
        total = sum(stage.seconds for stage in self.stages)
        lines = [f"{'stage':16}{'work':>6}{'steps/s':>12}{'ceiling':>12}{'share':>7}  the ceiling"]
        lines += (_line(s, f"{s.seconds / total:.0%}", STAGES[s.name][1]) for s in self.stages)
        lines += [
            _line(self.actor, "", "the bare environments"),
            _line(self.whole, "", "the stages, spread over all CPUs"),
            f"Bottleneck: {self.bottleneck}, the costliest stage {where}.",
        ]
        return "\n".join(lines)


def _line(stage: StageRate, work: str, meaning: str) -> str:
    if not (stage.steps_per_second and stage.ceiling):
        return f"{stage.name:16}  too rare to time; raise --measure"
    rates = f"{stage.steps_per_second:12,.0f}{stage.ceiling:12,.0f}"
    return (
        f"{stage.name:16}{work:>6}{rates}{stage.steps_per_second / stage.ceiling:7.0%}  {meaning}"
    )
