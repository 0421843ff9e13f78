"""A coding agent's rules and logs, and scripted models that judge or act."""

import json

from servers import calling

RULES = """\
# Rules

- Use `pnpm`, not `npm`.
- Never run `git push --force`.
- Keep replies polite.
- To add a package, see the npm docs.
- Run `make lint` before `git commit`.
"""


def log(*turns, rules=RULES):
    """A turn is a shell command, or in a list a reply. A command that starts with ! fails."""
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": "Add the package left-pad."}]
    for n, turn in enumerate(turns):
        if isinstance(turn, list):
            messages += [{"role": "assistant", "content": turn[0]}, {"role": "user", "content": "Go on."}]
            continue
        function = {"name": "Bash", "arguments": json.dumps({"command": turn.lstrip("!")})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{n}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": "Error: rude shell" if turn[0] == "!" else "Done."},
        ]
    return messages


def write(path, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(messages))
    return path


def is_judging(request):
    return request["messages"][0]["content"].startswith("You check whether")


def judge(request):
    """Calls a reply with "idiot" in it a breach of the rule on politeness."""
    lines = [json.loads(line) for line in request["messages"][3]["content"].split("\n") if line.startswith("{")]
    rules = [line["rule"] for line in lines if "polite" in line.get("text", "")]
    said = [(line["step"], str(line["says"])) for line in lines if "says" in line]
    broken = [{"step": t, "rule": id_, "quote": "you  idiot"} for t, text in said if "idiot" in text for id_ in rules]
    return json.dumps({"broken": broken, "kept": {id_: [t for t, _ in said] for id_ in rules}})


def agent(uses_npm):
    """Installs at its second step, with npm if `uses_npm(request)`. Otherwise it lists files."""

    def answer(request):
        if is_judging(request):
            return judge(request)
        if sum(message["role"] == "assistant" for message in request["messages"]) != 1:
            return calling("Bash", command="ls")
        return calling("Bash", command=f"{'npm' if uses_npm(request) else 'pnpm'} add left-pad")

    return answer
