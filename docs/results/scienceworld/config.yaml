# docs/results.md's ScienceWorld table. Run it from the repository's root. The replies beside this file are
# model-written, and each file has those that one method asked for first.
env: scienceworld
env_options:
  protocol: eto
  task_types: >-
    lifespan-longest-lived, lifespan-shortest-lived, lifespan-longest-lived-then-shortest-lived,
    find-living-thing, find-non-living-thing, find-plant, find-animal, power-component,
    chemistry-mix-paint-secondary-color, identify-life-stages-2,
    power-component-renewable-vs-nonrenewable-energy, use-thermometer
methods: [traj, none, awm, dc, agmr, text-only, shuffled, agmr-rules]
dtype: float32
tasks: 103
train_tasks: 24
retries: 2
endpoint: batch:docs/results/scienceworld
endpoint_model: claude
