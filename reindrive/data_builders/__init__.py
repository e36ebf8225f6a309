"""Scenarios resolved into conditions, clips for supervised training, and preference triplets."""
