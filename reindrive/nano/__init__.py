"""Training of the bundled small models, from random weights and the synthetic world."""
