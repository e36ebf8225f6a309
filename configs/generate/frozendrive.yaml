# Six cameras in three weathers, from the bundled FrozenDrive model. Give --output.
model: frozendrive
scenarios: surround
