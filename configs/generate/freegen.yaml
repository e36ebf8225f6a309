# New viewpoints from cameras alone, with the bundled weights. Give --output, and --scenes or --scenarios for your own.
model: freegen
reconstruction: nano
scenarios: aside
