"""How numbers read, in the terminal and on the page alike."""


def shown_metric(name: str, value: float) -> tuple[str, str]:
    """("cluster_accuracy", 0.5) as ("cluster accuracy", "50.00%")."""
    return name.replace("_", " "), f"{value:.2%}" if "accuracy" in name else f"{value:.4g}"
