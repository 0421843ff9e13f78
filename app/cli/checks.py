"""`agmr checks` and `agmr hook`."""

from typing import Annotated, Literal

import typer
from typer import Argument

import agmr
from agmr.app.cli.logs import MemoryOption
from agmr.app.cli.options import STORE, JudgeOptions, StoreOption
from agmr.app.cli.output import say, shorten
from agmr.interp.errors import InputError

AgentArgument = Annotated[Literal["claude-code", "codex", "gemini"], Argument(help="The coding agent.")]
hook = typer.Typer(no_args_is_help=True, help="Stop a call that would break a rule, in your coding agent.")


def checks(judges: JudgeOptions, memory: MemoryOption = None, store: StoreOption = STORE) -> None:
    """Draft checks into agmr-checks.yaml beside the rules. An --endpoint is sent the rules alone."""
    if (how := judges.arguments()).pop("checks"):
        raise InputError("checks are written to agmr-checks.yaml beside the rules: leave --checks out")
    for path, new in agmr.write_checks(memory, store=store, **how).items():
        say(f"{path}: {len(new)} new checks, for {len({check.rule for check in new})} rules.")
    say("Read them. `agmr audit` and the hook use them unasked.")
    if not judges.endpoint:
        say("With --endpoint, a language model drafts many more.")


@hook.command()
def install(agent: AgentArgument) -> None:
    """Add the hook to the project's settings, beside your other hooks, and list the checks that will act."""
    path, acting = agmr.install_hook(agent)
    say(f"The hook is in {path}. `agmr hook remove {agent}` takes it out. It holds the agent to {len(acting)} rules:")
    for source, text in acting:
        say(f"  {source}: {shorten(text, 90)}")
    if agent == "codex":
        say("Codex skips the hook until you trust it, under /hooks.")


@hook.command()
def remove(agent: AgentArgument) -> None:
    """Take the hook out of the project's settings."""
    path = agmr.remove_hook(agent)
    say(f"The hook is no longer in {path}." if path else "This project has no such hook.")
