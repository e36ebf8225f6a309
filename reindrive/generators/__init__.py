"""Video models behind four verbs: prepare a condition, encode, decode and predict."""
