"""Keep the module paths of earlier releases importable. Each gives the very module that has taken its place."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# (old package, new package): the modules that went from one to the other, with `old=new` for a new name.
_MOVES = {
    ("interp", "interp"): "sources=importers refiners=repair",
    ("interp", "interp.context"): "prompt trajectory edits splice window",
    ("interp", "interp.heads"): "head_scores=scores supervision",
    ("interp.sources", "interp.importers.formats"): "react traces",
    ("interp.sources", "interp.heads"): "head_lists=published pairs",
    ("interp", "interp.evidence"): "utilization ablation usage",
    ("interp", "interp.agent"): "rollout scene retrieval",
    ("interp", "interp.repair"): "refine=loop replay baselines=rivals",
    ("interp.refiners", "interp.repair"): "controls llm refiner reflector rules writers",
    ("interp.refiners", "interp.endpoint"): "endpoint=client",
    ("interp.refiners", "interp.envs.scienceworld"): "routes",
    ("interp.sources", "interp.importers"): "episodes files logs markdown memories messages text validation",
    ("interp.models", "interp.models"): "baselines=reference",
    ("interp.policies", "interp.policies"): "living=training",
    ("app", "app.setup"): "settings config plugins models policies",
    ("app", "app.runtime"): "progress",
    ("app.jobs", "app.runtime"): "harness=runner stage=local crew=pool cluster reaper training methods",
    ("app.jobs", "app.jobs"): "heads=find_heads evaluators=user_score",
    ("app", "app.jobs"): "logs=read_logs",
    ("app", "app.memory"): "library memory_files=files patch verdicts",
    ("app", "app.results"): "head_results=head_ranking origins scores statistics",
    ("app", "app.render"): "charts figures grid svg tables",
    ("app.viewer.pages", "app.viewer.pages"): "heads=head_map",
}
MOVED = {
    f"agmr.{old}.{name.partition('=')[0]}": f"agmr.{new}.{name.rpartition('=')[2]}"
    for (old, new), names in _MOVES.items()
    for name in names.split()
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
