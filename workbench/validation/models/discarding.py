"""The check that a model uses its noise. `trails.py` gathers the evidence, and explains it."""

from workbench.validation.models.faults import Fault, Outcome
from workbench.validation.models.sources import Source
from workbench.validation.models.survey import Survey


def check_use(survey: Survey, sources: list[Source]) -> Outcome:
    # A constant from outside PyTorch starts a trail too, but it is no source.
    noisy_places = {draw.place for source in sources for draw in source.draws}
    unused = {
        place.module: place
        for trail in survey.training.operators.trails.by_site.values()
        for place in trail.places
        if place in noisy_places and not trail.has_arrived
    }
    return Outcome(
        "use",
        passed="No noisy result was seen to be thrown away.",
        advice="Noise is applied to a copy, so assign the result and go on with it, as in "
        "x = self.dropout(x). If the result is not needed, pass accept='use'.",
        faults=[
            Fault("noise-discarded", (name,), f"The noisy result of {place} is never used.")
            for name, place in unused.items()
        ],
    )
