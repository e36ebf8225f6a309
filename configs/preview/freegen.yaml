# The Gaussians that `generate --config freegen` refines. Give --output, and --scenes or --scenarios for your own.
reconstruction: nano
scenarios: aside
