# RL on new viewpoints from cameras alone, with the bundled weights.
model: freegen
reconstruction: nano
scenarios: off-path
output: runs/freegen/rl
