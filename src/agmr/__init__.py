"""See which parts of its memory an LLM agent really used, and repair the memory from that evidence.

Names load at their first use, so importing agmr is quick and brings in no torch.
"""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agmr._moved import MovedModules

if TYPE_CHECKING:
    from agmr.app.benchmarks.ablation import bench_ablation as bench_ablation
    from agmr.app.benchmarks.audit_scaling import bench_audit_scaling as bench_audit_scaling
    from agmr.app.benchmarks.capture import bench_capture as bench_capture
    from agmr.app.benchmarks.capture import bench_memory as bench_memory
    from agmr.app.benchmarks.checks import bench_checks as bench_checks
    from agmr.app.benchmarks.controls import bench_controls as bench_controls
    from agmr.app.benchmarks.diagnosis import bench_diagnosis as bench_diagnosis
    from agmr.app.benchmarks.explain import bench_explain as bench_explain
    from agmr.app.benchmarks.explain_cost import bench_explain_cost as bench_explain_cost
    from agmr.app.benchmarks.failing_step import bench_failing_step as bench_failing_step
    from agmr.app.benchmarks.faithfulness import bench_faithfulness as bench_faithfulness
    from agmr.app.benchmarks.kv import bench_kv as bench_kv
    from agmr.app.benchmarks.library import bench_library as bench_library
    from agmr.app.benchmarks.long_logs import bench_int8 as bench_int8
    from agmr.app.benchmarks.long_logs import bench_length as bench_length
    from agmr.app.benchmarks.long_logs import bench_shortening as bench_shortening
    from agmr.app.benchmarks.losses import bench_losses as bench_losses
    from agmr.app.benchmarks.proxy import bench_proxy as bench_proxy
    from agmr.app.benchmarks.repair import bench_repair as bench_repair
    from agmr.app.benchmarks.replay_check import bench_replay as bench_replay
    from agmr.app.benchmarks.retrieval import bench_retrieval as bench_retrieval
    from agmr.app.benchmarks.reuse import bench_reuse as bench_reuse
    from agmr.app.benchmarks.rollouts import bench_rollouts as bench_rollouts
    from agmr.app.benchmarks.scaling import bench_scaling as bench_scaling
    from agmr.app.benchmarks.startup import bench_startup as bench_startup
    from agmr.app.benchmarks.viewer import bench_viewer as bench_viewer
    from agmr.app.export.audit import export_audit as export_audit
    from agmr.app.export.evidence import export as export
    from agmr.app.export.figures import figure as figure
    from agmr.app.jobs.ablate import ablate as ablate
    from agmr.app.jobs.ablate import contrast as contrast
    from agmr.app.jobs.analyze import analyze as analyze
    from agmr.app.jobs.audit import audit as audit
    from agmr.app.jobs.audit import draft_checks as draft_checks
    from agmr.app.jobs.compare import compare as compare
    from agmr.app.jobs.demo import demo as demo
    from agmr.app.jobs.estimate import estimate as estimate
    from agmr.app.jobs.evaluate import evaluate as evaluate
    from agmr.app.jobs.explain import explain as explain
    from agmr.app.jobs.find_heads import control_heads as control_heads
    from agmr.app.jobs.find_heads import find_heads as find_heads
    from agmr.app.jobs.find_heads import import_heads as import_heads
    from agmr.app.jobs.mine import mine_supervision as mine_supervision
    from agmr.app.jobs.read_logs import read_logs as read_logs
    from agmr.app.jobs.record import Recording as Recording
    from agmr.app.jobs.record import record as record
    from agmr.app.jobs.refine import refine as refine
    from agmr.app.jobs.refine import run as run
    from agmr.app.jobs.repair import repair as repair
    from agmr.app.jobs.steer import steer as steer
    from agmr.app.jobs.steer import steer_step as steer_step
    from agmr.app.jobs.usage import usage as usage
    from agmr.app.jobs.user_score import Command as Command
    from agmr.app.jobs.verify import verify as verify
    from agmr.app.memory.apply import apply as apply
    from agmr.app.memory.apply import undo_apply as undo_apply
    from agmr.app.memory.conflicts import ConflictError as ConflictError
    from agmr.app.memory.decisions import keep as keep
    from agmr.app.memory.decisions import undo as undo
    from agmr.app.memory.files import export_memory as export_memory
    from agmr.app.memory.files import import_memory as import_memory
    from agmr.app.memory.history import history as history
    from agmr.app.memory.library import export_library as export_library
    from agmr.app.memory.library import import_library as import_library
    from agmr.app.memory.library import manage_library as manage_library
    from agmr.app.memory.library import read_library as read_library
    from agmr.app.memory.library import search_library as search_library
    from agmr.app.memory.verdicts import commit as commit
    from agmr.app.memory.verdicts import discard as discard
    from agmr.app.results.comparison import Comparison as Comparison
    from agmr.app.results.episode import Result as Result
    from agmr.app.results.episode import open_store as open_store
    from agmr.app.results.head_ranking import Heads as Heads
    from agmr.app.setup.config import read_config as read_config
    from agmr.app.setup.models import load_model as load_model
    from agmr.app.setup.settings import Settings as Settings
    from agmr.app.viewer.server import serve as serve
    from agmr.interp.agent.scene import Scene as Scene
    from agmr.interp.context.edits import apply_edits as apply_edits
    from agmr.interp.context.edits import diff_lines as diff_lines
    from agmr.interp.context.trajectory import from_steps as from_steps
    from agmr.interp.errors import AgmrError as AgmrError
    from agmr.interp.evidence.usage import rule_usage as rule_usage
    from agmr.interp.policies.entries import Entry as Entry
    from agmr.interp.policies.library import Library as Library
    from agmr.interp.policies.policy import Policy as Policy
    from agmr.interp.policies.policy import Request as Request
    from agmr.interp.records import Edit as Edit
    from agmr.interp.records import Feedback as Feedback
    from agmr.interp.records import Finding as Finding
    from agmr.interp.records import Memory as Memory
    from agmr.interp.records import Reflection as Reflection
    from agmr.interp.records import Segment as Segment
    from agmr.interp.records import Task as Task

# The imports above are the one list of public names: type checkers follow them, and here they are read as text.
_MODULE_OF = {
    name: module for module, name in re.findall(r"from (\S+) import \w+ as (\w+)", Path(__file__).read_text())
}
sys.meta_path.insert(0, MovedModules())

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("agmr")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'agmr' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
