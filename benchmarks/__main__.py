from agmr.app.cli.main import run
from benchmarks.cli.bench import app


def main() -> None:
    run(app, "python -m benchmarks")


if __name__ == "__main__":
    main()
