# ETO's protocol on ALFWorld: the 134 games of valid_unseen, 40 steps, and a reward only for a win. Ours differs:
# - The prompt is ours, with a retrieved memory in place of ETO's fixed example, and no weights are trained.
# - Memory is built on 120 training games. ETO trains on 3,321.
# - Both `put X in/on Y` and `move X to Y` are understood, in any case of letters.
# Needs the alfworld extra, and the games of alfworld-download.
model: Qwen/Qwen2.5-7B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
gate: paper
query: last
decoding: free
env: alfworld
env_options:
  max_steps: 40
tasks: 134
train_tasks: 120
