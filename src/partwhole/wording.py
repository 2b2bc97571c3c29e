"""How numbers read, in the terminal and on the page alike."""


def is_share(name: str) -> bool:
    """Whether a metric reads best as a percentage."""
    return not {"accuracy", "map", "iou"}.isdisjoint(name.replace(" ", "_").split("_"))


def shown_metric(name: str, value: float) -> tuple[str, str]:
    """("cluster_accuracy", 0.5) as ("cluster accuracy", "50.00%")."""
    return name.replace("_", " "), f"{value:.2%}" if is_share(name) else f"{value:.4g}"
