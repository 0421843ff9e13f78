# ETO's protocol on ScienceWorld: 211 test variations of 24 task types, the easy simplification, 10 to 120 steps by
# type, and an episode's best score. Ours differs:
# - The prompt is ours, with a retrieved memory in place of ETO's fixed example, and no weights are trained.
# - Memory is built on 120 training variations, and dev tasks are ScienceWorld's own, not ETO's lists.
# - The simulator is the installed release, not ETO's jar, and does not also stop at 200 of its own moves.
# - A success is a score of 100. ETO's success rate counts any episode that the simulator ends, even by a fatal focus.
# Needs the scienceworld extra, and Java.
model: Qwen/Qwen2.5-7B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
gate: paper
query: last
decoding: free
env: scienceworld
env_options:
  protocol: eto
tasks: 211
train_tasks: 120
