from autoscore.study.sert.plan import Plan


def only_admission(monkeypatch, stage="triage"):
    """Make one card, to save time."""
    plan = Plan.load()
    stages = [each.replace(outcomes=["admitted"]) for each in plan.stages if each.stage == stage]
    monkeypatch.setattr(Plan, "load", lambda: plan.replace(stages=stages))
