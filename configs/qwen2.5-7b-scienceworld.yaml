# The paper's Qwen2.5-7B on ScienceWorld. The counts of tasks and steps are ours.
# Needs the scienceworld extra, and Java.
model: Qwen/Qwen2.5-7B-Instruct
methods: [traj, awm, dc, agmr]
decoding: free
env: scienceworld
env_options:
  task_types: all
  max_steps: 100
tasks: 210
train_tasks: 120
