# Measures the bundled model of Gaussians. They cannot move a vehicle, so vehicle_shift is left out.
model: freegen
reconstruction: nano
scenarios: aside
protocols: [scenarios, ego_shift]
output: runs/freegen/evaluation
