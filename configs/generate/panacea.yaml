# Six cameras in three weathers, from the bundled Panacea model. Give --output.
model: panacea
scenarios: surround
