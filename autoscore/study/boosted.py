from autoscore.study.monitor import boosted_model  # noqa: F401  # BRIDGE
