# Conditions at the paper's size.
clip: {frames: 49, height: 480, width: 832}
