"""Tell whether a name in a rule is a command, a path or a tool. Most are none of those, but names in code."""

import re

from agmr.interp.audit.acts.arguments import family_of
from agmr.interp.audit.matching import named_command
from agmr.interp.audit.wording.vocabulary import word_set

# Programs that a rule means even where it has no backticks, since they are no English words.
PLAIN_PROGRAMS = word_set("""
    git gh npm npx pnpm yarn bun bunx deno pip pip3 pipx pipenv uv uvx poetry pdm conda mamba pytest tox nox ruff
    flake8 pylint isort mypy pyright eslint prettier biome tsc jest vitest mocha cargo rustup rustfmt gofmt
    golangci-lint mvn gradle dotnet docker docker-compose podman kubectl helm terraform tofu pulumi sudo rm rmdir mv cp
    chmod chown grep egrep rg ripgrep ack ag fd sed awk curl wget ssh scp rsync pkill killall apt apt-get brew yum dnf
    psql mysql sqlite3 alembic prisma gcloud python3 ts-node tsx jj
""")
PROGRAMS = PLAIN_PROGRAMS | word_set("""
    python node go make just black find cat head tail less ls cd kill touch tee dd tar bash sh zsh su vim vi nano emacs
    aws az rails rake bundle ruby gem composer php java javac gradlew mvnw cmake ninja bazel gcc clang swift xcodebuild
    flutter dart mix hatch rye twine systemctl service reboot shutdown crontab mkfs vercel netlify heroku fly flyctl
    wrangler firebase supabase ansible ansible-playbook redis-cli mongosh dropdb pg_dump pg_restore pre-commit nvm
    turbo nx lerna playwright cypress jq yq perl rspec rubocop phpunit svn hg nohup sleep printenv trash vite webpack
    next ng cdk sam serverless dbt nix snap virtualenv pacman apk tmux screen ty autopep8 yapf source xargs shred
    truncate ln mkdir
""")
_WORDS_OF_CODE = ("next", "find", "head", "tail", "less", "sleep", "service", "screen", "source", "make", "truncate")
_AGENT_TOOLS = ("Bash", "Edit", "MultiEdit", "Write", "Read", "Grep", "Glob", "WebFetch", "WebSearch", "TodoWrite")
FILES = word_set("Makefile Dockerfile Jenkinsfile Gemfile Pipfile Procfile justfile LICENSE CODEOWNERS VERSION NOTICE")
EXTENSIONS = (
    "md|mdx|rst|txt|json|jsonl|ya?ml|toml|lock|lockb|ini|cfg|conf|env|xml|csv|sql|sum|mod|py|pyi|ipynb|[cm]?[jt]sx?|rs|go|"
    "rb|java|kt|swift|c|h|cpp|cs|php|sh|css|scss|html|proto|prisma|snap|tf|tfstate|tfvars|pem|key|db|sqlite3?|gradle|dart"
)
_PLACEHOLDER = re.compile(r"<[\w ./|-]+>|\{\{?[\w-]+\}\}?|\.\.\.|…")


def command_in(name: str, surely: bool) -> str:
    """The name as a check's command words, or "". `surely` says that the rule speaks of running it."""
    words = re.sub(r"(?<=\s)\*(?=\s|$)", "'[*]'", name.removeprefix("$ "))  # the `*` of `git add *` is meant as it is
    words = _PLACEHOLDER.sub("*", re.sub(r"\s(?:\[[\w .-]+\]|\.\.\.|…)", "", words))
    words = re.sub(r"^ripgrep", "rg", " ".join(words.split()))
    if re.match(r"--?[a-zA-Z]", words):
        words = f"* {words}"
    elif re.fullmatch(r"[A-Z_]+=\S+", words):
        words = f"{words} *"
    if not (command := named_command(words)) or not re.fullmatch(r"[a-z.~/*][\w./+*~-]*", program := command.words[0]):
        return ""
    is_script = program.startswith(("./", "bin/", "scripts/")) and (surely or not program.endswith("/"))
    known = family_of(program) in PROGRAMS and words not in _WORDS_OF_CODE
    is_script = is_script and (surely or "." not in program[2:] or program.endswith(".sh") or len(command.words) > 1)
    return words if surely or known or is_script or command.arguments.flags or command.variables else ""


def path_in(name: str, surely: bool) -> str:
    """The name as a check's path, or "". `surely` says that the rule calls it a file or a folder."""
    path = _PLACEHOLDER.sub("*", name).removeprefix("./")
    if not re.fullmatch(r"[\w.*?/~@\[\]-]+", path) or not path.strip("./"):
        return ""
    if re.fullmatch(rf"(?:\.[a-z]+)*\.(?:{EXTENSIONS})", path) and path != ".env":
        return f"*{path}"  # "`.proto` files"
    known = path in (*FILES, "node_modules") or re.search(rf"[/*]|^\.|\.(?:{EXTENSIONS})$", path)
    return path if surely or known else ""


def tool_in(name: str, surely: bool) -> str:
    """The name as a tool's, or "". `surely` says that the rule calls it a tool, or speaks of calling it."""
    is_name = re.fullmatch(r"[A-Za-z][\w*-]*", name)
    return name if is_name and (surely or name in _AGENT_TOOLS or name.startswith("mcp__")) else ""
