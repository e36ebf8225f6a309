"""What users look at: scenes, conditions and generated videos."""
