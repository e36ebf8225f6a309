# The bundled panacea model on six cameras.
model: panacea
scenarios: surround
