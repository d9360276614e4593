"""The ways that label sheets write the three responses."""

SPELLINGS = {
    **dict.fromkeys(("improved", "better", "i"), "improved"),
    **dict.fromkeys(("stable", "persistent", "unchanged", "s"), "stable"),
    **dict.fromkeys(("worse", "regressed", "r", "w"), "worse"),
}
