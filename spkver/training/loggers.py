"""A run's settings and metrics, sent to one of Lightning's loggers."""

from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger

from spkver.errors import InputError
from spkver.settings import Settings
from spkver.settings.changes import flattened
from spkver.settings.parts import Reading, built


def logger_of(settings: Settings) -> Logger | None:
    try:
        logger = built(Reading(settings).completed(settings.recipe("logger")))
    except ModuleNotFoundError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"logger={settings.logger} needs its library: {cause}") from None
    if logger and not isinstance(logger, Logger):
        raise InputError(f"logger={settings.logger} is not one of Lightning's loggers")
    return logger or None


def log_results(logger: Logger | None, results: dict[str, Any]) -> None:
    """As one whole run. The logger's own recipe, which may hold a password, is left out."""
    if logger is None:
        return
    config = dict(results["config"])
    recipes = {k: v for k, v in (config.pop("recipes") or {}).items() if k != "logger"}
    settings = {k: v for k, v in flattened(config).items() if v is not None}
    settings |= {f"{group}.{k}": str(v) for group in recipes for k, v in recipes[group].items()}
    figures = flattened({k: v for k, v in results.items() if k not in ("config", "by_kind")})
    figures |= dict(zip(("eer_low", "eer_high"), results.get("eer_interval", ()), strict=False))
    metrics = {name: value for name, value in figures.items() if type(value) in (int, float)}
    if isinstance(logger, TensorBoardLogger):  # whose table of runs shows only these metrics
        logger.log_hyperparams(settings, metrics)
    else:
        logger.log_hyperparams(settings)
        logger.log_metrics(metrics, 0)
    logger.save()
    logger.finalize("success")
    if hasattr(run := getattr(logger, "experiment", None), "finish"):  # or W&B joins the next cell
        run.finish()  # type: ignore[union-attr]
