# The bundled frozendrive model on six cameras.
model: frozendrive
scenarios: surround
