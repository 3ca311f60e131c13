"""What a fit settled by itself. Each field becomes an attribute of the estimator, and is saved."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What any fit may settle. Each model adds its own."""

    family_reason: str = ""  # empty if the model has only one family
    families_tried: list[str] = field(default_factory=list)
    shape_is_wrong: bool = False  # the family gives the mean, though another scored better
    formula: str = "f(.)"  # with the terms that the groups and the time called for
    repeats: str = "keep"  # or "once", if identical rows are counted once
    held_out_by: str = "rows"  # what its checks hold out together: see `Folds.by`

    @property
    def counts_copies_once(self) -> bool:
        return self.repeats == "once"
